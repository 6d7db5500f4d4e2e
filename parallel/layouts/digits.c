#include "parallel/layouts/digits.h"

#include "core/integer.h"

#include <string.h>

static int digit_end(Digit digit) {
    return digit.stride * digit.size;
}

void digits_append(Digits *digits, Digit digit) {
    Digit *last = digits->count ? &digits->items[digits->count - 1] : NULL;
    if (digit.size == 1) {
        return;
    }
    if (last && last->stride == digit_end(digit)) {
        *last = (Digit){.stride = digit.stride, .size = last->size * digit.size};
    } else {
        digits->items[digits->count++] = digit;
    }
}

void digits_extend(Digits *digits, const Digits *more) {
    for (int index = 0; index < more->count; index++) {
        digits_append(digits, more->items[index]);
    }
}

void digits_unite(Digits *set, const Digits *more) {
    Digit sorted[2 * MAX_DIGITS];
    const int count = set->count + more->count;
    for (int index = 0; index < count; index++) {
        Digit digit = index < set->count ? set->items[index] : more->items[index - set->count];
        int place = index;
        for (; place > 0 && sorted[place - 1].stride < digit.stride; place--) {
            sorted[place] = sorted[place - 1];
        }
        sorted[place] = digit;
    }
    *set = (Digits){0};
    for (int index = 0; index < count; index++) {
        digits_append(set, sorted[index]);
    }
}

int digits_size(const Digits *digits) {
    int size = 1;
    for (int index = 0; index < digits->count; index++) {
        size *= digits->items[index].size;
    }
    return size;
}

int digits_index(const Digits *digits, int member) {
    int index = 0;
    for (int place = 0; place < digits->count; place++) {
        index = index * digits->items[place].size + digit_of(digits->items[place], member);
    }
    return index;
}

int digits_member(const Digits *digits, int index, int member) {
    for (int place = digits->count - 1; place >= 0; place--) {
        Digit digit = digits->items[place];
        member += (index % digit.size - digit_of(digit, member)) * digit.stride;
        index /= digit.size;
    }
    return member;
}

bool digits_independent(const Digits *a, const Digits *b) {
    for (int first = 0; first < a->count; first++) {
        for (int second = 0; second < b->count; second++) {
            Digit x = a->items[first];
            Digit y = b->items[second];
            if (x.stride % digit_end(y) != 0 && y.stride % digit_end(x) != 0) {
                return false;
            }
        }
    }
    return true;
}

bool digits_split(const Digits *digits, int size, Digits *leading, Digits *rest) {
    *leading = *rest = (Digits){0};
    for (int index = 0; index < digits->count; index++) {
        Digit digit = digits->items[index];
        int taken = (int)smaller(size, digit.size);
        if (size % taken != 0 || digit.size % taken != 0) {
            return false;
        }
        digits_append(leading, (Digit){.stride = digit_end(digit) / taken, .size = taken});
        digits_append(rest, (Digit){.stride = digit.stride, .size = digit.size / taken});
        size /= taken;
    }
    return size == 1;
}

Digits digits_unused(const Digits *used, int members) {
    Digits sorted = {0};
    digits_unite(&sorted, used);
    Digits unused = {0};
    int top = members;
    for (int index = 0; index <= sorted.count; index++) {
        int bottom = index < sorted.count ? digit_end(sorted.items[index]) : 1;
        digits_append(&unused, (Digit){.stride = bottom, .size = top / bottom});
        top = index < sorted.count ? sorted.items[index].stride : 1;
    }
    return unused;
}

Digits digits_without(const Digits *digits, const Digits *taken, int members) {
    const Digits gaps = digits_unused(taken, members);
    Digits left = {0};
    for (int index = 0; index < digits->count; index++) {
        for (int place = 0; place < gaps.count; place++) {
            Digit digit = digits->items[index];
            Digit gap = gaps.items[place];
            int low = (int)larger(digit.stride, gap.stride);
            int high = (int)smaller(digit_end(digit), digit_end(gap));
            if (low < high && high % low == 0 && low % digit.stride == 0 && low % gap.stride == 0 &&
                digit_end(digit) % high == 0 && digit_end(gap) % high == 0) {
                digits_append(&left, (Digit){.stride = low, .size = high / low});
            }
        }
    }
    return left;
}

Digits digits_within(const Digits *digits, int members, int size) {
    const int near = (int)greatest_common_divisor(members, size);
    const Digits across = digits_single(near, members / near);
    return digits_without(digits, &across, members);
}

bool digits_equal(const Digits *a, const Digits *b) {
    return a->count == b->count && !memcmp(a->items, b->items, a->count * sizeof *a->items);
}
