/* Turning operations on public tensors into a graph. An operation is written once, as a builder: it adds to
 * the thread's trace if an operand is traced, and otherwise to a small graph that runs at once. */
#ifndef WEFT_API_TENSOR_TRACE_H
#define WEFT_API_TENSOR_TRACE_H

#include "api/tensor/handle.h"

/* A tensor with elements that a placeholder stands for. */
typedef struct {
    Value *value;
    WeftTensor *tensor;
} Capture;

typedef LIST(Capture) Captures;

/* What the parameters are within one transform, or outside them all. */
typedef struct Frame {
    struct Frame *outer;
    Table by_name;
    LIST(Capture) parameters; /* In the order of their first use. */
} Frame;

typedef struct {
    Origin *origin;
    int user_node;
    const int *ranks; /* Of its inputs, when it was given. */
    int count;
    const Shape *blocks;
} Sharding;

typedef struct Trace {
    Graph *graph;
    struct Trace *outer;
    int64_t number;
    bool is_model; /* Parameters become variables, and the graph outlasts the tensors. */
    bool training;
    Frame root;
    Frame *frame;
    Captures captures;
    LIST(Sharding) shardings;
} Trace;

/* This thread's, or NULL. */
Trace *trace_current(void);

/* The trace becomes this thread's until it ends. */
void trace_begin(Trace *trace, Graph *graph);
void trace_end(Trace *trace);

/* A graph whose failures are not yet the thread's: see fail_call. */
Graph *scratch_graph(Arena *arena);

/* The tensor as a value of the trace. The poison, with the graph's error set, if it cannot be. */
Value *trace_value(Trace *trace, WeftTensor *x);

/* A traced tensor, or NULL with the graph's failure as the thread's. */
WeftTensor *trace_tensor(Trace *trace, const char *operation, Value *value);

/* A trace reads the tensors that it has met only once it runs. This gives it copies of those that are about
 * to change. */
bool trace_preserve(const Tensor *written);

/* A new value that equals x, and that nothing folds away. */
Value *trace_stand_in(Trace *trace, Value *x);

typedef Value *Builder(Graph *graph, Value *const *operands, const void *attributes);

typedef struct {
    const char *name;
    Builder *build;
    const void *attributes;
} Operation;

WeftTensor *operation_apply(const Operation *operation, int count, WeftTensor *const *operands);
#define APPLY(name, build, attributes, ...) \
    operation_apply(&(Operation){(name), (build), (attributes)}, WEFT_ARRAY(WeftTensor *, __VA_ARGS__))

/* "block.dense.", or "" outside all modules. */
const char *module_prefix(void);
void module_set_prefix(const char *prefix);

#endif
