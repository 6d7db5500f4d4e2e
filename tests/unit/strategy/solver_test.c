#include "strategy/solver/solver.h"

#include "core/integer.h"
#include "ops/kernels/instruction_set.h"
#include "tests/support/test.h"
#include "tests/support/values.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_VARIABLES = 16, TIMES = 6 };

static const SolverOptions AMPLE = {.work = 10 * SOLVER_WORK_PER_SECOND};

typedef struct {
    int variables;
    int choices;
    int edges;
    int64_t dearest;
    int64_t largest; /* Of the usages. */
    double forbidden;
} Recipe;

typedef struct {
    int64_t cost;       /* SOLVER_FORBIDDEN if nothing fits. */
    int64_t least_peak; /* INT64_MAX if everything has a conflict. */
} Truth;

static int64_t *random_table(Dice *dice, int count, int64_t largest, double forbidden) {
    int64_t *table = ARENA_ARRAY(test_arena, int64_t, count);
    for (int index = 0; index < count; index++) {
        table[index] = dice_chance(dice, forbidden) ? INT64_MAX : dice_between(dice, 0, largest);
    }
    return table;
}

/* Some edges let one end decide the other, and some share the table of the edge before. */
static SolverEdge random_edge(Dice *dice, const Recipe *recipe, const SolverVariable *variables,
                              const SolverEdge *last) {
    SolverEdge edge = {.from = (int)dice_between(dice, 0, recipe->variables - 1),
                       .to = (int)dice_between(dice, 0, recipe->variables - 1)};
    int columns = variables[edge.to].choice_count;
    int size = variables[edge.from].choice_count * columns;
    if (last && size == variables[last->from].choice_count * variables[last->to].choice_count) {
        edge.costs = last->costs;
        return edge;
    }
    bool decides = dice_chance(dice, recipe->forbidden);
    int64_t *costs = random_table(dice, size, recipe->dearest, decides ? 1 : recipe->forbidden);
    for (int row = 0; decides && row < size; row += columns) {
        costs[row + dice_between(dice, 0, columns - 1)] = dice_between(dice, 0, recipe->dearest);
    }
    edge.costs = costs;
    return edge;
}

static SolverProblem random_problem(Dice *dice, const Recipe *recipe) {
    int count = recipe->variables;
    SolverVariable *variables = ARENA_ARRAY(test_arena, SolverVariable, count);
    SolverEdge *edges = ARENA_ARRAY(test_arena, SolverEdge, recipe->edges);
    SolverUsage *usages = ARENA_ARRAY(test_arena, SolverUsage, 2 * count);
    for (int index = 0; index < count; index++) {
        int choices = (int)dice_between(dice, dice_chance(dice, 0.1) ? 1 : 2, recipe->choices);
        variables[index] =
            (SolverVariable){choices, random_table(dice, choices, recipe->dearest, recipe->forbidden / 4)};
    }
    for (int index = 0; index < recipe->edges; index++) {
        edges[index] = random_edge(dice, recipe, variables, index ? &edges[index - 1] : NULL);
    }
    for (int index = 0; index < 2 * count; index++) {
        int variable = (int)dice_between(dice, 0, count - 1);
        int64_t start = dice_between(dice, 0, TIMES - 1);
        usages[index] =
            (SolverUsage){variable, start, dice_between(dice, start, TIMES),
                          random_table(dice, variables[variable].choice_count, recipe->largest, 0)};
    }
    return (SolverProblem){count, recipe->edges, 2 * count, variables, edges, usages, SOLVER_NO_LIMIT};
}

static int64_t cost_of(const SolverProblem *problem, const int *choices) {
    int64_t cost = 0;
    for (int index = 0; index < problem->variable_count; index++) {
        cost = smaller(cost + smaller(problem->variables[index].costs[choices[index]], SOLVER_FORBIDDEN),
                       SOLVER_FORBIDDEN);
    }
    for (const SolverEdge *edge = problem->edges; edge < problem->edges + problem->edge_count; edge++) {
        int64_t entry =
            edge->costs[choices[edge->from] * problem->variables[edge->to].choice_count + choices[edge->to]];
        cost = smaller(cost + smaller(entry, SOLVER_FORBIDDEN), SOLVER_FORBIDDEN);
    }
    return cost;
}

static int64_t peak_of(const SolverProblem *problem, const int *choices) {
    int64_t levels[TIMES] = {0};
    int64_t peak = 0;
    for (const SolverUsage *usage = problem->usages; usage < problem->usages + problem->usage_count;
         usage++) {
        for (int64_t time = usage->start; time < usage->end; time++) {
            levels[time] += usage->bytes[choices[usage->variable]];
            peak = larger(peak, levels[time]);
        }
    }
    return peak;
}

