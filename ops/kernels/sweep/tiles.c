/* Taking a share tile by tile: bringing inputs into trays, running the stages, and reducing and storing. */
#include "core/integer.h"
#include "ops/kernels/sweep/share.h"

#include <string.h>

enum { FETCH_DISTANCE = 1024 }; /* In bytes: about what a sweep gets through while memory answers. */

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
    const float *factors = share->values[port->factor];
    float *partial = share_tray(share, sweep->value_count);
    const int64_t *strides = share->tile_strides[index];
    int64_t rows = strides[0] ? share->rows : 1;
    int64_t columns = strides[1] ? share->columns : 1;
    if (!strides[1]) {
        sweep->loops->reduce_each_row[reduction](partial, terms, factors, rows,
                                                 share->rows / rows * share->columns);
        terms = partial;
    } else if (rows < share->rows || factors) {
        sweep->loops->reduce_each_column[reduction](partial, terms, factors, share->rows / rows,
                                                    rows * columns);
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

static void reduce_tiles(const Share *share, bool early) {
    const Sweep *sweep = share->sweep;
    for (int index = sweep->input_count; index < sweep->port_count; index++) {
        if (sweep->ports[index].output.reduces && sweep->ports[index].early == early) {
            reduce_tile(share, index);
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
    reduce_tiles(share, true);
    if (sweep->stage_count) {
        run_stages(share);
    }
    reduce_tiles(share, false); /* Before the stores, which may overwrite an input that these read. */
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

void share_run(Share *share) {
    const Sweep *sweep = share->sweep;
    int last = share->space.rank - 1;
    do {
        share->rows =
            last ? smaller(sweep->tile_rows, share->space.dims[last - 1] - share->position[last - 1]) : 1;
        share->columns = smaller(sweep->tile_columns, share->space.dims[last] - share->position[last]);
        run_tile(share);
    } while (next_tile(share));
}
