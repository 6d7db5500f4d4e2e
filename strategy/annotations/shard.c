/* `shard` gives a node's inputs a number of blocks for each dimension. Checking one also repairs it, and the
 * repaired one is what an error suggests. */
#include "core/integer.h"
#include "strategy/annotations/annotations.h"
#include "strategy/annotations/dimensions.h"
#include "strategy/cuts/follow.h"

#include <inttypes.h>

/* One of the node's distinct dimensions, where it first appears. */
typedef struct {
    int input;
    int axis;
    int64_t blocks;
    Digit digit;
} Distinct;

typedef struct {
    Arena *arena;
    const Group *group;
    const Dimension *dimensions;
    int input_count;
    Shape *blocks; /* For each listed input. */
    int *owners;   /* By input * MAX_RANK + axis: which distinct dimension it is. */
    LIST(Distinct) distinct;
    LIST(const char *) faults;
} Check;

static const char *input_name(const Check *check, int input) {
    const Value *value = check->group->user->inputs[input];
    return value && value->name ? arena_format(check->arena, "'%s'", value->name)
                                : arena_format(check->arena, "input %d", input);
}

#define FAULT(check, ...) \
    LIST_PUSH((check)->arena, &(check)->faults, arena_format((check)->arena, __VA_ARGS__))

static void check_lengths(Check *check) {
    const UserNode *user = check->group->user;
    const int listed = check->group->shard->inputs.count;
    if (listed > user->input_count) {
        FAULT(check, "the strategy has %d lists, but the node has %d data input%s", listed, user->input_count,
              user->input_count == 1 ? "" : "s");
    }
    for (int input = 0; input < check->input_count; input++) {
        Shape *blocks = &check->blocks[input];
        *blocks = check->group->shard->inputs.items[input];
        const Shape *shape = user->inputs[input] ? &user->inputs[input]->shape : blocks;
        if (blocks->rank != shape->rank) {
            FAULT(check, "the list %s has %d entr%s, but %s has the %d dimensions %s",
                  shape_text(blocks).text, blocks->rank, blocks->rank == 1 ? "y" : "ies",
                  input_name(check, input), shape->rank, shape_text(shape).text);
        }
        for (int axis = blocks->rank; axis < shape->rank; axis++) {
            blocks->dims[axis] = 1;
        }
        blocks->rank = shape->rank;
    }
}

/* The distinct dimension that this one is, or shares a digit with, or -1. */
static int find_distinct(const Check *check, int input, int axis) {
    const Dimension *own = &check->dimensions[input * MAX_RANK + axis];
    int related = -1;
    for (int index = 0; index < check->distinct.count; index++) {
        const Distinct *other = &check->distinct.items[index];
        const Dimension *theirs = &check->dimensions[other->input * MAX_RANK + other->axis];
        bool taken = false;
        for (int earlier = 0; earlier < axis; earlier++) {
            taken |= check->owners[input * MAX_RANK + earlier] == index;
        }
        if (theirs->same == own->same) {
            return index;
        }
        if (related < 0 && !taken && theirs->related == own->related &&
            other->blocks == check->blocks[input].dims[axis]) {
            related = index;
        }
    }
    return related;
}

static void check_dimension(Check *check, int input, int axis) {
    int64_t *blocks = &check->blocks[input].dims[axis];
    if (*blocks > 1 && check->dimensions[input * MAX_RANK + axis].broadcast) {
        FAULT(check,
              "dimension %d of %s is cut in %" PRId64 ", but it has size 1 and is broadcast, so it must be 1",
              axis, input_name(check, input), *blocks);
        *blocks = 1;
    }
    int owner = find_distinct(check, input, axis);
    if (owner < 0) {
        owner = check->distinct.count;
        LIST_PUSH(check->arena, &check->distinct,
                  (Distinct){.input = input, .axis = axis, .blocks = *blocks});
    }
    const Distinct *first = &check->distinct.items[owner];
    if (first->blocks != *blocks) {
        FAULT(check,
              "dimension %d of %s is cut in %" PRId64
              ", but dimension %d of %s, which is the same one, in %" PRId64,
              first->axis, input_name(check, first->input), first->blocks, axis, input_name(check, input),
              *blocks);
    }
    check->owners[input * MAX_RANK + axis] = owner;
}

