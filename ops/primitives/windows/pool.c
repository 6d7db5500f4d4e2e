#include "ops/primitives/windows/pool.h"

#include "ops/kernels/pool.h"

#include "ops/vmap.h"

#include <math.h>

enum { FIRST_SPATIAL = 2 };

typedef struct {
    int64_t pass; /* A PoolPass. */
    Geometry geometry;
} Form;

static const Op OPS[POOL_PASS_COUNT];

static Value *const *apply(Graph *graph, PoolPass pass, const Geometry *geometry, Value *x, Value *taps) {
    Shape window = geometry_taps(geometry);
    Rule rule = {.operand_count = pass == POOL_MAXIMUM ? 1 : 2,
                 .result_count = pass == POOL_MAXIMUM ? 2 : 1,
                 .linear = pass != POOL_MAXIMUM,
                 .flops = pass == POOL_MAXIMUM ? (float)shape_count(&window) : 1};
    Mapping mapping = rule_add_factors(&rule, &SHAPE(x->shape.dims[0], x->shape.dims[1]));
    geometry_add_factors(geometry, pass == POOL_PLACE ? SIDE_INPUT : SIDE_OUTPUT, &rule, &mapping);
    rule.operands[0] = mapping;
    rule.results[0] = mapping;
    *(pass == POOL_MAXIMUM ? &rule.results[1] : &rule.operands[1]) = mapping;
    geometry_add_windows(geometry, pass == POOL_PLACE ? SIDE_OUTPUT : SIDE_INPUT, &rule, 0);
    if (pass == POOL_PLACE) {
        geometry_add_windows(geometry, SIDE_OUTPUT, &rule, 1);
    }
    Form form = {.pass = pass, .geometry = *geometry};
    return op_apply(graph, &(NodeSpec){.op = &OPS[pass],
                                       .rule = &rule,
                                       .operands = {x, taps},
                                       .dtypes = {x->dtype, DTYPE_I32},
                                       .attributes = &form,
                                       .attributes_size = sizeof form});
}

static void gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    const Form *form = node->attributes;
    if (pullback->wanted[0] && pullback->cotangents[0]) {
        Value *taps = form->pass == POOL_MAXIMUM ? node->results[1] : node->operands[1];
        PoolPass transpose = form->pass == POOL_PLACE ? POOL_PICK : POOL_PLACE;
        pullback->gradients[0] = apply(graph, transpose, &form->geometry, pullback->cotangents[0], taps)[0];
    }
}

static Value *folded_operand(Graph *graph, Batching *batching, int index) {
    batching_repeat(graph, batching, index);
    return build_folded_batch(graph, batching->operands[index], 0);
}

/* The batch joins the samples. */
static void batch(Graph *graph, Batching *batching) {
    const Node *node = batching->node;
    const Form *form = node->attributes;
    Value *x = folded_operand(graph, batching, 0);
    Value *taps = form->pass == POOL_MAXIMUM ? NULL : folded_operand(graph, batching, 1);
    Value *const *results = apply(graph, (PoolPass)form->pass, &form->geometry, x, taps);
    for (int index = 0; index < node->rule->result_count; index++) {
        batching->results[index] =
            build_unfolded_batch(graph, results[index], 0, batching->size, node->results[index]->shape);
    }
}

Pool pool_of_call(const Call *call) {
    const Form *form = call->node->attributes;
    Placed operand = {&call->operands[0], call->operand_starts[0]};
    Placed result = {&call->results[0], call->result_starts[0]};
    Placed input = form->pass == POOL_PLACE ? result : operand;
    Placed output = form->pass == POOL_PLACE ? operand : result;
    Tensor taps = form->pass == POOL_MAXIMUM ? call->results[1] : call->operands[1];
    Tensor values = *output.tensor;
    int64_t starts[MAX_RANK] = {0};
    for (int axis = FIRST_SPATIAL; axis < values.shape.rank; axis++) {
        starts[axis] = output.starts[axis];
        if (form->pass == POOL_PLACE) { /* Either operand may have more halo than is needed. */
            int64_t taps_start = call->operand_starts[1][axis];
            int64_t end = smaller(starts[axis] + values.shape.dims[axis], taps_start + taps.shape.dims[axis]);
            starts[axis] = larger(starts[axis], taps_start);
            int64_t count = larger(end - starts[axis], 0);
            values = tensor_slice(&values, axis, starts[axis] - output.starts[axis], count);
            taps = tensor_slice(&taps, axis, starts[axis] - taps_start, count);
        }
    }
    return (Pool){.pass = (PoolPass)form->pass,
                  .geometry = geometry_of_blocks(&form->geometry, input, (Placed){&values, starts}),
                  .input = geometry_widen(&form->geometry, input.tensor),
                  .output = geometry_widen(&form->geometry, &values),
                  .taps = geometry_widen(&form->geometry, &taps)};
}

