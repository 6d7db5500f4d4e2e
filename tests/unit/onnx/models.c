#include "tests/unit/onnx/models.h"

Model *inline_model(const char *yaml) {
    const Entry *entry = document_parse(test_arena, "job.yaml", yaml, test_error);
    return entry ? model_from_document(test_arena, entry, test_error) : NULL;
}

Imported import_model(const Model *model, const ImportOptions *options) {
    Imported imported;
    bool done = model && model_import(model, options ? options : &(ImportOptions){0}, test_arena, &imported,
                                      test_error);
    return done ? imported : (Imported){0};
}

Graph *import_inline(const char *yaml) {
    return import_model(inline_model(yaml), NULL).graph;
}

void fill_variables(Graph *graph, uint64_t seed) {
    REQUIRE(graph != NULL);
    Dice dice = {seed};
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        if (value->variable->initial.kind != INITIAL_STORED) {
            value->variable->initial =
                (Initial){.kind = INITIAL_STORED, .stored = random_tensor(&dice, value->dtype, value->shape)};
        }
    }
}

static Variable *variable_named(const Graph *graph, const char *name) {
    REQUIRE(graph != NULL);
    const Value *value = graph_find_variable(graph, name);
    REQUIRE(value != NULL);
    return value->variable;
}

void set_variable(Graph *graph, const char *name, Tensor elements) {
    variable_named(graph, name)->initial = (Initial){.kind = INITIAL_STORED, .stored = elements};
}

Tensor variable_elements(const Graph *graph, const char *name) {
    return variable_named(graph, name)->initial.stored;
}

Tensor output_elements(const Graph *graph, const char *name) {
    REQUIRE(graph != NULL && graph_find_output(graph, name) != NULL);
    return reference_value(graph, graph_find_output(graph, name));
}

bool output_is(const Graph *graph, const char *name, Shape shape, const double *elements) {
    Tensor got = output_elements(graph, name);
    Tensor expected = tensor_of(DTYPE_F64, shape, elements);
    return tensor_distance(&got, &expected, 1e-3) < 1e-5;
}

static Onnx__ValueInfo *input_message(const ModelInput *input) {
    struct {
        Onnx__ValueInfo info;
        Onnx__Type type;
        Onnx__TensorType tensor;
        Onnx__TensorShape shape;
        Onnx__Dimension dimensions[MAX_RANK];
        Onnx__Dimension *list[MAX_RANK];
    } *all = arena_allocate(test_arena, sizeof *all);
    onnx__value_info__init(&all->info);
    onnx__type__init(&all->type);
    onnx__tensor_type__init(&all->tensor);
    onnx__tensor_shape__init(&all->shape);
    all->info.name = (char *)input->name;
    all->info.type = &all->type;
    all->type.tensor_type = &all->tensor;
    all->tensor.has_elem_type = true;
    all->tensor.elem_type = proto_dtype_code(input->dtype);
    all->tensor.shape = &all->shape;
    all->shape.dim = all->list;
    all->shape.n_dim = input->shape.rank;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        Onnx__Dimension *dimension = all->list[axis] = &all->dimensions[axis];
        onnx__dimension__init(dimension);
        dimension->has_dim_value = !input->symbols[axis];
        dimension->dim_value = input->shape.dims[axis];
        dimension->dim_param = input->symbols[axis] ? (char *)input->symbols[axis] : dimension->dim_param;
    }
    return &all->info;
}

static Onnx__Tensor *weight_message(const Weight *weight, Dice *dice) {
    Tensor elements = random_tensor(dice, weight->dtype, weight->shape);
    Onnx__Tensor *message = ARENA_NEW(test_arena, Onnx__Tensor);
    onnx__tensor__init(message);
    message->name = (char *)weight->name;
    message->has_data_type = message->has_raw_data = true;
    message->data_type = proto_dtype_code(weight->dtype);
    message->n_dims = weight->shape.rank;
    message->dims = (int64_t *)weight->shape.dims;
    message->raw_data = (ProtobufCBinaryData){.len = tensor_bytes(&elements), .data = elements.data};
    return message;
}

/* An inline graph's attributes are only ever read, so nothing has marked their fields as present. */
static void mark_attributes(const Onnx__Graph *graph) {
    for (size_t place = 0; place < graph->n_node; place++) {
        for (size_t index = 0; index < graph->node[place]->n_attribute; index++) {
            Onnx__Attribute *attribute = graph->node[place]->attribute[index];
            attribute->has_type = attribute->has_i = attribute->has_f = true;
            attribute->has_s = attribute->s.data != NULL;
            if (attribute->t) {
                attribute->t->has_data_type = true;
            }
            if (attribute->g) {
                mark_attributes(attribute->g);
            }
        }
    }
}

Onnx__Model *model_message(const char *yaml) {
    const Model *model = inline_model(yaml);
    REQUIRE(model != NULL);
    Onnx__Graph *graph = model->proto->graph;
    Dice dice = {7};
    graph->input = ARENA_ARRAY(test_arena, Onnx__ValueInfo *, model->inputs.count);
    graph->initializer = ARENA_ARRAY(test_arena, Onnx__Tensor *, model->weights.count);
    for (int index = 0; index < model->inputs.count; index++) {
        graph->input[graph->n_input++] = input_message(model_input(model, index));
    }
    for (int index = 0; index < model->weights.count; index++) {
        graph->initializer[graph->n_initializer++] = weight_message(model->weights.items[index], &dice);
    }
    mark_attributes(graph);
    return model->proto;
}

void add_property(Onnx__Property ***properties, size_t *count, const char *key, const char *value) {
    Onnx__Property **list = ARENA_ARRAY(test_arena, Onnx__Property *, *count + 1);
    for (size_t index = 0; index < *count; index++) {
        list[index] = (*properties)[index];
    }
    Onnx__Property *property = list[(*count)++] = ARENA_NEW(test_arena, Onnx__Property);
    onnx__property__init(property);
    property->key = (char *)key;
    property->value = (char *)value;
    *properties = list;
}

const char *write_message(const char *name, const Onnx__Model *message) {
    uint8_t *bytes = arena_allocate(test_arena, onnx__model__get_packed_size(message));
    return test_write(name, bytes, onnx__model__pack(message, bytes));
}

Model *open_message(const Onnx__Model *message) {
    static int count; /* A file that is still mapped must not be written again. */
    return model_open(test_arena, write_message(arena_format(test_arena, "%d.onnx", ++count), message),
                      test_error);
}
