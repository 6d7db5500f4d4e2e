#include "ops/jacobian.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/vmap.h"

enum { FREE_BYTES = 16 << 20 }; /* What a chunk's tensors may take in any case: enough to run at peak. */

/* A batched value whose item for sample n is zero outside the nth block of an axis. All those blocks are kept
 * in one tensor of an item's shape. */
typedef struct {
    Value *blocks;
    int axis;
} Diagonal;

/* Batches a backward pass over the samples. The pass is linear in its cotangent, so zeros stay zeros. */
typedef struct {
    Batcher batcher; /* First, so that `intercept` finds the rest. */
    int64_t sample_count;
    Value *samples;
    Table diagonals;
} SampleBatcher;

static const Diagonal *find_diagonal(const SampleBatcher *pass, const Value *value) {
    return table_find(&pass->diagonals, &value, sizeof value);
}

static void set_diagonal(SampleBatcher *pass, const Value *value, Diagonal diagonal) {
    *table_slot(&pass->diagonals, &value, sizeof value) =
        arena_copy(pass->diagonals.arena, &diagonal, sizeof diagonal);
}

/* 1 where `chosen`, along the first of `rank` axes, equals `places`. */
static Value *build_matches(Graph *graph, Value *chosen, Value *places, int rank) {
    Shape column = shape_keep(&(Shape){.rank = (int)smaller(rank, MAX_RANK)}, 0);
    column.dims[0] = chosen->shape.dims[0];
    if (rank > MAX_RANK) {
        return graph_refuse(graph, "the Jacobian needs a tensor of more than %d dimensions", MAX_RANK);
    }
    return build_binary(graph, MAP_EQUAL, build_reshape(graph, chosen, column), places);
}

/* f32 has the vector kernels, and counts exactly up to 2^24. */
static DType counter_type(int64_t count) {
    return count < (1 << 24) ? DTYPE_F32 : DTYPE_I64;
}

static Value *chosen_or_all(Graph *graph, Value *chosen, int64_t count) {
    return chosen ? build_cast(graph, chosen, counter_type(count))
                  : build_iota(graph, counter_type(count), count, 0, 1);
}

/* Writes a diagonal value's zeros out. */
static void expand(SampleBatcher *pass, const Value *value) {
    Graph *graph = pass->batcher.graph;
    const Diagonal *diagonal = find_diagonal(pass, value);
    if (!diagonal || batcher_find(&pass->batcher, value)) {
        return;
    }
    const int64_t extent = value->shape.dims[diagonal->axis];
    const int64_t block = extent / pass->sample_count;
    Value *places = build_iota(graph, DTYPE_I64, extent, diagonal->axis, value->shape.rank);
    Value *owners = build_cast(graph, build_with_scalar(graph, MAP_DIVIDE, places, (double)block),
                               counter_type(pass->sample_count));
    Value *own = build_matches(graph, chosen_or_all(graph, pass->samples, pass->sample_count), owners,
                               value->shape.rank + 1);
    batcher_set(&pass->batcher, value,
                build_where(graph, own, diagonal->blocks, build_scalar(graph, value->dtype, 0)));
}

/* The factor along which all operands that depend on the cotangent are diagonal, or NO_FACTOR. */
static int diagonal_factor(const SampleBatcher *pass, const Node *node) {
    int factor = NO_FACTOR;
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Diagonal *diagonal = find_diagonal(pass, node->operands[index]);
        const int own = diagonal ? node->rule->operands[index].factors[diagonal->axis] : NO_FACTOR;
        if (diagonal ? own == NO_FACTOR || (factor != NO_FACTOR && own != factor)
                     : batcher_find(&pass->batcher, node->operands[index]) != NULL) {
            return NO_FACTOR;
        }
        factor = diagonal ? own : factor;
    }
    const Factor *found = factor == NO_FACTOR ? NULL : &node->rule->factors[factor];
    return found && found->kind == FACTOR_FREE && !found->indexed ? factor : NO_FACTOR;
}

static Node *copy_on_blocks(SampleBatcher *pass, const Node *node) {
    Value *operands[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Diagonal *diagonal = find_diagonal(pass, node->operands[index]);
        operands[index] = diagonal ? diagonal->blocks : node->operands[index];
    }
    return graph_append_copy(pass->batcher.graph, node, operands);
}

