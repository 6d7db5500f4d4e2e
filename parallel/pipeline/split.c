/* Makes each segment's graph, and the carried values and handovers between them. */
#include "ops/build.h"
#include "parallel/convey.h"
#include "parallel/pipeline/homes.h"
#include "parallel/pipeline/microbatch.h"
#include "parallel/pipeline/variants.h"
#include "parallel/program/program.h"

typedef struct {
    Pipeline *pipeline;
    LayoutPool *real_pool;
    Arena *arena;
    const int *homes;
    Table copies;      /* From a segment and a value of the whole graph to the segment's own. */
    Carried **carried; /* This and the next are by value id. */
    const int **orders;
} Splitter;

static Value *fetch(Splitter *splitter, int segment, const Value *value);

static Sharded *sharded_create(const Splitter *splitter, bool looped) {
    const Sharded *whole = splitter->pipeline->whole;
    const int scale = looped ? 1 : whole->microbatches;
    const Sharded sharded = {.graph = graph_create(splitter->arena, whole->graph->error),
                             .ranks = whole->ranks / scale,
                             .node_size = whole->node_size / scale,
                             .microbatches = whole->microbatches / scale,
                             .pool = looped ? whole->pool : splitter->real_pool};
    return arena_copy(splitter->arena, &sharded, sizeof sharded);
}

static Sharded *graph_of(const Splitter *splitter, int segment) {
    Sharded **sharded = &splitter->pipeline->segments[segment].sharded;
    *sharded = *sharded ? *sharded : sharded_create(splitter, segment < splitter->pipeline->looped_count);
    return *sharded;
}

static const Layout *layout_in(const Splitter *splitter, const Sharded *sharded, const Value *value) {
    const Sharded *whole = splitter->pipeline->whole;
    const Layout *layout = sharded_layout(whole, value);
    return sharded->pool == whole->pool ? layout
                                        : layout_to_real(splitter->real_pool, layout, whole->microbatches);
}

static Value **copy_slot(Splitter *splitter, int segment, const Value *value) {
    const int key[] = {segment, value->id};
    return (Value **)table_slot(&splitter->copies, key, sizeof key);
}

static void copy_node(Splitter *splitter, int segment, const Node *node) {
    Sharded *sharded = graph_of(splitter, segment);
    Value *operands[MAX_OPERANDS];
    const Layout *layouts[MAX_RESULTS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = fetch(splitter, segment, node->operands[index]);
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        layouts[index] = layout_in(splitter, sharded, node->results[index]);
    }
    sharded->graph->stamp = (Stamp){.origin = node->origin, .phase = node->phase, .chunk = node->chunk};
    const Node *copy = sharded_append(sharded, node, operands, layouts);
    for (int index = 0; index < node->rule->result_count; index++) {
        *copy_slot(splitter, segment, node->results[index]) = copy->results[index];
    }
}

static Value *add_variable(Splitter *splitter, int segment, Carried *carried) {
    Sharded *sharded = graph_of(splitter, segment);
    Value *variable =
        build_variable(sharded->graph, &carried->variable, carried->value->dtype, carried->value->shape);
    variable->variable = &carried->variable;
    LIST_PUSH(splitter->arena, &sharded->layouts, layout_in(splitter, sharded, carried->value));
    return variable;
}

/* Has the maker leave the value in the carried variable, or combine it with what is there. */
static void leave(Splitter *splitter, Carried *carried, const Value *made) {
    Value *value = fetch(splitter, carried->maker, made);
    Value *variable = add_variable(splitter, carried->maker, carried);
    Sharded *sharded = graph_of(splitter, carried->maker);
    if (carried->accumulates) {
        sharded->graph->stamp = (Stamp){.origin = made->node->origin, .phase = made->node->phase};
        value = build_binary(sharded->graph, reduction_map(carried->reduction), variable, value);
        const Layout *layout = sharded_layout(sharded, variable);
        LIST_PUSH(splitter->arena, &sharded->layouts, layout);
    }
    graph_add_update(sharded->graph, variable, value);
}

