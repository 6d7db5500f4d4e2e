/* `weft train` and `weft predict` against the same arithmetic in plain loops. */
#include "formats/file.h"
#include "tests/command/linear_model.h"

#include <math.h>
#include <string.h>

static const double TOLERANCE = 1e-5;

static void check_close(Tensor got, Tensor expected, const char *what) {
    double distance = tensor_distance(&got, &expected, 1);
    CHECK_THAT(distance < TOLERANCE, "%s is off by %g", what, distance);
}

static void check_metric(const LinearModel *model, const char *key, double expected) {
    check_close(run_metric(model->run, key), tensor_of(DTYPE_F64, SHAPE(1), &expected), key);
}

static double probability(const Tensor *logits, int64_t sample, int64_t label) {
    double total = 0;
    for (int64_t c = 0; c < CLASSES; c++) {
        total += exp(tensor_real(logits, sample * CLASSES + c));
    }
    return exp(tensor_real(logits, sample * CLASSES + label)) / total;
}

static void subtract(const Tensor *tensor, int64_t index, double amount) {
    tensor_set_real(tensor, index, tensor_real(tensor, index) - amount);
}

/* Updates the model's weights, and returns the losses. */
static Tensor plain_training(const LinearModel *model) {
    Tensor losses = zero_tensor(DTYPE_F64, SHAPE(STEPS));
    for (int64_t step = 0; step < STEPS; step++) {
        Tensor logits = linear_model_logits(model);
        for (int64_t row = 0; row < BATCH; row++) {
            int64_t sample = (step * BATCH + row) % SAMPLES;
            int64_t label = tensor_integer(&model->labels, sample);
            subtract(&losses, step, log(probability(&logits, sample, label)) / BATCH);
            for (int64_t c = 0; c < CLASSES; c++) {
                double change = LEARNING_RATE * (probability(&logits, sample, c) - (c == label)) / BATCH;
                subtract(&model->bias, c, change);
                for (int64_t f = 0; f < FEATURES; f++) {
                    subtract(&model->weight, f * CLASSES + c,
                             change * tensor_real(&model->x, sample * FEATURES + f));
                }
            }
        }
    }
    return losses;
}

static void check_evaluation(const LinearModel *model) {
    Tensor logits = linear_model_logits(model);
    double loss = 0;
    double correct = 0;
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        double chance = probability(&logits, sample, tensor_integer(&model->labels, sample));
        bool best = true;
        for (int64_t c = 0; c < CLASSES; c++) {
            best &= probability(&logits, sample, c) <= chance;
        }
        loss -= log(chance);
        correct += best;
    }
    check_metric(model, "eval_loss", loss / SAMPLES);
    check_metric(model, "eval_accuracy", correct / SAMPLES);
}

TEST(train, follows_plain_gradient_descent) {
    static const char *const strategies[][2] = {{"--ranks=1", "parallel={}"},
                                                {"--ranks=3", "parallel={mode: data_parallel}"},
                                                {"--ranks=4", "parallel={shard: {layer: [[1, 2], [2, 2]]}}"}};
    for (int i = 0; i < COUNT_OF(strategies); i++) {
        LinearModel model = linear_model_create();
        model.run = TEXT("%s%d", model.run, i);
        CHECK_SUCCEEDED(WEFT("train", model.job, strategies[i][0], "--set", strategies[i][1],
                             TEXT("--set=train.output=run%d", i)));
        check_close(run_metric(model.run, "loss"), plain_training(&model), "the loss");
        check_close(saved_tensor(TEXT("%s/model.safetensors", model.run), "weight"), model.weight,
                    "the weight");
        check_evaluation(&model);
    }
}

TEST(train, leaves_frozen_weights_and_counts_epochs) {
    LinearModel model = linear_model_create();
    Outcome outcome =
        WEFT("train", model.job, "--set=frozen=[b*]", "--set=train.epochs=2", "--set=train.eval_every=4");
    CHECK_SUCCEEDED(outcome);
    CHECK(strstr(outcome.errors, "12 trainable parameters in 1 tensor, 3 frozen in 1 tensor") != NULL);
    check_close(saved_tensor(TEXT("%s/model.safetensors", model.run), "bias"), model.bias, "the bias");
    check_close(run_metric(model.run, "step"),
                tensor_of(DTYPE_F64, SHAPE(13), (double[]){1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 10, 10}),
                "the steps");
}

