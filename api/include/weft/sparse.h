/* Sparse tensors. They pass through functions and transforms, and weft_matmul multiplies one with a dense
 * tensor. Duplicate indices add. An index that is negative or too large is an error, as soon as it is known.
 */
#ifndef WEFT_SPARSE_H
#define WEFT_SPARSE_H

#include "weft/tensor.h"

typedef enum { WEFT_DENSE, WEFT_ROW_SPARSE, WEFT_COO } WeftFormat;

/* Indices [count] into the first axis, and values [count, the shape's other dimensions...]. */
WEFT_API WeftTensor *weft_row_sparse(WeftTensor *indices, WeftTensor *values, WeftShape shape);

/* Indices [batch..., count, D] and values [batch..., count], for the shape [batch..., D dimensions]. */
WEFT_API WeftTensor *weft_coo(WeftTensor *indices, WeftTensor *values, WeftShape shape);

/* Of a tensor that has elements: the rows or elements that are not zero. Batches with fewer than the fullest
 * are filled up with zeros at index 0. */
WEFT_API WeftTensor *weft_to_row_sparse(WeftTensor *x);
WEFT_API WeftTensor *weft_to_coo(WeftTensor *x, int batch_rank);

WEFT_API WeftTensor *weft_to_dense(WeftTensor *x);

WEFT_API WeftFormat weft_format(const WeftTensor *x);

/* Both last as long as x. */
WEFT_API WeftTensor *weft_sparse_indices(WeftTensor *x);
WEFT_API WeftTensor *weft_sparse_values(WeftTensor *x);

#endif
