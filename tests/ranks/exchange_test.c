#include "ops/primitives/elementwise/elementwise.h"
#include "parallel/moves/move.h"
#include "runtime/exchange.h"
#include "tests/support/blocks.h"
#include "tests/support/random_graph.h"
#include "tests/support/ranks.h"
#include "tests/support/test.h"

#include <inttypes.h>

enum { USUAL_CASES = 60, AT_ONCE = 3, PERIOD = 9973 };

/* Term t of element i is i * (t + 1), modulo a period, so that sums in f32 are exact. */
static Tensor term_of(const Shape *shape, DType dtype, int term) {
    Tensor whole = counting_tensor(dtype, *shape, PERIOD);
    map_tensors(MAP_MULTIPLY, (Tensor[]){whole, tensor_of(dtype, SCALAR_SHAPE, &(double){term + 1})}, &whole);
    return whole;
}

static Tensor block_of(Dice *dice, const Layout *layout, DType dtype, int rank) {
    return layout_includes(layout, rank) ? random_block(dice, dtype, layout_block_shape(layout, rank))
                                         : (Tensor){.dtype = dtype};
}

static ExchangeSpec random_spec(Dice *dice, LayoutPool *pool, int rank, int ranks) {
    const bool large = dice_chance(dice, 0.03); /* Enough to fill the channels' slots several times. */
    Shape shape = {.rank = large ? 2 : (int)dice_between(dice, 0, 4)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = large ? dice_between(dice, 400, 700) : dice_between(dice, 1, 12);
    }
    const bool anywhere = dice_chance(dice, 0.2);
    const DType dtype = large || dice_chance(dice, 0.6) ? DTYPE_F32 : DTYPE_I64;
    ExchangeSpec spec = {.from = random_layout(dice, pool, &shape, ranks, anywhere)};
    spec.to = layout_reduced(pool, random_layout(dice, pool, &shape, ranks, anywhere));
    Dice own = {dice->state + rank};
    spec.source = block_of(&own, spec.from, dtype, rank);
    spec.target = block_of(&own, spec.to, dtype, rank);
    if (layout_includes(spec.from, rank)) {
        const Region region = layout_region(spec.from, rank);
        const Tensor whole =
            term_of(&shape, dtype, digits_index(&spec.from->partial, rank - spec.from->ranks.first));
        region_read(&region, &spec.source, &whole);
    }
    return spec;
}

static bool has_arrived(const ExchangeSpec *spec, int rank) {
    if (!layout_includes(spec->to, rank)) {
        return true;
    }
    const int terms = digits_size(&spec->from->partial);
    const Shape shape = layout_shape(spec->to);
    const Tensor whole = term_of(&shape, spec->target.dtype,
                                 (spec->from->reduction == REDUCE_MAX ? terms : terms * (terms + 1) / 2) - 1);
    const Region region = layout_region(spec->to, rank);
    const Tensor expected = zero_tensor(whole.dtype, spec->target.shape);
    region_read(&region, &expected, &whole);
    return tensor_distance(&spec->target, &expected, 1) == 0;
}

TEST(exchange, moves_under_way_together_deliver_just_the_planned_bytes) {
    Transport *transport = test_transport();
    const int rank = transport_rank(transport);
    for (int number = 0; number < test_case_count(USUAL_CASES); number++) {
        Dice dice = {test_first_seed() + number};
        LayoutPool pool = layout_pool(test_arena);
        ExchangeSpec specs[AT_ONCE];
        int64_t expected = transport_received_bytes(transport);
        for (int index = 0; index < AT_ONCE; index++) {
            specs[index] = random_spec(&dice, &pool, rank, transport_size(transport));
            expected += 2 * move_received(specs[index].from, specs[index].to, rank) *
                        dtype_size(specs[index].target.dtype);
        }
        Exchange **exchanges = exchanges_create(transport, specs, AT_ONCE, test_arena);
        for (int round = 0; round < 2; round++) {
            for (int index = 0; index < AT_ONCE; index++) {
                exchange_begin(exchanges[index]);
            }
            for (int index = 0; index < AT_ONCE; index++) {
                exchange_end(exchanges[(index + rank) % AT_ONCE]);
                CHECK_THAT(has_arrived(&specs[(index + rank) % AT_ONCE], rank), "seed %" PRIu64,
                           test_first_seed() + number);
            }
        }
        CHECK(transport_received_bytes(transport) == expected);
        arena_release(test_arena);
    }
}

TEST(exchange, the_lowest_failing_ranks_error_reaches_all) {
    Transport *transport = test_transport();
    CHECK(transport_agree(transport, test_error));
    if (transport_rank(transport) >= transport_size(transport) / 2) {
        error_set(test_error, STATUS_BAD_INPUT, "rank %d.", transport_rank(transport));
    }
    CHECK(!transport_agree(transport, test_error));
    CHECK_REFUSED(arena_format(test_arena, "rank %d.", transport_size(transport) / 2));
}
