/* A model, from an ONNX file or an inline graph, and the one importer that lowers it to a Graph. */
#ifndef WEFT_FORMATS_ONNX_MODEL_H
#define WEFT_FORMATS_ONNX_MODEL_H

#include "core/graph.h"
#include "formats/document.h"

/* Lives in the arena that opened it, with its mapped files. That arena must outlive the imported graphs. */
typedef struct Model Model;

/* Reads no weights: they stay in the mapped files. External data must lie in the model's folder. */
Model *model_open(Arena *arena, const char *path, Error *error);

/* From the mapping with `inputs`, `params`, `nodes` and `outputs`. */
Model *model_from_document(Arena *arena, const Entry *entry, Error *error);

bool model_is_inline(const Model *model);

/* Whether the exporter folded parameters into constants, so that training needs `trainable`. */
bool model_is_folded(const Model *model);

/* An input as the model declares it. Parameters that are listed as inputs are not among them. */
typedef struct {
    const char *name;
    DType dtype;                   /* In the graph, where f16 and bf16 are widened to f32. */
    Shape shape;                   /* -1 for a dimension that is not a number. */
    const char *symbols[MAX_RANK]; /* Such a dimension's name or expression ("2*d"), if it has one. */
} ModelInput;

int model_input_count(const Model *model);
const ModelInput *model_input(const Model *model, int index);

typedef enum {
    IMPORT_AS_WRITTEN, /* Each node does what its attributes say, and no buffer is updated. */
    IMPORT_TRAINING, /* Dropout is on. Batch norms use the batch's statistics and update the running ones. */
    IMPORT_EVALUATION, /* Dropout is off, and batch norms use their running statistics. */
} ImportMode;

typedef struct {
    const char *name;
    int64_t extent;
} DimensionBinding;

/* What the data says of an input. Its shape settles symbolic dimensions. Its first extent may differ from a
 * declared number if the importer can prove that the graph treats that axis as the batch. */
typedef struct {
    const char *name; /* A name that is no input of the model is ignored. */
    Shape shape;
    const Tensor
        *constant; /* Optional: the input is this constant, not a variable. `shape` is then unused. */
} InputBinding;

typedef struct {
    int count;
    const char *const *patterns;
} Globs;

/* Adds a model's parameters, nodes and outputs to the graph. */
typedef void ModelBuilder(Graph *graph, Value *const *inputs, ImportMode mode, void *context);

/* A model that code builds anew for each import. It counts as inline. The inputs are copied, but not their
 * text. */
Model *model_from_builder(Arena *arena, const ModelInput *inputs, int count, ModelBuilder *build,
                          void *context);

/* Fills `tensor`, whose memory must last as long as the graphs, and returns true if there is one of the name.
 */
typedef bool WeightLookup(const char *name, Tensor *tensor, void *context);

/* All zeros is a valid choice. */
typedef struct {
    ImportMode mode;
    bool frozen_statistics; /* In training, batch norms still use the running statistics, and leave them. */
    int dimension_count;
    const DimensionBinding *dimensions;
    int input_count;
    const InputBinding *inputs;
    int64_t batch;       /* Unless 0, the first extent of every input that `inputs` leaves out. */
    Globs trainable;     /* If there are any, exactly these tensors are trained. */
    Globs frozen;        /* These are not. */
    Globs stop_gradient; /* By node name, module path or tensor name: no gradient flows back through them. */
    WeightLookup *find_weight; /* Optional. What it finds replaces the model's own value. */
    void *weight_context;
} ImportOptions;

/* Another name for the tensor `name`, as tied weights have. */
typedef struct {
    const char *alias;
    const char *name;
} Alias;

typedef struct {
    Graph *graph;
    int64_t trainable_tensors;
    int64_t trainable_elements;
    int64_t frozen_tensors;
    int64_t frozen_elements;
    int64_t dropouts; /* Those that training turns on, whatever the mode. */
    int64_t replaced; /* How many tensors `find_weight` supplied. */
    LIST(Alias) aliases;
} Imported;

/* Builds a new graph in `arena`, which reports to `error` from then on. Its variables are the inputs, all the
 * parameters (used or not) and the buffers, in the same order and with the same names in every mode, but for
 * the random key. Its outputs are the model's. Each import has its own Variables and Origins. */
bool model_import(const Model *model, const ImportOptions *options, Arena *arena, Imported *imported,
                  Error *error);

/* Writes the model's file again with the weights that `find_weight` has, in the file's own types. The file
 * appears whole or not at all. Past 2 GB the weights go into `path`.data. */
bool model_save(const Model *model, const char *path, WeightLookup *find_weight, void *context, Error *error);

#endif
