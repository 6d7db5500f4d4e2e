/* Sharing memory with other libraries through DLPack. */
#include "api/tensor/handle.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>

enum { BOOL_CODE = 6, BYTE_BITS = 8 }; /* kDLBool, which headers before 0.8 lack. */

typedef struct {
    Object object;
    DLManagedTensor *managed;
} Lender;

static DLDataType described(DType dtype) {
    const int code = dtype == DTYPE_BOOL        ? BOOL_CODE
                     : dtype == DTYPE_BF16      ? kDLBfloat
                     : dtype_is_float(dtype)    ? kDLFloat
                     : dtype_is_unsigned(dtype) ? kDLUInt
                                                : kDLInt;
    return (DLDataType){.code = (uint8_t)code, .bits = (uint8_t)(BYTE_BITS * dtype_size(dtype)), .lanes = 1};
}

static bool find_dtype(DLDataType type, WeftDType *found) {
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (described(dtype).code == type.code && described(dtype).bits == type.bits && type.lanes == 1) {
            *found = (WeftDType)dtype;
            return true;
        }
    }
    return REFUSE_CALL("from_dlpack: there is no type of code %d with %d bits and %d lanes", type.code,
                       type.bits, type.lanes);
}

static void give_back(Object *object) {
    DLManagedTensor *managed = ((Lender *)object)->managed;
    if (managed->deleter) {
        managed->deleter(managed);
    }
}

WeftTensor *weft_from_dlpack(DLManagedTensor *managed) {
    const DLTensor *given = managed ? &managed->dl_tensor : NULL;
    WeftDType dtype = WEFT_F32;
    if (!given || !find_dtype(given->dtype, &dtype)) {
        return NULL;
    }
    if (given->device.device_type != kDLCPU && given->device.device_type != kDLCUDAHost) {
        return REFUSE_CALL("from_dlpack: the tensor is not in the processor's memory");
    }
    WeftShape shape = {.rank = given->ndim};
    for (int axis = 0; axis < given->ndim && axis < MAX_RANK; axis++) {
        shape.dims[axis] = given->shape[axis];
    }
    char *elements = given->data ? (char *)given->data + given->byte_offset : NULL;
    WeftTensor *x = weft_wrap(dtype, shape, elements, given->strides);
    Lender *lender = x ? object_create(sizeof *lender, sizeof *lender, give_back) : NULL;
    if (!lender) {
        return NULL;
    }
    lender->managed = managed;
    if (weft_size(x)) {
        x->owner = weft_keep(lender);
    }
    return x;
}

static void delete_exported(DLManagedTensor *managed) {
    weft_release(managed->manager_ctx);
    free(managed);
}

DLManagedTensor *weft_to_dlpack(WeftTensor *x) {
    if (!handle_elements("to_dlpack", x)) {
        return NULL;
    }
    DLManagedTensor *managed = malloc(sizeof *managed);
    if (!managed) {
        error_set(call_begin(), STATUS_FAILED, "out of memory");
        return NULL;
    }
    *managed = (DLManagedTensor){.dl_tensor = {.data = x->tensor.data,
                                               .device = {.device_type = kDLCPU},
                                               .ndim = x->tensor.shape.rank,
                                               .dtype = described(x->tensor.dtype),
                                               .shape = x->tensor.shape.dims,
                                               .strides = x->tensor.strides},
                                 .manager_ctx = weft_keep(x),
                                 .deleter = delete_exported};
    return managed;
}
