#include "tests/command/transformer.h"
#include "tests/support/blocks.h"

#include <math.h>
#include <string.h>

static int stage_of(const json_t *plan, const char *name) {
    const json_t *nodes = json_object_get(plan, "nodes");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        if (!strcmp(json_string_value(json_object_get(json_array_get(nodes, index), "name")), name)) {
            return (int)json_integer_value(json_object_get(json_array_get(nodes, index), "stage"));
        }
    }
    return -1;
}

TEST(pipeline, stages_and_uneven_microbatches_give_one_ranks_losses) {
    const Tensor alone = TRANSFORMER_LOSSES("--ranks=1");
    CHECK_SAME_LOSSES(alone, "--ranks=1", "--set=parallel.microbatches=4");
    CHECK_SAME_LOSSES(alone, "--ranks=2",
                      "--set=parallel={stages: 2, interleave: 2, microbatches: 5, recompute: true}");
    CHECK_SAME_LOSSES(alone, "--ranks=3",
                      "--set=parallel={stages: [[embed, 'h0.*'], ['h[12].*'], ['h3.*']], microbatches: 7}");
    CHECK_SAME_LOSSES(
        alone, "--ranks=8",
        "--set=parallel={stages: 2, mesh: {dp: 2, tp: 2}, layouts: {'*.up.weight': [null, tp]}, zero: 3}");
}

static int last_rank_of(const json_t *plan, int stage) {
    const json_t *stages = json_object_get(json_object_get(plan, "pipeline"), "stages");
    return (int)json_integer_value(
        json_array_get(json_object_get(json_array_get(stages, stage), "ranks"), 1));
}

TEST(pipeline, stages_need_not_divide_the_ranks) {
    const json_t *plan =
        PLAN(transformer_job(), "--ranks=3", "--set=parallel={mode: data_parallel, stages: 2}");
    CHECK(last_rank_of(plan, 0) == 0 && stage_of(plan, "h0.down") == 0 && stage_of(plan, "h1.down") == 1);
    plan = PLAN(transformer_job(), "--set=parallel={stages: 2, cluster: {nodes: 3, ranks_per_node: 3}}");
    CHECK(last_rank_of(plan, 0) == 2);
    plan = PLAN(transformer_job(), "--ranks=6", "--set=parallel.stages=4");
    CHECK(last_rank_of(plan, 1) == 2 && last_rank_of(plan, 2) == 3);
    CHECK(last_rank_of(PLAN(transformer_job(), "--ranks=8",
                            "--set=parallel={stages: 3, microbatches: 1, mesh: {tp: 2}}"),
                       1) == 3);
    const Tensor alone = TRANSFORMER_LOSSES("--ranks=1");
    PLAN(transformer_job(), "--ranks=3", "--save", test_path("plan.json"),
         "--set=parallel={stages: 2, zero: 3}");
    CHECK_SAME_LOSSES(alone, "--ranks=3", "--set=parallel.plan=plan.json");
}

TEST(pipeline, a_run_goes_on_with_other_stages) {
    const Tensor alone = TRANSFORMER_LOSSES("--ranks=1");
    static const char *const PARALLEL[] = {"{stages: 2, microbatches: 3}", "{}",
                                           "{stages: 2, microbatches: 1}"};
    for (int step = 0; step < COUNT_OF(PARALLEL); step++) {
        CHECK_SUCCEEDED(WEFT("train", transformer_job(), "--ranks=2", "--set=train.output=moved",
                             TEXT("--set=train.steps=%d", step + 1),
                             TEXT("--set=parallel=%s", PARALLEL[step])));
    }
    const Tensor losses = run_metric(test_path("moved"), "loss");
    const Tensor expected = tensor_slice(&alone, 0, 0, COUNT_OF(PARALLEL));
    CHECK(tensor_distance(&losses, &expected, 1) < 1e-5);
}

