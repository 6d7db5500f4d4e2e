/* The walk over a graph's nodes: binds each one's inputs, has its operator lower it, and names the results.
 */
#include "core/glob.h"
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

#include <string.h>

void scope_define(Importer *importer, Scope *scope, const char *name, Datum datum) {
    if (!name[0]) {
        return;
    }
    if (table_find_name(&scope->data, name)) {
        graph_refuse(importer->graph, "'%s' is defined twice", name);
    }
    table_put_name(&scope->data, name, arena_copy(scope->data.arena, &datum, sizeof datum));
}

const Datum *scope_lookup(const Scope *scope, const char *name) {
    const Datum *datum = NULL;
    for (; scope && !datum; scope = scope->outer) {
        datum = table_find_name(&scope->data, name);
    }
    return datum;
}

Datum scope_find(Importer *importer, const Scope *scope, const char *name) {
    const Datum *datum = name[0] ? scope_lookup(scope, name) : &(Datum){0};
    if (datum || graph_failed(importer->graph)) {
        return datum ? *datum : (Datum){.tensor = importer->graph->poison};
    }
    const char *fault =
        pytorch_lists_weight(importer->model, name)
            ? "was left out of the file, with its shape; where export_params=False, also pass "
              "keep_initializers_as_inputs=True"
            : "is no input, parameter or result of an earlier node";
    return (Datum){.tensor = graph_refuse(importer->graph, "'%s' %s", name, fault)};
}

/* A module's name also stands for the modules inside it. */
static bool matches_module(const char *pattern, const char *module) {
    Arena scratch = {0};
    char *path = arena_format(&scratch, "%s", module);
    bool matches = glob_matches(pattern, path);
    for (char *dot = strrchr(path, '.'); dot && !matches; dot = strrchr(path, '.')) {
        *dot = '\0';
        matches = glob_matches(pattern, path);
    }
    arena_release(&scratch);
    return matches;
}

Value *import_stop_gradient(Importer *importer, Value *value, const char *name, const Origin *origin) {
    const Globs *globs = &importer->options->stop_gradient;
    bool stopped = table_find_name(&importer->buffer_values, name) != NULL;
    for (int index = 0; index < globs->count; index++) {
        const char *pattern = globs->patterns[index];
        bool matches = glob_matches(pattern, name) || (origin && glob_matches(pattern, origin->name)) ||
                       (origin && origin->module && matches_module(pattern, origin->module));
        importer->stop_matched[index] |= matches;
        stopped |= matches;
    }
    bool flows = dtype_is_float(value->dtype) && !value->constant;
    return stopped && flows ? build_stop_gradient(importer->graph, value) : value;
}

static const char *scoped_name(Arena *arena, const Scope *scope, const char *name) {
    return scope->prefix[0] ? arena_format(arena, "%s%s", scope->prefix, name) : name;
}

/* A node without a name takes its first result's, and a repeated name gets a number. */
static const char *unique_name(Importer *importer, const Scope *scope, const Onnx__Node *proto) {
    Arena *arena = importer->graph->arena;
    const char *wanted = scoped_name(arena, scope, proto->name[0] ? proto->name : proto_output(proto, 0));
    const char *name = wanted;
    int *repeats = table_find_name(&importer->node_names, wanted);
    while (repeats && table_find_name(&importer->node_names, name)) {
        name = arena_format(arena, "%s_%d", wanted, ++*repeats);
    }
    table_put_name(&importer->node_names, name, ARENA_NEW(arena, int));
    return name;
}

static const Onnx__Attribute *callers_attribute(const Scope *scope, const char *name) {
    const Onnx__Attribute *given = scope->call ? proto_attribute(scope->call, name) : NULL;
    for (size_t index = 0; !given && scope->call && index < scope->function->n_attribute_proto; index++) {
        const Onnx__Attribute *fallback = scope->function->attribute_proto[index];
        given = strcmp(fallback->name, name) ? NULL : fallback;
    }
    return given;
}

/* In a function's body: the node with its references to the caller's attributes filled in. */
static const Onnx__Node *resolve_attributes(Arena *arena, const Scope *scope, const Onnx__Node *proto) {
    if (!scope->call) {
        return proto;
    }
    Onnx__Node *resolved = arena_copy(arena, proto, sizeof *proto);
    resolved->attribute = ARENA_ARRAY(arena, Onnx__Attribute *, proto->n_attribute);
    resolved->n_attribute = 0;
    for (size_t index = 0; index < proto->n_attribute; index++) {
        const Onnx__Attribute *own = proto->attribute[index];
        const Onnx__Attribute *source =
            own->ref_attr_name[0] ? callers_attribute(scope, own->ref_attr_name) : own;
        if (source) {
            Onnx__Attribute *copy = arena_copy(arena, source, sizeof *source);
            copy->name = own->name;
            resolved->attribute[resolved->n_attribute++] = copy;
        }
    }
    return resolved;
}

/* An input that is left out may be an attribute of its name, as in older opsets and inline graphs. */
static Datum find_input(Lowering *node, int index, const Formal *formal) {
    Datum datum = scope_find(node->importer, node->scope, proto_input(node->proto, index));
    const Onnx__Attribute *attribute = proto_attribute(node->proto, formal->name);
    if (attribute && (datum.tensor || datum.sequence)) {
        refuse(node, "'%s' is given both as an input and as an attribute", formal->name);
    } else if (attribute) {
        datum.tensor = attribute_value(node, attribute);
    }
    return datum;
}

