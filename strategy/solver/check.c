#include "strategy/solver/check.h"

#include "core/integer.h"
#include "core/table.h"

#define MOST_BYTES (INT64_C(1) << 62)

/* The largest entry below `barrier`, or 0 if there is none. Negative if any entry is. */
static int64_t largest_below(const int64_t *entries, int64_t count, int64_t barrier) {
    int64_t largest = 0;
    for (int64_t index = 0; index < count; index++) {
        if (entries[index] < 0) {
            return -1;
        }
        largest = entries[index] < barrier ? larger(largest, entries[index]) : largest;
    }
    return largest;
}

static bool has_variable(const SolverProblem *problem, int variable) {
    return variable >= 0 && variable < problem->variable_count;
}

static bool count_dearest(int64_t largest, const char *kind, int index, int64_t *dearest, Error *error) {
    if (largest < 0) {
        return REFUSE(error, "%s %d has a negative cost", kind, index);
    }
    *dearest += largest;
    return *dearest < SOLVER_FORBIDDEN || REFUSE(error, "costs add up to 2^59 or more at %s %d", kind, index);
}

static bool check_variables(const SolverProblem *problem, int64_t *dearest, Error *error) {
    for (int index = 0; index < problem->variable_count; index++) {
        const SolverVariable *variable = &problem->variables[index];
        if (variable->choice_count < 1) {
            return REFUSE(error, "variable %d has no choices", index);
        }
        int64_t largest = largest_below(variable->costs, variable->choice_count, SOLVER_FORBIDDEN);
        if (!count_dearest(largest, "variable", index, dearest, error)) {
            return false;
        }
    }
    return true;
}

static bool check_edges(const SolverProblem *problem, Table *seen, int64_t *dearest, Error *error) {
    for (int index = 0; index < problem->edge_count; index++) {
        const SolverEdge *edge = &problem->edges[index];
        if (!has_variable(problem, edge->from) || !has_variable(problem, edge->to)) {
            return REFUSE(error, "edge %d joins %d and %d, but there are %d variables", index, edge->from,
                          edge->to, problem->variable_count);
        }
        int64_t size =
            (int64_t)problem->variables[edge->from].choice_count * problem->variables[edge->to].choice_count;
        int64_t key[] = {(intptr_t)edge->costs, size};
        void **slot = table_slot(seen, key, sizeof key);
        if (!*slot) {
            int64_t largest = largest_below(edge->costs, size, SOLVER_FORBIDDEN);
            *slot = arena_copy(seen->arena, &largest, sizeof largest);
        }
        if (!count_dearest(*(const int64_t *)*slot, "edge", index, dearest, error)) {
            return false;
        }
    }
    return true;
}

static bool check_usages(const SolverProblem *problem, Error *error) {
    int64_t total = 0;
    for (int index = 0; index < problem->usage_count; index++) {
        const SolverUsage *usage = &problem->usages[index];
        if (!has_variable(problem, usage->variable)) {
            return REFUSE(error, "usage %d belongs to %d, but there are %d variables", index, usage->variable,
                          problem->variable_count);
        }
        for (int choice = 0, count = problem->variables[usage->variable].choice_count; choice < count;
             choice++) {
            if (usage->bytes[choice] < 0 || usage->bytes[choice] >= MOST_BYTES - total) {
                return REFUSE(error, "usage %d is negative, or takes the total to 2^62 bytes", index);
            }
        }
        total += largest_below(usage->bytes, problem->variables[usage->variable].choice_count, MOST_BYTES);
    }
    return problem->memory_limit >= 0 || REFUSE(error, "the memory limit is negative");
}

bool solver_check(const SolverProblem *problem, int64_t *dearest, Error *error) {
    Arena scratch = {0};
    Table seen = {.arena = &scratch};
    *dearest = 0;
    bool valid = check_variables(problem, dearest, error) && check_edges(problem, &seen, dearest, error) &&
                 check_usages(problem, error);
    arena_release(&scratch);
    return valid;
}
