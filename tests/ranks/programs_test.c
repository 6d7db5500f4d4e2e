/* Functions as models on all ranks, against calls in one process and against dense arithmetic. */
#include "api/handles.h"
#include "tests/support/library.h"
#include "tests/support/ranks.h"

#include <math.h>

enum { MOST_TENSORS = 4, WIDTH = 3, IDS = 12, STEPS = 3 };

static const char *const INPUTS[MOST_TENSORS] = {"a", "b", "c", "d"};
static const char *const OUTPUTS[MOST_TENSORS] = {"p", "q", "r", "s"};

static void destroy_job(void *job) {
    weft_job_destroy(job);
}

static void destroy_program(void *program) {
    weft_program_destroy(program);
}

static WeftWorld *test_world(void) {
    return arena_copy(test_arena, &(WeftWorld){test_transport()}, sizeof(WeftWorld));
}

static WeftJob *job_of(const char *text, WeftFunction *function, const WeftList *arguments, int outputs) {
    WeftInput inputs[MOST_TENSORS];
    for (int index = 0; index < weft_list_count(arguments); index++) {
        WeftTensor *x = weft_list_item(arguments, index);
        inputs[index] = (WeftInput){INPUTS[index], weft_dtype(x), weft_shape(x)};
    }
    WeftJob *job = NULL;
    REQUIRE(weft_job_parse(text, &job) == WEFT_OK);
    arena_defer(test_arena, destroy_job, job);
    REQUIRE(weft_job_set_model(
                job, (WeftModel){function, weft_list_count(arguments), inputs, outputs, OUTPUTS}) == WEFT_OK);
    return job;
}

static WeftProgram *program_of(const WeftJob *job, WeftPass pass, const WeftList *arguments) {
    WeftNamed batch[MOST_TENSORS];
    for (int index = 0; index < weft_list_count(arguments); index++) {
        batch[index] = (WeftNamed){INPUTS[index], weft_list_item(arguments, index)};
    }
    WeftProgram *program = NULL;
    weft_program_create(job, test_world(), pass, weft_list_count(arguments), batch, &program);
    CHECK_THAT(program != NULL, "%s", weft_error_message());
    REQUIRE(program);
    arena_defer(test_arena, destroy_program, program);
    return program;
}

static void check_against_one_process(WeftFunction *function, const WeftList *arguments) {
    static const char *const JOBS[] = {"{}", "parallel: {mode: data_parallel}",
                                       "parallel: {mode: semi_auto_parallel}"};
    const WeftList *expected = weft_call(function, arguments);
    REQUIRE(expected);
    for (int mode = 0; mode < COUNT_OF(JOBS); mode++) {
        WeftProgram *program = program_of(job_of(JOBS[mode], function, arguments, weft_list_count(expected)),
                                          WEFT_PASS_FORWARD, arguments);
        CHECK(weft_program_run(program, 0, NULL) == WEFT_OK);
        for (int index = 0; index < weft_list_count(expected); index++) {
            CHECK_CLOSE(weft_program_read(program, OUTPUTS[index]), weft_list_item(expected, index), 1e-12);
        }
    }
}

static WeftList *cut_network(const WeftList *arguments, void *context) {
    const int ranks = transport_size(test_transport());
    WeftTensor *x = weft_list_item(arguments, 0);
    WeftTensor *square =
        WEFT_SHARD(weft_einsum("ik,jk->ij", x, x), WEFT_SHAPE(1, ranks), WEFT_SHAPE(1, ranks));
    return small_network(WEFT_LIST(weft_matmul(weft_sin(square), x), weft_list_item(arguments, 1)), context);
}

