#include "parallel/convey.h"
#include "parallel/layouts/layout_text.h"
#include "parallel/moves/move.h"
#include "parallel/moves/route.h"
#include "tests/support/blocks.h"
#include "tests/support/random_graph.h"
#include "tests/support/test.h"

#include <string.h>

enum { CASES = 1500, MOST_RANKS = 12 };

/* By brute force: the row-major indices that a rank holds, in its block's order. */
static Tensor held_indices(const Layout *layout, int rank) {
    const Shape shape = layout_shape(layout);
    if (!layout_includes(layout, rank)) {
        return zero_tensor(DTYPE_I64, SHAPE(0));
    }
    int64_t *indices = ARENA_ARRAY(test_arena, int64_t, shape_count(&shape));
    int64_t count = 0;
    for (int64_t index = 0; index < shape_count(&shape); index++) {
        bool held = true;
        int64_t rest = index;
        for (int axis = layout->rank - 1; axis >= 0; axis--) {
            for (int place = layout->cuts[axis]->part_count - 1; place >= 0; place--) {
                const Part *part = &layout->cuts[axis]->parts[place];
                const int64_t block = digits_index(&part->digits, rank - layout->ranks.first);
                const int64_t blocks = digits_size(&part->digits);
                held &= rest % part->extent >= block * part->extent / blocks &&
                        rest % part->extent < (block + 1) * part->extent / blocks;
                rest /= part->extent;
            }
        }
        indices[count] = index;
        count += held;
    }
    return tensor_dense(indices, DTYPE_I64, SHAPE(count));
}

static int64_t lacking(const Layout *from, const Layout *to, int rank) {
    const Tensor held = held_indices(from, rank);
    const Tensor needed = held_indices(to, rank);
    int64_t count = needed.shape.dims[0];
    for (int64_t have = 0, need = 0; have < held.shape.dims[0] && need < needed.shape.dims[0];) {
        const int64_t difference = tensor_integer(&held, have) - tensor_integer(&needed, need);
        count -= difference == 0;
        have += difference <= 0;
        need += difference >= 0;
    }
    return count;
}

static Shape random_factoring(Dice *dice, int64_t count) {
    Shape shape = shape_keep(&(Shape){.rank = (int)dice_between(dice, 1, 4)}, 0);
    for (int64_t prime = 2; count > 1; prime++) {
        for (; count % prime == 0; count /= prime) {
            shape.dims[dice_between(dice, 0, shape.rank - 1)] *= prime;
        }
    }
    return shape;
}

/* The elements that a rank receives when a value is brought from one layout to the other. */
static int64_t conveyed(LayoutPool *pool, const Layout *from, const Layout *to, int ranks, int rank) {
    Sharded sharded = {
        .graph = test_graph(), .ranks = ranks, .node_size = ranks, .microbatches = 1, .pool = pool};
    Value *value = build_variable(sharded.graph, &(Variable){.name = "x"}, DTYPE_F32, layout_shape(from));
    LIST_PUSH(test_arena, &sharded.layouts, from);
    CHECK(sharded_layout(&sharded, sharded_convey(&sharded, value, to, "x", NULL)) == to);
    int64_t received = 0;
    for (int id = 0; id < sharded.graph->nodes.count; id++) {
        const Node *node = sharded.graph->nodes.items[id];
        Route route = {0};
        if (node->op == &op_move) {
            route = route_find(test_arena, sharded_layout(&sharded, node->operands[0]),
                               sharded_layout(&sharded, node->results[0]), rank);
        }
        for (int index = 0; index < route.receives.count; index++) {
            received += route.receives.items[index].peer == rank ? 0 : route.receives.items[index].count;
        }
    }
    return received;
}

static bool stays_in_group(const Layout *from, const Layout *to, int rank) {
    const Digits group = move_group(from, to);
    const Route route = route_find(test_arena, from, to, rank);
    bool stays = true;
    for (int index = 0; index < route.receives.count; index++) {
        stays &= digits_member(&group, 0, route.receives.items[index].peer) == digits_member(&group, 0, rank);
    }
    return stays;
}

