/* What an operator is, for those who define one and for those who run one. */
#ifndef WEFT_OPS_OP_H
#define WEFT_OPS_OP_H

#include "core/graph.h"
#include "core/region.h"

/* One run of a node's kernel, on whole tensors or on one rank's blocks of them. Any may be strided or empty.
 * Extents come from these tensors: the node's own shapes and factors are the whole problem's. */
typedef struct {
    const Node *node;
    Tensor operands[MAX_OPERANDS];
    Tensor results[MAX_RESULTS];
    /* Where each block starts in its whole tensor. Good for dimensions with an indexed factor. */
    int64_t operand_starts[MAX_OPERANDS][MAX_RANK];
    int64_t result_starts[MAX_RESULTS][MAX_RANK];
    /* One more operand follows the node's, and is added to the result. It has the result's shape, and may be
     * its very elements. Only for a fast kernel that takes addends. */
    bool adds;
    const Region *region; /* Of the first result, for an op that is `positional`. */
    void *scratch;        /* For a fast kernel: what it asked for, aligned to 64 bytes and not zeroed. */
    int threads;          /* How many OpenMP threads the kernel may use. */
    Error *error;         /* For bad data, such as an index out of range. The kernel still finishes. */
} Call;

/* Writes every element of every result, the reduction's identity where there is nothing to reduce. Allocates
 * nothing, and gives the same bits for the same call. */
typedef void Kernel(const Call *call);

/* A tuned kernel, whose test oracle is the op's reference kernel. */
typedef struct {
    /* Optional. The order of axes, outermost first, in which a result is best stored, given the operands'
     * shapes and strides and the results' shapes. Returns false to leave it to the caller. */
    bool (*result_order)(const Call *call, int result, int *order);
    /* Optional. An order in which an operand had better be copied first, or false if it will do as it is. */
    bool (*operand_order)(const Call *call, int operand, int *order);
    /* The scratch bytes for a call that is complete but for data and scratch, or -1 to decline it. */
    int64_t (*scratch_bytes)(const Call *call);
    Kernel *run;
    /* Optional, where that is not the rule's count: the arithmetic that a large matrix product would do in
     * the time of the call, on one thread. */
    double (*flops)(const Call *call);
    /* Optional. Whether it would run this f32 call, which has an addend, about as fast as one without. */
    bool (*takes_addend)(const Call *call);
} FastKernel;

/* Builds the gradients of a node's operands from the cotangents of its results. */
typedef struct {
    const Node *node;
    Value *cotangents[MAX_RESULTS]; /* NULL stands for zeros, and at least one is set. */
    bool wanted[MAX_OPERANDS];
    Value *gradients[MAX_OPERANDS]; /* To fill where wanted, in the operand's shape. NULL stands for zeros. */
} Pullback;

/* Builds a node again for `size` items at once. A batched operand, and every result, has them on a first
 * axis. */
typedef struct {
    const Node *node;
    int64_t size;
    Value *operands[MAX_OPERANDS];
    bool batched[MAX_OPERANDS]; /* At least one is. */
    Value *results[MAX_RESULTS];
} Batching;

struct Op {
    const char *name;
    /* NULL if no gradient flows through, or, in a composite, if its decomposition is to be differentiated. */
    void (*gradient)(Graph *graph, Pullback *pullback);
    /* A composite: builds the node's results from simpler nodes on `operands`, in any graph. */
    void (*decompose)(Graph *graph, const Node *node, Value *const *operands, Value **results);
    /* Only for an op whose kernel does not read its axes from the rule, so that a free factor cannot be
     * added. */
    void (*batch)(Graph *graph, Batching *batching);
    /* The plain kernel, for every type. A composite has none. */
    Kernel *reference;
    /* A composite that has one runs whole in f32 unless an inner factor is cut, so it must accept all such
     * calls. */
    const FastKernel *fast;
    /* Optional. Gives the result as a view of operand 0, reading no data, or false if these strides forbid
     * it. */
    bool (*view)(const Call *call, Tensor *view);
    bool positional; /* An element depends on its place in the whole tensor. */
    bool in_place;   /* The result may be the very memory of operand 0, which is then updated, not copied. */
};

typedef struct {
    const Op *op;
    const Rule *rule;
    Value *operands[MAX_OPERANDS];
    DType dtypes[MAX_RESULTS];
    const Shape *shape;     /* Of the one result, where the rule does not give it. */
    const void *attributes; /* Copied. Its bytes must say all: no pointer to anything that varies. */
    size_t attributes_size;
} NodeSpec;

/* Adds a node and returns its results. A small one on constants is computed at once and gives constants. */
Value *const *op_apply(Graph *graph, const NodeSpec *spec) __attribute__((returns_nonnull));

/* The call of a node on whole tensors. Its results have their types and shapes, and no memory yet. */
Call op_whole_call(const Node *node, const Tensor *operands, Error *error);

/* The reference kernel of an op whose `view` never fails. */
void op_copy_view(const Call *call);

/* A view of an operand or result with one axis for each factor, of stride 0 and extent `extents[factor]`
 * where the tensor lacks the factor. Factors of extent 1 are left out, and at most MAX_RANK may remain. */
Tensor op_factor_view(const Tensor *tensor, const Mapping *mapping, const int64_t *extents, int factor_count);

/* Calls `fold` for each element of the one result, with the parts of the operands that are reduced into it.
 */
typedef void Fold(const Call *call, const Tensor *parts, const Tensor *element);
void op_fold(const Call *call, Fold *fold);

/* Whether the axis, or each of the axes, is one of the value's. If not, the graph's error says so. */
bool op_check_axis(Graph *graph, const Value *x, int axis);
bool op_check_axes(Graph *graph, const Value *x, Axes axes);

/* Each factor's extent in this call, from the dimensions that have no window. */
void op_factor_extents(const Call *call, int64_t *extents);

#endif
