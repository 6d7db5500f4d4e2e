/* The public library: small and large operations, a Jacobian beside a copy of it, and steps on two tables. */
#include "tests/support/library.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>

enum { ROUNDS = 7 };

/* The least seconds that the statement takes. */
#define TIME(seconds, repeats, statement)                                   \
    double seconds = INFINITY;                                              \
    for (int round = 0; round < ROUNDS; round++) {                          \
        const double start = omp_get_wtime();                               \
        for (int repeat = 0; repeat < (repeats); repeat++) {                \
            WeftScope scope = weft_scope_begin();                           \
            statement;                                                      \
            weft_scope_end(scope);                                          \
        }                                                                   \
        (seconds) = fmin((seconds), (omp_get_wtime() - start) / (repeats)); \
    }

#define SHOW(repeats, call)                              \
    do {                                                 \
        TIME(seconds, repeats, CHECK((call) != NULL))    \
        printf("%12.3f us  %s\n", seconds * 1e6, #call); \
    } while (0)

TEST(library, operations) {
    test_scope();
    WeftTensor *small = random_handle(&(Dice){1}, WEFT_F32, WEFT_SHAPE(4, 4));
    WeftTensor *large = random_handle(&(Dice){1}, WEFT_F32, WEFT_SHAPE(512, 512));
    WeftTensor *rows = weft_arange(WEFT_I64, 3);
    SHOW(2000, weft_add(small, small));
    SHOW(2000, weft_multiply(small, weft_real(2)));
    SHOW(2000, weft_less(small, small));
    SHOW(2000, weft_tanh(small));
    SHOW(2000, WEFT_INDEX(small, WEFT_AT(1), WEFT_ALL));
    SHOW(2000, weft_view(small, WEFT_SHAPE(-1)));
    SHOW(2000, weft_sum(small, WEFT_AXES(0), false));
    SHOW(2000, weft_mean(small, WEFT_ALL_AXES, false));
    SHOW(2000, weft_any(small, WEFT_ALL_AXES, false));
    SHOW(2000, weft_matmul(small, small));
    SHOW(2000, weft_softmax(small, -1));
    SHOW(2000, weft_concat(WEFT_LIST(small, small), 1));
    SHOW(2000, weft_take(small, rows, 0));
    SHOW(2000, WEFT_INDEX(small, WEFT_BY(rows)));
    SHOW(2000, weft_argmax(small, 1));
    SHOW(5, weft_cast(large, WEFT_F32));
    SHOW(5, weft_add(large, large));
    SHOW(5, weft_tanh(large));
    SHOW(5, weft_sum(large, WEFT_AXES(0), false));
    SHOW(2, weft_matmul(large, large));
}

static WeftList *network(const WeftList *arguments, void *context) {
    static const char *const NAMES[][2] = {{"w1", "b1"}, {"w2", "b2"}, {"w3", "b3"}};
    static const int64_t WIDTHS[] = {2, 64, 64, 1};
    WeftTensor *x = weft_list_item(arguments, 0);
    (void)context;
    for (int layer = 0; layer < COUNT_OF(NAMES); layer++) {
        WeftTensor *w = weft_parameter(NAMES[layer][0], WEFT_F32,
                                       WEFT_SHAPE(WIDTHS[layer + 1], WIDTHS[layer]), WEFT_NORMAL(0, 0.1));
        WeftTensor *b =
            weft_parameter(NAMES[layer][1], WEFT_F32, WEFT_SHAPE(WIDTHS[layer + 1]), WEFT_FILL(0));
        x = weft_add(weft_einsum("si,oi->so", layer ? weft_tanh(x) : x, w), b);
    }
    return WEFT_LIST(x);
}

static double time_program(const char *text, WeftModel model, WeftPass pass, const WeftList *batches) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    int next = 0;
    REQUIRE(!weft_world_create(&world) && !weft_job_parse(text, &job) && !weft_job_set_model(job, model));
    REQUIRE(!weft_program_create(job, world, pass, WEFT_BATCH({"x", weft_list_item(batches, 0)}), &program));
    TIME(seconds, 5,
         CHECK(!weft_program_run(
             program, WEFT_BATCH({"x", weft_list_item(batches, next++ % weft_list_count(batches))}))))
    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_world_destroy(world);
    return seconds;
}

TEST(library, jacobian) {
    test_scope();
    WeftFunction *jacobian =
        weft_jacobian(weft_function(network, NULL), (WeftGradOptions){WEFT_PARAMETERS("*")});
    WeftList *x = WEFT_LIST(random_handle(&(Dice){1}, WEFT_F32, WEFT_SHAPE(1024, 2)));
    WeftTensor *largest = weft_list_item(weft_call(jacobian, x), 2);
    TIME(copy, 2, CHECK(weft_cast(largest, WEFT_F32) != NULL))
    TIME(call, 2, CHECK(weft_call(jacobian, x) != NULL))
    WeftModel model = {jacobian, WEFT_INPUTS({"x", WEFT_F32, {2, {-1, 2}}}),
                       WEFT_OUTPUTS("w1", "b1", "w2", "b2", "w3", "b3")};
    const double planned = time_program("{}", model, WEFT_PASS_FORWARD, x);
    printf(
        "2-64-64-1 on 1,024 samples: %.2f ms called, %.2f ms planned, which is %.1f copies of the result\n",
        call * 1e3, planned * 1e3, planned / copy);
}

static WeftList *look_up(const WeftList *arguments, void *rows) {
    WeftTensor *table =
        weft_parameter("table", WEFT_F32, WEFT_SHAPE(*(const int64_t *)rows, 16), WEFT_FILL(0.5));
    return WEFT_LIST(
        weft_tanh(weft_sum(weft_take(table, weft_list_item(arguments, 0), 0), WEFT_AXES(1), false)));
}

TEST(library, tables) {
    static const char *const KINDS[] = {"sgd", "adagrad, initial_accumulator_value: 0.1"};
    test_scope();
    for (int kind = 0; kind < COUNT_OF(KINDS); kind++) {
        double seconds[2];
        for (int large = 0; large < 2; large++) {
            int64_t rows = large ? 10000000 : 1000000;
            Dice dice = {1};
            WeftTensor *batches[5 * ROUNDS];
            for (int index = 0; index < COUNT_OF(batches); index++) {
                batches[index] = weft_tensor(WEFT_I64, WEFT_SHAPE(1024, 16),
                                             random_indices(&dice, SHAPE(1024, 16), rows).data);
            }
            WeftModel model = {weft_function(look_up, &rows), WEFT_INPUTS({"x", WEFT_I64, {2, {-1, 16}}}),
                               WEFT_OUTPUTS("y")};
            seconds[large] = time_program(
                arena_format(test_arena,
                             "{loss: {kind: output}, optimizer: {kind: %s}, parallel: {threads: 1}}",
                             KINDS[kind]),
                model, WEFT_PASS_TRAINING, weft_list(COUNT_OF(batches), batches));
        }
        printf("%.7s: %.2f ms on a million rows, and %.2f times that on ten million\n", KINDS[kind],
               seconds[0] * 1e3, seconds[1] / seconds[0]);
    }
}
