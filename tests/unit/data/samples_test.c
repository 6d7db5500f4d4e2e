#include "formats/data/array.h"
#include "formats/safetensors.h"
#include "tests/support/blocks.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static bool reads_as(const char *yaml, const Tensor *expected) {
    Shape shape = tensor_select(expected, 0, 0).shape;
    Tensor got = read_test_samples(yaml, expected->dtype, &shape);
    return tensor_distance(&got, expected, 1) < 1e-6;
}

static bool reads_values(const char *yaml, DType dtype, Shape shape, const double *values) {
    Tensor expected = tensor_of(dtype, shape, values);
    return reads_as(yaml, &expected);
}

static Tensor in_fortran_order(const Tensor *tensor) {
    Tensor copy = tensor_ordered(zero_tensor(tensor->dtype, tensor->shape).data, tensor->dtype, tensor->shape,
                                 (int[]){2, 1, 0});
    tensor_copy(&copy, tensor);
    return copy;
}

/* Element by element, from the definition of a region. */
static bool is_block_of(const Tensor *block, const Region *region, const int64_t *indices,
                        const Tensor *whole) {
    int64_t local[MAX_RANK] = {0};
    do {
        int64_t global[MAX_RANK] = {indices[local[0]]};
        for (int axis = 1; axis < region->rank; axis++) {
            global[axis] = stripe_index(&region->stripes[axis], local[axis]);
        }
        if (element_real(tensor_at(block, local), block->dtype) !=
            element_real(tensor_at(whole, global), whole->dtype)) {
            return false;
        }
    } while (shape_next(&block->shape, local));
    return true;
}

static void check_random_block(Dice *dice, const Samples *samples, const Tensor *whole) {
    int64_t indices[5];
    for (int row = 0; row < COUNT_OF(indices); row++) {
        indices[row] = row && dice_chance(dice, 0.5) ? (indices[row - 1] + 1) % samples->count
                                                     : dice_between(dice, 0, samples->count - 1);
    }
    Region region = random_region(dice, &whole->shape);
    Shape shape = region_shape(&region);
    shape.dims[0] = COUNT_OF(indices);
    Tensor block = random_block(dice, samples->dtype, shape);
    CHECK(samples_gather(samples, indices, &region, &block, test_error) &&
          is_block_of(&block, &region, indices, whole));
}

TEST(samples, any_npy_gives_any_block_of_any_reshape) {
    const Shape fits[] = {SHAPE(7, 4, 6), SHAPE(7, 24), SHAPE(7, 1, 4, 6), SHAPE(7, 3, 8),
                          SHAPE(7, 2, 3, 2, 2)};
    const DType inputs[] = {DTYPE_F32, DTYPE_I64, DTYPE_I16};
    Dice dice = {2};
    for (int trial = 0; trial < 300; trial++) {
        DType dtype = (DType)dice_between(&dice, 0, DTYPE_U64);
        Tensor stored = counting_tensor(dtype == DTYPE_BF16 ? DTYPE_F32 : dtype, fits[0], 127);
        stored = dice_chance(&dice, 0.5) ? in_fortran_order(&stored) : stored;
        write_npy_file("x.npy", &stored, dice_chance(&dice, 0.3));
        Tensor whole = counting_tensor(DTYPE_F64, fits[trial % COUNT_OF(fits)], 127);
        Shape shape = tensor_select(&whole, 0, 0).shape;
        Samples *samples = open_test_samples("x.npy");
        REQUIRE(samples && samples_fit(samples, inputs[trial % COUNT_OF(inputs)], &shape, test_error) &&
                samples_load(samples, test_error));
        check_random_block(&dice, samples, &whole);
    }
}

