/* What an ONNX operator is to the importer, and the helpers that lower one to primitives. */
#ifndef WEFT_FORMATS_ONNX_OPERATORS_LOWERING_H
#define WEFT_FORMATS_ONNX_OPERATORS_LOWERING_H

#include "core/integer.h"
#include "formats/onnx/importer.h"
#include "ops/build.h"

#include <inttypes.h>

enum {
    MAX_FORMALS = 8, /* The most inputs or outputs that an operator has by name. */
    MAX_FORMAL_NAME = 32,
    MAX_TABLE_LENGTH =
        1 << 24 /* Of the lists that an import reads or computes, such as a Resize's indices. */
};

typedef struct Lowering Lowering;

/* Returns the first output and stores any others, or returns NULL having stored all. After a failure, what it
 * returns is not looked at. */
typedef Value *Lower(Lowering *node);

/* `inputs` and `attributes` are names with spaces between them. Marks follow an input's name:
 *     ?  may be left out       !  must be a constant      ^  only its type and shape are read
 *     *  may be repeated       #  is a sequence           ~  is a sequence or a tensor */
typedef struct {
    const char *name;
    Lower *lower;
    int since; /* The oldest opset whose definition is followed. */
    const char *inputs;
    const char *attributes;
    const char *note; /* For the manual, or NULL. */
} Operator;

/* One of an operator's inputs. Past the last, the name is empty. */
typedef struct {
    char name[MAX_FORMAL_NAME];
    bool optional;
    bool constant;
    bool only_shape;
    bool variadic;
    bool repeated; /* Variadic, and not the first. */
    bool sequence;
    bool either;
} Formal;

struct Lowering {
    Importer *importer;
    Graph *graph;
    Arena *scratch; /* Released once the node is lowered. */
    Scope *scope;
    const Onnx__Node *proto;
    const Operator *op;
    Origin *origin;
    int input_count;
    int output_count;
    /* Each has room for all that the operator names, and NULL for those that are absent. */
    Value **inputs;
    Value **outputs;
    const Sequence **input_sequences;
    const Sequence **output_sequences;
};

/* The table of operators */

/* Each family ends with a row that has no name. */
extern const Operator ATTENTION_OPERATORS[], CALL_OPERATORS[], CONTROL_OPERATORS[], ELEMENTWISE_OPERATORS[],
    FOURIER_OPERATORS[], GRID_OPERATORS[], LINEAR_OPERATORS[], LOOKUP_OPERATORS[], LOSS_OPERATORS[],
    MOVEMENT_OPERATORS[], NORM_OPERATORS[], RANDOM_OPERATORS[], RECURRENT_OPERATORS[], REDUCTION_OPERATORS[],
    RESIZE_OPERATORS[], SEQUENCE_OPERATORS[], SHAPE_OPERATORS[], SOURCE_OPERATORS[], SPREADING_OPERATORS[],
    WINDOW_OPERATORS[];
extern const Operator FUNCTION_CALL;

typedef LIST(Operator) OperatorList;

/* All of them, sorted by name. The names end with NULL. */
OperatorList operator_list(Arena *arena);
const char *const *operator_names(Arena *arena);

/* NULL if the node's operator is not supported. */
const Operator *model_operator(const Model *model, const Onnx__Node *node);

Formal operator_formal(const Operator *op, int index);

/* Refuses an opset that defines the operator otherwise, and attributes that it does not have. */
bool check_definition(Lowering *node);

/* Failing. The helpers below record a failure in the graph and return something harmless, so check `failed`
 * before a result is used as an index or a divisor. */

#define refuse(node, ...) graph_refuse((node)->graph, __VA_ARGS__)

static inline bool failed(const Lowering *node) {
    return graph_failed(node->graph);
}

/* Counts work against MAX_LOWERED_NODES. */
bool spend_nodes(Lowering *node, int64_t count);

/* Scratch room for doubles or for int64_t, which counts as work too. NULL on failure. */
void *table_allocate(Lowering *node, int64_t count);

/* Attributes and constant inputs */

typedef struct {
    int count;
    const int64_t *items;
} Integers;

int64_t attribute_integer(Lowering *node, const char *name, int64_t otherwise);
int64_t attribute_between(Lowering *node, const char *name, int64_t otherwise, int64_t low, int64_t high);
double attribute_real(Lowering *node, const char *name, double otherwise);
const char *attribute_text(Lowering *node, const char *name, const char *otherwise);
int attribute_choice(Lowering *node, const char *name,
                     const char *const *choices);                         /* The first by default. */
