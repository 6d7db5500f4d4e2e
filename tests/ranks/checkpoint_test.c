/* Checkpoints between random layouts, against the whole tensors that the blocks were cut from. */
#include "runtime/checkpoint/checkpoint.h"
#include "tests/support/blocks.h"
#include "tests/support/random_graph.h"
#include "tests/support/ranks.h"
#include "tests/support/test.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { USUAL_CASES = 12, TENSORS = 6, PERIOD = 1000003 };

static const char *const TENSOR_NAMES[TENSORS] = {"a", "b", "c", "d", "e", "f"};
static const Variable VARIABLE = {.role = ROLE_PARAMETER, .trainable = true};

static Tensor random_whole(Dice *dice) {
    const bool large = dice_chance(dice, 0.1); /* Enough for several tiles in a block. */
    Shape shape = {.rank = (int)dice_between(dice, large, large ? 3 : 4)};
    static const int64_t LONG[] = {0, 400000, 700, 80};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] =
            large ? dice_between(dice, LONG[shape.rank] / 2, LONG[shape.rank]) : dice_between(dice, 1, 12);
    }
    static const DType TYPES[] = {DTYPE_F32, DTYPE_I64, DTYPE_U8};
    return counting_tensor(TYPES[dice_between(dice, 0, COUNT_OF(TYPES) - 1)], shape, PERIOD);
}

static TrainingState random_state(Dice *dice, const Tensor *wholes) {
    Transport *transport = test_transport();
    const int rank = transport_rank(transport);
    LayoutPool pool = layout_pool(test_arena);
    const Block **blocks = ARENA_ARRAY(test_arena, const Block *, TENSORS);
    for (int index = 0; index < TENSORS; index++) {
        Block block = {.name = TENSOR_NAMES[index], .variable = &VARIABLE, .shape = wholes[index].shape};
        const bool anywhere = dice_chance(dice, 0.3);
        block.layout = layout_reduced(
            &pool, random_layout(dice, &pool, &block.shape, transport_size(transport), anywhere));
        block.layout = layout_without_halo(&pool, block.layout);
        block.held = layout_includes(block.layout, rank);
        block.region = block.held ? layout_region(block.layout, rank) : region_whole(&SHAPE(0));
        block.tensor = zero_tensor(wholes[index].dtype, region_shape(&block.region));
        blocks[index] = arena_copy(test_arena, &block, sizeof block);
    }
    return (TrainingState){
        .transport = transport, .count = TENSORS, .blocks = blocks, .position = {.step = 1}};
}

static const char *save_random(Dice *dice, Tensor *wholes) {
    char *path = ARENA_ARRAY(test_arena, char, PATH_MAX);
    snprintf(path, PATH_MAX, "%s", test_path("checkpoint"));
    transport_broadcast(test_transport(), path, PATH_MAX, 0);
    for (int index = 0; index < TENSORS; index++) {
        wholes[index] = random_whole(dice);
    }
    TrainingState state = random_state(dice, wholes);
    for (int index = 0; index < TENSORS; index++) {
        if (state.blocks[index]->held) {
            region_read(&state.blocks[index]->region, &state.blocks[index]->tensor, &wholes[index]);
        }
    }
    REQUIRE(checkpoint_save(&state, path, test_error));
    return path;
}

static bool holds(const TrainingState *state, const Tensor *wholes) {
    bool same = true;
    for (int index = 0; index < TENSORS; index++) {
        const Block *block = state->blocks[index];
        if (block->held) {
            const Tensor expected = zero_tensor(block->tensor.dtype, block->tensor.shape);
            region_read(&block->region, &expected, &wholes[index]);
            same &= tensor_distance(&block->tensor, &expected, 1) == 0;
        }
    }
    return same;
}

static void flip_random_byte(Dice *dice, const char *path) {
    const double place = dice_real(dice);
    if (transport_rank(test_transport()) == 0) {
        const File *file = file_open(test_arena, path, FILE_UPDATE, test_error);
        REQUIRE(file);
        const int64_t offset = (int64_t)(place * (double)lseek(file->descriptor, 0, SEEK_END));
        unsigned char byte = 0;
        CHECK(file_read_at(file, offset, &byte, 1, test_error) &&
              file_write_at(file, offset, &(unsigned char){byte ^ 4}, 1, test_error));
    }
    transport_barrier(test_transport());
}

TEST(checkpoint, any_layout_reads_what_any_other_wrote_or_finds_the_damage) {
    for (int number = 0; number < test_case_count(USUAL_CASES); number++) {
        Dice dice = {test_first_seed() + number};
        Tensor wholes[TENSORS];
        const char *path = save_random(&dice, wholes);
        TrainingState state = random_state(&dice, wholes);
        bool damaged = false;
        CHECK_THAT(checkpoint_load(&state, path, &damaged, test_error) && holds(&state, wholes),
                   "seed %" PRIu64, test_first_seed() + number);
        flip_random_byte(&dice, path);
        /* Only an empty tile's checksum is read by nobody. */
        CHECK(checkpoint_load(&state, path, &damaged, test_error) ? holds(&state, wholes) : damaged);
        error_clear(test_error);
        arena_release(test_arena);
    }
}
