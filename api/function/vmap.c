/* weft_vmap: traces the function on one item, and batches what it built. */
#include "ops/vmap.h"

#include "api/function/function.h"
#include "ops/primitives/random.h"

#include <inttypes.h>

static bool choose_axis(int count, const int *axes, int index, int rank, int *axis) {
    *axis = count ? axes[count > 1 ? index : 0] : 0;
    return *axis == WEFT_SHARED || axis_settle("vmap", rank, *axis, axis);
}

static bool check_count(int axis_count, int count, const char *what) {
    return axis_count <= 1 || axis_count == count ||
           REFUSE_CALL("vmap: there are %d axes for %d %s", axis_count, count, what);
}

/* Replaces a mapped argument by a placeholder for one of its items. */
static bool map_argument(Batcher *batcher, WeftTensor **argument, int axis) {
    Trace *trace = trace_current();
    const Shape *shape = &(*argument)->tensor.shape;
    if (batcher->size >= 0 && batcher->size != shape->dims[axis]) {
        return REFUSE_CALL("vmap: one argument has %" PRId64 " items, and another %" PRId64, batcher->size,
                           shape->dims[axis]);
    }
    batcher->size = shape->dims[axis];
    Value *items = build_moved_axis(trace->graph, trace_value(trace, *argument), axis, 0);
    Value *item = build_placeholder(trace->graph, items->dtype, shape_without(shape, axis));
    batcher_set(batcher, item, items);
    *argument = trace_tensor(trace, "vmap", item);
    return *argument != NULL;
}

static WeftList *map_results(Batcher *batcher, const WeftVmapOptions *options, const WeftList *results) {
    Trace *trace = trace_current();
    Graph *graph = trace->graph;
    Value **values = ARENA_ARRAY(graph->arena, Value *, results->count);
    WeftTensor **items = ARENA_ARRAY(graph->arena, WeftTensor *, results->count);
    for (int index = 0; index < results->count; index++) {
        values[index] = trace_value(trace, results->items[index]);
    }
    batcher_run(batcher, graph->nodes.count);
    for (int index = 0; index < results->count && !graph_failed(graph); index++) {
        int axis = 0;
        if (!choose_axis(options->out_count, options->out_axes, index, values[index]->shape.rank + 1,
                         &axis)) {
            return NULL;
        }
        if (axis == WEFT_SHARED && batcher_find(batcher, values[index])) {
            return REFUSE_CALL("vmap: result %d differs from item to item, so it needs an axis", index);
        }
        Value *value = axis == WEFT_SHARED
                           ? values[index]
                           : build_moved_axis(graph, batcher_result(batcher, values[index]), 0, axis);
        items[index] = trace_tensor(trace, "vmap", value);
    }
    return graph_failed(graph) ? fail_call("vmap", graph->error) : weft_list(results->count, items);
}

/* Each item has random numbers of its own, although all share the key. */
static bool draw_for_each(Batcher *batcher, const Node *node) {
    if (node->op == &op_random) {
        batcher_apply(batcher,
                      &(Batching){.node = node, .size = batcher->size, .operands = {node->operands[0]}});
    }
    return node->op == &op_random;
}

static WeftList *call_vmap(const WeftFunction *function, const WeftList *arguments) {
    const WeftVmapOptions *options = function->context;
    Graph *graph = trace_current()->graph;
    Batcher batcher = batcher_start(graph, -1);
    batcher.intercept = draw_for_each;
    WeftTensor **items = arena_copy(graph->arena, arguments->items, (size_t)arguments->count * sizeof *items);
    if (!check_count(options->in_count, arguments->count, "arguments")) {
        return NULL;
    }
    for (int index = 0; index < arguments->count; index++) {
        int axis = 0;
        if (!choose_axis(options->in_count, options->in_axes, index, items[index]->tensor.shape.rank,
                         &axis) ||
            (axis != WEFT_SHARED && !map_argument(&batcher, &items[index], axis))) {
            return NULL;
        }
    }
    if (batcher.size < 0) {
        return REFUSE_CALL("vmap: no argument has an axis of items");
    }
    const WeftList *results = weft_call(function->inner, weft_list(arguments->count, items));
    return results && check_count(options->out_count, results->count, "results")
               ? map_results(&batcher, options, results)
               : NULL;
}

WeftFunction *weft_vmap(WeftFunction *function, WeftVmapOptions options) {
    if (options.in_count < 0 || options.out_count < 0) {
        return REFUSE_CALL("vmap: a count of axes is negative");
    }
    WeftFunction *mapped = function_transform(function, call_vmap);
    if (mapped) {
        Arena *arena = &mapped->arena;
        options.in_axes = arena_copy(arena, options.in_axes, (size_t)options.in_count * sizeof(int));
        options.out_axes = arena_copy(arena, options.out_axes, (size_t)options.out_count * sizeof(int));
        mapped->context = arena_copy(arena, &options, sizeof options);
    }
    return mapped;
}
