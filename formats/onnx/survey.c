/* One walk over all of a model's nodes when it is opened. */
#include "formats/onnx/operators/lowering.h"

#include <string.h>

typedef struct {
    Model *model;
    Error *error;
    Table reported; /* Unsupported operators, each of which is listed once. */
    Error unsupported;
} Survey;

static bool survey_tensor(Survey *survey, const Onnx__Tensor *proto, const char *name) {
    Model *model = survey->model;
    Initial *initial = ARENA_NEW(model->arena, Initial);
    initial->kind = INITIAL_STORED;
    *table_slot(&model->tensors, &proto, sizeof proto) = initial;
    bool found = proto->data_location == DATA_LOCATION_EXTERNAL
                     ? model_map_external(model, proto, initial, survey->error)
                     : proto_tensor(proto, &model->file, &initial->stored, survey->error);
    if (!found) {
        error_locate(survey->error, "%s: tensor '%s'", model->place, name);
    }
    return found;
}

static void report_unsupported(Survey *survey, const Onnx__Node *node) {
    Model *model = survey->model;
    bool standard = proto_is_standard(node->domain);
    const char *op =
        standard ? node->op_type : arena_format(model->arena, "%s.%s", node->domain, node->op_type);
    if (table_find_name(&survey->reported, op)) {
        return;
    }
    table_put_name(&survey->reported, op, survey);
    const char *nearest = model_is_inline(model) ? nearest_name(op, operator_names(model->arena)) : NULL;
    error_add_line(&survey->unsupported, "%s: node '%s': the operator %s is not supported%s",
                   model_node_place(model, node), node->name[0] ? node->name : proto_output(node, 0), op,
                   nearest ? arena_format(model->arena, "; did you mean %s?", nearest) : "");
}

static bool survey_graph(Survey *survey, const Onnx__Graph *graph);

static bool survey_attributes(Survey *survey, Onnx__Attribute *const *attributes, size_t count,
                              const char *owner) {
    for (size_t index = 0; index < count; index++) {
        const Onnx__Attribute *attribute = attributes[index];
        if ((attribute->t && !survey_tensor(survey, attribute->t, owner)) ||
            (attribute->g && !survey_graph(survey, attribute->g))) {
            return false;
        }
    }
    return true;
}

static bool survey_nodes(Survey *survey, Onnx__Node *const *nodes, size_t count) {
    for (size_t index = 0; index < count; index++) {
        const Onnx__Node *node = nodes[index];
        if (!model_function(survey->model, node) && !model_operator(survey->model, node)) {
            report_unsupported(survey, node);
        }
        if (!survey_attributes(survey, node->attribute, node->n_attribute, proto_output(node, 0))) {
            return false;
        }
    }
    return true;
}

static bool survey_graph(Survey *survey, const Onnx__Graph *graph) {
    if (!survey_nodes(survey, graph->node, graph->n_node)) {
        return false;
    }
    for (size_t index = 0; index < graph->n_initializer; index++) {
        if (!survey_tensor(survey, graph->initializer[index], graph->initializer[index]->name)) {
            return false;
        }
    }
    return true;
}

static void note_use(Model *model, const char *name, unsigned use) {
    if (!name[0]) {
        return;
    }
    unsigned *uses = table_find_name(&model->uses, name);
    if (!uses) {
        uses = ARENA_NEW(model->arena, unsigned);
        table_put_name(&model->uses, name, uses);
    }
    *uses |= use;
}

static void note_weight_uses(Model *model, const Onnx__Node *node) {
    const Onnx__Attribute *transposed = proto_attribute(node, "transB");
    if (proto_is_op(node, "MatMul") || (proto_is_op(node, "Gemm") && !(transposed && transposed->i))) {
        note_use(model, proto_input(node, 1), USE_INPUT_MAJOR);
    }
    if (strstr(node->op_type, "Normalization")) {
        note_use(model, proto_input(node, 1), USE_MULTIPLIER);
    }
    if (proto_is_op(node, "BatchNormalization")) {
        note_use(model, proto_input(node, 3), USE_STATISTIC);
        note_use(model, proto_input(node, 4), USE_STATISTIC | USE_MULTIPLIER);
    }
}

/* Backwards, so that the need for a constant reaches the tensors that it is computed from. */
static void note_uses(Model *model, const Onnx__Graph *graph) {
    for (size_t place = graph->n_node; place-- > 0;) {
        const Onnx__Node *node = graph->node[place];
        const Operator *op = model_operator(model, node);
        bool needed = false;
        for (size_t index = 0; index < node->n_output; index++) {
            needed |= (model_uses(model, node->output[index]) & USE_STATIC) != 0;
        }
        for (size_t index = 0; op && index < node->n_input; index++) {
            Formal formal = operator_formal(op, (int)index);
            if (formal.constant || (needed && !formal.only_shape)) {
                note_use(model, node->input[index], USE_STATIC);
            }
        }
        for (size_t index = 0; index < node->n_attribute; index++) {
            if (node->attribute[index]->g) {
                note_uses(model, node->attribute[index]->g);
            }
        }
        note_weight_uses(model, node);
    }
}

static const char *function_key(Arena *arena, const char *domain, const char *name, const char *overload) {
    return arena_format(arena, "%s:%s:%s", domain, name, overload);
}

const Onnx__Function *model_function(const Model *model, const Onnx__Node *call) {
    if (!model->functions.count) {
        return NULL;
    }
    Arena scratch = {0};
    const Onnx__Function *function = table_find_name(
        &model->functions, function_key(&scratch, call->domain, call->op_type, call->overload));
    arena_release(&scratch);
    return function;
}

bool model_survey(Model *model, Error *error) {
    const Onnx__Model *proto = model->proto;
    Survey survey = {.model = model, .error = error, .reported = {.arena = model->arena}};
    for (size_t index = 0; index < proto->n_functions; index++) {
        Onnx__Function *function = proto->functions[index];
        table_put_name(&model->functions,
                       function_key(model->arena, function->domain, function->name, function->overload),
                       function);
    }
    bool sound = survey_graph(&survey, proto->graph);
    for (size_t index = 0; sound && index < proto->n_functions; index++) {
        const Onnx__Function *function = proto->functions[index];
        sound = survey_nodes(&survey, function->node, function->n_node) &&
                survey_attributes(&survey, function->attribute_proto, function->n_attribute_proto,
                                  function->name);
    }
    if (error_is_set(&survey.unsupported)) {
        error_add_line(error, "%s", survey.unsupported.message);
        return false;
    }
    note_uses(model, proto->graph);
    return sound;
}

unsigned model_uses(const Model *model, const char *name) {
    const unsigned *uses = table_find_name(&model->uses, name);
    return uses ? *uses : 0;
}

const Initial *model_tensor(const Model *model, const Onnx__Tensor *proto) {
    return table_find(&model->tensors, &proto, sizeof proto);
}
