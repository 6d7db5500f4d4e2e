/* Weft's own matrix product, which packs and fetches what it needs next while it multiplies. */
#ifndef WEFT_OPS_KERNELS_GEMM_PACKED_H
#define WEFT_OPS_KERNELS_GEMM_PACKED_H

#include "ops/kernels/gemm.h"
#include "ops/kernels/instruction_set.h"

typedef struct {
    double (*cycles)(const Gemm *gemm);           /* Roughly, to compare a product with its transpose. */
    void (*run)(const Gemm *gemm, void *scratch); /* No extent is 0. */
} PackedGemm;

DECLARE_VARIANTS(PackedGemm, packed_gemm);

#endif
