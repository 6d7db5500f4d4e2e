#include "runtime/training/profile.h"

#include "formats/file.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double MICROSECONDS = 1e6;

struct Profile {
    Arena *arena;
    const Program *program;
    const double *predicted; /* This and the next two are by task. */
    TaskTime *last;
    double *totals;
    int64_t runs;
};

Profile *profile_start(Executor *executor, const double *predicted, Arena *arena) {
    const Program *program = executor_program(executor);
    Profile *profile = ARENA_NEW(arena, Profile);
    *profile = (Profile){
        .arena = arena,
        .program = program,
        .predicted = predicted,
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
    TaskSummary summary = program_task_summary(profile->program, task);
    json_t *name = json_string(summary.name);
    double seconds = profile->totals[task] / fmax((double)profile->runs - 1, 1);
    json_t *arguments =
        json_pack("{s:s, s:o, s:s, s:s, s:i, s:i, s:f, s:f, s:f, s:f}", "kernel",
                  summary.is_move ? "move" : summary.kernel, "name", name ? name : json_string("?"), "phase",
                  phase_name(summary.node->phase), "shape", shape_text(&summary.node->results[0]->shape).text,
                  "node", summary.node->id, "slices", summary.slices, "seconds", seconds, "predicted_seconds",
                  profile->predicted[task], "flops", summary.flops, "bytes", (double)summary.bytes);
    return json_pack("{s:s, s:s, s:s, s:i, s:i, s:f, s:f, s:o}", "name", summary.kernel, "cat",
                     phase_name(summary.node->phase), "ph", "X", "pid", rank, "tid", 0, "ts",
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

static const char *const AMOUNTS[] = {"seconds", "predicted_seconds", "flops", "bytes"};

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* Adds a share of a row's amounts to the row under `key`, which starts with the same labels. */
static json_t *add_row(json_t *rows, const char *key, json_t *row, double share) {
    json_t *total = json_object_get(rows, key);
    bool is_new = !total;
    if (is_new) {
        total = json_copy(row);
        json_object_set_new(rows, key, total);
    }
    for (int index = 0; index < COUNT_OF(AMOUNTS); index++) {
        double before = is_new ? 0 : number_of(total, AMOUNTS[index]);
        json_object_set_new(total, AMOUNTS[index],
                            json_real(before + share * number_of(row, AMOUNTS[index])));
    }
    return total;
}

/* Adds one rank's events to the means over all ranks: by task, or else by kernel and phase. */
static void tally_rank(json_t *rows, const json_t *events, int ranks, bool by_task) {
    json_t *own = json_object();
    for (size_t index = 0; index < json_array_size(events); index++) {
        json_t *row = json_object_get(json_array_get(events, index), "args");
        char key[128];
        snprintf(key, sizeof key, "%s %s %.0f", json_string_value(json_object_get(row, "kernel")),
                 json_string_value(json_object_get(row, "phase")), by_task ? number_of(row, "node") : 0);
        add_row(own, key, row, 1);
    }
    const char *key = NULL;
    json_t *row = NULL;
    json_object_foreach(own, key, row) {
        json_t *mean = add_row(rows, key, row, 1.0 / ranks);
        double slowest = fmax(number_of(mean, "slowest_seconds"), number_of(row, "seconds"));
        json_object_set_new(mean, "slowest_seconds", json_real(slowest));
    }
    json_decref(own);
}

static json_t *list_rows(json_t *rows, bool by_task) {
    static const char *const TASK_LABELS[] = {"node", "name", "shape", "slices"};
    json_t *list = json_array();
    const char *key = NULL;
    json_t *row = NULL;
    json_object_foreach(rows, key, row) {
        for (int label = 0; label < (by_task ? 1 : COUNT_OF(TASK_LABELS)); label++) {
            json_object_del(row, TASK_LABELS[label]);
        }
        json_array_append(list, row);
    }
    json_decref(rows);
    return list;
}

/* Takes over the value. */
static const char *json_text(Arena *arena, json_t *value, Error *error) {
    char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!text) {
        error_set(error, STATUS_FAILED, "out of memory for the profile");
        return NULL;
    }
    arena_defer(arena, free, text);
    return text;
}

bool profile_finish(const Profile *profile, Transport *transport, const char *trace_path, const char **report,
                    Error *error) {
    int ranks = transport_size(transport);
    json_t *tasks = json_object();
    json_t *kernels = json_object();
    json_t *timeline = json_array();
    for (int rank = 0; rank < ranks; rank++) {
        json_t *events = fetch_events(profile, transport, rank);
        tally_rank(tasks, events, ranks, true);
        tally_rank(kernels, events, ranks, false);
        json_array_extend(timeline, trace_path ? events : NULL);
        json_decref(events);
    }
    json_t *both =
        json_pack("{s:o, s:o}", "tasks", list_rows(tasks, true), "kernels", list_rows(kernels, false));
    const char *text = json_text(profile->arena, both, error);
    const char *trace = json_text(profile->arena, json_pack("{s:o}", "traceEvents", timeline), error);
    if (transport_rank(transport) == 0 && trace_path && trace) {
        file_replace(trace_path, trace, (int64_t)strlen(trace), error);
    }
    *report = transport_rank(transport) == 0 ? text : NULL;
    return transport_agree(transport, error);
}
