/* The verifiers must catch plans that have been spoiled. */
#include "parallel/pipeline/pipeline.h"
#include "parallel/program/tasks.h"
#include "parallel/verify.h"
#include "strategy/plan.h"
#include "tests/support/programs.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

#include <string.h>

enum { LAYERS = 4 };

static const Plan *layered_plan(Staging staging) {
    Dice dice = {1};
    Graph *graph = test_graph();
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(8, 6));
    x->variable->batched = true;
    for (int layer = 0; layer < LAYERS; layer++) {
        Value *weights = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(6, 6)));
        graph->stamp.origin = arena_copy(test_arena, &(Origin){.name = "layer"}, sizeof(Origin));
        x = build_unary(graph, MAP_TANH, build_matmul(graph, x, weights));
    }
    graph_add_output(graph, "y", x);
    add_training(graph);
    graph->outputs.count = 0;
    const Parallelism *parallelism = arena_copy(
        test_arena, &(Parallelism){.mode = MODE_DATA_PARALLEL, .staging = staging}, sizeof *parallelism);
    const Plan *plan = plan_create(
        &(PlanRequest){.graph = graph, .parallelism = parallelism, .cluster = {.ranks = 2}}, test_error);
    REQUIRE(plan);
    return plan;
}

static Node *first_node(const Sharded *sharded, const char *op) {
    for (int id = 0; id < sharded->graph->nodes.count; id++) {
        if (!strcmp(sharded->graph->nodes.items[id]->op->name, op)) {
            return sharded->graph->nodes.items[id];
        }
    }
    test_abandon(__FILE__, __LINE__, op);
}

static bool failed_with(const char *text) {
    const bool found = test_error->status == STATUS_FAILED && strstr(test_error->message, text);
    error_clear(test_error);
    return found;
}

TEST(verify, a_reduction_that_is_left_out_or_forgotten_is_caught) {
    Sharded *sharded = layered_plan((Staging){0})->sharded;
    REQUIRE(sharded_verify(sharded, test_error));
    const Node *move = first_node(sharded, "move");
    const Layout **reduced = &sharded->layouts.items[move->results[0]->id];
    const Layout **partial = &sharded->layouts.items[move->operands[0]->id];
    const Layout *const both[] = {*partial, *reduced};
    *reduced = both[0];
    CHECK(!sharded_verify(sharded, test_error) && failed_with("used before it is reduced"));
    *partial = *reduced = both[1];
    CHECK(!sharded_verify(sharded, test_error) && failed_with("the plan is unsound at a contract"));
}

TEST(verify, an_operand_in_other_blocks_is_caught) {
    Sharded *sharded = layered_plan((Staging){0})->sharded;
    const Value *x = first_node(sharded, "contract")->operands[0];
    sharded->layouts.items[x->id] = layout_whole(sharded->pool, &x->shape, (RankRange){0, 2});
    CHECK(!sharded_verify(sharded, test_error) && failed_with("not those that the kernel needs"));
}

TEST(verify, moves_in_two_orders_are_caught) {
    const Sharded *sharded = layered_plan((Staging){0})->sharded;
    const Program *first = program_create(sharded, 0, 1, test_arena);
    Program *second = program_create(sharded, 1, 1, test_arena);
    REQUIRE(programs_verify(first, second, test_error));
    int last = second->tasks.count - 1;
    while (second->tasks.items[last]->kind != TASK_BEGIN_MOVE) {
        last--;
    }
    Task *early = second->tasks.items[last];
    memmove(second->tasks.items + 1, second->tasks.items, last * sizeof early);
    second->tasks.items[0] = early;
    CHECK(!programs_verify(first, second, test_error) && failed_with("differ on when to move"));
}

TEST(verify, a_schedule_that_would_hang_or_overwrite_is_caught) {
    const Pipeline *pipeline = layered_plan((Staging){.stages = 2, .microbatches = 4})->pipeline;
    REQUIRE(pipeline && pipeline_verify(pipeline, test_error));
    Timeline *timeline = &pipeline->timelines[0];
    const Action first = timeline->items[0];
    timeline->items[0] = (Action){.kind = ACTION_END, .index = pipeline->handovers.count - 1};
    CHECK(!pipeline_verify(pipeline, test_error) && failed_with("wait for one another for ever"));
    timeline->items[0] = first;
    for (int number = 0; number < pipeline->carried.count; number++) {
        pipeline->carried.items[number]->slots = 1;
    }
    CHECK(!pipeline_verify(pipeline, test_error) && failed_with("after it was overwritten"));
}
