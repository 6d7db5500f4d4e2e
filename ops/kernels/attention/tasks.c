/* Shares the heads of a call among threads, and lays out each thread's memory. */
#include "ops/kernels/attention.h"

#include "core/integer.h"
#include "ops/composites/attention.h"
#include "ops/kernels/attention/head.h"
#include "ops/kernels/threads.h"

#include <omp.h>
#include <string.h>

/* A task is one point of `apart`. It takes the heads of `together` in turn, since they add to the same
 * gradients. */
typedef struct {
    Head head; /* Without matrices. */
    Shape batch;
    Shape apart;
    Shape together;
    int threads;
} Division;

static bool is_backward(const Call *call) {
    return call->node->op == &op_attention_backward;
}

/* The batch axes that some result lacks. */
static Axes shared_axes(const Call *call, const Shape *batch) {
    const Rule *rule = call->node->rule;
    Axes shared = 0;
    for (int axis = 0; axis < batch->rank; axis++) {
        for (int index = 0; index < rule->result_count; index++) {
            shared |= mapping_axis(&rule->results[index], axis) < 0 ? axis_bit(axis) : 0;
        }
    }
    return shared;
}

static Division divide(const Call *call) {
    int64_t extents[MAX_FACTORS];
    op_factor_extents(call, extents);
    Division division = {.batch = {.rank = call->node->rule->factor_count - 4}};
    memcpy(division.batch.dims, extents, division.batch.rank * sizeof *extents);
    const int64_t *own = extents + division.batch.rank;
    division.head = (Head){.queries = own[0],
                           .keys = own[1],
                           .depth = own[2],
                           .width = own[3],
                           .scale = (float)attention_scale(call->node),
                           .pieces = 1};
    const Axes shared = shared_axes(call, &division.batch);
    division.apart = shape_keep(&division.batch, ~shared);
    division.together = shape_keep(&division.batch, shared);
    division.head.accumulate = shape_count(&division.together) != 1;

    const double work =
        (double)shape_count(&division.batch) * (double)own[0] * (double)own[1] * (double)(own[2] + own[3]);
    const int64_t tasks = shape_count(&division.apart);
    division.threads = threads_for(work, THREAD_MULTIPLICATIONS, call->threads);
    if (!is_backward(call)) {
        division.head.pieces = pieces_for(tasks, division.threads);
    }
    division.threads = (int)clamp(tasks * division.head.pieces, 1, division.threads);
    return division;
}

/* Hands out memory from `base`, or only counts it if that is NULL. */
typedef struct {
    float *base;
    int64_t used;
} Supply;

static Matrix take(Supply *supply, int64_t rows, int64_t columns) {
    /* An odd number of lines, to use every cache set. */
    const int64_t stride = round_up(columns, WIDEST_PANEL) + LINE_FLOATS;
    Matrix matrix = {supply->base ? supply->base + supply->used : NULL, stride, 1};
    supply->used += rows * stride;
    return matrix;
}

static Workspace lay_out(const Call *call, const Head *head, Supply *supply) {
    Workspace space = {0};
    space.key = take(supply, head->keys, head->depth);
    space.value = take(supply, head->keys, head->width);
    space.query = take(supply, head->depth, BLOCK_QUERIES);
    space.scores = take(supply, CHUNK_KEYS, BLOCK_QUERIES);
    space.result = take(supply, larger(head->depth, head->width), BLOCK_QUERIES);
    space.numbers = take(supply, 3, BLOCK_QUERIES);
    if (is_backward(call)) {
        space.cotangent = take(supply, head->width, BLOCK_QUERIES);
        space.score_gradient = take(supply, CHUNK_KEYS, BLOCK_QUERIES);
        space.query_rows = take(supply, BLOCK_QUERIES, head->depth);
        space.cotangent_rows = take(supply, BLOCK_QUERIES, head->width);
        space.key_gradient = take(supply, head->keys, head->depth);
        space.value_gradient = take(supply, head->keys, head->width);
    }
    if (attention_kept(call->node) >= 0) {
        space.kept_rows = take(supply, WIDEST_PANEL, CHUNK_KEYS / sizeof(float));
        space.kept = take(supply, CHUNK_KEYS / sizeof(float), WIDEST_PANEL);
    }
    const int bias = attention_bias(call->node);
    if (bias >= 0) {
        const Shape *shape = &call->operands[bias].shape;
        const int64_t rows = shape->rank >= 2 ? larger(shape->dims[shape->rank - 2], 1) : 1;
        _Static_assert(sizeof(Coverage) == sizeof(float), "coverage takes the room of floats");
        space.bias = take(supply, CHUNK_KEYS, WIDEST_PANEL);
        space.bias_rows = take(supply, smaller(rows, WIDEST_PANEL), head->keys);
        space.coverage =
            (void *)take(supply, 1, ceil_divide(rows, NARROWEST_PANEL) * ceil_divide(head->keys, CHUNK_KEYS))
                .data;
    }
    return space;
}

