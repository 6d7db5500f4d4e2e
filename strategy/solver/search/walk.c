#include "strategy/solver/search/walk.h"

#include <string.h>

static void count_cost(Walker *walker, int64_t cost, int sign) {
    walker->conflicts += cost == BARRED ? sign : 0;
    walker->cost += cost == BARRED ? 0 : sign * cost;
}

Walker *walker_create(Arena *arena, const Model *model, Budget *budget) {
    int count = model->site_count;
    Walker *walker = ARENA_NEW(arena, Walker);
    *walker = (Walker){.model = model,
                       .budget = budget,
                       .choices = ARENA_ARRAY(arena, int, count),
                       .cost = model->constant,
                       .placed = ARENA_ARRAY(arena, int, count),
                       .stale = ARENA_ARRAY(arena, bool, count),
                       .stale_sites = ARENA_ARRAY(arena, int, count),
                       .best = ARENA_ARRAY(arena, int, count),
                       .best_cost = BARRED};
    int64_t *levels = ARENA_ARRAY(arena, int64_t, model->moment_count + 1);
    model_levels(model, walker->choices, levels);
    walker->profile = profile_create(arena, levels, model->moment_count);
    for (int index = 0; index < count; index++) {
        const Site *site = &model->sites[index];
        count_cost(walker, site->costs[0], 1);
        for (const Arc *arc = site->arcs; arc < site->arcs + site->arc_count; arc++) {
            count_cost(walker, arc->matrix->entries[0], arc->to > index);
        }
    }
    return walker;
}

void walker_set(Walker *walker, int site, int choice) {
    int old = walker->choices[site];
    if (choice == old) {
        return;
    }
    const Site *owner = &walker->model->sites[site];
    count_cost(walker, owner->costs[old], -1);
    count_cost(walker, owner->costs[choice], 1);
    for (const Arc *arc = owner->arcs; arc < owner->arcs + owner->arc_count; arc++) {
        count_cost(walker, matrix_row(arc->matrix, old)[walker->choices[arc->to]], -1);
        count_cost(walker, matrix_row(arc->matrix, choice)[walker->choices[arc->to]], 1);
    }
    walker->choices[site] = choice;
    if (!walker->stale[site]) {
        walker->stale[site] = true;
        walker->stale_sites[walker->stale_count++] = site;
    }
    walker->budget->spent += WORK_PER_VISIT * (1 + owner->arc_count);
}

void walker_go_to(Walker *walker, const int *choices) {
    for (int site = 0; site < walker->model->site_count; site++) {
        walker_set(walker, site, choices[site]);
    }
    walker->budget->spent += 2 * walker->model->site_count;
}

int64_t walker_excess(Walker *walker) {
    while (walker->stale_count) {
        int site = walker->stale_sites[--walker->stale_count];
        for (const Usage *usage = walker->model->sites[site].usages; usage; usage = usage->next) {
            int64_t change = usage->bytes[walker->choices[site]] - usage->bytes[walker->placed[site]];
            if (change) {
                profile_add(&walker->profile, usage->period, change);
            }
            walker->budget->spent += WORK_PER_VISIT * (change ? 5 : 1);
        }
        walker->placed[site] = walker->choices[site];
        walker->stale[site] = false;
    }
    return profile_highest(&walker->profile);
}

static bool beats(Walker *walker, int64_t cost) {
    return !walker->conflicts && walker->cost < cost && walker_excess(walker) <= 0;
}

void walker_record(Walker *walker) {
    if (beats(walker, walker->best_cost)) {
        walker->best_cost = walker->cost;
        memcpy(walker->best, walker->choices, (size_t)walker->model->site_count * sizeof(int));
        walker->budget->spent += walker->model->site_count / 8;
    }
}

void walker_cross_to(Walker *walker, const int *choices) {
    int count = walker->model->site_count;
    Arena scratch = {0};
    int *start = arena_copy(&scratch, walker->choices, (size_t)count * sizeof(int));
    int taken = 0;
    for (int site = 0; site < count; site++) {
        walker_set(walker, site, choices[site]);
        if (beats(walker, walker->best_cost)) {
            walker->best_cost = walker->cost;
            taken = site + 1;
        }
    }
    for (int site = 0; taken && site < count; site++) {
        walker->best[site] = site < taken ? choices[site] : start[site];
    }
    walker->budget->spent += 4 * count;
    arena_release(&scratch);
}