TEST(programs, transforms_match_one_process) {
    test_scope();
    Dice dice = {1};
    WeftTensor *x = random_handle(&dice, WEFT_F64, WEFT_SHAPE(7, 3));
    WeftTensor *w = random_handle(&dice, WEFT_F64, WEFT_SHAPE(3, 5));
    WeftGradOptions everything = {.all_arguments = true, WEFT_PARAMETERS("out")};
    for (int cut = 0; cut < 2; cut++) {
        WeftFunction *network = weft_function(cut ? cut_network : small_network, NULL);
        WeftFunction *gradients = weft_value_and_grad(weft_grad(network, (WeftGradOptions){0}), everything);
        check_against_one_process(gradients, WEFT_LIST(x, w));
        check_against_one_process(weft_jacobian(network, everything), WEFT_LIST(x, w));
        check_against_one_process(weft_vmap(gradients, (WeftVmapOptions){WEFT_IN_AXES(1, WEFT_SHARED)}),
                                  WEFT_LIST(random_handle(&dice, WEFT_F64, WEFT_SHAPE(7, 5, 3)), w));
    }
}

static WeftList *sparse_products(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *indices = weft_list_item(arguments, 0);
    WeftTensor *dense = weft_list_item(arguments, 2);
    WeftTensor *coo = weft_coo(indices, weft_list_item(arguments, 1), WEFT_SHAPE(5, 5));
    WeftTensor *rows =
        weft_row_sparse(WEFT_INDEX(indices, WEFT_SLICE(0, 5, 1), WEFT_AT(0)), dense, WEFT_SHAPE(5, 5));
    WeftTensor *product =
        WEFT_SHARD(weft_matmul(coo, dense), WEFT_SHAPE(transport_size(test_transport()), 1));
    return WEFT_LIST(weft_sin(weft_matmul(rows, weft_matmul(product, coo))));
}

TEST(programs, sparse_products_match_one_process) {
    test_scope();
    Dice dice = {2};
    WeftList *arguments = WEFT_LIST(
        weft_tensor(WEFT_I64, WEFT_SHAPE(11, 2), random_indices(&dice, SHAPE(11, 2), 5).data),
        random_handle(&dice, WEFT_F64, WEFT_SHAPE(11)), random_handle(&dice, WEFT_F64, WEFT_SHAPE(5, 5)));
    check_against_one_process(
        weft_value_and_grad(weft_function(sparse_products, NULL), (WeftGradOptions){WEFT_ARGUMENTS(1, 2)}),
        arguments);
}

/* The context is the table. */
static WeftList *two_lookups(const WeftList *arguments, void *context) {
    WeftTensor *first = weft_take(context, weft_list_item(arguments, 0), 0);
    WeftTensor *second = weft_take(context, weft_list_item(arguments, 1), 0);
    return WEFT_LIST(weft_mean(weft_sin(weft_multiply(first, second)), WEFT_ALL_AXES, false));
}

static WeftList *random_ids(Dice *dice) {
    return WEFT_LIST(
        weft_tensor(WEFT_I64, WEFT_SHAPE(IDS), random_indices(dice, SHAPE(IDS), 30).data),
        weft_subtract(weft_tensor(WEFT_I64, WEFT_SHAPE(IDS), random_indices(dice, SHAPE(IDS), 30).data),
                      weft_integer(9)));
}

typedef enum { SGD, ADAGRAD, LAZY_ADAM, KIND_COUNT } Kind;

/* One step on the dense gradient, clipped to a norm of 0.1, at a rate of 0.5. */
static void step_densely(Kind kind, WeftTensor *table, WeftTensor *gradient, double *moments, int step) {
    const double norm = sqrt(weft_item(weft_sum(weft_multiply(gradient, gradient), WEFT_ALL_AXES, false)));
    double *elements = weft_data(table, NULL);
    const double *slopes = weft_data(gradient, NULL);
    for (int64_t at = 0; at < weft_size(table); at++) {
        const double slope = slopes[at] * fmin(1, 0.1 / (norm + 1e-6));
        double *own = &moments[2 * at];
        if (kind == LAZY_ADAM && slope != 0) {
            own[0] += 0.1 * (slope - own[0]);
            own[1] += 0.001 * (slope * slope - own[1]);
            elements[at] -=
                0.5 * sqrt(1 - pow(0.999, step)) / (1 - pow(0.9, step)) * own[0] / (sqrt(own[1]) + 1e-8);
        } else if (kind != LAZY_ADAM) {
            own[0] += slope * slope;
            elements[at] -= 0.5 * slope / (kind == SGD ? 1 : sqrt(own[0]) + 1e-10);
        }
    }
}