Integers attribute_integers(Lowering *node, const char *name);            /* None by default. */
DType attribute_dtype(Lowering *node, const char *name, DType otherwise); /* Widened. */
const Onnx__Graph *attribute_graph(Lowering *node, const char *name);
Value *attribute_value(Lowering *node, const Onnx__Attribute *attribute); /* Numbers, as a constant. */
bool attribute_require(Lowering *node, const char *name);

enum { LARGEST_SETTING = 1 << 18 }; /* Of a stride, pad, dilation or kernel, so that no product overflows. */

/* `count` of them, none below `least`. Leaves `settings` as they are if the attribute is absent. */
void attribute_settings(Lowering *node, const char *name, int count, int64_t least, int64_t *settings);

/* NULL if the input is absent, or on failure. */
const Tensor *input_constant(Lowering *node, int index);
Integers input_integers(Lowering *node, int index);
int64_t input_integer(Lowering *node, int index, int64_t otherwise);
double input_real(Lowering *node, int index, double otherwise);
Shape input_as_shape(Lowering *node, int index);

bool output_wanted(const Lowering *node, int index);

/* Axes and shapes */

/* An axis out of `rank`, where negative ones count from the end. */
int checked_axis(Lowering *node, int64_t axis, int rank);
int attribute_axis(Lowering *node, int64_t otherwise, int rank);
Axes checked_axes(Lowering *node, Integers axes, int rank);

bool expect_rank(Lowering *node, const Value *x, const char *what, int low, int high);
bool expect_shape(Lowering *node, const Value *x, const char *what, Shape shape);
bool expect_integers(Lowering *node, const Value *x, const char *what);

void shape_append(Lowering *node, Shape *shape, int64_t extent);

/* The product of the dimensions from `first` up to, and without, `end`. */
int64_t shape_product(const Shape *shape, int first, int end);

/* The product of two extents, or a number past MAX_ELEMENTS. */
int64_t extent_product(int64_t a, int64_t b);

/* Building blocks */

/* With a dimension of 1 at each of `axes`, which count in the result. */
Value *unsqueeze(Lowering *node, Value *x, Axes axes);
Value *squeeze(Lowering *node, Value *x, Axes axes);

/* Element `index` along the axis, which is dropped. */
Value *pick(Lowering *node, Value *x, int axis, int64_t index);

/* Side by side along a new axis. */
Value *stack(Lowering *node, Value *const *parts, int count, int axis);

Value *swap_axes(Lowering *node, Value *x, int first, int second);

/* A vector, shaped to broadcast along `axis` of a tensor of `rank` dimensions. */
Value *along_axis(Lowering *node, Value *vector, int axis, int rank);

/* The same for numbers that the importer computes. They are copied, in the type of `like`. */
Value *table_along_axis(Lowering *node, const double *items, int64_t count, int axis, const Value *like);

/* Refuses unless `term` broadcasts to the shape of x. It is returned as it is. */
Value *within(Lowering *node, Value *term, const Value *x, const char *what);

Value *scalar_like(Lowering *node, const Value *like, double value);

/* x where the condition holds, and `otherwise` elsewhere. */
Value *keep_where(Lowering *node, Value *condition, Value *x, double otherwise);

/* Where column - row <= offset, as a bool matrix that is computed when the graph runs. */
Value *lower_triangle(Lowering *node, int64_t rows, int64_t columns, int64_t offset);

/* Shared between families */

/* Cuts x into parts of the sizes, which must add up to the axis. */
bool split_along(Lowering *node, Value *x, int axis, Integers sizes, Value **parts);

/* `count` sizes, each `size` until the extent is used up. */
Integers equal_parts(Lowering *node, int64_t extent, int64_t size, int count);

/* The data with the updates at the indices along the axis. Of several for one place, the last wins. */
Value *overwrite(Lowering *node, Value *data, Value *indices, Value *updates, int axis);

/* The value behind Identity and Cast nodes. */
Value *behind_copies(Value *x);

/* Whether `mask` / `chance` is an exporter's spelling of a dropout's multiplier. */
bool is_dropout_multiplier(Value *mask, const Value *chance);

/* For a node with a body. The prefix is what goes before the names in it. */
Datum input_datum(const Lowering *node, int index);
void set_output(Lowering *node, size_t index, Datum datum);
Scope inner_scope(Lowering *node, Arena *arena, const char *prefix);
const char *own_prefix(Lowering *node);

/* Lowers a Loop that is PyTorch's EmbeddingBag, or returns NULL. */
Value *lower_embedding_bag(Lowering *node, const Onnx__Graph *body);

#endif
