/* `weft plan` as the validator, and the keys of `parallel`. */
#include "tests/command/linear_model.h"
#include "tests/command/transformer.h"

#include <string.h>

#define MEGATRON                                                                                          \
    ("--set=parallel.layouts={'*.[qkv].weight': [null, tp], '*.up.weight': [null, tp], '*.proj.weight': " \
     "[tp, null], "                                                                                       \
     "'*.down.weight': [tp, null], tokens: [tp, null]}")

static const char SEMI[] = "--set=parallel.mode=semi_auto_parallel";

/* The moves of a phase whose field has this text. */
static int count_moves(const json_t *plan, const char *phase, const char *key, const char *text) {
    int count = 0;
    const json_t *moves = json_object_get(plan, "moves");
    for (size_t index = 0; index < json_array_size(moves); index++) {
        const json_t *move = json_array_get(moves, index);
        count += !strcmp(json_string_value(json_object_get(move, "phase")), phase) &&
                 strstr(json_string_value(json_object_get(move, key)), text);
    }
    return count;
}

static double memory_of(const json_t *plan, const char *kind) {
    return json_number_value(json_object_get(json_object_get(plan, "memory"), kind));
}

TEST(strategy, the_weights_alone_give_megatrons_plan) {
    const json_t *plan =
        PLAN(transformer_job(), "--ranks=4", SEMI, "--set=parallel.mesh={dp: 2, tp: 2}", MEGATRON);
    CHECK(count_moves(plan, "forward", "tensor", "h1.") == 2);
    CHECK(count_moves(plan, "backward", "tensor", "h1.") == 2);
    CHECK(count_moves(plan, "forward", "from", "[6/2@2, 5, 16] sum/2") == 2 * TRANSFORMER_LAYERS + 1);
    CHECK(count_moves(plan, "backward", "kind", "all_reduce") == 2 * TRANSFORMER_LAYERS + 1);
}

TEST(strategy, each_level_of_zero_spreads_more) {
    const json_t *plans[4];
    for (int level = 0; level < COUNT_OF(plans); level++) {
        plans[level] = PLAN(transformer_job(), "--ranks=4", "--set=parallel.mode=data_parallel",
                            TEXT("--set=parallel.zero=%d", level));
    }
    CHECK(memory_of(plans[1], "optimizer") == memory_of(plans[0], "optimizer") / 4);
    CHECK(count_moves(plans[1], "update", "to", "[16, 64]") >
          count_moves(plans[2], "update", "to", "[16, 64]"));
    CHECK(memory_of(plans[2], "parameters") == memory_of(plans[0], "parameters"));
    CHECK(memory_of(plans[3], "parameters") == memory_of(plans[0], "parameters") / 4);
    CHECK(count_moves(plans[3], "backward", "tensor", "h1.up.weight") == 1);
}

TEST(strategy, clipping_and_dropout_are_right_under_zero_recomputing_and_stacked_axes) {
    const Tensor alone = TRANSFORMER_LOSSES("--ranks=1");
    for (int level = 1; level <= 3; level++) {
        CHECK_SAME_LOSSES(alone, "--ranks=3", "--set=parallel.mode=data_parallel",
                          TEXT("--set=parallel.zero=%d", level));
    }
    CHECK_SAME_LOSSES(alone, "--ranks=4", SEMI, "--set=parallel.mesh={dp: 2, tp: 2}", MEGATRON,
                      "--set=parallel.zero=3", "--set=parallel.recompute=true");
    CHECK_SAME_LOSSES(alone, "--ranks=4", "--set=parallel.mesh={a: 2, b: 2}",
                      "--set=parallel.layouts={h0.up: [null, [b, a], null]}",
                      "--set=parallel.recompute=['h0.*']");
}

