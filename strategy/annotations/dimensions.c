#include "strategy/annotations/dimensions.h"

/* A union-find over the dimensions of values and the factors of nodes, at two strengths. */
typedef struct Element {
    int number;
    struct Element *parents[2];
    bool broadcast;
} Element;

enum { SAME, RELATED };

typedef struct {
    Table elements;
    int count;
} Classes;

static Element *element_for(Classes *classes, const void *owner, int64_t index) {
    const int64_t key[] = {(int64_t)(intptr_t)owner, index};
    void **slot = table_slot(&classes->elements, key, sizeof key);
    if (!*slot) {
        *slot = arena_copy(classes->elements.arena, &(Element){.number = classes->count++}, sizeof(Element));
    }
    return *slot;
}

static Element *root(Element *element, int strength) {
    while (element->parents[strength]) {
        Element *parent = element->parents[strength];
        element->parents[strength] = parent->parents[strength] ? parent->parents[strength] : parent;
        element = parent;
    }
    return element;
}

static void unite(Element *a, Element *b, int strongest) {
    for (int strength = strongest; strength <= RELATED; strength++) {
        if (root(a, strength) != root(b, strength)) {
            root(a, strength)->parents[strength] = root(b, strength);
        }
    }
}

static void link_tensor(Classes *classes, const Node *node, const Mapping *mapping, const Value *value) {
    for (int axis = 0; axis < mapping->rank; axis++) {
        const int factor = mapping->factors[axis];
        Element *dimension = element_for(classes, value, axis);
        if (factor == NO_FACTOR) {
            dimension->broadcast |= value->node != node && node->rule->operand_count > 1;
        } else {
            const bool whole_factor =
                !mapping->windows[axis] && node->rule->factors[factor].extent == value->shape.dims[axis];
            unite(dimension, element_for(classes, node, factor), whole_factor ? SAME : RELATED);
        }
    }
}

Dimension *group_dimensions(const Group *group, Arena *arena) {
    Classes classes = {.elements = {.arena = arena}};
    for (int place = 0; place < group->nodes.count; place++) {
        const Node *node = group->nodes.items[place];
        for (int index = 0; index < node->rule->operand_count; index++) {
            link_tensor(&classes, node, &node->rule->operands[index], node->operands[index]);
        }
        for (int index = 0; index < node->rule->result_count; index++) {
            link_tensor(&classes, node, &node->rule->results[index], node->results[index]);
        }
    }
    Dimension *dimensions = ARENA_ARRAY(arena, Dimension, group->user->input_count * MAX_RANK);
    for (int index = 0; index < group->user->input_count * MAX_RANK; index++) {
        const Value *input = group->user->inputs[index / MAX_RANK];
        Element *element =
            input ? element_for(&classes, input, index % MAX_RANK) : element_for(&classes, group, index);
        dimensions[index] = (Dimension){.same = root(element, SAME)->number,
                                        .related = root(element, RELATED)->number,
                                        .broadcast = element->broadcast};
    }
    return dimensions;
}
