#include "api/reports/plan_report.h"

#include "api/reports/schedule_report.h"
#include "core/integer.h"
#include "parallel/layouts/layout_text.h"
#include "parallel/moves/move.h"
#include "parallel/pipeline/microbatch.h"
#include "parallel/verify.h"
#include "strategy/cost/estimate.h"
#include "strategy/strategy.h"

static const char *const MODES[] = {[MODE_AUTO_PARALLEL] = "auto_parallel",
                                    [MODE_SEMI_AUTO_PARALLEL] = "semi_auto_parallel",
                                    [MODE_DATA_PARALLEL] = "data_parallel"};
static const char *const REASONS[] = {
    [REASON_NONE] = "not cut",          [REASON_ANNOTATION] = "annotation",
    [REASON_SAVED_PLAN] = "saved plan", [REASON_PROPAGATION] = "propagation",
    [REASON_BATCH] = "batch",           [REASON_SEARCH] = "search"};

typedef struct {
    const Plan *plan;
    const Strategy *strategy;
    Arena *arena;
    Table texts;
    int latest_stage;
    const Layout *latest; /* Of the last activation that a listed node took. */
} Reporter;

static const char *text_of(Reporter *reporter, const Layout *layout) {
    void **slot = table_slot(&reporter->texts, &layout, sizeof layout);
    *slot = *slot ? *slot : (void *)layout_text(reporter->arena, layout, reporter->plan->cluster.ranks);
    return *slot;
}

json_t *shape_json(const Shape *shape) {
    json_t *list = json_array();
    for (int axis = 0; axis < shape->rank; axis++) {
        json_array_append_new(list, json_integer(shape->dims[axis]));
    }
    return list;
}

json_t *input_names_json(const UserNode *node) {
    json_t *list = json_array();
    for (int index = 0; index < node->input_count; index++) {
        const Value *input = node->inputs[index];
        json_array_append_new(list, json_string(input && input->name ? input->name : ""));
    }
    return list;
}

static json_t *output_names_json(const Group *group) {
    json_t *list = json_array();
    for (int index = 0; index < group->nodes.count; index++) {
        const Node *node = group->nodes.items[index];
        for (int result = 0; result < node->rule->result_count && !node->results[result]->variable;
             result++) {
            if (node->results[result]->name) {
                json_array_append_new(list, json_string(node->results[result]->name));
            }
        }
    }
    return list;
}

static const Layout *on_stage(const Reporter *reporter, const Layout *layout, int stage) {
    return layout_on_stage(reporter->strategy->assignment->pool, layout, &reporter->strategy->stages, stage);
}

/* A tensor that vanished inside a composite is cut like its node's last input, or else like the tensor before
 * it, in the dimensions that they share. */
static Shape input_blocks(Reporter *reporter, const Group *group, int index) {
    const Value *input = group->user->inputs[index];
    const Layout *layout = input ? group_input_layout(reporter->strategy, group, input) : NULL;
    const Value *other = group->user->inputs[group->user->input_count - 1];
    layout = !input && other ? group_input_layout(reporter->strategy, group, other) : layout;
    if (!layout) {
        layout = input && input->varies ? assignment_layout(reporter->strategy->assignment, input)
                                        : reporter->latest;
    }
    reporter->latest = index == 0 && input && input->varies ? layout : reporter->latest;
    layout = layout ? on_stage(reporter, layout, reporter->latest_stage) : NULL;
    Shape blocks = input ? input->shape : group->user->shapes[index];
    for (int axis = 0; axis < blocks.rank; axis++) {
        const bool shared =
            layout && layout->rank == blocks.rank && layout->cuts[axis]->extent == blocks.dims[axis];
        blocks.dims[axis] = shared ? digits_size(&layout->cuts[axis]->digits) : 1;
    }
    return blocks;
}

static json_t *shard_json(Reporter *reporter, const Group *group) {
    json_t *lists = json_array();
    for (int index = 0; index < (group->shard ? group->shard->inputs.count : group->user->input_count);
         index++) {
        const Shape blocks = input_blocks(reporter, group, index);
        json_array_append_new(lists, shape_json(group->shard ? &group->shard->inputs.items[index] : &blocks));
    }
    return lists;
}