static int64_t workspace_elements(const Call *call, const Head *head) {
    Supply supply = {0};
    lay_out(call, head, &supply);
    return supply.used;
}

/* A tensor's last two axes at a place in the batch. Axes of 1 and missing ones repeat. */
static Matrix matrix_at(const Tensor *tensor, int rank, const int64_t *position) {
    int64_t strides[MAX_RANK] = {0};
    for (int own = 0; own < tensor->shape.rank; own++) {
        strides[rank - tensor->shape.rank + own] = tensor->shape.dims[own] == 1 ? 0 : tensor->strides[own];
    }
    char *start = tensor->data;
    for (int axis = 0; axis < rank - 2; axis++) {
        start += position[axis] * strides[axis] * dtype_size(tensor->dtype);
    }
    return (Matrix){(void *)start, strides[rank - 2], strides[rank - 1]};
}

static void run_task(const Call *call, const Division *division, int64_t task, Workspace *space) {
    const Rule *rule = call->node->rule;
    const HeadKernels *kernels = CHOOSE_VARIANT(head_kernels);
    const int rank = division->batch.rank;
    Head head = division->head;
    head.bias = attention_bias(call->node) < 0 ? NULL : &head.operands[attention_bias(call->node)];
    head.piece = task % head.pieces;
    int64_t within[MAX_RANK] = {0};
    do {
        int64_t position[MAX_RANK] = {0};
        int64_t rest = task / head.pieces;
        for (int axis = rank - 1; axis >= 0; axis--) {
            position[axis] = rest % division->apart.dims[axis] + within[axis];
            rest /= division->apart.dims[axis];
        }
        for (int index = 0; index < rule->operand_count; index++) {
            head.operands[index] = matrix_at(&call->operands[index], rank + 2, position);
        }
        for (int index = 0; index < rule->result_count; index++) {
            head.results[index] = matrix_at(&call->results[index], rank + 2, position);
        }
        if (attention_kept(call->node) >= 0) {
            const Matrix kept = head.operands[attention_kept(call->node)];
            head.kept = (Truths){(void *)kept.data, kept.row_stride, kept.column_stride};
        }
        (is_backward(call) ? kernels->backward : kernels->forward)(&head, space);
    } while (shape_next(&division->together, within));
}

static void run(const Call *call) {
    const Division division = divide(call);
    for (int index = 0; division.head.accumulate && index < call->node->rule->result_count; index++) {
        tensor_fill(&call->results[index], 0);
    }
    if (shape_count(&division.batch) == 0) {
        return;
    }
    const int64_t elements = workspace_elements(call, &division.head);
    const int64_t tasks = shape_count(&division.apart) * division.head.pieces;
#pragma omp parallel num_threads(division.threads) if (division.threads > 1)
    {
        Supply supply = {.base = (float *)call->scratch + omp_get_thread_num() * elements};
        Workspace space = lay_out(call, &division.head, &supply);
#pragma omp for schedule(static)
        for (int64_t task = 0; task < tasks; task++) {
            run_task(call, &division, task, &space);
        }
    }
}

static int64_t scratch_bytes(const Call *call) {
    if (call->results[0].dtype != DTYPE_F32) {
        return -1;
    }
    const Division division = divide(call);
    return division.threads * workspace_elements(call, &division.head) * (int64_t)sizeof(float);
}

/* Each result lies as the operand does that it matches, so that merging the heads again is a view. */
static bool result_order(const Call *call, int result, int *order) {
    const Tensor *model = &call->operands[is_backward(call) ? result : ATTENTION_QUERY];
    const int rank = call->results[result].shape.rank;
    if (model->shape.rank != rank) {
        return false;
    }
    Tensor outer = *model;
    outer.shape.rank--;
    tensor_order(&outer, order);
    order[rank - 1] = rank - 1;
    return true;
}

const FastKernel attention_fast = {.result_order = result_order, .scratch_bytes = scratch_bytes, .run = run};