TEST(train, the_seed_alone_decides_the_order) {
    LinearModel model = linear_model_create();
    static const char *const runs[][2] = {
        {"--ranks=1", "train.seed=1"}, {"--ranks=2", "train.seed=1"}, {"--ranks=1", "train.seed=2"}};
    Tensor losses[COUNT_OF(runs)];
    for (int i = 0; i < COUNT_OF(runs); i++) {
        CHECK_SUCCEEDED(WEFT("train", model.job, runs[i][0], "--set", runs[i][1], "--set=train.shuffle=true",
                             TEXT("--set=train.output=run%d", i)));
        losses[i] = run_metric(TEXT("%s%d", model.run, i), "loss");
    }
    check_close(losses[1], losses[0], "the loss");
    CHECK(tensor_distance(&losses[2], &losses[0], 1) > 0.01);
}

TEST(train, ranks_binary_scores_across_ranks) {
    LinearModel model = linear_model_create();
    CHECK_SUCCEEDED(
        WEFT("train", model.job, "--ranks=3", "--set=loss={kind: bce, target: flags}", "--set=optimizer.lr=0",
             "--set=data={train: &all {x: data.safetensors, flags: data.safetensors}, eval: *all}"));
    Tensor logits = linear_model_logits(&model);
    double pairs = 0;
    double wins = 0;
    for (int i = 0; i < SAMPLES * CLASSES; i++) {
        for (int j = 0; j < SAMPLES * CLASSES; j++) {
            bool pair = tensor_integer(&model.flags, i) && !tensor_integer(&model.flags, j);
            pairs += pair;
            wins += pair && tensor_real(&logits, i) > tensor_real(&logits, j);
        }
    }
    check_metric(&model, "eval_auc", wins / pairs);
}

TEST(train, a_loss_from_the_model_counts_each_sample_once) {
    LinearModel model = linear_model_create();
    const char *nodes = "--set=model.nodes=[{op: Gemm, in: [x, weight, bias], out: [all]}, "
                        "{op: ReduceMean, in: [all], out: [y], attrs: {keepdims: 0}}]";
    CHECK_SUCCEEDED(WEFT("train", model.job, nodes, "--set=loss={kind: output}", "--set=optimizer.lr=0",
                         "--set=data={train: &all {x: data.safetensors}, eval: *all}"));
    Tensor logits = linear_model_logits(&model);
    double sum = 0;
    for (int i = 0; i < SAMPLES * CLASSES; i++) {
        sum += tensor_real(&logits, i);
    }
    check_metric(&model, "eval_loss", sum / (SAMPLES * CLASSES));
}

TEST(train, predicts_any_number_of_samples) {
    LinearModel model = linear_model_create();
    static const char *const runs[][2] = {{"--ranks=3", "train.batch=5"},
                                          {"--ranks=1", "train.batch=null"},
                                          {"--ranks=1", "model.inputs.x.shape=[30, 4]"}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        const char *out = test_path(TEXT("out%d.safetensors", i));
        CHECK_SUCCEEDED(WEFT("predict", model.job, "--inputs", model.data, "--out", out, runs[i][0], "--set",
                             runs[i][1]));
        check_close(saved_tensor(out, "y"), linear_model_logits(&model), "the prediction");
    }
}

TEST(train, predicts_an_output_whose_samples_are_not_first) {
    LinearModel model = linear_model_create();
    const char *nodes =
        "--set=model.nodes=[{op: Gemm, in: [x, weight, bias], out: z}, {op: Transpose, in: z, out: y}]";
    const char *out = test_path("out.safetensors");
    Tensor logits = linear_model_logits(&model);
    Tensor expected = tensor_ordered(logits.data, logits.dtype, SHAPE(CLASSES, SAMPLES), (int[]){1, 0});
    static const char *const runs[][2] = {{"--ranks=2", "train.batch=3"},
                                          {"--ranks=1", "model.inputs.x.shape=[1, 4]"}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        CHECK_SUCCEEDED(WEFT("predict", model.job, "--inputs", model.data, "--out", out, nodes, runs[i][0],
                             "--set", runs[i][1]));
        check_close(saved_tensor(out, "y"), expected, "the prediction");
    }
}
