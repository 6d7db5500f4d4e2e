#include "api/job/job.h"
#include "tests/support/test.h"

#include <string.h>

static Job *read_job(const char *text, const char *assignment) {
    Entry *root = document_parse(test_arena, "jobs/mine.yaml",
                                 arena_format(test_arena, "model: m.onnx\n%s", text), test_error);
    REQUIRE(root && (!assignment || document_set(test_arena, root, assignment, test_error)));
    return job_from_document(test_arena, root, "jobs/mine.yaml", test_error);
}

TEST(job, has_defaults) {
    const Job *job = read_job("optimizer: {kind: AdamW}", NULL);
    REQUIRE(job);
    CHECK(!strcmp(job->model_path, "jobs/m.onnx") && !strcmp(job->training.output, "jobs/runs/mine"));
    CHECK(job->training.shuffle && job->training.seed == 0 && job->ranks == 1);
    CHECK(job->parallelism.mode == MODE_AUTO_PARALLEL && job->parallelism.zero == ZERO_UNSET);
    CHECK(job->optimizer.settings.learning_rate == 1e-3 && job->optimizer.settings.weight_decay == 1e-2);
}

TEST(job, groups_inherit_settings) {
    const Job *job =
        read_job("optimizer: {kind: sgd, lr: 0.5, momentum: 0.9, groups: [{params: b*, lr: 2}]}", NULL);
    REQUIRE(job && job->optimizer.groups.count == 1);
    const Hyperparameters *settings = &job->optimizer.groups.items[0].settings;
    CHECK(settings->learning_rate == 2 && settings->momentum == 0.9);
}

TEST(job, an_override_chooses_between_steps_and_epochs) {
    const Job *job = read_job("train: {epochs: 3}", "train.steps=5");
    CHECK(job && job->training.steps == 5);
    job = read_job("train: {steps: 5}", "train.epochs=2");
    CHECK(job && job->training.steps == 0 && job->training.epochs == 2);
}

TEST(job, refuses_what_cannot_be_meant) {
    static const char *const cases[][2] = {
        {"optimiser: {}", "mine.yaml:2: unknown key 'optimiser'; did you mean 'optimizer'?"},
        {"optimizer: {kind: adamv}", "did you mean 'adam"},
        {"optimizer: {kind: adam, momentum: 0.9}", "optimizer: unknown key 'momentum'"},
        {"optimizer: {kind: sgd, lr: -1}", "optimizer.lr: must be at least 0"},
        {"optimizer: {kind: sgd, lr: .nan}", "expected a finite number"},
        {"optimizer: {kind: sgd, nesterov: true}", "needs a momentum"},
        {"optimizer: {kind: adam, betas: [0.9, 1]}", "optimizer.betas[1]: must be less than 1"},
        {"optimizer: {kind: sgd, schedule: {kind: step}}", "the key 'every' is missing"},
        {"loss: {kind: mse}", "the key 'target' is missing"},
        {"loss: {kind: mse, target: y, shift: 1}", "unknown key 'shift'"},
        {"train: {batch: 0}", "train.batch: must be at least 1"},
        {"train: {steps: 1, epochs: 1}", "not both"},
        {"trainable: []", "the list is empty"},
        {"parallel: {shard: {mul: [2, 1]}}", "one list of block counts for each input"},
        {"parallel: {memory: lots}", "a size such as"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CHECK_THAT(!read_job(cases[i][0], NULL), "%s", cases[i][0]);
        CHECK_REFUSED(cases[i][1]);
    }
}
