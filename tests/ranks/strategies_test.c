/* The promise: a strategy never changes the result. */
#include "core/integer.h"
#include "ops/evaluate.h"
#include "ops/rewrite.h"
#include "parallel/moves/move.h"
#include "parallel/partition.h"
#include "parallel/verify.h"
#include "runtime/executor/pipelined.h"
#include "strategy/strategy.h"
#include "tests/support/random_graph.h"
#include "tests/support/ranks.h"
#include "tests/support/test.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

enum { USUAL_CASES = 40, SEEDS_APART = 100000 };

/* NULL for a case that it passes over. */
typedef const Plan *Planner(Graph *graph, Dice *dice, Cluster cluster);

/* Every node, of the gradients and the update too, has cuts of its own. */
static const Plan *plan_anyhow(Graph *graph, Dice *dice, Cluster cluster) {
    LayoutPool *pool = ARENA_NEW(test_arena, LayoutPool);
    *pool = layout_pool(test_arena);
    Assignment *assignment = assignment_create(graph, pool, cluster.ranks, cluster.ranks_per_node);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Rule *rule = graph->nodes.items[id]->rule;
        const int skipped = (int)dice_between(dice, 0, larger(rule->factor_count - MAX_RANK, 0));
        Shape extents = {.rank = (int)smaller(rule->factor_count, MAX_RANK)};
        for (int axis = 0; axis < extents.rank; axis++) {
            extents.dims[axis] = rule->factors[skipped + axis].extent;
        }
        const Cut *cuts[MAX_RANK];
        random_cuts(dice, pool, &extents, cluster.ranks, cuts, NULL);
        for (int axis = 0; axis < extents.rank; axis++) {
            node_cuts_offer(pool, &assignment->nodes[id].cuts, rule, skipped + axis, cuts[axis]);
        }
        assignment->nodes[id].forced = dice_chance(dice, 0.2);
        assignment->nodes[id].repeated = dice_chance(dice, 0.2);
    }
    return arena_copy(test_arena, &(Plan){.sharded = partition(assignment, test_arena)}, sizeof(Plan));
}

static ShardAnnotation random_shard(Dice *dice, const UserNode *user, int ranks) {
    ShardAnnotation shard = {.pattern = user->origin->name, .place = "test"};
    for (int input = 0; input < user->input_count && (input == 0 || dice_chance(dice, 0.8)); input++) {
        Shape blocks = {.rank = user->inputs[input]->shape.rank};
        for (int axis = 0; axis < blocks.rank; axis++) {
            blocks.dims[axis] =
                dice_chance(dice, 0.5) ? greatest_common_divisor(ranks, dice_between(dice, 1, ranks)) : 1;
        }
        LIST_PUSH(test_arena, &shard.inputs, blocks);
    }
    return shard;
}