TEST(strategy, all_faults_are_listed_at_once_with_a_way_out) {
    const Outcome outcome = WEFT("plan", transformer_job(), "--ranks=4", "--set=parallel.mesh={tp: 2}",
                                 "--set=parallel.shard={h0.q: [[1, 1, 2], [4, 1]], h0.gelu: [[3, 1, 2]], "
                                 "h1.gelu: [[2]], 'decoder.*': [[1]]}",
                                 "--set=parallel.layouts={tokens: [pp, null], h0.up.weight: [tp], "
                                 "h1.up.weight: [tp, tp], nothing: []}");
    static const char *const FAULTS[] = {
        "node 'h0.q' (MatMul): dimension 2 of 'h0.norm1' is cut in 2, but dimension 0 of 'h0.q.weight', "
        "which is the same one, in 4; [[1, 1, 2], [2, 1]] would work",
        "node 'h0.gelu' (Gelu): the strategy makes 6 blocks, which does not divide the 4 ranks; [[1, 1, 2]] "
        "would work",
        "has the 3 dimensions [6, 5, 64]; [[2, 1, 1]] would work",
        "'decoder.*' matches no node or module",
        "cuts dimension 0 by 'pp', but the mesh has 'tp'",
        "the layout has 1 entries, but 'h0.up.weight' has the 2 dimensions",
        "uses 'tp' for dimension 0 and again for dimension 1",
        "'nothing' matches no tensor",
    };
    for (int index = 0; index < COUNT_OF(FAULTS); index++) {
        CHECK_STOPPED(outcome, 2, FAULTS[index]);
    }
}

TEST(strategy, a_dimension_that_must_be_whole_is_gathered_and_the_plan_says_so) {
    const char *job =
        test_write_text("job.yaml", "model:\n  inputs: {x: {shape: [4, 8]}}\n  outputs: [y]\n"
                                    "  nodes: [{name: run, op: CumSum, in: [x], out: [y], attrs: {axis: "
                                    "1}}]\nparallel: {ranks: 2, shard: {run: [[1, 2]]}}\n");
    const Outcome outcome = WEFT("plan", job, "--rank=1");
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.out, "gathers dimension 1 of input 0") && strstr(outcome.out, "Program of rank 1"));
}

TEST(strategy, a_saved_plan_gives_the_same_moves_and_takes_edits) {
    const char *saved = test_path("plan.json");
    const json_t *first = PLAN(transformer_job(), "--ranks=4", SEMI, "--set=parallel.mesh={dp: 2, tp: 2}",
                               MEGATRON, "--set=parallel.zero=3", "--save", saved);
    const json_t *again = PLAN(transformer_job(), "--set=parallel.plan=plan.json");
    CHECK(json_equal(json_object_get(first, "moves"), json_object_get(again, "moves")));

    json_t *file = json_load_file(saved, 0, NULL);
    json_t *nodes = json_object_get(file, "nodes");
    json_object_set_new(json_object_get(json_object_get(nodes, "h0.gelu"), "layouts"), "h0.gelu",
                        json_string("[6, 5/4, 64]"));
    json_object_set_new(json_object_get(nodes, "h1.gelu"), "shard", json_pack("[[iii]]", 1, 4, 1));
    CHECK(json_dump_file(file, saved, 0) == 0);
    json_decref(file);
    CHECK(count_moves(PLAN(transformer_job(), "--set=parallel.plan=plan.json"), "forward", "to",
                      "[6, 5/4, 64]") == 2);
    const Tensor alone = TRANSFORMER_LOSSES("--ranks=1");
    CHECK_SAME_LOSSES(alone, "--ranks=4", "--set=parallel.plan=plan.json");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=2", "--set=parallel.plan=plan.json"), 2,
                  "the plan is for 4 ranks, but the job has 2");
}

