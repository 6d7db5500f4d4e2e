#include "ops/kernels/gemm/blas.h"

#include "core/integer.h"
#include "core/tensor.h"

#include <cblas.h>
#include <limits.h>
#include <omp.h>

/* A matrix as row-major BLAS takes it. */
typedef struct {
    enum CBLAS_TRANSPOSE transpose;
    int leading; /* 0 if BLAS cannot express the strides. */
} Storage;

static int leading_dimension(Matrix matrix, int64_t rows, int64_t columns) {
    int64_t leading = rows > 1 ? matrix.row_stride : larger(columns, 1);
    bool fits = (columns <= 1 || matrix.column_stride == 1) && leading >= columns && leading <= INT_MAX;
    return fits && rows <= INT_MAX ? (int)leading : 0;
}

static Storage storage_of(Matrix matrix, int64_t rows, int64_t columns) {
    int leading = leading_dimension(matrix, rows, columns);
    if (leading) {
        return (Storage){CblasNoTrans, leading};
    }
    return (Storage){CblasTrans, leading_dimension(matrix_transposed(matrix), columns, rows)};
}

const char *blas_library(void) {
    return openblas_get_config();
}

bool blas_accepts(const Gemm *gemm) {
    return storage_of(gemm->left, gemm->rows, gemm->depth).leading &&
           storage_of(gemm->right, gemm->depth, gemm->columns).leading &&
           storage_of(gemm->result, gemm->rows, gemm->columns).leading;
}

/* The result is one column. */
static void multiply_vector(const Gemm *gemm) {
    Storage left = storage_of(gemm->left, gemm->rows, gemm->depth);
    bool plain = left.transpose == CblasNoTrans;
    cblas_sgemv(CblasRowMajor, left.transpose, (int)(plain ? gemm->rows : gemm->depth),
                (int)(plain ? gemm->depth : gemm->rows), 1, gemm->left.data, left.leading, gemm->right.data,
                storage_of(gemm->right, gemm->depth, 1).leading, gemm->addend.data ? 1 : 0, gemm->result.data,
                storage_of(gemm->result, gemm->rows, 1).leading);
}

/* The result is row-major. */
static void multiply_matrices(const Gemm *gemm, DType dtype) {
    Storage left = storage_of(gemm->left, gemm->rows, gemm->depth);
    Storage right = storage_of(gemm->right, gemm->depth, gemm->columns);
    int leading = leading_dimension(gemm->result, gemm->rows, gemm->columns);
    if (dtype == DTYPE_F32) {
        cblas_sgemm(CblasRowMajor, left.transpose, right.transpose, (int)gemm->rows, (int)gemm->columns,
                    (int)gemm->depth, 1, gemm->left.data, left.leading, gemm->right.data, right.leading,
                    gemm->addend.data ? 1 : 0, gemm->result.data, leading);
    } else {
        cblas_dgemm(CblasRowMajor, left.transpose, right.transpose, (int)gemm->rows, (int)gemm->columns,
                    (int)gemm->depth, 1, (void *)gemm->left.data, left.leading, (void *)gemm->right.data,
                    right.leading, gemm->addend.data ? 1 : 0, (void *)gemm->result.data, leading);
    }
}

/* BLAS adds only to what the result holds. */
static void copy_addend(const Gemm *gemm) {
    const Shape shape = SHAPE(gemm->rows, gemm->columns);
    const Matrix to = gemm->result;
    const Matrix from = gemm->addend;
    tensor_copy(&(Tensor){.data = to.data,
                          .dtype = DTYPE_F32,
                          .shape = shape,
                          .strides = {to.row_stride, to.column_stride}},
                &(Tensor){.data = from.data,
                          .dtype = DTYPE_F32,
                          .shape = shape,
                          .strides = {from.row_stride, from.column_stride}});
}

/* Some releases of sgemv scale the old result by 0 instead of overwriting it, which keeps a NaN. */
static void clear_column(const Gemm *gemm) {
    for (int64_t row = 0; row < gemm->rows && !gemm->addend.data; row++) {
        *matrix_from(gemm->result, row, 0).data = 0;
    }
}

void blas_run(const Gemm *gemm, DType dtype) {
    int threads = omp_get_max_threads();
    omp_set_num_threads(1); /* Where OpenBLAS is built on OpenMP, it reads this on every call. */
    if (openblas_get_parallel() == OPENBLAS_THREAD && openblas_get_num_threads() != 1) {
        openblas_set_num_threads(1);
    }
    if (gemm->addend.data && gemm->addend.data != gemm->result.data) {
        copy_addend(gemm);
    }
    Gemm transposed = gemm_transposed(gemm);
    if (dtype == DTYPE_F32 && (gemm->rows == 1 || gemm->columns == 1)) {
        const Gemm *upright = gemm->columns == 1 ? gemm : &transposed;
        clear_column(upright);
        multiply_vector(upright);
    } else {
        multiply_matrices(leading_dimension(gemm->result, gemm->rows, gemm->columns) ? gemm : &transposed,
                          dtype);
    }
    omp_set_num_threads(threads);
}
