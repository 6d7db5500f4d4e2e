/* Running a sweep: sharing its space among threads, and putting their reductions together. */
#include "core/integer.h"
#include "ops/kernels/sweep/share.h"
#include "ops/kernels/threads.h"

#include <string.h>

enum { ELEMENTS_FOR_A_THREAD = 1 << 13 }; /* Less work than this takes no longer than waking the thread. */

static int64_t tray_bytes(const Sweep *sweep) {
    return (int64_t)(sweep->value_count + 1) * sweep->tray_elements * (int64_t)sizeof(float);
}

int64_t sweep_scratch_bytes(const Sweep *sweep, int threads) {
    return threads * (tray_bytes(sweep) + round_up(sweep->total_count * (int64_t)sizeof(double), LINE_BYTES));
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
        whole_tile[port->factor] = true;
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
    const int threads = threads_for((double)shape_count(&space), ELEMENTS_FOR_A_THREAD, call->threads);
    Sharing best = {.tiles = ceil_divide(space.dims[0], sweep_tile_extent(sweep, 0)), .threads = 1};
    for (int axis = 0; threads > 1 && axis < space.rank; axis++) {
        int64_t tiles = ceil_divide(space.dims[axis], sweep_tile_extent(sweep, axis));
        if (sweep->serial_axes & axis_bit(axis)) {
            continue;
        }
        if (tiles % threads == 0 || tiles >= TILES_FOR_BALANCE * threads) {
            return (Sharing){axis, tiles, threads};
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
    share_run(&share);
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