static void bind_inputs(Lowering *node) {
    for (int index = 0; !failed(node); index++) {
        Formal formal = operator_formal(node->op, index);
        bool listed = index < (int)node->proto->n_input;
        if (!formal.name[0] && listed) {
            refuse(node, "it takes at most %d inputs, and has %zu", index, node->proto->n_input);
        }
        if (!formal.name[0] || (formal.variadic && !listed && (formal.optional || formal.repeated))) {
            return;
        }
        Datum datum = find_input(node, index, &formal);
        if (!datum.tensor && !datum.sequence && !formal.optional) {
            refuse(node, "its input '%s' is missing", formal.name);
        } else if (datum.sequence ? !formal.sequence && !formal.either : datum.tensor && formal.sequence) {
            refuse(node, "its input '%s' must be a %s", formal.name, formal.sequence ? "sequence" : "tensor");
        }
        node->inputs[index] = datum.tensor;
        node->input_sequences[index] = datum.sequence;
        node->input_count = index + 1;
    }
}

/* The planner tells a node's data inputs apart by value, so one that comes twice gets a value of its own. */
static UserNode list_data_inputs(Lowering *node) {
    UserNode user = {.origin = node->origin,
                     .inputs = ARENA_ARRAY(node->graph->arena, Value *, node->input_count)};
    Table seen = {.arena = node->scratch};
    for (int index = 0; index < node->input_count; index++) {
        Value **input = &node->inputs[index];
        Formal formal = operator_formal(node->op, index);
        if (!*input || formal.constant || formal.only_shape) {
            continue;
        }
        void **slot = table_slot(&seen, input, sizeof *input);
        if (*slot) {
            *input = build_identity(node->graph, *input);
        }
        *slot = *input;
        user.inputs[user.input_count++] = *input;
    }
    return user;
}

static void define_output(Lowering *node, int index) {
    const char *name = node->proto->output[index];
    Value *value = node->outputs[index];
    if (!value && !node->output_sequences[index]) {
        refuse(node, "it has no output number %d, which '%s' asks for", index + 1, name);
        return;
    }
    if (value) {
        value = import_stop_gradient(node->importer, value, name, node->origin);
        if (!value->constant && (value->node->origin != node->origin || value->name)) {
            value = build_identity(node->graph, value);
        }
        if (!value->constant && !failed(node)) {
            value->name = scoped_name(node->graph->arena, node->scope, name);
        }
    }
    scope_define(node->importer, node->scope, name, (Datum){value, node->output_sequences[index]});
}

static void lower(Lowering *node) {
    Graph *graph = node->graph;
    graph->stamp.origin = node->origin;
    const char *mistranslated = pytorch_mistranslation(node->proto);
    if (mistranslated) {
        refuse(node, "PyTorch's exporter changes the result of %s", mistranslated);
    }
    if (check_definition(node)) {
        bind_inputs(node);
    }
    if (failed(node)) {
        return;
    }
    UserNode user = list_data_inputs(node);
    Value *first = node->op->lower(node);
    node->outputs[0] = first ? first : node->outputs[0];
    graph->stamp.origin = node->origin;
    bool has_tensor = false;
    for (int index = 0; !failed(node) && index < node->output_count; index++) {
        if (node->proto->output[index][0]) {
            define_output(node, index);
            has_tensor |= node->outputs[index] != NULL;
        }
    }
    if (has_tensor ||
        (graph->nodes.count && graph->nodes.items[graph->nodes.count - 1]->origin == node->origin)) {
        LIST_PUSH(graph->arena, &graph->user_nodes, user);
    }
}

static void import_node(Importer *importer, Scope *scope, const Onnx__Node *proto, Arena *scratch) {
    Graph *graph = importer->graph;
    const char *module = pytorch_module(graph->arena, proto);
    Origin origin = {.name = unique_name(importer, scope, proto),
                     .op = proto->op_type,
                     .module = module ? module : scope->module,
                     .place = model_node_place(importer->model, proto)};
    size_t input_room = proto->n_input + MAX_FORMALS;
    size_t output_room = proto->n_output + MAX_FORMALS;
    Lowering node = {
        .importer = importer,
        .graph = graph,
        .scratch = scratch,
        .scope = scope,
        .proto = resolve_attributes(scratch, scope, proto),
        .op =
            model_function(importer->model, proto) ? &FUNCTION_CALL : model_operator(importer->model, proto),
        .origin = arena_copy(graph->arena, &origin, sizeof origin),
        .inputs = ARENA_ARRAY(scratch, Value *, input_room),
        .input_sequences = ARENA_ARRAY(scratch, const Sequence *, input_room),
        .output_count = (int)proto->n_output,
        .outputs = ARENA_ARRAY(scratch, Value *, output_room),
        .output_sequences = ARENA_ARRAY(scratch, const Sequence *, output_room),
    };
    if (spend_nodes(&node, 1)) {
        lower(&node);
    }
    if (graph_failed(graph) && !importer->located) {
        error_locate(graph->error, "%s: node '%s' (%s)", origin.place, origin.name, origin.op);
        importer->located = true;
    }
    const char *advice = graph_failed(graph) && !scope->depth ? pytorch_advice(importer->model, proto) : NULL;
    if (advice) {
        error_add_line(graph->error, "%s: node '%s': %s", origin.place, origin.name, advice);
    }
}

void import_nodes(Importer *importer, Scope *scope, Onnx__Node *const *nodes, size_t count) {
    for (size_t index = 0; index < count && !graph_failed(importer->graph); index++) {
        Arena scratch = {0};
        import_node(importer, scope, nodes[index], &scratch);
        arena_release(&scratch);
    }
}
