#include "ops/kernels/sort.h"

enum {
    DIGIT_BITS = 8,
    DIGIT_COUNT = 1 << DIGIT_BITS,
    KEY_BITS = 64
}; /* Each digit's next line stays in L1. */

typedef struct {
    uint64_t key;
    int64_t place;
} Item;

int64_t radix_sort_scratch_bytes(int64_t length) {
    return 2 * length * (int64_t)sizeof(Item);
}

static void sort_by_digit(Item *to, const Item *from, int64_t length, int shift) {
    int64_t starts[DIGIT_COUNT + 1] = {0};
    for (int64_t at = 0; at < length; at++) {
        starts[(from[at].key >> shift) % DIGIT_COUNT + 1]++;
    }
    for (int digit = 1; digit < DIGIT_COUNT; digit++) {
        starts[digit] += starts[digit - 1];
    }
    for (int64_t at = 0; at < length; at++) {
        to[starts[(from[at].key >> shift) % DIGIT_COUNT]++] = from[at];
    }
}

void radix_sort(Row places, Row keys, int64_t length, bool descending, void *scratch) {
    const int64_t item_stride = sizeof(Item) / sizeof(int64_t);
    Item *items = scratch;
    Item *spare = items + length;
    uint64_t differing = 0;
    row_convert((Row){&items->key, DTYPE_I64, item_stride}, keys, length);
    for (int64_t at = 0; at < length; at++) {
        items[at] =
            (Item){.key = items[at].key ^ (uint64_t)(descending ? INT64_MAX : INT64_MIN), .place = at};
        differing |= items[at].key ^ items[0].key;
    }
    for (int shift = 0; shift < KEY_BITS; shift += DIGIT_BITS) {
        if ((differing >> shift) % DIGIT_COUNT) {
            Item *sorted = spare;
            sort_by_digit(sorted, items, length, shift);
            spare = items;
            items = sorted;
        }
    }
    row_convert(places, (Row){&items->place, DTYPE_I64, item_stride}, length);
}
