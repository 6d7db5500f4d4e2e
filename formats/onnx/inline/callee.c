/* ONNX files that an inline graph calls as functions. Their weights become the caller's. */
#include "formats/onnx/contents.h"

#include <string.h>

/* The document that an entry came from, or NULL if it was all given on the command line. */
static const char *document_of(Arena *arena, const Entry *entry) {
    while (entry->parent) {
        entry = entry->parent;
    }
    const char *colon = strrchr(entry->place, ':');
    return colon ? arena_format(arena, "%.*s", (int)(colon - entry->place), entry->place) : NULL;
}

static bool adopt_weights(Model *model, const Callee *callee, const Entry *entry, Error *error) {
    for (int index = 0; index < callee->model->weights.count; index++) {
        const Weight *own = callee->model->weights.items[index];
        Weight weight = {.name = arena_format(model->arena, "%s%s", callee->prefix, own->name),
                         .dtype = own->dtype,
                         .shape = own->shape,
                         .initial = own->initial,
                         .kind = own->kind};
        for (int alias = 0; alias < own->aliases.count; alias++) {
            const char *name = arena_format(model->arena, "%s%s", callee->prefix, own->aliases.items[alias]);
            LIST_PUSH(model->arena, &weight.aliases, name);
        }
        if (table_find_name(&model->weights_by_name, weight.name)) {
            return entry_refuse(entry, error, "another file has a weight '%s' too; give one of them a prefix",
                                weight.name);
        }
        model_add_weight(model, &weight, error);
    }
    model->folded = model->folded ? model->folded : callee->model->folded;
    return true;
}

bool model_add_callee(Model *model, const Entry *entry, const Onnx__Node *call, Error *error) {
    Arena *arena = model->arena;
    const Entry *attributes = entry_require(entry, "attrs", error);
    const char *file = NULL;
    const char *prefix = "";
    if (!attributes || !entry_require(attributes, "file", error) ||
        !entry_text(entry_find(attributes, "file"), &file, error) ||
        !entry_text(entry_find(attributes, "prefix"), &prefix, error)) {
        return false;
    }
    const char *key = arena_format(arena, "%zu:%s%s", strlen(prefix), prefix, file);
    Callee *callee = table_find_name(&model->callees_by_file, key);
    if (!callee) {
        callee = ARENA_NEW(arena, Callee);
        *callee =
            (Callee){model_open(arena, path_beside(arena, document_of(arena, entry), file), error), prefix};
        if (!callee->model) {
            error_locate(error, "%s", entry->place);
            return false;
        }
        if (!adopt_weights(model, callee, entry, error)) {
            return false;
        }
        table_put_name(&model->callees_by_file, key, callee);
    }
    *table_slot(&model->callees, &call, sizeof call) = callee;
    return true;
}
