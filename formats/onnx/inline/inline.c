/* Turns a graph that is written in a job file into the messages that an ONNX file would hold. */
#include "formats/onnx/contents.h"
#include "formats/onnx/inline/inline_attribute.h"

#include <math.h>
#include <string.h>

static bool read_dtype(const Entry *entry, DType *dtype, Error *error) {
    const char *name = "f32";
    if (!entry_text(entry, &name, error)) {
        return false;
    }
    if (!dtype_from_name(name, dtype)) {
        return entry_refuse(entry, error, "'%s' is no element type, such as f32, f64, i32, i64, u8 or bool",
                            name);
    }
    *dtype = dtype_widened(*dtype);
    return true;
}

static bool read_input(Model *model, const Entry *entry, Error *error) {
    ModelInput input = {.name = entry->key};
    if (!entry_check_keys(entry, NAMES("shape", "dtype"), error)) {
        return false;
    }
    const Entry *shape = entry_require(entry, "shape", error);
    if (!shape || !entry_expect(shape, ENTRY_LIST, error) ||
        !read_dtype(entry_find(entry, "dtype"), &input.dtype, error)) {
        return false;
    }
    if (shape->count > MAX_RANK) {
        return entry_refuse(shape, error, "a tensor has at most %d dimensions", MAX_RANK);
    }
    input.shape.rank = shape->count;
    for (int axis = 0; axis < shape->count; axis++) {
        const Entry *item = shape->items[axis];
        int64_t *extent = &input.shape.dims[axis];
        double number = 0;
        *extent = -1;
        bool read = entry_is_real(item, &number) ? entry_integer(item, 0, MAX_ELEMENTS, extent, error)
                                                 : entry_text(item, &input.symbols[axis], error);
        if (!read) {
            return false;
        }
    }
    LIST_PUSH(model->arena, &model->inputs, input);
    return true;
}

typedef enum { SCHEME_ZEROS, SCHEME_ONES, SCHEME_XAVIER, SCHEME_KAIMING } Scheme;

/* Xavier's and Kaiming's bounds, as PyTorch's uniform initialisers have them. */
static Initial scheme_initial(Scheme scheme, const Shape *shape, bool input_major) {
    if (scheme == SCHEME_ZEROS || scheme == SCHEME_ONES) {
        return (Initial){.kind = INITIAL_FILL, .first = scheme == SCHEME_ONES};
    }
    double count = fmax((double)shape_count(shape), 1);
    double fan_in = count;
    double fan_out = count;
    if (shape->rank >= 2) {
        const int64_t *last = &shape->dims[shape->rank - 1];
        fan_in = fmax(input_major ? (double)last[-1] : count / fmax((double)shape->dims[0], 1), 1);
        fan_out = input_major ? (double)last[0] : count / fmax((double)shape->dims[1], 1);
    }
    double bound = sqrt(6 / (scheme == SCHEME_XAVIER ? fan_in + fan_out : fan_in));
    return (Initial){.kind = INITIAL_UNIFORM, .first = -bound, .second = bound};
}

static bool read_distribution(const Entry *entry, Initial *initial, Error *error) {
    const double largest = 1e30;
    if (!entry_check_keys(entry, NAMES("normal", "uniform"), error)) {
        return false;
    }
    const Entry *normal = entry_find(entry, "normal");
    const Entry *uniform = entry_find(entry, "uniform");
    if (!normal == !uniform || (uniform && (uniform->kind != ENTRY_LIST || uniform->count != 2))) {
        return entry_refuse(entry, error, "expected {normal: STD} or {uniform: [LOW, HIGH]}");
    }
    *initial = (Initial){.kind = normal ? INITIAL_NORMAL : INITIAL_UNIFORM};
    if (normal) {
        return entry_real_between(normal, 0, largest, &initial->second, error);
    }
    return entry_real_between(uniform->items[0], -largest, largest, &initial->first, error) &&
           entry_real_between(uniform->items[1], initial->first, largest, &initial->second, error);
}

static bool read_initial(const Entry *entry, unsigned uses, Weight *weight, Error *error) {
    if (entry && entry->kind == ENTRY_MAP) {
        return read_distribution(entry, &weight->initial, error);
    }
    if (entry_is_real(entry, &weight->initial.first)) {
        weight->initial.kind = INITIAL_FILL;
        return true;
    }
    bool is_matrix = weight->shape.rank >= 2 && dtype_is_float(weight->dtype);
    int scheme = uses & USE_MULTIPLIER ? SCHEME_ONES : is_matrix ? SCHEME_XAVIER : SCHEME_ZEROS;
    if (!entry_choice(entry, NAMES("zeros", "ones", "xavier", "kaiming"), &scheme, error)) {
        return false;
    }
    weight->initial = scheme_initial(scheme, &weight->shape, uses & USE_INPUT_MAJOR);
    return true;
}

static bool read_parameter(Model *model, const Entry *entry, Error *error) {
    unsigned uses = model_uses(model, entry->key);
    Weight weight = {.name = entry->key, .kind = uses & USE_STATISTIC ? WEIGHT_BUFFER : WEIGHT_PARAMETER};
    return entry_check_keys(entry, NAMES("shape", "dtype", "init"), error) &&
           entry_require(entry, "shape", error) &&
           entry_shape(entry_find(entry, "shape"), 0, &weight.shape, error) &&
           read_dtype(entry_find(entry, "dtype"), &weight.dtype, error) &&
           read_initial(entry_find(entry, "init"), uses, &weight, error) &&
           model_add_weight(model, &weight, error);
}