static void check_sparse_training(Kind kind, const char *parallel) {
    enum { ROWS = 20000 }; /* Beside these, the lookups' own traffic is small under any plan. */
    static const char *const KINDS[] = {"sgd", "adagrad", "adam, lazy: true"};
    Dice dice = {3};
    WeftTensor *table = weft_parameter_of("table", random_handle(&dice, WEFT_F64, WEFT_SHAPE(ROWS, WIDTH)));
    WeftFunction *model = weft_function(two_lookups, table);
    const char *text = arena_format(
        test_arena, "{loss: {kind: output}, optimizer: {kind: %s, lr: 0.5, clip_norm: 0.1}, parallel: %s}",
        KINDS[kind], parallel);
    WeftProgram *program =
        program_of(job_of(text, model, random_ids(&dice), 1), WEFT_PASS_TRAINING, random_ids(&dice));
    double *moments = ARENA_ARRAY(test_arena, double, 2 * ROWS * WIDTH);
    const int64_t before = transport_received_bytes(test_transport());
    for (int step = 1; step <= STEPS; step++) {
        WeftList *ids = random_ids(&dice);
        CHECK(weft_program_run(program, WEFT_BATCH({"a", weft_list_item(ids, 0)},
                                                   {"b", weft_list_item(ids, 1)})) == WEFT_OK);
        step_densely(kind, table,
                     weft_apply(weft_grad(model, (WeftGradOptions){WEFT_PARAMETERS("table")}), ids), moments,
                     step);
    }
    const int64_t received = (transport_received_bytes(test_transport()) - before) / STEPS;
    CHECK_THAT(received < ROWS * WIDTH * (int64_t)sizeof(double) / 10, "%s moved %d bytes", text,
               (int)received);
    CHECK_CLOSE(weft_program_read(program, "table"), table, 1e-9);
}

TEST(programs, tables_train_on_touched_rows_only) {
    test_scope();
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        check_sparse_training(kind, "{}");
        check_sparse_training(kind, "{mode: data_parallel}");
        /* No search: across hosts, it rightly finds a table this small cheaper to move than to wait on. */
        check_sparse_training(
            kind, arena_format(test_arena,
                               "{mode: semi_auto_parallel, mesh: {rows: %d}, layouts: {table: [rows, null]}}",
                               transport_size(test_transport())));
    }
}

TEST(programs, failures_reach_every_rank_and_leave_the_program_usable) {
    test_scope();
    WeftList *ids = random_ids(&(Dice){4});
    WeftFunction *model =
        weft_function(two_lookups, weft_parameter("table", WEFT_F32, WEFT_SHAPE(40, 2), WEFT_FILL(1)));
    WeftProgram *program =
        program_of(job_of("parallel: {mode: data_parallel}", model, ids, 1), WEFT_PASS_FORWARD, ids);
    WeftTensor *good = weft_list_item(ids, 0);
    CHECK_FAILS(!weft_program_read(program, "p"), "before the first run");
    CHECK_FAILS(weft_program_run(program, WEFT_BATCH({"A", good})) != WEFT_OK, "'A' is no input");
    CHECK_FAILS(weft_program_run(program, WEFT_BATCH({"a", weft_integer(1)})) != WEFT_OK,
                "the job takes i64 [12]");
    CHECK_FAILS(weft_program_run(program, WEFT_BATCH({"a", WEFT_ASSIGNED(good, weft_integer(40),
                                                                         WEFT_AT(-1))})) != WEFT_OK,
                "40 is out of range");
    CHECK_FAILS(weft_program_run(program, WEFT_BATCH({"a", transport_rank(test_transport())
                                                               ? good
                                                               : weft_view(good, WEFT_SHAPE(5))})) != WEFT_OK,
                "cannot reshape");
    CHECK(weft_program_run(program, WEFT_BATCH({"a", good}, {"table", weft_full(WEFT_F32, WEFT_SHAPE(40, 2),
                                                                                2)})) == WEFT_OK);
    CHECK(fabs(weft_item(weft_program_read(program, "p")) - sin(4)) < 1e-6);
    WeftList *places = NULL;
    CHECK(weft_size(weft_program_block(program, "table", &places)) == 80 &&
          weft_size(weft_list_item(places, 0)) == 40);
}

