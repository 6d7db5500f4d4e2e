/* Going through a problem in boxes of outputs, while the next box's memory is fetched into the cache. */
#ifndef WEFT_OPS_KERNELS_CONVOLUTION_BOXES_H
#define WEFT_OPS_KERNELS_CONVOLUTION_BOXES_H

#include "ops/kernels/convolution/method.h"

/* Both shapes are [samples, depth, height, width]. */
typedef struct {
    Shape box;
    Shape grid;
} Boxes;

/* Boxes of nearly equal size, of at most `units` of `rows` by `columns` outputs, filled from the width up. */
Boxes boxes_choose(const Convolution *problem, int64_t units, int64_t rows, int64_t columns);

typedef struct {
    Convolution block;
    Convolution next; /* For the last box, itself. */
    bool first;
} BoxWalk;

/* A method's steps, each of which gets its plan. */
typedef struct {
    /* Optional. Brings the weights into the plan before the boxes or, if they are wanted, out of it
     * afterwards. */
    void (*exchange_weights)(const Convolution *problem, const void *plan);
    void (*run_box)(const BoxWalk *walk, const void *plan);
} BoxSteps;

void boxes_run(const Convolution *problem, const Boxes *boxes, BoxSteps steps, const void *plan);

/* Evenly spaced runs of memory that are still to be fetched, a few lines at each step. Copies and transforms
 * wait for memory, while products leave it idle, so the products fetch for them. */
typedef struct {
    uintptr_t address;
    int64_t left; /* Bytes of this run. */
    int64_t runs; /* After this one. */
    int64_t run_bytes;
    int64_t gap;
    int64_t lines; /* At each step. */
} Fetch;

typedef struct {
    Fetch input;
    Fetch output;
} Lookahead;

Fetch fetch_tensor(const Tensor *tensor, int64_t steps);

/* Fetches what one block reads of the input and another's outputs, in so many steps. */
Lookahead look_ahead(const Convolution *inputs, const Convolution *outputs, int64_t steps);

static inline void fetch_step(Fetch *fetch) {
    if (fetch->left <= 0) {
        if (fetch->runs <= 0) {
            return;
        }
        fetch->address += fetch->left + fetch->gap;
        fetch->left = fetch->run_bytes;
        fetch->runs--;
    }
    const int64_t bytes = smaller(fetch->lines * LINE_BYTES, fetch->left);
    const uintptr_t address = fetch->address;
    for (int64_t done = 0; done < bytes; done += LINE_BYTES) {
        __builtin_prefetch((const void *)(address + done), 0, 2); // NOLINT(performance-no-int-to-ptr)
    }
    fetch->address += bytes;
    fetch->left -= bytes;
}

static inline void lookahead_step(Lookahead *lookahead) {
    fetch_step(&lookahead->input);
    fetch_step(&lookahead->output);
}

#endif
