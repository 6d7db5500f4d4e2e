/* What programs fuse, slice and keep in memory, beside the results that they give. */
#include "ops/gradient.h"
#include "ops/kernels/instruction_set.h"
#include "ops/training/optimizer.h"
#include "tests/support/programs.h"
#include "tests/support/test.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const double TOLERANCE = 2e-5;

static int count_tasks(const Program *program, const char *kernel, int least_slices) {
    int count = 0;
    for (int task = 0; task < program_task_count(program); task++) {
        TaskSummary summary = program_task_summary(program, task);
        count += !strcmp(summary.kernel, kernel) && summary.slices >= least_slices;
    }
    return count;
}

/* Has no elements, so it serves only for plans. */
static Value *planned(Graph *graph, Role role, Shape shape) {
    Variable variable = {.name = arena_format(test_arena, "planned%d", graph->variables.count),
                         .role = role,
                         .trainable = role == ROLE_PARAMETER};
    return build_variable(graph, &variable, DTYPE_F32, shape);
}

static Value *sum_of(Graph *graph, Value *x) {
    return build_reduce(graph, REDUCE_SUM, x, axes_between(0, x->shape.rank), false);
}

static void check_on_threads(Graph *graph) {
    for (int threads = 1; threads <= 3; threads++) {
        double error = program_error(graph, threads);
        CHECK_THAT(error < TOLERANCE, "%d threads: error %g", threads, error);
    }
}

static Graph *graph_of_map(Map map, Dice *dice) {
    static const double SPECIAL[] = {0, -0.0, 1, -1, 0.5, 2.5, -6, INFINITY, -INFINITY, NAN};
    Graph *graph = test_graph();
    Value *operands[MAX_MAP_OPERANDS] = {0};
    for (int index = 0; index < map_info(map)->operand_count; index++) {
        Tensor elements = random_tensor(dice, DTYPE_F32, SHAPE(107));
        for (int special = 0; index == 0 && special < COUNT_OF(SPECIAL); special++) {
            tensor_set_real(&elements, special, SPECIAL[special]);
        }
        operands[index] = given_input(graph, elements);
    }
    if (map_info(map)->traits & SELECTS) {
        operands[0] = build_cast(graph, operands[0], DTYPE_BOOL);
    }
    if (map == MAP_OVER_ROOT) { /* Its z is an optimizer's epsilon. */
        operands[2] = build_unary(graph, MAP_ABSOLUTE, operands[2]);
    }
    graph_add_output(graph, "result", build_map(graph, map, operands));
    return graph;
}

TEST(program, every_function_matches_its_formula_on_doubles) {
    Dice dice = {1};
    for (InstructionSet set = INSTRUCTIONS_BASELINE; set <= INSTRUCTIONS_AVX512; set++) {
        instruction_set_limit(set);
        for (Map map = 0; map < MAP_CAST; map++) {
            double error = map_info(map)->traits & INTEGRAL ? 0 : program_error(graph_of_map(map, &dice), 1);
            CHECK_THAT(error < 1e-6, "%s on %s: error %g", map_info(map)->name, instruction_set_name(),
                       error);
        }
    }
}

TEST(program, other_types_convert_or_use_reference_kernels) {
    Dice dice = {2};
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        Graph *graph = test_graph();
        Value *x = build_transpose(graph, random_input(graph, &dice, dtype, SHAPE(37, 21)), (int[]){1, 0});
        Value *real = build_scale(graph, build_cast(graph, x, DTYPE_F32), 3);
        graph_add_output(graph, "flat", build_reshape(graph, x, SHAPE(777)));
        graph_add_output(graph, "back", build_cast(graph, build_cast(graph, real, dtype), DTYPE_F32));
        graph_add_output(graph, "largest", build_reduce(graph, REDUCE_MAX, x, axis_bit(1), false));
        graph_add_output(graph, "truth", build_cast(graph, x, DTYPE_BOOL));
        CHECK_THAT(program_error(graph, 1) < 1e-6, "%s", dtype_name(dtype));
    }
}

TEST(program, every_reduction_over_every_set_of_axes) {
    Dice dice = {3};
    Graph *graph = test_graph();
    Value *x = build_with_scalar(
        graph, MAP_ADD, build_scale(graph, random_input(graph, &dice, DTYPE_F32, SHAPE(70, 3, 141)), 1e-3),
        1);
    for (Reduction reduction = REDUCE_SUM; reduction <= REDUCE_PRODUCT; reduction++) {
        for (Axes axes = 1; axes < 8; axes++) {
            graph_add_output(graph, "reduced", build_reduce(graph, reduction, x, axes, false));
        }
    }
    check_on_threads(graph);
}

