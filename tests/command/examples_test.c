/* The jobs in configs/ give one rank's results on several. */
#include "api/job/job.h"
#include "formats/safetensors.h"
#include "tests/command/shell.h"
#include "tests/support/values.h"

#include <math.h>

#define CONFIGS SOURCE_FOLDER "/configs"

/* A sanitized step takes seconds, so that build runs too few of them, and too small, to see the loss fall. */
#ifdef __SANITIZE_ADDRESS__
enum { STEPS = 2 };
#define SMALL_BATCH "--set=train.batch=12",
#define CHECK_FALLS(losses) CHECK(isfinite(tensor_real(losses, STEPS - 1)))
#else
enum { STEPS = 20 };
#define SMALL_BATCH
#define CHECK_FALLS(losses) CHECK(tensor_real(losses, STEPS - 1) < 0.9 * tensor_real(losses, 0))
#endif

static Tensor first_losses(const char *job, int ranks, const char *strategy) {
    static int runs;
    const char *folder = test_path(TEXT("run%d", runs++));
    CHECK_SUCCEEDED(WEFT("train", job, TEXT("--ranks=%d", ranks), "--set", strategy,
                         TEXT("--set=train.steps=%d", STEPS), SMALL_BATCH "--set=data.eval=null",
                         TEXT("--set=train.output=%s", folder)));
    Tensor losses = run_metric(folder, "loss");
    REQUIRE(losses.shape.dims[0] == STEPS);
    return losses;
}

static void check_losses(const Tensor *alone, const char *job, int ranks, const char *strategy) {
    Tensor losses = first_losses(job, ranks, strategy);
    for (int step = 0; step < STEPS; step++) {
        CHECK_THAT(fabs(tensor_real(&losses, step) - tensor_real(alone, step)) < 1e-3,
                   "%s on %d ranks, step %d", strategy, ranks, step + 1);
    }
}

TEST(examples, fashion_mnist_on_one_to_four_ranks) {
    Tensor alone = first_losses(CONFIGS "/fashion-mnist.yaml", 1, "parallel={}");
    CHECK_FALLS(&alone);
    for (int ranks = 2; ranks <= 4; ranks++) {
        check_losses(&alone, CONFIGS "/fashion-mnist.yaml", ranks, "parallel.mode=data_parallel");
        check_losses(&alone, CONFIGS "/fashion-mnist-tensor-parallel.yaml", ranks,
                     TEXT("parallel.mesh.tp=%d", ranks));
    }
}

TEST(examples, byte_gpt_on_one_and_three_ranks) {
    Tensor alone = first_losses(CONFIGS "/byte-gpt.yaml", 1, "parallel={}");
    CHECK_FALLS(&alone);
    check_losses(&alone, CONFIGS "/byte-gpt.yaml", 3, "parallel={}");
}

static const char *random_inputs(const Job *job) {
    Dice dice = {7};
    const Model *model = model_from_document(test_arena, job->model, test_error);
    REQUIRE(model && model_input_count(model) == 1);
    const ModelInput *input = model_input(model, 0);
    const char *path = test_path("in.safetensors");
    REQUIRE(safetensors_save(path, &input->name, (Tensor[]){random_tensor(&dice, input->dtype, input->shape)},
                             1, test_error));
    return path;
}

static void check_against_one_rank(const char *path) {
    const Entry *root = document_read(test_arena, path, test_error);
    const Job *job = root ? job_from_document(test_arena, root, path, test_error) : NULL;
    REQUIRE(job);
    const char *in = random_inputs(job);
    const char *alone = test_path("alone.safetensors");
    const char *spread = test_path("spread.safetensors");
    CHECK_SUCCEEDED(WEFT("grad", path, "--inputs", in, "--out", alone, "--set=parallel=null"));
    CHECK_SUCCEEDED(WEFT("grad", path, "--inputs", in, "--out", spread, TEXT("--ranks=%d", job->ranks)));
    const Safetensors *expected = safetensors_open(test_arena, alone, test_error);
    REQUIRE(expected && expected->entries.count >= 2);
    for (int i = 0; i < expected->entries.count; i++) {
        const char *name = expected->entries.items[i].name;
        Tensor got = saved_tensor(spread, name);
        CHECK_THAT(tensor_distance(&got, (Tensor[]){saved_tensor(alone, name)}, 1e-6) < 1e-3, "%s: %s", path,
                   name);
    }
}

TEST(examples, reshapes_match_one_rank) {
    const glob_t *matches = matching_paths(CONFIGS "/reshape/*.yaml");
    CHECK(matches->gl_pathc >= 9);
    for (size_t i = 0; i < matches->gl_pathc; i++) {
        check_against_one_rank(matches->gl_pathv[i]);
    }
}
