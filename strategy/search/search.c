#include "strategy/search/search.h"

#include "core/integer.h"
#include "strategy/search/problem.h"

#include <stdlib.h>

enum {
    MOST_ROUNDS = 5,     /* Of solving, and correcting the limit by what the real arena says. */
    NODES_PER_UNIT = 12, /* About, in the sharded graph: for a first guess at the plan's own memory. */
};
/* Choosing what to spread and recompute on two axes takes up to about this, which must itself fit. */
static const int64_t TWO_AXES_BYTES = 128 << 20;
static const int64_t SOLVER_WORK = SOLVER_WORK_PER_SECOND / 3;
static const double WANTED_GAP = 0.005;  /* Under a limit. The cost model is not finer than this. */
static const double PEAK_GAP = 0.03;     /* For the least memory, where nothing fits. */
static const double CLOSE_ENOUGH = 0.03; /* To the limit, so that another round would gain little. */
static const double HOPELESS =
    1.5; /* The model's peak over the limit, past which the real one is not tried. */

typedef struct {
    Mesh mesh;
    int64_t floor; /* Nothing on this mesh costs less, whatever the limit. */
    bool built;
    Problem frugal;
} Arm;

/* A plan's peak as the solver sees it, and as it is. Zeroed before there is one. */
typedef struct {
    int64_t modelled;
    int64_t real;
    int64_t fixed; /* The part of the real one that is not tensors. */
} Peaks;

typedef struct {
    Contest *contest;
    Arena *arena;
    Arena *leader; /* Of the best problem without a limit. */
    Error *error;
    Appraiser appraiser;
    int arm_count;
    Arm *arms;
    Arm **by_floor;
    Peaks lightest; /* Of the plan with the least memory. */
    int64_t *least_bytes;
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
    const Arm *x = *(const Arm *const *)a;
    const Arm *y = *(const Arm *const *)b;
    return x->floor != y->floor ? (x->floor > y->floor) - (x->floor < y->floor)
                                : x->mesh.axes[0].stride - y->mesh.axes[0].stride;
}

static void set_arms(Search *search, const Meshes *meshes, int64_t floor) {
    search->arm_count = meshes->count;
    search->arms = ARENA_ARRAY(search->arena, Arm, meshes->count);
    search->by_floor = ARENA_ARRAY(search->arena, Arm *, meshes->count);
    for (int index = 0; index < meshes->count; index++) {
        search->arms[index] = (Arm){.mesh = meshes->items[index], .floor = floor};
        search->by_floor[index] = &search->arms[index];
    }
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
    qsort(search->by_floor, search->arm_count, sizeof(Arm *), compare_floors);
    return round;
}

static bool solve_arm(Search *search, Arm *arm, int64_t budget, SolverOptions options, Round *round) {
    if (!arm->built) {
        arm->frugal = problem_create(&search->appraiser, &arm->mesh, true, search->arena);
        arm->built = true;
    }
    arm->frugal.solver.memory_limit = budget;
    options.work = SOLVER_WORK;
    SolverResult result;
    if (!solver_solve(search->arena, &arm->frugal.solver, &options, &result, search->error)) {
        return false;
    }
    result.bound = larger(result.bound, arm->floor);
    consider(round, &arm->frugal, &result);
    return true;
}

