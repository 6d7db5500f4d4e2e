#include "strategy/search/search.h"

#include "core/integer.h"
#include "strategy/search/problem.h"

#include <stdlib.h>

enum {
    MOST_ROUNDS = 5,     /* Of solving, and correcting the limit by what the real arena says. */
    NODES_PER_UNIT = 12, /* About, in the sharded graph: for a first guess at the plan's own memory. */
};
static const int64_t SOLVER_WORK = SOLVER_WORK_PER_SECOND / 3;
static const double WANTED_GAP = 0.005;  /* Under a limit. The cost model is not finer than this. */
static const double CLOSE_ENOUGH = 0.03; /* To the limit, so that another round would gain little. */
static const double HOPELESS =
    1.5; /* The model's peak over the limit, past which the real one is not tried. */

typedef struct {
    Mesh mesh;
    int64_t floor; /* Nothing on this mesh costs less, whatever the limit. */
    bool built;
    Problem frugal;
} Arm;

typedef struct {
    Contest *contest;
    Arena *arena;
    Arena *leader; /* Of the best problem without a limit. */
    Error *error;
    Appraiser appraiser;
    int arm_count;
    Arm *arms;
} Search;

/* The best of one round over all meshes. */
typedef struct {
    Problem problem;
    SolverResult best;
    int64_t bound;
} Round;

static void consider(Round *round, const Problem *problem, const SolverResult *result) {
    const bool has_answer = result->outcome == SOLVER_SOLVED || result->outcome == SOLVER_OVER_LIMIT;
    const bool alike = round->best.outcome == result->outcome;
    const bool better = result->outcome == SOLVER_SOLVED ? !alike || result->cost < round->best.cost
                                                         : alike && result->peak < round->best.peak;
    if (has_answer && (!round->best.choices || better)) {
        round->problem = *problem;
        round->best = *result;
    }
    round->bound = smaller(round->bound, result->bound);
}

static int compare_floors(const void *a, const void *b) {
    const Arm *x = a;
    const Arm *y = b;
    return x->floor != y->floor ? (x->floor > y->floor) - (x->floor < y->floor)
                                : x->mesh.axes[0].stride - y->mesh.axes[0].stride;
}

/* Only the best problem is kept, since a small job's peak memory is the search's. */
static Round solve_without_limit(Search *search) {
    Round round = {.bound = INT64_MAX};
    for (int index = 0; index < search->arm_count && !error_is_set(search->error); index++) {
        Arena *arena = arena_create();
        const Problem problem = problem_create(&search->appraiser, &search->arms[index].mesh, false, arena);
        SolverResult result = {0};
        if (solver_solve(arena, &problem.solver, &(SolverOptions){.work = SOLVER_WORK}, &result,
                         search->error)) {
            search->arms[index].floor = result.bound;
            consider(&round, &problem, &result);
        }
        const bool leads = round.problem.menus == problem.menus;
        arena_destroy(leads ? search->leader : arena);
        search->leader = leads ? arena : search->leader;
    }
    qsort(search->arms, search->arm_count, sizeof *search->arms, compare_floors);
    return round;
}

static Round solve_within(Search *search, int64_t budget) {
    Round round = {.bound = INT64_MAX};
    for (Arm *arm = search->arms; arm < search->arms + search->arm_count && !error_is_set(search->error);
         arm++) {
        const bool solved = round.best.choices && round.best.outcome == SOLVER_SOLVED;
        const int64_t cutoff = solved ? (int64_t)((double)round.best.cost * (1 - WANTED_GAP)) : 0;
        if (solved && arm->floor >= cutoff) {
            round.bound = smaller(round.bound, arm->floor);
            continue;
        }
        if (!arm->built) {
            arm->frugal = problem_create(&search->appraiser, &arm->mesh, true, search->arena);
            arm->built = true;
        }
        arm->frugal.solver.memory_limit = larger(budget, 0);
        SolverResult result;
        if (solver_solve(search->arena, &arm->frugal.solver,
                         &(SolverOptions){.work = SOLVER_WORK, .gap = WANTED_GAP, .cutoff = cutoff}, &result,
                         search->error)) {
            result.bound = larger(result.bound, arm->floor);
            consider(&round, &arm->frugal, &result);
        }
    }
    return round;
}

