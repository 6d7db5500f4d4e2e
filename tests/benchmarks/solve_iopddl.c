/* solve_iopddl INSTANCE.json SECONDS
 *
 * Runs the strategy solver on an instance of the IOPDDL contest, and prints its choices as a JSON list.
 * Instances reach a gigabyte of integers, and a tree of JSON values for them would take more time and memory
 * than the search does. So this scans their one shape, objects of lists of lists of integers, straight into
 * tables. */
#include "core/integer.h"
#include "core/table.h"
#include "strategy/solver/solver.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

#define WORKING_SHARE 0.5   /* Of the time, so that the work ends first on a slower or a busy machine too. */
#define DEADLINE_SHARE 0.95 /* The clock ends it here at the latest. */
#define MOST_SECONDS 1e6

enum { LONGEST_PATH = 128, LONGEST_LIST = 1 << 29, LARGEST_HEAP_BLOCK = 1 << 24 };

typedef struct {
    int count;
    int64_t *items;
} Numbers;

typedef LIST(Numbers) Lists;

typedef struct {
    Arena *arena;
    Error *error;
    FILE *file;
    int next; /* The character that has been looked at, but not taken. */
    LIST(int64_t) numbers;
    Table copies; /* Equal lists of one field are stored once. */
    Lists intervals;
    Lists node_costs;
    Lists usages;
    Lists ends;
    Lists edge_costs;
    int64_t limit;
} Reader;

static void advance(Reader *reader) {
    reader->next = getc_unlocked(reader->file);
}

static int peek(Reader *reader) {
    while (reader->next != EOF && reader->next <= ' ') {
        advance(reader);
    }
    return reader->next;
}

static bool take(Reader *reader, char wanted) {
    if (peek(reader) != wanted) {
        return false;
    }
    advance(reader);
    return true;
}

static bool expect(Reader *reader, char wanted) {
    return take(reader, wanted) ||
           REFUSE(reader->error, "expected '%c' at byte %ld", wanted, ftell(reader->file));
}

/* Numbers past 63 bits become the largest that fits. */
static bool read_integer(Reader *reader, int64_t *value) {
    bool negative = take(reader, '-');
    if (!isdigit(reader->next)) {
        return REFUSE(reader->error, "expected an integer at byte %ld", ftell(reader->file));
    }
    int64_t size = 0;
    for (; reader->next >= '0' && reader->next <= '9'; advance(reader)) {
        size = size < INT64_MAX / 10 ? size * 10 + (reader->next - '0') : INT64_MAX;
    }
    *value = negative ? -size : size;
    return true;
}

static bool read_numbers(Reader *reader, Lists *lists) {
    reader->numbers.count = 0;
    if (!expect(reader, '[')) {
        return false;
    }
    for (bool more = peek(reader) != ']'; more;
         more = take(reader, ',') && reader->numbers.count < LONGEST_LIST) {
        int64_t value = 0;
        if (!read_integer(reader, &value)) {
            return false;
        }
        LIST_PUSH(reader->arena, &reader->numbers, value);
    }
    size_t size = (size_t)reader->numbers.count * sizeof(int64_t);
    XXH128_hash_t digest = XXH3_128bits_withSeed(reader->numbers.items, size, (uintptr_t)lists);
    void **slot = table_slot(&reader->copies, &digest, sizeof digest);
    *slot = *slot ? *slot : arena_copy(reader->arena, reader->numbers.items, size);
    LIST_PUSH(reader->arena, lists, (Numbers){.count = reader->numbers.count, .items = *slot});
    return expect(reader, ']');
}

static bool read_lists(Reader *reader, Lists *lists) {
    if (!expect(reader, '[')) {
        return false;
    }
    for (bool more = peek(reader) != ']'; more; more = take(reader, ',')) {
        if (!read_numbers(reader, lists)) {
            return false;
        }
    }
    return expect(reader, ']');
}

