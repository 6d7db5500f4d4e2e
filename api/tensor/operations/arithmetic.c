/* Elementwise operations. On tensors with elements they go straight to the kernel, without a graph. */
#include "api/tensor/interpret.h"
#include "ops/build.h"

static Value *build_one_map(Graph *graph, Value *const *operands, const void *map) {
    return build_map(graph, *(const Map *)map, operands);
}

static Value *build_conversion(Graph *graph, Value *const *operands, const void *dtype) {
    return build_cast(graph, operands[0], *(const DType *)dtype);
}

WeftTensor *weft_cast(WeftTensor *x, WeftDType dtype) {
    if (!x || !dtype_check("cast", dtype)) {
        return NULL;
    }
    if (handle_is_traced(x)) {
        return APPLY("cast", build_conversion, &(DType){(DType)dtype}, x);
    }
    return handle_elements("cast", x) ? handle_copy(&x->tensor, (DType)dtype) : NULL;
}

static bool is_logical(Map map) {
    return map == MAP_NOT || map == MAP_AND || map == MAP_OR || map == MAP_XOR;
}

static bool is_negative_number(const WeftTensor *x) {
    return x->weak && x->tensor.data && tensor_integer(&x->tensor, 0) < 0;
}

static DType operand_type(Map map, WeftTensor *const *operands) {
    const MapInfo *info = map_info(map);
    const int skipped = info->traits & SELECTS ? 1 : 0;
    const DType dtype = promote_types(operands + skipped, info->operand_count - skipped);
    if (is_logical(map) || dtype_is_float(dtype)) {
        return is_logical(map) ? DTYPE_BOOL : dtype;
    }
    if (map == MAP_DIVIDE || info->traits & REAL) {
        return map == MAP_DIVIDE ? DTYPE_F64 : promote_to_float(dtype);
    }
    if (info->traits & TRUTH && info->operand_count == 2 && (operands[0]->weak || operands[1]->weak)) {
        /* So that a number out of range still compares. */
        return dtype != DTYPE_U64                                                   ? DTYPE_I64
               : is_negative_number(operands[0]) || is_negative_number(operands[1]) ? DTYPE_F64
                                                                                    : dtype;
    }
    return dtype == DTYPE_BOOL && (map == MAP_POWER || map == MAP_FLOOR_DIVIDE || map == MAP_MODULO)
               ? DTYPE_I8
               : dtype;
}

static WeftTensor *map_at_once(Map map, WeftTensor *const *operands, DType dtype) {
    const MapInfo *info = map_info(map);
    Tensor tensors[MAX_MAP_OPERANDS];
    Shape shape = operands[0]->tensor.shape;
    for (int index = 0; index < info->operand_count && index < MAX_MAP_OPERANDS; index++) {
        if (!handle_elements(info->name, operands[index])) {
            return NULL;
        }
        tensors[index] = operands[index]->tensor;
        if (!shape_broadcast(&shape, &tensors[index].shape, &shape) || !shape_is_valid(&shape)) {
            return REFUSE_CALL("%s: the shapes %s and %s do not broadcast", info->name,
                               shape_text(&shape).text, shape_text(&tensors[index].shape).text);
        }
    }
    WeftTensor *result = handle_allocate(info->traits & TRUTH ? DTYPE_BOOL : dtype, &shape);
    if (result) {
        interpret_map(map, tensors, &result->tensor);
    }
    return result;
}

static WeftTensor *map_promoted(Map map, WeftTensor *const *given) {
    const MapInfo *info = map_info(map);
    const DType dtype = operand_type(map, given);
    if (dtype_is_float(dtype) ? info->traits & INTEGRAL
                              : dtype == DTYPE_BOOL && (map == MAP_SUBTRACT || map == MAP_NEGATE)) {
        return REFUSE_CALL("%s is not defined for %s", info->name, dtype_name(dtype));
    }
    WeftTensor *operands[MAX_MAP_OPERANDS] = {given[0], given[0], given[0]};
    bool traced = false;
    bool weak = !(info->traits & TRUTH);
    for (int index = 0; index < info->operand_count; index++) {
        operands[index] = handle_as(given[index], index == 0 && info->traits & SELECTS ? DTYPE_BOOL : dtype);
        if (!operands[index]) {
            return NULL;
        }
        traced |= handle_is_traced(operands[index]);
        weak &= given[index]->weak;
    }
    map = map == MAP_BIT_NOT && dtype == DTYPE_BOOL ? MAP_NOT : map;
    WeftTensor *result =
        traced ? operation_apply(&(Operation){info->name, build_one_map, &map}, info->operand_count, operands)
               : map_at_once(map, operands, dtype);
    if (result) {
        result->weak = weak;
    }
    return result;
}

