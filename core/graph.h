/* The graph: primitives in an order in which they can run, on whole tensors of known shape. */
#ifndef WEFT_CORE_GRAPH_H
#define WEFT_CORE_GRAPH_H

#include "core/rule.h"
#include "core/table.h"
#include "core/tensor.h"

typedef struct Op Op;
typedef struct Node Node;
typedef struct Value Value;

enum { MAX_NODES = 1 << 22 };

/* The parts of a step, in order. */
typedef enum { PHASE_FORWARD, PHASE_BACKWARD, PHASE_UPDATE } Phase;

typedef enum {
    ROLE_INPUT,     /* Given anew for each run. */
    ROLE_PARAMETER, /* This and the rest keep their values from run to run. */
    ROLE_BUFFER,    /* Part of the model, never trained: running statistics, for one. */
    ROLE_OPTIMIZER, /* The optimizer's own state. */
    ROLE_CARRIED,   /* Passes from one segment of a pipelined step to another. */
} Role;

typedef enum {
    INITIAL_FILL,    /* Every element is `first`. */
    INITIAL_UNIFORM, /* Between `first` and `second`. */
    INITIAL_NORMAL,  /* Mean `first`, standard deviation `second`. */
    INITIAL_STORED,  /* `stored`, which may have another type and lie in a mapped file. */
    INITIAL_ABSENT,  /* The model came without it, which is enough to plan. */
} InitialKind;

typedef struct {
    InitialKind kind;
    double first;
    double second;
    Tensor stored;
} Initial;

/* A tensor that comes from outside the step. Graphs made from one another share their Variables. */
typedef struct Variable {
    const char *name;
    Role role;
    bool trainable;
    bool batched; /* An input whose first axis counts samples. */
    Initial initial;
    const struct Variable *parameter; /* Whose optimizer state this is. */
    const int *order; /* Of a carried one's axes in memory, outermost first. NULL is row-major. */
} Variable;

/* A node of the user's model, which became some primitives. Graphs made from one another share these too. */
typedef struct {
    const char *name;
    const char *op;
    const char *module; /* The module's path in the user's program, or NULL. */
    const char *place;  /* "file:line" or "file", for messages. */
    bool annotated;     /* Has a strategy of its own, so no transform may merge it with another node. */
} Origin;

struct Value {
    int id; /* Its place in the graph's list, for side tables. */
    DType dtype;
    Shape shape;
    Node *node;
    bool varies;            /* Depends on a variable. */
    const char *name;       /* The user's name for it, or NULL. */
    const Tensor *constant; /* Its elements, if the node is a constant. */
    Variable *variable;     /* Set if the node is a variable. */
    Value *primal;          /* Whose gradient it is, or a term of that, or which composite's result. */
};

struct Node {
    int id;
    const Op *op;
    const Rule *rule; /* Also has the numbers of operands and results. */
    const void *attributes;
    size_t attributes_size;
    Value *operands[MAX_OPERANDS];
    Value *results[MAX_RESULTS];
    const Origin *origin; /* NULL in a loss or an optimizer. */
    Phase phase;
    Node *leader;  /* The node that this one differentiates or spells out, and whose cuts it follows. */
    int chunk;     /* In a sharded graph: the part of a pipeline that it is for. */
    bool fleeting; /* And whether it gathers a weight that is not to be kept gathered. */
};

/* A user's node in one graph. Its data inputs are distinct values, and at least one primitive has its origin
 * unless it was folded to a constant. A transform leaves NULL for an input that it removed. */
typedef struct {
    Origin *origin;
    int input_count;
    Value **inputs;
    const Shape *shapes; /* NULL, or once a transform has run, of each input, the removed ones too. */
} UserNode;

typedef struct {
    const char *name;
    Value *value;
} Output;

/* When a run ends, the variable takes the value. */
typedef struct {
    Value *variable;
    Value *value;
} Update;

/* What new nodes are marked with. */
typedef struct {
    const Origin *origin;
    Phase phase;
    Node *leader;
    int chunk;
    bool fleeting;
} Stamp;

/* Building never returns NULL. After a failure, which lands in `error`, every builder returns `poison`, so
 * code that builds may check once, at its end. */
typedef struct {
    Arena *arena;
    Error *error;
    Stamp stamp;
    LIST(Node *) nodes;
    LIST(Value *) values;
    LIST(Value *) variables;
    LIST(UserNode) user_nodes;
    LIST(Output) outputs;
    LIST(Update) updates;
    Table rules;   /* Equal rules are stored once. */
    Table scalars; /* So are scalar constants. */
    Value *poison;
} Graph;

/* The graph lives in the arena. Both arguments must outlive it. */
Graph *graph_create(Arena *arena, Error *error);

/* Records a bad-input error and returns the poison. */
Value *graph_refuse(Graph *graph, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));

static inline bool graph_failed(const Graph *graph) {
    return error_is_set(graph->error);
}

/* The graph's own copy of a rule. Equal rules give the same pointer. */
const Rule *graph_keep_rule(Graph *graph, const Rule *rule);

/* Appends a node like `model`, with the graph's stamp and no results yet. What it points to is not copied. */
Node *graph_append(Graph *graph, const Node *model);

/* Gives a node its result number `index`. */
Value *graph_add_result(Graph *graph, Node *node, int index, DType dtype, Shape shape);

/* Appends a copy of another graph's node, with other operands and the graph's stamp. Names, constants and
 * variables carry over, and the other graph's arena must outlive this one. */
Node *graph_append_copy(Graph *graph, const Node *node, Value *const *operands);

void graph_add_output(Graph *graph, const char *name, Value *value);
void graph_add_update(Graph *graph, Value *variable, Value *value);

/* NULL if there is none of that name. */
Value *graph_find_output(const Graph *graph, const char *name);
Value *graph_find_variable(const Graph *graph, const char *name);

/* By node id: whether an output or an update depends on the node. */
bool *graph_live_nodes(const Graph *graph, Arena *arena);

int64_t value_bytes(const Value *value);

/* Which of its node's results the value is. */
int value_index(const Value *value);

#endif
