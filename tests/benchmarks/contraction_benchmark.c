/* Matrix products and attention on one core, beside OpenBLAS and the rate of bare multiply-adds. */
#include "ops/composites/attention.h"
#include "ops/gradient.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/instruction_set.h"
#include "tests/support/fast_kernels.h"
#include "tests/support/test.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <sys/mman.h>

enum { PEAK_STEPS = 20000, PEAK_CHAINS = 12, HUGE_PAGE = 1 << 21 };
static const double SECONDS = 0.05; /* For each case. */

#if defined(__x86_64__)
#define PEAK_LOOP(instruction, register)                                                                   \
    __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction                                      \
                     " %%" register "15, %%" register "15, %%" register "\\n\n.endr" ::                    \
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                           "xmm10", "xmm11")
#endif

/* In operations a second. NaN where the instruction set has no multiply-add. */
static double peak_rate(void) {
    const InstructionSet set = instruction_set();
    const double start = omp_get_wtime();
#if defined(__x86_64__)
    if (set == INSTRUCTIONS_BASELINE) {
        return NAN;
    }
    for (int step = 0; set == INSTRUCTIONS_AVX2 && step < PEAK_STEPS; step++) {
        PEAK_LOOP("vfmadd231ps", "ymm");
    }
    for (int step = 0; set == INSTRUCTIONS_AVX512 && step < PEAK_STEPS; step++) {
        PEAK_LOOP("vfmadd231ps", "zmm");
    }
    __asm__ volatile("vzeroupper");
#else
    for (int step = 0; step < PEAK_STEPS / 2; step++) {
        __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\nfmla "
                         "v\\n\\().4s, v8.4s, v8.4s\n.endr" ::
                             : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19",
                               "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30",
                               "v31");
    }
#endif
    return 2.0 * (4 << set) * PEAK_CHAINS * PEAK_STEPS / (omp_get_wtime() - start);
}

/* On huge pages where the system allows, as a step's arena is. */
static float *elements(int64_t count) {
    char *memory =
        arena_allocate_bulk(test_arena, count * (int64_t)sizeof(float) + 2 * HUGE_PAGE, test_error);
    REQUIRE(memory);
    memory += -(uintptr_t)memory % HUGE_PAGE;
    madvise(memory, count * sizeof(float) + HUGE_PAGE, MADV_HUGEPAGE);
    float *data = (void *)memory;
    for (int64_t index = 0; index < count; index++) {
        data[index] = (float)(index % 13) - 6;
    }
    return data;
}

static void report_product(const char *pass, const Gemm *gemm, void *scratch) {
    double own = INFINITY;
    double blas = INFINITY;
    double peak = NAN;
    for (double end = omp_get_wtime() + SECONDS; omp_get_wtime() < end;) {
        const double start = omp_get_wtime();
        gemm_run(gemm, scratch);
        const double middle = omp_get_wtime();
        blas_run(gemm, DTYPE_F32);
        blas = fmin(blas, omp_get_wtime() - middle);
        own = fmin(own, middle - start);
        peak = fmax(peak, peak_rate());
    }
    const double rate = 2.0 * (double)(gemm->rows * gemm->columns * gemm->depth) / own;
    printf("  %s %5.1f GFLOP/s, %.2f of peak, %.2fx OpenBLAS", pass, rate / 1e9, rate / peak, blas / own);
}

TEST(contraction_benchmark, linear_layers) {
    static const int64_t LAYERS[][3] = {
        {1024, 256, 256}, {1024, 256, 1024}, {1024, 256, 4096}, {128, 256, 1024}, {128, 784, 256},
        {64, 784, 512},   {128, 256, 512},   {128, 512, 10},    {64, 2048, 4096}, {512, 832, 256}};
    float *scratch = elements(GEMM_SCRATCH_BYTES / sizeof(float));
    printf("samples x inputs x outputs: the forward product, then the gradients of the input and of the "
           "weights\n");
    for (int index = 0; index < COUNT_OF(LAYERS); index++) {
        const int64_t samples = LAYERS[index][0];
        const int64_t inputs = LAYERS[index][1];
        const int64_t outputs = LAYERS[index][2];
        const Matrix x = {elements(samples * inputs), inputs, 1};
        const Matrix weights = {elements(outputs * inputs), inputs, 1};
        const Matrix y = {elements(samples * outputs), outputs, 1};
        printf("%-18s", shape_text(&SHAPE(samples, inputs, outputs)).text);
        report_product("NT", &(Gemm){samples, outputs, inputs, x, matrix_transposed(weights), y}, scratch);
        report_product("NN", &(Gemm){samples, inputs, outputs, y, weights, x}, scratch);
        report_product("TN", &(Gemm){outputs, inputs, samples, matrix_transposed(y), x, weights}, scratch);
        printf("\n");
    }
}

/* Returns the call, whose results then hold their values. */
static Call report_pass(const Node *node, const Tensor *operands, double operations) {
    const Call call = fast_call(node, operands, 1);
    double own = INFINITY;
    double peak = NAN;
    for (double end = omp_get_wtime() + 4 * SECONDS; omp_get_wtime() < end;) {
        const double start = omp_get_wtime();
        node->op->fast->run(&call);
        own = fmin(own, omp_get_wtime() - start);
        peak = fmax(peak, peak_rate());
    }
    printf("  %s %6.2f ms, %.2f of peak", node->op->name, 1e3 * own, operations / own / peak);
    return call;
}

/* The peak counts only the scores that the mask leaves. */
static void report_attention(int64_t heads, int64_t positions, int64_t depth, bool causal) {
    Dice dice = {1};
    Graph *graph = test_graph();
    Tensor x = random_tensor(&dice, DTYPE_F32, SHAPE(heads, positions, depth));
    Tensor bias = zero_tensor(DTYPE_F32, SHAPE(positions, positions));
    for (int64_t index = 0; causal && index < positions * positions; index++) {
        ((float *)bias.data)[index] = index % positions > index / positions ? -INFINITY : 0;
    }
    Value *input = given_input(graph, x);
    Value *output = build_attention(
        graph, &(Attention){input, input, input, given_input(graph, bias), 1 / (double)depth});
    Value *gradient = NULL;
    build_gradients(graph, &(Differentiation){1, &output, NULL, 1, &input}, &gradient);
    const Node *backward = output->node;
    while (backward->op != &op_attention_backward) {
        backward = graph->nodes.items[backward->id + 1];
    }
    const double product = (double)(heads * positions * (causal ? positions + 1 : 2 * positions) * depth);
    printf("%-18s %-6s", shape_text(&x.shape).text, causal ? "causal" : "full");
    const Call call = report_pass(output->node, (Tensor[]){x, x, x, bias}, 2 * product);
    const Tensor *saved = call.results;
    report_pass(
        backward,
        (Tensor[]){x, x, x, x, saved[ATTENTION_PEAK], saved[ATTENTION_SUM], saved[ATTENTION_PEAK], bias},
        5 * product);
    printf("\n");
}

TEST(contraction_benchmark, attention) {
    report_attention(16, 256, 64, true);
    report_attention(12, 197, 64, false);
    report_attention(2, 1024, 128, true);
}
