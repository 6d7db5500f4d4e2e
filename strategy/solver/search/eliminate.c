#include "strategy/solver/search/eliminate.h"

#include <string.h>

enum {
    LARGEST_BRIDGE = 1 << 25,    /* Entries visited to eliminate one site. */
    LARGEST_MATRIX = 1 << 18,    /* Entries that it may leave. */
    REMEMBERED_BYTES = 24 << 20, /* Past this, old results fall out of the processor's caches. */
    BRIDGE_STEP = 4,             /* By how much rationing lowers the largest bridge at a time. */
    DEPTH_BITS = 24,
};

Eliminator *eliminator_create(Arena *arena, const Model *model, Budget *budget) {
    Eliminator *eliminator = ARENA_NEW(arena, Eliminator);
    *eliminator = (Eliminator){.model = model,
                               .budget = budget,
                               .network = {.arena = arena,
                                           .algebra = algebra_create(arena, budget),
                                           .vertices = ARENA_ARRAY(arena, Vertex, model->site_count)},
                               .sites = ARENA_ARRAY(arena, int, model->site_count),
                               .open = ARENA_ARRAY(arena, bool, model->site_count),
                               .depths = ARENA_ARRAY(arena, int, model->site_count),
                               .largest_bridge = LARGEST_BRIDGE,
                               .scratch = ARENA_ARRAY(arena, int64_t, model->widest)};
    for (int site = 0; site < model->site_count; site++) {
        int count = model->sites[site].count;
        eliminator->network.vertices[site] =
            (Vertex){.count = count, .costs = ARENA_ARRAY(arena, int64_t, count)};
    }
    return eliminator;
}

static void unload(Eliminator *eliminator) {
    Network *network = &eliminator->network;
    for (int index = 0; index < eliminator->site_count; index++) {
        int site = eliminator->sites[index];
        eliminator->open[site] = false;
        while (network->vertices[site].links) {
            network_cut(network, network->vertices[site].links);
        }
    }
    if (network->algebra->bytes > REMEMBERED_BYTES) {
        algebra_clear(network->algebra);
    }
    eliminator->steps.count = 0;
    eliminator->cost = 0;
}

void eliminator_load(Eliminator *eliminator, const int *sites, int count, const int *choices) {
    unload(eliminator);
    eliminator->site_count = count;
    for (int index = 0; index < count; index++) {
        eliminator->sites[index] = sites[index];
        eliminator->open[sites[index]] = true;
        eliminator->depths[sites[index]] = 0;
    }
    for (int index = 0; index < count; index++) {
        const Site *site = &eliminator->model->sites[sites[index]];
        int64_t *costs = eliminator->network.vertices[sites[index]].costs;
        memcpy(costs, site->costs, (size_t)site->count * sizeof *costs);
        for (const Arc *arc = site->arcs; arc < site->arcs + site->arc_count; arc++) {
            if (!eliminator->open[arc->to]) {
                costs_add(costs, matrix_row(arc->matrix->transposed, choices[arc->to]), site->count,
                          CONFLICT_COST);
                eliminator->budget->spent += WORK_PER_VISIT + site->count;
            } else if (arc->to > sites[index]) {
                network_join(&eliminator->network, sites[index], arc->to, arc->matrix);
            }
        }
    }
}

/* Negative if the site cannot be eliminated. Small results go first. Then shallow ones do, so that a chain of
 * equal layers is halved again and again by one remembered product. */
static int64_t urgency(const Eliminator *eliminator, int site) {
    const Vertex *vertices = eliminator->network.vertices;
    const Vertex *vertex = &vertices[site];
    if (!eliminator->open[site] || vertex->degree > 2) {
        return -1;
    }
    if (vertex->degree < 2) {
        return 0;
    }
    int64_t size = (int64_t)vertices[vertex->links->to].count * vertices[vertex->links->next->to].count;
    if (size > LARGEST_MATRIX || size * vertex->count > eliminator->largest_bridge) {
        return -1;
    }
    return (1 + size / vertex->count) << DEPTH_BITS | eliminator->depths[site];
}

static void consider(Eliminator *eliminator, int site) {
    int64_t key = urgency(eliminator, site);
    if (key >= 0) {
        heap_push(eliminator->network.arena, &eliminator->ready, key, site);
        eliminator->budget->spent += 3 * WORK_PER_VISIT;
    }
}