static Carried *carry(Splitter *splitter, const Value *value) {
    Pipeline *pipeline = splitter->pipeline;
    if (splitter->carried[value->id]) {
        return splitter->carried[value->id];
    }
    const Node *node = value->node;
    const int home = splitter->homes[node->id];
    Carried *carried = splitter->carried[value->id] = ARENA_NEW(splitter->arena, Carried);
    *carried =
        (Carried){.variable = {.name = arena_format(splitter->arena, "carried %d", pipeline->carried.count),
                               .role = ROLE_CARRIED},
                  .number = pipeline->carried.count,
                  .value = value,
                  .layout = sharded_layout(pipeline->whole, value),
                  .maker = NO_SEGMENT,
                  .looped = pipeline->looped[node->id],
                  .accumulates = home == HOME_ACCUMULATION,
                  .slots = 1};
    LIST_PUSH(splitter->arena, &pipeline->carried, carried);
    if (home == HOME_HANDOVER) {
        const Handover handover = {.source = carry(splitter, node->operands[0]), .target = carried};
        carried->handover = pipeline->handovers.count;
        LIST_PUSH(splitter->arena, &pipeline->handovers, handover);
        return carried;
    }
    if (carried->accumulates && splitter->orders[value->id]) {
        carried->variable.order =
            arena_copy(splitter->arena, splitter->orders[value->id], MAX_RANK * sizeof(int));
    }
    const Value *made = carried->accumulates ? node->operands[0] : value;
    carried->maker = home >= 0 ? home : home_of_value(pipeline, splitter->homes, made);
    carried->reduction = sharded_layout(pipeline->whole, made)->reduction;
    leave(splitter, carried, made);
    return carried;
}

static Value *fetch(Splitter *splitter, int segment, const Value *value) {
    if (*copy_slot(splitter, segment, value)) {
        return *copy_slot(splitter, segment, value);
    }
    if (splitter->homes[value->node->id] == HOME_ANYWHERE) {
        copy_node(splitter, segment, value->node);
        return *copy_slot(splitter, segment, value);
    }
    Carried *carried = carry(splitter, value);
    LIST_PUSH(splitter->arena, &splitter->pipeline->segments[segment].takes, carried);
    Value *variable = add_variable(splitter, segment, carried);
    return *copy_slot(splitter, segment, value) = variable;
}

static void finish(Splitter *splitter) {
    Pipeline *pipeline = splitter->pipeline;
    const Graph *graph = pipeline->whole->graph;
    const int after = pipeline_after(pipeline);
    Graph *last = graph_of(splitter, after)->graph;
    for (int index = 0; index < graph->outputs.count; index++) {
        graph_add_output(last, graph->outputs.items[index].name,
                         fetch(splitter, after, graph->outputs.items[index].value));
    }
    for (int index = 0; index < graph->updates.count; index++) {
        Value *variable = fetch(splitter, after, graph->updates.items[index].variable);
        graph_add_update(last, variable, fetch(splitter, after, graph->updates.items[index].value));
    }
    pipeline->lasting = sharded_create(splitter, false);
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *variable = graph->variables.items[index];
        if (variable->variable->role != ROLE_INPUT) {
            const Layout *layout = layout_in(splitter, pipeline->lasting, variable);
            sharded_append(pipeline->lasting, variable->node, NULL, &layout);
        }
    }
}

Pipeline *pipeline_split(const Sharded *whole, const PipelineShape *shape, Arena *arena, Error *error) {
    Pipeline *pipeline = ARENA_NEW(arena, Pipeline);
    *pipeline = (Pipeline){.whole = whole,
                           .stages = shape->stages,
                           .chunk_count = shape->chunk_count,
                           .defers_weights = shape->defers_weights,
                           .microbatches = whole->microbatches,
                           .looped_count = shape->chunk_count * PASS_COUNT};
    pipeline->segments = ARENA_ARRAY(arena, Segment, pipeline->looped_count + 2);
    const int *homes = find_homes(pipeline, arena, error);
    if (!homes) {
        return NULL;
    }
    Arena scratch = {0};
    Splitter splitter = {.pipeline = pipeline,
                         .real_pool = shape->real_pool,
                         .arena = arena,
                         .homes = homes,
                         .copies = {.arena = &scratch},
                         .orders = update_orders(whole->graph, &scratch),
                         .carried = ARENA_ARRAY(&scratch, Carried *, whole->graph->values.count)};
    for (int id = 0; id < whole->graph->nodes.count; id++) {
        const Node *node = whole->graph->nodes.items[id];
        if (homes[id] >= 0) {
            copy_node(&splitter, homes[id], node);
        } else if (homes[id] == HOME_ACCUMULATION) {
            carry(&splitter, node->results[0]);
        }
    }
    finish(&splitter);
    find_variants(pipeline, arena);
    arena_release(&scratch);
    return pipeline;
}