/* The samples stay apart if some axis of the result starts with them. */
static bool pass_reshape(SampleBatcher *pass, const Node *node, const Diagonal *diagonal) {
    const Shape before = shape_keep(&node->operands[0]->shape, axes_between(0, diagonal->axis));
    const Shape *shape = &node->results[0]->shape;
    int64_t outer = 1;
    for (int axis = 0; axis < shape->rank; outer *= shape->dims[axis++]) {
        if (outer == shape_count(&before) && shape->dims[axis] % pass->sample_count == 0) {
            set_diagonal(pass, node->results[0], (Diagonal){copy_on_blocks(pass, node)->results[0], axis});
            return true;
        }
    }
    return false;
}

/* A node that sums over the samples gives each its own sum instead. */
static void split_sum(SampleBatcher *pass, const Node *node, int factor) {
    Graph *graph = pass->batcher.graph;
    Rule rule = *node->rule;
    Node one_sample = *node;
    one_sample.rule = &rule;
    rule.factors[factor].extent /= pass->sample_count;
    Batching batching = {.node = &one_sample, .size = pass->batcher.size};
    for (int index = 0; index < rule.operand_count; index++) {
        const Diagonal *diagonal = find_diagonal(pass, node->operands[index]);
        const int axis = mapping_axis(&rule.operands[index], factor);
        Value *operand = diagonal ? diagonal->blocks : node->operands[index];
        if (axis >= 0) {
            Shape item = operand->shape;
            item.dims[axis] = rule.factors[factor].extent;
            operand = build_unfolded_batch(graph, operand, axis, pass->sample_count, item);
            operand = pass->samples ? build_take(graph, operand, pass->samples, 0) : operand;
        }
        batching.operands[index] = operand;
        batching.batched[index] = axis >= 0;
    }
    batcher_apply(&pass->batcher, &batching);
}

static bool pass_along(SampleBatcher *pass, const Node *node, int factor) {
    const Rule *rule = node->rule;
    int kept = 0;
    for (int index = 0; index < rule->result_count; index++) {
        kept += mapping_axis(&rule->results[index], factor) >= 0;
    }
    if (kept == rule->result_count) {
        const Node *copy = copy_on_blocks(pass, node);
        for (int index = 0; index < rule->result_count; index++) {
            set_diagonal(pass, node->results[index],
                         (Diagonal){copy->results[index], mapping_axis(&rule->results[index], factor)});
        }
        return true;
    }
    const bool sums = !node->op->decompose && rule->result_count == 1 && rule->reduction == REDUCE_SUM;
    if (sums) {
        split_sum(pass, node, factor);
    }
    return sums;
}

static bool intercept(Batcher *batcher, const Node *node) {
    SampleBatcher *pass = (SampleBatcher *)batcher;
    if (node->rule->reshapes) {
        const Diagonal *diagonal = find_diagonal(pass, node->operands[0]);
        if (diagonal && pass_reshape(pass, node, diagonal)) {
            return true;
        }
    } else {
        const int factor = diagonal_factor(pass, node);
        if (factor != NO_FACTOR && pass_along(pass, node, factor)) {
            return true;
        }
    }
    for (int index = 0; index < node->rule->operand_count; index++) {
        expand(pass, node->operands[index]);
    }
    return false;
}

void build_free_gradients(Graph *graph, const Differentiation *request, Value **gradients) {
    const int first = graph->nodes.count;
    build_gradients(graph, request, gradients);
    for (int id = first; id < graph->nodes.count; id++) {
        Node *node = graph->nodes.items[id];
        node->origin = graph->stamp.origin;
        node->leader = NULL;
        for (int index = 0; index < node->rule->result_count; index++) {
            node->results[index]->primal = NULL;
        }
    }
}

/* [samples, input...]: for each sample, the gradient of its part of sum(output * weights). */
static Value *build_sample_gradients(Graph *graph, JacobianRows *rows, Value *weights) {
    const int64_t count = weights->shape.dims[0];
    SampleBatcher pass = {.batcher =
                              batcher_start(graph, rows->samples ? rows->samples->shape.dims[0] : count),
                          .sample_count = count,
                          .samples = rows->samples,
                          .diagonals = {.arena = graph->arena}};
    pass.batcher.intercept = intercept;
    Value *placeholder = build_placeholder(graph, weights->dtype, weights->shape);
    Value *cotangent = build_reshape(graph, placeholder, rows->output->shape);
    Value *gradient = NULL;
    build_free_gradients(graph,
                         &(Differentiation){.output_count = 1,
                                            .outputs = &rows->output,
                                            .cotangents = &cotangent,
                                            .input_count = 1,
                                            .inputs = &rows->input},
                         &gradient);
    set_diagonal(&pass, placeholder, (Diagonal){.blocks = weights});
    batcher_run(&pass.batcher, graph->nodes.count);
    expand(&pass, gradient);
    rows->largest_bytes = pass.batcher.largest_bytes;
    return batcher_result(&pass.batcher, gradient);
}

