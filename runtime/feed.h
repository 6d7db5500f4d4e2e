/* Which samples make each batch, and filling a rank's block of one. Nothing here has state: a batch is a
 * function of the seed and the step, so every rank count gets the same ones, and resuming needs only the
 * step. */
#ifndef WEFT_RUNTIME_FEED_H
#define WEFT_RUNTIME_FEED_H

#include "formats/data/samples.h"

typedef enum {
    FEED_SHUFFLED, /* Endless full batches, with a fresh permutation for each epoch. */
    FEED_IN_ORDER, /* Endless full batches. */
    FEED_ONCE,     /* One pass in order. The last batch is padded with copies of the last sample. */
} FeedOrder;

typedef struct {
    FeedOrder order;
    int64_t sample_count; /* Positive. */
    int64_t batch;        /* Global, and positive. */
    uint64_t seed;
    int threads;
} Feed;

/* Steps count from 0 here. */
int64_t feed_sample(const Feed *feed, int64_t step, int64_t row);

/* How many batches one pass takes, and how many leading rows of a batch are not padding. */
int64_t feed_pass_steps(const Feed *feed);
int64_t feed_valid_rows(const Feed *feed, int64_t step);

/* Whether the step's batch equals the one before it, so that a block which is still intact needs no filling.
 */
bool feed_repeats(const Feed *feed, int64_t step);

/* Fills a block, with any strides, of the step's batch [batch, sample...]. A NULL region is the whole batch.
 */
bool feed_fill(const Feed *feed, int64_t step, const Samples *samples, const Region *region,
               const Tensor *block, Error *error);

/* Has the system start to fetch what such a filling will read, if that is whole samples. */
void feed_read_ahead(const Feed *feed, int64_t step, const Samples *samples, const Region *region);

/* Fills a block of any rank, whose first axis is the batch's, with 1 for samples and 0 for padding. */
void feed_fill_validity(const Feed *feed, int64_t step, const Region *region, const Tensor *block);

/* The labels or indices that are allowed: from `low` up to, and without, `end`, and perhaps `ignored`. */
typedef struct {
    int64_t low;
    int64_t end;
    bool ignores;
    int64_t ignored;
} AllowedValues;

/* These are for after a step has failed, and read the whole batch again. The first refuses the batch's first
 * value that is not allowed, naming the file, the sample and the value. The others give the first sample that
 * holds `value`, or a NaN, for samples_describe, or -1. */
bool feed_check_values(const Feed *feed, int64_t step, const Samples *samples, AllowedValues allowed,
                       Error *error);
int64_t feed_find_value(const Feed *feed, int64_t step, const Samples *samples, int64_t value);
int64_t feed_find_nan(const Feed *feed, int64_t step, const Samples *samples);

#endif