/* Says so if an annotation cuts a dimension that the node needs whole. */
static const char *gathering_note(const Reporter *reporter, const Group *group) {
    for (int index = 0; group->shard && index < group->shard->inputs.count; index++) {
        const Value *input = group->user->inputs[index];
        const Layout *layout = input ? group_input_layout(reporter->strategy, group, input) : NULL;
        for (int axis = 0; layout && axis < layout->rank; axis++) {
            if (digits_size(&layout->cuts[axis]->digits) < group->shard->inputs.items[index].dims[axis]) {
                return arena_format(reporter->arena, "gathers dimension %d of input %d", axis, index);
            }
        }
    }
    return NULL;
}

static json_t *node_json(Reporter *reporter, const Group *group) {
    const Origin *origin = group->user->origin;
    Reason reason = REASON_NONE;
    bool recomputed = false;
    for (int index = 0; index < group->nodes.count; index++) {
        const Node *node = group->nodes.items[index];
        reason = reason == REASON_NONE ? reporter->strategy->reasons[node->id] : reason;
        recomputed |= strategy_choice(reporter->strategy, node)->repeated;
        reporter->latest_stage = strategy_stage(reporter->strategy, node);
    }
    const char *source = group->nodes.count || group->shard
                             ? REASONS[group->shard ? REASON_ANNOTATION : reason]
                             : "merged or folded";
    return json_pack("{ss ss ss* si so ss sb ss* so so}", "name", origin->name, "op", origin->op, "module",
                     origin->module, "stage", reporter->latest_stage, "shard", shard_json(reporter, group),
                     "source", source, "recomputed", recomputed, "note", gathering_note(reporter, group),
                     "inputs", input_names_json(group->user), "outputs", output_names_json(group));
}

static json_t *nodes_json(Reporter *reporter) {
    json_t *list = json_array();
    for (int index = 0; index < reporter->strategy->group_count - 1; index++) {
        json_array_append_new(list, node_json(reporter, &reporter->strategy->groups[index]));
    }
    return list;
}

static json_t *tensors_json(Reporter *reporter) {
    static const char *const ROLES[] = {[ROLE_INPUT] = "input",
                                        [ROLE_PARAMETER] = "parameter",
                                        [ROLE_BUFFER] = "buffer",
                                        [ROLE_OPTIMIZER] = "optimizer"};
    const Graph *graph = reporter->plan->graph;
    json_t *list = json_array();
    for (int id = 0; id < graph->values.count; id++) {
        const Value *value = graph->values.items[id];
        if (value->name && value->varies && (value->variable || value->node->phase == PHASE_FORWARD)) {
            const int stage = strategy_stage(reporter->strategy, value->node);
            const Layout *layout =
                on_stage(reporter, assignment_layout(reporter->strategy->assignment, value), stage);
            json_array_append_new(
                list, json_pack("{ss ss ss so si ss sI}", "name", value->name, "kind",
                                value->variable ? ROLES[value->variable->role] : "activation", "dtype",
                                dtype_name(value->dtype), "shape", shape_json(&value->shape), "stage", stage,
                                "layout", text_of(reporter, layout), "block_bytes",
                                (json_int_t)layout_largest_block(layout) * dtype_size(value->dtype)));
        }
    }
    return list;
}

static const Sharded *whole_graph(const Plan *plan) {
    return plan->pipeline ? plan->pipeline->whole : plan->sharded;
}

/* In real ranks, and with the bytes of all micro-batches together. */
static json_t *move_json(Reporter *reporter, const Node *node) {
    const Plan *plan = reporter->plan;
    const Sharded *whole = whole_graph(plan);
    const Layout *ends[] = {sharded_layout(whole, node->operands[0]),
                            sharded_layout(whole, node->results[0])};
    const MoveSummary *summary = move_summary(whole->pool, ends[0], ends[1]);
    const int times =
        plan->pipeline && (plan->pipeline->looped[node->id] || node->fleeting) ? whole->microbatches : 1;
    const json_int_t size = dtype_size(node->results[0]->dtype) * times;
    const Digits group = digits_to_real(&summary->group, whole->microbatches);
    for (int end = 0; end < COUNT_OF(ends); end++) {
        ends[end] = layout_to_real(reporter->strategy->assignment->pool, ends[end], whole->microbatches);
    }
    if (summary->kind == MOVE_LOCAL) {
        return NULL;
    }
    return json_pack("{ss ss ss sI sI si si ss ss ss}", "tensor", node->results[0]->name, "phase",
                     phase_name(node->phase), "kind", move_kind_name(summary->kind), "max_received_bytes",
                     summary->most_received * size, "total_received_bytes", summary->all_received * size,
                     "times", times, "group_size", digits_size(&group), "group",
                     digits_text(reporter->arena, &group), "from", text_of(reporter, ends[0]), "to",
                     text_of(reporter, ends[1]));
}