static Truth brute_force(const SolverProblem *problem) {
    Truth truth = {.cost = SOLVER_FORBIDDEN, .least_peak = INT64_MAX};
    int choices[MOST_VARIABLES] = {0};
    for (int carried = 0; carried < problem->variable_count;) {
        int64_t cost = cost_of(problem, choices);
        if (cost < SOLVER_FORBIDDEN) {
            int64_t peak = peak_of(problem, choices);
            truth.least_peak = smaller(truth.least_peak, peak);
            truth.cost = peak <= problem->memory_limit ? smaller(truth.cost, cost) : truth.cost;
        }
        for (carried = 0; carried < problem->variable_count &&
                          ++choices[carried] == problem->variables[carried].choice_count;) {
            choices[carried++] = 0;
        }
    }
    return truth;
}

/* A limit at or a little below the peak of random choices, which often binds and sometimes cannot be met. */
static void limit_memory(Dice *dice, SolverProblem *problem) {
    int choices[MOST_VARIABLES] = {0};
    for (int index = 0; index < problem->variable_count; index++) {
        choices[index] = (int)dice_between(dice, 0, problem->variables[index].choice_count - 1);
    }
    int64_t peak = peak_of(problem, choices);
    problem->memory_limit = peak - dice_between(dice, 0, peak / 4);
}

/* Also checks that the result describes its own choices. */
static SolverResult solve(const SolverProblem *problem, SolverOptions options) {
    SolverResult result;
    REQUIRE(solver_solve(test_arena, problem, &options, &result, test_error));
    if (result.outcome == SOLVER_SOLVED || result.outcome == SOLVER_OVER_LIMIT) {
        CHECK(result.cost == cost_of(problem, result.choices) && result.cost < SOLVER_FORBIDDEN);
        CHECK(result.peak == peak_of(problem, result.choices));
        CHECK((result.peak <= problem->memory_limit) == (result.outcome == SOLVER_SOLVED));
    }
    return result;
}

static SolverProblem small_problem(Dice *dice) {
    const int64_t sizes[] = {1, 20, 1000000, INT64_C(1) << 54};
    Recipe recipe = {.variables = (int)dice_between(dice, 1, 7), .choices = 4};
    recipe.edges = (int)dice_between(dice, 0, 3 * recipe.variables);
    recipe.dearest = sizes[dice_between(dice, 0, 3)];
    recipe.largest = sizes[dice_between(dice, 0, 3)];
    recipe.forbidden = dice_chance(dice, 0.5) ? 0 : 0.25 * dice_real(dice);
    return random_problem(dice, &recipe);
}

TEST(solver, equals_brute_force) {
    int outcomes[SOLVER_CUT_OFF + 1] = {0};
    for (int seed = 0; seed < 4000; seed++) {
        Dice dice = {seed};
        SolverProblem problem = small_problem(&dice);
        if (seed % 3) {
            limit_memory(&dice, &problem);
        }
        Truth truth = brute_force(&problem);
        SolverResult result = solve(&problem, AMPLE);
        outcomes[result.outcome]++;
        bool right = result.outcome == SOLVER_SOLVED       ? result.cost == truth.cost
                     : result.outcome == SOLVER_OVER_LIMIT ? result.peak == truth.least_peak
                                                           : truth.least_peak == INT64_MAX;
        CHECK_THAT(right && result.bound == truth.cost,
                   "seed %d: outcome %d, cost %" PRId64 ", bound %" PRId64 ", truth %" PRId64, seed,
                   result.outcome, result.cost, result.bound, truth.cost);
    }
    CHECK(outcomes[SOLVER_SOLVED] > 2000 && outcomes[SOLVER_OVER_LIMIT] > 100 &&
          outcomes[SOLVER_CONFLICTING] > 100);
}

TEST(solver, equals_brute_force_on_wide_tables) {
    for (int seed = 0; seed < 100; seed++) {
        Dice dice = {seed};
        Recipe recipe = {
            .variables = 3, .choices = 40, .edges = 5, .dearest = 10000, .largest = 1000, .forbidden = 0.1};
        SolverProblem problem = random_problem(&dice, &recipe);
        limit_memory(&dice, &problem);
        SolverResult result = solve(&problem, AMPLE);
        int64_t cost = result.outcome == SOLVER_SOLVED ? result.cost : SOLVER_FORBIDDEN;
        CHECK_THAT(cost == brute_force(&problem).cost && result.bound == cost, "seed %d", seed);
    }
}

