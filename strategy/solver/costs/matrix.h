/* Tables of costs, and arithmetic on them that never does the same work twice. That is what makes a model of
 * many equal layers cost about as much as one layer. */
#ifndef WEFT_STRATEGY_SOLVER_COSTS_MATRIX_H
#define WEFT_STRATEGY_SOLVER_COSTS_MATRIX_H

#include "core/integer.h"
#include "core/table.h"
#include "strategy/solver/budget.h"
#include "strategy/solver/costs/min_plus.h"

/* Its entries never change. */
typedef struct Matrix {
    int rows;
    int columns;
    struct Matrix *transposed; /* Once someone has asked for it. */
    int64_t entries[];
} Matrix;

/* Owns matrices, and remembers how each was made. It must not move. */
typedef struct {
    Arena arena;
    Table known;
    int64_t bytes; /* Roughly what the arena holds. */
    Budget *budget;
    const MinPlus *kernels;
} Algebra;

static inline int64_t add_costs(int64_t a, int64_t b) {
    return smaller(a + b, BARRED);
}

static inline const int64_t *matrix_row(const Matrix *matrix, int row) {
    return matrix->entries + (int64_t)row * matrix->columns;
}

static inline int64_t matrix_size(const Matrix *matrix) {
    return (int64_t)matrix->rows * matrix->columns;
}

static inline int64_t costs_least(const int64_t *costs, int count) {
    int64_t least = INT64_MAX;
    for (int index = 0; index < count; index++) {
        least = smaller(least, costs[index]);
    }
    return least;
}

/* The index of the first of the least costs. */
int costs_cheapest(const int64_t *costs, int count);

/* Takes the least cost from all that are not barred, and returns it. */
int64_t costs_normalise(int64_t *costs, int count);

/* Adds `more`, each of which counts as `ceiling` at most. */
void costs_add(int64_t *costs, const int64_t *more, int count, int64_t ceiling);

/* The algebra ends with `owner`. */
Algebra *algebra_create(Arena *owner, Budget *budget);

/* Frees every matrix. */
void algebra_clear(Algebra *algebra);

/* The place for the result of an operation on two things and some data, which holds NULL the first time. The
 * operation is known by the address of its name. The place is valid until the next call on the algebra. */
void **algebra_recall(Algebra *algebra, const char *operation, const void *first, const void *second,
                      const void *data, size_t size);

/* Zeroed, for the caller to fill. */
Matrix *matrix_create(Algebra *algebra, int rows, int columns);

/* The first matrix with these entries that was passed here. */
Matrix *matrix_intern(Algebra *algebra, Matrix *matrix);

Matrix *matrix_transpose(Algebra *algebra, Matrix *matrix);
Matrix *matrix_select_rows(Algebra *algebra, const Matrix *matrix, const int *rows, int count);
Matrix *matrix_add(Algebra *algebra, const Matrix *a, const Matrix *b);

/* least[j] is the least weights[i] + matrix[i][j]. */
void matrix_fold(Algebra *algebra, const Matrix *matrix, const int64_t *weights, int64_t *least);

/* Entry [i][j] is the least left[k][i] + weights[k] + right[k][j]. */
Matrix *matrix_bridge(Algebra *algebra, const Matrix *left, const int64_t *weights, const Matrix *right);

#endif
