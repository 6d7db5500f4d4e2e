#include "strategy/solver/search/messages.h"

#include <string.h>

/* Beliefs and messages are cut off here, which keeps bounds true and sums far from what is barred. */
#define STRONGEST (BARRED / 4)
#define STALLED 1e-6 /* A round that raises the bound by less than this part of it is the last. */

enum { FEWEST_ROUNDS = 3, PASSES_PER_BUDGET = 200 }; /* On a tight budget, more prices beat longer passes. */

__extension__ typedef __int128 Wide;

typedef struct {
    int64_t *incoming;
    int64_t *outgoing;
} Channel;

struct Messages {
    Arena *arena;
    Eliminator *eliminator;
    LIST(int) core;
    int *degrees;
    Channel **channels; /* For each site, in the order of its links. NULL before the first pass. */
    int64_t *belief;
    int64_t *weights;
};

Messages *messages_create(Arena *arena, Eliminator *eliminator) {
    const Model *model = eliminator->model;
    Messages *messages = ARENA_NEW(arena, Messages);
    *messages = (Messages){.arena = arena,
                           .eliminator = eliminator,
                           .degrees = ARENA_ARRAY(arena, int, model->site_count),
                           .belief = ARENA_ARRAY(arena, int64_t, model->widest),
                           .weights = ARENA_ARRAY(arena, int64_t, model->widest)};
    return messages;
}

int messages_degree(const Messages *messages, int site) {
    return messages->degrees[site];
}

static int64_t *message_along(Messages *messages, Table *table, const Link *link) {
    void **slot = table_slot(table, &link, sizeof link);
    if (!*slot) {
        *slot = ARENA_ARRAY(messages->arena, int64_t, messages->eliminator->network.vertices[link->to].count);
    }
    return *slot;
}

static void open_channels(Messages *messages) {
    const Eliminator *eliminator = messages->eliminator;
    Arena scratch = {0};
    Table table = {.arena = &scratch};
    messages->channels = ARENA_ARRAY(messages->arena, Channel *, eliminator->site_count);
    for (int site = 0; site < eliminator->site_count; site++) {
        const Vertex *vertex = &eliminator->network.vertices[site];
        if (!eliminator->open[site]) {
            continue;
        }
        LIST_PUSH(messages->arena, &messages->core, site);
        messages->degrees[site] = vertex->degree;
        Channel *channel = messages->channels[site] = ARENA_ARRAY(messages->arena, Channel, vertex->degree);
        for (const Link *link = vertex->links; link; link = link->next, channel++) {
            channel->incoming = message_along(messages, &table, link->twin);
            channel->outgoing = message_along(messages, &table, link);
        }
    }
    arena_release(&scratch);
}

/* Sends the belief's share along a link. Returns the cost that this proves. */
static int64_t send(Messages *messages, Link *link, const Channel *channel) {
    Network *network = &messages->eliminator->network;
    const Matrix *matrix = link_matrix(network, link);
    for (int choice = 0; choice < matrix->rows; choice++) {
        int64_t share = messages->belief[choice];
        messages->weights[choice] = share < BARRED ? share - channel->incoming[choice] : BARRED;
    }
    int64_t *outgoing = channel->outgoing;
    matrix_fold(network->algebra, matrix, messages->weights, outgoing);
    int64_t least = costs_least(outgoing, matrix->columns);
    int64_t *costs = network->vertices[link->to].costs;
    for (int choice = 0, count = matrix->columns; choice < count; choice++) {
        if (outgoing[choice] >= BARRED - STRONGEST) {
            costs[choice] = BARRED;
        }
        outgoing[choice] = smaller(outgoing[choice] - least, STRONGEST);
    }
    network->algebra->budget->spent += 4 * WORK_PER_VISIT + 5 * matrix->columns;
    return least;
}

/* Passes a site's belief on to the neighbours that the sweep has yet to reach. Returns the cost proven. */
static Wide visit(Messages *messages, int site, bool forwards) {
    const Vertex *vertex = &messages->eliminator->network.vertices[site];
    int64_t *belief = messages->belief;
    memcpy(belief, vertex->costs, (size_t)vertex->count * sizeof *belief);
    int ahead = 0;
    const Channel *channel = messages->channels[site];
    for (const Link *link = vertex->links; link; link = link->next, channel++) {
        costs_add(belief, channel->incoming, vertex->count, BARRED);
        ahead += (link->to > site) == forwards;
    }
    Wide proven = costs_normalise(belief, vertex->count);
    int64_t shares = larger(1, larger(ahead, vertex->degree - ahead));
    int64_t share = BARRED / shares; /* Multiplying by this beats dividing. */
    for (int choice = 0; choice < vertex->count; choice++) {
        int64_t part = (int64_t)((Wide)smaller(belief[choice], STRONGEST) * share >> BARRED_BITS);
        belief[choice] = vertex->costs[choice] < BARRED ? part : BARRED;
    }
    if (proven == BARRED && costs_least(belief, vertex->count) < BARRED) {
        proven -= STRONGEST; /* The sum was cut off, and no more than this may be shared out. */
    }
    channel = messages->channels[site];
    for (Link *link = vertex->links; link; link = link->next, channel++) {
        proven += (link->to > site) == forwards ? send(messages, link, channel) : 0;
    }
    messages->eliminator->budget->spent +=
        2 * WORK_PER_VISIT + (int64_t)vertex->count * (2 * vertex->degree + 6);
    return proven;
}

static int64_t sweep(Messages *messages, bool forwards) {
    Wide bound = 0;
    for (int index = 0; index < messages->core.count; index++) {
        int site = messages->core.items[forwards ? index : messages->core.count - 1 - index];
        bound += visit(messages, site, forwards);
    }
    return bound < -BARRED ? -BARRED : bound > BARRED ? BARRED : (int64_t)bound;
}

/* Chooses in order, each site given the choices before it and the messages from after it. */
static void decode(Messages *messages, int *choices) {
    Network *network = &messages->eliminator->network;
    for (int index = 0; index < messages->core.count; index++) {
        int site = messages->core.items[index];
        const Vertex *vertex = &network->vertices[site];
        memcpy(messages->belief, vertex->costs, (size_t)vertex->count * sizeof(int64_t));
        const Channel *channel = messages->channels[site];
        for (Link *link = vertex->links; link; link = link->next, channel++) {
            const int64_t *costs = link->to < site
                                       ? matrix_row(link_matrix(network, link->twin), choices[link->to])
                                       : channel->incoming;
            costs_add(messages->belief, costs, vertex->count, CONFLICT_COST);
        }
        choices[site] = costs_cheapest(messages->belief, vertex->count);
        network->algebra->budget->spent += (int64_t)vertex->degree * (WORK_PER_VISIT + vertex->count);
    }
}

int64_t messages_pass(Messages *messages, int *choices) {
    if (!messages->channels) {
        open_channels(messages);
    }
    const Budget *budget = messages->eliminator->budget;
    int64_t until = budget->spent + budget->options->work / PASSES_PER_BUDGET;
    int64_t bound = -BARRED;
    for (int round = 1; round <= MOST_ROUNDS; round++) {
        int64_t before = bound;
        bound = larger(bound, sweep(messages, true));
        bound = larger(bound, sweep(messages, false));
        if ((double)(bound - before) <= STALLED * (double)bound ||
            budget_reached(budget, round < FEWEST_ROUNDS ? budget->options->work : until)) {
            break;
        }
    }
    decode(messages, choices);
    return larger(0, bound);
}