TEST(program, threads_share_lookups_and_plain_kernels) {
    Dice dice = {8};
    Graph *graph = test_graph();
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(1, 1009, 53));
    Value *rows = given_input(graph, random_indices(&dice, SHAPE(1013), 1009));
    Value *places = given_input(graph, random_indices(&dice, x->shape, 53));
    Value *taken = build_take(graph, x, rows, 1);
    Value *added = NULL;
    build_gradients(graph, &(Differentiation){1, &taken, &taken, 1, &x}, &added);
    graph_add_output(graph, "taken", taken);
    graph_add_output(graph, "added", added);
    Value *wide =
        random_input(graph, &dice, DTYPE_F32, SHAPE(1009, 96)); /* Whole lines for 2 or 3 threads. */
    Value *wide_taken = build_take(graph, wide, rows, 0);
    build_gradients(graph, &(Differentiation){1, &wide_taken, &wide_taken, 1, &wide}, &added);
    graph_add_output(graph, "wide", added);
    graph_add_output(graph, "along", build_take_along(graph, x, places, 2));
    graph_add_output(graph, "scattered", build_scatter_along(graph, REDUCE_SUM, x, places, 2, 53));
    graph_add_output(graph, "joined", build_concat(graph, (Value *[]){x, x}, 2, 2));
    check_on_threads(graph);
}

static void check_long_sum(void) {
    Graph *graph = test_graph();
    Tensor tenths = zero_tensor(DTYPE_F32, SHAPE(10000));
    tensor_fill(&tenths, 0.1);
    graph_add_output(graph, "sum",
                     sum_of(graph, build_broadcast(graph, given_input(graph, tenths), SHAPE(10000, 10000))));
    Executor *executor = one_rank_executor(graph, 2).executor;
    REQUIRE(executor_run(executor, test_error));
    CHECK(fabs(tensor_real(&executor_output(executor, 0)->tensor, 0) / 1e7 - 1) < 1e-6);
}

TEST(program, a_sum_of_a_hundred_million_terms_is_accurate) {
    for (InstructionSet set = INSTRUCTIONS_BASELINE; set <= INSTRUCTIONS_AVX512; set++) {
        instruction_set_limit(set);
        check_long_sum();
    }
}

TEST(program, views_and_a_chain_make_one_sweep) {
    Graph *graph = test_graph();
    Value *x = build_transpose(graph, planned(graph, ROLE_INPUT, SHAPE(6, 10, 4)), (int[]){1, 0, 2});
    x = build_multiply(graph, build_unary(graph, MAP_EXP, x), planned(graph, ROLE_INPUT, SHAPE(6, 1)));
    x = build_subtract(graph, build_reshape(graph, x, SHAPE(15, 16)),
                       planned(graph, ROLE_INPUT, SHAPE(15, 16)));
    graph_add_output(graph, "sum", sum_of(graph, x));
    Program *program = one_rank_program(graph, 1);
    CHECK(program_task_count(program) == 1);
    CHECK(program_memory(program).activations <= 64);
}

TEST(program, a_softmax_keeps_only_slices_of_its_intermediates) {
    Dice dice = {4};
    Graph *graph = test_graph();
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(307, 203));
    Value *shares = build_softmax(graph, x, axis_bit(1), false);
    graph_add_output(graph, "columns", build_reduce(graph, REDUCE_SUM, shares, axis_bit(0), false));
    graph_add_output(graph, "largest", build_reduce(graph, REDUCE_MAX, shares, axes_between(0, 2), false));
    Program *program = one_rank_program(graph, 1);
    CHECK(count_tasks(program, "sweep", 2) == count_tasks(program, "sweep", 1));
    CHECK(count_tasks(program, "accumulate", 2) == 2);
    CHECK(program_memory(program).activations < 1024);
    check_on_threads(graph);
}

static Graph *trained_layers(int layers, int64_t batch, int64_t width, OptimizerKind kind) {
    Graph *graph = test_graph();
    Value *x = planned(graph, ROLE_INPUT, SHAPE(batch, width));
    for (int layer = 0; layer < layers; layer++) {
        Value *weights =
            build_transpose(graph, planned(graph, ROLE_PARAMETER, SHAPE(width, width)), (int[]){1, 0});
        x = build_add(graph, build_matmul(graph, x, weights), planned(graph, ROLE_PARAMETER, SHAPE(width)));
        x = build_unary(graph, MAP_RELU, x);
    }
    Optimizer optimizer = optimizer_of_kind(kind);
    build_optimizer(graph, &optimizer, sum_of(graph, x));
    return graph;
}

TEST(program, each_gradient_is_used_before_the_next_is_made) {
    const int64_t weight_bytes = 128 * 128 * sizeof(float);
    Program *program = one_rank_program(trained_layers(20, 2, 128, OPTIMIZER_ADAMW), 1);
    ProgramMemory memory = program_memory(program);
    CHECK(memory.optimizer == 2 * memory.parameters);
    CHECK(memory.activations < 2 * weight_bytes);
    CHECK(count_tasks(program, "copy", 1) == 0);
}

