#include "tests/command/linear_model.h"

#include "formats/document.h"
#include "formats/safetensors.h"

void linear_model_save_data(const LinearModel *model) {
    Tensor tensors[] = {model->x, model->labels, model->flags};
    REQUIRE(
        safetensors_save(model->data, NAMES("x", "labels", "flags"), tensors, COUNT_OF(tensors), test_error));
}

LinearModel linear_model_create(void) {
    Dice dice = {11};
    LinearModel model = {.data = test_path("data.safetensors"), .run = test_path("run")};
    model.x = random_tensor(&dice, DTYPE_F32, SHAPE(SAMPLES, FEATURES));
    model.labels = random_indices(&dice, SHAPE(SAMPLES), CLASSES);
    model.flags = random_tensor(&dice, DTYPE_U8, SHAPE(SAMPLES, CLASSES));
    model.weight = random_tensor(&dice, DTYPE_F32, SHAPE(FEATURES, CLASSES));
    model.bias = random_tensor(&dice, DTYPE_F32, SHAPE(CLASSES));
    model.job = test_write_text(
        "job with $paces.yaml",
        TEXT("model:\n"
             "  inputs: {x: {shape: [batch, %d], dtype: f32}}\n"
             "  params: {weight: {shape: [%d, %d], init: zeros}, bias: {shape: [%d], init: zeros}}\n"
             "  nodes: [{name: layer, op: Gemm, in: [x, weight, bias], out: [y]}]\n"
             "  outputs: [y]\n"
             "weights: start.safetensors\n"
             "loss: {kind: cross_entropy, target: labels}\n"
             "data: {train: &all {x: data.safetensors, labels: data.safetensors}, eval: *all}\n"
             "optimizer: {kind: sgd, lr: %g}\n"
             "train: {batch: %d, steps: %d, shuffle: false, output: run}\n",
             FEATURES, FEATURES, CLASSES, CLASSES, LEARNING_RATE, BATCH, STEPS));
    linear_model_save_data(&model);
    REQUIRE(safetensors_save(test_path("start.safetensors"), NAMES("weight", "bias"),
                             (Tensor[]){model.weight, model.bias}, 2, test_error));
    return model;
}

Tensor linear_model_logits(const LinearModel *model) {
    Tensor logits = zero_tensor(DTYPE_F64, SHAPE(SAMPLES, CLASSES));
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        for (int64_t c = 0; c < CLASSES; c++) {
            double sum = tensor_real(&model->bias, c);
            for (int64_t f = 0; f < FEATURES; f++) {
                sum += tensor_real(&model->x, sample * FEATURES + f) *
                       tensor_real(&model->weight, f * CLASSES + c);
            }
            tensor_set_real(&logits, sample * CLASSES + c, sum);
        }
    }
    return logits;
}
