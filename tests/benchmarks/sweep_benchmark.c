/* Fused elementwise work, as multiples of the time that memcpy takes for one tensor of the same size. */
#include "ops/gradient.h"
#include "ops/training/optimizer.h"
#include "tests/support/programs.h"
#include "tests/support/test.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { COPIES = 3 };
static const double SECONDS = 0.025; /* For each case. */

static Value *operand(Graph *graph, Shape shape) {
    Variable variable = {.name = arena_format(test_arena, "operand%d", graph->variables.count),
                         .role = ROLE_PARAMETER,
                         .trainable = true,
                         .initial = {.kind = INITIAL_UNIFORM, .first = -2, .second = 2}};
    return build_variable(graph, &variable, DTYPE_F32, shape);
}

static void report(const char *name, Graph *graph, const Value *largest) {
    OneRank run = one_rank_executor(graph, 1);
    const Tensor *source = &store_find(run.store, largest->variable->name)->tensor;
    Tensor target = zero_tensor(DTYPE_F32, source->shape);
    CHECK(executor_run(run.executor, test_error));
    double fastest = INFINITY;
    double fastest_copy = INFINITY;
    for (double end = omp_get_wtime() + SECONDS; omp_get_wtime() < end;) {
        double start = omp_get_wtime();
        CHECK(executor_run(run.executor, test_error));
        fastest = fmin(fastest, omp_get_wtime() - start);
    }
    for (int repeat = 0; repeat < COPIES; repeat++) {
        double start = omp_get_wtime();
        memcpy(target.data, source->data, (size_t)tensor_bytes(source));
        fastest_copy = fmin(fastest_copy, omp_get_wtime() - start);
    }
    printf("%-28s %-20s %5.2f copies, %5.2f ns an element\n", name, shape_text(&source->shape).text,
           fastest / fastest_copy, 1e9 * fastest / (double)shape_count(&source->shape));
}

static void report_with_gradient(const char *name, Graph *graph, Value *x, Value *y) {
    Value *cotangent = operand(graph, y->shape);
    Value *gradient = NULL;
    graph->stamp.phase = PHASE_BACKWARD;
    build_gradients(graph, &(Differentiation){1, &y, &cotangent, 1, &x}, &gradient);
    graph_add_output(graph, "y", y);
    graph_add_output(graph, "gradient", gradient);
    report(name, graph, x);
}

static void report_adamw(int64_t count) {
    Graph *graph = test_graph();
    Value *weights = operand(graph, SHAPE(count));
    Value *slopes = operand(graph, SHAPE(count));
    slopes->variable->trainable = false;
    Optimizer optimizer = optimizer_of_kind(OPTIMIZER_ADAMW);
    build_optimizer(
        graph, &optimizer,
        build_reduce(graph, REDUCE_SUM, build_multiply(graph, weights, slopes), axis_bit(0), false));
    report("AdamW", graph, weights);
}

TEST(sweep_benchmark, optimizer) {
    report_adamw(1 << 13);
    report_adamw(1 << 18);
    report_adamw(1 << 23);
}

TEST(sweep_benchmark, activation) {
    Graph *graph = test_graph();
    Value *x = operand(graph, SHAPE(1024, 1024));
    Value *y = build_unary(graph, MAP_GELU_TANH, build_add(graph, x, operand(graph, SHAPE(1024))));
    report_with_gradient("bias and GELU, both ways", graph, x, y);
}

TEST(sweep_benchmark, softmax) {
    const Shape shapes[] = {SHAPE(1024, 4096), SHAPE(8, 8, 50000), SHAPE(400000, 8)};
    for (int index = 0; index < COUNT_OF(shapes); index++) {
        Graph *graph = test_graph();
        Value *x = operand(graph, shapes[index]);
        report_with_gradient("softmax, both ways", graph, x, build_softmax(graph, x, axis_bit(1), false));
    }
}

TEST(sweep_benchmark, norms) {
    for (int axis = 0; axis < 2; axis++) {
        Graph *graph = test_graph();
        Value *x = operand(graph, axis ? SHAPE(1024, 256) : SHAPE(32768, 32));
        Value *y = build_normalize(graph, x, axis_bit(axis), 1e-5, true).normalized;
        y = build_multiply(graph, y, operand(graph, SHAPE(x->shape.dims[1])));
        report_with_gradient(axis ? "layer norm, both ways" : "batch norm, both ways", graph, x, y);
    }
}

TEST(sweep_benchmark, functions) {
    const Map maps[] = {MAP_RELU, MAP_MAXIMUM,    MAP_EXP, MAP_SIGMOID,  MAP_TANH, MAP_ERF,
                        MAP_GELU, MAP_GELU_SLOPE, MAP_LOG, MAP_SOFTPLUS, MAP_POWER};
    for (int index = 0; index < COUNT_OF(maps); index++) {
        Graph *graph = test_graph();
        Value *x = operand(graph, SHAPE(1 << 14));
        graph_add_output(graph, "y", build_map(graph, maps[index], (Value *[]){x, x}));
        report(map_info(maps[index])->name, graph, x);
    }
}