Shape jacobian_grid(const Shape *output) {
    int64_t samples = 1;
    for (int axis = 0; axis < output->rank && samples == 1; axis++) {
        samples = output->dims[axis];
    }
    return SHAPE(samples, samples ? shape_count(output) / samples : 0);
}

Value *build_jacobian_rows(Graph *graph, JacobianRows *rows) {
    const Shape grid = jacobian_grid(&rows->output->shape);
    const DType dtype = rows->output->dtype;
    if (grid.dims[1] == 1) {
        return build_sample_gradients(graph, rows, build_fill(graph, dtype, grid, 1));
    }
    Value *columns = chosen_or_all(graph, rows->columns, grid.dims[1]);
    Value *basis = build_matches(graph, columns, build_iota(graph, columns->dtype, grid.dims[1], 0, 1), 2);
    Batcher batcher = batcher_start(graph, columns->shape.dims[0]);
    Value *unit = build_placeholder(graph, dtype, SHAPE(grid.dims[1]));
    Value *gradients = build_sample_gradients(graph, rows, build_broadcast(graph, unit, grid));
    const int end = graph->nodes.count;
    batcher_set(&batcher, unit, build_cast(graph, basis, dtype));
    batcher_run(&batcher, end);
    rows->largest_bytes = batcher.largest_bytes;
    return build_folded_batch(graph, build_moved_axis(graph, batcher_result(&batcher, gradients), 0, 1), 0);
}

Shape jacobian_chunk(const Shape *grid, int64_t rows) {
    const int64_t columns = grid->dims[1];
    const int64_t extent = rows < columns ? columns : grid->dims[0];
    const int64_t most = rows < columns ? rows : rows / larger(columns, 1);
    const int64_t even = ceil_divide(extent, larger(ceil_divide(extent, larger(most, 1)), 1));
    return rows < columns ? SHAPE(1, even) : SHAPE(even, columns);
}

bool jacobian_shape(Graph *graph, const Value *output, const Value *input, Shape *shape) {
    *shape = output->shape;
    const bool fits = output->shape.rank + input->shape.rank <= MAX_RANK;
    for (int axis = 0; fits && axis < input->shape.rank; axis++) {
        shape->dims[shape->rank++] = input->shape.dims[axis];
    }
    if (!fits || !shape_is_valid(shape)) {
        graph_refuse(graph, "the Jacobian of %s by %s would have more than %d dimensions or 2^44 elements",
                     shape_text(&output->shape).text, shape_text(&input->shape).text, MAX_RANK);
    }
    return !graph_failed(graph);
}

/* Up to `count` indices from `start`, or NULL if they are all `extent`. */
static Value *build_range(Graph *graph, int64_t start, int64_t count, int64_t extent) {
    Value *offsets = build_iota(graph, DTYPE_I64, smaller(count, extent - start), 0, 1);
    return count == extent ? NULL : build_with_scalar(graph, MAP_ADD, offsets, (double)start);
}

Value *build_jacobian(Graph *graph, Value *output, Value *input, int64_t rows) {
    Shape shape;
    if (!jacobian_shape(graph, output, input, &shape) || shape_count(&shape) == 0) {
        return build_fill(graph, input->dtype, shape, 0);
    }
    const Shape grid = jacobian_grid(&output->shape);
    if (!rows) { /* As many as keep every tensor of the pass within the result's own size. */
        JacobianRows all = {.output = output, .input = input};
        Value *whole = build_reshape(graph, build_jacobian_rows(graph, &all), shape);
        const int64_t excess = ceil_divide(all.largest_bytes, larger(value_bytes(whole), FREE_BYTES));
        if (excess <= 1) {
            return whole;
        }
        rows = larger(1, shape_count(&grid) / excess);
    }
    const Shape chunk = jacobian_chunk(&grid, rows);
    LIST(Value *) parts = {0};
    for (int64_t sample = 0; sample < grid.dims[0] && !graph_failed(graph); sample += chunk.dims[0]) {
        for (int64_t column = 0; column < grid.dims[1] && !graph_failed(graph); column += chunk.dims[1]) {
            JacobianRows part = {.output = output,
                                 .input = input,
                                 .samples = build_range(graph, sample, chunk.dims[0], grid.dims[0]),
                                 .columns = build_range(graph, column, chunk.dims[1], grid.dims[1])};
            Value *built = build_jacobian_rows(graph, &part);
            LIST_PUSH(graph->arena, &parts, built);
        }
    }
    return build_reshape(graph, build_concat(graph, parts.items, parts.count, 0), shape);
}
