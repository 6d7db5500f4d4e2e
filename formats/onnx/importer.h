/* One import under way: the names in scope, and the walk over a graph's nodes. */
#ifndef WEFT_FORMATS_ONNX_IMPORTER_H
#define WEFT_FORMATS_ONNX_IMPORTER_H

#include "formats/onnx/contents.h"

enum {
    MAX_LOWERED_NODES = 1 << 20, /* Counted after loops are unrolled and functions are inlined. */
    MAX_SCOPE_DEPTH = 32,
};

typedef LIST(Value *) Sequence;

/* What a name stands for: one of the two, or neither if an optional input is left out. */
typedef struct {
    Value *tensor;
    const Sequence *sequence;
} Datum;

typedef struct Scope {
    Table data;
    const struct Scope *outer; /* Whose names are visible too. A function's body has none. */
    const Onnx__Node *call;    /* With `function`: where attributes that refer to the caller's are found. */
    const Onnx__Function *function;
    const char *prefix; /* Of the names of its nodes and tensors. */
    const char *module; /* For nodes that name none themselves. */
    int opset;
    int depth;
} Scope;

typedef struct {
    const Model *model; /* Whose nodes are being lowered. */
    const ImportOptions *options;
    Imported *imported;
    Graph *graph;
    const Scope *root;  /* Has the weights. */
    double batch_ratio; /* By how much the batch will grow once the graph is built. */
    int64_t lowered_count;
    bool located;        /* The error names its node already. */
    Table node_names;    /* How often each was taken. */
    Table updates;       /* For a buffer, its place among the graph's updates. */
    Table buffer_values; /* The names of what the model writes into its buffers, which passes no gradient. */
    bool *stop_matched;  /* For each of the options' `stop_gradient` globs. */
} Importer;

/* Each refuses a name that is taken or unknown. The empty name stands for nothing. */
void scope_define(Importer *importer, Scope *scope, const char *name, Datum datum);
Datum scope_find(Importer *importer, const Scope *scope, const char *name);

/* NULL if the name is unknown. */
const Datum *scope_lookup(const Scope *scope, const char *name);

void import_nodes(Importer *importer, Scope *scope, Onnx__Node *const *nodes, size_t count);

/* The value, cut off from the gradient if it goes into a buffer, or a `stop_gradient` glob matches its name
 * or its origin. */
Value *import_stop_gradient(Importer *importer, Value *value, const char *name, const Origin *origin);

/* What a training step writes into the buffer, which starts as the buffer itself. */
Update *import_update(Importer *importer, Value *buffer);

/* A constant with the stored elements, widened and aligned. */
Value *import_constant(Graph *graph, const Initial *initial);

/* The graph for `batch` samples, where inputs now have `baked`. It fails unless samples are provably
 * independent but for batch norms and reductions to a loss. */
Graph *graph_rebatch(Graph *graph, int64_t baked, int64_t batch);

#endif
