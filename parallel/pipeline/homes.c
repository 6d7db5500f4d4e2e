#include "parallel/pipeline/homes.h"

#include "core/integer.h"
#include "parallel/moves/move.h"
#include "parallel/pipeline/microbatch.h"

enum { DEEPEST_REMADE = 64 };

typedef struct {
    bool urgent;       /* Another chunk waits for it. */
    bool needed_early; /* A looped node needs it. */
    bool deferred;     /* It belongs to the weights' gradients. */
    int depth;         /* Of the nodes that are made again with it. */
    const Node *mixer; /* If it depends on all micro-batches: a node that combined them. */
} Facts;

typedef struct {
    Pipeline *pipeline;
    const Graph *graph;
    Facts *facts;
    int *homes;
} Finder;

static bool crosses_stages(const Sharded *whole, const Node *node) {
    return node->op == &op_move && sharded_layout(whole, node->operands[0])->ranks.first !=
                                       sharded_layout(whole, node->results[0])->ranks.first;
}

static bool is_remade(const Finder *finder, const Node *node) {
    const bool regathers =
        node->op == &op_move && node->fleeting && !crosses_stages(finder->pipeline->whole, node) &&
        finder->homes[node->operands[0]->node->id] == HOME_ANYWHERE && !finder->pipeline->looped[node->id];
    const bool cheap =
        node->op->view || node->op->positional || (!node->results[0]->varies && node->op != &op_move);
    return node->rule->operand_count == 0 ||
           ((regathers || cheap) && finder->facts[node->id].depth < DEEPEST_REMADE);
}

static bool refuse_mixing(const Node *node, Error *error) {
    return REFUSE(error, "%s%s%s mixes the samples of a batch, so micro-batches would change the result%s",
                  node->origin ? "node '" : "the loss", node->origin ? node->origin->name : "",
                  node->origin ? "'" : "",
                  node->origin ? "; if it is a BatchNorm, `microbatch_statistics: true` accepts that" : "");
}

/* Whether the node needs the samples of several micro-batches otherwise than by summing or collecting all. */
static bool mixes_in_loop(const Sharded *whole, const Node *node) {
    const int microbatches = whole->microbatches;
    if (node->op != &op_move && node->op != &op_accumulate) {
        return false;
    }
    const Layout *from = sharded_layout(whole, node->operands[0]);
    const Layout *to = sharded_layout(whole, node->results[0]);
    if (node->op == &op_accumulate) {
        return digits_size(&from->partial) / digits_size(&to->partial) != microbatches;
    }
    const Digits group = move_group(from, to);
    return digits_have_microbatch(&group, microbatches) && !move_collects(from, to, microbatches);
}

static bool classify(Finder *finder, const Node *node, Error *error) {
    const Sharded *whole = finder->pipeline->whole;
    const Layout *layout = sharded_layout(whole, node->results[0]);
    Facts *facts = &finder->facts[node->id];
    bool *looped = &finder->pipeline->looped[node->id];
    *looped = layout_has_microbatch(layout, whole->microbatches);
    for (int index = 0; index < node->rule->operand_count; index++) {
        const int maker = node->operands[index]->node->id;
        *looped |= finder->pipeline->looped[maker];
        facts->mixer = finder->facts[maker].mixer ? finder->facts[maker].mixer : facts->mixer;
        facts->depth = (int)larger(
            facts->depth, finder->homes[maker] == HOME_ANYWHERE ? finder->facts[maker].depth + 1 : 0);
    }
    if ((*looped && facts->mixer) || mixes_in_loop(whole, node)) {
        return refuse_mixing(facts->mixer ? facts->mixer : node, error);
    }
    const bool collects = node->op == &op_move && move_collects(sharded_layout(whole, node->operands[0]),
                                                                layout, whole->microbatches);
    if (collects || node->op == &op_accumulate) {
        *looped = false;
        facts->mixer = node;
        finder->homes[node->id] = collects ? HOME_HANDOVER : HOME_ACCUMULATION;
    } else {
        finder->homes[node->id] = is_remade(finder, node)                  ? HOME_ANYWHERE
                                  : *looped && crosses_stages(whole, node) ? HOME_HANDOVER
                                                                           : NO_SEGMENT;
    }
    return true;
}

static void note_needs(Finder *finder, const Node *node) {
    const Facts *facts = &finder->facts[node->id];
    const bool looped = finder->pipeline->looped[node->id];
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Node *maker = node->operands[index]->node;
        const bool for_another = node->chunk != maker->chunk && finder->homes[node->id] != HOME_ACCUMULATION;
        finder->facts[maker->id].urgent |=
            looped && (facts->urgent || for_another || finder->homes[node->id] == HOME_HANDOVER);
        finder->facts[maker->id].needed_early |= looped || facts->needed_early;
    }
}

/* The last chunk's backward pass follows its forward pass at once, and nothing waits for the first chunk's.
 */
static int segment_in_chunk(const Pipeline *pipeline, int chunk, Phase phase) {
    return chunk * PASS_COUNT + (phase == PHASE_FORWARD || chunk == pipeline->chunk_count - 1
                                     ? PASS_FORWARD
                                     : PASS_INPUT_GRADIENT);
}

