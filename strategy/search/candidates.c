#include "strategy/search/candidates.h"

#include "core/integer.h"
#include "strategy/cuts/propagate.h"

#include <string.h>

enum { MOST_MESHES = 8 };

/* Has an axis end at the stages' grain, and wherever one of the annotations' digits does, as far as they fit
 * together. */
static Mesh annotated_mesh(const Units *units, int ranks) {
    const int grain = units->strategy->stages.grain;
    int bounds[MAX_MESH_AXES + 1] = {ranks, grain < ranks ? grain : 1, 1};
    int count = bounds[1] > 1 ? 3 : 2;
    for (int place = 0; place < units->strategy->leaders.count; place++) {
        const Node *node = units->strategy->leaders.items[place];
        for (int factor = 0; factor < node->rule->factor_count; factor++) {
            const Cut *cut = units->given[node->id].cuts.factors[factor];
            for (int index = 0; cut && index < 2 * cut->digits.count && count <= MAX_MESH_AXES; index++) {
                const Digit digit = cut->digits.items[index / 2];
                const int bound = digit.stride * (index % 2 ? digit.size : 1);
                int below = 1;
                while (bounds[below] > bound) {
                    below++;
                }
                if (bound != bounds[below] && bound != ranks && bounds[below - 1] % bound == 0 &&
                    bound % bounds[below] == 0) {
                    memmove(bounds + below + 1, bounds + below, (count++ - below) * sizeof *bounds);
                    bounds[below] = bound;
                }
            }
        }
    }
    Mesh mesh = {.axis_count = ranks > 1 ? count - 1 : 0};
    for (int axis = 0; axis < mesh.axis_count; axis++) {
        mesh.axes[axis] = (Digit){.stride = bounds[axis + 1], .size = bounds[axis] / bounds[axis + 1]};
    }
    return mesh;
}

/* A mesh of two axes contains the plans of one. Its inner axis lies within a node, or is made of whole nodes.
 */
Meshes meshes_for(const Units *units, const Cluster *cluster, bool factored, Arena *arena) {
    const int ranks = cluster->ranks;
    const Mesh annotated = annotated_mesh(units, ranks);
    Meshes meshes = {0};
    const int grain = units->strategy->stages.grain;
    const int staged_axes = grain > 1 && grain < ranks ? 2 : 1;
    const bool is_open = factored && annotated.axis_count <= staged_axes;
    for (int inner = 2; inner < ranks && meshes.count < MOST_MESHES && is_open; inner++) {
        const int node = (int)smaller(cluster->ranks_per_node, ranks);
        if (grain % inner == 0 && (node % inner == 0 || inner % node == 0)) {
            LIST_PUSH(arena, &meshes, (Mesh){.axis_count = 2, .axes = {{inner, ranks / inner}, {1, inner}}});
        }
    }
    if (!meshes.count) {
        LIST_PUSH(arena, &meshes, annotated);
    }
    return meshes;
}

static Digits digits_on(const Mesh *mesh, const Candidate *candidate, int factor) {
    Digits digits = {0};
    for (int axis = 0; axis < mesh->axis_count; axis++) {
        if (candidate->factors[axis] == factor) {
            digits_append(&digits, mesh->axes[axis]);
        }
    }
    return digits;
}

/* The batch's cut, with other digits in place of its own. */
static const Cut *cut_by_sample(LayoutPool *pool, const Cut *batch, const Digits *digits) {
    Part parts[MAX_SPANS];
    bool placed = false;
    for (int index = 0; index < batch->part_count; index++) {
        const bool has_samples = !placed && batch->parts[index].digits.count;
        parts[index] =
            (Part){.extent = batch->parts[index].extent, .digits = has_samples ? *digits : (Digits){0}};
        placed |= has_samples;
    }
    return cut_of_parts(pool, parts, batch->part_count);
}

