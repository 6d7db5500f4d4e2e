#include "tests/command/transformer.h"

#include "tests/support/blocks.h"

enum { VOCABULARY = 28, SAMPLES = 20, STEPS = 3, MOST_ARGUMENTS = 16 };

typedef struct {
    const char *parameters;
    const char *nodes;
} Text;

static const char *parameter(Text *text, const char *name, const char *shape) {
    text->parameters = TEXT("%s    %s: {shape: %s, init: {normal: 0.3}}\n", text->parameters, name, shape);
    return name;
}

/* A node's result has the node's name. */
static const char *node(Text *text, const char *name, const char *op, const char *inputs,
                        const char *attributes) {
    text->nodes = TEXT("%s    - {name: %s, op: %s, in: [%s], out: [%s], attrs: {%s}}\n", text->nodes, name,
                       op, inputs, name, attributes);
    return name;
}

static const char *linear(Text *text, const char *name, const char *x, const char *shape) {
    return node(text, name, "MatMul", TEXT("%s, %s", x, parameter(text, TEXT("%s.weight", name), shape)), "");
}

static const char *norm(Text *text, const char *name, const char *x) {
    return node(text, name, "LayerNormalization",
                TEXT("%s, %s", x, parameter(text, TEXT("%s.weight", name), "[16]")), "");
}

static const char *heads(Text *text, const char *name, const char *x, const char *order) {
    const char *split = node(text, TEXT("%s.heads", name), "Reshape", linear(text, name, x, "[16, 16]"),
                             "shape: [6, 5, 2, 8]");
    return node(text, TEXT("%s.swap", name), "Transpose", split, TEXT("perm: %s", order));
}

static const char *layer(Text *text, const char *name, const char *x) {
    const char *normed = norm(text, TEXT("%s.norm1", name), x);
    const char *query = heads(text, TEXT("%s.q", name), normed, "[0, 2, 1, 3]");
    const char *key = heads(text, TEXT("%s.k", name), normed, "[0, 2, 3, 1]");
    const char *value = heads(text, TEXT("%s.v", name), normed, "[0, 2, 1, 3]");
    const char *y = node(text, TEXT("%s.scores", name), "MatMul", TEXT("%s, %s", query, key), "");
    y = node(text, TEXT("%s.softmax", name), "Softmax", y, "");
    y = node(text, TEXT("%s.mix", name), "MatMul", TEXT("%s, %s", y, value), "");
    y = node(text, TEXT("%s.back", name), "Transpose", y, "perm: [0, 2, 1, 3]");
    y = linear(text, TEXT("%s.proj", name),
               node(text, TEXT("%s.merge", name), "Reshape", y, "shape: [6, 5, 16]"), "[16, 16]");
    x = node(text, TEXT("%s.skip1", name), "Add", TEXT("%s, %s", x, y), "");
    y = linear(text, TEXT("%s.up", name), norm(text, TEXT("%s.norm2", name), x), "[16, 64]");
    y = linear(text, TEXT("%s.down", name), node(text, TEXT("%s.gelu", name), "Gelu", y, ""), "[64, 16]");
    y = node(text, TEXT("%s.drop", name), "Dropout", y, "ratio: 0.2, training_mode: true");
    return node(text, TEXT("%s.skip2", name), "Add", TEXT("%s, %s", x, y), "");
}

const char *transformer_job(void) {
    Dice dice = {11};
    const Tensor tokens = random_indices(&dice, SHAPE(SAMPLES, 5), VOCABULARY);
    const Tensor labels = random_indices(&dice, tokens.shape, VOCABULARY);
    for (int index = 0; index < shape_count(&labels.shape); index += (int)dice_between(&dice, 1, 6)) {
        tensor_set_real(&labels, index, -100);
    }
    write_npy_file("x.npy", &tokens, false);
    write_npy_file("y.npy", &labels, false);
    Text text = {"", ""};
    const char *x = node(&text, "embed", "Gather",
                         TEXT("%s, x", parameter(&text, "tokens", TEXT("[%d, 16]", VOCABULARY))), "");
    for (int index = 0; index < TRANSFORMER_LAYERS; index++) {
        x = layer(&text, TEXT("h%d", index), x);
    }
    x = norm(&text, "norm", x);
    node(&text, "head", "MatMul",
         TEXT("%s, %s", x, node(&text, "tied", "Transpose", "tokens", "perm: [1, 0]")), "");
    return test_write_text(
        "job.yaml",
        TEXT(
            "model:\n  inputs: {x: {shape: [6, 5], dtype: i64}}\n  outputs: [head]\n  params:\n%s  nodes:\n%s"
            "loss: {kind: cross_entropy, target: y}\ndata: {train: {x: x.npy, y: y.npy}, eval: {x: x.npy, y: "
            "y.npy}}\n"
            "optimizer: {kind: sgd, lr: 0.5, momentum: 0.9, clip_norm: 0.5}\ntrain: {steps: %d}\n",
            text.parameters, text.nodes, STEPS));
}

Tensor transformer_losses(const char *const *arguments) {
    static int runs;
    const char *folder = test_path(TEXT("run%d", runs++));
    const char *all[MOST_ARGUMENTS] = {"train", transformer_job(), TEXT("--set=train.output=%s", folder)};
    for (int index = 0; arguments[index]; index++) {
        all[3 + index] = arguments[index];
    }
    REQUIRE(CHECK_SUCCEEDED(run_weft(all)));
    const Tensor training = run_metric(folder, "loss");
    const Tensor evaluation = run_metric(folder, "eval_loss");
    Tensor losses = zero_tensor(DTYPE_F64, SHAPE(STEPS + 1));
    for (int step = 0; step <= STEPS; step++) {
        tensor_set_real(&losses, step,
                        step < STEPS ? tensor_real(&training, step) : tensor_real(&evaluation, 0));
    }
    return losses;
}

void check_same_losses(const Tensor *expected, const char *const *arguments) {
    const Tensor losses = transformer_losses(arguments);
    CHECK_THAT(tensor_distance(&losses, expected, 1) < 1e-5, "with %s %s", arguments[0], arguments[1]);
}

static void release_json(void *json) {
    json_decref(json);
}

const json_t *plan_json(const char *const *arguments) {
    const Outcome outcome = run_weft(arguments);
    REQUIRE(CHECK_SUCCEEDED(outcome));
    json_t *plan = json_loads(outcome.out, 0, NULL);
    REQUIRE(plan);
    arena_defer(test_arena, release_json, plan);
    return plan;
}
