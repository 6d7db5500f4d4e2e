#include "runtime/feed.h"

#include "core/integer.h"

#include <Random123/philox.h>
#include <inttypes.h>
#include <math.h>

enum {
    ROUNDS = 8,
    FEWEST_BITS = 6,          /* With narrower halves, the permutations of a few samples are not uniform. */
    MOST_ROWS_AT_ONCE = 256,  /* Their sample numbers are on the stack. */
    BYTES_AT_ONCE = 64 << 10, /* Rows are rescaled while still cached, and less is not worth a thread. */
};

/* Keeps the order's random numbers apart from those of a model with the same seed. */
static const uint64_t ORDER_STREAM = UINT64_C(0x6f72646572);

/* One epoch's order: a Feistel network over the next power of two, applied again while it lands past the end.
 */
typedef struct {
    uint64_t epoch;
    int low_bits;
    int high_bits; /* 0 until it is keyed. */
    uint64_t keys[ROUNDS];
} Permutation;

static Permutation permutation_of(const Feed *feed, uint64_t epoch) {
    int bits = FEWEST_BITS;
    while (INT64_C(1) << bits < feed->sample_count) {
        bits++;
    }
    Permutation permutation = {.epoch = epoch, .low_bits = bits / 2, .high_bits = bits - bits / 2};
    for (int round = 0; round < ROUNDS; round += 4) {
        philox4x64_ctr_t words = philox4x64(((philox4x64_ctr_t){{epoch, round}}),
                                            ((philox4x64_key_t){{feed->seed, ORDER_STREAM}}));
        for (int word = 0; word < 4; word++) {
            permutation.keys[round + word] = words.v[word];
        }
    }
    return permutation;
}

/* `bits` bits that depend on all of the half and the key. The multiplier is 2^64 over the golden ratio. */
static inline uint64_t scrambled(uint64_t half, uint64_t key, int bits) {
    const uint64_t multiplier = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (half + key) * multiplier;
    return (mixed ^ mixed >> 32) * multiplier >> (64 - bits);
}

static int64_t permuted(const Permutation *permutation, uint64_t index, uint64_t count) {
    do {
        uint64_t high = index >> permutation->low_bits;
        uint64_t low = index - (high << permutation->low_bits);
        for (int round = 0; round < ROUNDS; round += 2) {
            high ^= scrambled(low, permutation->keys[round], permutation->high_bits);
            low ^= scrambled(high, permutation->keys[round + 1], permutation->low_bits);
        }
        index = high << permutation->low_bits | low;
    } while (index >= count);
    return (int64_t)index;
}

/* `cached` starts zeroed, and saves keying the same epoch again. */
static int64_t sample_at(const Feed *feed, int64_t step, int64_t row, Permutation *cached) {
    uint64_t position = (uint64_t)step * feed->batch + row;
    uint64_t count = feed->sample_count;
    if (feed->order == FEED_ONCE) {
        return (int64_t)(position < count ? position : count - 1);
    }
    if (feed->order == FEED_IN_ORDER) {
        return (int64_t)(position % count);
    }
    if (!cached->high_bits || cached->epoch != position / count) {
        *cached = permutation_of(feed, position / count);
    }
    return permuted(cached, position % count, count);
}

int64_t feed_sample(const Feed *feed, int64_t step, int64_t row) {
    return sample_at(feed, step, row, &(Permutation){0});
}

int64_t feed_pass_steps(const Feed *feed) {
    return ceil_divide(feed->sample_count, feed->batch);
}

int64_t feed_valid_rows(const Feed *feed, int64_t step) {
    return feed->order == FEED_ONCE ? clamp(feed->sample_count - step * feed->batch, 0, feed->batch)
                                    : feed->batch;
}

bool feed_repeats(const Feed *feed, int64_t step) {
    if (step == 0 || feed->order == FEED_ONCE) {
        return false;
    }
    return feed->sample_count == 1 || (feed->order == FEED_IN_ORDER && feed->batch % feed->sample_count == 0);
}

typedef struct {
    const Feed *feed;
    int64_t step;
    const Samples *samples;
    const Region *region;
    const Tensor *block;
    int64_t rows_at_once;
} Filling;

static bool fill_part(const Filling *filling, int64_t part, Error *error) {
    int64_t start = part * filling->rows_at_once;
    int64_t count = smaller(filling->rows_at_once, filling->block->shape.dims[0] - start);
    int64_t indices[MOST_ROWS_AT_ONCE];
    Permutation cached = {0};
    for (int64_t index = 0; index < count; index++) {
        int64_t row =
            filling->region ? stripe_index(&filling->region->stripes[0], start + index) : start + index;
        indices[index] = sample_at(filling->feed, filling->step, row, &cached);
    }
    Tensor rows = tensor_slice(filling->block, 0, start, count);
    return samples_gather(filling->samples, indices, filling->region, &rows, error);
}

