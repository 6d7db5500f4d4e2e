#include "tests/support/blocks.h"

#include "tests/support/test.h"

#include <inttypes.h>
#include <string.h>

Tensor counting_tensor(DType dtype, Shape shape, int64_t period) {
    Tensor tensor = zero_tensor(dtype, shape);
    for (int64_t index = 0; index < shape_count(&shape); index++) {
        tensor_set_real(&tensor, index, (double)(index % period));
    }
    return tensor;
}

static Span random_span(Dice *dice, int64_t extent) {
    if (dice_chance(dice, 0.4)) {
        return (Span){.extent = extent, .count = extent};
    }
    int64_t start = dice_between(dice, 0, extent - 1);
    return (Span){.extent = extent, .start = start, .count = dice_between(dice, 1, extent - start)};
}

Region random_region(Dice *dice, const Shape *shape) {
    Region region = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t outer = dice_between(dice, 1, 3);
        outer = shape->dims[axis] % outer ? 1 : outer;
        region.stripes[axis].span_count = 2;
        region.stripes[axis].spans[0] = random_span(dice, outer);
        region.stripes[axis].spans[1] = random_span(dice, shape->dims[axis] / outer);
    }
    return region;
}

Tensor random_block(Dice *dice, DType dtype, Shape shape) {
    int order[MAX_RANK] = {0};
    bool shuffled = dice_chance(dice, 0.5);
    Shape padded = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int place = shuffled ? (int)dice_between(dice, 0, axis) : axis;
        order[axis] = order[place];
        order[place] = axis;
        padded.dims[axis] += dice_chance(dice, 0.2);
    }
    Tensor block = tensor_ordered(zero_tensor(dtype, padded).data, dtype, padded, order);
    block.shape = shape;
    return block;
}

const char *write_npy_file(const char *name, const Tensor *tensor, bool big_endian) {
    enum { PREFIX = 10 };
    int size = dtype_size(tensor->dtype);
    const char *dims = "";
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        dims = arena_format(test_arena, "%s%" PRId64 ", ", dims, tensor->shape.dims[axis]);
    }
    const char *header = arena_format(test_arena,
                                      "\x93NUMPY\1..."
                                      "{'descr': '%c%c%d', 'fortran_order': %s, 'shape': (%s), }\n",
                                      big_endian ? '>' : '<', dtype_name(tensor->dtype)[0], size,
                                      tensor_is_dense(tensor) ? "False" : "True", dims);
    int64_t start = (int64_t)strlen(header);
    char *bytes = arena_allocate(test_arena, start + tensor_bytes(tensor));
    memcpy(bytes, header, start);
    bytes[PREFIX - 3] = 0;
    element_set_integer(bytes + PREFIX - 2, DTYPE_U16, start - PREFIX);
    for (int64_t byte = 0; byte < tensor_bytes(tensor); byte++) {
        bytes[start + byte] = ((const char *)tensor->data)[big_endian ? byte ^ (size - 1) : byte];
    }
    return test_write(name, bytes, start + tensor_bytes(tensor));
}

Samples *open_test_samples(const char *yaml) {
    const Entry *root =
        document_parse(test_arena, "job.yaml", arena_format(test_arena, "x: %s", yaml), test_error);
    REQUIRE(root);
    return samples_open(test_arena, "x", entry_find(root, "x"), test_path("job.yaml"), test_error);
}

Tensor read_test_samples(const char *yaml, DType dtype, const Shape *shape) {
    Samples *samples = open_test_samples(yaml);
    Tensor all = {0};
    bool read = samples && samples_fit(samples, dtype, shape ? shape : &samples->shape, test_error) &&
                samples_load(samples, test_error) &&
                samples_take(test_arena, samples, 0, samples->count, &all, test_error);
    return read ? all : (Tensor){.shape = SHAPE(0)};
}
