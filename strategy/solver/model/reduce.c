#include "strategy/solver/model/draft.h"

enum {
    DOMINANCE_ROUNDS = 3, /* Later rounds find little. */
    LARGEST_GROWTH = 4,   /* Of a follower's matrices, when they pass to a leader with more choices. */
    NO_COLUMN = -1,
    MANY_COLUMNS = -2,
};

#define MOST_BYTES (INT64_C(3) << 30) /* Of matrices. Reductions stop here, since each leaves copies. */

/* What a matrix says about its rows. */
typedef struct {
    bool decides;   /* No row allows two columns. */
    bool separable; /* Each entry is a cost for its row plus a cost for its column. */
    int columns[];  /* The one that each row allows, NO_COLUMN or MANY_COLUMNS. */
} Facts;

static const Facts *facts_of(Draft *draft, Link *link) {
    static const char operation[] = "facts";
    const Matrix *matrix = link_matrix(&draft->network, link);
    void **place = algebra_recall(draft->network.algebra, operation, matrix, NULL, "", 0);
    if (*place) {
        return *place;
    }
    Facts *facts = arena_allocate(draft->arena, sizeof(Facts) + (size_t)matrix->rows * sizeof(int));
    facts->decides = true;
    facts->separable = true;
    for (int row = 0; row < matrix->rows; row++) {
        const int64_t *entries = matrix_row(matrix, row);
        int allowed = NO_COLUMN;
        for (int column = 0; column < matrix->columns; column++) {
            if (entries[column] < BARRED) {
                allowed = allowed == NO_COLUMN ? column : MANY_COLUMNS;
            }
            facts->separable &= entries[column] < BARRED &&
                                entries[column] - entries[0] == matrix->entries[column] - matrix->entries[0];
        }
        facts->columns[row] = allowed;
        facts->decides &= allowed != MANY_COLUMNS;
    }
    draft->budget->spent += 2 * matrix_size(matrix);
    *place = facts;
    return facts;
}

static void enqueue(Draft *draft, int variable) {
    if (!draft->members[variable].queued) {
        draft->members[variable].queued = true;
        LIST_PUSH(draft->arena, &draft->queue, variable);
    }
}

static void enqueue_neighbours(Draft *draft, int variable) {
    for (const Link *link = draft->network.vertices[variable].links; link; link = link->next) {
        enqueue(draft, link->to);
    }
}

static int64_t *select_costs(Draft *draft, const int64_t *costs, const int *picks, int count) {
    int64_t *selected = ARENA_ARRAY(draft->arena, int64_t, count);
    for (int index = 0; index < count; index++) {
        selected[index] = costs[picks[index]];
    }
    draft->budget->spent += WORK_PER_VISIT + 3 * count;
    return selected;
}

/* Gives the variable a new list of choices, picked from its present ones. */
static void renumber(Draft *draft, int variable, const int *picks, int count) {
    Vertex *vertex = &draft->network.vertices[variable];
    Member *member = &draft->members[variable];
    int *originals = ARENA_ARRAY(draft->arena, int, count);
    for (int index = 0; index < count; index++) {
        originals[index] = member->originals[picks[index]];
    }
    member->originals = originals;
    vertex->costs = select_costs(draft, vertex->costs, picks, count);
    vertex->count = count;
    for (Usage *usage = member->usages; usage; usage = usage->next) {
        usage->bytes = select_costs(draft, usage->bytes, picks, count);
    }
    for (Link *link = vertex->links; link; link = link->next) {
        link->matrix =
            matrix_select_rows(draft->network.algebra, link_matrix(&draft->network, link), picks, count);
        link->twin->matrix = NULL;
    }
    enqueue_neighbours(draft, variable);
}

/* Moves the memory that all choices need into the base, and forgets usages that have no more. */
static void settle_usages(Draft *draft, int variable) {
    Member *member = &draft->members[variable];
    int count = draft->network.vertices[variable].count;
    for (Usage **place = &member->usages; *place;) {
        Usage *usage = *place;
        int64_t least = costs_least(usage->bytes, count);
        bool varies = false;
        for (int choice = 0; choice < count; choice++) {
            usage->bytes[choice] -= least;
            varies |= usage->bytes[choice] > 0;
        }
        if (least) {
            profile_add(&draft->base, usage->period, least);
        }
        draft->budget->spent += WORK_PER_VISIT + 2 * count;
        member->usage_count -= !varies;
        *place = varies ? usage : usage->next;
        place = varies ? &usage->next : place;
    }
    draft->impossible |= profile_highest(&draft->base) > 0;
}

static void drop_barred(Draft *draft, int variable) {
    const Vertex *vertex = &draft->network.vertices[variable];
    int count = 0;
    for (int choice = 0; choice < vertex->count; choice++) {
        draft->picks[count] = choice;
        count += vertex->costs[choice] < BARRED;
    }
    draft->impossible |= count == 0;
    if (count && count < vertex->count) {
        renumber(draft, variable, draft->picks, count);
        settle_usages(draft, variable);
        enqueue(draft, variable);
    }
}

static void bar_oversized(Draft *draft, int variable) {
    Vertex *vertex = &draft->network.vertices[variable];
    for (const Usage *usage = draft->members[variable].usages; usage; usage = usage->next) {
        int64_t room = -profile_highest_in(&draft->base, usage->period);
        for (int choice = 0; choice < vertex->count; choice++) {
            vertex->costs[choice] = usage->bytes[choice] > room ? BARRED : vertex->costs[choice];
        }
        draft->budget->spent += WORK_PER_LOOKUP + vertex->count;
    }
}

