#include "api/inspection/sketch.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* Tried in turn: most models take the first, short position tables a smaller one, and some images a larger.
 */
static const int64_t GUESSES[] = {32, 8, 224, 2};
static const char FOLDED_WARNING[] = "The exporter folded parameters into constants. Export with "
                                     "optimize=False, or accept that by giving `trainable`.";
static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static void assume(Arena *arena, Sketch *sketch, const char *name, int64_t extent) {
    for (int index = 0; index < sketch->dimensions.count; index++) {
        if (!strcmp(sketch->dimensions.items[index].name, name)) {
            return;
        }
    }
    LIST_PUSH(arena, &sketch->dimensions, (DimensionBinding){.name = name, .extent = extent});
}

/* A symbol is one name, or an expression of names, numbers and functions. */
static void assume_names(Arena *arena, Sketch *sketch, const char *symbol, int64_t extent) {
    if (!strpbrk(symbol, "+-*/")) {
        assume(arena, sketch, symbol, extent);
        return;
    }
    for (const char *rest = symbol; *rest;) {
        const int length = (int)strspn(rest, NAME_CHARACTERS);
        if (length && !isdigit((unsigned char)*rest) && rest[length] != '(') {
            assume(arena, sketch, arena_format(arena, "%.*s", length, rest), extent);
        }
        rest += length ? length : 1;
    }
}

static bool import_with(const Model *model, ImportOptions options, int64_t guess, Arena *arena,
                        Sketch *sketch, Error *error) {
    InputBinding *bindings = ARENA_ARRAY(arena, InputBinding, model_input_count(model));
    *sketch = (Sketch){0};
    for (int index = 0; index < options.dimension_count; index++) {
        LIST_PUSH(arena, &sketch->dimensions, options.dimensions[index]);
    }
    for (int index = 0; index < model_input_count(model); index++) {
        const ModelInput *input = model_input(model, index);
        bindings[index] = (InputBinding){.name = input->name, .shape = input->shape};
        for (int axis = 0; axis < input->shape.rank; axis++) {
            if (input->symbols[axis]) {
                assume_names(arena, sketch, input->symbols[axis], guess);
            } else if (input->shape.dims[axis] < 0) {
                bindings[index].shape.dims[axis] = guess;
            }
        }
    }
    options.inputs = bindings;
    options.input_count = model_input_count(model);
    options.dimensions = sketch->dimensions.items;
    options.dimension_count = sketch->dimensions.count;
    return model_import(model, &options, arena, &sketch->imported, error);
}

bool model_sketch(const Model *model, ImportOptions options, Arena *arena, Sketch *sketch, Error *error) {
    static const char *const EVERYTHING[] = {"*"};
    const bool folded = model_is_folded(model) && !options.trainable.count;
    options.trainable = folded ? (Globs){.count = 1, .patterns = EVERYTHING} : options.trainable;
    for (int index = 0; index < COUNT_OF(GUESSES); index++) {
        error_clear(error);
        if (import_with(model, options, GUESSES[index], arena, sketch, error)) {
            sketch->warning = folded ? FOLDED_WARNING : NULL;
            return true;
        }
    }
    return false;
}

const char *input_shape_text(Arena *arena, const ModelInput *input) {
    const char *text = "";
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const int64_t extent = input->shape.dims[axis];
        const char *number = extent < 0 ? "?" : arena_format(arena, "%" PRId64, extent);
        text = arena_format(arena, "%s%s%s", text, axis ? ", " : "",
                            input->symbols[axis] ? input->symbols[axis] : number);
    }
    return arena_format(arena, "[%s]", text);
}
