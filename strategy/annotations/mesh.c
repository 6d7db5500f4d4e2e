/* `mesh` names digits of the rank, and `layouts` cuts tensors by those names. */
#include "strategy/annotations/annotations.h"

#include <inttypes.h>
#include <string.h>

const char *annotated_ranks_text(const Strategy *strategy, Arena *arena) {
    const Stages *stages = &strategy->stages;
    return arena_format(arena, "the %d rank%s%s", stages->grain, stages->grain == 1 ? "" : "s",
                        stages->count == 1 ? ""
                        : stages->ranks % stages->count == 0
                            ? " of a stage"
                            : " that all of the unequal stages are multiples of");
}

static bool check_mesh(const Strategy *strategy, Error *error) {
    const Parallelism *parallelism = strategy->parallelism;
    const int ranks = strategy->stages.grain;
    int64_t size = 1;
    for (int index = 0; index < parallelism->mesh.count && size <= MAX_RANKS; index++) {
        size *= parallelism->mesh.items[index].size;
    }
    if (ranks % size != 0) {
        error_add_line(error, "%s: the mesh has %s%" PRId64 " places, which does not divide %s",
                       parallelism->mesh_place, size > MAX_RANKS ? "at least " : "", size,
                       annotated_ranks_text(strategy, strategy->assignment->graph->arena));
    }
    return ranks % size == 0;
}

/* The axis's place in the mesh, or -1. */
static int find_axis(const Parallelism *parallelism, const char *name, Digit *digit) {
    digit->stride = 1;
    for (int index = parallelism->mesh.count - 1; index >= 0; index--) {
        digit->size = (int)parallelism->mesh.items[index].size;
        if (!strcmp(parallelism->mesh.items[index].name, name)) {
            return index;
        }
        digit->stride *= digit->size;
    }
    return -1;
}

static const char *axis_names(const Parallelism *parallelism, Arena *arena) {
    const char *names = parallelism->mesh.count ? "the mesh has" : "the job has no mesh";
    for (int index = 0; index < parallelism->mesh.count; index++) {
        names =
            arena_format(arena, "%s%s '%s'", names, index ? "," : "", parallelism->mesh.items[index].name);
    }
    return names;
}

static bool read_digits(const Parallelism *parallelism, const LayoutAnnotation *annotation, Digits *dims,
                        Arena *arena, Error *error) {
    int *users = ARENA_ARRAY(arena, int, parallelism->mesh.count); /* 1 + the dimension that an axis cuts. */
    bool valid = true;
    for (int axis = 0; axis < annotation->rank; axis++) {
        for (int index = 0; index < annotation->dims[axis].count; index++) {
            const char *name = annotation->dims[axis].items[index];
            Digit digit;
            const int found = find_axis(parallelism, name, &digit);
            if (found < 0) {
                error_add_line(error, "%s: '%s' cuts dimension %d by '%s', but %s", annotation->place,
                               annotation->pattern, axis, name, axis_names(parallelism, arena));
            } else if (users[found]) {
                error_add_line(error,
                               "%s: '%s' uses '%s' for dimension %d and again for dimension %d; put null for "
                               "one of them",
                               annotation->place, annotation->pattern, name, users[found] - 1, axis);
            } else {
                users[found] = axis + 1;
                digits_append(&dims[axis], digit);
                continue;
            }
            valid = false;
        }
    }
    return valid;
}

typedef struct {
    bool valid;
    Digits dims[MAX_RANK];
} Resolved;

void layouts_apply(Strategy *strategy, const LayoutAnnotation *const *matches, Error *error) {
    const Parallelism *parallelism = strategy->parallelism;
    Assignment *assignment = strategy->assignment;
    const Graph *graph = assignment->graph;
    if (!check_mesh(strategy, error)) {
        return;
    }
    Resolved *resolved = ARENA_ARRAY(graph->arena, Resolved, parallelism->layouts.count);
    for (int index = 0; index < parallelism->layouts.count; index++) {
        resolved[index].valid = read_digits(parallelism, &parallelism->layouts.items[index],
                                            resolved[index].dims, graph->arena, error);
    }
    for (int id = 0; id < graph->values.count; id++) {
        const Value *value = graph->values.items[id];
        const LayoutAnnotation *annotation = matches[id];
        const Resolved *digits = annotation ? &resolved[annotation - parallelism->layouts.items] : NULL;
        if (annotation && annotation->rank != value->shape.rank) {
            error_add_line(error,
                           "%s: the layout has %d entries, but '%s' has the %d dimensions %s; give a mesh "
                           "axis or null for each",
                           annotation->place, annotation->rank, value->name, value->shape.rank,
                           shape_text(&value->shape).text);
        } else if (digits && digits->valid) {
            Layout layout = {.ranks = {0, assignment->ranks}, .rank = value->shape.rank};
            for (int axis = 0; axis < layout.rank; axis++) {
                layout.cuts[axis] = cut_plain(assignment->pool, value->shape.dims[axis], &digits->dims[axis]);
            }
            assignment->pinned[id] = layout_keep(assignment->pool, &layout);
            strategy_place(strategy, value, assignment->pinned[id], REASON_ANNOTATION);
        }
    }
}
