/* `weft jacobian`, against a formula. */
#include "formats/safetensors.h"
#include "tests/support/command.h"
#include "tests/support/values.h"

#include <math.h>

enum { ROWS = 203, INPUTS = 2, HIDDEN = 300 };

static const char NETWORK[] = "model:\n"
                              "  inputs: {x: {shape: [batch, 2], dtype: f32}}\n"
                              "  params: {w: {shape: [2, 300]}}\n"
                              "  nodes:\n"
                              "    - {op: MatMul, in: [x, w], out: [h]}\n"
                              "    - {op: Tanh, in: [h], out: [t]}\n"
                              "    - {op: ReduceSum, in: [t], out: [y], attrs: {axes: [1]}}\n"
                              "    - {op: ArgMax, in: [t], out: [which]}\n"
                              "    - {op: ReduceSum, in: [t], out: [mixed], attrs: {axes: [0]}}\n"
                              "  outputs: [y, which, mixed]\n";

static void check_jacobians(const char *out, const Tensor *x, const Tensor *w) {
    Tensor of_y = zero_tensor(DTYPE_F64, SHAPE(ROWS, 1, INPUTS, HIDDEN));
    Tensor of_mixed = zero_tensor(DTYPE_F64, SHAPE(1, HIDDEN, INPUTS, HIDDEN));
    for (int at = 0; at < ROWS * INPUTS * HIDDEN; at++) {
        const int row = at / (INPUTS * HIDDEN);
        const int unit = at % HIDDEN;
        const double t = tanh(tensor_real(x, 2 * row) * tensor_real(w, unit) +
                              tensor_real(x, 2 * row + 1) * tensor_real(w, HIDDEN + unit));
        ((double *)of_y.data)[at] = (1 - t * t) * tensor_real(x, at / HIDDEN);
        ((double *)of_mixed.data)[unit * INPUTS * HIDDEN + at % (INPUTS * HIDDEN)] +=
            ((double *)of_y.data)[at];
    }
    CHECK(tensor_distance((Tensor[]){saved_tensor(out, "jacobian.y.w")}, &of_y, 1) < 1e-5);
    CHECK(tensor_distance((Tensor[]){saved_tensor(out, "jacobian.mixed.w")}, &of_mixed, 1) < 1e-5);
}

/* The basis for `mixed` gives a tensor of 73 MB, so it goes in chunks. */
TEST(jacobian, equals_the_formula_on_any_ranks_and_in_chunks) {
    Dice dice = {1};
    const Tensor given[] = {random_tensor(&dice, DTYPE_F32, SHAPE(ROWS, INPUTS)),
                            random_tensor(&dice, DTYPE_F32, SHAPE(INPUTS, HIDDEN))};
    const char *job = test_write_text("job.yaml", NETWORK);
    const char *in = test_path("in.safetensors");
    REQUIRE(safetensors_save(in, (const char *[]){"x", "w"}, given, 2, test_error));
    for (int ranks = 1; ranks <= 4; ranks++) {
        const char *out = test_path(TEXT("out%d.safetensors", ranks));
        CHECK_SUCCEEDED(WEFT("jacobian", job, "--inputs", in, "--wrt=w", "--out", out,
                             TEXT("--ranks=%d", ranks), "--set",
                             ranks % 2 ? "parallel.memory=96MiB" : "parallel.mode=data_parallel"));
        check_jacobians(out, &given[0], &given[1]);
    }
    CHECK_STOPPED(WEFT("jacobian", job, "--inputs", in, "--wrt=v", "--out", test_path("none")), 2,
                  "'v' is no floating input");
    CHECK_STOPPED(WEFT("jacobian", job, "--inputs", in, "--out", test_path("none")), 2, "needs --wrt");
}