/* Appends as much of the string as fits to a text of LONGEST_PATH bytes. */
static bool read_string(Reader *reader, char *text) {
    size_t length = strlen(text);
    if (!expect(reader, '"')) {
        return false;
    }
    for (bool escaped = false; reader->next != EOF && (escaped || reader->next != '"'); advance(reader)) {
        escaped = !escaped && reader->next == '\\';
        text[length] = (char)reader->next;
        length += length + 1 < LONGEST_PATH;
    }
    text[length] = '\0';
    return expect(reader, '"');
}

static bool skip_value(Reader *reader) {
    for (int64_t depth = 0; peek(reader) != EOF && (depth || !strchr(",}", reader->next));) {
        char ignored[LONGEST_PATH] = "";
        if (reader->next != '"') {
            depth +=
                (reader->next == '[' || reader->next == '{') - (reader->next == ']' || reader->next == '}');
            advance(reader);
        } else if (!read_string(reader, ignored)) {
            return false;
        }
    }
    return true;
}

static bool read_value(Reader *reader, const char *path);

static bool read_object(Reader *reader, const char *path) {
    if (!expect(reader, '{')) {
        return false;
    }
    for (bool more = peek(reader) != '}'; more; more = take(reader, ',')) {
        char inner[LONGEST_PATH];
        snprintf(inner, sizeof inner, "%s/", path);
        if (!read_string(reader, inner) || !expect(reader, ':') || !read_value(reader, inner)) {
            return false;
        }
    }
    return expect(reader, '}');
}

static bool read_value(Reader *reader, const char *path) {
    const struct {
        const char *path;
        Lists *lists; /* NULL for an object. */
    } fields[] = {{"/problem", NULL},
                  {"/problem/nodes", NULL},
                  {"/problem/edges", NULL},
                  {"/problem/nodes/intervals", &reader->intervals},
                  {"/problem/nodes/costs", &reader->node_costs},
                  {"/problem/nodes/usages", &reader->usages},
                  {"/problem/edges/nodes", &reader->ends},
                  {"/problem/edges/costs", &reader->edge_costs}};
    for (int index = 0; index < COUNT_OF(fields); index++) {
        if (!strcmp(path, fields[index].path)) {
            return fields[index].lists ? read_lists(reader, fields[index].lists) : read_object(reader, path);
        }
    }
    bool is_limit = !strcmp(path, "/problem/usage_limit") && peek(reader) != 'n';
    return is_limit ? read_integer(reader, &reader->limit) : skip_value(reader);
}

static bool make_variables(const Reader *reader, SolverProblem *problem) {
    int count = reader->node_costs.count;
    if (!count || reader->intervals.count != count || reader->usages.count != count) {
        return REFUSE(reader->error, "problem.nodes needs intervals, costs and usages for one node or more");
    }
    SolverVariable *variables = ARENA_ARRAY(reader->arena, SolverVariable, count);
    SolverUsage *usages = ARENA_ARRAY(reader->arena, SolverUsage, count);
    for (int node = 0; node < count; node++) {
        Numbers costs = reader->node_costs.items[node];
        Numbers interval = reader->intervals.items[node];
        if (interval.count != 2 || reader->usages.items[node].count != costs.count) {
            return REFUSE(reader->error, "node %d needs a start, an end, and a usage for each cost", node);
        }
        variables[node] = (SolverVariable){.choice_count = costs.count, .costs = costs.items};
        usages[node] = (SolverUsage){.variable = node,
                                     .start = interval.items[0],
                                     .end = interval.items[1],
                                     .bytes = reader->usages.items[node].items};
    }
    *problem = (SolverProblem){.variable_count = count,
                               .usage_count = count,
                               .variables = variables,
                               .usages = usages,
                               .memory_limit = reader->limit};
    return true;
}

static bool make_edges(const Reader *reader, SolverProblem *problem) {
    if (reader->ends.count != reader->edge_costs.count) {
        return REFUSE(reader->error, "problem.edges needs as many lists of costs as of nodes");
    }
    SolverEdge *edges = ARENA_ARRAY(reader->arena, SolverEdge, reader->ends.count);
    for (int index = 0; index < reader->ends.count; index++) {
        const int64_t *ends = reader->ends.items[index].items;
        Numbers costs = reader->edge_costs.items[index];
        if (reader->ends.items[index].count != 2 || smaller(ends[0], ends[1]) < 0 ||
            larger(ends[0], ends[1]) >= problem->variable_count) {
            return REFUSE(reader->error, "edge %d must join two of the nodes", index);
        }
        if (costs.count !=
            (int64_t)problem->variables[ends[0]].choice_count * problem->variables[ends[1]].choice_count) {
            return REFUSE(reader->error, "edge %d needs a cost for each pair of strategies", index);
        }
        edges[index] = (SolverEdge){.from = (int)ends[0], .to = (int)ends[1], .costs = costs.items};
    }
    problem->edges = edges;
    problem->edge_count = reader->ends.count;
    return true;
}