/* The input element that a tap of the output at `position` reads, or NULL if it lies outside. */
static void *tapped(const Pool *pool, const int64_t *position, int64_t tap) {
    int64_t input[MAX_RANK] = {position[0], position[1]};
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        const Slide *slide = &pool->geometry.slides[axis];
        input[FIRST_SPATIAL + axis] = slide_input(slide, position[FIRST_SPATIAL + axis], tap % slide->taps);
        tap /= slide->taps;
        if (!slide_has_input(slide, input[FIRST_SPATIAL + axis])) {
            return NULL;
        }
    }
    return tensor_at(&pool->input, input);
}

/* The first NaN wins. A window that lies wholly outside gives minus infinity and tap 0. */
static void find_maximum(const Pool *pool, const int64_t *position) {
    Shape window = geometry_taps(&pool->geometry);
    double best = -INFINITY;
    int64_t best_tap = -1;
    for (int64_t tap = 0; tap < shape_count(&window) && !isnan(best); tap++) {
        const void *element = tapped(pool, position, tap);
        if (element && (best_tap < 0 || !(element_real(element, pool->input.dtype) <= best))) {
            best = element_real(element, pool->input.dtype);
            best_tap = tap;
        }
    }
    element_set_real(tensor_at(&pool->output, position), pool->output.dtype, best);
    element_set_integer(tensor_at(&pool->taps, position), DTYPE_I32, larger(best_tap, 0));
}

static void follow_tap(const Pool *pool, const int64_t *position) {
    DType dtype = pool->input.dtype;
    void *input = tapped(pool, position, element_integer(tensor_at(&pool->taps, position), DTYPE_I32));
    void *output = tensor_at(&pool->output, position);
    if (pool->pass == POOL_PICK) {
        element_set_real(output, dtype, input ? element_real(input, dtype) : 0);
    } else if (input) {
        element_set_real(input, dtype, element_real(input, dtype) + element_real(output, dtype));
    }
}

static void reference(const Call *call) {
    Pool pool = pool_of_call(call);
    if (pool.pass == POOL_PLACE) {
        tensor_fill(&pool.input, 0);
    }
    const Shape *shape = &pool.output.shape;
    int64_t position[MAX_RANK] = {0};
    for (bool more = shape_count(shape) > 0; more; more = shape_next(shape, position)) {
        (pool.pass == POOL_MAXIMUM ? find_maximum : follow_tap)(&pool, position);
    }
}

static const Op OPS[POOL_PASS_COUNT] = {
    [POOL_MAXIMUM] = {.name = "max_pool",
                      .gradient = gradient,
                      .batch = batch,
                      .reference = reference,
                      .fast = &fast_pool},
    [POOL_PLACE] = {.name = "pool_place",
                    .gradient = gradient,
                    .batch = batch,
                    .reference = reference,
                    .fast = &fast_pool},
    [POOL_PICK] = {.name = "pool_pick",
                   .gradient = gradient,
                   .batch = batch,
                   .reference = reference,
                   .fast = &fast_pool},
};

static bool make_geometry(Graph *graph, const Value *x, const int64_t *taps, const Sliding *sliding,
                          Geometry *geometry) {
    if (!geometry_make(graph, x, SIDE_INPUT, taps, sliding, geometry)) {
        return false;
    }
    Shape window = geometry_taps(geometry);
    if (!shape_is_valid(&window) || shape_count(&window) > INT32_MAX) {
        graph_refuse(graph, "a pool's window has at most %d elements, not %s", INT32_MAX,
                     shape_text(&window).text);
    }
    return !graph_failed(graph);
}

Value *build_max_pool(Graph *graph, Value *x, const int64_t *taps, const Sliding *sliding, Value **tap) {
    Geometry geometry;
    Value *const *results = (Value *[]){graph->poison, graph->poison};
    if (make_geometry(graph, x, taps, sliding, &geometry)) {
        results = apply(graph, POOL_MAXIMUM, &geometry, x, NULL);
    }
    if (tap) {
        *tap = results[1];
    }
    return results[0];
}

Value *build_sum_pool(Graph *graph, Value *x, const int64_t *taps, const Sliding *sliding) {
    Geometry geometry;
    if (!make_geometry(graph, x, taps, sliding, &geometry)) {
        return graph->poison;
    }
    int64_t channels = x->shape.dims[1];
    Shape shape = SHAPE(channels, channels > 0);
    for (int axis = 0; axis < geometry.spatial; axis++) {
        shape.dims[shape.rank++] = taps[axis];
    }
    return build_convolution(graph, x, build_fill(graph, x->dtype, shape, 1), larger(channels, 1), sliding);
}