TEST(strategy, predict_takes_the_plan_and_the_annotations_of_training) {
    const char *data = linear_model_create().data;
    const char *job = test_write_text(
        "dropping.yaml",
        "model:\n  inputs: {x: {shape: [batch, 4]}}\n  outputs: [out]\n  params: {w: {shape: [4, 3], init: "
        "xavier}}\n"
        "  nodes: [{op: Dropout, in: [x], out: [h], attrs: {ratio: 0.5, training_mode: true}},\n"
        "          {op: MatMul, in: [h, w], out: [out]}]\n"
        "loss: {kind: mse, target: y}\noptimizer: {kind: sgd}\ntrain: {batch: 64}\n");
    const char *annotations = "--set=parallel={mesh: {dp: 2}, layouts: {y: [dp, null]}, microbatches: 3}";
    PLAN(job, "--ranks=2", annotations, "--save", test_path("plan.json"));
    CHECK_SUCCEEDED(WEFT("predict", job, "--inputs", data, "--out", test_path("alone")));
    CHECK_SUCCEEDED(WEFT("predict", job, "--inputs", data, "--out", test_path("cut"), "--ranks=2",
                         annotations, "--set=parallel.plan=plan.json"));
    const Tensor expected = saved_tensor(test_path("alone"), "out");
    const Tensor got = saved_tensor(test_path("cut"), "out");
    CHECK(tensor_distance(&got, &expected, 1) < 1e-6);
}

/* This text is of the first version of the format, which must go on opening. */
TEST(strategy, a_plan_of_version_one_opens) {
    test_write_text(
        "plan.json",
        "{\"weft_plan\": 1, \"ranks\": 4, \"stages\": 2, \"interleave\": 1, \"microbatches\": 2,\n"
        " \"nodes\": {\"h1.up\": {\"stage\": 1, \"layouts\": {\"h1.up.weight\": \"[16, 64/2]\"}, "
        "\"recompute\": true}},\n"
        " \"parameters\": {\"h1.up.weight\": {\"stage\": 1, \"kept\": \"[16, 64]\", \"updated\": \"[16/2, "
        "64]\", \"regather\": true}}}");
    const json_t *plan = PLAN(transformer_job(), "--set=parallel.plan=plan.json");
    CHECK(count_moves(plan, "update", "to", "[16/2, 64] on 2-3") == 1);
    test_write_text("plan.json", "{\"weft_plan\": 2}");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--set=parallel.plan=plan.json"), 2,
                  "a newer one wrote this");
}

/* Two nodes that were planned apart, with `gate` as the name of the tensor between them. */
static void write_gated_plan(const char *node, const char *gate) {
    test_write_text(
        "plan.json",
        TEXT("{\"weft_plan\": 1, \"ranks\": 2, \"nodes\": {\n"
             " \"%s\": {\"layouts\": {\"x\": \"[4, 8/2]\", \"s\": \"[4, 8/2]\"}},\n"
             " \"gated\": {\"layouts\": {\"x\": \"[4, 8/2]\", \"%s\": \"[4, 8/2]\", \"y\": \"[4, 8/2]\"}}},\n"
             " \"parameters\": {\"w\": {\"kept\": \"[8, 3]\"}}}",
             node, gate));
}

TEST(strategy, a_plan_opens_after_its_nodes_are_merged) {
    const char *job = test_write_text(
        "job.yaml", "model:\n  inputs: {x: {shape: [4, 8]}}\n  outputs: [out]\n  params: {w: {shape: [8, 3], "
                    "init: xavier}}\n"
                    "  nodes: [{name: gate, op: Sigmoid, in: [x], out: [s]}, {name: gated, op: Mul, in: [x, "
                    "s], out: [y]},\n"
                    "          {op: MatMul, in: [y, w], out: [out]}]\nparallel: {plan: plan.json}\n");
    write_gated_plan("gate", "s");
    CHECK(PLAN(job, "--save", test_path("again.json")));
    json_t *again = json_load_file(test_path("again.json"), 0, NULL);
    const char *layout = "";
    CHECK(json_unpack(again, "{s{s{s{ss}}}}", "nodes", "gated", "layouts", "y", &layout) == 0);
    CHECK(!strcmp(layout, "[4, 8/2]") && !json_object_get(json_object_get(again, "nodes"), "gate"));
    json_decref(again);
    write_gated_plan("gate", "t");
    CHECK_STOPPED(WEFT("plan", job), 2, "the model has no tensor 't' here");
    write_gated_plan("other", "t");
    CHECK_STOPPED(WEFT("plan", job), 2, "the model has no ");
}
