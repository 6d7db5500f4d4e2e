#include "strategy/cuts/segments.h"

#include "core/integer.h"

#include <math.h>

int *forward_last_uses(const Strategy *strategy, Arena *arena) {
    int *last = ARENA_ARRAY(arena, int, strategy->assignment->step_node_count);
    for (int place = strategy->leaders.count - 1; place >= 0; place--) {
        const Node *node = strategy->leaders.items[place];
        last[node->id] = (int)larger(last[node->id], place);
        for (int index = 0; index < node->rule->operand_count; index++) {
            int *operand = &last[node->operands[index]->node->id];
            *operand = (int)larger(*operand, node_is_free(node) ? last[node->id] : place);
        }
    }
    return last;
}

int64_t *forward_crossing_bytes(const Strategy *strategy, const int *last_uses, Arena *arena) {
    int64_t *bytes = ARENA_ARRAY(arena, int64_t, strategy->leaders.count);
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        if (!node_is_free(node) && node->rule->operand_count > 0) {
            bytes[place] += value_bytes(node->results[0]);
            bytes[last_uses[node->id]] -= value_bytes(node->results[0]);
        }
        bytes[place] += place ? bytes[place - 1] : 0;
    }
    return bytes;
}

/* The place of the segment's last node: the narrowest that leaves it between `length` and twice as many
 * times. */
static int segment_end(const Strategy *strategy, const Segments *segments, const int64_t *crossing, int first,
                       int length) {
    const NodeList *nodes = &strategy->leaders;
    const int start = segments->moments[nodes->items[first]->id].time;
    int best = -1;
    for (int place = first; place < nodes->count; place++) {
        const int elapsed = segments->moments[nodes->items[place]->id].time - start;
        if (elapsed > 2 * length) {
            return best;
        }
        if (elapsed >= length && (best < 0 || crossing[place] < crossing[best])) {
            best = place;
        }
    }
    return best < 0 || start + length == segments->time_count - 1 ? nodes->count - 1 : best;
}

Segments segments_find(const Strategy *strategy, Arena *arena) {
    const NodeList *nodes = &strategy->leaders;
    Segments segments = {.time_count = 1,
                         .moments = ARENA_ARRAY(arena, Moment, strategy->assignment->step_node_count),
                         .ends = ARENA_ARRAY(arena, int, nodes->count)};
    for (int place = 0; place < nodes->count; place++) {
        segments.moments[nodes->items[place]->id].time = segments.time_count - 1;
        segments.time_count += node_is_heavy(nodes->items[place]);
    }
    const int *last_uses = forward_last_uses(strategy, arena);
    const int64_t *crossing = forward_crossing_bytes(strategy, last_uses, arena);
    const int length = (int)ceil(sqrt(segments.time_count) / 2);
    for (int first = 0; first < nodes->count; segments.count++) {
        const int last = segment_end(strategy, &segments, crossing, first, length);
        for (; first <= last; first++) {
            Moment *moment = &segments.moments[nodes->items[first]->id];
            moment->segment = segments.count;
            moment->checkpoint = last_uses[nodes->items[first]->id] > last;
            segments.ends[segments.count] = moment->time + 1;
        }
    }
    return segments;
}

bool segments_would_repeat(const Segments *segments, const Node *node) {
    const Moment *moment = &segments->moments[node->id];
    return node->rule->operand_count > 0 && !moment->checkpoint && moment->segment < segments->count - 1;
}

void segments_repeat_all(const Strategy *strategy) {
    Arena scratch = {0};
    const Segments segments = segments_find(strategy, &scratch);
    for (int place = 0; place < strategy->leaders.count; place++) {
        const Node *node = strategy->leaders.items[place];
        strategy_choice(strategy, node)->repeated |= segments_would_repeat(&segments, node);
    }
    arena_release(&scratch);
}