static bool read_problem(Reader *reader, const char *path, SolverProblem *problem) {
    reader->file = fopen(path, "r");
    if (!reader->file) {
        return REFUSE(reader->error, "%s", strerror(errno));
    }
    bool read = read_object(reader, "");
    fclose(reader->file);
    return read && make_variables(reader, problem) && make_edges(reader, problem);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool is_past(void *deadline) {
    return now() > *(const double *)deadline;
}

static void cap_lists(const Lists *lists, int64_t cap) {
    for (const Numbers *list = lists->items; list < lists->items + lists->count; list++) {
        for (int index = 0; index < list->count; index++) {
            list->items[index] = smaller(list->items[index], cap);
        }
    }
}

/* The contest allows any cost, however large. So if the huge ones cannot all be avoided, or their sum is too
 * much for the solver, they are lowered to the most that it can add up. */
static bool solve(const Reader *reader, const SolverProblem *problem, SolverOptions options,
                  SolverResult *result) {
    if (solver_solve(reader->arena, problem, &options, result, reader->error) &&
        result->outcome == SOLVER_SOLVED) {
        return true;
    }
    int64_t cap = (SOLVER_FORBIDDEN - 1) / ((int64_t)problem->variable_count + problem->edge_count);
    cap_lists(&reader->node_costs, cap);
    cap_lists(&reader->edge_costs, cap);
    error_clear(reader->error);
    options.work -= result->work;
    if (!solver_solve(reader->arena, problem, &options, result, reader->error)) {
        return false;
    }
    printf("costs are capped at %" PRId64 "\n", cap);
    return true;
}

static bool print_result(const SolverProblem *problem, const SolverResult *result, Error *error) {
    if (result->outcome != SOLVER_SOLVED) {
        puts("[]");
        return FAIL(error, "found nothing that fits: the least peak was %" PRId64, result->peak);
    }
    printf("cost %" PRId64 ", bound %" PRId64 ", peak %" PRId64 ", work %" PRId64 "\n", result->cost,
           result->bound, result->peak, result->work);
    for (int node = 0; node < problem->variable_count; node++) {
        printf("%s%d", node ? ", " : "[", result->choices[node]);
    }
    puts("]");
    return true;
}

int main(int count, char **arguments) {
    char *rest = NULL;
    double seconds = count == 3 ? strtod(arguments[2], &rest) : 0;
    if (!(seconds > 0 && seconds <= MOST_SECONDS) || *rest) {
        fputs("usage: solve_iopddl INSTANCE.json SECONDS\n", stderr);
        return STATUS_BAD_INPUT;
    }
    mallopt(M_TRIM_THRESHOLD,
            INT_MAX); /* The search frees and takes back much memory, and page faults are slow. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
    double deadline = now() + DEADLINE_SHARE * seconds;
    SolverOptions options = {.work = (int64_t)(WORKING_SHARE * seconds * SOLVER_WORK_PER_SECOND),
                             .cancelled = is_past,
                             .context = &deadline};
    Arena arena = {0};
    Error error = {0};
    SolverProblem problem = {0};
    SolverResult result = {0};
    Reader reader = {
        .arena = &arena, .error = &error, .next = ' ', .copies = {.arena = &arena}, .limit = SOLVER_NO_LIMIT};
    if (!read_problem(&reader, arguments[1], &problem) || !solve(&reader, &problem, options, &result) ||
        !print_result(&problem, &result, &error)) {
        fprintf(stderr, "%s: %s\n", arguments[1], error.message);
    }
    arena_release(&arena);
    return (int)error.status;
}