/* The file is a hole but for its header and its last three samples. */
TEST(samples, a_large_file_is_read_without_being_resident) {
    enum {
        KEPT = 3,
        ROWS = 150,
        COLUMNS = 120,
        COUNT = 80000
    }; /* A sample passes the stage, and the file 4 GiB. */
    Tensor last = counting_tensor(DTYPE_F32, SHAPE(KEPT, ROWS, COLUMNS), 1009);
    Safetensors *contents = safetensors_begin(test_arena);
    safetensors_add(contents, "x", DTYPE_F32, SHAPE(COUNT, ROWS, COLUMNS));
    const char *path = test_path("large.safetensors");
    REQUIRE(safetensors_lay_out(contents, test_error) &&
            file_create_outline(path, safetensors_outline(contents), test_error));
    const File *file = file_open(test_arena, path, FILE_UPDATE, test_error);
    REQUIRE(file && file_write_at(file, contents->size - tensor_bytes(&last), last.data, tensor_bytes(&last),
                                  test_error));

    Samples *samples = open_test_samples("large.safetensors");
    REQUIRE(samples && samples_load(samples, test_error));
    CHECK(samples->count == COUNT && samples->resident_bytes == 0);
    Dice dice = {3};
    for (int trial = 0; trial < 12; trial++) {
        Region region = trial < 3 ? region_whole(&last.shape) : random_region(&dice, &last.shape);
        Shape shape = region_shape(&region);
        shape.dims[0] = KEPT;
        Tensor block = trial ? random_block(&dice, trial % 2 ? DTYPE_I32 : DTYPE_F32, shape)
                             : zero_tensor(DTYPE_F32, shape);
        CHECK(samples_read(samples, COUNT - KEPT, &region, &block, test_error));
        CHECK(is_block_of(&block, &region, (int64_t[]){0, 1, 2}, &last));
    }
    REQUIRE(truncate(path, contents->header_size) == 0);
    CHECK(!samples_read(samples, 0, NULL, &last, test_error));
    CHECK_REFUSED("ends before byte");
}

TEST(samples, a_large_spool_moves_to_a_file) {
    enum { CHUNK = 1 << 20, CHUNKS = ARRAY_RESIDENT_LIMIT / CHUNK + 2 };
    Spool *spool = spool_create(test_arena);
    char *chunk = arena_allocate(test_arena, CHUNK);
    for (int index = 0; index < CHUNKS; index++) {
        chunk[0] = (char)index;
        REQUIRE(spool_append(spool, chunk, CHUNK, test_error));
    }
    Array array = {.tensor = tensor_dense(NULL, DTYPE_U8, SHAPE(CHUNKS, CHUNK))};
    REQUIRE(spool_finish(spool, &array, test_error) && array.file);
    for (int index = 0; index < CHUNKS; index++) {
        CHECK(file_read_at(array.file, (int64_t)index * CHUNK, chunk, 1, test_error) && chunk[0] == index);
    }
}

static void write_gzipped(const char *name, const void *bytes, unsigned size) {
    gzFile file = gzopen(test_path(name), "wb");
    CHECK(gzwrite(file, bytes, size) == (int)size && gzclose(file) == Z_OK);
}

TEST(samples, idx_is_read_plain_or_gzipped) {
    const uint8_t bytes[] = {0, 0, 0x0b, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 1, 1, 0, 0xff, 0xfe, 0, 0};
    const double values[] = {1, 256, -2, 0};
    test_write("x.idx", bytes, sizeof bytes);
    write_gzipped("x-ubyte.gz", bytes, sizeof bytes);
    CHECK(reads_values("x.idx", DTYPE_F32, SHAPE(2, 2), values));
    CHECK(reads_values("x-ubyte.gz", DTYPE_I64, SHAPE(2, 1, 2), values));

    write_gzipped("short.idx.gz", bytes, sizeof bytes - 1);
    const Samples *header_only = open_test_samples("short.idx.gz");
    CHECK(header_only && header_only->count == 2);
    read_test_samples("short.idx.gz", DTYPE_F32, NULL);
    CHECK_REFUSED("too short for its header's i16 [2, 2]");
    MappedFile file;
    REQUIRE(file_map(test_arena, test_path("x-ubyte.gz"), &file, test_error));
    test_write("cut.idx.gz", file.data, file.size - 3);
    read_test_samples("cut.idx.gz", DTYPE_F32, NULL);
    CHECK_REFUSED("cut.idx.gz: cannot be unpacked");
}

