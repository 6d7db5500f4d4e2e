/* Which of an export's tensors are the user's parameters. */
#include "formats/onnx/pytorch.h"

#include <string.h>

static const char SIGNATURE_KEY[] = "pkg.torch.export.ExportedProgram.graph_signature";
static const char KIND_KEY[] = "pkg.torch.export.graph_signature.InputSpec.kind";
static const char PERSISTENT_KEY[] = "pkg.torch.export.graph_signature.InputSpec.persistent";

/* The older exporter marks nothing, so only these customary names tell a buffer from a parameter. */
static const char *const BUFFER_NAMES[] = {"running_mean", "running_var", "inv_freq",    "cos_cached",
                                           "sin_cached",   "mask",        "causal_mask", "attn_mask",
                                           "masked_bias",  "pe",          NULL};

static const char *signature_of(const Model *model) {
    return METADATA(model->proto->graph, SIGNATURE_KEY);
}

bool pytorch_exported(const Model *model) {
    return !strcmp(model->proto->producer_name, "pytorch");
}

static bool is_older_export(const Model *model) {
    return pytorch_exported(model) && !signature_of(model);
}

static const char *leaf_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

/* A name that the older exporter made up: "/fc/Add_output_0", "onnx::MatMul_12" or "37". */
static bool is_generated(const char *name) {
    return strchr(name, '/') || strstr(name, "::") || !name[strspn(name, "0123456789")];
}

void pytorch_restore_duplicates(Model *model) {
    Onnx__Graph *graph = model->proto->graph;
    if (!is_older_export(model)) {
        return;
    }
    Table stored = {.arena = model->arena};
    Table outputs = {.arena = model->arena};
    Onnx__Tensor **initializers =
        ARENA_ARRAY(model->arena, Onnx__Tensor *, graph->n_initializer + graph->n_node);
    for (size_t index = 0; index < graph->n_initializer; index++) {
        initializers[index] = graph->initializer[index];
        table_put_name(&stored, initializers[index]->name, initializers[index]);
    }
    for (size_t index = 0; index < graph->n_output; index++) {
        table_put_name(&outputs, graph->output[index]->name, graph);
    }
    size_t kept = 0;
    for (size_t index = 0; index < graph->n_node; index++) {
        Onnx__Node *node = graph->node[index];
        const char *name = proto_output(node, 0);
        const Onnx__Tensor *source = table_find_name(&stored, proto_input(node, 0));
        bool traced = !name[0] || strchr(name, '/') || table_find_name(&outputs, name);
        if (!source || traced || !proto_is_op(node, "Identity")) {
            graph->node[kept++] = node;
            continue;
        }
        Onnx__Tensor *copy = arena_copy(model->arena, source, sizeof *source);
        copy->name = node->output[0];
        initializers[graph->n_initializer++] = copy;
    }
    graph->n_node = kept;
    graph->initializer = initializers;
}

bool pytorch_input_is_weight(const Model *model, const Onnx__ValueInfo *input) {
    const char *kind = METADATA(input, KIND_KEY);
    if (kind) {
        return strcmp(kind, "USER_INPUT") != 0;
    }
    const char *leaf = leaf_of(input->name);
    return is_older_export(model) && leaf != input->name && !is_generated(leaf);
}

static WeightKind marked_kind(const Onnx__ValueInfo *mark) {
    const char *persistent = METADATA(mark, PERSISTENT_KEY);
    if (!strcmp(METADATA(mark, KIND_KEY), "PARAMETER")) {
        return WEIGHT_PARAMETER;
    }
    return persistent && !strcmp(persistent, "True") ? WEIGHT_BUFFER : WEIGHT_CONSTANT;
}

static WeightKind unmarked_kind(const Model *model, const Weight *weight, bool others_are_marked) {
    bool older = is_older_export(model);
    if (!dtype_is_float(weight->dtype)) {
        return WEIGHT_CONSTANT;
    }
    if (others_are_marked || (older && is_generated(weight->name))) {
        return shape_count(&weight->shape) > 1 ? WEIGHT_FOLDED : WEIGHT_CONSTANT;
    }
    if (name_index(leaf_of(weight->name), BUFFER_NAMES) >= 0) {
        return WEIGHT_BUFFER;
    }
    return older || weight->shape.rank ? WEIGHT_PARAMETER : WEIGHT_CONSTANT;
}

static void note_marks(Table *marks, Onnx__ValueInfo *const *infos, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (METADATA(infos[index], KIND_KEY)) {
            table_put_name(marks, infos[index]->name, infos[index]);
        }
    }
}

/* A tensor that the signature lists and the file lacks. It was unused, tied to another, or folded. */
typedef struct {
    const char *name;
    bool tied;
} Missing;

typedef LIST(Missing) MissingList;

/* The signature has lines such as "p_fc_weight: PARAMETER target='fc.weight'". */
static MissingList list_missing(const Model *model, const char *introduction) {
    MissingList missing = {0};
    for (const char *at = strstr(signature_of(model), introduction); at; at = strstr(at, introduction)) {
        at += strlen(introduction);
        const char *name = arena_format(model->arena, "%.*s", (int)strcspn(at, "'"), at);
        const Weight *weight = table_find_name(&model->weights_by_name, name);
        if (!weight || weight->kind == WEIGHT_FOLDED) {
            LIST_PUSH(model->arena, &missing, (Missing){.name = name});
        }
    }
    return missing;
}

