/* Running a sweep: sharing its space among threads, and taking each share tile by tile. */
#include "core/integer.h"
#include "ops/kernels/sweep/plan.h"

#include <string.h>

enum {
    FETCH_DISTANCE = 1024,           /* In bytes: about what a sweep gets through while memory answers. */
    ELEMENTS_FOR_A_THREAD = 1 << 13, /* Less work than this takes no longer than waking the thread. */
};

/* One thread's part of a call. */
typedef struct {
    const Sweep *sweep;
    Shape space;
    int64_t strides[MAX_SWEEP_TENSORS][MAX_RANK]; /* For a port that has totals, those of the totals. */
    int64_t tile_strides[MAX_SWEEP_TENSORS][2];
    bool in_place[MAX_SWEEP_TENSORS]; /* An output is computed where it belongs, and needs no store. */
    uint32_t distant;                 /* The ports whose memory is fetched ahead, one bit each. */
    float *trays;
    /* The tile at hand. */
    int64_t position[MAX_RANK];
    int64_t rows;
    int64_t columns;
    char *tiles[MAX_SWEEP_TENSORS];
    const char *loaded[MAX_SWEEP_TENSORS]; /* The whole tile that an input's tray still holds, if any. */
    float *values[NOT_STORED + 1];
    BoundStage stages[MAX_STAGES];
} Share;

static float *share_tray(const Share *share, int index) {
    return share->trays + index * share->sweep->tray_elements;
}

static inline Row tile_row(const Share *share, int index, int64_t row) {
    const Port *port = &share->sweep->ports[index];
    const int64_t *strides = share->tile_strides[index];
    return (Row){share->tiles[index] + row * strides[0] * port->size, port->dtype, strides[1]};
}

static void gather_tile(const Share *share, int index, int64_t rows, int64_t columns) {
    const Port *port = &share->sweep->ports[index];
    float *to = share_tray(share, index);
    const int64_t *strides = share->tile_strides[index];
    if (port->dtype == DTYPE_F32) {
        share->sweep->loops->gather(to, (const float *)share->tiles[index], strides, rows, columns);
        return;
    }
    if (strides[0] == columns * strides[1]) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        Row from = {share->tiles[index] + row * strides[0] * port->size, port->dtype, strides[1]};
        if (from.dtype == DTYPE_BOOL && from.stride == 1) {
            share->sweep->loops->read_truths(to + row * columns, from.data, columns);
        } else {
            row_convert((Row){to + row * columns, DTYPE_F32, 1}, from, columns);
        }
    }
}

static void load_input(Share *share, int index) {
    const Sweep *sweep = share->sweep;
    const Port *port = &sweep->ports[index];
    if (port->adjacent) {
        share->values[index] = (float *)share->tiles[index];
        return;
    }
    bool whole = port->uniform || (share->rows == sweep->tile_rows && share->columns == sweep->tile_columns);
    if (!whole || share->loaded[index] != share->tiles[index]) {
        gather_tile(share, index, port->uniform ? 1 : share->rows,
                    port->uniform ? sweep->code->chunk : share->columns);
        share->loaded[index] = whole ? share->tiles[index] : NULL;
    }
}

static void store_tile(const Share *share, int index, const float *from, int64_t rows, int64_t columns) {
    const Port *port = &share->sweep->ports[index];
    const int64_t *strides = share->tile_strides[index];
    if (port->dtype == DTYPE_F32) {
        share->sweep->loops->scatter((float *)share->tiles[index], from, strides, rows, columns);
        return;
    }
    if (strides[0] == columns * strides[1]) {
        columns *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        Row to = tile_row(share, index, row);
        if (to.dtype == DTYPE_BOOL && to.stride == 1) {
            share->sweep->loops->write_truths(to.data, from + row * columns, columns);
        } else {
            row_convert(to, (Row){(float *)from + row * columns, DTYPE_F32, 1}, columns);
        }
    }
}

static inline __attribute__((always_inline)) void accumulate(const SweepLoops *loops, Reduction reduction,
                                                             Row totals, const float *terms, int64_t count) {
    bool adjacent = totals.stride == 1 || count == 1;
    if (adjacent && totals.dtype == DTYPE_F32) {
        loops->combine[reduction](totals.data, terms, count);
    } else if (adjacent && reduction == REDUCE_SUM) {
        loops->add_to_doubles(totals.data, terms, count);
    } else {
        const MapInfo *combine = map_info(reduction_map(reduction));
        for (int64_t index = 0; index < count; index++) {
            char *total = (char *)totals.data + index * totals.stride * dtype_size(totals.dtype);
            element_set_real(total, totals.dtype,
                             combine->real(element_real(total, totals.dtype), terms[index], 0));
        }
    }
}