static void eliminate(Eliminator *eliminator, int site) {
    Network *network = &eliminator->network;
    Vertex *vertex = &network->vertices[site];
    Elimination step = {.site = site};
    for (Link *link = vertex->links; link; link = vertex->links) {
        step.arcs[step.degree++] = (Arc){.to = link->to, .matrix = link_matrix(network, link)};
        network_cut(network, link);
    }
    eliminator->open[site] = false;
    eliminator->cost = add_costs(eliminator->cost, costs_normalise(vertex->costs, vertex->count));
    if (step.degree == 1) {
        Vertex *other = &network->vertices[step.arcs[0].to];
        matrix_fold(network->algebra, step.arcs[0].matrix, vertex->costs, eliminator->scratch);
        costs_add(other->costs, eliminator->scratch, other->count, BARRED);
    } else if (step.degree == 2) {
        const Arc *left = &step.arcs[step.arcs[1].to < step.arcs[0].to];
        const Arc *right = &step.arcs[step.arcs[1].to > step.arcs[0].to];
        network_join(network, left->to, right->to,
                     matrix_bridge(network->algebra, left->matrix, vertex->costs, right->matrix));
    }
    for (int index = 0; index < step.degree; index++) {
        int *depth = &eliminator->depths[step.arcs[index].to];
        *depth = (int)larger(*depth, eliminator->depths[site] + 1);
        consider(eliminator, step.arcs[index].to);
    }
    LIST_PUSH(network->arena, &eliminator->steps, step);
    eliminator->budget->spent += 10 * WORK_PER_VISIT + 10 * vertex->count;
}

static void drain(Eliminator *eliminator, int64_t until) {
    while (eliminator->ready.count && eliminator->budget->spent < until) {
        HeapEntry entry = heap_pop(&eliminator->ready);
        if (entry.key == urgency(eliminator, entry.item)) {
            eliminate(eliminator, entry.item);
        }
    }
}

static void reduce(Eliminator *eliminator, int64_t until) {
    for (int index = 0; index < eliminator->site_count; index++) {
        consider(eliminator, eliminator->sites[index]);
    }
    drain(eliminator, until);
}

void eliminator_reduce(Eliminator *eliminator) {
    reduce(eliminator, INT64_MAX);
}

void eliminator_ration(Eliminator *eliminator, const int *all_sites, const int *choices, int64_t work) {
    int64_t widest = eliminator->model->widest;
    if (widest < LARGEST_MATRIX) {
        eliminator->largest_bridge = smaller(LARGEST_BRIDGE, widest * widest * widest);
    }
    while (eliminator->largest_bridge * eliminator->model->site_count > work * ENTRIES_PER_WORK) {
        eliminator_load(eliminator, all_sites, eliminator->model->site_count, choices);
        reduce(eliminator, eliminator->budget->spent + work);
        if (!eliminator->ready.count) {
            return; /* Sharing has made it cheap enough. */
        }
        eliminator->ready.count = 0;
        eliminator->largest_bridge /= BRIDGE_STEP;
        algebra_clear(eliminator->network.algebra);
    }
}

static void anchor(Eliminator *eliminator, int site, int choice) {
    Network *network = &eliminator->network;
    const Link *link = network->vertices[site].links;
    int first = eliminator->steps.count;
    for (; link; link = link->next) { /* The list of steps lends room for the neighbours. */
        LIST_PUSH(network->arena, &eliminator->steps, (Elimination){.site = link->to});
    }
    eliminator->open[site] = false;
    network_anchor(network, site, choice, CONFLICT_COST);
    while (eliminator->steps.count > first) {
        consider(eliminator, eliminator->steps.items[--eliminator->steps.count].site);
    }
    drain(eliminator, INT64_MAX);
}

static void choose(Eliminator *eliminator, const Elimination *step, int *choices) {
    const Vertex *vertex = &eliminator->network.vertices[step->site];
    int64_t *costs = vertex->costs;
    for (const Arc *arc = step->arcs; arc < step->arcs + step->degree; arc++) {
        for (int choice = 0; choice < vertex->count; choice++) {
            costs[choice] = add_costs(costs[choice], matrix_row(arc->matrix, choice)[choices[arc->to]]);
        }
    }
    int best = costs_cheapest(costs, vertex->count);
    choices[step->site] = costs[best] < costs[choices[step->site]] ? best : choices[step->site];
}

void eliminator_finish(Eliminator *eliminator, int *choices) {
    for (int index = 0; index < eliminator->site_count; index++) {
        int site = eliminator->sites[index];
        if (eliminator
                ->open[site]) { /* Sites with many neighbours free the most, so they tend to go first. */
            int degree = eliminator->network.vertices[site].degree;
            double key = budget_draw_fraction(eliminator->budget) / degree * 0x1p40;
            heap_push(eliminator->network.arena, &eliminator->anchors, (int64_t)key, site);
            eliminator->budget->spent += 4 * WORK_PER_VISIT;
        }
    }
    while (eliminator->anchors.count) {
        int site = heap_pop(&eliminator->anchors).item;
        if (eliminator->open[site]) {
            anchor(eliminator, site, choices[site]);
        }
    }
    for (int index = eliminator->steps.count - 1; index >= 0; index--) {
        choose(eliminator, &eliminator->steps.items[index], choices);
    }
}
