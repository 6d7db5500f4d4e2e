#include "tests/support/programs.h"

#include "ops/evaluate.h"
#include "ops/rewrite.h"
#include "tests/support/test.h"

#include <math.h>

Value *given_parameter(Graph *graph, Tensor elements) {
    Value *parameter = given_input(graph, elements);
    parameter->variable->role = ROLE_PARAMETER;
    parameter->variable->trainable = true;
    return parameter;
}

static bool spell_out(Rewrite *rewrite, const Node *node, Value *const *operands, Value **results,
                      void *context) {
    (void)context;
    if (node->op->reference || node->op->fast || !node->op->decompose) {
        return false;
    }
    node->op->decompose(rewrite->target, node, operands, results);
    return true;
}

Sharded *one_rank_sharded(Graph *whole) {
    REQUIRE(!graph_failed(whole));
    Graph *graph = graph_rewrite(whole, spell_out, NULL).target;
    Sharded *sharded = ARENA_NEW(test_arena, Sharded);
    *sharded = (Sharded){.graph = graph,
                         .ranks = 1,
                         .node_size = 1,
                         .microbatches = 1,
                         .pool = ARENA_NEW(test_arena, LayoutPool)};
    *sharded->pool = layout_pool(test_arena);
    for (int id = 0; id < graph->values.count; id++) {
        const Layout *layout =
            layout_whole(sharded->pool, &graph->values.items[id]->shape, (RankRange){0, 1});
        LIST_PUSH(test_arena, &sharded->layouts, layout);
    }
    return sharded;
}

Program *one_rank_program(Graph *graph, int threads) {
    return program_create(one_rank_sharded(graph), 0, threads, test_arena);
}

static void destroy_transport(void *transport) {
    transport_destroy(transport);
}

OneRank one_rank_executor(Graph *graph, int threads) {
    Sharded *sharded = one_rank_sharded(graph);
    ExecutorSpec spec = {
        .program = program_create(sharded, 0, threads, test_arena),
        .store = store_create(0, 0, test_arena),
        .transport = transport_create(test_error),
    };
    REQUIRE(spec.transport);
    arena_defer(test_arena, destroy_transport, spec.transport);
    REQUIRE(store_add(spec.store, sharded, test_error) && store_initialize(spec.store, test_error));
    Executor *executor = executor_create(&spec, test_arena, test_error);
    REQUIRE(executor);
    for (int index = 0; index < executor_input_count(executor); index++) {
        const Block *input = executor_input(executor, index);
        if (input->variable->initial.kind == INITIAL_STORED) {
            tensor_copy(&input->tensor, &input->variable->initial.stored);
        }
    }
    return (OneRank){executor, spec.store};
}

static double distance_from_reference(const Graph *graph, Value *value, const Tensor *got, Tensor *known) {
    REQUIRE(evaluate_values(graph, &value, 1, known, test_arena, test_error));
    return tensor_distance(got, &known[value->id], 1);
}

double program_error(Graph *graph, int threads) {
    OneRank run = one_rank_executor(graph, threads);
    REQUIRE(executor_run(run.executor, test_error));
    Tensor *known = ARENA_ARRAY(test_arena, Tensor, graph->values.count);
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *variable = graph->variables.items[index];
        known[variable->id] = variable->variable->initial.stored;
    }
    double worst = 0;
    for (int index = 0; index < graph->outputs.count; index++) {
        const Tensor *got = &executor_output(run.executor, index)->tensor;
        worst = fmax(worst, distance_from_reference(graph, graph->outputs.items[index].value, got, known));
    }
    for (int index = 0; index < graph->updates.count; index++) {
        const Update *update = &graph->updates.items[index];
        const Tensor *got = &store_find(run.store, update->variable->variable->name)->tensor;
        worst = fmax(worst, distance_from_reference(graph, update->value, got, known));
    }
    return worst;
}