TEST(solver, bounds_hold_on_any_budget) {
    int unfinished = 0;
    for (int seed = 0; seed < 60; seed++) {
        Dice dice = {seed};
        Recipe recipe = {.variables = 11,
                         .choices = 3,
                         .edges = 40,
                         .dearest = 1000,
                         .largest = 100,
                         .forbidden = seed % 2 * 0.03};
        SolverProblem problem = random_problem(&dice, &recipe);
        limit_memory(&dice, &problem);
        Truth truth = brute_force(&problem);
        for (int64_t work = 0; work < 10000000; work = 4 * work + 10000) {
            SolverResult result = solve(&problem, (SolverOptions){.work = work});
            CHECK_THAT(result.bound <= truth.cost, "seed %d, work %" PRId64, seed, work);
            unfinished += result.bound < truth.cost;
        }
        CHECK_THAT(solve(&problem, AMPLE).bound == truth.cost, "seed %d", seed);
    }
    CHECK(unfinished > 50);
}

TEST(solver, stops_at_a_gap_or_a_cutoff) {
    for (int seed = 0; seed < 300; seed++) {
        Dice dice = {seed};
        SolverProblem problem = small_problem(&dice);
        limit_memory(&dice, &problem);
        int64_t best = brute_force(&problem).cost;
        if (best == 0 || best == SOLVER_FORBIDDEN) {
            continue;
        }
        SolverResult near = solve(&problem, (SolverOptions){.work = AMPLE.work, .gap = 0.2});
        CHECK(near.outcome == SOLVER_SOLVED && near.bound <= best);
        CHECK((double)(near.cost - near.bound) <= 0.2 * (double)near.cost);
        CHECK(solve(&problem, (SolverOptions){.work = AMPLE.work, .cutoff = best}).outcome == SOLVER_CUT_OFF);
        SolverResult under = solve(&problem, (SolverOptions){.work = AMPLE.work, .cutoff = best + 1});
        CHECK(under.outcome == SOLVER_SOLVED && under.cost == best);
    }
}

TEST(solver, seeks_the_least_peak_only_below_its_cutoff) {
    int over_limit = 0;
    for (int seed = 0; seed < 300; seed++) {
        Dice dice = {seed};
        SolverProblem problem = small_problem(&dice);
        problem.memory_limit = 0;
        const int64_t least = brute_force(&problem).least_peak;
        if (least > 0 && least < INT64_MAX) {
            SolverOptions options = {.work = AMPLE.work, .peak_cutoff = least};
            CHECK(solve(&problem, options).outcome == SOLVER_CUT_OFF);
            options.peak_cutoff++;
            const SolverResult result = solve(&problem, options);
            CHECK(result.outcome == SOLVER_OVER_LIMIT && result.peak == least);
            over_limit++;
        }
    }
    CHECK(over_limit > 100);
}

/* Equal layers, each three branches and a residual path, in a ring as a tied weight makes. Choices that need
 * less memory cost more, and the limit lies between the extremes. */
static SolverProblem layered_problem(Dice *dice, int layers, int choices) {
    enum { WIDTH = 6, EDGES = 9 };
    const int ends[EDGES][2] = {{0, 1}, {1, 2}, {1, 3}, {1, 4}, {2, 5}, {3, 5}, {4, 5}, {5, 6}, {0, 6}};
    int count = layers * WIDTH;
    SolverVariable *variables = ARENA_ARRAY(test_arena, SolverVariable, count);
    SolverUsage *usages = ARENA_ARRAY(test_arena, SolverUsage, count);
    SolverEdge *edges = ARENA_ARRAY(test_arena, SolverEdge, layers * EDGES);
    for (int index = 0; index < WIDTH; index++) {
        int64_t *bytes = random_table(dice, choices, 1000, 0);
        int64_t *costs = random_table(dice, choices, 100, 0);
        for (int choice = 0; choice < choices; choice++) {
            costs[choice] += 1000 - bytes[choice];
        }
        for (int variable = index; variable < count; variable += WIDTH) {
            variables[variable] = (SolverVariable){choices, costs};
            usages[variable] = (SolverUsage){variable, 0, 1, bytes};
        }
    }
    for (int index = 0; index < layers * EDGES; index++) {
        int first = index / EDGES * WIDTH;
        edges[index] = (SolverEdge){first + ends[index % EDGES][0], (first + ends[index % EDGES][1]) % count,
                                    index < EDGES ? random_table(dice, choices * choices, 1000, 0)
                                                  : edges[index - EDGES].costs};
    }
    return (SolverProblem){count, layers * EDGES, count, variables, edges, usages, 300 * count};
}

