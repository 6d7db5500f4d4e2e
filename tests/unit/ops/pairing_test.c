/* The rounding errors of the paired product, against sums in f64. */
#include "ops/kernels/gemm/paired.h"
#include "tests/support/test.h"
#include "tests/support/values.h"

#include <float.h>
#include <math.h>

#if defined(__x86_64__)
enum { ROWS = 43, DEPTH = 380, COLUMNS = 50 };

typedef struct {
    float left[ROWS][DEPTH];
    float right[DEPTH][COLUMNS];
    float paired[ROWS][COLUMNS];
    float plain[ROWS][COLUMNS];
} Product;

static float draw(Dice *dice) {
    return (float)(dice_real(dice) + dice_real(dice) + dice_real(dice) - 1.5);
}

/* NULL on a processor that cannot run it. */
static Product *dense_product(Dice *dice) {
    Product *product = ARENA_ARRAY(test_arena, Product, 1);
    for (int step = 0; step < DEPTH; step++) {
        for (int row = 0; row < ROWS; row++) {
            product->left[row][step] = draw(dice);
        }
        for (int column = 0; column < COLUMNS; column++) {
            product->right[step][column] = draw(dice);
        }
    }
    return instruction_set() >= INSTRUCTIONS_AVX2 ? product : NULL;
}

/* Says whether the product seemed to pair. */
static bool multiply(Product *product) {
    void *scratch = zero_tensor(DTYPE_U8, SHAPE(GEMM_SCRATCH_BYTES)).data;
    Gemm gemm = {.rows = ROWS,
                 .columns = COLUMNS,
                 .depth = DEPTH,
                 .left = {(float *)product->left, DEPTH, 1},
                 .right = {(float *)product->right, COLUMNS, 1},
                 .result = {(float *)product->paired, COLUMNS, 1}};
    paired_gemm.run(&gemm, scratch);
    gemm.result.data = (float *)product->plain;
    packed_gemm_avx2.run(&gemm, scratch);
    return seems_to_pair(&gemm, scratch);
}

/* In units of 2^-24 times the sum of the terms' magnitudes. */
typedef struct {
    double paired; /* Root mean squares. */
    double plain;
    double worst; /* Of the paired product. */
    int unlike;   /* How many of the two products' elements differ. */
} Errors;

static Errors errors_of(Product *product) {
    multiply(product);
    Errors errors = {0};
    for (int index = 0; index < ROWS * COLUMNS; index++) {
        const int row = index / COLUMNS;
        const int column = index % COLUMNS;
        double sum = 0;
        double unit = DBL_MIN;
        for (int step = 0; step < DEPTH; step++) {
            const double term = (double)product->left[row][step] * product->right[step][column];
            sum += term;
            unit += fabs(term) * 0x1p-24;
        }
        const double error = fabs(product->paired[row][column] - sum) / unit;
        errors.worst = isnan(error) ? INFINITY : fmax(errors.worst, error);
        errors.paired = hypot(errors.paired, error / sqrt(ROWS * COLUMNS));
        errors.plain = hypot(errors.plain, (product->plain[row][column] - sum) / unit / sqrt(ROWS * COLUMNS));
        errors.unlike += product->paired[row][column] != product->plain[row][column];
    }
    return errors;
}

typedef enum { AS_DRAWN, RECTIFIED, OFFSET, HEAVY_TAILED, ROWS_OF_ALL_SIZES, KIND_COUNT } Kind;

static float element_of(Kind kind, Dice *dice, int row) {
    const float x = draw(dice);
    return kind == RECTIFIED           ? fmaxf(x, 0)
           : kind == OFFSET            ? x + 100
           : kind == HEAVY_TAILED      ? x * draw(dice)
           : kind == ROWS_OF_ALL_SIZES ? ldexpf(x, 2 * row - ROWS)
                                       : x;
}

TEST(pairing, usual_data_is_paired_and_about_as_accurate) {
    Dice dice = {1};
    Product *product = dense_product(&dice);
    for (Kind kind = AS_DRAWN; product && kind < KIND_COUNT; kind++) {
        for (int index = 0; index < ROWS * DEPTH; index++) {
            product->left[index / DEPTH][index % DEPTH] = element_of(kind, &dice, index / DEPTH);
        }
        const Errors errors = errors_of(product);
        CHECK_THAT(errors.unlike > ROWS * COLUMNS / 2, "kind %d: only %d were paired", kind, errors.unlike);
        CHECK_THAT(errors.paired < 1.5 * errors.plain, "kind %d: %g against %g", kind, errors.paired,
                   errors.plain);
    }
}