/* It has no choices if nothing was found that fits. */
static Round solve_within(Search *search, int64_t budget) {
    Round round = {.bound = INT64_MAX};
    for (int index = 0; index < search->arm_count && budget > 0; index++) {
        Arm *arm = search->by_floor[index];
        const int64_t cutoff = round.best.choices ? (int64_t)((double)round.best.cost * (1 - WANTED_GAP)) : 0;
        const SolverOptions options = {.gap = WANTED_GAP, .cutoff = cutoff, .peak_cutoff = budget + 1};
        if (round.best.choices && arm->floor >= cutoff) {
            round.bound = smaller(round.bound, arm->floor);
        } else if (!solve_arm(search, arm, budget, options, &round)) {
            break;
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

/* The fastest plan with about the least memory, since one that ignores time has moves whose buffers the model
 * does not see. It is the same for every limit, so that what an error promises holds. */
static Round solve_lightest(Search *search) {
    Round least = {.bound = INT64_MAX};
    Arm *lightest = NULL;
    for (Arm *arm = search->arms; arm < search->arms + search->arm_count; arm++) {
        const int *before = least.best.choices;
        const int64_t cutoff = before ? (int64_t)((double)least.best.peak * (1 - PEAK_GAP)) + 1 : 0;
        solve_arm(search, arm, 0, (SolverOptions){.gap = PEAK_GAP, .peak_cutoff = cutoff}, &least);
        lightest = least.best.choices != before ? arm : lightest;
    }
    Round priced = {.bound = 0};
    const int64_t budget = (int64_t)((double)least.best.peak * (1 + PEAK_GAP));
    if (lightest) {
        solve_arm(search, lightest, budget, (SolverOptions){.gap = PEAK_GAP, .peak_cutoff = budget + 1},
                  &priced);
    }
    return priced.best.choices ? priced : least;
}

static Peaks peaks_of(const Round *round, const Estimate *estimate) {
    return (Peaks){.modelled = round->best.peak,
                   .real = estimate->peak_bytes,
                   .fixed = estimate->overhead + estimate->staging};
}

static bool lightest_fits(Search *search) {
    if (!search->lightest.real) {
        const Round round = solve_lightest(search);
        const Estimate estimate =
            round.best.choices ? enter(search, &round) : (Estimate){.peak_bytes = INT64_MAX};
        search->lightest = peaks_of(&round, &estimate);
        *search->least_bytes = smaller(*search->least_bytes, search->lightest.real);
    }
    return search->lightest.real <= search->contest->limit;
}

/* Less memory only costs more time, so a plan that is too large and too slow ends the search. */
static bool is_outrun(const Contest *contest, const Estimate *estimate) {
    return contest_is_won(contest) && !contest_fits(contest, estimate) &&
           estimate_seconds(estimate) > estimate_seconds(&contest->winner.estimate);
}

/* The model leaves out fusion and much that lives briefly. A small error is taken to stay as it is, and a
 * large one to grow with the plan, unless there are plans on both sides of the target to go by. */
static int64_t budget_for(int64_t target, Peaks latest, Peaks fitting, Peaks failing) {
    if (fitting.real && failing.real) {
        return fitting.modelled +
               (int64_t)((double)(failing.modelled - fitting.modelled) * (double)(target - fitting.real) /
                         (double)(failing.real - fitting.real));
    }
    const int64_t room = target - latest.fixed;
    const int64_t missed = latest.real - latest.fixed - latest.modelled;
    return 2 * missed < room || missed <= 0
               ? room - missed
               : (int64_t)((double)latest.modelled * (double)room / (double)(latest.modelled + missed));
}

static void search_within_limit(Search *search, Peaks latest) {
    const int64_t limit = search->contest->limit;
    const double step = (double)limit * CLOSE_ENOUGH;
    Peaks fitting = {0};
    Peaks failing = {0};
    for (int number = 0; number < MOST_ROUNDS && !error_is_set(search->error); number++) {
        const int64_t target = limit - (int64_t)(step / 3 * (fitting.real ? failing.real > 0 : number));
        const int64_t budget = smaller(budget_for(target, latest, fitting, failing),
                                       failing.real ? failing.modelled - 1 : INT64_MAX);
        if (fitting.real && (double)(budget - fitting.modelled) < step) {
            return;
        }
        const Round round = solve_within(search, budget);
        if (round.best.choices) {
            const Estimate estimate = enter(search, &round);
            if (!fitting.real && is_outrun(search->contest, &estimate)) {
                return;
            }
            latest = peaks_of(&round, &estimate);
            if (contest_fits(search->contest, &estimate)) {
                fitting = (Peaks){.modelled = budget, .real = latest.real};
            } else {
                failing = latest;
            }
        } else if (!fitting.real && lightest_fits(search)) {
            fitting = latest = search->lightest;
        } else {
            return;
        }
    }
    if (!contest_is_won(search->contest)) {
        lightest_fits(search);
    }
}

/* Whether the fastest plan ends the search. `peaks` are set if it is tried. */
static bool fastest_settles(Search *search, Peaks *peaks) {
    const Contest *contest = search->contest;
    const Round round = solve_without_limit(search);
    if (error_is_set(search->error) ||
        (contest->limit && (double)round.best.peak >= HOPELESS * (double)contest->limit)) {
        return error_is_set(search->error);
    }
    const Estimate estimate = enter(search, &round);
    *search->least_bytes = smaller(*search->least_bytes, estimate.peak_bytes);
    *peaks = peaks_of(&round, &estimate);
    return contest_fits(contest, &estimate) || is_outrun(contest, &estimate) || error_is_set(search->error);
}

/* Where nothing has fitted so far, it first asks whether anything does. */
static void search_meshes(Search *search, const Units *units, const Cluster *stage) {
    const Contest *contest = search->contest;
    const Meshes meshes = meshes_for(units, stage, true, search->arena);
    const bool lean = contest->limit < TWO_AXES_BYTES;
    const Meshes frugal = lean ? meshes_for(units, stage, false, search->arena) : meshes;
    set_arms(search, &frugal, 0);
    if ((contest->hurried || (contest->arena && !contest_is_won(contest))) &&
        (!lightest_fits(search) || contest->hurried)) {
        return;
    }
    if (lean) {
        set_arms(search, &meshes, 0);
    }
    const Estimate bare = estimate_of_memory(stage, &(ProgramMemory){0}, units->units.count * NODES_PER_UNIT);
    Peaks peaks = {.real = bare.peak_bytes, .fixed = bare.peak_bytes};
    if (fastest_settles(search, &peaks)) {
        return;
    }
    if (lean) {
        set_arms(search, &frugal, search->by_floor[0]->floor);
    }
    search_within_limit(search, peaks);
}

bool search_strategy(Contest *contest, int64_t *least_bytes, Error *error) {
    Arena arena = {0};
    const Units units = units_find(contest->strategy, &arena);
    Cluster stage = contest->cluster;
    stage.ranks = contest->strategy->assignment->ranks;
    Search search = {.contest = contest,
                     .arena = &arena,
                     .error = error,
                     .appraiser = appraiser_create(&units, &stage, &arena),
                     .least_bytes = least_bytes};
    search_meshes(&search, &units, &stage);
    arena_destroy(search.leader);
    arena_release(&arena);
    return !error_is_set(error);
}