TEST(solver, equal_layers_share_their_work) {
    Dice dice = {1};
    SolverProblem problem = layered_problem(&dice, 96, 60);
    SolverResult result = solve(&problem, (SolverOptions){.work = AMPLE.work, .gap = 0.01});
    CHECK(result.outcome == SOLVER_SOLVED && result.bound >= result.cost - result.cost / 100);
    int64_t one_plain_pass = (int64_t)problem.variable_count * 60 * 60 * 60;
    CHECK_THAT(result.work < one_plain_pass / 2, "work %" PRId64, result.work);
}

TEST(solver, repeats_itself_on_every_instruction_set) {
    Dice dice = {2};
    SolverProblem problem = random_problem(
        &dice, &(Recipe){.variables = 40, .choices = 21, .edges = 90, .dearest = 1000, .largest = 100});
    problem.memory_limit = solve(&problem, (SolverOptions){0}).peak * 3 / 4;
    SolverOptions options = {.work = 20000000};
    SolverResult first = solve(&problem, options);
    CHECK(first.outcome == SOLVER_SOLVED && first.work < 2 * options.work);
    for (InstructionSet set = INSTRUCTIONS_BASELINE; set <= INSTRUCTIONS_AVX512; set++) {
        instruction_set_limit(set);
        SolverResult again = solve(&problem, options);
        CHECK(again.bound == first.bound && again.work == first.work);
        CHECK(!memcmp(again.choices, first.choices, 40 * sizeof(int)));
    }
}

/* Each peak has a pair of variables of which only one may take its free, large choice. */
TEST(solver, prices_many_equal_peaks_at_once) {
    enum { PEAKS = 500 };
    static const int64_t costs[][2] = {{0, 7}, {0, 10}};
    static const int64_t bytes[] = {5, 0};
    SolverVariable variables[2 * PEAKS];
    SolverUsage usages[2 * PEAKS];
    for (int index = 0; index < 2 * PEAKS; index++) {
        variables[index] = (SolverVariable){2, costs[index % 2]};
        usages[index] = (SolverUsage){index, index / 2, index / 2 + 1, bytes};
    }
    SolverProblem problem = {2 * PEAKS, 0, 2 * PEAKS, variables, NULL, usages, 5};
    SolverResult result;
    REQUIRE(solver_solve(test_arena, &problem, &(SolverOptions){.work = 100000000}, &result, test_error));
    CHECK(result.outcome == SOLVER_SOLVED && result.cost == INT64_C(7) * PEAKS &&
          result.bound == result.cost);
}

static bool always(void *context) {
    ++*(int *)context;
    return true;
}

TEST(solver, answers_when_cancelled) {
    Dice dice = {3};
    SolverProblem problem = layered_problem(&dice, 8, 10);
    int calls = 0;
    SolverResult result =
        solve(&problem, (SolverOptions){.work = AMPLE.work, .cancelled = always, .context = &calls});
    CHECK(calls > 0 && result.work < AMPLE.work / 1000);
    CHECK(result.outcome == SOLVER_SOLVED);
}

TEST(solver, solves_an_empty_problem) {
    SolverResult result;
    REQUIRE(solver_solve(test_arena, &(SolverProblem){0}, &AMPLE, &result, test_error));
    CHECK(result.outcome == SOLVER_SOLVED && result.cost == 0 && result.bound == 0);
}

static void check_refusal(const SolverProblem *problem, const char *text) {
    SolverResult result;
    CHECK(!solver_solve(test_arena, problem, &AMPLE, &result, test_error));
    CHECK_REFUSED(text);
}

TEST(solver, refuses_broken_problems) {
    int64_t cost = -1;
    int64_t bytes = -1;
    SolverVariable variable = {.costs = &cost};
    SolverEdge edge = {.to = 1, .costs = &cost};
    SolverUsage usage = {.variable = 2, .bytes = &bytes};
    SolverProblem problem = {1, 1, 1, &variable, &edge, &usage, -1};
    check_refusal(&problem, "variable 0 has no choices");
    variable.choice_count = 1;
    check_refusal(&problem, "variable 0 has a negative cost");
    cost = SOLVER_FORBIDDEN - 1;
    check_refusal(&problem, "edge 0 joins 0 and 1");
    edge.to = 0;
    check_refusal(&problem, "costs add up to 2^59 or more at edge 0");
    cost = 1;
    check_refusal(&problem, "usage 0 belongs to 2");
    usage.variable = 0;
    check_refusal(&problem, "usage 0 is negative");
    bytes = 1;
    check_refusal(&problem, "the memory limit is negative");
}
