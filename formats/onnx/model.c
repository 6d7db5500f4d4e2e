/* Opening an ONNX file, and what all models share. */
#include "formats/onnx/operators/lowering.h"
#include "formats/onnx/pytorch.h"

#include <inttypes.h>

Model *model_create(Arena *arena, const char *place) {
    const Table empty = {.arena = arena};
    Model *model = ARENA_NEW(arena, Model);
    *model = (Model){.arena = arena,
                     .place = arena_format(arena, "%s", place),
                     .weights_by_name = empty,
                     .operators = empty,
                     .functions = empty,
                     .tensors = empty,
                     .places = empty,
                     .uses = empty,
                     .data_files = empty,
                     .callees = empty,
                     .callees_by_file = empty};
    OperatorList operators = operator_list(arena);
    for (int index = 0; index < operators.count; index++) {
        table_put_name(&model->operators, operators.items[index].name, &operators.items[index]);
    }
    return model;
}

Model *model_from_builder(Arena *arena, const ModelInput *inputs, int count, ModelBuilder *build,
                          void *context) {
    Model *model = model_create(arena, "model");
    model->build = build;
    model->build_context = context;
    for (int index = 0; index < count; index++) {
        LIST_PUSH(arena, &model->inputs, inputs[index]);
    }
    return model;
}

bool model_is_folded(const Model *model) {
    return model->folded != NULL;
}

bool model_is_inline(const Model *model) {
    return !model->file.data;
}

int model_input_count(const Model *model) {
    return model->inputs.count;
}

const ModelInput *model_input(const Model *model, int index) {
    return &model->inputs.items[index];
}

const char *model_node_place(const Model *model, const Onnx__Node *node) {
    const char *place = table_find(&model->places, &node, sizeof node);
    return place ? place : model->place;
}

const Operator *model_operator(const Model *model, const Onnx__Node *node) {
    return proto_is_standard(node->domain) ? table_find_name(&model->operators, node->op_type) : NULL;
}

Weight *model_add_weight(Model *model, const Weight *weight, Error *error) {
    if (table_find_name(&model->weights_by_name, weight->name)) {
        error_set(error, STATUS_BAD_INPUT, "%s: two weights are named '%s'", model->place, weight->name);
        return NULL;
    }
    Weight *kept = arena_copy(model->arena, weight, sizeof *weight);
    table_put_name(&model->weights_by_name, kept->name, kept);
    LIST_PUSH(model->arena, &model->weights, kept);
    return kept;
}

bool weight_find(const Weight *weight, WeightLookup *find, void *context, Tensor *tensor, Error *error) {
    bool found = find && find(weight->name, tensor, context);
    for (int index = 0; find && !found && index < weight->aliases.count; index++) {
        found = find(weight->aliases.items[index], tensor, context);
    }
    if (found && !shape_equal(&tensor->shape, &weight->shape)) {
        return REFUSE(error, "'%s' has the shape %s, and the tensor given for it has %s", weight->name,
                      shape_text(&weight->shape).text, shape_text(&tensor->shape).text);
    }
    return found;
}

static bool read_input(const Onnx__ValueInfo *info, ModelInput *input, Error *error) {
    const Onnx__TensorType *type = info->type ? info->type->tensor_type : NULL;
    *input = (ModelInput){.name = info->name};
    if (!type || !type->shape) {
        return REFUSE(error, "only a tensor of known rank is supported");
    }
    if (!proto_dtype(type->elem_type, &input->dtype)) {
        return REFUSE(error, "element type %d is not supported", type->elem_type);
    }
    if (type->shape->n_dim > MAX_RANK) {
        return REFUSE(error, "it has %zu dimensions, and the most is %d", type->shape->n_dim, MAX_RANK);
    }
    input->shape.rank = (int)type->shape->n_dim;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const Onnx__Dimension *dimension = type->shape->dim[axis];
        bool known = dimension->has_dim_value && dimension->dim_value >= 0;
        input->shape.dims[axis] = known ? dimension->dim_value : -1;
        input->symbols[axis] = !known && dimension->dim_param[0] ? dimension->dim_param : NULL;
    }
    return true;
}

static bool add_input(Model *model, const Onnx__ValueInfo *info, Error *error) {
    ModelInput input;
    if (!read_input(info, &input, error)) {
        error_locate(error, "%s: input '%s'", model->place, info->name);
        return false;
    }
    Initial initial = {.kind = INITIAL_ABSENT, .stored = {.dtype = input.dtype}};
    input.dtype = dtype_widened(input.dtype);
    if (!pytorch_input_is_weight(model, info) || !shape_is_valid(&input.shape)) {
        LIST_PUSH(model->arena, &model->inputs, input);
        return true;
    }
    Weight absent = {.name = input.name, .dtype = input.dtype, .shape = input.shape, .initial = initial};
    return model_add_weight(model, &absent, error) != NULL;
}

static bool list_weights_and_inputs(Model *model, Error *error) {
    const Onnx__Graph *graph = model->proto->graph;
    for (size_t index = 0; index < graph->n_initializer; index++) {
        const Initial *initial = model_tensor(model, graph->initializer[index]);
        Weight weight = {.name = graph->initializer[index]->name,
                         .dtype = dtype_widened(initial->stored.dtype),
                         .shape = initial->stored.shape,
                         .initial = *initial};
        if (!model_add_weight(model, &weight, error)) {
            return false;
        }
    }
    for (size_t index = 0; index < graph->n_input; index++) {
        const Onnx__ValueInfo *info = graph->input[index];
        if (!table_find_name(&model->weights_by_name, info->name) && !add_input(model, info, error)) {
            return false;
        }
    }
    return true;
}

static bool check_header(Model *model, Error *error) {
    const Onnx__Model *proto = model->proto;
    if (!proto->graph || !proto->graph->n_output) {
        return REFUSE(error, "%s: cannot be read as ONNX: it has no graph with outputs", model->place);
    }
    int64_t opset = proto_opset(proto->opset_import, proto->n_opset_import, NEWEST_OPSET);
    if (opset < 1 || opset > NEWEST_OPSET) {
        return REFUSE(error,
                      "%s: opset %" PRId64 " is not supported; export it with an opset_version up to %d",
                      model->place, opset, NEWEST_OPSET);
    }
    model->opset = (int)opset;
    return true;
}

Model *model_open(Arena *arena, const char *path, Error *error) {
    Model *model = model_create(arena, path);
    if (!file_map(arena, model->place, &model->file, error)) {
        return NULL;
    }
    model->proto = proto_unpack(arena, &model->file, &onnx__model__descriptor, error);
    if (!model->proto || !check_header(model, error)) {
        return NULL;
    }
    pytorch_restore_duplicates(model);
    if (!model_survey(model, error) || !list_weights_and_inputs(model, error)) {
        return NULL;
    }
    pytorch_classify_weights(model);
    return model;
}