/* Hands a separable edge's costs to its ends. */
static void dissolve(Draft *draft, int variable, Link *link) {
    const Matrix *matrix = link_matrix(&draft->network, link);
    Vertex *vertex = &draft->network.vertices[variable];
    int64_t *others = draft->network.vertices[link->to].costs;
    int cheapest = costs_cheapest(matrix->entries, matrix->columns);
    for (int row = 0; row < matrix->rows; row++) {
        vertex->costs[row] = add_costs(vertex->costs[row], matrix_row(matrix, row)[cheapest]);
    }
    for (int column = 0; column < matrix->columns; column++) {
        others[column] = add_costs(others[column], matrix->entries[column] - matrix->entries[cheapest]);
    }
    network_cut(&draft->network, link);
}

/* Merges the link's far end into the leader, each of whose choices allows it just one. */
static void absorb(Draft *draft, int leader, Link *link, const int *columns) {
    Network *network = &draft->network;
    int follower = link->to;
    Vertex *vertex = &network->vertices[leader];
    Member *head = &draft->members[leader];
    Member *member = &draft->members[follower];
    for (int choice = 0; choice < vertex->count; choice++) {
        vertex->costs[choice] =
            add_costs(vertex->costs[choice], matrix_row(link->matrix, choice)[columns[choice]]);
    }
    network_cut(network, link);
    renumber(draft, follower, columns, vertex->count);
    costs_add(vertex->costs, network->vertices[follower].costs, vertex->count, BARRED);
    while ((link = network->vertices[follower].links)) {
        network_cut(network, link);
        network_join(network, leader, link->to, link->matrix);
    }
    while (member->usages) {
        Usage *usage = member->usages;
        member->usages = usage->next;
        usage->next = head->usages;
        head->usages = usage;
        head->usage_count++;
    }
    member->leader = leader;
    member->follows = ARENA_ARRAY(draft->arena, int, draft->problem->variables[leader].choice_count);
    for (int choice = 0; choice < vertex->count; choice++) {
        member->follows[head->originals[choice]] = member->originals[choice];
    }
    LIST_PUSH(draft->arena, &draft->followers, follower);
    enqueue(draft, leader);
}

static int burden(const Draft *draft, int variable) {
    return draft->network.vertices[variable].degree + draft->members[variable].usage_count;
}

/* Of two that decide each other, the one with less to move follows. */
static bool should_absorb(Draft *draft, int leader, Link *link) {
    const Vertex *follower = &draft->network.vertices[link->to];
    if (burden(draft, link->to) > burden(draft, leader) && facts_of(draft, link->twin)->decides) {
        enqueue(draft, link->to);
        return false;
    }
    return follower->degree <= 2 || draft->network.vertices[leader].count / LARGEST_GROWTH <= follower->count;
}

static void revise(Draft *draft, int variable) {
    Vertex *vertex = &draft->network.vertices[variable];
    for (Link *link = vertex->links, *next = NULL; link; link = next) {
        next = link->next;
        const Facts *facts = facts_of(draft, link);
        bool supported = true;
        for (int choice = 0; choice < vertex->count; choice++) {
            supported &= facts->columns[choice] != NO_COLUMN;
            vertex->costs[choice] = facts->columns[choice] == NO_COLUMN ? BARRED : vertex->costs[choice];
        }
        if (facts->separable) {
            dissolve(draft, variable, link);
        } else if (supported && facts->decides && should_absorb(draft, variable, link)) {
            absorb(draft, variable, link, facts->columns); /* It cuts no other link of this variable. */
        }
    }
    drop_barred(draft, variable);
    if (vertex->count == 1) {
        enqueue_neighbours(draft, variable);
        network_anchor(&draft->network, variable, 0, BARRED);
    }
}

static bool has_room(const Draft *draft, int64_t until) {
    return draft->network.algebra->bytes < MOST_BYTES && !budget_reached(draft->budget, until);
}

static void drain(Draft *draft, int64_t until) {
    for (int index = 0; index < draft->queue.count && !draft->impossible; index++) {
        int variable = draft->queue.items[index];
        draft->members[variable].queued = false;
        if (draft->members[variable].leader < 0 && has_room(draft, until)) {
            revise(draft, variable);
        }
    }
    draft->queue.count = 0;
}

static void narrow(Draft *draft, int variable, bool by_dominance) {
    settle_usages(draft, variable);
    bar_oversized(draft, variable);
    if (by_dominance) {
        draft_bar_dominated(draft, variable);
    }
    drop_barred(draft, variable);
}

void draft_reduce(Draft *draft) {
    int count = draft->problem->variable_count;
    int64_t start = draft->budget->spent;
    int64_t left = draft->budget->options->work - start;
    for (int variable = 0; variable < count; variable++) {
        settle_usages(draft, variable);
        enqueue(draft, variable);
    }
    for (int round = 0; round <= DOMINANCE_ROUNDS; round++) {
        for (int variable = 0; variable < count && !draft->impossible; variable++) {
            if (draft->members[variable].leader < 0) {
                narrow(draft, variable, round > 0 && has_room(draft, start + left / 4));
            }
        }
        if (!draft->queue.count) {
            return;
        }
        drain(draft, start + left / 2);
    }
}