TEST(layout, a_rank_receives_only_what_it_lacks_across_any_reshape) {
    for (int seed = 0; seed < CASES; seed++) {
        Dice dice = {seed};
        LayoutPool pool = layout_pool(test_arena);
        const int ranks = (int)dice_between(&dice, 1, MOST_RANKS);
        const int64_t count = dice_between(&dice, 1, 12) * dice_between(&dice, 1, 24);
        const Shape before = random_factoring(&dice, count);
        const Shape after = dice_chance(&dice, 0.3) ? before : random_factoring(&dice, count);
        const Layout *from =
            layout_reduced(&pool, random_layout(&dice, &pool, &before, ranks, seed % 5 == 0));
        const Layout *to = layout_reduced(&pool, random_layout(&dice, &pool, &after, ranks, seed % 5 == 0));
        const Layout *reshaped = layout_reshape(&pool, from, &after);
        for (int rank = 0; rank < ranks; rank++) {
            CHECK_THAT(conveyed(&pool, from, to, ranks, rank) == lacking(from, to, rank), "seed %d", seed);
            CHECK_THAT(!shape_equal(&before, &after) || seed % 5 == 0 || stays_in_group(from, to, rank),
                       "seed %d", seed);
            CHECK_THAT(!reshaped || lacking(from, reshaped, rank) + lacking(reshaped, from, rank) == 0,
                       "seed %d", seed);
        }
        CHECK_THAT(layout_parse(&pool, layout_text(test_arena, from, ranks), ranks, test_error) == from,
                   "seed %d", seed);
        arena_release(test_arena);
    }
}

static const Layout *parsed(LayoutPool *pool, const char *text, int ranks) {
    const Layout *layout = layout_parse(pool, text, ranks, test_error);
    REQUIRE(layout);
    return layout;
}

TEST(layout, a_strided_shard_survives_flattening_and_the_way_back) {
    LayoutPool pool = layout_pool(test_arena);
    const Layout *by_sequence = parsed(&pool, "[6/2@4, 21/4, 5]", 8);
    const Layout *flat = layout_reshape(&pool, by_sequence, &SHAPE(126, 5));
    REQUIRE(flat);
    CHECK(!strcmp(layout_text(test_arena, flat, 8), "[6/2@4*21/4, 5]"));
    CHECK(layout_reshape(&pool, flat, &SHAPE(6, 21, 5)) == by_sequence);
    CHECK(layout_reshape(&pool, parsed(&pool, "[4/4, 3]", 4), &SHAPE(3, 4)) == NULL);
}

TEST(layout, counts_pass_32_bits_at_once) {
    LayoutPool pool = layout_pool(test_arena);
    const MoveSummary *summary = move_summary(&pool, parsed(&pool, "[4194304/4096, 4194304]", 4096),
                                              parsed(&pool, "[4194304, 4194304/4096]", 4096));
    CHECK(summary->kind == MOVE_ALL_TO_ALL);
    CHECK(summary->most_received == (INT64_C(1) << 32) - (INT64_C(1) << 20));
}

TEST(layout, a_reduction_between_nodes_carries_each_element_across_once) {
    LayoutPool pool = layout_pool(test_arena);
    const Layout *whole = parsed(&pool, "[1024, 1024]", 32);
    Layout terms = *whole;
    terms.partial = digits_single(1, 32);
    const Layout *steps[MAX_MOVE_STEPS + 1] = {layout_keep(&pool, &terms)};
    REQUIRE(move_steps(&pool, steps[0], whole, 8, steps + 1) == 4);
    static const char *const GROUPS[] = {"/8", "/4@8", "/4@8", "/8"};
    for (int index = 0; index < COUNT_OF(GROUPS); index++) {
        const MoveSummary *summary = move_summary(&pool, steps[index], steps[index + 1]);
        CHECK(!strcmp(digits_text(test_arena, &summary->group), GROUPS[index]));
        CHECK(summary->kind == (index < 2 ? MOVE_REDUCE_SCATTER : MOVE_ALL_GATHER));
        CHECK(summary->most_received == 1024 * 1024 / 32 * (index % 3 ? 3 : 28));
    }
}

TEST(layout, bad_text_is_refused_with_its_place) {
    static const char *const TEXTS[][2] = {
        {"8/2", "character 1: expected '['"},
        {"[8/2, 8/2]", "overlaps an earlier one"},
        {"[8/3]", "needs a multiple of 3 ranks, not 4"},
        {"[8 8]", "expected ',' or ']'"},
        {"[8/0]", "out of range"},
        {"[99999999999*99999999999]", "too long"},
        {"[0*4/2*99999999999*99999999999]", "too long"},
        {"[8] on 2-4", "out of range"},
        {"[1,1,1,1,1,1,1,1,1]", "expected ']'"},
    };
    LayoutPool pool = layout_pool(test_arena);
    for (int index = 0; index < COUNT_OF(TEXTS); index++) {
        CHECK(!layout_parse(&pool, TEXTS[index][0], 4, test_error));
        CHECK_REFUSED(TEXTS[index][1]);
    }
}
