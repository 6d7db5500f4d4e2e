/* Attention for one head, a block of queries against a chunk of keys at a time.
 *
 * Queries lie along the vectors, in panels as wide as a register tile. So softmax needs no sums across lanes,
 * any depth and width fill the vectors, and each panel takes exactly the keys that its mask leaves. */
#ifndef WEFT_OPS_KERNELS_ATTENTION_HEAD_H
#define WEFT_OPS_KERNELS_ATTENTION_HEAD_H

#include "ops/kernels/gemm.h"
#include "ops/kernels/instruction_set.h"
#include "ops/op.h"

enum {
    BLOCK_QUERIES = 64, /* Enough depth for the products that sum over queries. */
    CHUNK_KEYS = 96,    /* A whole number of strips and of vectors, whose scores for a block fit L1. */
    BLOCK_STRIDE = BLOCK_QUERIES + LINE_FLOATS,
    NARROWEST_PANEL = 8,
    WIDEST_PANEL = 32,
};

typedef struct {
    const uint8_t *data;
    int64_t row_stride;
    int64_t column_stride;
} Truths;

typedef struct {
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    float scale;
    Matrix operands[MAX_OPERANDS]; /* As ops/composites/attention.h numbers them. */
    Matrix results[MAX_RESULTS];
    const Matrix *bias; /* [queries, keys], or NULL. */
    Truths kept;        /* [queries, keys], without data if all weights are. */
    bool accumulate;    /* The backward pass adds to its results. */
    int64_t piece;      /* The forward pass takes the blocks whose number, modulo `pieces`, is this. */
    int64_t pieces;
} Head;

/* Keys within a chunk. */
typedef struct {
    uint8_t first;
    uint8_t end;
} KeyRange;

/* What the bias does to one panel in one chunk. */
typedef struct {
    KeyRange live;   /* The others have no weight. */
    KeyRange biased; /* The other live ones have a bias of 0. */
} Coverage;

/* One thread's memory. Rows are padded to whole panels and one more cache line, and every column stride is 1.
 */
typedef struct {
    Matrix key;     /* [keys, depth] */
    Matrix value;   /* [keys, width] */
    Matrix query;   /* [depth, block], scaled */
    Matrix scores;  /* [chunk, block], which become the weights */
    Matrix bias;    /* [chunk, panel] */
    Matrix result;  /* [width, block] of the output, or [depth, block] of the query's gradient */
    Matrix numbers; /* [3, block]: peak, sum and mean */
    /* For the backward pass */
    Matrix cotangent;      /* [width, block] */
    Matrix score_gradient; /* [chunk, block] */
    Matrix query_rows;     /* [block, depth], scaled */
    Matrix cotangent_rows; /* [block, width] */
    Matrix key_gradient;   /* [keys, depth] */
    Matrix value_gradient; /* [keys, width] */
    /* For dropout: the kept weights, with four keys in each element */
    Matrix kept_rows; /* [panel, chunk / 4] */
    Matrix kept;      /* [chunk / 4, panel] */
    /* For a bias */
    Matrix bias_rows;      /* [panel, keys] */
    Coverage *coverage;    /* [panels, chunks], with one panel if all queries have the same bias */
    const float *surveyed; /* The bias that it is for. */
} Workspace;

typedef struct {
    void (*forward)(const Head *head, Workspace *space);
    void (*backward)(const Head *head, Workspace *space);
} HeadKernels;

DECLARE_VARIANTS(HeadKernels, head_kernels);

#endif