static json_t *moves_json(Reporter *reporter) {
    const Graph *graph = whole_graph(reporter->plan)->graph;
    json_t *list = json_array();
    for (int id = 0; id < graph->nodes.count; id++) {
        json_t *move =
            graph->nodes.items[id]->op == &op_move ? move_json(reporter, graph->nodes.items[id]) : NULL;
        if (move) {
            const Origin *origin = graph->nodes.items[id]->origin;
            if (origin) {
                json_object_set_new(move, "node", json_string(origin->name));
            }
            json_array_append_new(list, move);
        }
    }
    return list;
}

static json_t *memory_json(const Estimate *estimate, int64_t limit) {
    const ProgramMemory *memory = &estimate->memory;
    return json_pack("{si sI sI sI sI sI sI sI so}", "rank", estimate->rank, "parameters",
                     (json_int_t)memory->parameters, "optimizer", (json_int_t)memory->optimizer, "inputs",
                     (json_int_t)memory->inputs, "activations", (json_int_t)memory->activations, "scratch",
                     (json_int_t)memory->scratch, "staging", (json_int_t)estimate->staging, "runtime",
                     (json_int_t)estimate->overhead, "limit", limit ? json_integer(limit) : json_null());
}

static json_t *cluster_json(const Cluster *cluster) {
    const Link *network = &cluster->rates.links[LEVEL_NETWORK];
    const Link *package = &cluster->rates.links[LEVEL_PACKAGE];
    return json_pack(
        "{si si si sf sf si sf sf sf sf}", "nodes", (int)ceil_divide(cluster->ranks, cluster->ranks_per_node),
        "ranks_per_node", cluster->ranks_per_node, "ranks_per_package", cluster->ranks_per_package,
        "package_latency", package->latency, "package_bandwidth", package->bandwidth, "threads",
        cluster->threads, "flops", cluster->rates.flops, "memory_bandwidth", cluster->rates.memory_bandwidth,
        "network_latency", network->latency, "network_bandwidth", network->bandwidth);
}

static json_t *estimate_json(const Estimate *estimate) {
    return json_pack("{sI sf sf sf sf}", "peak_bytes", (json_int_t)estimate->peak_bytes, "step_seconds",
                     estimate_seconds(estimate), "compute_seconds", estimate->compute_seconds,
                     "communication_seconds", estimate->communication_seconds, "bubble_seconds",
                     estimate->bubble_seconds);
}

static json_t *verified_report(Reporter *reporter, int rank, Error *error) {
    const Plan *plan = reporter->plan;
    json_t *program = NULL;
    if (!sharded_verify(whole_graph(plan), error) || !(program = verified_programs_json(plan, rank, error))) {
        return NULL;
    }
    json_t *report =
        json_pack("{si ss}", "ranks", plan->cluster.ranks, "mode", MODES[plan->parallelism->mode]);
    json_t *details =
        json_pack("{so* so* so* so so so so so so* so*}", "optimality_gap",
                  plan->searched ? json_real(plan->optimality_gap) : NULL, "data_parallel",
                  plan->searched ? estimate_json(&plan->data_parallel) : NULL, "pipeline",
                  pipeline_json(plan), "cluster", cluster_json(&plan->cluster), "memory",
                  memory_json(&plan->estimate, plan->parallelism->memory), "nodes", nodes_json(reporter),
                  "tensors", tensors_json(reporter), "moves", moves_json(reporter), "rank",
                  rank < 0 ? NULL : json_integer(rank), "program", rank < 0 ? NULL : json_incref(program));
    json_decref(program);
    if (json_object_update_new(report, estimate_json(&plan->estimate)) |
        json_object_update_new(report, details)) {
        json_decref(report);
        error_set(error, STATUS_FAILED, "out of memory for the plan's report");
        return NULL;
    }
    return report;
}

json_t *plan_report(const Plan *plan, int rank, Error *error) {
    Arena scratch = {0};
    json_t *report = verified_report(
        &(Reporter){
            .plan = plan, .strategy = plan->strategy, .arena = &scratch, .texts = {.arena = &scratch}},
        rank, error);
    arena_release(&scratch);
    return report;
}
