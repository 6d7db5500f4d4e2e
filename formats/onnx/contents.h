/* What an open Model holds, and the steps that open one. */
#ifndef WEFT_FORMATS_ONNX_CONTENTS_H
#define WEFT_FORMATS_ONNX_CONTENTS_H

#include "formats/onnx/file/proto.h"
#include "formats/onnx/model.h"

enum { INLINE_OPSET = 20, NEWEST_OPSET = 24 };

typedef enum {
    WEIGHT_PARAMETER,
    WEIGHT_BUFFER,
    WEIGHT_CONSTANT,
    WEIGHT_FOLDED, /* A constant that an exporter may have made from a parameter. `trainable` may name it. */
} WeightKind;

/* A named tensor that belongs to the model. */
typedef struct {
    const char *name;
    DType dtype; /* Widened. */
    Shape shape;
    Initial initial;
    WeightKind kind;
    LIST(const char *) aliases;
} Weight;

/* How the graph's nodes use a tensor, as bits. */
typedef enum {
    USE_STATIC = 1 << 0,      /* A shape, an axis or the like is computed from it. */
    USE_STATISTIC = 1 << 1,   /* A batch norm's running mean or variance. */
    USE_MULTIPLIER = 1 << 2,  /* A norm's scale or variance, for which 1 is neutral. */
    USE_INPUT_MAJOR = 1 << 3, /* A matrix of [inputs, outputs], which is the reverse of PyTorch's order. */
} Use;

/* A file that an inline graph calls. Calls with the same file and prefix share its weights. */
typedef struct {
    const Model *model;
    const char *prefix; /* Of its weights' names in the caller. */
} Callee;

struct Model {
    Arena *arena;
    const char *place;  /* The file's path, or where the inline graph starts. */
    MappedFile file;    /* Has no data for an inline graph. */
    Onnx__Model *proto; /* NULL for a model that `build` makes. */
    ModelBuilder *build;
    void *build_context;
    int opset;
    LIST(ModelInput) inputs;
    LIST(Weight *) weights;
    const char *folded; /* A sign that the exporter folded parameters away, or NULL. */
    Table weights_by_name;
    Table operators;  /* By name. */
    Table functions;  /* By domain, name and overload. */
    Table tensors;    /* An Initial for each tensor's message. */
    Table places;     /* For each inline node's message. */
    Table uses;       /* By tensor name. */
    Table data_files; /* By location. */
    Table callees;    /* For each Call node's message. */
    Table callees_by_file;
};

Model *model_create(Arena *arena, const char *place);

/* Checks that every operator is supported, finds every tensor's data, and notes how tensors are used. */
bool model_survey(Model *model, Error *error);

unsigned model_uses(const Model *model, const char *name);
const char *model_node_place(const Model *model, const Onnx__Node *node);
const Initial *model_tensor(const Model *model, const Onnx__Tensor *proto);
const Onnx__Function *model_function(const Model *model, const Onnx__Node *call);

/* NULL and an error if the name is taken. */
Weight *model_add_weight(Model *model, const Weight *weight, Error *error);

/* Opens the file that an inline Call node names, relative to the node's document. */
bool model_add_callee(Model *model, const Entry *entry, const Onnx__Node *call, Error *error);

/* Looks for the weight under each of its names. A tensor of another shape is an error. `find` may be NULL. */
bool weight_find(const Weight *weight, WeightLookup *find, void *context, Tensor *tensor, Error *error);

/* Maps a tensor's external data. If its file is missing, the tensor is absent. */
bool model_map_external(Model *model, const Onnx__Tensor *proto, Initial *initial, Error *error);

/* Fills `shapes` with each input's shape, from the declared one and the options. `batch` gets the first
 * extent that the caller wants instead of a declared number, or 0. */
bool model_settle_inputs(const Model *model, const ImportOptions *options, Shape *shapes, int64_t *batch,
                         Error *error);

/* model_save, with external data once the file would have more than `largest` bytes. */
bool model_save_within(const Model *model, const char *path, int64_t largest, WeightLookup *find_weight,
                       void *context, Error *error);

const InputBinding *options_find_input(const ImportOptions *options, const char *name);

#endif