/* The extent of the last of the dimensions that a reshape has merged into the value's axis, or 0. */
static int64_t merged_extent(const Value *value, int axis) {
    if (axis < 0 || !value->node->rule->reshapes) {
        return 0;
    }
    const Shape *source = &value->node->operands[0]->shape;
    const Shape after = shape_keep(&value->shape, ~(axis_bit(axis) | (axis_bit(axis) - 1)));
    int64_t passed = 1;
    for (int place = source->rank - 1; place >= 0; passed *= source->dims[place--]) {
        const int64_t extent = source->dims[place];
        if (passed == shape_count(&after) && extent > 1) {
            return extent < value->shape.dims[axis] && value->shape.dims[axis] % extent == 0 ? extent : 0;
        }
    }
    return 0;
}

/* A cut of one of the dimensions that a heavy node's factor is made of, as a table's columns are once its
 * rows have been flattened. NULL if it has none. */
static const Cut *cut_inside(LayoutPool *pool, const Node *anchor, int factor, const Digits *digits) {
    for (int index = 0; node_is_heavy(anchor) && index < anchor->rule->operand_count; index++) {
        const int64_t inner =
            merged_extent(anchor->operands[index], mapping_axis(&anchor->rule->operands[index], factor));
        if (inner && inner >= digits_size(digits) && !anchor->rule->window_count) {
            const Part parts[] = {{.extent = anchor->rule->factors[factor].extent / inner},
                                  {.extent = inner, .digits = *digits}};
            return cut_of_parts(pool, parts, COUNT_OF(parts));
        }
    }
    return NULL;
}

static NodeCuts anchor_cuts(const Units *units, const Node *anchor, const Mesh *mesh,
                            const Candidate *candidate) {
    LayoutPool *pool = units->strategy->assignment->pool;
    NodeCuts cuts = units->given[anchor->id].cuts;
    for (int factor = 0; factor < anchor->rule->factor_count; factor++) {
        const Digits digits = digits_on(mesh, candidate, factor);
        const Cut *batch = units->batch[anchor->id].factors[factor];
        if (digits.count) {
            const Cut *strided = !candidate->strided ? NULL
                                 : batch             ? cut_by_sample(pool, batch, &digits)
                                                     : cut_inside(pool, anchor, factor, &digits);
            node_cuts_offer(pool, &cuts, anchor->rule, factor,
                            strided ? strided
                                    : cut_plain(pool, anchor->rule->factors[factor].extent, &digits));
        }
    }
    return cuts;
}

/* Only a whole batch may be cut into more blocks than it has elements, since data parallelism does so. */
static bool leaves_no_block_empty(const Units *units, const Node *anchor, const NodeCuts *cuts) {
    for (int factor = 0; factor < anchor->rule->factor_count; factor++) {
        const Cut *cut = cuts->factors[factor];
        const int shares =
            units->batch[anchor->id].factors[factor] ? units->strategy->staging.microbatches : 1;
        const bool exempt = units->given[anchor->id].cuts.factors[factor] ||
                            (units->batch[anchor->id].factors[factor] && shares == 1);
        if (cut && (int64_t)digits_size(&cut->digits) * shares > cut->extent && !exempt) {
            return false;
        }
    }
    return true;
}

static bool next_candidate(Candidate *candidate, const Mesh *mesh, int factor_count) {
    candidate->strided = !candidate->strided;
    for (int axis = mesh->axis_count - 1; axis >= 0 && !candidate->strided; axis--) {
        if (++candidate->factors[axis] < factor_count) {
            return true;
        }
        candidate->factors[axis] = NO_FACTOR;
    }
    return candidate->strided;
}

static void add_levels(const Units *units, const Unit *unit, Candidate candidate, bool frugal,
                       Candidates *candidates, Arena *arena) {
    const int asked = units->strategy->parallelism->zero;
    for (int level = ZERO_NOTHING; level <= ZERO_WEIGHTS; level++) {
        const bool helps = level == ZERO_NOTHING || (level == ZERO_GRADIENTS && unit->updates.count) ||
                           (level == ZERO_WEIGHTS && frugal && unit->parameters.count);
        if (asked == ZERO_UNSET ? helps : level == asked) {
            candidate.level = (ZeroLevel)level;
            LIST_PUSH(arena, candidates, candidate);
        }
    }
}

