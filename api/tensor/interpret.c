#include "api/tensor/interpret.h"

#include "ops/kernels/sweep.h"
#include "ops/primitives/reduce.h"

#include <stdlib.h>

enum {
    LEAST_SWEPT = 128, /* Elements. Below this, compiling a sweep costs more than it saves. */
    SCRATCH_ALIGNMENT = 64,
};

/* A value's tensor, which goes after its last use. */
typedef struct {
    Tensor tensor;
    WeftTensor *owner; /* Kept. NULL for memory that is not the interpreter's. */
    int uses;
    bool given;
} Slot;

static void *allocate_scratch(int64_t bytes) {
    return aligned_alloc(SCRATCH_ALIGNMENT, (size_t)(bytes / SCRATCH_ALIGNMENT + 1) * SCRATCH_ALIGNMENT);
}

static bool try_sweep(const SweepSpec *spec) {
    void *data[MAX_SWEEP_TENSORS];
    for (int index = 0; index < spec->input_count + spec->output_count; index++) {
        const DType dtype = spec->tensors[index].dtype;
        if (dtype != DTYPE_BOOL && (!dtype_is_float(dtype) || dtype == DTYPE_F64)) {
            return false;
        }
        data[index] = spec->tensors[index].data;
    }
    Arena arena = {0};
    const Sweep *sweep = sweep_create(spec, &arena);
    void *scratch = allocate_scratch(sweep_scratch_bytes(sweep, 1));
    const bool runs = scratch != NULL;
    if (runs) {
        sweep_run(sweep, &(SweepCall){.data = data,
                                      .outer_extent = sweep_outer_extent(sweep),
                                      .scratch = scratch,
                                      .threads = 1});
    }
    free(scratch);
    arena_release(&arena);
    return runs;
}

static bool sweep_map(Map map, const Tensor *operands, const Tensor *result) {
    const int count = map_info(map)->operand_count;
    SweepSpec spec = {.input_count = count,
                      .output_count = 1,
                      .step_count = 1,
                      .outputs = {{.value = count}},
                      .steps = {{.map = map, .operands = {0, 1, 2}}}};
    for (int index = 0; index < count; index++) {
        spec.tensors[index] = tensor_broadcast(&operands[index], &result->shape);
    }
    spec.tensors[count] = *result;
    return try_sweep(&spec);
}

void interpret_map(Map map, const Tensor *operands, const Tensor *result) {
    if (shape_count(&result->shape) < LEAST_SWEPT || map == MAP_CAST || !sweep_map(map, operands, result)) {
        map_tensors(map, operands, result);
    }
}

static bool sweep_reduction(const Call *call) {
    const Rule *rule = call->node->rule;
    if (call->results[0].dtype != DTYPE_F32 || shape_count(&call->operands[0].shape) < LEAST_SWEPT) {
        return false;
    }
    int64_t extents[MAX_FACTORS];
    op_factor_extents(call, extents);
    return try_sweep(&(SweepSpec){
        .input_count = 1,
        .output_count = 1,
        .tensors = {op_factor_view(&call->operands[0], &rule->operands[0], extents, rule->factor_count),
                    op_factor_view(&call->results[0], &rule->results[0], extents, rule->factor_count)},
        .outputs = {{.reduces = true, .reduction = rule->reduction}}});
}

static bool run_fast(Call *call) {
    const FastKernel *fast = call->node->op->fast;
    const int64_t bytes = fast && shape_count(&call->results[0].shape) ? fast->scratch_bytes(call) : -1;
    call->scratch = bytes < 0 ? NULL : allocate_scratch(bytes);
    if (!call->scratch) {
        return false;
    }
    fast->run(call);
    free(call->scratch);
    return true;
}

static void drop(Slot *slot) {
    weft_release(slot->owner);
    slot->owner = NULL;
}

static bool give_memory(Tensor *tensor, Slot *slot, Error *error) {
    WeftScope scope = weft_scope_begin();
    slot->owner = weft_keep(handle_allocate(tensor->dtype, &tensor->shape));
    weft_scope_end(scope);
    if (!slot->owner) {
        return FAIL(error, "out of memory for %s %s", dtype_name(tensor->dtype),
                    shape_text(&tensor->shape).text);
    }
    slot->tensor = *tensor = slot->owner->tensor;
    return true;
}