/* The first part that failed, or `parts`. */
static int64_t fill_in_parallel(const Filling *filling, int64_t parts) {
    int64_t failed = parts;
#pragma omp parallel num_threads(filling->feed->threads) reduction(min : failed)
    {
        Error unreported;
        error_clear(&unreported);
#pragma omp for schedule(static) nowait
        for (int64_t part = 0; part < parts; part++) {
            if (part < failed && !fill_part(filling, part, &unreported)) {
                failed = part;
            }
        }
    }
    return failed;
}

bool feed_fill(const Feed *feed, int64_t step, const Samples *samples, const Region *region,
               const Tensor *block, Error *error) {
    if (shape_count(&block->shape) == 0) {
        return true;
    }
    int64_t rows = block->shape.dims[0];
    Filling filling = {
        .feed = feed,
        .step = step,
        .samples = samples,
        .region = region,
        .block = block,
        .rows_at_once = clamp(BYTES_AT_ONCE / (tensor_bytes(block) / rows), 1, MOST_ROWS_AT_ONCE),
    };
    int64_t parts = ceil_divide(rows, filling.rows_at_once);
    /* After a failure one thread goes on from there, so the message does not depend on the thread count. */
    for (int64_t part = feed->threads > 1 && parts > 1 ? fill_in_parallel(&filling, parts) : 0; part < parts;
         part++) {
        if (!fill_part(&filling, part, error)) {
            return false;
        }
    }
    return true;
}

void feed_read_ahead(const Feed *feed, int64_t step, const Samples *samples, const Region *region) {
    Shape shape = region_shape(region);
    if (shape_count(&shape) != shape.dims[0] * shape_count(&samples->shape)) {
        return;
    }
    Permutation cached = {0};
    for (int64_t index = 0; index < shape.dims[0]; index++) {
        samples_read_ahead(samples, sample_at(feed, step, stripe_index(&region->stripes[0], index), &cached));
    }
}

void feed_fill_validity(const Feed *feed, int64_t step, const Region *region, const Tensor *block) {
    int64_t rows = block->shape.dims[0];
    int64_t valid = 0;
    while (valid < rows &&
           (region ? stripe_index(&region->stripes[0], valid) : valid) < feed_valid_rows(feed, step)) {
        valid++;
    }
    Tensor samples = tensor_slice(block, 0, 0, valid);
    Tensor padding = tensor_slice(block, 0, valid, rows - valid);
    tensor_fill(&samples, 1);
    tensor_fill(&padding, 0);
}

typedef struct {
    int64_t sample; /* -1 if there is none. */
    int64_t value;
} Finding;

typedef bool Test(const Tensor *values, int64_t index, const void *context);

static bool is_forbidden(const Tensor *values, int64_t index, const void *context) {
    const AllowedValues *allowed = context;
    int64_t value = tensor_integer(values, index);
    return (value < allowed->low || value >= allowed->end) &&
           !(allowed->ignores && value == allowed->ignored);
}

static bool is_equal(const Tensor *values, int64_t index, const void *value) {
    return tensor_integer(values, index) == *(const int64_t *)value;
}

static bool is_nan(const Tensor *values, int64_t index, const void *unused) {
    (void)unused;
    return isnan(tensor_real(values, index));
}

/* The batch's first value that passes the test. */
static Finding find(const Feed *feed, int64_t step, const Samples *samples, Test *test, const void *context,
                    Error *error) {
    Finding finding = {.sample = -1};
    bool read = true;
    for (int64_t row = 0; read && finding.sample < 0 && row < feed_valid_rows(feed, step); row++) {
        Arena scratch = {0};
        Tensor values = {0};
        int64_t sample = feed_sample(feed, step, row);
        read = samples_take(&scratch, samples, sample, 1, &values, error);
        for (int64_t index = 0; read && finding.sample < 0 && index < shape_count(&values.shape); index++) {
            if (test(&values, index, context)) {
                finding = (Finding){.sample = sample, .value = tensor_integer(&values, index)};
            }
        }
        arena_release(&scratch);
    }
    return finding;
}

bool feed_check_values(const Feed *feed, int64_t step, const Samples *samples, AllowedValues allowed,
                       Error *error) {
    Finding finding = find(feed, step, samples, is_forbidden, &allowed, error);
    if (finding.sample >= 0) {
        Arena scratch = {0};
        error_set(error, STATUS_BAD_INPUT,
                  "%s: '%s' has the value %" PRId64 ", outside %" PRId64 " to %" PRId64,
                  samples_describe(&scratch, samples, finding.sample), samples->name, finding.value,
                  allowed.low, allowed.end - 1);
        arena_release(&scratch);
    }
    return !error_is_set(error);
}

int64_t feed_find_value(const Feed *feed, int64_t step, const Samples *samples, int64_t value) {
    return find(feed, step, samples, is_equal, &value, &(Error){0}).sample;
}

int64_t feed_find_nan(const Feed *feed, int64_t step, const Samples *samples) {
    return find(feed, step, samples, is_nan, NULL, &(Error){0}).sample;
}
