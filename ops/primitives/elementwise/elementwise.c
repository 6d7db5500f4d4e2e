#include "ops/primitives/elementwise/elementwise.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/primitives/elementwise/formulas.h"

#include <string.h>

enum { STAGE_LENGTH = 128, COSTLY_FLOPS = 10 };

#define MAP(id, name, operand_count, traits, real, integer, vector) \
    static double real_##id(double x, double y, double z) {         \
        (void)x, (void)y, (void)z;                                  \
        return real;                                                \
    }                                                               \
    static int64_t integer_##id(int64_t x, int64_t y, int64_t z) {  \
        (void)x, (void)y, (void)z;                                  \
        return integer;                                             \
    }
#include "ops/primitives/elementwise/list.h"
#undef MAP

static const MapInfo MAPS[MAP_COUNT] = {
#define MAP(id, name, operand_count, traits, ...) {name, operand_count, traits, real_##id, integer_##id},
#include "ops/primitives/elementwise/list.h"
#undef MAP
};

const MapInfo *map_info(Map map) {
    return &MAPS[map];
}

bool map_from_name(const char *name, Map *map) {
    for (int candidate = 0; candidate < MAP_COUNT; candidate++) {
        if (!strcmp(name, MAPS[candidate].name)) {
            *map = (Map)candidate;
            return true;
        }
    }
    return false;
}

Map node_map(const Node *node) {
    return node->op == &op_elementwise ? *(const Map *)node->attributes : MAP_COUNT;
}

/* The formulas are for signed numbers. These are the functions in which a u64 above 2^63 would pass for
 * negative. */
static int64_t apply_unsigned(Map map, int64_t x, int64_t y, int64_t z) {
    const MapInfo *info = &MAPS[map];
    if (map == MAP_DIVIDE || map == MAP_FLOOR_DIVIDE) {
        return y ? (int64_t)((uint64_t)x / (uint64_t)y) : 0;
    }
    if (map == MAP_MODULO || map == MAP_REMAINDER) {
        return y ? (int64_t)((uint64_t)x % (uint64_t)y) : 0;
    }
    if (info->traits & ORDERED) {
        return info->integer(x ^ INT64_MIN, y ^ INT64_MIN, z) ^ (info->traits & TRUTH ? 0 : INT64_MIN);
    }
    if (info->traits & SIGNED) {
        return map == MAP_SIGN ? x != 0 : x;
    }
    return info->integer(x, y, z);
}

typedef union {
    double real;
    int64_t integer;
} Number;

/* rows[0] is the result. All are widened to f64 or i64, and the result is rounded once. */
static void map_stage(Map map, const Row *rows, int64_t done, int64_t length) {
    const MapInfo *info = &MAPS[map];
    const DType given = rows[info->operand_count].dtype;
    const DType wide = dtype_is_float(given) ? DTYPE_F64 : DTYPE_I64;
    Number stages[MAX_MAP_OPERANDS][STAGE_LENGTH];
    row_convert((Row){stages[0], wide, 1}, row_after(rows[1], done), length);
    for (int index = 1; index < info->operand_count; index++) {
        row_convert((Row){stages[index], wide, 1}, row_after(rows[index + 1], done), length);
    }
    Number *x = stages[0];
    const Number *y = stages[smaller(1, info->operand_count - 1)];
    const Number *z = stages[info->operand_count - 1];
    for (int64_t at = 0; at < length; at++) {
        if (wide == DTYPE_F64) {
            x[at].real = info->real(x[at].real, y[at].real, z[at].real);
        } else if (given == DTYPE_U64) {
            x[at].integer = apply_unsigned(map, x[at].integer, y[at].integer, z[at].integer);
        } else {
            x[at].integer = info->integer(x[at].integer, y[at].integer, z[at].integer);
        }
    }
    row_convert(row_after(rows[0], done), (Row){x, wide, 1}, length);
}

void map_tensors(Map map, const Tensor *operands, const Tensor *result) {
    Tensor tensors[1 + MAX_MAP_OPERANDS] = {*result};
    for (int index = 0; index < MAPS[map].operand_count; index++) {
        tensors[index + 1] = tensor_broadcast(&operands[index], &result->shape);
    }
    if (map == MAP_CAST) {
        tensor_copy(result, &tensors[1]);
        return;
    }
    Walk walk;
    for (walk_start(&walk, tensors, 1 + MAPS[map].operand_count); walk.length; walk_next(&walk)) {
        for (int64_t done = 0; done < walk.length; done += STAGE_LENGTH) {
            map_stage(map, walk.rows, done, smaller(walk.length - done, STAGE_LENGTH));
        }
    }
}

static void elementwise(const Call *call) {
    map_tensors(node_map(call->node), call->operands, &call->results[0]);
}

const Op op_elementwise = {.name = "elementwise", .gradient = elementwise_gradient, .reference = elementwise};

Map reduction_map(Reduction reduction) {
    static const Map COMBINERS[] = {[REDUCE_SUM] = MAP_ADD,
                                    [REDUCE_MAX] = MAP_MAXIMUM,
                                    [REDUCE_MIN] = MAP_MINIMUM,
                                    [REDUCE_PRODUCT] = MAP_MULTIPLY};
    return COMBINERS[reduction];
}

