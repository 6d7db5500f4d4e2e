#include "parallel/node_cuts.h"

#include "ops/op.h"

Digits node_cuts_digits(const NodeCuts *cuts, const Rule *rule) {
    Digits digits = {0};
    for (int factor = 0; factor < rule->factor_count; factor++) {
        if (cuts->factors[factor]) {
            digits_unite(&digits, &cuts->factors[factor]->digits);
        }
    }
    return digits;
}

bool node_cuts_offer(LayoutPool *pool, NodeCuts *cuts, const Rule *rule, int factor, const Cut *cut) {
    const Factor *about = &rule->factors[factor];
    if (!cut || !cut->digits.count || cuts->factors[factor] || cuts->closed & 1U << factor ||
        about->kind == FACTOR_WHOLE) {
        return false;
    }
    const Digits used = node_cuts_digits(cuts, rule);
    const Digits left = digits_without(&cut->digits, &used, cuts->ranks.count);
    const bool fits = digits_equal(&left, &cut->digits) && cut->extent == about->extent && !cut->halo.scale &&
                      (cut->part_count == 1 || !about->indexed);
    if (left.count) {
        cuts->factors[factor] = fits ? cut : cut_plain(pool, about->extent, &left);
    }
    return left.count > 0;
}

/* Where the dimensions that share the factor of `axis` end. Dimensions of 1 may lie among them. */
static int group_end(const Mapping *mapping, int axis) {
    int end = axis + 1;
    for (int later = end; later < mapping->rank; later++) {
        end = mapping->factors[later] == mapping->factors[axis] ? later + 1 : end;
    }
    return end;
}

bool node_cuts_adopt(LayoutPool *pool, NodeCuts *cuts, const Rule *rule, const Mapping *mapping,
                     const Layout *layout, bool close) {
    bool changed = false;
    for (int axis = 0; axis < mapping->rank; axis++) {
        const int factor = mapping->factors[axis];
        if (factor == NO_FACTOR) {
            continue;
        }
        const int count = group_end(mapping, axis) - axis;
        const Cut *cut = count == 1 ? layout->cuts[axis]
                                    : cut_join(pool, layout_without_halo(pool, layout)->cuts + axis, count);
        changed |= node_cuts_offer(pool, cuts, rule, factor, cut);
        cuts->closed |= close ? 1U << factor : 0;
        axis += count - 1;
    }
    return changed;
}

/* A reshape's factor, cut for the dimensions from `axis` to `end`. Failing that, the longest takes its
 * digits. */
static void split_factor(LayoutPool *pool, const Cut *cut, const Shape *shape, int axis, int end,
                         const Cut **cuts) {
    if (cut_split(pool, cut, shape->dims + axis, end - axis, cuts + axis)) {
        return;
    }
    int chosen = axis;
    for (int other = axis; other < end; other++) {
        cuts[other] = cut_whole(pool, shape->dims[other]);
        chosen = shape->dims[chosen] < digits_size(&cut->digits) && shape->dims[other] > shape->dims[chosen]
                     ? other
                     : chosen;
    }
    cuts[chosen] = cut_plain(pool, shape->dims[chosen], &cut->digits);
}

static Layout mapped_layout(LayoutPool *pool, const NodeCuts *cuts, const Rule *rule, const Mapping *mapping,
                            const Shape *shape) {
    Layout layout = {.ranks = cuts->ranks, .rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        const Cut *cut = mapping->factors[axis] == NO_FACTOR ? NULL : cuts->factors[mapping->factors[axis]];
        const int end = cut ? group_end(mapping, axis) : axis + 1;
        if (!cut) {
            layout.cuts[axis] = cut_whole(pool, shape->dims[axis]);
        } else if (mapping->windows[axis]) {
            layout.cuts[axis] =
                cut_with_halo(pool, shape->dims[axis], cut, rule->windows[mapping->windows[axis] - 1]);
        } else if (end == axis + 1) {
            layout.cuts[axis] = cut;
        } else {
            split_factor(pool, cut, shape, axis, end, layout.cuts);
            axis = end - 1;
        }
    }
    return layout;
}

const Layout *node_cuts_operand(LayoutPool *pool, const NodeCuts *cuts, const Node *node, int operand) {
    Layout layout = mapped_layout(pool, cuts, node->rule, &node->rule->operands[operand],
                                  &node->operands[operand]->shape);
    return layout_keep(pool, &layout);
}

const Layout *node_cuts_result(LayoutPool *pool, const NodeCuts *cuts, const Node *node, int result) {
    const Rule *rule = node->rule;
    Layout layout = mapped_layout(pool, cuts, rule, &rule->results[result], &node->results[result]->shape);
    layout.reduction = rule->reduction;
    for (int factor = 0; factor < rule->factor_count; factor++) {
        if (cuts->factors[factor] && mapping_axis(&rule->results[result], factor) < 0) {
            digits_unite(&layout.partial, &cuts->factors[factor]->digits);
        }
    }
    return layout_keep(pool, &layout);
}

bool node_cuts_decompose(const NodeCuts *cuts, const Node *node) {
    bool inner_cut = false;
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        inner_cut |= cuts->factors[factor] && node->rule->factors[factor].kind == FACTOR_INNER;
    }
    return node->op->decompose && (inner_cut || !node->op->fast || node->results[0]->dtype != DTYPE_F32);
}
