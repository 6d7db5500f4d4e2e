/* What a sweep's own files share: the compiled sweep, and its vector loops. */
#ifndef WEFT_OPS_KERNELS_SWEEP_PLAN_H
#define WEFT_OPS_KERNELS_SWEEP_PLAN_H

#include "ops/kernels/instruction_set.h"
#include "ops/kernels/sweep.h"

enum {
    TILE_ELEMENTS =
        512, /* A dozen registers and streams fit L1, and a loop's call is cheap beside its work. */
    UNIFORM_ELEMENTS = 64, /* What one turn of the widest loop reads. */
    REGISTER_ELEMENTS =
        TILE_ELEMENTS + 16, /* The extra cache line spreads registers over the cache's sets. */
    REDUCTION_COUNT = REDUCE_PRODUCT + 1,
};

/* Element i is data[i & mask]. A mask of 0 gives one number, which is there UNIFORM_ELEMENTS times. */
typedef struct {
    const float *data;
    int64_t mask;
} TileValue;

typedef void MapLoop(float *to, const TileValue *x, const TileValue *y, const TileValue *z, int64_t count);
typedef void ReduceLoop(float *to, const float *from, int64_t rows, int64_t columns);

typedef struct {
    MapLoop *maps[MAP_COUNT];
    ReduceLoop *reduce_each_row[REDUCTION_COUNT];
    ReduceLoop *reduce_each_column[REDUCTION_COUNT];
    void (*add_to_doubles)(double *totals, const float *terms, int64_t count);
    /* Between a register and a tile of memory that has these strides. */
    void (*gather)(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns);
    void (*scatter)(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns);
} SweepLoops;

DECLARE_VARIANTS(SweepLoops, sweep_loops);

/* An input or an output, on the sweep's loops. */
typedef struct {
    int64_t strides[MAX_RANK];
    DType dtype;
    int size;      /* Of an element. */
    bool adjacent; /* A tile is f32 without gaps, so the loops use it where it lies. */
    bool uniform;  /* An input that has one number for a whole tile. */
    int last_read; /* Of an input: the last step that reads it, or the number of steps if an output does. */
    SweepOutput output;
    /* Of a reduction over so many tiles that it is kept in f64 until the end: the number of totals, and where
     * they start among a thread's. */
    int64_t total_count;
    int64_t first_total;
} Port;

typedef struct {
    MapLoop *loop;
    int operands[MAX_MAP_OPERANDS];
    int reg;
    int port; /* The output in whose memory the result may be computed, or -1. */
} Instruction;

struct Sweep {
    const SweepLoops *loops;
    Shape space; /* The loops, outermost first. The last two, or the only one, are cut into tiles. */
    int64_t tile_rows;
    int64_t tile_columns;
    int input_count;
    int port_count;
    Port *ports;
    int instruction_count;
    Instruction *instructions; /* Instruction i gives value input_count + i. */
    int register_count;        /* Input i has register i, and the last is for partial reductions. */
    int64_t total_count;
    Axes serial_axes; /* Those that threads must not share out, because f32 results accumulate along them. */
};

/* Orders and merges the spec's axes into the sweep's loops, chooses its tile, and fills the ports' strides.
 */
void sweep_choose_space(Sweep *sweep, const SweepSpec *spec);

/* How far a tile reaches along one of the loops. */
static inline int64_t sweep_tile_extent(const Sweep *sweep, int axis) {
    int from_last = sweep->space.rank - 1 - axis;
    return from_last == 0 ? sweep->tile_columns : from_last == 1 ? sweep->tile_rows : 1;
}

/* A port's strides from row to row and from column to column of a tile. */
static inline void sweep_tile_strides(const Sweep *sweep, const int64_t *strides, int64_t tile_strides[2]) {
    tile_strides[0] = sweep->space.rank > 1 ? strides[sweep->space.rank - 2] : 0;
    tile_strides[1] = strides[sweep->space.rank - 1];
}

#endif