/* Blocks are numbered row-major, and adjacent ranks repeat one. */
static void assign_digits(Check *check, const Strategy *strategy) {
    const int ranks = strategy->stages.grain;
    double asked = 1;
    int left = ranks;
    for (int index = 0; index < check->distinct.count; index++) {
        Distinct *distinct = &check->distinct.items[index];
        asked *= (double)distinct->blocks;
        distinct->blocks = greatest_common_divisor(distinct->blocks, left);
        left /= (int)distinct->blocks;
        distinct->digit = (Digit){.stride = left, .size = (int)distinct->blocks};
    }
    if (asked * left != ranks) {
        FAULT(check, "the strategy makes %.0f blocks, which does not divide %s", asked,
              annotated_ranks_text(strategy, check->arena));
    }
}

static const char *repaired_text(const Check *check) {
    const char *text = "";
    for (int input = 0; input < check->input_count; input++) {
        Shape blocks = check->blocks[input];
        for (int axis = 0; axis < blocks.rank; axis++) {
            blocks.dims[axis] = check->distinct.items[check->owners[input * MAX_RANK + axis]].blocks;
        }
        text = arena_format(check->arena, "%s%s%s", text, input ? ", " : "", shape_text(&blocks).text);
    }
    return text;
}

static void bind(Strategy *strategy, const Check *check) {
    const Group *group = check->group;
    LayoutPool *pool = strategy->assignment->pool;
    Hint *hints = ARENA_ARRAY(check->arena, Hint, check->input_count);
    int hint_count = 0;
    for (int input = 0; input < check->input_count; input++) {
        const Value *value = group->user->inputs[input];
        Layout layout = {.ranks = {0, strategy->assignment->ranks}, .rank = value ? value->shape.rank : 0};
        for (int axis = 0; axis < layout.rank; axis++) {
            const Digit digit = check->distinct.items[check->owners[input * MAX_RANK + axis]].digit;
            const Digits digits = digits_single(digit.stride, digit.size);
            layout.cuts[axis] = cut_plain(pool, value->shape.dims[axis], &digits);
        }
        if (value) {
            hints[hint_count++] = (Hint){.value = value, .layout = layout_keep(pool, &layout)};
        }
    }
    follow_hints(strategy, &group->nodes, hints, hint_count);
    bool only_views = true;
    for (int index = 0; index < group->nodes.count; index++) {
        only_views &= node_is_free(group->nodes.items[index]);
    }
    for (int index = 0; index < group->nodes.count; index++) {
        const Node *node = group->nodes.items[index];
        strategy_choice(strategy, node)->forced = only_views || !node_is_free(node);
        strategy->reasons[node->id] = REASON_ANNOTATION;
    }
}

void shard_apply(Strategy *strategy, const Group *group, Error *error) {
    Arena scratch = {0};
    const int count = (int)smaller(group->shard->inputs.count, group->user->input_count);
    Check check = {.arena = &scratch,
                   .group = group,
                   .dimensions = group_dimensions(group, &scratch),
                   .input_count = count,
                   .blocks = ARENA_ARRAY(&scratch, Shape, count),
                   .owners = ARENA_ARRAY(&scratch, int, count *MAX_RANK)};
    check_lengths(&check);
    for (int rank = MAX_RANK; rank > 0; rank--) { /* The input with the most dimensions sets their order. */
        for (int input = 0; input < count; input++) {
            for (int axis = 0; check.blocks[input].rank == rank && axis < rank; axis++) {
                check_dimension(&check, input, axis);
            }
        }
    }
    assign_digits(&check, strategy);
    for (int index = 0; index < check.faults.count; index++) {
        error_add_line(error, "%s: node '%s' (%s): %s; [%s] would work", group->shard->place, group->name,
                       group->user->origin->op, check.faults.items[index], repaired_text(&check));
    }
    if (!check.faults.count) {
        bind(strategy, &check);
    }
    arena_release(&scratch);
}