TEST(programs, a_failed_job_or_program_carries_its_message_to_the_end) {
    test_scope();
    WeftList *ids = random_ids(&(Dice){4});
    WeftFunction *model =
        weft_function(two_lookups, weft_parameter("table", WEFT_F32, WEFT_SHAPE(40, 2), WEFT_FILL(1)));
    WeftJob *job = job_of("{}", model, ids, 1);
    WeftProgram *program = NULL;
    if (transport_rank(test_transport()) == 0) {
        weft_job_parse("{loss: [", &job);
        weft_job_set(job, "train.steps=1");
        weft_job_set_model(job, (WeftModel){model, WEFT_OUTPUTS("y")});
        weft_job_set_data(job, "train", "a", weft_list_item(ids, 0));
        CHECK_FAILS(weft_job_plan(job, (WeftPlanOptions){0}, &(char *){NULL}) == WEFT_BAD_INPUT,
                    "invalid YAML");
    }
    CHECK_FAILS(weft_job_train(job, test_world(), NULL, NULL) == WEFT_BAD_INPUT, "invalid YAML");
    weft_program_create(job, test_world(), WEFT_PASS_FORWARD, 0, NULL, &program);
    CHECK_FAILS(weft_program_run(program, 0, NULL) == WEFT_BAD_INPUT, "invalid YAML");
    CHECK_FAILS(!weft_program_read(program, "p") && !weft_program_block(program, "p", NULL), "invalid YAML");
    CHECK_FAILS(weft_job_train(job, NULL, NULL, NULL) == WEFT_BAD_INPUT, "invalid YAML");
}

static WeftList *dropped(const WeftList *arguments, void *context) {
    (void)context;
    return WEFT_LIST(weft_dropout(weft_list_item(arguments, 0), 0.5));
}

static WeftList *scaled_after(const WeftList *arguments, void *function) {
    WeftTensor *scale =
        weft_parameter("scale", WEFT_F32, weft_shape(weft_list_item(arguments, 0)), WEFT_FILL(0));
    return WEFT_LIST(weft_multiply(weft_apply(function, arguments), scale));
}

TEST(programs, vmap_gives_each_item_its_own_dropout) {
    test_scope();
    WeftList *ones = WEFT_LIST(weft_full(WEFT_F32, WEFT_SHAPE(4, 3, 32), 1));
    WeftFunction *function = weft_function(dropped, NULL);
    WeftTensor *trained[3];
    for (int depth = 0; depth < COUNT_OF(trained); depth++) {
        WeftJob *job = job_of("{loss: {kind: output}, optimizer: {kind: sgd}}",
                              weft_function(scaled_after, function), ones, 1);
        WeftProgram *program = program_of(job, WEFT_PASS_TRAINING, ones);
        CHECK(weft_program_run(program, 0, NULL) == WEFT_OK);
        trained[depth] = weft_program_read(program, "scale");
        CHECK(weft_item(weft_min(trained[depth], WEFT_ALL_AXES, false)) < 0);
        CHECK_CLOSE(trained[depth], trained[0], 0);
        function = weft_vmap(function, (WeftVmapOptions){0});
    }
}
