#include "strategy/search/problem.h"

#include "core/integer.h"
#include "strategy/search/kinds.h"

#include <math.h>

typedef enum { KEEPS, RECOMPUTES, EITHER } Habit;

/* A kind's choices. With EITHER they are its appraisals twice over: first keeping, then recomputing. */
struct Menu {
    int appraisal_count;
    int choice_count;
    Habit habit;
    Appraisal *appraisals;
    int64_t *costs;
    int64_t
        *bytes[HELD_COUNT + 1]; /* The last is for what is saved only while its segment is computed again. */
};

typedef struct {
    Appraiser *appraiser;
    const Units *units;
    Arena *arena;
    Menu *menus;
    double dearest; /* A cap on each cost, so that the sum of all fits. */
    Table tables;
    LIST(SolverEdge) edges;
    LIST(SolverUsage) usages;
} Builder;

static int64_t nanoseconds(const Builder *builder, double seconds) {
    return (int64_t)fmin(seconds * 1e9, builder->dearest);
}

static bool recomputes(const Menu *menu, int choice) {
    return menu->habit == RECOMPUTES || choice >= menu->appraisal_count;
}

static Habit habit_of(const Units *units, const Unit *unit, bool frugal) {
    const Node *anchor = unit->anchors.items[0];
    if (units->given[anchor->id].repeated) {
        return RECOMPUTES;
    }
    const bool open = frugal && units->strategy->parallelism->recomputation == RECOMPUTE_UNSET;
    return open && (segments_would_repeat(&units->segments, anchor) ||
                    units->segments.moments[anchor->id].checkpoint)
               ? EITHER
               : KEEPS;
}

/* Activations are those of one micro-batch, or of as many as there are stages. */
static int64_t held_bytes(const Staging *staging, Held held, int64_t bytes) {
    if (held == HELD_ALWAYS || held == HELD_GRADIENT) {
        return bytes;
    }
    return bytes / staging->microbatches *
           (held == HELD_BRIEFLY ? 1 : smaller(staging->stages, staging->microbatches));
}

static Menu menu_create(Builder *builder, const Unit *unit, const Mesh *mesh, bool frugal) {
    const Units *units = builder->units;
    const Candidates candidates = candidates_for(units, unit, mesh, frugal, builder->arena);
    Menu menu = {.appraisal_count = candidates.count,
                 .habit = habit_of(units, unit, frugal),
                 .appraisals = ARENA_ARRAY(builder->arena, Appraisal, candidates.count)};
    menu.choice_count = candidates.count * (menu.habit == EITHER ? 2 : 1);
    menu.costs = ARENA_ARRAY(builder->arena, int64_t, menu.choice_count);
    for (int held = 0; held <= HELD_COUNT; held++) {
        menu.bytes[held] = ARENA_ARRAY(builder->arena, int64_t, menu.choice_count);
    }
    for (int choice = 0; choice < menu.choice_count; choice++) {
        Appraisal *appraisal = &menu.appraisals[choice % candidates.count];
        if (choice < candidates.count) {
            *appraisal = appraise(builder->appraiser, unit, mesh, &candidates.items[choice], builder->arena);
        }
        const bool again = recomputes(&menu, choice);
        menu.costs[choice] =
            nanoseconds(builder, appraisal->seconds +
                                     (again && !unit->moment.checkpoint ? appraisal->forward_seconds : 0));
        for (int held = 0; held < HELD_COUNT; held++) {
            menu.bytes[held == HELD_SAVED && again ? HELD_COUNT : held][choice] =
                held_bytes(&units->strategy->staging, (Held)held, appraisal->bytes[held]);
        }
    }
    return menu;
}

static void add_usages(Builder *builder, const Unit *unit) {
    const Menu *menu = &builder->menus[unit->kind];
    const Segments *segments = &builder->units->segments;
    const int now = unit->moment.time;
    const int stages = builder->units->strategy->staging.stages;
    const int64_t stage = (int64_t)now * stages / segments->time_count; /* As if they were of equal depth. */
    const Interval own = {ceil_divide(stage * segments->time_count, stages),
                          ceil_divide((stage + 1) * segments->time_count, stages)};
    const Interval times[HELD_COUNT + 1] = {[HELD_ALWAYS] = {0, segments->time_count},
                                            [HELD_CHECKPOINT] = {now, segments->time_count},
                                            [HELD_SAVED] = {now, segments->time_count},
                                            [HELD_GRADIENT] = {0, now + 1},
                                            [HELD_BRIEFLY] = {now, now + 1},
                                            [HELD_COUNT] = {now, segments->ends[unit->moment.segment]}};
    for (int held = 0; held <= HELD_COUNT; held++) {
        bool any = false;
        for (int choice = 0; choice < menu->choice_count && !any; choice++) {
            any = menu->bytes[held][choice] > 0;
        }
        if (any) {
            LIST_PUSH(builder->arena, &builder->usages,
                      (SolverUsage){.variable = unit->number,
                                    .start = larger(times[held].start, own.start),
                                    .end = smaller(times[held].end, own.end),
                                    .bytes = menu->bytes[held]});
        }
    }
}

