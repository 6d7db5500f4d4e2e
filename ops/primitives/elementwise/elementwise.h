/* The elementwise primitive: one op, whose attribute picks a row of list.h. */
#ifndef WEFT_OPS_PRIMITIVES_ELEMENTWISE_H
#define WEFT_OPS_PRIMITIVES_ELEMENTWISE_H

#include "ops/op.h"

typedef enum {
#define MAP(id, ...) MAP_##id,
#include "ops/primitives/elementwise/list.h"
#undef MAP
    MAP_COUNT
} Map;

enum { MAX_MAP_OPERANDS = 3 };

typedef enum {
    LINEAR_X = 1 << 0,
    LINEAR_Y = 1 << 1,
    ADDITIVE = 1 << 2, /* Linear in x and y together. */
    REAL = 1 << 3,     /* For floating types only. */
    INTEGRAL = 1 << 4, /* For integer types only. */
    TRUTH = 1 << 5,    /* The result is a bool. */
    SELECTS = 1 << 6,  /* x is a bool, whatever the others are. */
    ORDERED = 1 << 7,  /* Compares its operands, which for u64 takes care. */
    SIGNED = 1 << 8,   /* Looks at the sign of x. */
    COSTLY = 1 << 9,   /* Takes about ten times an addition. */
} MapTrait;

/* The tanh form of GELU is x * sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x)). */
#define GELU_LINEAR 1.5957691216057308 /* 2 * sqrt(2 / pi) */
#define GELU_CUBIC (0.044715 * GELU_LINEAR)

typedef struct {
    const char *name;
    int operand_count;
    unsigned traits;
    double (*real)(double x, double y, double z);
    int64_t (*integer)(int64_t x, int64_t y, int64_t z);
} MapInfo;

extern const Op op_elementwise;

const MapInfo *map_info(Map map);
bool map_from_name(const char *name, Map *map);

/* The function of an elementwise node, and MAP_COUNT for any other node. */
Map node_map(const Node *node);

/* Applies a function to tensors that broadcast to the result. This is the reference kernel. */
void map_tensors(Map map, const Tensor *operands, const Tensor *result);

/* The function that combines two partial results, and the value that changes nothing when combined. */
Map reduction_map(Reduction reduction);
void reduction_fill_identity(Reduction reduction, const Tensor *tensor);

void elementwise_gradient(Graph *graph, Pullback *pullback);

#endif
