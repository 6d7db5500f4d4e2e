/* NumPy's type promotion. bf16, which NumPy lacks, behaves like f16, and the two together give f32. */
#include "api/tensor/handle.h"

#include <inttypes.h>

static DType wider(DType a, DType b) {
    return dtype_size(a) >= dtype_size(b) ? a : b;
}

DType promote_to_float(DType dtype) {
    if (dtype_is_float(dtype)) {
        return dtype;
    }
    return dtype_size(dtype) == 1 ? DTYPE_F16 : dtype_size(dtype) == 2 ? DTYPE_F32 : DTYPE_F64;
}

static DType promote_pair(DType a, DType b) {
    if (a == b || a == DTYPE_BOOL || b == DTYPE_BOOL) {
        return a == DTYPE_BOOL ? b : a;
    }
    if (dtype_is_float(a) && dtype_is_float(b)) {
        return dtype_size(a) == dtype_size(b) ? DTYPE_F32 : wider(a, b);
    }
    if (dtype_is_float(a) || dtype_is_float(b)) {
        return dtype_is_float(a) ? wider(a, promote_to_float(b)) : wider(b, promote_to_float(a));
    }
    if (dtype_is_unsigned(a) == dtype_is_unsigned(b)) {
        return wider(a, b);
    }
    const DType without_sign = dtype_is_unsigned(a) ? a : b;
    const DType holding_it = (DType)(DTYPE_I16 + without_sign - DTYPE_U8);
    return without_sign == DTYPE_U64 ? DTYPE_F64 : wider(dtype_is_unsigned(a) ? b : a, holding_it);
}

DType promote_types(WeftTensor *const *operands, int count) {
    DType strong = DTYPE_BOOL;
    DType weak = DTYPE_BOOL;
    for (int index = 0; index < count; index++) {
        DType *side = operands[index]->weak ? &weak : &strong;
        *side = promote_pair(*side, operands[index]->tensor.dtype);
    }
    return strong == DTYPE_BOOL || (dtype_is_float(weak) && !dtype_is_float(strong)) ? weak : strong;
}

WeftTensor *handle_as(WeftTensor *x, DType dtype) {
    if (!x || x->tensor.dtype == dtype) {
        return x;
    }
    WeftTensor *converted = weft_cast(x, (WeftDType)dtype);
    if (converted && x->weak && x->tensor.dtype == DTYPE_I64 && !dtype_is_float(dtype) &&
        dtype != DTYPE_BOOL) {
        const int64_t number = tensor_integer(&x->tensor, 0);
        if (number != tensor_integer(&converted->tensor, 0) || (number < 0 && dtype_is_unsigned(dtype))) {
            return REFUSE_CALL("the integer %" PRId64 " does not fit %s", number, dtype_name(dtype));
        }
    }
    return converted;
}