void sweep_accumulate(Reduction reduction, Row totals, const float *terms, int64_t count) {
    accumulate(CHOOSE_VARIANT(sweep_loops), reduction, totals, terms, count);
}

static bool starts_reduction(const Share *share, const Port *port) {
    for (int axis = 0; axis < share->space.rank; axis++) {
        if (port->strides[axis] == 0 && share->position[axis] != 0) {
            return false;
        }
    }
    return !port->total_count;
}

static void reduce_tile(const Share *share, int index) {
    const Sweep *sweep = share->sweep;
    const Port *port = &sweep->ports[index];
    Reduction reduction = port->output.reduction;
    const float *terms = share->values[port->output.value];
    float *partial = share_tray(share, sweep->value_count);
    const int64_t *strides = share->tile_strides[index];
    int64_t rows = strides[0] ? share->rows : 1;
    int64_t columns = strides[1] ? share->columns : 1;
    if (!strides[1]) {
        sweep->loops->reduce_each_row[reduction](partial, terms, rows, share->rows / rows * share->columns);
        terms = partial;
    } else if (rows < share->rows) {
        sweep->loops->reduce_each_column[reduction](partial, terms, share->rows, columns);
        terms = partial;
    }
    if (starts_reduction(share, port)) {
        store_tile(share, index, terms, rows, columns);
    } else if (columns == 1 || strides[0] == columns * strides[1]) {
        Row totals = tile_row(share, index, 0);
        totals.stride = strides[columns > 1];
        accumulate(sweep->loops, reduction, totals, terms, rows * columns);
    } else {
        for (int64_t row = 0; row < rows; row++) {
            accumulate(sweep->loops, reduction, tile_row(share, index, row), terms + row * columns, columns);
        }
    }
}

static void bind_stages(Share *share, float *const *places) {
    for (int index = 0; index < share->sweep->stage_count; index++) {
        const Stage *stage = &share->sweep->stages[index];
        BoundStage *bound = &share->stages[index];
        bound->operands[0].data = (char *)places[stage->operands[0]];
        bound->operands[1].data = (char *)places[stage->operands[1]];
        bound->operands[2].data = (char *)places[stage->operands[2]];
        bound->result.data = (char *)places[stage->result];
    }
}

/* The part of a tile after its last whole chunk goes through trays, where a chunk may reach past the end. */
static void run_remainder(Share *share, int64_t start, int64_t count) {
    const Sweep *sweep = share->sweep;
    static const Upcoming NOTHING = {0};
    float *trays[NOT_STORED + 1];
    trays[NOT_STORED] = NULL;
    size_t bytes = (size_t)(count - start) * sizeof(float);
    for (int index = 0; index < sweep->value_count; index++) {
        trays[index] = share_tray(share, index);
        if (index < sweep->input_count && sweep->ports[index].adjacent) {
            memcpy(trays[index] + start, share->values[index] + start, bytes);
        }
    }
    bind_stages(share, trays);
    sweep->code->run(share->stages, start, count, &NOTHING);
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        int value = sweep->ports[index].output.value;
        if (share->in_place[index]) {
            memcpy(share->values[value] + start, trays[value] + start, bytes);
        }
    }
}

static void run_stages(Share *share) {
    int64_t count = share->rows * share->columns;
    int64_t whole_chunks = count & -share->sweep->code->chunk;
    if (whole_chunks) {
        bind_stages(share, share->values);
        Upcoming upcoming;
        upcoming.count = 0;
        for (uint32_t ports = share->distant; ports; ports &= ports - 1) {
            upcoming.addresses[upcoming.count++] =
                (uintptr_t)share->tiles[__builtin_ctz(ports)] + FETCH_DISTANCE;
        }
        share->sweep->code->run(share->stages, 0, whole_chunks, &upcoming);
    }
    if (whole_chunks < count) {
        run_remainder(share, whole_chunks, count);
    }
}