/* For a node that is passed on as soon as it has arrived: the segment of its stage that it arrived for. */
static int segment_on_own_stage(const Pipeline *pipeline, const Node *node) {
    const int stage = pipeline_stage_of_layout(pipeline, sharded_layout(pipeline->whole, node->results[0]));
    return segment_in_chunk(pipeline, node->chunk % pipeline->stages.count == stage ? node->chunk : stage,
                            node->phase);
}

static void place_computation(Finder *finder, const Node *node) {
    Facts *facts = &finder->facts[node->id];
    const bool looped = finder->pipeline->looped[node->id];
    bool heavy = node->op->fast != NULL;
    for (int index = 0; index < node->rule->operand_count; index++) {
        heavy |= finder->facts[node->operands[index]->node->id].deferred;
    }
    facts->deferred = looped && heavy && !facts->urgent && node->phase != PHASE_FORWARD && node->chunk > 0 &&
                      finder->pipeline->defers_weights;
    if (finder->homes[node->id] == NO_SEGMENT && !looped) {
        finder->homes[node->id] =
            facts->needed_early ? pipeline_before(finder->pipeline) : pipeline_after(finder->pipeline);
    } else if (finder->homes[node->id] == NO_SEGMENT && node->op != &op_move) {
        finder->homes[node->id] = facts->deferred
                                      ? node->chunk * PASS_COUNT + PASS_WEIGHT_GRADIENT
                                      : segment_in_chunk(finder->pipeline, node->chunk, node->phase);
    }
}

/* A number that grows in an order in which one micro-batch could run the segments. */
static int turn_of(const Pipeline *pipeline, int segment) {
    const int chunk = segment / PASS_COUNT;
    const int pass = segment % PASS_COUNT;
    return pass * pipeline->chunk_count + (pass == PASS_FORWARD ? chunk : pipeline->chunk_count - 1 - chunk);
}

int home_of_value(const Pipeline *pipeline, const int *homes, const Value *value) {
    const Node *node = value->node;
    while (homes[node->id] == HOME_ANYWHERE && node->rule->operand_count > 0) {
        node = node->operands[0]->node;
    }
    if (!pipeline->looped[value->node->id]) {
        return pipeline_before(pipeline);
    }
    const bool in_loop = homes[node->id] >= 0 && homes[node->id] < pipeline->looped_count;
    return in_loop ? homes[node->id] : segment_on_own_stage(pipeline, node);
}

/* A move within a stage runs with its first user, or, on the way to another stage, with what made its
 * operand. */
static void place_moves(Finder *finder, Arena *scratch) {
    const Pipeline *pipeline = finder->pipeline;
    int *users = ARENA_ARRAY(scratch, int, finder->graph->nodes.count); /* 1 + the first segment. */
    bool *leaves = ARENA_ARRAY(scratch, bool, finder->graph->nodes.count);
    for (int id = finder->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = finder->graph->nodes.items[id];
        int *home = &finder->homes[id];
        *home = *home == NO_SEGMENT && !leaves[id] ? users[id] - 1 : *home;
        const int user = *home == HOME_ANYWHERE ? users[id] - 1 : *home;
        for (int index = 0; index < node->rule->operand_count; index++) {
            const int maker = node->operands[index]->node->id;
            leaves[maker] |= *home == HOME_HANDOVER || (leaves[id] && *home < 0);
            if (user >= 0 && user < pipeline->looped_count &&
                (!users[maker] || turn_of(pipeline, user) < turn_of(pipeline, users[maker] - 1))) {
                users[maker] = user + 1;
            }
        }
    }
    for (int id = 0; id < finder->graph->nodes.count; id++) {
        const Node *node = finder->graph->nodes.items[id];
        if (finder->homes[id] == NO_SEGMENT) {
            const int home = home_of_value(pipeline, finder->homes, node->operands[0]);
            finder->homes[id] = home < pipeline->looped_count ? home : segment_on_own_stage(pipeline, node);
        }
    }
}

static bool check_deliveries(const Finder *finder, Error *error) {
    const Graph *graph = finder->graph;
    for (int index = 0; index < graph->outputs.count + graph->updates.count; index++) {
        const Value *value = index < graph->outputs.count
                                 ? graph->outputs.items[index].value
                                 : graph->updates.items[index - graph->outputs.count].value;
        if (finder->pipeline->looped[value->node->id]) {
            return REFUSE(error, "'%s' has a value for each sample, so the step cannot have micro-batches",
                          value->name ? value->name : "a result");
        }
    }
    return true;
}

int *find_homes(Pipeline *pipeline, Arena *arena, Error *error) {
    const Graph *graph = pipeline->whole->graph;
    const int count = graph->nodes.count;
    Arena scratch = {0};
    Finder finder = {.pipeline = pipeline,
                     .graph = graph,
                     .facts = ARENA_ARRAY(&scratch, Facts, count),
                     .homes = ARENA_ARRAY(arena, int, count)};
    pipeline->looped = ARENA_ARRAY(arena, bool, count);
    bool separate = true;
    for (int id = 0; id < count && separate; id++) {
        separate = classify(&finder, graph->nodes.items[id], error);
    }
    separate = separate && check_deliveries(&finder, error);
    for (int id = count - 1; id >= 0 && separate; id--) {
        note_needs(&finder, graph->nodes.items[id]);
    }
    for (int id = 0; id < count && separate; id++) {
        place_computation(&finder, graph->nodes.items[id]);
    }
    if (separate) {
        place_moves(&finder, &scratch);
    }
    arena_release(&scratch);
    return separate ? finder.homes : NULL;
}