/* Replaces a refused annotation by what its error suggests. */
static void take_suggestion(ShardAnnotation *shard, const char *message) {
    const char *line = strstr(message, arena_format(test_arena, "node '%s'", shard->pattern));
    const char *suggestion = line ? strstr(line, "; [") : NULL;
    json_t *lists = suggestion ? json_loads(suggestion + 2, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    for (size_t input = 0; input < json_array_size(lists); input++) {
        for (int axis = 0; axis < shard->inputs.items[input].rank; axis++) {
            shard->inputs.items[input].dims[axis] =
                json_integer_value(json_array_get(json_array_get(lists, input), axis));
        }
    }
    json_decref(lists);
}

/* As a job would: some annotations, any mode, any level of ZeRO, and perhaps recomputing. */
static const Plan *plan_in_stages(Graph *graph, Dice *dice, Cluster cluster, Staging staging, Error *error) {
    Parallelism *parallelism = ARENA_NEW(test_arena, Parallelism);
    *parallelism = (Parallelism){.place = "test",
                                 .mode = (Mode)dice_between(dice, MODE_AUTO_PARALLEL, MODE_DATA_PARALLEL),
                                 .staging = staging};
    parallelism->zero = (int)dice_between(dice, ZERO_UNSET, 3);
    parallelism->recomputation = dice_chance(dice, 0.3) ? RECOMPUTE_SEGMENTS : RECOMPUTE_UNSET;
    for (int index = 0; index < graph->user_nodes.count; index++) {
        if (dice_chance(dice, 0.5)) {
            LIST_PUSH(test_arena, &parallelism->shards,
                      random_shard(dice, &graph->user_nodes.items[index], cluster.ranks / staging.stages));
        }
    }
    PlanRequest request = {
        .graph = graph_rewrite(graph, NULL, NULL).target, .parallelism = parallelism, .cluster = cluster};
    Error *refusal = ARENA_NEW(test_arena, Error);
    const Plan *plan = plan_create(&request, refusal);
    for (int index = 0; !plan && index < parallelism->shards.count; index++) {
        take_suggestion(&parallelism->shards.items[index], refusal->message);
    }
    request.graph = graph_rewrite(graph, NULL, NULL).target;
    return plan ? plan : plan_create(&request, error);
}

static const Plan *plan_as_a_job(Graph *graph, Dice *dice, Cluster cluster) {
    const Plan *plan =
        plan_in_stages(graph, dice, cluster, (Staging){.stages = 1, .microbatches = 1}, test_error);
    REQUIRE(plan);
    return plan;
}

/* Many random graphs mix their samples or are too short. Those must be refused, and the rest be right. */
static const Plan *plan_a_pipeline(Graph *graph, Dice *dice, Cluster cluster) {
    Variable *first = graph->variables.items[1]->variable;
    first->batched = first->role == ROLE_INPUT;
    graph->outputs.count = dice_chance(dice, 0.5) ? graph->outputs.count : 0;
    Staging staging = {.stages = (int)smaller(cluster.ranks, dice_between(dice, 1, 4))};
    staging.interleave = 1 + dice_chance(dice, 0.3);
    staging.microbatches = (int)dice_between(dice, 1, 5);
    Error *refusal = ARENA_NEW(test_arena, Error);
    const Plan *plan = plan_in_stages(graph, dice, cluster, staging, refusal);
    CHECK_THAT(plan || strstr(refusal->message, "mixes the samples") ||
                   strstr(refusal->message, "can be cut into at most"),
               "%s", refusal->message);
    return plan;
}

static double block_distance(const Block *block, const Tensor *whole) {
    if (!block->held) {
        return 0;
    }
    Tensor expected = zero_tensor(whole->dtype, block->tensor.shape);
    region_read(&block->region, &expected, whole);
    double largest = 1;
    for (int64_t index = 0; index < shape_count(&whole->shape); index++) {
        largest = fmax(largest, fabs(tensor_real(whole, index)));
    }
    return tensor_distance(&block->tensor, &expected, largest);
}

static double distance_from_one_rank(const Graph *graph, const Executor *executor, const Store *store) {
    Tensor *known = ARENA_ARRAY(test_arena, Tensor, graph->values.count);
    for (int index = 0; index < graph->variables.count; index++) {
        known[graph->variables.items[index]->id] = graph->variables.items[index]->variable->initial.stored;
    }
    double worst = 0;
    for (int index = 0; index < graph->outputs.count + graph->updates.count; index++) {
        const Update *update =
            index < graph->outputs.count ? NULL : &graph->updates.items[index - graph->outputs.count];
        Value *value = update ? update->value : graph->outputs.items[index].value;
        REQUIRE(evaluate_values(graph, &value, 1, known, test_arena, test_error));
        worst = fmax(worst, block_distance(update ? store_find(store, update->variable->name)
                                                  : executor_output(executor, index),
                                           &known[value->id]));
    }
    return worst;
}

static int64_t planned_bytes(const Sharded *sharded, int rank) {
    int64_t bytes = 0;
    for (int id = 0; id < sharded->graph->nodes.count; id++) {
        const Node *node = sharded->graph->nodes.items[id];
        if (node->op == &op_move) {
            bytes += move_received(sharded_layout(sharded, node->operands[0]),
                                   sharded_layout(sharded, node->results[0]), rank) *
                     dtype_size(node->results[0]->dtype);
        }
    }
    return bytes;
}

static Executor *start(const Plan *plan, Store *store) {
    Transport *transport = test_transport();
    const int rank = transport_rank(transport);
    ExecutorSpec spec = {.store = store, .transport = transport};
    REQUIRE(store_add(store, plan->sharded, test_error) && store_initialize(store, test_error));
    if (plan->pipeline) {
        REQUIRE(sharded_verify(plan->pipeline->whole, test_error) &&
                pipeline_verify(plan->pipeline, test_error));
        spec.program = pipelined_compile(plan->pipeline, rank, 1, test_arena);
        return pipelined_create(&spec, test_arena, test_error);
    }
    spec.program = program_create(plan->sharded, rank, 1, test_arena);
    CHECK(sharded_verify(plan->sharded, test_error) &&
          programs_verify(spec.program, program_create(plan->sharded, 0, 1, test_arena), test_error));
    return executor_create(&spec, test_arena, test_error);
}

static void check_plan(const Graph *graph, const Plan *plan, double tolerance, uint64_t seed) {
    Transport *transport = test_transport();
    const int rank = transport_rank(transport);
    Store *store = store_create(rank, 0, test_arena);
    Executor *executor = start(plan, store);
    REQUIRE(CHECK_THAT(executor, "seed %" PRIu64, seed));
    for (int index = 0; index < executor_input_count(executor); index++) {
        const Block *input = executor_input(executor, index);
        region_read(&input->region, &input->tensor, &input->variable->initial.stored);
    }
    const int64_t before = transport_received_bytes(transport);
    CHECK(executor_run(executor, test_error));
    CHECK_THAT(plan->pipeline ||
                   transport_received_bytes(transport) - before == planned_bytes(plan->sharded, rank),
               "bytes with seed %" PRIu64, seed);
    const double distance = distance_from_one_rank(graph, executor, store);
    CHECK_THAT(distance < tolerance, "seed %" PRIu64 " is off by %g on rank %d", seed, distance, rank);
}

/* Returns how many were run. */
static int check_cases(Planner *planner, uint64_t first_seed) {
    const int ranks = transport_size(test_transport());
    int checked = 0;
    for (uint64_t seed = first_seed; seed < first_seed + test_case_count(USUAL_CASES); seed++) {
        Dice dice = {seed};
        const DType dtype = dice_chance(&dice, 0.5) ? DTYPE_F32 : DTYPE_F64;
        Graph *graph = random_forward_graph(&dice, dtype);
        add_training(graph);
        REQUIRE(!graph_failed(graph));
        const Plan *plan = planner(
            graph, &dice,
            (Cluster){.ranks = ranks, .ranks_per_node = (int)dice_between(&dice, 1, ranks), .threads = 1});
        if (plan) {
            check_plan(graph, plan, dtype == DTYPE_F32 ? 1e-3 : 1e-9, seed);
            checked++;
        }
        arena_release(test_arena);
    }
    return checked;
}

TEST(strategies, any_cuts_give_one_ranks_values_gradients_and_updates) {
    check_cases(plan_anyhow, test_first_seed());
}

TEST(strategies, any_job_gives_one_ranks_values_gradients_and_updates) {
    check_cases(plan_as_a_job, test_first_seed() + SEEDS_APART);
}

TEST(strategies, any_pipeline_gives_one_ranks_values_and_updates) {
    CHECK(check_cases(plan_a_pipeline, test_first_seed() + 2 * SEEDS_APART) >=
          test_case_count(USUAL_CASES) / 4);
}
