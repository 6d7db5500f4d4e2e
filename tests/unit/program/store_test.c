#include "tests/support/programs.h"
#include "tests/support/test.h"

static Graph *graph_with(Initial initial, Shape shape) {
    Graph *graph = test_graph();
    Variable variable = {.name = "weights", .role = ROLE_PARAMETER, .initial = initial};
    graph_add_output(graph, "weights", build_variable(graph, &variable, DTYPE_F32, shape));
    return graph;
}

/* The one variable is cut along an axis, among `ranks`. */
static Sharded *cut_along(Graph *graph, int axis, int ranks) {
    Sharded *sharded = one_rank_sharded(graph);
    const Value *variable = sharded->graph->variables.items[0];
    Layout layout = *sharded_layout(sharded, variable);
    Digits digits = {0};
    digits_append(&digits, (Digit){.stride = 1, .size = ranks});
    layout.ranks.count = sharded->ranks = ranks;
    layout.cuts[axis] = cut_plain(sharded->pool, variable->shape.dims[axis], &digits);
    sharded->layouts.items[variable->id] = layout_keep(sharded->pool, &layout);
    return sharded;
}

static Tensor gathered(Graph *graph, int axis, int ranks, uint64_t seed) {
    Tensor whole = zero_tensor(DTYPE_F32, graph->variables.items[0]->shape);
    for (int rank = 0; rank < ranks; rank++) {
        Store *store = store_create(rank, seed, test_arena);
        REQUIRE(store_add(store, cut_along(graph, axis, ranks), test_error) &&
                store_initialize(store, test_error));
        const Block *block = store_find(store, "weights");
        region_write(&block->region, &block->tensor, &whole);
    }
    return whole;
}

TEST(store, random_values_depend_on_the_seed_and_not_on_the_layout) {
    Graph *graph = graph_with((Initial){.kind = INITIAL_UNIFORM, .first = 2, .second = 3}, SHAPE(5, 13));
    Tensor whole = gathered(graph, 0, 1, 9);
    CHECK(tensor_distance((Tensor[]){gathered(graph, 0, 7, 9)}, &whole, 1) == 0);
    CHECK(tensor_distance((Tensor[]){gathered(graph, 1, 3, 9)}, &whole, 1) == 0);
    CHECK(tensor_distance((Tensor[]){gathered(graph, 0, 1, 10)}, &whole, 1) > 0.1);
    for (int64_t index = 0; index < shape_count(&whole.shape); index++) {
        CHECK(tensor_real(&whole, index) >= 2 && tensor_real(&whole, index) <= 3);
    }
}

TEST(store, stored_values_are_converted_in_pieces) {
    Dice dice = {1};
    Tensor stored = random_tensor(&dice, DTYPE_F64, SHAPE(3, 200001));
    Graph *graph = graph_with((Initial){.kind = INITIAL_STORED, .stored = stored}, stored.shape);
    CHECK(tensor_distance((Tensor[]){gathered(graph, 1, 2, 0)}, &stored, 1) < 1e-7);
}

TEST(store, a_variable_without_values_must_be_loaded) {
    Store *store = store_create(0, 0, test_arena);
    REQUIRE(store_add(store, one_rank_sharded(graph_with((Initial){.kind = INITIAL_ABSENT}, SHAPE(2))),
                      test_error));
    CHECK(!store_initialize(store, test_error));
    CHECK_REFUSED("'weights' has no value");
    store_load(store, store_block(store, 0), (Tensor[]){tensor_of(DTYPE_F32, SHAPE(2), (double[]){4, 5})});
    CHECK(store_initialize(store, test_error));
    CHECK(tensor_real(&store_block(store, 0)->tensor, 1) == 5);
}

TEST(store, plans_share_a_block_only_in_one_layout) {
    Graph *graph = graph_with((Initial){0}, SHAPE(4, 4));
    Store *store = store_create(1, 0, test_arena);
    CHECK(store_add(store, cut_along(graph, 0, 2), test_error));
    CHECK(store_add(store, cut_along(graph, 0, 2), test_error));
    CHECK(store_count(store) == 1);
    CHECK(!store_add(store, cut_along(graph, 1, 2), test_error));
    error_clear(test_error);
}
