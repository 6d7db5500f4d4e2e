/* The time to make a program, beside the time to build its graph, for ever deeper models. */
#include "ops/training/optimizer.h"
#include "tests/support/programs.h"
#include "tests/support/test.h"

#include <omp.h>
#include <stdio.h>

enum { WIDTH = 4096, TOKENS = 8192 };

static Value *parameter(Graph *graph, Shape shape) {
    Variable variable = {.name = arena_format(test_arena, "parameter%d", graph->variables.count),
                         .role = ROLE_PARAMETER,
                         .trainable = true};
    return build_variable(graph, &variable, DTYPE_F32, shape);
}

static Graph *residual_stack(int layers) {
    Graph *graph = test_graph();
    Value *x = build_variable(graph, &(Variable){.name = "x"}, DTYPE_F32, SHAPE(TOKENS, WIDTH));
    for (int layer = 0; layer < layers; layer++) {
        Value *y = build_normalize(graph, x, axis_bit(1), 1e-5, true).normalized;
        y = build_multiply(graph, y, parameter(graph, SHAPE(WIDTH)));
        y = build_unary(graph, MAP_GELU_TANH, build_matmul(graph, y, parameter(graph, SHAPE(WIDTH, WIDTH))));
        x = build_add(graph, x, y);
    }
    Optimizer optimizer = optimizer_of_kind(OPTIMIZER_ADAMW);
    build_optimizer(graph, &optimizer, build_reduce(graph, REDUCE_SUM, x, axes_between(0, 2), false));
    return graph;
}

TEST(program_benchmark, deep_models) {
    for (int layers = 100; layers <= 1600; layers *= 4) {
        double start = omp_get_wtime();
        Sharded *sharded = one_rank_sharded(residual_stack(layers));
        double built = omp_get_wtime();
        Program *program = program_create(sharded, 0, 1, test_arena);
        double seconds = omp_get_wtime() - built;
        CHECK(program_task_count(program) > layers);
        printf("%7d nodes, %6d tasks: %.2f of the graph's time, %.3f s\n", sharded->graph->nodes.count,
               program_task_count(program), seconds / (built - start), seconds);
    }
}