static void run_decomposition(const Call *call) {
    const Node *node = call->node;
    Arena arena = {0};
    WeftScope scope = weft_scope_begin();
    Trace inner = {.graph = graph_create(&arena, call->error)};
    Value *operands[MAX_OPERANDS];
    Value *values[MAX_RESULTS];
    WeftTensor *results[MAX_RESULTS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = trace_value(&inner, handle_view(&call->operands[index], NULL));
    }
    node->op->decompose(inner.graph, node, operands, values);
    if (graph_interpret(inner.graph, &inner.captures, values, node->rule->result_count, results)) {
        for (int index = 0; index < node->rule->result_count; index++) {
            tensor_copy(&call->results[index], &results[index]->tensor);
        }
    }
    weft_scope_end(scope);
    arena_release(&arena);
}

static void run_kernel(Call *call) {
    const Op *op = call->node->op;
    if (op == &op_elementwise) {
        interpret_map(node_map(call->node), call->operands, &call->results[0]);
    } else if (op == &op_reduce ? !sweep_reduction(call) : !run_fast(call)) {
        (op->decompose ? run_decomposition : op->reference)(call);
    }
}

static void run_node(const Node *node, Slot *slots, Error *error) {
    Slot *first = &slots[node->results[0]->id];
    if (node->results[0]->constant) {
        first->tensor = *node->results[0]->constant;
        return;
    }
    if (!node->op->reference && !node->op->decompose) {
        error_set(error, STATUS_BAD_INPUT, "a tensor that stands for one item has left its vmap");
        return;
    }
    Tensor operands[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        operands[index] = slots[node->operands[index]->id].tensor;
    }
    Call call = op_whole_call(node, operands, error);
    if (node->op->view && node->op->view(&call, &first->tensor)) {
        first->owner = weft_keep(slots[node->operands[0]->id].owner);
        return;
    }
    for (int index = 0; index < node->rule->result_count; index++) {
        if (!give_memory(&call.results[index], &slots[node->results[index]->id], error)) {
            return;
        }
    }
    run_kernel(&call);
}

static bool is_needed(const Node *node, const Slot *slots) {
    bool needed = false;
    for (int index = 0; index < node->rule->result_count; index++) {
        needed |= slots[node->results[index]->id].uses > 0 && !slots[node->results[index]->id].given;
    }
    return needed;
}

static void run_nodes(const Graph *graph, Slot *slots) {
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int index = 0; index < node->rule->operand_count && is_needed(node, slots); index++) {
            slots[node->operands[index]->id].uses++;
        }
    }
    for (int id = 0; id < graph->nodes.count && !graph_failed(graph); id++) {
        const Node *node = graph->nodes.items[id];
        if (!is_needed(node, slots)) {
            continue;
        }
        run_node(node, slots, graph->error);
        for (int index = 0; index < node->rule->operand_count; index++) {
            Slot *slot = &slots[node->operands[index]->id];
            if (--slot->uses == 0) {
                drop(slot);
            }
        }
    }
}

static WeftTensor *hand_over(const Slot *slot) {
    const bool own =
        slot->owner && atomic_load(&slot->owner->object.references) == 1 && tensor_is_dense(&slot->tensor);
    return own ? handle_view(&slot->tensor, slot->owner) : handle_copy(&slot->tensor, slot->tensor.dtype);
}

bool graph_interpret(Graph *graph, const Captures *captures, Value *const *wanted, int count,
                     WeftTensor **results) {
    if (graph_failed(graph)) {
        return false;
    }
    Slot *slots = ARENA_ARRAY(graph->arena, Slot, graph->values.count);
    for (int index = 0; index < captures->count; index++) {
        const Capture *capture = &captures->items[index];
        slots[capture->value->id] = (Slot){.tensor = capture->tensor->tensor, .given = true};
    }
    for (int index = 0; index < count; index++) {
        slots[wanted[index]->id].uses++;
    }
    run_nodes(graph, slots);
    for (int index = 0; index < count && !graph_failed(graph); index++) {
        results[index] = hand_over(&slots[wanted[index]->id]);
        if (!results[index]) {
            error_set(graph->error, STATUS_FAILED, "out of memory");
        }
    }
    for (int id = 0; id < graph->values.count; id++) {
        drop(&slots[id]);
    }
    return !graph_failed(graph);
}
