#include "runtime/checkpoint/series.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef LIST(int64_t) Steps;

static const char *checkpoint_name(Arena *arena, int64_t step) {
    return arena_format(arena, "step-%08" PRId64 ".ckpt", step);
}

static const char *checkpoint_path(Arena *arena, const char *folder, int64_t step) {
    return arena_format(arena, "%s/%s", folder, checkpoint_name(arena, step));
}

static int newest_first(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first;
    int64_t b = *(const int64_t *)second;
    return (a < b) - (a > b);
}

/* Of the folder's checkpoints, or else of its drafts, newest first. Other files are the user's. */
static Steps list_steps(Arena *arena, const char *folder, bool drafts, Error *error) {
    Steps steps = {0};
    DIR *listing = opendir(folder);
    if (!listing) {
        if (errno != ENOENT) {
            error_set(error, STATUS_FAILED, "%s: cannot be read: %s", folder, strerror(errno));
        }
        return steps;
    }
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        int64_t step = strtoll(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
        const char *name = checkpoint_name(arena, step);
        if (step > 0 && !strcmp(entry->d_name, drafts ? file_draft_path(arena, name) : name)) {
            LIST_PUSH(arena, &steps, step);
        }
    }
    closedir(listing);
    if (steps.count) {
        qsort(steps.items, (size_t)steps.count, sizeof *steps.items, newest_first);
    }
    return steps;
}

const char *checkpoints_newest(Arena *arena, const char *folder) {
    Steps steps = list_steps(arena, folder, false, &(Error){0});
    return steps.count ? checkpoint_path(arena, folder, steps.items[0]) : NULL;
}

bool checkpoints_exist(const char *folder) {
    Arena scratch = {0};
    bool exist = checkpoints_newest(&scratch, folder) != NULL;
    arena_release(&scratch);
    return exist;
}

static bool is_keeper(const CheckpointSeries *series) {
    return transport_rank(series->state.transport) == 0;
}

/* Removes what killed runs were writing, and keeps the first `damaged` of `steps` from being read or counted
 * again. */
static void tidy(Arena *arena, const char *folder, Steps steps, int damaged, Error *error) {
    Steps drafts = list_steps(arena, folder, true, error);
    for (int index = 0; index < drafts.count; index++) {
        unlink(file_draft_path(arena, checkpoint_path(arena, folder, drafts.items[index])));
    }
    for (int index = 0; index < damaged && index < steps.count; index++) {
        const char *path = checkpoint_path(arena, folder, steps.items[index]);
        file_commit(path, arena_format(arena, "%s.damaged", path), error);
    }
}

/* Counts the damaged ones that it passes. Only the keeper has `steps`. */
static bool load_newest(Arena *arena, CheckpointSeries *series, Steps steps, int *damaged_count,
                        Error *error) {
    TrainingState *state = &series->state;
    for (;; ++*damaged_count) {
        state->position.step = *damaged_count < steps.count ? steps.items[*damaged_count] : 0;
        transport_broadcast(state->transport, &state->position.step, sizeof state->position.step, 0);
        if (!state->position.step) {
            return !*damaged_count ||
                   REFUSE(
                       error,
                       "%s: every checkpoint is damaged; restore one, or remove this folder to start again",
                       series->folder);
        }
        bool damaged = false;
        if (checkpoint_load(state, checkpoint_path(arena, series->folder, state->position.step), &damaged,
                            error) ||
            !damaged) {
            return !error_is_set(error);
        }
        series->observe_damage(arena_format(arena, "skipping a damaged checkpoint: %s", error->message),
                               series->context);
        error_clear(error);
    }
}

bool checkpoints_resume(CheckpointSeries *series, Error *error) {
    Arena scratch = {0};
    Steps steps = is_keeper(series) ? list_steps(&scratch, series->folder, false, error) : (Steps){0};
    int damaged_count = 0;
    if (transport_agree(series->state.transport, error) &&
        load_newest(&scratch, series, steps, &damaged_count, error) && is_keeper(series)) {
        tidy(&scratch, series->folder, steps, damaged_count, error);
    }
    arena_release(&scratch);
    return transport_agree(series->state.transport, error);
}

bool checkpoints_add(CheckpointSeries *series, int64_t step, Error *error) {
    Arena scratch = {0};
    series->state.position.step = step;
    if (is_keeper(series) && !error_is_set(error)) {
        folder_create(series->folder, error);
    }
    if (checkpoint_save(&series->state, checkpoint_path(&scratch, series->folder, step), error) &&
        is_keeper(series)) {
        Steps steps = list_steps(&scratch, series->folder, false, error);
        for (int index = steps.count - 1; index >= 0 && index >= series->keep; index--) {
            unlink(checkpoint_path(&scratch, series->folder, steps.items[index]));
        }
    }
    arena_release(&scratch);
    return transport_agree(series->state.transport, error);
}