/* The reads by which one unit takes values from another. */
typedef struct {
    const Unit *source;
    const Unit *reader;
    LIST(int) reads;
} Flow;

typedef struct {
    double all;
    double forward;
} FlowSeconds;

static FlowSeconds flow_seconds(const Builder *builder, const Flow *flow, const Appraisal *source,
                                const Appraisal *reader) {
    FlowSeconds seconds = {0};
    const Read *reads = flow->reader->reads.items;
    for (int place = 0; place < flow->reads.count; place++) {
        const int index = flow->reads.items[place];
        const Layout *made = source->made[reads[index].slot];
        bool needed = reader->wanted[index] != NULL;
        for (int earlier = 0; earlier < place && needed; earlier++) {
            const int other = flow->reads.items[earlier];
            needed = reads[other].family != reads[index].family ||
                     reader->wanted[other] != reader->wanted[index] ||
                     source->made[reads[other].slot] != made;
        }
        if (needed) {
            const MoveCost cost =
                appraise_move(builder->appraiser, made, reader->wanted[index], reads[index].root->dtype);
            seconds.all += cost.busy + cost.network;
            seconds.forward += reads[index].root->node->phase == PHASE_FORWARD ? cost.busy + cost.network : 0;
        }
    }
    return seconds;
}

/* For each appraisal, the first one that has the same layouts at this end of the flow. */
static int *first_alike(const Builder *builder, const Flow *flow, bool at_source, Arena *arena) {
    const Menu *menu = &builder->menus[(at_source ? flow->source : flow->reader)->kind];
    int *firsts = ARENA_ARRAY(arena, int, menu->appraisal_count);
    const Layout **layouts = ARENA_ARRAY(arena, const Layout *, flow->reads.count);
    Table seen = {.arena = arena};
    for (int number = 0; number < menu->appraisal_count; number++) {
        for (int place = 0; place < flow->reads.count; place++) {
            const int index = flow->reads.items[place];
            layouts[place] = at_source ? menu->appraisals[number].made[flow->reader->reads.items[index].slot]
                                       : menu->appraisals[number].wanted[index];
        }
        void **slot = table_slot(&seen, layouts, flow->reads.count * sizeof *layouts);
        firsts[number] = *slot ? *(const int *)*slot : number;
        *slot = &firsts[number];
    }
    return firsts;
}

/* A segment is computed again as a whole or not at all, and then its forward moves are made again too. */
static const int64_t *flow_table(const Builder *builder, const Flow *flow, bool one_segment) {
    const Menu *source = &builder->menus[flow->source->kind];
    const Menu *reader = &builder->menus[flow->reader->kind];
    Arena scratch = {0};
    const int *rows = first_alike(builder, flow, true, &scratch);
    const int *columns = first_alike(builder, flow, false, &scratch);
    FlowSeconds *known =
        ARENA_ARRAY(&scratch, FlowSeconds, source->appraisal_count * reader->appraisal_count);
    int64_t *table = ARENA_ARRAY(builder->arena, int64_t, source->choice_count * reader->choice_count);
    const bool tied = one_segment && source->habit == EITHER && reader->habit == EITHER;
    for (int from = 0; from < source->choice_count; from++) {
        for (int to = 0; to < reader->choice_count; to++) {
            const int row = rows[from % source->appraisal_count];
            const int column = columns[to % reader->appraisal_count];
            FlowSeconds *seconds = &known[row * reader->appraisal_count + column];
            if (row == from && column == to) {
                *seconds = flow_seconds(builder, flow, &source->appraisals[row], &reader->appraisals[column]);
            }
            const bool again = recomputes(source, from) && !flow->source->moment.checkpoint;
            table[from * reader->choice_count + to] =
                tied && recomputes(source, from) != recomputes(reader, to)
                    ? SOLVER_FORBIDDEN
                    : nanoseconds(builder, seconds->all + (again ? seconds->forward : 0));
        }
    }
    arena_release(&scratch);
    return table;
}