TEST(program, a_large_weight_gradient_is_never_stored_whole) {
    const int64_t weight_bytes = 8192 * 8192 * sizeof(float);
    ProgramMemory memory = program_memory(one_rank_program(trained_layers(2, 16, 8192, OPTIMIZER_ADAMW), 1));
    CHECK(memory.activations + memory.scratch < weight_bytes / 16);
}

TEST(program, contractions_run_in_slices_and_accumulate) {
    Dice dice = {5};
    Graph *graph = test_graph();
    Value *rows = random_input(graph, &dice, DTYPE_F32, SHAPE(33001, 1));
    Value *product = build_matmul(graph, rows, random_input(graph, &dice, DTYPE_F32, SHAPE(1, 33)));
    Value *active = build_unary(graph, MAP_RELU, product);
    graph_add_output(graph, "back", build_contract(graph, rows, active, "mk,mn->kn"));
    CHECK(count_tasks(one_rank_program(graph, 2), "contract", 2) == 2);
    CHECK(program_error(graph, 2) < TOLERANCE);
}

TEST(program, products_add_biases_and_earlier_products) {
    Dice dice = {8};
    Graph *graph = test_graph();
    Value *sum = random_input(graph, &dice, DTYPE_F32, SHAPE(70));
    for (int term = 0; term < 3; term++) {
        Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(3, 50, 40));
        sum = build_add(graph, sum,
                        build_matmul(graph, x, random_input(graph, &dice, DTYPE_F32, SHAPE(40, 70))));
    }
    graph_add_output(graph, "sum", sum);
    const Program *program = one_rank_program(graph, 1);
    CHECK(program_task_count(program) == 3);
    CHECK(program_memory(program).activations < 2 * shape_count(&sum->shape) * (int64_t)sizeof(float));
    check_on_threads(graph);
}

TEST(program, a_product_accumulates_in_its_variable) {
    Dice dice = {9};
    Graph *graph = test_graph();
    Value *total = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(90, 70)));
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(300, 90));
    Value *y = random_input(graph, &dice, DTYPE_F32, SHAPE(300, 70));
    graph_add_update(graph, total, build_add(graph, total, build_contract(graph, x, y, "km,kn->mn")));
    CHECK(program_memory(one_rank_program(graph, 1)).activations == 0);
    check_on_threads(graph);
}

TEST(program, threads_cut_a_product_along_any_side) {
    static const char *const EQUATIONS[] = {"mk,kn->mn", "km,kn->mn", "mk,nk->mn", "km,nk->mn"};
    static const int64_t SIDES[][3] = {{800, 35, 33}, {35, 800, 33}, {37, 31, 801}, {31, 37, 801}};
    Dice dice = {10};
    for (int trial = 0; trial < COUNT_OF(EQUATIONS) * COUNT_OF(SIDES); trial++) {
        const char *equation = EQUATIONS[trial % COUNT_OF(EQUATIONS)];
        const int64_t *sides = SIDES[trial / COUNT_OF(EQUATIONS)];
        Graph *graph = test_graph();
        Value *x = random_input(graph, &dice, DTYPE_F32,
                                equation[0] == 'm' ? SHAPE(sides[0], sides[2]) : SHAPE(sides[2], sides[0]));
        Value *y = random_input(graph, &dice, DTYPE_F32,
                                equation[3] == 'n' ? SHAPE(sides[1], sides[2]) : SHAPE(sides[2], sides[1]));
        Value *addend = random_input(graph, &dice, DTYPE_F32, SHAPE(sides[0], sides[1]));
        graph_add_output(graph, "sum", build_add(graph, build_contract(graph, x, y, equation), addend));
        check_on_threads(graph);
    }
}

TEST(program, a_sum_that_would_cut_up_a_product_stays_apart) {
    Graph *graph = test_graph();
    Value *product = build_matmul(graph, planned(graph, ROLE_INPUT, SHAPE(100, 2, 40)),
                                  planned(graph, ROLE_INPUT, SHAPE(40, 70)));
    graph_add_output(graph, "sum", build_add(graph, product, planned(graph, ROLE_INPUT, SHAPE(2, 70))));
    CHECK(count_tasks(one_rank_program(graph, 1), "sweep", 1) == 1);
}