Candidates candidates_for(const Units *units, const Unit *unit, const Mesh *mesh, bool frugal, Arena *arena) {
    const Node *anchor = unit->anchors.items[0];
    Candidates candidates = {0};
    Table seen = {.arena = arena};
    Candidate candidate = {.factors = {NO_FACTOR, NO_FACTOR, NO_FACTOR}};
    do {
        const NodeCuts cuts = anchor_cuts(units, anchor, mesh, &candidate);
        void **slot = table_slot(&seen, cuts.factors, sizeof cuts.factors);
        if (!*slot && leaves_no_block_empty(units, anchor, &cuts)) {
            add_levels(units, unit, candidate, frugal, &candidates, arena);
        }
        *slot = &seen;
    } while (next_candidate(&candidate, mesh, anchor->rule->factor_count));
    return candidates;
}

static bool only_reshapes(const Value *value, const Value *root) {
    while (value != root && value->node->rule->reshapes) {
        value = value->node->operands[0];
    }
    return value == root;
}

const Layout *read_wanted_layout(const Units *units, const Read *read) {
    const Assignment *assignment = units->strategy->assignment;
    LayoutPool *pool = assignment->pool;
    const Layout *layout = read->node ? node_cuts_operand(pool, &assignment->nodes[read->node->id].cuts,
                                                          read->node, read->operand)
                                      : assignment_layout(assignment, read->like ? read->like : read->root);
    for (const Value *value = read->value; value != read->root; value = value->node->operands[0]) {
        const Node *view = value->node;
        const bool last = only_reshapes(value, read->root);
        const Layout *before =
            view->rule->reshapes
                ? layout_reshape(pool, layout, last ? &read->root->shape : &view->operands[0]->shape)
                : NULL;
        if (last) {
            return before ? before : layout;
        }
        if (!before) {
            NodeCuts cuts = {.ranks = layout->ranks};
            node_cuts_adopt(pool, &cuts, view->rule, &view->rule->results[0], layout, false);
            before = node_cuts_operand(pool, &cuts, view, 0);
        }
        layout = before;
    }
    return layout;
}

/* A parameter is kept as its first reader wants it, before ZeRO spreads it. */
static void place_parameter(const Units *units, const Unit *unit, const Value *parameter, ZeroLevel level) {
    Strategy *strategy = units->strategy;
    *strategy_choice(strategy, parameter->node) = units->given[parameter->node->id];
    strategy->assignment->pinned[parameter->id] = units->pinned[parameter->id];
    const Read *read = unit->reads.items;
    while (read < unit->reads.items + unit->reads.count - 1 && read->root != parameter) {
        read++;
    }
    const Layout *wanted =
        read && read->root == parameter
            ? layout_without_halo(strategy->assignment->pool, read_wanted_layout(units, read))
            : NULL;
    wanted = wanted ? layout_reshape(strategy->assignment->pool, wanted, &parameter->shape) : NULL;
    if (wanted) {
        strategy_place(strategy, parameter, wanted, REASON_SEARCH);
    }
    if (level == ZERO_WEIGHTS && units->pinned[parameter->id] && strategy->parallelism->zero == ZERO_UNSET) {
        level = ZERO_GRADIENTS;
    }
    const bool spreads = parameter->variable->role == ROLE_PARAMETER &&
                         (level == ZERO_WEIGHTS || !units->sparse[parameter->id]);
    zero_spread(strategy, parameter, spreads ? level : ZERO_NOTHING);
}

void candidate_apply(const Units *units, const Unit *unit, const Mesh *mesh, const Candidate *candidate) {
    Strategy *strategy = units->strategy;
    for (int index = 0; index < unit->views.count; index++) {
        *strategy_choice(strategy, unit->views.items[index]) = units->given[unit->views.items[index]->id];
    }
    for (int index = 0; index < unit->anchors.count; index++) {
        const Node *anchor = unit->anchors.items[index];
        *strategy_choice(strategy, anchor) = units->given[anchor->id];
        strategy_choice(strategy, anchor)->cuts = anchor_cuts(units, anchor, mesh, candidate);
        propagate_to_operands(strategy, anchor, false);
    }
    for (int index = unit->views.count - 1; index >= 0; index--) {
        propagate_to_operands(strategy, unit->views.items[index], false);
    }
    for (int index = 0; index < unit->parameters.count; index++) {
        place_parameter(units, unit, unit->parameters.items[index]->results[0], candidate->level);
    }
}
