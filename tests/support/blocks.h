/* Random blocks of a tensor, and the data files that tests of formats start from. */
#ifndef WEFT_TESTS_SUPPORT_BLOCKS_H
#define WEFT_TESTS_SUPPORT_BLOCKS_H

#include "core/region.h"
#include "formats/data/samples.h"
#include "tests/support/values.h"

/* Row-major, with 0, 1, 2 and so on, starting again at `period`. */
Tensor counting_tensor(DType dtype, Shape shape, int64_t period);

/* Intervals and strided shards, none of them empty. */
Region random_region(Dice *dice, const Shape *shape);

/* Zeroed, with its axes in any order and perhaps with gaps. */
Tensor random_block(Dice *dice, DType dtype, Shape shape);

/* In the test's folder. The tensor lies in memory without gaps, in C or in Fortran order. */
const char *write_npy_file(const char *name, const Tensor *tensor, bool big_endian);

/* Opens the input "x" from YAML, with paths relative to the test's folder. */
Samples *open_test_samples(const char *yaml);

/* Every sample, fitted to the type and, unless it is NULL, to the shape. Without data if that fails. */
Tensor read_test_samples(const char *yaml, DType dtype, const Shape *shape);

#endif
