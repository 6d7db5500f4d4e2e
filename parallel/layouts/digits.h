/* Rank digits: the pieces of a rank's number that say which block it has. */
#ifndef WEFT_PARALLEL_DIGITS_H
#define WEFT_PARALLEL_DIGITS_H

#include <stdbool.h>
#include <stdint.h>

/* Micro-batches multiply the ranks. A list has a digit for each prime factor at most, and far fewer in
 * practice. */
enum { MAX_RANKS = 1 << 16, MAX_VIRTUAL_RANKS = 1 << 20, MAX_DIGITS = 20 };

/* The digit of a member, which is a rank less its range's first, is (member / stride) % size. */
typedef struct {
    int32_t stride;
    int32_t size;
} Digit;

/* An ordered list, most significant first, that forms one index. Starts zeroed, and unused items stay so. */
typedef struct {
    int32_t count;
    Digit items[MAX_DIGITS];
} Digits;

static inline int digit_of(Digit digit, int member) {
    return member / digit.stride % digit.size;
}

static inline Digits digits_single(int stride, int size) {
    return size > 1 ? (Digits){.count = 1, .items = {{.stride = stride, .size = size}}} : (Digits){0};
}

/* Drops a digit of size 1, and joins one that continues the last. */
void digits_append(Digits *digits, Digit digit);
void digits_extend(Digits *digits, const Digits *more);

/* Adds digits to a list whose order means nothing, and keeps it sorted so that equal sets have equal bytes.
 */
void digits_unite(Digits *set, const Digits *more);

/* How many values the index takes. */
int digits_size(const Digits *digits);
int digits_index(const Digits *digits, int member);

/* The member that has this index and otherwise the digits of `member`. */
int digits_member(const Digits *digits, int index, int member);

/* Whether all can be digits of one numbering, so that every combination of their values occurs. */
bool digits_independent(const Digits *a, const Digits *b);

/* Splits the index into a leading one of `size` values and the rest. False if the digits do not divide so. */
bool digits_split(const Digits *digits, int size, Digits *leading, Digits *rest);

/* The digits that, with `used`, number all of `members`. */
Digits digits_unused(const Digits *used, int members);

/* The parts of `digits` that are independent of `taken`, in order. */
Digits digits_without(const Digits *digits, const Digits *taken, int members);

/* The parts of `digits` that tell apart members of one run of `size`, such as a node's ranks. */
Digits digits_within(const Digits *digits, int members, int size);

bool digits_equal(const Digits *a, const Digits *b);

#endif