static void run_tile(Share *share) {
    const Sweep *sweep = share->sweep;
    for (int index = 0; index < sweep->port_count; index++) {
        if (index < sweep->input_count) {
            load_input(share, index);
        } else if (share->in_place[index]) {
            share->values[sweep->ports[index].output.value] = (float *)share->tiles[index];
        }
    }
    if (sweep->stage_count) {
        run_stages(share);
    }
    /* Reductions go first: one may read an input that a store then overwrites. */
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        if (sweep->ports[index].output.reduces) {
            reduce_tile(share, index);
        }
    }
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        const SweepOutput *output = &sweep->ports[index].output;
        if (!output->reduces && !share->in_place[index]) {
            store_tile(share, index, share->values[output->value], share->rows, share->columns);
        }
    }
}

/* Moves on to the next tile. False after the last. */
static bool next_tile(Share *share) {
    const Sweep *sweep = share->sweep;
    for (int axis = share->space.rank - 1; axis >= 0; axis--) {
        int64_t step = sweep_tile_extent(sweep, axis);
        bool wraps = share->position[axis] + step >= share->space.dims[axis];
        step = wraps ? -share->position[axis] : step;
        share->position[axis] += step;
        for (int index = 0; step && index < sweep->port_count; index++) {
            share->tiles[index] += step * share->strides[index][axis] * sweep->ports[index].size;
        }
        if (!wraps) {
            return true;
        }
    }
    return false;
}

static void run_tiles(Share *share) {
    const Sweep *sweep = share->sweep;
    int last = share->space.rank - 1;
    do {
        share->rows =
            last ? smaller(sweep->tile_rows, share->space.dims[last - 1] - share->position[last - 1]) : 1;
        share->columns = smaller(sweep->tile_columns, share->space.dims[last] - share->position[last]);
        run_tile(share);
    } while (next_tile(share));
}

static int64_t tray_bytes(const Sweep *sweep) {
    return (int64_t)(sweep->value_count + 1) * sweep->tray_elements * (int64_t)sizeof(float);
}

int64_t sweep_scratch_bytes(const Sweep *sweep, int threads) {
    return threads * (tray_bytes(sweep) + round_up(sweep->total_count * (int64_t)sizeof(double), CACHE_LINE));
}

/* One thread's totals for a port, on the whole space. */
static Tensor totals_of(const Sweep *sweep, const SweepCall *call, const Port *port, int thread) {
    char *start = (char *)call->scratch + sweep_scratch_bytes(sweep, thread) + tray_bytes(sweep);
    Shape shape = sweep->space;
    shape.dims[0] = call->outer_extent;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = port->strides[axis] ? shape.dims[axis] : 1;
    }
    return tensor_dense((double *)start + port->first_total, DTYPE_F64, shape);
}

/* An output that overwrites an input is fetched with it. */
static bool is_fetched(const Sweep *sweep, const SweepCall *call, int index) {
    const Port *port = &sweep->ports[index];
    bool fetched = port->adjacent && !port->output.reduces && (call->distant >> index & 1);
    for (int earlier = 0; fetched && earlier < index; earlier++) {
        fetched = call->data[earlier] != call->data[index];
    }
    return fetched;
}

static void bind_port(Share *share, const SweepCall *call, int index, int thread) {
    const Port *port = &share->sweep->ports[index];
    share->tiles[index] = call->data[index];
    memcpy(share->strides[index], port->strides, sizeof port->strides);
    share->loaded[index] = NULL;
    share->in_place[index] = false;
    if (is_fetched(share->sweep, call, index)) {
        share->distant |= UINT32_C(1) << index;
    }
    if (port->total_count) {
        Tensor totals = totals_of(share->sweep, call, port, thread);
        reduction_fill_identity(port->output.reduction, &totals);
        share->tiles[index] = totals.data;
        for (int axis = 0; axis < totals.shape.rank; axis++) {
            share->strides[index][axis] = port->strides[axis] ? totals.strides[axis] : 0;
        }
    }
    sweep_tile_strides(share->sweep, share->strides[index], share->tile_strides[index]);
    if (port->uniform) {
        share->tile_strides[index][0] = share->tile_strides[index][1] = 0;
    }
}

static bool overwrites_later_read(const Sweep *sweep, const SweepCall *call, int output) {
    for (int input = 0; input < sweep->input_count; input++) {
        if (call->data[input] == call->data[output] &&
            sweep->ports[input].last_read > sweep->ports[output].store) {
            return true;
        }
    }
    return false;
}

