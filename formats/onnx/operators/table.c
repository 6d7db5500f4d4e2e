/* The table of all operators, and what their rows say. */
#include "formats/onnx/operators/lowering.h"

#include <stdlib.h>
#include <string.h>

static const Operator *const FAMILIES[] = {
    ATTENTION_OPERATORS, CALL_OPERATORS,   CONTROL_OPERATORS,   ELEMENTWISE_OPERATORS, FOURIER_OPERATORS,
    GRID_OPERATORS,      LINEAR_OPERATORS, LOOKUP_OPERATORS,    LOSS_OPERATORS,        MOVEMENT_OPERATORS,
    NORM_OPERATORS,      RANDOM_OPERATORS, RECURRENT_OPERATORS, REDUCTION_OPERATORS,   RESIZE_OPERATORS,
    SEQUENCE_OPERATORS,  SHAPE_OPERATORS,  SOURCE_OPERATORS,    SPREADING_OPERATORS,   WINDOW_OPERATORS,
};

static const char MARKS[] = "?!^*#~";

static Value *lower_map(Lowering *node) {
    Map map = MAP_COUNT;
    map_from_name(node->op->name, &map);
    return build_map(node->graph, map, node->inputs);
}

static bool is_listed(const OperatorList *list, const char *name) {
    for (int index = 0; index < list->count; index++) {
        if (!strcmp(list->items[index].name, name)) {
            return true;
        }
    }
    return false;
}

/* An elementwise function whose name starts with a capital is ONNX's operator of that name. */
static void add_maps(Arena *arena, OperatorList *list) {
    static const char *const INPUTS[MAX_MAP_OPERANDS] = {"X", "A B", "condition X Y"};
    for (Map map = 0; map < MAP_COUNT; map++) {
        const MapInfo *info = map_info(map);
        if (info->name[0] >= 'A' && info->name[0] <= 'Z' && !is_listed(list, info->name)) {
            Operator op = {info->name, lower_map, 1, INPUTS[info->operand_count - 1], ""};
            LIST_PUSH(arena, list, op);
        }
    }
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Operator *)a)->name, ((const Operator *)b)->name);
}

OperatorList operator_list(Arena *arena) {
    OperatorList list = {0};
    for (int family = 0; family < COUNT_OF(FAMILIES); family++) {
        for (const Operator *op = FAMILIES[family]; op->name; op++) {
            LIST_PUSH(arena, &list, *op);
        }
    }
    add_maps(arena, &list);
    if (list.items) {
        qsort(list.items, list.count, sizeof *list.items, compare_names);
    }
    return list;
}

const char *const *operator_names(Arena *arena) {
    OperatorList list = operator_list(arena);
    const char **names = ARENA_ARRAY(arena, const char *, list.count + 1);
    for (int index = 0; index < list.count; index++) {
        names[index] = list.items[index].name;
    }
    return names;
}

static const char *next_word(const char *word) {
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

static bool has_mark(const char *word, char mark) {
    return memchr(word, mark, strcspn(word, " ")) != NULL;
}

static int name_length(const char *word) {
    return (int)smaller((int64_t)strcspn(word, " "), (int64_t)strcspn(word, MARKS));
}

Formal operator_formal(const Operator *op, int index) {
    const char *word = op->inputs;
    for (; index > 0 && *word && !has_mark(word, '*'); index--) {
        word = next_word(word);
    }
    Formal formal = {.optional = has_mark(word, '?'),
                     .constant = has_mark(word, '!'),
                     .only_shape = has_mark(word, '^'),
                     .variadic = has_mark(word, '*'),
                     .repeated = index > 0,
                     .sequence = has_mark(word, '#'),
                     .either = has_mark(word, '~')};
    memcpy(formal.name, word, name_length(word));
    return formal;
}

/* The names that a node's attributes may have, which include those of the inputs. */
static const char *const *attribute_names(Arena *arena, const Operator *op) {
    LIST(const char *) names = {0};
    const char *const lists[] = {op->attributes, op->inputs};
    for (int list = 0; list < COUNT_OF(lists); list++) {
        for (const char *word = lists[list]; *word; word = next_word(word)) {
            LIST_PUSH(arena, &names, arena_format(arena, "%.*s", name_length(word), word));
        }
    }
    LIST_PUSH(arena, &names, NULL);
    return names.items;
}

bool check_definition(Lowering *node) {
    const Operator *op = node->op;
    if (node->scope->opset < op->since) {
        refuse(node, "opset %d defines it in a way that is not supported; export with opset %d or later",
               node->scope->opset, op->since);
    }
    if (!op->attributes || !node->proto->n_attribute) {
        return !failed(node);
    }
    const char *const *known = attribute_names(node->scratch, op);
    for (size_t index = 0; !failed(node) && index < node->proto->n_attribute; index++) {
        const char *name = node->proto->attribute[index]->name;
        if (name_index(name, known) < 0) {
            const char *nearest = nearest_name(name, known);
            refuse(node, "it has no attribute '%s'%s", name,
                   nearest ? arena_format(node->scratch, "; did you mean '%s'?", nearest) : "");
        }
    }
    return !failed(node);
}
