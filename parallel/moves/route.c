#include "parallel/moves/route.h"

/* The blocks of the other layout that one dimension of this rank's block meets. */
typedef struct {
    int index;
    Overlap overlap;
} Meeting;

typedef LIST(Meeting) Meetings;

typedef struct {
    Arena *arena;
    const Layout *from;
    const Layout *to;
    int rank;
    int microbatches;
    Meetings dims[MAX_RANK];
    Shape choices; /* How many meetings each dimension has. */
} Search;

Digits route_reduced_digits(const Layout *from, const Layout *to) {
    return digits_without(&from->partial, &to->partial, from->ranks.count);
}

/* The member of the source's range whose other digits a receiver's holders share. */
static int home_member(const Layout *from, const Layout *to, int receiver) {
    return layout_includes(from, receiver) ? receiver - from->ranks.first
                                           : (receiver - to->ranks.first) % from->ranks.count;
}

static bool in_own_microbatch(const Search *search, int member) {
    return member % search->microbatches == search->rank % search->microbatches;
}

static void find_meetings(Search *search, bool receiving) {
    const Layout *other = receiving ? search->from : search->to;
    search->choices.rank = other->rank;
    for (int axis = 0; axis < other->rank; axis++) {
        Stripe own;
        layout_stripe(receiving ? search->to : search->from, axis, search->rank, &own);
        search->dims[axis] = (Meetings){.items = ARENA_NEW(search->arena, Meeting), .capacity = 1};
        for (int index = 0; index < digits_size(&other->cuts[axis]->digits); index++) {
            if (!in_own_microbatch(search, digits_member(&other->cuts[axis]->digits, index,
                                                         search->rank % search->microbatches))) {
                continue;
            }
            Stripe theirs;
            cut_stripe(other->cuts[axis], index, &theirs);
            Overlap overlap =
                overlap_find(search->arena, receiving ? &theirs : &own, receiving ? &own : &theirs);
            if (overlap.count) {
                LIST_PUSH(search->arena, &search->dims[axis], (Meeting){.index = index, .overlap = overlap});
            }
        }
        search->choices.dims[axis] = search->dims[axis].count;
    }
}

/* The transfer for one meeting in each dimension. Its peer is `member` with that block's digits. */
static Transfer transfer_at(const Search *search, const Layout *other, const int64_t *position, int member) {
    Transfer transfer = {.count = 1};
    for (int axis = 0; axis < search->choices.rank; axis++) {
        const Meeting *meeting = &search->dims[axis].items[position[axis]];
        member = digits_member(&other->cuts[axis]->digits, meeting->index, member);
        transfer.dims[axis] = &meeting->overlap;
        transfer.count *= meeting->overlap.count;
    }
    transfer.peer = other->ranks.first + member;
    return transfer;
}

static void find_receives(Search *search, Route *route) {
    const Layout *from = search->from;
    const Digits reduced = route_reduced_digits(from, search->to);
    const int home = home_member(from, search->to, search->rank);
    find_meetings(search, true);
    int64_t position[MAX_RANK] = {0};
    for (bool more = shape_count(&search->choices) > 0; more; more = shape_next(&search->choices, position)) {
        for (int turn = 0; turn < digits_size(&reduced); turn++) {
            Transfer transfer = transfer_at(search, from, position, digits_member(&reduced, turn, home));
            transfer.turn = turn;
            transfer.peer /= search->microbatches;
            LIST_PUSH(search->arena, &route->receives, transfer);
        }
    }
}

static void find_sends(Search *search, Route *route) {
    const Layout *from = search->from;
    const Layout *to = search->to;
    const Digits cutting = layout_cut_digits(to);
    const Digits alike = digits_unused(&cutting, to->ranks.count);
    Digits shared = layout_replica_digits(from);
    digits_unite(&shared, &to->partial);
    const int own = digits_index(&shared, search->rank - from->ranks.first);
    find_meetings(search, false);
    int64_t position[MAX_RANK] = {0};
    for (bool more = shape_count(&search->choices) > 0; more; more = shape_next(&search->choices, position)) {
        for (int copy = 0; copy < digits_size(&alike); copy++) {
            Transfer transfer = transfer_at(search, to, position, digits_member(&alike, copy, 0));
            if (transfer.peer != search->rank && in_own_microbatch(search, transfer.peer) &&
                digits_index(&shared, home_member(from, to, transfer.peer)) == own) {
                transfer.peer /= search->microbatches;
                LIST_PUSH(search->arena, &route->sends, transfer);
            }
        }
    }
}

Route route_find(Arena *arena, const Layout *from, const Layout *to, int rank) {
    return route_in_microbatch(arena, from, to, rank, 1);
}

Route route_in_microbatch(Arena *arena, const Layout *from, const Layout *to, int rank, int microbatches) {
    Search search = {.arena = arena, .from = from, .to = to, .rank = rank, .microbatches = microbatches};
    Route route = {0};
    if (layout_includes(to, rank)) {
        find_receives(&search, &route);
    }
    if (layout_includes(from, rank)) {
        find_sends(&search, &route);
    }
    return route;
}