/* As with features in unlike units, whose weights make up for that. Some lines stay as they are. */
static void scale_step(Product *product, int step, float factor) {
    for (int row = 0; row < ROWS / 3; row++) {
        product->left[row][step] *= factor;
    }
    for (int column = COLUMNS / 2; column < COLUMNS; column++) {
        product->right[step][column] /= factor;
    }
}

TEST(pairing, unevenly_scaled_terms_keep_their_accuracy) {
    Dice dice = {2};
    for (int trial = 0; trial < 60; trial++) {
        Product *product = dense_product(&dice);
        const double octaves = pow(1.07, trial);
        const double share = (const double[]){1, 0.5, 0.1, 0.01}[trial % 4];
        for (int step = 0; product && step < DEPTH; step++) {
            scale_step(product, step,
                       dice_chance(&dice, share) ? (float)exp2(octaves * dice_real(&dice)) : 1);
        }
        const double worst = product ? errors_of(product).worst : 0;
        CHECK_THAT(worst < 64, "trial %d: %g", trial, worst); /* A plain sum's bound is its depth. */
    }
}

TEST(pairing, sparse_lines_give_exact_zeros_and_copies) {
    Dice dice = {3};
    Product *product = dense_product(&dice);
    if (!product) {
        return;
    }
    for (int step = 0; step < DEPTH; step++) {
        product->left[0][step] = 0;
        product->left[7][step] = step == 100;
        product->left[12][step] *= step < DEPTH / 2;
        product->right[step][20] *= step >= DEPTH / 2;
    }
    CHECK(errors_of(product).unlike > 0);
    CHECK(product->paired[12][20] == 0);
    for (int column = 0; column < COLUMNS; column++) {
        CHECK(product->paired[0][column] == 0 && product->paired[7][column] == product->right[100][column]);
    }
}

TEST(pairing, only_a_sparse_matrix_times_another_is_left_out) {
    Dice dice = {6};
    Product *product = dense_product(&dice);
    if (product) {
        for (int index = 0; index < ROWS * DEPTH; index++) {
            product->left[index / DEPTH][index % DEPTH] = element_of(RECTIFIED, &dice, 0);
        }
        CHECK(multiply(product));
        for (int index = 0; index < DEPTH * COLUMNS; index++) {
            product->right[index / COLUMNS][index % COLUMNS] = element_of(RECTIFIED, &dice, 0);
        }
        CHECK(!multiply(product));
    }
}

TEST(pairing, extreme_values_neither_overflow_nor_vanish) {
    Dice dice = {4};
    Product *product = dense_product(&dice);
    if (!product) {
        return;
    }
    for (int step = 0; step < DEPTH; step++) {
        product->left[0][step] *= 1e30F;
        product->left[5][step] *= 1e-25F;
        product->left[10][step] *= 1e-14F;
        product->right[step][40] *= 1e-6F;
    }
    product->left[10][200] = 0;
    product->left[10][201] = 1e30F;
    product->left[35][3] = -FLT_MAX / 4;
    const Errors errors = errors_of(product);
    CHECK_THAT(errors.unlike > 0 && errors.worst < 64, "%d unlike, %g", errors.unlike, errors.worst);
}

TEST(pairing, what_is_not_finite_stays_in_its_line) {
    Dice dice = {5};
    Product *product = dense_product(&dice);
    if (!product) {
        return;
    }
    product->left[1][0] = NAN;
    product->left[9][DEPTH - 1] = INFINITY;
    product->left[33][18] = -INFINITY;
    product->right[77][35] = INFINITY;
    multiply(product);
    const Shape shape = SHAPE(ROWS, COLUMNS);
    const Tensor paired = tensor_dense(product->paired, DTYPE_F32, shape);
    const Tensor plain = tensor_dense(product->plain, DTYPE_F32, shape);
    const double distance = tensor_distance(&paired, &plain, 1);
    CHECK_THAT(distance > 0 && distance < 1e-5, "%g", distance);
}
#endif
