#include "ops/kernels/gemm/paired.h"
#include "ops/kernels/instruction_set.h"
#include "tests/support/test.h"
#include "tests/support/values.h"

#include <math.h>
#include <stdlib.h>

/* Row-major or column-major, with gaps, and at times backwards or without a stride of 1. It is on the heap
 * and no larger than it must be, so that a sanitizer sees every stray access. */
static Matrix random_matrix(Dice *dice, int64_t rows, int64_t columns, bool may_repeat) {
    bool transposed = dice_chance(dice, 0.5);
    int64_t inner = transposed ? rows : columns;
    int64_t outer = transposed ? columns : rows;
    int64_t narrow = dice_chance(dice, 0.85) ? 1 : 2;
    int64_t wide = may_repeat && dice_chance(dice, 0.05) ? 0 : inner * narrow + dice_between(dice, 0, 2);
    int64_t count = rows && columns ? (outer - 1) * wide + (inner - 1) * narrow + 1 : 1;
    float *data = malloc(count * sizeof(float));
    REQUIRE(data);
    arena_defer(test_arena, free, data);
    for (int64_t index = 0; index < count; index++) {
        data[index] =
            (float)dice_between(dice, -4, 4); /* So that every order of summing gives the same bits. */
    }
    Matrix matrix = {data, wide, narrow};
    if (count > 1 && dice_chance(dice, 0.1)) {
        matrix = (Matrix){data + (outer - 1) * wide, -wide, narrow};
    }
    return transposed ? matrix_transposed(matrix) : matrix;
}

static Gemm random_product(Dice *dice, int64_t rows, int64_t depth, int64_t columns) {
    Gemm gemm = {.rows = rows, .columns = columns, .depth = depth};
    gemm.left = random_matrix(dice, rows, depth, true);
    gemm.right = random_matrix(dice, depth, columns, true);
    gemm.result = random_matrix(dice, rows, columns, false);
    const bool in_place = dice_chance(dice, 0.25);
    if (in_place || dice_chance(dice, 0.4)) {
        gemm.addend = in_place ? gemm.result : random_matrix(dice, rows, columns, true);
    }
    return gemm;
}

static void check_product(Gemm gemm, void (*run)(const Gemm *gemm, void *scratch), void *scratch) {
    const int64_t rows = gemm.rows;
    const int64_t depth = gemm.depth;
    const int64_t columns = gemm.columns;
    const bool in_place = gemm.addend.data == gemm.result.data;
    float *expected = ARENA_ARRAY(test_arena, float, rows *columns + 1);
    for (int64_t index = 0; index < rows * columns; index++) {
        float *result = matrix_from(gemm.result, index / columns, index % columns).data;
        const float *left = gemm.left.data + index / columns * gemm.left.row_stride;
        const float *right = gemm.right.data + index % columns * gemm.right.column_stride;
        float sum = gemm.addend.data ? *matrix_from(gemm.addend, index / columns, index % columns).data : 0;
        for (int64_t step = 0; step < depth; step++) {
            sum += left[step * gemm.left.column_stride] * right[step * gemm.right.row_stride];
        }
        expected[index] = sum;
        if (!in_place) {
            *result = NAN;
        }
    }
    run(&gemm, scratch);
    int64_t wrong = 0;
    for (int64_t index = 0; index < rows * columns; index++) {
        wrong += *matrix_from(gemm.result, index / columns, index % columns).data != expected[index];
    }
    CHECK_THAT(wrong == 0, "%s: %ld wrong in %ld x %ld x %ld", instruction_set_name(), (long)wrong,
               (long)rows, (long)depth, (long)columns);
}

static void *dirty_scratch(void) {
    Tensor scratch = zero_tensor(DTYPE_F32, SHAPE(GEMM_SCRATCH_BYTES / sizeof(float)));
    tensor_fill(&scratch, NAN);
    return scratch.data;
}

static void check_products(int count, int64_t rows, int64_t depth, int64_t columns) {
    void *scratch = dirty_scratch();
    InstructionSet widest = instruction_set();
    for (InstructionSet set = INSTRUCTIONS_BASELINE; set <= widest; set++) {
        instruction_set_limit(set);
        Dice dice = {(uint64_t)rows};
        for (int trial = 0; trial < count; trial++) {
            int64_t some_rows = dice_between(&dice, 0, rows);
            int64_t some_depth = dice_between(&dice, 0, depth);
            int64_t some_columns = dice_between(&dice, 0, columns);
            check_product(random_product(&dice, some_rows, some_depth, some_columns), gemm_run, scratch);
        }
    }
}

TEST(gemm, small_products_are_exact) {
    check_products(300, 8, 9, 8);
    check_products(300, 20, 40, 70);
}

TEST(gemm, products_with_a_vector_are_exact) {
    check_products(60, 1, 200, 90);
    check_products(60, 90, 200, 1);
    check_products(40, 50, 2, 50);
}

TEST(gemm, products_of_many_blocks_are_exact) {
    check_products(10, 20, 1000, 400);
    check_products(10, 260, 900, 40);
    check_products(6, 260, 20, 4000);
    check_products(6, 150, 450, 300);
}

#if defined(__x86_64__)
/* Draws layouts until the kernel takes one. */
static void check_paired(Dice *dice, int64_t rows, int64_t depth, int64_t columns, void *scratch) {
    Gemm gemm;
    do {
        gemm = random_product(dice, rows, depth, columns);
    } while (isinf(paired_gemm.cycles(&gemm)));
    check_product(gemm, paired_gemm.run, scratch);
}

TEST(gemm, paired_products_are_exact) {
    if (instruction_set() < INSTRUCTIONS_AVX2) {
        return;
    }
    void *scratch = dirty_scratch();
    Dice dice = {1};
    for (int trial = 0; trial < 120; trial++) {
        const int64_t rows = dice_between(&dice, 12, 60);
        const int64_t depth = trial % 3 ? dice_between(&dice, 64, 150) : 16 * dice_between(&dice, 4, 9);
        check_paired(&dice, rows, depth, dice_between(&dice, 1, 50), scratch);
    }
    for (int trial = 0; trial < 3; trial++) {
        check_paired(&dice, 47, 1100, 170, scratch);        /* Blocks beside and below each other. */
        check_paired(&dice, 12, 64, 1300, scratch);         /* The most panels in a block. */
        check_paired(&dice, 13, 40 * 512 + 1, 17, scratch); /* The last block has one step. */
    }
    check_paired(&dice, 1601, 512, 81, scratch); /* More strips than the scratch holds. */
}
#endif
