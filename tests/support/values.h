/* Seeded random numbers and tensors, and comparing tensors. */
#ifndef WEFT_TESTS_SUPPORT_VALUES_H
#define WEFT_TESTS_SUPPORT_VALUES_H

#include "core/tensor.h"

/* Starts as (Dice){seed}. */
typedef struct {
    uint64_t state;
} Dice;

int64_t dice_between(Dice *dice, int64_t low, int64_t high); /* Both included. */
double dice_real(Dice *dice);                                /* On [0, 1). */
bool dice_chance(Dice *dice, double probability);

/* In the test's arena. Floats have either sign and a size in [0.5, 1.5), and other types are 0 or 1. */
Tensor random_tensor(Dice *dice, DType dtype, Shape shape);
Tensor random_indices(Dice *dice, Shape shape, int64_t below);
Tensor zero_tensor(DType dtype, Shape shape);
Tensor tensor_of(DType dtype, Shape shape, const double *elements);

/* The largest difference of two elements, over the larger of `floor` and the largest expected size. It is
 * infinite if the shapes differ, or the places of NaN and infinities. */
double tensor_distance(const Tensor *got, const Tensor *expected, double floor);

/* Writes whole tensors in one process. */
bool safetensors_save(const char *path, const char *const *names, const Tensor *tensors, int count,
                      Error *error);

#endif