/* The table is updated by rows, and evaluation needs every sample's score. */
static const char *table_job(void) {
    Dice dice = {3};
    const Tensor ids = random_indices(&dice, SHAPE(23, 2), 40);
    const Tensor flags = random_indices(&dice, SHAPE(23, 1), 2);
    write_npy_file("ids.npy", &ids, false);
    write_npy_file("flags.npy", &flags, false);
    return test_write_text(
        "table.yaml",
        "model:\n  inputs: {ids: {shape: [batch, 2], dtype: i64}}\n  outputs: [score]\n"
        "  params: {table: {shape: [40, 3], init: {normal: 1}}, w: {shape: [6, 1], init: xavier}}\n"
        "  nodes: [{op: Gather, in: [table, ids], out: [rows]}, {op: Flatten, in: [rows], out: [flat]},\n"
        "          {op: Tanh, in: [flat], out: [h]}, {op: MatMul, in: [h, w], out: [score]}]\n"
        "loss: {kind: bce, target: y}\n"
        "data: {train: {ids: ids.npy, y: flags.npy}, eval: {ids: ids.npy, y: flags.npy}}\n"
        "optimizer: {kind: adam, lr: 0.1, lazy: true, clip_norm: 0.3}\ntrain: {batch: 7, steps: 4}\n");
}

TEST(pipeline, rows_and_scores_are_collected_from_the_microbatches) {
    CHECK_SUCCEEDED(WEFT("train", table_job(), "--set=train.output=alone"));
    CHECK_SUCCEEDED(WEFT("train", table_job(), "--set=train.output=piped", "--ranks=3",
                         "--set=parallel={mode: data_parallel, stages: 2, microbatches: 5}"));
    static const char *const METRICS[] = {"loss", "eval_loss", "eval_auc"};
    for (int index = 0; index < COUNT_OF(METRICS); index++) {
        const Tensor expected = run_metric(test_path("alone"), METRICS[index]);
        const Tensor got = run_metric(test_path("piped"), METRICS[index]);
        CHECK_THAT(shape_count(&got.shape) && tensor_distance(&got, &expected, 1) < 1e-5, "%s",
                   METRICS[index]);
    }
}

TEST(pipeline, the_scores_of_evaluation_count_towards_the_limit) {
    enum { SAMPLES = 1 << 20, SCORE_BYTES = 8 };
    const char *job = table_job();
    const json_int_t few = json_integer_value(json_object_get(PLAN(job), "peak_bytes"));
    write_npy_file("more_ids.npy", (Tensor[]){zero_tensor(DTYPE_U8, SHAPE(SAMPLES, 2))}, false);
    write_npy_file("more_flags.npy", (Tensor[]){zero_tensor(DTYPE_U8, SHAPE(SAMPLES, 1))}, false);
    CHECK_STOPPED(WEFT("plan", job, "--set=data.eval={ids: more_ids.npy, y: more_flags.npy}",
                       TEXT("--set=parallel.memory=%lld", few + (SCORE_BYTES - 1) * SAMPLES)),
                  2, "no plan fits");
}

static json_int_t peak_with(int microbatches) {
    const json_t *plan =
        PLAN(table_job(), "--set=train.batch=4099", TEXT("--set=parallel.microbatches=%d", microbatches));
    return json_integer_value(json_object_get(plan, "peak_bytes"));
}

TEST(pipeline, microbatches_share_their_programs) {
    CHECK(peak_with(256) - peak_with(2) < 8 << 20);
}

TEST(pipeline, a_batch_has_no_more_microbatches_than_samples) {
    const json_t *plan = PLAN(table_job(), "--set=parallel.microbatches=9");
    CHECK(json_integer_value(json_object_get(json_object_get(plan, "pipeline"), "microbatches")) == 7);
}

/* Without more micro-batches than the batch has samples for each rank, the stages would only take turns. */
TEST(pipeline, tensor_cuts_allow_more_microbatches) {
    const char *job = test_write_text(
        "wide.yaml",
        "model:\n  inputs: {x: {shape: [4, 512, 512]}}\n  outputs: [out]\n"
        "  params: {a: {shape: [512, 512], init: xavier}, b: {shape: [512, 512], init: xavier}}\n"
        "  nodes: [{op: MatMul, in: [x, a], out: [h]}, {op: MatMul, in: [h, b], out: [out]}]\n"
        "loss: {kind: mse, target: y}\noptimizer: {kind: sgd}\nparallel: {ranks: 8, stages: 2}\n");
    CHECK(json_integer_value(json_object_get(json_object_get(PLAN(job), "pipeline"), "microbatches")) > 1);
}

