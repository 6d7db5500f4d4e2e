/* A sweep's loops: their order, which axes they merge, and the shape of a tile. */
#include "core/integer.h"
#include "ops/kernels/sweep/plan.h"

#include <stdlib.h>

enum {
    CROSSED_ROWS = 16, /* A tile of a transposed tensor uses up the cache lines that it touches. */
    LEAST_TILE =
        1024, /* In elements. The work of finding a smaller tile would show beside that of computing it. */
    LARGEST_TILE = 4096,
    TRAY_BUDGET = 16384, /* Of all trays that tiles fill. Fewer tiles repay their spilling from L1 into L2. */
};

/* Positive if most tensors that move along both axes have `a` outside `b`. Later tensors, the outputs, break
 * ties. */
static int lies_outside(const SweepSpec *spec, int a, int b) {
    int votes = 0;
    int last_vote = 0;
    for (int index = 0; index < spec->input_count + spec->output_count; index++) {
        int64_t along_a = llabs(spec->tensors[index].strides[a]);
        int64_t along_b = llabs(spec->tensors[index].strides[b]);
        if (along_a != 0 && along_b != 0) {
            last_vote = (along_a > along_b) - (along_a < along_b);
            votes += last_vote;
        }
    }
    return votes ? votes : last_vote;
}

/* Leaves out the axes of extent 1, and returns how many remain. */
static int order_axes(const SweepSpec *spec, int *order) {
    const Shape *shape = &spec->tensors[0].shape;
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) {
            continue;
        }
        int place = count++;
        for (; place > 0 && lies_outside(spec, axis, order[place - 1]) > 0; place--) {
            order[place] = order[place - 1];
        }
        order[place] = axis;
    }
    return count;
}

static bool continues_last_loop(const Sweep *sweep, const SweepSpec *spec, int axis) {
    bool continues = sweep->space.rank > 0;
    for (int index = 0; continues && index < sweep->port_count; index++) {
        const Tensor *tensor = &spec->tensors[index];
        continues = sweep->ports[index].strides[sweep->space.rank - 1] ==
                    tensor->strides[axis] * tensor->shape.dims[axis];
    }
    return continues;
}

static void merge_axes(Sweep *sweep, const SweepSpec *spec) {
    int order[MAX_RANK];
    int count = order_axes(spec, order);
    Shape *space = &sweep->space;
    for (int place = 0; place < count; place++) {
        int axis = order[place];
        if (!continues_last_loop(sweep, spec, axis)) {
            space->dims[space->rank++] = 1;
        }
        space->dims[space->rank - 1] *= spec->tensors[0].shape.dims[axis];
        for (int index = 0; index < sweep->port_count; index++) {
            sweep->ports[index].strides[space->rank - 1] = spec->tensors[index].strides[axis];
        }
    }
    if (count == 0) {
        *space = SHAPE(1);
    }
}

/* An outer loop along which a full-sized tensor has the adjacent elements that it lacks along the innermost,
 * or -1.
 */
static int crossed_loop(const Sweep *sweep) {
    int last = sweep->space.rank - 1;
    for (int index = 0; index < sweep->port_count; index++) {
        const int64_t *strides = sweep->ports[index].strides;
        bool repeats = false;
        for (int axis = 0; axis < last; axis++) {
            repeats |= strides[axis] == 0;
        }
        for (int axis = 0; axis < last && !repeats && llabs(strides[last]) > 1; axis++) {
            if (strides[axis] == 1) {
                return axis;
            }
        }
    }
    return -1;
}

static void swap_with_next(int64_t *items, int index) {
    int64_t item = items[index];
    items[index] = items[index + 1];
    items[index + 1] = item;
}

static void make_row_loop(Sweep *sweep, int axis) {
    for (; axis < sweep->space.rank - 2; axis++) {
        swap_with_next(sweep->space.dims, axis);
        for (int index = 0; index < sweep->port_count; index++) {
            swap_with_next(sweep->ports[index].strides, axis);
        }
    }
}

static void shape_tile(Sweep *sweep, int64_t elements, bool crossed) {
    const Shape *space = &sweep->space;
    int64_t rows = space->rank > 1 ? space->dims[space->rank - 2] : 1;
    int64_t widest = crossed ? elements / smaller(rows, CROSSED_ROWS) : elements;
    sweep->tile_columns = smaller(space->dims[space->rank - 1], widest);
    sweep->tile_rows = smaller(rows, elements / sweep->tile_columns);
    /* Tiles of whole chunks leave no remainder to copy. */
    const int64_t chunk = sweep->code->chunk;
    const int64_t row_multiple = chunk / greatest_common_divisor(chunk, sweep->tile_columns);
    if (sweep->tile_rows < rows && sweep->tile_rows >= row_multiple) {
        sweep->tile_rows -= sweep->tile_rows % row_multiple;
    }
    /* An odd number of lines spreads the trays across the cache's sets. */
    sweep->tray_elements = round_up(sweep->tile_rows * sweep->tile_columns, sweep->code->chunk) + LINE_FLOATS;
}

/* How many tensors have their tiles gathered, scattered or reduced. */
static int filled_trays(const Sweep *sweep, const SweepSpec *spec) {
    int count = 0;
    for (int index = 0; index < sweep->port_count; index++) {
        const Port *port = &sweep->ports[index];
        if (index < spec->input_count) {
            count += !sweep_tile_is_adjacent(sweep, port) && !sweep_tile_is_uniform(sweep, port);
        } else {
            count += !sweep_tile_is_adjacent(sweep, port) || spec->outputs[index - spec->input_count].reduces;
        }
    }
    return count;
}

void sweep_choose_space(Sweep *sweep, const SweepSpec *spec) {
    merge_axes(sweep, spec);
    int crossed = crossed_loop(sweep);
    if (crossed >= 0) {
        make_row_loop(sweep, crossed);
    }
    for (int64_t elements = LARGEST_TILE; elements >= LEAST_TILE; elements /= 2) {
        shape_tile(sweep, elements, crossed >= 0);
        if (filled_trays(sweep, spec) * sweep->tile_rows * sweep->tile_columns <= TRAY_BUDGET) {
            return;
        }
    }
}

bool sweep_tile_is_adjacent(const Sweep *sweep, const Port *port) {
    int64_t strides[2];
    sweep_tile_strides(sweep, port->strides, strides);
    return port->dtype == DTYPE_F32 && (sweep->tile_columns == 1 || strides[1] == 1) &&
           (sweep->tile_rows == 1 || strides[0] == sweep->tile_columns);
}

bool sweep_tile_is_uniform(const Sweep *sweep, const Port *port) {
    int64_t strides[2];
    sweep_tile_strides(sweep, port->strides, strides);
    return (sweep->tile_columns == 1 || strides[1] == 0) && (sweep->tile_rows == 1 || strides[0] == 0);
}
