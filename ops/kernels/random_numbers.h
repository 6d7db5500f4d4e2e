/* Philox's output as uniform or normal numbers, in whole groups. */
#ifndef WEFT_OPS_KERNELS_RANDOM_NUMBERS_H
#define WEFT_OPS_KERNELS_RANDOM_NUMBERS_H

#include "ops/kernels/instruction_set.h"
#include "ops/primitives/random.h"

/* Sixteen counters of four words each. It fixes which element gets which word, so it must never change. */
enum { RANDOM_GROUP = 64 };

typedef struct {
    void (*draw)(const RandomSpec *spec, int64_t first_group, int64_t groups, float *numbers);
} RandomNumbers;

DECLARE_VARIANTS(RandomNumbers, random_numbers);

#endif
