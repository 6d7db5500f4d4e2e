#include "formats/safetensors.h"

#include "tests/support/blocks.h"
#include "tests/support/test.h"

#include <string.h>

static Safetensors *open_with_header(const char *header, size_t data_size) {
    uint64_t length = strlen(header);
    char *bytes = arena_allocate(test_arena, sizeof length + length + data_size + 1);
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length, header, length + 1);
    return safetensors_open(test_arena, test_write("given", bytes, sizeof length + length + data_size),
                            test_error);
}

TEST(safetensors, every_type_comes_back_aligned) {
    const char *names[DTYPE_COUNT];
    Tensor tensors[DTYPE_COUNT];
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        names[dtype] = arena_format(test_arena, "\"%s\" é", dtype_name(dtype));
        tensors[dtype] = counting_tensor(dtype, dtype % 5 ? SHAPE(3, dtype % 4) : SCALAR_SHAPE, 7);
    }
    REQUIRE(safetensors_save(test_path("all"), names, tensors, DTYPE_COUNT, test_error));
    const Safetensors *contents = safetensors_open(test_arena, test_path("all"), test_error);
    REQUIRE(contents);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        const Tensor *found = safetensors_find(contents, names[dtype]);
        REQUIRE(found);
        CHECK(found->dtype == (DType)dtype && (uintptr_t)found->data % dtype_size(dtype) == 0);
        CHECK(tensor_distance(found, &tensors[dtype], 1) == 0);
    }
    CHECK(!safetensors_find(contents, "absent"));
}

static void check_block(Dice *dice, Shape shape, const Region *region) {
    Safetensors *contents = safetensors_begin(test_arena);
    safetensors_add(contents, "before", DTYPE_F64, SHAPE(3));
    safetensors_add(contents, "w", DTYPE_F32, shape);
    const char *path = test_path("blocks");
    REQUIRE(safetensors_lay_out(contents, test_error) &&
            file_create_outline(path, safetensors_outline(contents), test_error));

    Tensor values = counting_tensor(DTYPE_I32, region_shape(region), 1009);
    Tensor block = random_block(dice, dice_chance(dice, 0.7) ? DTYPE_F32 : DTYPE_F64, values.shape);
    tensor_copy(&block, &values);
    Tensor expected = zero_tensor(DTYPE_F32, shape);
    region_write(region, &block, &expected);

    Arena scratch = {0};
    const File *file = file_open(&scratch, path, FILE_UPDATE, test_error);
    CHECK(file && safetensors_write(file, safetensors_entry(contents, "w"), region, &block, test_error));
    const Safetensors *read = safetensors_open(&scratch, path, test_error);
    CHECK(read && !memcmp(safetensors_find(read, "w")->data, expected.data, tensor_bytes(&expected)));
    arena_release(&scratch);
}

TEST(safetensors, a_block_lands_in_its_region_and_nowhere_else) {
    Dice dice = {1};
    for (int trial = 0; trial < 60; trial++) {
        Shape shape = {.rank = (int)dice_between(&dice, 0, 4)};
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.dims[axis] = dice_between(&dice, 1, 6);
        }
        Region region = random_region(&dice, &shape);
        check_block(&dice, shape, &region);
    }
}

TEST(safetensors, a_block_larger_than_the_stage_goes_in_pieces) {
    Shape shape = SHAPE(2, 3, 100003);
    Region region = region_whole(&shape);
    Tensor block = counting_tensor(DTYPE_I16, shape, 1009);
    Safetensors *contents = safetensors_begin(test_arena);
    safetensors_add(contents, "w", DTYPE_I32, shape);
    REQUIRE(safetensors_lay_out(contents, test_error) &&
            file_create_outline(test_path("w"), safetensors_outline(contents), test_error));
    const File *file = file_open(test_arena, test_path("w"), FILE_UPDATE, test_error);
    REQUIRE(file && safetensors_write(file, &contents->entries.items[0], &region, &block, test_error));
    const Safetensors *read = safetensors_open(test_arena, test_path("w"), test_error);
    CHECK(read && tensor_distance(safetensors_find(read, "w"), &block, 1) == 0);
}

TEST(safetensors, damaged_headers_are_refused) {
    static const char *const CASES[][2] = {
        {"[]", "not a JSON object"},
        {"{\"a\": ", "damaged"},
        {"{\"a\": 1, \"a\": 2}", "duplicate"},
        {"{\"a\": {}}", "needs a dtype"},
        {"{\"__metadata__\": {\"k\": 1}}", "not text"},
        {"{\"a\": {\"dtype\": \"C64\", \"shape\": [1], \"data_offsets\": [0, 8]}}", "type C64"},
        {"{\"a\": {\"dtype\": \"U8\", \"shape\": [-1], \"data_offsets\": [0, 8]}}", "needs a shape"},
        {"{\"a\": {\"dtype\": \"U8\", \"shape\": [4294967296, 4294967296], \"data_offsets\": [0, 0]}}",
         "shape"},
        {"{\"a\": {\"dtype\": \"U8\", \"shape\": [8], \"data_offsets\": [-4, 4]}}", "lies from -4"},
        {"{\"a\": {\"dtype\": \"F32\", \"shape\": [1], \"data_offsets\": [0, 8]}}", "is 4 bytes"},
        {"{\"a\": {\"dtype\": \"F32\", \"shape\": [2], \"data_offsets\": [4, 12]}}", "cut short"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        CHECK(!open_with_header(CASES[index][0], 8));
        CHECK_REFUSED(CASES[index][1]);
    }
    CHECK(!safetensors_open(test_arena, test_write_text("text", "no tensors here"), test_error));
    CHECK_REFUSED("text: is not a safetensors file");
}

TEST(safetensors, names_that_a_file_cannot_hold_are_refused) {
    Tensor tensors[] = {zero_tensor(DTYPE_F32, SHAPE(1)), zero_tensor(DTYPE_F32, SHAPE(1))};
    CHECK(!safetensors_save(test_path("out"), NAMES("a", "a"), tensors, 2, test_error));
    CHECK_REFUSED("twice");
    CHECK(!safetensors_save(test_path("out"), NAMES("\xff"), tensors, 1, test_error));
    CHECK_REFUSED("UTF-8");
    CHECK(!file_exists(test_path("out")));
}
