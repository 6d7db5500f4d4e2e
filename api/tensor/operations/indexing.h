/* Indices, as in NumPy. Slices come first and give a view. Tensors then pick from that. */
#ifndef WEFT_API_TENSOR_OPERATIONS_INDEXING_H
#define WEFT_API_TENSOR_OPERATIONS_INDEXING_H

#include "api/tensor/trace.h"

typedef struct {
    int64_t start;
    int64_t count;
    int64_t step;
} Range;

/* What indices say of a shape. */
typedef struct {
    int rank;
    Range ranges[MAX_RANK]; /* By the tensor's axis. */
    Shape shape;            /* Of the view. */
    int sources[MAX_RANK];  /* By the view's axis: the tensor's, or -1 for a new one. */
    int pick_count;
    WeftTensor *picks[MAX_RANK]; /* Each has the row-major places within so many axes of the view. */
    int pick_axes[MAX_RANK];
    int pick_spans[MAX_RANK];
    int place; /* Where the picks' dimensions go among the others. */
} Selection;

bool select_from(const Shape *shape, int count, const WeftIndex *indices, Selection *selection);
Tensor selected_view(const Tensor *tensor, const Selection *selection);

/* Whether one tensor picks along one axis of the view, and takes that axis's place. */
bool picks_rows(const Selection *selection);

/* Its operands are the tensor, then the picks. */
Builder build_selected;

/* Applies a builder to the tensor, the picks and, unless it is NULL, the value. */
WeftTensor *apply_selection(const char *name, Builder *build, WeftTensor *x, const Selection *selection,
                            WeftTensor *value);

#endif
