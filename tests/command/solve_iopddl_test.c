#include "tests/support/command.h"

#include <string.h>

static Outcome solve_text(const char *text, const char *seconds) {
    const char *path = test_write_text("instance.json", text);
    return run_program(BUILD_FOLDER "/solve_iopddl", (const char *const[]){path, seconds, NULL});
}

/* Two nodes that overlap in time, whose first strategies are cheap and large. */
static Outcome solve_pair(const char *edge_costs, int limit) {
    return solve_text(TEXT("{\"problem\": {\"name\": \"a \\\"pair\\\" }\", \"usage_limit\": %d,\n"
                           " \"nodes\": {\"intervals\": [[0, 2], [1, 3]], \"costs\": [[1, 5], [1, 9]],\n"
                           "  \"usages\": [[10, 1], [10, 1]]},\n"
                           " \"edges\": {\"nodes\": [[0, 1]], \"costs\": [[%s]]}}}",
                           limit, edge_costs),
                      "5");
}

static bool answered(Outcome outcome, const char *choices) {
    const char *list = strchr(outcome.out, '[');
    return outcome.status == 0 && list && !strcmp(list, TEXT("%s\n", choices));
}

TEST(solve_iopddl, prints_the_best_choices_last) {
    CHECK(answered(solve_pair("0, 0, 0, 0", 20), "[0, 0]"));
    CHECK(answered(solve_pair("0, 0, 0, 0", 11), "[1, 0]"));
    CHECK(answered(solve_pair("0, 0, 1000000000000000000, 0", 11), "[0, 1]"));
}

TEST(solve_iopddl, pays_a_forbidden_cost_if_it_must) {
    CHECK(answered(solve_pair("0, 0, 0, 1000000000000000000", 2), "[1, 1]"));
}

TEST(solve_iopddl, gives_the_least_peak_if_nothing_fits) {
    Outcome outcome = solve_pair("0, 0, 0, 0", 1);
    CHECK(outcome.status == STATUS_FAILED && strstr(outcome.errors, "the least peak was 2"));
}

TEST(solve_iopddl, refuses_bad_input) {
    CHECK_STOPPED(solve_pair("0, 0, 0", 20), STATUS_BAD_INPUT, "edge 0 needs a cost for each pair");
    CHECK_STOPPED(solve_pair("0, 0, 0, -1", 20), STATUS_BAD_INPUT, "edge 0 has a negative cost");
    CHECK_STOPPED(solve_pair("0, 0, 0, x", 20), STATUS_BAD_INPUT, "expected an integer at byte");
    CHECK_STOPPED(solve_text("{\"problem\": {", "5"), STATUS_BAD_INPUT, "instance.json: expected");
    CHECK_STOPPED(solve_text("{}", "5"), STATUS_BAD_INPUT, "problem.nodes needs");
    CHECK_STOPPED(solve_text("{}", "soon"), STATUS_BAD_INPUT, "usage:");
}