void reduction_fill_identity(Reduction reduction, const Tensor *tensor) {
    if (reduction == REDUCE_SUM || reduction == REDUCE_PRODUCT) {
        tensor_fill(tensor, reduction == REDUCE_PRODUCT);
    } else if (dtype_is_float(tensor->dtype)) {
        tensor_fill(tensor, reduction == REDUCE_MAX ? -INFINITY : INFINITY);
    } else {
        int64_t highest =
            dtype_is_unsigned(tensor->dtype) ? -1 : INT64_MAX >> (64 - 8 * dtype_size(tensor->dtype));
        int64_t extreme = reduction == REDUCE_MIN ? highest : ~highest;
        map_tensors(MAP_CAST, &(Tensor){.data = &extreme, .dtype = DTYPE_I64}, tensor);
    }
}

/* No function has more than its array has room for, which this lets the compiler see. */
static int operands_of(const MapInfo *info) {
    return info->operand_count > 2 ? MAX_MAP_OPERANDS : info->operand_count > 1 ? 2 : 1;
}

static bool check_types(Graph *graph, const MapInfo *info, Value *const *operands) {
    const DType dtype = operands[operands_of(info) - 1]->dtype;
    for (int index = 0; index < operands_of(info); index++) {
        DType needed = index == 0 && info->traits & SELECTS ? DTYPE_BOOL : dtype;
        if (operands[index]->dtype != needed) {
            graph_refuse(graph, "%s has an operand of type %s where it needs %s", info->name,
                         dtype_name(operands[index]->dtype), dtype_name(needed));
        }
    }
    if (info->traits & (dtype_is_float(dtype) ? INTEGRAL : REAL)) {
        graph_refuse(graph, "%s is not defined for %s", info->name, dtype_name(dtype));
    }
    return !graph_failed(graph);
}

static Value *build_typed_map(Graph *graph, Map map, Value *const *operands, DType dtype) {
    const MapInfo *info = &MAPS[map];
    Shape shape = operands[0]->shape;
    for (int index = 1; index < operands_of(info); index++) {
        if (!shape_broadcast(&shape, &operands[index]->shape, &shape)) {
            return graph_refuse(graph, "the shapes %s and %s do not broadcast", shape_text(&shape).text,
                                shape_text(&operands[index]->shape).text);
        }
    }
    Rule rule = {.operand_count = operands_of(info),
                 .result_count = 1,
                 .additive = info->traits & ADDITIVE,
                 .flops = info->traits & COSTLY ? COSTLY_FLOPS : 1};
    rule.linear = rule.additive ? LINEAR_X | LINEAR_Y : info->traits & (LINEAR_X | LINEAR_Y);
    rule.results[0] = rule_add_factors(&rule, &shape);
    NodeSpec spec = {.op = &op_elementwise,
                     .rule = &rule,
                     .dtypes = {dtype},
                     .attributes = &map,
                     .attributes_size = sizeof map};
    for (int index = 0; index < operands_of(info); index++) {
        spec.operands[index] = operands[index];
        rule.operands[index] = rule_broadcast_mapping(&rule, &rule.results[0], &operands[index]->shape);
    }
    return op_apply(graph, &spec)[0];
}

Value *build_map(Graph *graph, Map map, Value *const *operands) {
    const MapInfo *info = &MAPS[map];
    if (!check_types(graph, info, operands)) {
        return graph->poison;
    }
    return build_typed_map(graph, map, operands,
                           info->traits & TRUTH ? DTYPE_BOOL : operands[operands_of(info) - 1]->dtype);
}

Value *build_cast(Graph *graph, Value *x, DType dtype) {
    return x->dtype == dtype ? x : build_typed_map(graph, MAP_CAST, (Value *[]){x, x, x}, dtype);
}

Value *build_ternary(Graph *graph, Map map, Value *x, Value *y, Value *z) {
    return build_map(graph, map, (Value *[]){x, y, z});
}

Value *build_binary(Graph *graph, Map map, Value *x, Value *y) {
    return build_ternary(graph, map, x, y, y);
}

Value *build_unary(Graph *graph, Map map, Value *x) {
    return build_binary(graph, map, x, x);
}

Value *build_with_scalar(Graph *graph, Map map, Value *x, double y) {
    return build_binary(graph, map, x, build_scalar(graph, x->dtype, y));
}

Value *build_add(Graph *graph, Value *x, Value *y) {
    return build_binary(graph, MAP_ADD, x, y);
}

Value *build_subtract(Graph *graph, Value *x, Value *y) {
    return build_binary(graph, MAP_SUBTRACT, x, y);
}

Value *build_multiply(Graph *graph, Value *x, Value *y) {
    return build_binary(graph, MAP_MULTIPLY, x, y);
}

Value *build_divide(Graph *graph, Value *x, Value *y) {
    return build_binary(graph, MAP_DIVIDE, x, y);
}

Value *build_scale(Graph *graph, Value *x, double factor) {
    return factor == 1 ? x : build_with_scalar(graph, MAP_MULTIPLY, x, factor);
}

Value *build_where(Graph *graph, Value *condition, Value *x, Value *y) {
    return build_ternary(graph, MAP_WHERE, condition, x, y);
}
