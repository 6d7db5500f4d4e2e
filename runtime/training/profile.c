#include "runtime/training/profile.h"

#include "formats/file.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MICROSECONDS = 1e6;

struct Profile {
    Arena *arena;
    const Program *program;
    TaskTime *last; /* This and the totals are by task. */
    double *totals;
    int64_t runs;
};

Profile *profile_start(Executor *executor, Arena *arena) {
    const Program *program = executor_program(executor);
    Profile *profile = ARENA_NEW(arena, Profile);
    *profile = (Profile){
        .arena = arena,
        .program = program,
        .last = ARENA_ARRAY(arena, TaskTime, program_task_count(program)),
        .totals = ARENA_ARRAY(arena, double, program_task_count(program)),
    };
    executor_time_tasks(executor, profile->last);
    return profile;
}

void profile_add_run(Profile *profile) {
    for (int task = 0; task < program_task_count(profile->program); task++) {
        profile->totals[task] = (profile->runs > 1 ? profile->totals[task] : 0) + profile->last[task].seconds;
    }
    profile->runs++;
}

/* A task as a trace event, whose arguments say all that its row needs. */
static json_t *task_event(const Profile *profile, int task, int rank) {
    static const char *const PHASES[] = {"forward", "backward", "update"};
    TaskSummary summary = program_task_summary(profile->program, task);
    json_t *name = json_string(summary.name);
    double seconds = profile->totals[task] / fmax((double)profile->runs - 1, 1);
    json_t *arguments =
        json_pack("{s:o, s:s, s:i, s:b, s:i, s:f, s:f, s:f}", "for", name ? name : json_string("?"), "shape",
                  shape_text(&summary.node->results[0]->shape).text, "node", summary.node->id, "move",
                  summary.is_move, "slices", summary.slices, "mean_seconds", seconds, "flops", summary.flops,
                  "bytes", (double)summary.bytes);
    return json_pack("{s:s, s:s, s:s, s:i, s:i, s:f, s:f, s:o}", "name", summary.kernel, "cat",
                     PHASES[summary.node->phase], "ph", "X", "pid", rank, "tid", 0, "ts",
                     profile->last[task].start * MICROSECONDS, "dur",
                     profile->last[task].seconds * MICROSECONDS, "args", arguments);
}

/* Collective. One rank's events, on rank 0. */
static json_t *fetch_events(const Profile *profile, Transport *transport, int rank) {
    char *text = NULL;
    if (rank == transport_rank(transport)) {
        json_t *events = json_array();
        for (int task = 0; task < program_task_count(profile->program); task++) {
            json_array_append_new(events, task_event(profile, task, rank));
        }
        text = json_dumps(events, JSON_COMPACT);
        json_decref(events);
    }
    int64_t size = text ? (int64_t)strlen(text) : 0;
    transport_broadcast(transport, &size, sizeof size, rank);
    Arena temporary = {0};
    char *received = text ? text : arena_allocate(&temporary, (size_t)size);
    transport_broadcast(transport, received, size, rank);
    json_t *events = transport_rank(transport) == 0 ? json_loadb(received, (size_t)size, 0, NULL) : NULL;
    arena_release(&temporary);
    free(text);
    return events;
}

typedef struct {
    Arena *arena;
    int ranks;
    LIST(ProfileRow *) rows;
    Table by_task;
} Tally;

typedef struct {
    ProfileRow row;
    int rank; /* The last that was counted, and its seconds so far. */
    double rank_seconds;
} TallyRow;

static const char *text_of(Arena *arena, const json_t *object, const char *key) {
    return arena_format(arena, "%s", json_string_value(json_object_get(object, key)));
}

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void count_event(Tally *tally, const json_t *event, int rank) {
    Arena *arena = tally->arena;
    const json_t *arguments = json_object_get(event, "args");
    const char *kernel =
        json_is_true(json_object_get(arguments, "move")) ? "move" : text_of(arena, event, "name");
    const char *key = arena_format(arena, "%s %.0f", kernel, number_of(arguments, "node"));
    TallyRow *entry = table_find_name(&tally->by_task, key);
    if (!entry) {
        entry = ARENA_NEW(arena, TallyRow);
        entry->row = (ProfileRow){.kernel = kernel,
                                  .name = text_of(arena, arguments, "for"),
                                  .phase = text_of(arena, event, "cat"),
                                  .shape = text_of(arena, arguments, "shape"),
                                  .slices = (int)number_of(arguments, "slices")};
        table_put_name(&tally->by_task, key, entry);
        LIST_PUSH(arena, &tally->rows, &entry->row);
    }
    double seconds = number_of(arguments, "mean_seconds");
    entry->rank_seconds = (entry->rank == rank ? entry->rank_seconds : 0) + seconds;
    entry->rank = rank;
    entry->row.seconds += seconds / tally->ranks;
    entry->row.slowest_seconds = fmax(entry->row.slowest_seconds, entry->rank_seconds);
    entry->row.flops += number_of(arguments, "flops") / tally->ranks;
    entry->row.bytes += number_of(arguments, "bytes") / tally->ranks;
}

static void write_trace(const json_t *trace, const char *path, Error *error) {
    char *text = json_dumps(trace, JSON_COMPACT);
    if (text) {
        file_replace(path, text, (int64_t)strlen(text), error);
    } else {
        error_set(error, STATUS_FAILED, "%s: out of memory for the trace", path);
    }
    free(text);
}

bool profile_finish(const Profile *profile, Transport *transport, const char *trace_path, ProfileRows *rows,
                    Error *error) {
    Tally tally = {
        .arena = profile->arena, .ranks = transport_size(transport), .by_task = {.arena = profile->arena}};
    json_t *trace = json_array();
    for (int rank = 0; rank < tally.ranks; rank++) {
        json_t *events = fetch_events(profile, transport, rank);
        for (size_t index = 0; index < json_array_size(events); index++) {
            count_event(&tally, json_array_get(events, index), rank);
        }
        if (trace_path && events) {
            json_array_extend(trace, events);
        }
        json_decref(events);
    }
    for (int index = 0; index < tally.rows.count; index++) {
        LIST_PUSH(profile->arena, rows, *tally.rows.items[index]);
    }
    if (trace_path && transport_rank(transport) == 0) {
        write_trace(trace, trace_path, error);
    }
    json_decref(trace);
    return transport_agree(transport, error);
}
