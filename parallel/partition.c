#include "parallel/partition.h"

#include "ops/rewrite.h"
#include "parallel/partitioner/state.h"
#include "parallel/pipeline/microbatch.h"

/* An output is written from any layout, so one that needs no reduction stays where it is. */
static const Layout *output_layout(const Partitioner *partitioner, const Value *value) {
    const Layout *natural = holding_of(partitioner, value)->natural;
    if (!natural) {
        return assignment_layout(partitioner->assignment, value);
    }
    const bool of_parameter = natural->partial.count && value->primal && value_lasts(value->primal);
    return of_parameter ? assignment_layout(partitioner->assignment, value->primal)
                        : layout_reduced(partitioner->pool, natural);
}

/* What a run delivers, by value id of its stand-in, so that each is finished as soon as it is made. */
typedef struct Delivery {
    const Output *output;
    const Update *update;
    struct Delivery *next;
} Delivery;

static void deliver(Partitioner *partitioner, const Delivery *delivery) {
    const Graph *graph = partitioner->assignment->graph;
    Graph *target = partitioner->sharded->graph;
    if (delivery->output) {
        const Value *value = delivery->output->value;
        target->outputs.items[delivery->output - graph->outputs.items].value =
            partitioner_require(
                partitioner, value,
                layout_without_microbatch(partitioner->pool, output_layout(partitioner, value)))
                ->sharded;
        return;
    }
    Value *variable = holding_of(partitioner, delivery->update->variable)->copies->sharded;
    Value *value = partitioner_require(partitioner, delivery->update->value,
                                       holding_of(partitioner, delivery->update->variable)->natural)
                       ->sharded;
    if (value->node->op == &op_move) {
        value->name = variable->name;
    }
    target->updates.items[delivery->update - graph->updates.items] =
        (Update){.variable = variable, .value = value};
}

static Delivery **list_deliveries(Partitioner *partitioner) {
    const Graph *graph = partitioner->assignment->graph;
    Delivery **lists = ARENA_ARRAY(partitioner->scratch, Delivery *, graph->nodes.count);
    for (int index = 0; index < graph->outputs.count + graph->updates.count; index++) {
        Delivery *delivery = ARENA_NEW(partitioner->scratch, Delivery);
        if (index < graph->outputs.count) {
            delivery->output = &graph->outputs.items[index];
            graph_add_output(partitioner->sharded->graph, delivery->output->name, NULL);
        } else {
            delivery->update = &graph->updates.items[index - graph->outputs.count];
            graph_add_update(partitioner->sharded->graph, NULL, NULL);
        }
        const Value *value =
            stand_in(partitioner, delivery->output ? delivery->output->value : delivery->update->value);
        delivery->next = lists[value->node->id];
        lists[value->node->id] = delivery;
    }
    return lists;
}

/* A value that is made anew wherever it is used leaves its first making unused. */
static void drop_unused(Sharded *sharded, Arena *scratch) {
    const Graph *graph = sharded->graph;
    const bool *live = graph_live_nodes(graph, scratch);
    bool all_used = true;
    for (int id = 0; id < graph->nodes.count; id++) {
        all_used &= live[id] || graph->nodes.items[id]->results[0]->variable;
    }
    if (all_used) {
        return;
    }
    const Rewrite rewrite = graph_rewrite(graph, NULL, NULL);
    for (int id = 0; id < graph->values.count; id++) {
        if (rewrite.values[id]) {
            sharded->layouts.items[rewrite.values[id]->id] = sharded->layouts.items[id];
        }
    }
    sharded->layouts.count = rewrite.target->values.count;
    sharded->graph = rewrite.target;
}

Sharded *partition(const Assignment *assignment, Arena *arena) {
    const Graph *graph = assignment->graph;
    Arena scratch = {0};
    Sharded *sharded = ARENA_NEW(arena, Sharded);
    *sharded = (Sharded){.graph = graph_create(arena, graph->error),
                         .ranks = assignment->ranks,
                         .node_size = assignment->node_size,
                         .microbatches = assignment->microbatches,
                         .pool = assignment->pool,
                         .layouts = {.items = ARENA_ARRAY(arena, const Layout *, graph->values.count),
                                     .capacity = graph->values.count}};
    Partitioner partitioner = {.assignment = assignment,
                               .pool = assignment->pool,
                               .sequence = sequence_create(assignment, &scratch),
                               .sharded = sharded,
                               .scratch = &scratch,
                               .holdings = ARENA_ARRAY(&scratch, Holding, graph->values.count)};
    Delivery **deliveries = list_deliveries(&partitioner);
    for (int index = 0; index < graph->variables.count; index++) {
        if (value_lasts(graph->variables.items[index])) {
            partitioner_visit(&partitioner, graph->variables.items[index]->node);
        }
    }
    for (int place = 0; place < partitioner.sequence.nodes.count; place++) {
        const Node *node = partitioner.sequence.nodes.items[place];
        if (!value_lasts(node->results[0])) {
            partitioner_visit(&partitioner, node);
        }
        for (const Delivery *delivery = deliveries[node->id]; delivery; delivery = delivery->next) {
            deliver(&partitioner, delivery);
        }
    }
    drop_unused(sharded, &scratch);
    arena_release(&scratch);
    return sharded;
}
