/* Whether a ring's slots are better filled through the cache or past it. Between cores that share no cache,
 * each line must first be taken back from the reader, which takes three times as long as writing to memory.
 * Virtual machines hide where cores are, and move them, so both ways are timed. */
#ifndef WEFT_RUNTIME_TRANSPORT_FILLING_H
#define WEFT_RUNTIME_TRANSPORT_FILLING_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    TRIAL_PERIOD = 128,           /* One slot in so many is filled in the way that seems worse. */
    LEAST_TIMED_BYTES = 16 << 10, /* Fewer go through the cache. */
};

static const double MOST_SLOWING = 1.1; /* Of a pace, from one slot to the next. */

/* Starts zeroed. */
typedef struct {
    double paces[2]; /* Recent seconds for a byte, through the cache and past it. */
    uint64_t slots;
} Filling;

static inline bool filling_skips_cache(const Filling *filling) {
    const double readers_loss = 1.3; /* It then reads from memory too. */
    const bool better = filling->paces[true] * readers_loss < filling->paces[false];
    return better != (filling->slots % TRIAL_PERIOD == TRIAL_PERIOD - 1);
}

/* Notes the pace of a slot that was filled as that said. One interruption does not change the choice. */
static inline void filling_note(Filling *filling, double pace) {
    double *recent = &filling->paces[filling_skips_cache(filling)];
    *recent = *recent > 0 ? fmin(pace, MOST_SLOWING * *recent) : pace;
    filling->slots++;
}

#endif