/* The sum could have the mask soonest from the micro-batches, but they need the sum first. */
TEST(pipeline, a_sum_before_the_microbatches_does_not_wait_for_them) {
    const char *job =
        test_write_text("sum.yaml", "model:\n  inputs: {x: {shape: [8, 6]}}\n  outputs: [out]\n  params: {w: "
                                    "{shape: [6, 6], init: xavier}}\n"
                                    "  nodes: [{name: masking, op: Relu, in: [x], out: [mask]}, {name: "
                                    "layer, op: MatMul, in: [mask, w], out: [h]},\n"
                                    "          {name: sum, op: ReduceSum, in: [mask], out: [total]}, {op: "
                                    "Div, in: [h, total], out: [out]}]\n"
                                    "loss: {kind: mse, target: y}\noptimizer: {kind: sgd}\n"
                                    "parallel: {ranks: 2, microbatches: 2, shard: {masking: [[1, 2]], layer: "
                                    "[[1, 1]], sum: [[1, 1]]}}\n");
    CHECK(json_integer_value(json_object_get(json_object_get(PLAN(job), "pipeline"), "microbatches")) == 2);
}

TEST(pipeline, stages_are_balanced_and_the_gradients_reduced_once) {
    const json_t *plan = PLAN(transformer_job(), "--ranks=4",
                              "--set=parallel={mode: data_parallel, stages: 2, microbatches: 3}");
    CHECK(stage_of(plan, "h1.q") == 0 && stage_of(plan, "h2.down") == 1);
    const json_t *moves = json_object_get(plan, "moves");
    for (size_t index = 0; index < json_array_size(moves); index++) {
        const json_t *move = json_array_get(moves, index);
        const bool reduces = strstr(json_string_value(json_object_get(move, "kind")), "reduce") != NULL;
        CHECK(!reduces || json_integer_value(json_object_get(move, "times")) == 1);
    }
    const json_t *last = json_array_get(json_object_get(json_object_get(plan, "pipeline"), "stages"), 1);
    const json_t *timeline = json_object_get(last, "timeline");
    CHECK(!strcmp(
        json_string_value(json_object_get(json_array_get(timeline, json_array_size(timeline) - 1), "pass")),
        "weight gradient"));
    CHECK(!strcmp(json_string_value(json_object_get(json_array_get(timeline, 0), "pass")),
                  "forward and backward"));
}

TEST(pipeline, impossible_stages_are_refused) {
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=2", "--set=parallel.stages=3"), 2,
                  "3 stages need at least as many ranks, but the job has 2");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=5", "--set=parallel={stages: 2, mesh: {tp: 2}}"),
                  2, "does not divide the 1 rank that all of the unequal stages are multiples of");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=2", "--set=parallel.stages=[['h1.*'], ['h0.*']]"),
                  2, "node 'h1.norm1' is placed in stage 0, but needs a result of stage 1");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=2", "--set=parallel.stages=[['*'], []]"), 2,
                  "this stage names no node");
    CHECK_STOPPED(WEFT("plan", transformer_job(), "--ranks=200", "--set=parallel.stages=200"), 2,
                  "can be cut into at most");
}

/* Each half of the batch is one number and its negative, so by itself it is normalised to 1 and -1. */
TEST(pipeline, a_batch_norm_needs_leave_to_go_by_microbatch) {
    const Tensor x = tensor_of(DTYPE_F32, SHAPE(4, 1), (double[]){1, -1, 7, -7});
    const Tensor y = tensor_of(DTYPE_F32, x.shape, (double[]){1, -1, 1, -1});
    write_npy_file("x.npy", &x, false);
    write_npy_file("y.npy", &y, false);
    const char *job = test_write_text(
        "job.yaml",
        "model:\n  inputs: {x: {shape: [4, 1]}}\n  outputs: [out]\n"
        "  params: {w: {shape: [1], init: ones}, g: {shape: [1], init: ones}, b: {shape: [1], init: zeros}, "
        "m: {shape: [1], init: zeros}, v: {shape: [1], init: ones}}\n"
        "  nodes: [{op: Mul, in: [x, w], out: [h]}, {name: bn, op: BatchNormalization, in: [h, g, b, m, v], "
        "out: [out]}]\n"
        "loss: {kind: mse, target: y}\ndata: {train: {x: x.npy, y: y.npy}}\noptimizer: {kind: sgd, lr: 0.1}\n"
        "train: {steps: 1, shuffle: false, output: run}\nparallel: {microbatches: 2}\n");
    CHECK_STOPPED(WEFT("train", job), 2, "node 'bn' mixes the samples");
    CHECK_SUCCEEDED(WEFT("train", job, "--set=parallel.microbatch_statistics=true"));
    const Tensor losses = run_metric(test_path("run"), "loss");
    CHECK(fabs(tensor_real(&losses, 0)) < 1e-6);
}