TEST(program, rows_are_added_in_place) {
    Dice dice = {6};
    Graph *graph = test_graph();
    Value *table = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(1000, 8)));
    Value *next = table;
    for (int lookup = 0; lookup < 2; lookup++) {
        Value *indices = given_input(graph, random_indices(&dice, SHAPE(5), 1000));
        Value *rows = build_scale(graph, build_take(graph, lookup ? next : table, indices, 0), 0.5);
        next = build_add_rows(graph, next, (SparseRows){indices, rows});
    }
    graph_add_update(graph, table, next);
    CHECK(program_memory(one_rank_program(graph, 1)).activations < 1024);
    CHECK(program_error(graph, 1) < TOLERANCE);
}

TEST(program, variables_swap_and_outputs_keep_their_old_values) {
    Dice dice = {7};
    Graph *graph = test_graph();
    Value *a = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(200, 200)));
    Value *b = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(200, 200)));
    graph_add_update(graph, a, b);
    graph_add_update(graph, b, build_add(graph, b, build_transpose(graph, a, (int[]){1, 0})));
    graph_add_output(graph, "a", a);
    check_on_threads(graph);
}

TEST(program, bad_data_is_reported_at_the_end_of_a_run) {
    Dice dice = {8};
    Graph *graph = test_graph();
    Value *table = given_parameter(graph, random_tensor(&dice, DTYPE_F32, SHAPE(4, 2)));
    Value *indices = given_input(graph, tensor_of(DTYPE_I64, SHAPE(2), (double[]){1, 77}));
    graph_add_output(graph, "rows", build_take(graph, table, indices, 0));
    graph_add_output(graph, "sum", sum_of(graph, table));
    Executor *executor = one_rank_executor(graph, 1).executor;
    CHECK(!executor_run(executor, test_error));
    CHECK_REFUSED("77");
    Tensor sum = reference_value(graph, graph_find_output(graph, "sum"));
    CHECK(tensor_distance(&executor_find_output(executor, "sum")->tensor, &sum, 1) < TOLERANCE);

    tensor_fill(&executor_input(executor, 0)->tensor, 3);
    CHECK(executor_run(executor, test_error));
    CHECK(tensor_real(&executor_output(executor, 0)->tensor, 0) ==
          tensor_real(&table->variable->initial.stored, 6));
}

TEST(program, what_constants_decide_is_not_part_of_a_step) {
    Dice dice = {9};
    Graph *graph = test_graph();
    Value *rows = build_iota(graph, DTYPE_I64, 300, 0, 2);
    Value *mask = build_binary(graph, MAP_LESS, rows, build_iota(graph, DTYPE_I64, 300, 1, 2));
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(300, 300));
    graph_add_output(graph, "masked", build_where(graph, mask, x, build_scalar(graph, DTYPE_F32, 0)));
    CHECK(program_task_count(one_rank_program(graph, 1)) == 1);
    CHECK(program_error(graph, 1) == 0);
}

TEST(program, reductions_of_one_tensor_share_a_sweep) {
    Dice dice = {10};
    Graph *graph = test_graph();
    Value *x = random_input(graph, &dice, DTYPE_F32, SHAPE(150, 70));
    graph_add_output(graph, "means", build_mean(graph, x, axis_bit(0), false));
    graph_add_output(graph, "peaks", build_reduce(graph, REDUCE_MAX, x, axis_bit(1), false));
    graph_add_output(graph, "squares", sum_of(graph, build_multiply(graph, x, x)));
    Program *program = one_rank_program(graph, 1);
    CHECK(program_task_count(program) == 2);
    CHECK(program_task_summary(program, 1).bytes < 1024);
    check_on_threads(graph);
}

TEST(program, fitted_functions_are_accurate_over_their_whole_range) {
    const Map maps[] = {MAP_TANH, MAP_ERF};
    Tensor points = zero_tensor(DTYPE_F32, SHAPE(20000));
    for (int64_t index = 0; index < points.shape.dims[0]; index++) {
        tensor_set_real(&points, index, (index % 2 ? -1 : 1) * exp((double)index / 1000 - 16));
    }
    for (int run = 0; run < 2 * COUNT_OF(maps); run++) {
        instruction_set_limit(run % 2 ? INSTRUCTIONS_AVX512 : INSTRUCTIONS_BASELINE);
        Graph *graph = test_graph();
        graph_add_output(graph, "y", build_unary(graph, maps[run / 2], given_input(graph, points)));
        Executor *executor = one_rank_executor(graph, 1).executor;
        REQUIRE(executor_run(executor, test_error));
        double worst = 0;
        for (int64_t index = 0; index < points.shape.dims[0]; index++) {
            double exact = map_info(maps[run / 2])->real(tensor_real(&points, index), 0, 0);
            worst = fmax(worst, fabs(tensor_real(&executor_output(executor, 0)->tensor, index) / exact - 1));
        }
        CHECK_THAT(worst < 2 * FLT_EPSILON, "%s is off by %g", map_info(maps[run / 2])->name, worst);
    }
}