TEST(samples, safetensors_gives_the_tensor_of_the_name) {
    Tensor tensors[] = {counting_tensor(DTYPE_F32, SHAPE(3, 2), 5), counting_tensor(DTYPE_I64, SHAPE(3), 2)};
    REQUIRE(safetensors_save(test_path("d.safetensors"), NAMES("x", "labels"), tensors, 2, test_error));
    CHECK(reads_as("d.safetensors", &tensors[0]));
    CHECK(reads_as("{path: d.safetensors, tensor: labels}", &tensors[1]));
    CHECK(!open_test_samples("{path: d.safetensors, tensor: label}"));
    CHECK_REFUSED("did you mean 'labels'");
}

TEST(samples, a_glob_has_one_sample_a_file) {
    Tensor whole = counting_tensor(DTYPE_F32, SHAPE(3, 2, 4), 100);
    REQUIRE(folder_create(test_path("[odd]"), test_error));
    for (int sample = 2; sample >= 0; sample--) {
        Tensor one = tensor_select(&whole, 0, sample);
        write_npy_file(arena_format(test_arena, "[odd]/s%d.npy", sample), &one, sample == 1);
    }
    const Entry pattern = {.kind = ENTRY_SCALAR, .text = "s*.npy"};
    Samples *samples = samples_open(test_arena, "x", &pattern, test_path("[odd]/job.yaml"), test_error);
    REQUIRE(samples && samples_load(samples, test_error) && samples->count == 3);
    Dice dice = {4};
    for (int trial = 0; trial < 10; trial++) {
        check_random_block(&dice, samples, &whole);
    }
    write_npy_file("[odd]/s3.npy", &whole, false);
    read_test_samples("'*/s?.npy'", DTYPE_F32, NULL);
    CHECK_REFUSED("s3.npy: is [3, 2, 4], but the first sample");
    CHECK(!open_test_samples("none*.npy"));
    CHECK_REFUSED("matches no file");
}

TEST(samples, tokens_are_cut_into_windows) {
    test_write_text("a.txt", "abcdef");
    CHECK(reads_values("a.txt", DTYPE_I64, SHAPE(2, 2), (double[]){'a', 'b', 'c', 'd'}));
    CHECK(reads_values("{path: a.txt, shift: 1}", DTYPE_I64, SHAPE(2, 2), (double[]){'b', 'c', 'd', 'e'}));
    test_write("a.bin", (uint16_t[]){1, 2, 50000, 4}, 8);
    CHECK(reads_values("{path: a.bin, type: u16, window: 2, stride: 1, shift: 1}", DTYPE_I32, SHAPE(2, 2),
                       (double[]){2, 50000, 50000, 4}));
    Tensor stream = counting_tensor(DTYPE_U16, SHAPE(5), 5);
    write_npy_file("a.npy", &stream, true);
    CHECK(reads_values("{path: a.npy, window: 2}", DTYPE_I64, SHAPE(2, 2), (double[]){0, 1, 2, 3}));

    Samples *inputs = open_test_samples("{path: a.txt, window: 2}");
    Samples *targets = open_test_samples("{path: a.txt, window: 2, shift: 1}");
    REQUIRE(inputs && targets && samples_load(inputs, test_error) && samples_load(targets, test_error));
    CHECK(samples_repeat(inputs, inputs) && !samples_repeat(targets, inputs));
}

