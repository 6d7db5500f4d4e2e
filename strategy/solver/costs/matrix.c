#include "strategy/solver/costs/matrix.h"

#include <string.h>
#include <xxhash.h>

enum { BYTES_PER_RECORD = 160 }; /* A key, and its share of the hash table. */

int costs_cheapest(const int64_t *costs, int count) {
    int64_t least = costs_least(costs, count);
    int index = 0;
    while (costs[index] > least) {
        index++;
    }
    return index;
}

int64_t costs_normalise(int64_t *costs, int count) {
    int64_t least = costs_least(costs, count);
    for (int index = 0; index < count; index++) {
        costs[index] -= costs[index] < BARRED ? least : 0;
    }
    return least;
}

void costs_add(int64_t *costs, const int64_t *more, int count, int64_t ceiling) {
    for (int index = 0; index < count; index++) {
        costs[index] = add_costs(costs[index], smaller(more[index], ceiling));
    }
}

void algebra_clear(Algebra *algebra) {
    arena_release(&algebra->arena);
    algebra->known = (Table){.arena = &algebra->arena};
    algebra->bytes = 0;
}

static void release(void *algebra) {
    algebra_clear(algebra);
}

Algebra *algebra_create(Arena *owner, Budget *budget) {
    Algebra *algebra = ARENA_NEW(owner, Algebra);
    *algebra =
        (Algebra){.known = {.arena = &algebra->arena}, .budget = budget, .kernels = CHOOSE_VARIANT(min_plus)};
    arena_defer(owner, release, algebra);
    return algebra;
}

void **algebra_recall(Algebra *algebra, const char *operation, const void *first, const void *second,
                      const void *data, size_t size) {
    XXH128_hash_t digest = XXH3_128bits(data, size);
    uint64_t key[] = {(uintptr_t)operation, (uintptr_t)first, (uintptr_t)second, digest.low64, digest.high64};
    void **place = table_slot(&algebra->known, key, sizeof key);
    algebra->bytes += *place ? 0 : BYTES_PER_RECORD;
    algebra->budget->spent += WORK_PER_LOOKUP + (int64_t)(size / sizeof(int64_t));
    return place;
}

Matrix *matrix_create(Algebra *algebra, int rows, int columns) {
    int64_t size = (int64_t)rows * columns;
    size_t bytes = sizeof(Matrix) + (size_t)size * sizeof(int64_t);
    Matrix *matrix = arena_allocate(&algebra->arena, bytes);
    matrix->rows = rows;
    matrix->columns = columns;
    algebra->bytes += (int64_t)bytes;
    algebra->budget->spent += WORK_PER_VISIT + 3 * size; /* Fresh memory is slow to touch. */
    return matrix;
}

Matrix *matrix_intern(Algebra *algebra, Matrix *matrix) {
    static const char operation[] = "intern";
    matrix->transposed = NULL;
    size_t bytes = sizeof(Matrix) + (size_t)matrix_size(matrix) * sizeof(int64_t);
    void **place = algebra_recall(algebra, operation, NULL, NULL, matrix, bytes);
    *place = *place ? *place : matrix;
    return *place;
}

Matrix *matrix_transpose(Algebra *algebra, Matrix *matrix) {
    if (matrix->transposed) {
        return matrix->transposed;
    }
    Matrix *result = matrix_create(algebra, matrix->columns, matrix->rows);
    for (int row = 0; row < matrix->rows; row++) {
        for (int64_t column = 0; column < matrix->columns; column++) {
            result->entries[column * matrix->rows + row] = matrix_row(matrix, row)[column];
        }
    }
    result->transposed = matrix;
    matrix->transposed = result;
    return result;
}

Matrix *matrix_select_rows(Algebra *algebra, const Matrix *matrix, const int *rows, int count) {
    static const char operation[] = "select";
    size_t size = (size_t)count * sizeof *rows;
    Matrix *result = *algebra_recall(algebra, operation, matrix, NULL, rows, size);
    if (result) {
        return result;
    }
    result = matrix_create(algebra, count, matrix->columns);
    for (int64_t row = 0; row < count; row++) {
        memcpy(result->entries + row * matrix->columns, matrix_row(matrix, rows[row]),
               (size_t)matrix->columns * sizeof(int64_t));
    }
    result = matrix_intern(algebra, result);
    *algebra_recall(algebra, operation, matrix, NULL, rows, size) = result;
    return result;
}

Matrix *matrix_add(Algebra *algebra, const Matrix *a, const Matrix *b) {
    static const char operation[] = "add";
    void **place = algebra_recall(algebra, operation, a, b, "", 0);
    if (!*place) {
        Matrix *sum = matrix_create(algebra, a->rows, a->columns);
        for (int64_t index = 0; index < matrix_size(sum); index++) {
            sum->entries[index] = add_costs(a->entries[index], b->entries[index]);
        }
        *place = sum;
    }
    return *place;
}

void matrix_fold(Algebra *algebra, const Matrix *matrix, const int64_t *weights, int64_t *least) {
    algebra->kernels->fold(least, weights, matrix->entries, matrix->rows, matrix->columns);
    algebra->budget->spent += 2 * WORK_PER_VISIT + 3 * matrix->rows + matrix_size(matrix) / ENTRIES_PER_WORK;
}

Matrix *matrix_bridge(Algebra *algebra, const Matrix *left, const int64_t *weights, const Matrix *right) {
    static const char operation[] = "bridge";
    void **place =
        algebra_recall(algebra, operation, left, right, weights, (size_t)left->rows * sizeof *weights);
    if (!*place) {
        Matrix *result = matrix_create(algebra, left->columns, right->columns);
        int64_t *sums = matrix_create(algebra, 1, left->rows)->entries;
        for (int64_t row = 0; row < result->rows; row++) {
            for (int middle = 0; middle < left->rows; middle++) {
                sums[middle] = add_costs(weights[middle], matrix_row(left, middle)[row]);
            }
            matrix_fold(algebra, right, sums, result->entries + row * result->columns);
        }
        *place = result;
    }
    return *place;
}