static void add_edge(Builder *builder, const Flow *flow, Arena *scratch) {
    const bool one_segment = flow->source->moment.segment == flow->reader->moment.segment;
    Signature signature = {0};
    LIST_PUSH(scratch, &signature, flow->source->kind);
    LIST_PUSH(scratch, &signature, 2 * flow->reader->kind + one_segment);
    for (int place = 0; place < flow->reads.count; place++) {
        LIST_PUSH(scratch, &signature, flow->reads.items[place]);
        LIST_PUSH(scratch, &signature, flow->reader->reads.items[flow->reads.items[place]].slot);
    }
    void **slot = table_slot(&builder->tables, signature.items, signature.count * sizeof(int64_t));
    *slot = *slot ? *slot : (void *)flow_table(builder, flow, one_segment);
    LIST_PUSH(builder->arena, &builder->edges,
              (SolverEdge){.from = flow->source->number, .to = flow->reader->number, .costs = *slot});
}

static void add_edges(Builder *builder, const Unit *unit) {
    Arena scratch = {0};
    LIST(Flow) flows = {0};
    for (int index = 0; index < unit->reads.count; index++) {
        const Unit *source = unit->reads.items[index].source;
        int place = 0;
        while (place < flows.count && flows.items[place].source != source) {
            place++;
        }
        if (place == flows.count) {
            LIST_PUSH(&scratch, &flows, (Flow){.source = source, .reader = unit});
        }
        LIST_PUSH(&scratch, &flows.items[place].reads, index);
    }
    for (int place = 0; place < flows.count; place++) {
        if (flows.items[place].source != unit) {
            add_edge(builder, &flows.items[place], &scratch);
        }
    }
    arena_release(&scratch);
}

Problem problem_create(Appraiser *appraiser, const Mesh *mesh, bool frugal, Arena *arena) {
    const Units *units = appraiser->units;
    double terms = 1;
    for (int number = 0; number < units->units.count; number++) {
        terms += 1 + units->units.items[number]->reads.count;
    }
    Builder builder = {.appraiser = appraiser,
                       .units = units,
                       .arena = arena,
                       .menus = ARENA_ARRAY(arena, Menu, units->kinds.count),
                       .dearest = (double)SOLVER_FORBIDDEN / terms,
                       .tables = {.arena = arena}};
    for (int kind = 0; kind < units->kinds.count; kind++) {
        builder.menus[kind] = menu_create(&builder, units->kinds.items[kind], mesh, frugal);
    }
    SolverVariable *variables = ARENA_ARRAY(arena, SolverVariable, units->units.count);
    for (int number = 0; number < units->units.count; number++) {
        const Unit *unit = units->units.items[number];
        variables[number] = (SolverVariable){.choice_count = builder.menus[unit->kind].choice_count,
                                             .costs = builder.menus[unit->kind].costs};
        add_usages(&builder, unit);
        add_edges(&builder, unit);
    }
    return (Problem){.units = units,
                     .mesh = *mesh,
                     .menus = builder.menus,
                     .solver = {.variable_count = units->units.count,
                                .edge_count = builder.edges.count,
                                .usage_count = builder.usages.count,
                                .variables = variables,
                                .edges = builder.edges.items,
                                .usages = builder.usages.items,
                                .memory_limit = SOLVER_NO_LIMIT}};
}

/* A view that only an output reads belongs to no unit, and is as its operand is. */
static void follow_operand(const Strategy *strategy, const Node *view) {
    const Assignment *assignment = strategy->assignment;
    node_cuts_adopt(assignment->pool, &strategy_choice(strategy, view)->cuts, view->rule,
                    &view->rule->operands[0], assignment_layout(assignment, view->operands[0]), false);
}

void problem_apply(const Problem *problem, const int *choices) {
    const Units *units = problem->units;
    Strategy *strategy = units->strategy;
    Arena scratch = {0};
    bool *again = ARENA_ARRAY(&scratch, bool, units->segments.count);
    bool *owned = ARENA_ARRAY(&scratch, bool, strategy->assignment->step_node_count);
    for (int place = 0; place < strategy->leaders.count; place++) {
        *strategy_choice(strategy, strategy->leaders.items[place]) =
            units->given[strategy->leaders.items[place]->id];
    }
    for (int number = 0; number < units->units.count; number++) {
        const Unit *unit = units->units.items[number];
        const Menu *menu = &problem->menus[unit->kind];
        candidate_apply(units, unit, &problem->mesh,
                        &menu->appraisals[choices[number] % menu->appraisal_count].candidate);
        for (int index = 0; index < unit->views.count; index++) {
            owned[unit->views.items[index]->id] = true;
        }
        again[unit->moment.segment] |= menu->habit == EITHER && recomputes(menu, choices[number]);
    }
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        if (units_see_through(units, node) && !owned[node->id]) {
            follow_operand(strategy, node);
        }
        strategy_choice(strategy, node)->repeated |=
            again[units->segments.moments[node->id].segment] && segments_would_repeat(&units->segments, node);
        strategy->reasons[node->id] =
            strategy->reasons[node->id] == REASON_ANNOTATION ? REASON_ANNOTATION : REASON_SEARCH;
    }
    arena_release(&scratch);
}