static void start_stages(Share *share) {
    const Sweep *sweep = share->sweep;
    bool whole_tile[NOT_STORED + 1] = {0};
    for (int index = 0; index < sweep->port_count; index++) {
        const Port *port = &sweep->ports[index];
        whole_tile[index < sweep->input_count ? index : port->output.value] = !port->uniform;
    }
    for (int index = 0; index <= sweep->stage_count; index++) {
        BoundStage *bound = &share->stages[index];
        bound->code = sweep->stages[index].code;
        bound->result.mask = whole_tile[sweep->stages[index].result] ? -1 : 0;
        for (int operand = 0; operand < MAX_MAP_OPERANDS; operand++) {
            bound->operands[operand].mask = whole_tile[sweep->stages[index].operands[operand]] ? -1 : 0;
        }
    }
}

static void share_start(Share *share, const Sweep *sweep, const SweepCall *call, int thread) {
    share->sweep = sweep;
    share->distant = 0;
    share->space = sweep->space;
    share->space.dims[0] = call->outer_extent;
    share->trays = (float *)((char *)call->scratch + sweep_scratch_bytes(sweep, thread));
    memset(share->position, 0, sizeof share->position);
    for (int index = 0; index < sweep->port_count; index++) {
        bind_port(share, call, index, thread);
    }
    for (int index = 0; index < sweep->value_count; index++) {
        share->values[index] = share_tray(share, index);
    }
    share->values[NOT_STORED] = NULL;
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        share->in_place[index] = sweep->ports[index].store >= 0 && !overwrites_later_read(sweep, call, index);
    }
    start_stages(share);
}

/* How a call's tiles are shared out: along one loop, in equal runs. */
typedef struct {
    int axis;
    int64_t tiles;
    int threads;
} Sharing;

/* The outermost loop that shares out about evenly, or else the longest. */
static Sharing choose_sharing(const Sweep *sweep, const SweepCall *call) {
    enum { TILES_FOR_BALANCE = 8 };
    Shape space = sweep->space;
    space.dims[0] = call->outer_extent;
    int64_t threads = clamp(shape_count(&space) / ELEMENTS_FOR_A_THREAD, 1, call->threads);
    Sharing best = {.tiles = ceil_divide(space.dims[0], sweep_tile_extent(sweep, 0)), .threads = 1};
    for (int axis = 0; threads > 1 && axis < space.rank; axis++) {
        int64_t tiles = ceil_divide(space.dims[axis], sweep_tile_extent(sweep, axis));
        if (sweep->serial_axes & axis_bit(axis)) {
            continue;
        }
        if (tiles % threads == 0 || tiles >= TILES_FOR_BALANCE * threads) {
            return (Sharing){axis, tiles, (int)threads};
        }
        if (best.threads == 1 || tiles > best.tiles) {
            best = (Sharing){axis, tiles, (int)smaller(tiles, threads)};
        }
    }
    return best;
}

static void run_share(const Sweep *sweep, const SweepCall *call, Sharing sharing, int thread) {
    Share share;
    share_start(&share, sweep, call, thread);
    int64_t tile = sweep_tile_extent(sweep, sharing.axis);
    int64_t start = block_start(sharing.tiles, sharing.threads, thread) * tile;
    int64_t end = block_start(sharing.tiles, sharing.threads, thread + 1) * tile;
    share.space.dims[sharing.axis] = smaller(end, share.space.dims[sharing.axis]) - start;
    for (int index = 0; index < sweep->port_count; index++) {
        share.tiles[index] += start * share.strides[index][sharing.axis] * sweep->ports[index].size;
    }
    run_tiles(&share);
}

static void store_totals(const Sweep *sweep, const SweepCall *call, int index, int threads) {
    const Port *port = &sweep->ports[index];
    Tensor totals = totals_of(sweep, call, port, 0);
    for (int thread = 1; thread < threads; thread++) {
        Tensor both[] = {totals, totals_of(sweep, call, port, thread)};
        map_tensors(reduction_map(port->output.reduction), both, &totals);
    }
    Tensor result = {.data = call->data[index], .dtype = DTYPE_F32, .shape = totals.shape};
    memcpy(result.strides, port->strides, sizeof result.strides);
    tensor_copy(&result, &totals);
}

void sweep_run(const Sweep *sweep, const SweepCall *call) {
    Sharing sharing = choose_sharing(sweep, call);
    if (sharing.threads == 1) {
        run_share(sweep, call, sharing, 0);
    } else {
#pragma omp parallel for num_threads(call->threads) schedule(static, 1)
        for (int thread = 0; thread < sharing.threads; thread++) {
            run_share(sweep, call, sharing, thread);
        }
    }
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        if (sweep->ports[index].total_count) {
            store_totals(sweep, call, index, sharing.threads);
        }
    }
}