/* A list of names, in which null leaves an optional one out, or a single name. */
static bool read_names(Arena *arena, const Entry *entry, char ***names, size_t *count, Error *error) {
    bool is_list = entry && entry->kind == ENTRY_LIST;
    *count = is_list ? entry->count : entry != NULL;
    *names = ARENA_ARRAY(arena, char *, *count);
    for (size_t index = 0; index < *count; index++) {
        const Entry *item = is_list ? entry->items[index] : entry;
        const char *name = "";
        if (item->kind != ENTRY_NULL && !entry_text(item, &name, error)) {
            return false;
        }
        (*names)[index] = (char *)name;
    }
    return true;
}

static bool read_value_infos(Arena *arena, const Entry *entry, Onnx__ValueInfo ***infos, size_t *count,
                             Error *error) {
    char **names = NULL;
    if (!read_names(arena, entry, &names, count, error)) {
        return false;
    }
    *infos = ARENA_ARRAY(arena, Onnx__ValueInfo *, *count);
    for (size_t index = 0; index < *count; index++) {
        (*infos)[index] = ARENA_NEW(arena, Onnx__ValueInfo);
        onnx__value_info__init((*infos)[index]);
        (*infos)[index]->name = names[index];
    }
    return true;
}

static bool read_graph(Model *model, const Entry *entry, Onnx__Graph **result, Error *error);

static bool read_subgraph(Model *model, const Entry *entry, Onnx__Attribute *attribute, Error *error) {
    attribute->type = ATTRIBUTE_GRAPH;
    return entry_check_keys(entry, NAMES("inputs", "nodes", "outputs"), error) &&
           read_graph(model, entry, &attribute->g, error) &&
           read_value_infos(model->arena, entry_find(entry, "inputs"), &attribute->g->input,
                            &attribute->g->n_input, error);
}

static bool read_attributes(Model *model, const Entry *entry, Onnx__Node *node, Error *error) {
    if (!entry || !entry_expect(entry, ENTRY_MAP, error)) {
        return !entry;
    }
    node->attribute = ARENA_ARRAY(model->arena, Onnx__Attribute *, entry->count);
    for (int index = 0; index < entry->count; index++) {
        const Entry *item = entry->items[index];
        Onnx__Attribute *attribute = ARENA_NEW(model->arena, Onnx__Attribute);
        onnx__attribute__init(attribute);
        attribute->name = (char *)item->key;
        node->attribute[node->n_attribute++] = attribute;
        bool read = item->kind == ENTRY_MAP ? read_subgraph(model, item, attribute, error)
                                            : inline_attribute(model->arena, item, attribute, error);
        if (!read) {
            return false;
        }
    }
    return true;
}

static bool read_node(Model *model, const Entry *entry, Table *names, Onnx__Node *node, Error *error) {
    onnx__node__init(node);
    *table_slot(&model->places, &node, sizeof node) = (void *)entry->place;
    bool read = entry_check_keys(entry, NAMES("name", "op", "in", "out", "attrs"), error) &&
                entry_require(entry, "op", error) && entry_require(entry, "out", error) &&
                entry_text(entry_find(entry, "op"), (const char **)&node->op_type, error) &&
                entry_text(entry_find(entry, "name"), (const char **)&node->name, error) &&
                read_names(model->arena, entry_find(entry, "in"), &node->input, &node->n_input, error) &&
                read_names(model->arena, entry_find(entry, "out"), &node->output, &node->n_output, error) &&
                read_attributes(model, entry_find(entry, "attrs"), node, error) &&
                (!proto_is_op(node, "Call") || model_add_callee(model, entry, node, error));
    if (!read || !node->name[0]) {
        return read;
    }
    const char *earlier = table_find_name(names, node->name);
    table_put_name(names, node->name, (void *)entry->place);
    return !earlier || entry_refuse(entry, error, "the node at %s is named '%s' too", earlier, node->name);
}

static bool read_graph(Model *model, const Entry *entry, Onnx__Graph **result, Error *error) {
    Onnx__Graph *graph = ARENA_NEW(model->arena, Onnx__Graph);
    onnx__graph__init(graph);
    *result = graph;
    const Entry *nodes = entry_require(entry, "nodes", error);
    const Entry *outputs = entry_require(entry, "outputs", error);
    if (!nodes || !outputs || !entry_expect(nodes, ENTRY_LIST, error) ||
        !read_value_infos(model->arena, outputs, &graph->output, &graph->n_output, error)) {
        return false;
    }
    Table names = {.arena = model->arena};
    graph->n_node = nodes->count;
    graph->node = ARENA_ARRAY(model->arena, Onnx__Node *, nodes->count);
    for (int index = 0; index < nodes->count; index++) {
        graph->node[index] = ARENA_NEW(model->arena, Onnx__Node);
        if (!read_node(model, nodes->items[index], &names, graph->node[index], error)) {
            return false;
        }
    }
    return graph->n_output || entry_refuse(outputs, error, "a graph needs at least one output");
}

typedef bool ItemReader(Model *model, const Entry *entry, Error *error);

static bool read_each(Model *model, const Entry *map, ItemReader *read, Error *error) {
    bool sound = entry_expect(map, ENTRY_MAP, error);
    for (int index = 0; sound && map && index < map->count; index++) {
        sound = read(model, map->items[index], error);
    }
    return sound;
}

Model *model_from_document(Arena *arena, const Entry *entry, Error *error) {
    Model *model = model_create(arena, entry->place);
    model->opset = INLINE_OPSET;
    model->proto = ARENA_NEW(arena, Onnx__Model);
    onnx__model__init(model->proto);
    bool read = entry_check_keys(entry, NAMES("inputs", "params", "nodes", "outputs"), error) &&
                read_graph(model, entry, &model->proto->graph, error) && model_survey(model, error) &&
                read_each(model, entry_find(entry, "inputs"), read_input, error) &&
                read_each(model, entry_find(entry, "params"), read_parameter, error);
    return read ? model : NULL;
}