static WeftTensor *apply_map(Map map, WeftTensor *x, WeftTensor *y, WeftTensor *z) {
    if (!x || !y || !z) {
        return NULL;
    }
    WeftScope scope = weft_scope_begin();
    return weft_scope_return(scope, map_promoted(map, (WeftTensor *[]){x, y, z}));
}

static WeftTensor *binary(Map map, WeftTensor *x, WeftTensor *y) {
    return apply_map(map, x, y, y);
}

static WeftTensor *unary(Map map, WeftTensor *x) {
    return apply_map(map, x, x, x);
}

WeftTensor *weft_map(const char *name, int count, WeftTensor *const *operands) {
    Map map = MAP_COUNT;
    if (!name || !map_from_name(name, &map) || map == MAP_CAST) {
        return REFUSE_CALL("map: there is no function '%s'", name ? name : "");
    }
    if (count != map_info(map)->operand_count) {
        return REFUSE_CALL("%s takes %d operands, not %d", name, map_info(map)->operand_count, count);
    }
    return apply_map(map, operands[0], operands[count > 1], operands[count - 1]);
}

WeftTensor *weft_where(WeftTensor *condition, WeftTensor *x, WeftTensor *y) {
    return apply_map(MAP_WHERE, condition, x, y);
}

WeftTensor *weft_not_equal(WeftTensor *x, WeftTensor *y) {
    WeftScope scope = weft_scope_begin();
    return weft_scope_return(scope, weft_logical_not(weft_equal(x, y)));
}

WeftTensor *weft_add(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_ADD, x, y);
}

WeftTensor *weft_subtract(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_SUBTRACT, x, y);
}

WeftTensor *weft_multiply(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_MULTIPLY, x, y);
}

WeftTensor *weft_divide(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_DIVIDE, x, y);
}

WeftTensor *weft_floor_divide(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_FLOOR_DIVIDE, x, y);
}

WeftTensor *weft_mod(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_MODULO, x, y);
}

WeftTensor *weft_power(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_POWER, x, y);
}

WeftTensor *weft_maximum(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_MAXIMUM, x, y);
}

WeftTensor *weft_minimum(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_MINIMUM, x, y);
}

WeftTensor *weft_equal(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_EQUAL, x, y);
}

WeftTensor *weft_less(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_LESS, x, y);
}

WeftTensor *weft_less_equal(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_LESS_EQUAL, x, y);
}

WeftTensor *weft_greater(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_GREATER, x, y);
}

WeftTensor *weft_greater_equal(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_GREATER_EQUAL, x, y);
}

WeftTensor *weft_logical_and(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_AND, x, y);
}

WeftTensor *weft_logical_or(WeftTensor *x, WeftTensor *y) {
    return binary(MAP_OR, x, y);
}

WeftTensor *weft_logical_not(WeftTensor *x) {
    return unary(MAP_NOT, x);
}

WeftTensor *weft_negative(WeftTensor *x) {
    return unary(MAP_NEGATE, x);
}

WeftTensor *weft_abs(WeftTensor *x) {
    return unary(MAP_ABSOLUTE, x);
}

WeftTensor *weft_sqrt(WeftTensor *x) {
    return unary(MAP_SQUARE_ROOT, x);
}

WeftTensor *weft_exp(WeftTensor *x) {
    return unary(MAP_EXP, x);
}

WeftTensor *weft_log(WeftTensor *x) {
    return unary(MAP_LOG, x);
}

WeftTensor *weft_sin(WeftTensor *x) {
    return unary(MAP_SIN, x);
}

WeftTensor *weft_cos(WeftTensor *x) {
    return unary(MAP_COS, x);
}

WeftTensor *weft_tanh(WeftTensor *x) {
    return unary(MAP_TANH, x);
}

WeftTensor *weft_sigmoid(WeftTensor *x) {
    return unary(MAP_SIGMOID, x);
}

WeftTensor *weft_relu(WeftTensor *x) {
    return unary(MAP_RELU, x);
}

WeftTensor *weft_gelu(WeftTensor *x) {
    return unary(MAP_GELU, x);
}
