#include "strategy/solver/solver.h"

#include "strategy/solver/check.h"
#include "strategy/solver/search/search.h"

enum { SHARE_FOR_PEAK = 4 }; /* One part in this many of the work is kept for when nothing fits. */

typedef struct {
    bool found;
    int64_t bound;
} Answer;

/* Changes the choices only if it finds some that fit. */
static Answer ask(Question question, Budget *budget, int64_t patience, int *choices) {
    Arena scratch = {0};
    Model model = model_build(&scratch, &question, budget);
    Finding finding = {.bound = SOLVER_FORBIDDEN};
    if (!model.impossible) {
        finding = search_model(&scratch, &model, budget, patience);
    }
    for (int variable = 0; finding.choices && variable < question.timeline->problem->variable_count;
         variable++) {
        Source source = model.sources[variable];
        choices[variable] = source.choices[source.site < 0 ? 0 : finding.choices[source.site]];
    }
    arena_release(&scratch);
    return (Answer){.found = finding.choices != NULL, .bound = finding.bound};
}

static int64_t next_patience(const Budget *budget) {
    return budget->spent + (budget->options->work - budget->spent) / 4;
}

/* Bisects on the limit without regard to cost, from `low` up, and stops early if the problem's own limit is
 * met. False if all that it finds has a conflict, or is past the cutoff. */
static bool find_least_peak(const Timeline *timeline, int64_t low, Budget *budget, int *choices) {
    const SolverOptions *options = budget->options;
    const int64_t most = options->peak_cutoff > 0 ? options->peak_cutoff - 1 : SOLVER_NO_LIMIT;
    Question question = {.timeline = timeline, .memory_limit = low};
    if (low <= most && ask(question, budget, next_patience(budget), choices).found) {
        return true;
    }
    question.memory_limit = most;
    if ((low >= most && most < SOLVER_NO_LIMIT) ||
        !ask(question, budget, most == SOLVER_NO_LIMIT ? options->work : next_patience(budget), choices)
             .found) {
        return false;
    }
    int64_t high = timeline_peak(timeline, choices);
    while ((double)(high - low - 1) > options->gap * (double)high && !budget_reached(budget, options->work)) {
        question.memory_limit = low + (high - low) / 2;
        if (ask(question, budget, next_patience(budget), choices).found) {
            high = timeline_peak(timeline, choices);
        } else {
            low = question.memory_limit;
        }
    }
    return true;
}

static int64_t total_cost(const SolverProblem *problem, const int *choices) {
    int64_t cost = 0;
    for (int variable = 0; variable < problem->variable_count; variable++) {
        cost += problem->variables[variable].costs[choices[variable]];
    }
    for (int index = 0; index < problem->edge_count; index++) {
        const SolverEdge *edge = &problem->edges[index];
        cost += edge->costs[(int64_t)choices[edge->from] * problem->variables[edge->to].choice_count +
                            choices[edge->to]];
    }
    return cost;
}

static SolverOutcome solve(Question question, Budget *budget, SolverResult *result) {
    const SolverOptions *options = budget->options;
    const Timeline *timeline = question.timeline;
    Answer answer = {.bound = SOLVER_FORBIDDEN};
    if (timeline->floor <= question.memory_limit) {
        answer = ask(question, budget, options->work - options->work / SHARE_FOR_PEAK, result->choices);
    }
    result->bound = answer.bound;
    if (options->cutoff > 0 && answer.bound >= options->cutoff) {
        return SOLVER_CUT_OFF;
    }
    int64_t low = larger(timeline->floor, question.memory_limit);
    if (!answer.found && !find_least_peak(timeline, low, budget, result->choices)) {
        return options->peak_cutoff > 0 ? SOLVER_CUT_OFF : SOLVER_CONFLICTING;
    }
    result->cost = total_cost(timeline->problem, result->choices);
    result->peak = timeline_peak(timeline, result->choices);
    return result->peak <= question.memory_limit ? SOLVER_SOLVED : SOLVER_OVER_LIMIT;
}

bool solver_solve(Arena *arena, const SolverProblem *problem, const SolverOptions *options,
                  SolverResult *result, Error *error) {
    Question question = {.memory_limit = problem->memory_limit};
    if (!solver_check(problem, &question.dearest, error)) {
        return false;
    }
    Arena scratch = {0};
    Timeline timeline = timeline_build(&scratch, problem);
    question.timeline = &timeline;
    Budget budget = {.options = options};
    *result = (SolverResult){.choices = ARENA_ARRAY(arena, int, problem->variable_count)};
    result->outcome = solve(question, &budget, result);
    result->work = budget.spent;
    arena_release(&scratch);
    return true;
}
