#include "tests/support/values.h"

#include "formats/safetensors.h"
#include "tests/support/test.h"

#include <math.h>
#include <xxhash.h>

double dice_real(Dice *dice) {
    dice->state = XXH3_64bits(&dice->state, sizeof dice->state);
    return (double)(dice->state >> 11) * 0x1p-53;
}

int64_t dice_between(Dice *dice, int64_t low, int64_t high) {
    return low + (int64_t)(dice_real(dice) * (double)(high - low + 1));
}

bool dice_chance(Dice *dice, double probability) {
    return dice_real(dice) < probability;
}

Tensor zero_tensor(DType dtype, Shape shape) {
    Tensor tensor;
    REQUIRE(tensor_allocate(test_arena, dtype, shape, &tensor, test_error));
    return tensor;
}

static void *element(const Tensor *dense, int64_t index) {
    return (char *)dense->data + index * dtype_size(dense->dtype);
}

Tensor random_tensor(Dice *dice, DType dtype, Shape shape) {
    Tensor tensor = zero_tensor(dtype, shape);
    for (int64_t index = 0, count = shape_count(&shape); index < count; index++) {
        double draw = 2 * dice_real(dice) - 1;
        element_set_real(element(&tensor, index), dtype,
                         dtype_is_float(dtype) ? draw + copysign(0.5, draw) : draw > 0);
    }
    return tensor;
}

Tensor random_indices(Dice *dice, Shape shape, int64_t below) {
    Tensor tensor = zero_tensor(DTYPE_I64, shape);
    for (int64_t index = 0, count = shape_count(&shape); index < count; index++) {
        element_set_integer(element(&tensor, index), DTYPE_I64, dice_between(dice, 0, below - 1));
    }
    return tensor;
}

Tensor tensor_of(DType dtype, Shape shape, const double *elements) {
    Tensor tensor = zero_tensor(dtype, shape);
    Tensor given = tensor_dense((void *)elements, DTYPE_F64, shape);
    tensor_copy(&tensor, &given);
    return tensor;
}

static const double *as_doubles(const Tensor *tensor, Arena *arena) {
    Tensor copy;
    REQUIRE(tensor_allocate(arena, DTYPE_F64, tensor->shape, &copy, &(Error){0}));
    tensor_copy(&copy, tensor);
    return copy.data;
}

double tensor_distance(const Tensor *got, const Tensor *expected, double floor) {
    if (!shape_equal(&got->shape, &expected->shape)) {
        return INFINITY;
    }
    Arena arena = {0};
    const double *ours = as_doubles(got, &arena);
    const double *theirs = as_doubles(expected, &arena);
    double worst = 0;
    double scale = floor;
    for (int64_t index = 0, count = shape_count(&got->shape); index < count; index++) {
        if (isfinite(ours[index]) && isfinite(theirs[index])) {
            worst = fmax(worst, fabs(ours[index] - theirs[index]));
            scale = fmax(scale, fabs(theirs[index]));
        } else if (ours[index] != theirs[index] && !(isnan(ours[index]) && isnan(theirs[index]))) {
            worst = INFINITY;
        }
    }
    arena_release(&arena);
    return worst == 0 ? 0 : worst / scale;
}

bool safetensors_save(const char *path, const char *const *names, const Tensor *tensors, int count,
                      Error *error) {
    Arena scratch = {0};
    Safetensors *contents = safetensors_begin(&scratch);
    for (int index = 0; index < count; index++) {
        safetensors_add(contents, names[index], tensors[index].dtype, tensors[index].shape);
    }
    bool saved = safetensors_lay_out(contents, error) &&
                 file_create_outline(path, safetensors_outline(contents), error);
    const File *file = saved ? file_open(&scratch, path, FILE_UPDATE, error) : NULL;
    for (int index = 0; file && saved && index < count; index++) {
        saved = safetensors_write(file, &contents->entries.items[index], NULL, &tensors[index], error);
    }
    arena_release(&scratch);
    return file && saved;
}