/* A tied weight keeps one name. It shows as a node of one module that uses another module's parameter. */
static void find_aliases(Model *model, const MissingList *missing) {
    const Onnx__Graph *graph = model->proto->graph;
    Table by_name = {.arena = model->arena};
    for (int index = 0; index < missing->count; index++) {
        table_put_name(&by_name, missing->items[index].name, &missing->items[index]);
    }
    for (size_t place = 0; missing->count && place < graph->n_node; place++) {
        const Onnx__Node *node = graph->node[place];
        const char *module = pytorch_module(model->arena, node);
        for (size_t index = 0; module && index < node->n_input; index++) {
            Weight *weight = table_find_name(&model->weights_by_name, node->input[index]);
            if (!weight || weight->kind != WEIGHT_PARAMETER) {
                continue;
            }
            Missing *alias =
                table_find_name(&by_name, arena_format(model->arena, "%s.%s", module, leaf_of(weight->name)));
            if (alias && !alias->tied) {
                alias->tied = true;
                LIST_PUSH(model->arena, &weight->aliases, alias->name);
            }
        }
    }
}

/* Without optimisation the newer exporter marks every initializer, and writes constants as nodes. */
static bool looks_optimized(const Model *model, const Table *marks) {
    const Onnx__Graph *graph = model->proto->graph;
    for (int index = 0; index < model->weights.count; index++) {
        if (!table_find_name(marks, model->weights.items[index]->name)) {
            return true;
        }
    }
    for (size_t index = 0; index < graph->n_node; index++) {
        if (proto_is_op(graph->node[index], "Constant")) {
            return false;
        }
    }
    MissingList buffers = list_missing(model, ": BUFFER target='");
    for (int index = 0; index < buffers.count; index++) {
        if (!strcmp(leaf_of(buffers.items[index].name), "running_mean")) {
            return true;
        }
    }
    return false;
}

/* A folded constant that any parameter could have become, or with `copies`, a matrix as large as one. */
static const char *find_folded_constant(const Model *model, bool copies) {
    Table sizes = {.arena = model->arena};
    for (int index = 0; index < model->weights.count; index++) {
        Weight *weight = model->weights.items[index];
        int64_t size = shape_count(&weight->shape);
        if (weight->kind == WEIGHT_PARAMETER) {
            *table_slot(&sizes, &size, sizeof size) = weight;
        }
    }
    for (int index = 0; index < model->weights.count; index++) {
        const Weight *weight = model->weights.items[index];
        int64_t size = shape_count(&weight->shape);
        bool alike = weight->shape.rank == 2 && table_find(&sizes, &size, sizeof size);
        if (weight->kind == WEIGHT_FOLDED && (alike || !copies)) {
            return arena_format(model->arena, "the constant '%s' was made from a parameter", weight->name);
        }
    }
    return NULL;
}

static void read_signature(Model *model, const Table *marks) {
    MissingList missing = list_missing(model, ": PARAMETER target='");
    find_aliases(model, &missing);
    if (!looks_optimized(model, marks)) {
        return;
    }
    for (int index = 0; index < missing.count; index++) {
        if (!missing.items[index].tied) {
            model->folded =
                arena_format(model->arena, "the parameter '%s' is gone", missing.items[index].name);
            return;
        }
    }
    model->folded = find_folded_constant(model, true);
}

/* One that changes is no constant, even if it is not persistent. */
static void note_mutated(const Model *model) {
    Mutations mutations = pytorch_mutations(model->arena, model);
    for (int index = 0; index < mutations.count; index++) {
        Weight *weight = table_find_name(&model->weights_by_name, mutations.items[index].buffer);
        if (weight && weight->kind == WEIGHT_CONSTANT) {
            weight->kind = WEIGHT_BUFFER;
        }
    }
}

void pytorch_classify_weights(Model *model) {
    const Onnx__Graph *graph = model->proto->graph;
    Table marks = {.arena = model->arena};
    note_marks(&marks, graph->input, graph->n_input);
    note_marks(&marks, graph->value_info, graph->n_value_info);
    for (int index = 0; index < model->weights.count; index++) {
        Weight *weight = model->weights.items[index];
        const Onnx__ValueInfo *mark = table_find_name(&marks, weight->name);
        unsigned uses = model_uses(model, weight->name);
        weight->kind = mark ? marked_kind(mark) : unmarked_kind(model, weight, marks.count > 0);
        if ((uses & USE_STATIC) && !(mark && weight->kind == WEIGHT_PARAMETER)) {
            weight->kind = WEIGHT_CONSTANT;
        } else if ((uses & USE_STATISTIC) && (mark || !marks.count)) {
            weight->kind = WEIGHT_BUFFER;
        }
    }
    if (signature_of(model)) {
        note_mutated(model);
        read_signature(model, &marks);
    } else {
        model->folded = find_folded_constant(model, false);
    }
}

bool pytorch_lists_weight(const Model *model, const char *name) {
    const char *signature = signature_of(model);
    Arena scratch = {0};
    bool listed = signature && strstr(signature, arena_format(&scratch, " target='%s'", name));
    arena_release(&scratch);
    return listed;
}

/* The signature has lines such as "add_6: BUFFER_MUTATION target='average'". */
Mutations pytorch_mutations(Arena *arena, const Model *model) {
    static const char MARK[] = ": BUFFER_MUTATION target='";
    Mutations mutations = {0};
    char *rest = arena_format(arena, "%s", signature_of(model) ? signature_of(model) : "");
    while (rest) {
        char *line = strsep(&rest, "\n");
        char *mark = strstr(line, MARK);
        if (mark) {
            *mark = '\0';
            mark += strlen(MARK);
            LIST_PUSH(arena, &mutations, (Mutation){.buffer = strsep(&mark, "'"), .value = line});
        }
    }
    return mutations;
}
