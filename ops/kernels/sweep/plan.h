/* What a sweep's own files share: the compiled sweep, and its vector loops. */
#ifndef WEFT_OPS_KERNELS_SWEEP_PLAN_H
#define WEFT_OPS_KERNELS_SWEEP_PLAN_H

#include "ops/kernels/cache.h"
#include "ops/kernels/instruction_set.h"
#include "ops/kernels/sweep.h"

enum {
    MAX_STAGES = MAX_SWEEP_STEPS + 1,
    MAX_VALUES = MAX_SWEEP_TENSORS + MAX_SWEEP_STEPS,
    NOT_STORED = MAX_VALUES,
    REDUCTION_COUNT = REDUCE_PRODUCT + 1,
    NOT_HELD = MAX_MAP_OPERANDS,
};

/* Where a value's tile is. Its chunk from byte i starts at data[i & mask], so that a mask of 0 serves a
 * number that repeats, and an intermediate that only its own chunk needs. */
typedef struct {
    char *data;
    int64_t mask;
} TileValue;

/* A function whose true type depends on the width of vectors. */
typedef void StageCode(void);

typedef struct {
    StageCode *code;
    int operands[MAX_MAP_OPERANDS];
    int result; /* NOT_STORED if only the next stage needs it. */
} Stage;

/* A stage with the places of its operands in the tile at hand. */
typedef struct {
    StageCode *code;
    TileValue operands[MAX_MAP_OPERANDS];
    TileValue result; /* Without data if it is not stored. */
} BoundStage;

/* Memory to fetch in step with a tile. These are integers, since they may pass the end of a tensor. */
typedef struct {
    int count;
    uintptr_t addresses[MAX_SWEEP_TENSORS];
} Upcoming;

/* With `factors`, which only a sum may have, each term is a product of two elements. */
typedef void ReduceLoop(float *to, const float *from, const float *factors, int64_t rows, int64_t columns);

typedef struct {
    int64_t chunk; /* In elements. */
    /* By function, and by the operand that the stage before has left in registers, or NOT_HELD. */
    StageCode *maps[MAP_COUNT][NOT_HELD + 1];
    StageCode *stop;
    /* Takes each chunk from element `start` up to `end` through the stages. */
    void (*run)(const BoundStage *stages, int64_t start, int64_t end, const Upcoming *upcoming);
} SweepStages;

DECLARE_VARIANTS(SweepStages, sweep_stages);

typedef struct {
    void (*combine[REDUCTION_COUNT])(float *totals, const float *terms, int64_t count);
    ReduceLoop *reduce_each_row[REDUCTION_COUNT];
    ReduceLoop *reduce_each_column[REDUCTION_COUNT];
    void (*add_to_doubles)(double *totals, const float *terms, int64_t count);
    void (*read_truths)(float *to, const uint8_t *from, int64_t count);
    void (*write_truths)(uint8_t *to, const float *from, int64_t count);
    /* Between a tray and a tile of memory that has these strides. */
    void (*gather)(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns);
    void (*scatter)(float *to, const float *from, const int64_t strides[2], int64_t rows, int64_t columns);
} SweepLoops;

DECLARE_VARIANTS(SweepLoops, sweep_loops);

/* An input or an output, on the sweep's loops. */
typedef struct {
    int64_t strides[MAX_RANK];
    DType dtype;
    int size;            /* Of an element. */
    bool adjacent;       /* A tile is f32 without gaps, so the loops use it where it lies. */
    bool uniform;        /* An input that has one number for a whole tile. */
    bool read_by_output; /* An input that is stored or reduced as it is. */
    int last_read; /* Of an input: the last stage that reads it, or the number of stages if it is read after
                      them. */
    int store;     /* Of an output: the stage that may store it where it belongs, or -1. */
    SweepOutput output;
    int factor; /* Of a sum: the value that multiplies each term, or NOT_STORED. */
    bool early; /* A reduction of inputs alone. It runs before the stages, which may then overwrite them. */
    /* Of a reduction over so many tiles that it is kept in f64 until the end: the number of totals, and where
     * they start among a thread's. */
    int64_t total_count;
    int64_t first_total;
} Port;

struct Sweep {
    const SweepStages *code;
    const SweepLoops *loops;
    Shape space; /* The loops, outermost first. The last two, or the only one, are cut into tiles. */
    int64_t tile_rows;
    int64_t tile_columns;
    int64_t tray_elements;
    int input_count;
    int port_count;
    Port *ports;
    int stage_count; /* Without the one that stops. */
    Stage *stages;
    /* The inputs, and then the results that are stored. Each has a tray: scratch memory for one tile. One
     * more tray holds partial reductions. */
    int value_count;
    int64_t total_count;
    Axes serial_axes; /* Those that threads must not share out, because f32 results accumulate along them. */
};

/* Orders and merges the spec's axes into the sweep's loops, chooses its tile, and fills the ports' strides.
 */
void sweep_choose_space(Sweep *sweep, const SweepSpec *spec);

/* Whether a port's tile is f32 without gaps, and whether it is one number. */
bool sweep_tile_is_adjacent(const Sweep *sweep, const Port *port);
bool sweep_tile_is_uniform(const Sweep *sweep, const Port *port);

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