/* Has the round's best compete. One that cannot be staged has an endless peak. */
static Estimate enter(Search *search, const Round *round) {
    const double gap =
        round->best.cost > round->bound ? 1 - (double)round->bound / (double)round->best.cost : 0;
    Estimate estimate;
    problem_apply(&round->problem, round->best.choices);
    const bool entered = contest_enter(search->contest, round->best.outcome == SOLVER_SOLVED ? gap : 1,
                                       &estimate, search->error);
    return entered ? estimate : (Estimate){.peak_bytes = INT64_MAX};
}

/* The model leaves out fusion and much that lives briefly, so each round corrects it by the last plan's real
 * peak. */
static void search_within_limit(Search *search, int64_t unmodelled, int64_t *least_bytes) {
    const int64_t limit = search->contest->limit;
    int64_t fitting = 0;         /* The largest budget that has given a plan that fits. */
    int64_t failing = INT64_MAX; /* The smallest model peak of one that does not. */
    for (int number = 0; number < MOST_ROUNDS && !error_is_set(search->error); number++) {
        const int64_t margin = (int64_t)((double)limit * CLOSE_ENOUGH / 3 * number);
        const int64_t budget = smaller(limit - unmodelled, failing - 1) - (fitting ? 0 : margin);
        if (fitting && (double)(budget - fitting) < (double)limit * CLOSE_ENOUGH) {
            return;
        }
        const Round round = solve_within(search, budget);
        if (!round.best.choices) {
            return;
        }
        const Estimate estimate = enter(search, &round);
        const bool fits = contest_fits(search->contest, &estimate);
        if (!fits && round.best.outcome == SOLVER_OVER_LIMIT) {
            break;
        }
        unmodelled = estimate.peak_bytes - round.best.peak;
        fitting = fits ? larger(budget, round.best.peak) : fitting;
        failing = fits ? failing : round.best.peak;
    }
    if (!contest_is_won(
            search->contest)) { /* The same for every limit, so that what an error promises holds. */
        const Round round = solve_within(search, 0);
        *least_bytes =
            round.best.choices ? smaller(*least_bytes, enter(search, &round).peak_bytes) : *least_bytes;
    }
}

bool search_strategy(Contest *contest, int64_t *least_bytes, Error *error) {
    Arena arena = {0};
    const Units units = units_find(contest->strategy, &arena);
    Cluster stage = contest->cluster;
    stage.ranks = contest->strategy->assignment->ranks;
    const Meshes meshes = meshes_for(&units, &stage, &arena);
    Search search = {.contest = contest,
                     .arena = &arena,
                     .error = error,
                     .appraiser = appraiser_create(&units, &stage, &arena),
                     .arm_count = meshes.count,
                     .arms = ARENA_ARRAY(&arena, Arm, meshes.count)};
    for (int index = 0; index < meshes.count; index++) {
        search.arms[index].mesh = meshes.items[index];
    }
    const Round round = solve_without_limit(&search);
    int64_t unmodelled =
        estimate_of_memory(&stage, &(ProgramMemory){0}, units.units.count * NODES_PER_UNIT).peak_bytes;
    bool settled = error_is_set(error);
    if (!settled && (!contest->limit || (double)round.best.peak < HOPELESS * (double)contest->limit)) {
        const Estimate estimate = enter(&search, &round);
        settled = contest_fits(contest, &estimate) || error_is_set(error);
        unmodelled = estimate.peak_bytes - round.best.peak;
    }
    if (!settled) {
        search_within_limit(&search, unmodelled, least_bytes);
    }
    arena_destroy(search.leader);
    arena_release(&arena);
    return !error_is_set(error);
}