TEST(samples, options_reorder_and_rescale) {
    Tensor pixels = counting_tensor(DTYPE_U8, SHAPE(1, 3, 2), 6);
    write_npy_file("x.npy", &pixels, false);
    CHECK(reads_values("{path: x.npy, transpose: [1, 0], scale: 2, mean: [0, 2], std: [1, 4]}", DTYPE_F32,
                       SHAPE(1, 2, 3), (double[]){0, 4, 8, 0, 1, 2}));
    CHECK(reads_values("{path: x.npy, transpose: [1, 0]}", DTYPE_F32, SHAPE(1, 6),
                       (double[]){0, 2, 4, 1, 3, 5}));
    CHECK(reads_values("{path: x.npy, shape: [2, 3], offset: -1}", DTYPE_I64, SHAPE(1, 2, 3),
                       (double[]){-1, 0, 1, 2, 3, 4}));
    read_test_samples("x.npy", DTYPE_F32, &SHAPE(2, 3));
    CHECK_REFUSED("give `transpose`");
    read_test_samples("x.npy", DTYPE_F32, &SHAPE(7));
    CHECK_REFUSED("a sample is [3, 2], but 'x' takes [7]");
}

TEST(samples, a_value_that_an_integer_cannot_hold_names_its_sample) {
    const double faults[] = {2.5, NAN, INFINITY, 3e9};
    for (int index = 0; index < COUNT_OF(faults); index++) {
        Tensor labels = tensor_of(DTYPE_F64, SHAPE(3, 2), (double[]){0, 1, 2, 3, 4, faults[index]});
        write_npy_file("x.npy", &labels, index % 2);
        read_test_samples("x.npy", DTYPE_I32, NULL);
        CHECK_REFUSED(arena_format(test_arena, "x.npy: sample 2: has the value %.15g", faults[index]));
    }
}

TEST(samples, bad_files_and_options_are_refused) {
    static const char *const CASES[][2] = {
        {"absent.npy", "cannot be read"},
        {"x.dat", "does not tell its format"},
        {"[x.npy]", "must be the path"},
        {"{path: x.npy, scael: 2}", "scale"},
        {"{path: x.npy, std: 0}", "must be positive"},
        {"{path: x.npy, mean: [1, 2, 3]}", "has 3 numbers"},
        {"{path: x.npy, mean: []}", "has 0 numbers"},
        {"{path: x.npy, scale: 0.5}", "whole numbers"},
        {"{path: x.npy, transpose: [1]}", "axes once"},
        {"{path: x.npy, window: 2}", "one axis of tokens"},
        {"{path: x.npy, format: idx}", "not an IDX file"},
        {"{path: a.txt, format: npy}", "not a .npy file"},
        {"{path: a.txt, window: 3}", "too few"},
        {"{path: a.txt, type: u16}", "no whole number of u16"},
        {"cut.npy", "cut short"},
        {"none.npy", "has no samples"},
        {"scalar.npy", "without an axis"},
        {"complex.npy", "has the type '<c8'"},
        {"huge.npy", "2^44 elements"},
    };
    static const char COMPLEX[] = "\x93NUMPY\1\0\x33\0{'descr':'<c8','fortran_order':False,'shape':(1,)} ";
    static const char ENORMOUS[] =
        "\x93NUMPY\1\0\x46\0{'descr':'<f4','fortran_order':False,'shape':(99999999999999999999,)} ";
    Tensor tensor = counting_tensor(DTYPE_F32, SHAPE(4, 2), 5);
    write_npy_file("x.npy", &tensor, false);
    REQUIRE(truncate(write_npy_file("cut.npy", &tensor, false), 90) == 0);
    tensor.shape.dims[0] = 0;
    write_npy_file("none.npy", &tensor, false);
    tensor.shape.rank = 0;
    write_npy_file("scalar.npy", &tensor, false);
    test_write("complex.npy", COMPLEX, sizeof COMPLEX);
    test_write("huge.npy", ENORMOUS, sizeof ENORMOUS);
    test_write_text("a.txt", "abc");
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        read_test_samples(CASES[index][0], DTYPE_I64, NULL);
        CHECK_REFUSED(CASES[index][1]);
    }
}
