/* Settles the shapes of a model's inputs, whose dimensions may be names or expressions such as "2*d + 1". */
#include "core/integer.h"
#include "formats/onnx/contents.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EXPRESSION_LENGTH = 256 }; /* Also bounds the parser's recursion. */

typedef struct {
    const Table *symbols;
    const char *at;
    const char *unknown; /* The first name without an extent, which is taken to be `guess`. */
    size_t unknown_length;
    int64_t guess;
    bool failed;
} Parser;

static bool accept(Parser *parser, const char *token) {
    parser->at += strspn(parser->at, " ");
    bool found = !strncmp(parser->at, token, strlen(token));
    parser->at += found ? strlen(token) : 0;
    return found;
}

static int64_t symbol_extent(Parser *parser, const char *name, size_t length) {
    const int64_t *extent = table_find(parser->symbols, name, length);
    if (extent) {
        return *extent;
    }
    if (!parser->unknown) {
        parser->unknown = name;
        parser->unknown_length = length;
    }
    parser->failed |= length != parser->unknown_length || memcmp(name, parser->unknown, length) != 0;
    return parser->guess;
}

static int64_t parse_sum(Parser *parser);

static int64_t parse_atom(Parser *parser) {
    if (accept(parser, "(") || accept(parser, "floor(")) {
        int64_t inner = parse_sum(parser);
        parser->failed |= !accept(parser, ")");
        return inner;
    }
    const char *start = parser->at;
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_') {
        parser->at++;
    }
    parser->failed |= parser->at == start;
    return isdigit((unsigned char)*start) ? strtoll(start, NULL, 10)
                                          : symbol_extent(parser, start, parser->at - start);
}

static int64_t parse_product(Parser *parser) {
    int64_t product = parse_atom(parser);
    for (;;) {
        if (accept(parser, "*")) {
            parser->failed |= __builtin_mul_overflow(product, parse_atom(parser), &product);
        } else if (accept(parser, "//") || accept(parser, "/")) {
            int64_t divisor = parse_atom(parser);
            parser->failed |= divisor <= 0;
            product = floor_divide(product, larger(divisor, 1));
        } else {
            return product;
        }
    }
}

static int64_t parse_sum(Parser *parser) {
    int64_t sum = parse_product(parser);
    for (;;) {
        if (accept(parser, "+")) {
            parser->failed |= __builtin_add_overflow(sum, parse_product(parser), &sum);
        } else if (accept(parser, "-")) {
            parser->failed |= __builtin_sub_overflow(sum, parse_product(parser), &sum);
        } else {
            return sum;
        }
    }
}

/* Text that is no expression is one name, whatever characters it has. */
static int64_t evaluate(const Table *symbols, const char *text, int64_t guess, Parser *parser) {
    *parser = (Parser){.symbols = symbols, .at = text, .guess = guess};
    if (strlen(text) <= MAX_EXPRESSION_LENGTH && !table_find(symbols, text, strlen(text))) {
        int64_t extent = parse_sum(parser);
        if (!parser->failed && !*parser->at) {
            return extent;
        }
    }
    *parser = (Parser){.symbols = symbols, .guess = guess};
    return symbol_extent(parser, text, strlen(text));
}

static void define(Table *symbols, const char *name, size_t length, int64_t extent) {
    *table_slot(symbols, name, length) = arena_copy(symbols->arena, &extent, sizeof extent);
}

/* Defines the expression's one unknown name, if the expression is linear in it. */
static void solve(Table *symbols, const char *text, int64_t extent) {
    Parser parser;
    int64_t offset = evaluate(symbols, text, 0, &parser);
    int64_t next = evaluate(symbols, text, 1, &parser);
    bool bounded = offset >= -MAX_ELEMENTS && offset < next && next <= MAX_ELEMENTS;
    if (parser.unknown && bounded && extent >= offset && !strchr(text, '/')) {
        define(symbols, parser.unknown, parser.unknown_length, (extent - offset) / (next - offset));
    }
}

const InputBinding *options_find_input(const ImportOptions *options, const char *name) {
    for (int index = 0; index < options->input_count; index++) {
        if (!strcmp(options->inputs[index].name, name)) {
            return &options->inputs[index];
        }
    }
    return NULL;
}

/* What the caller asks for, with -1 where it says nothing. */
static Shape given_shape(const ModelInput *input, const ImportOptions *options) {
    const InputBinding *binding = options_find_input(options, input->name);
    if (binding) {
        return binding->constant ? binding->constant->shape : binding->shape;
    }
    Shape shape = {.rank = input->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axis == 0 && options->batch ? options->batch : -1;
    }
    return shape;
}

static bool settle_axis(const ModelInput *input, int axis, const Table *symbols, int64_t *extent,
                        Error *error) {
    const char *symbol = input->symbols[axis];
    Parser parser = {0};
    int64_t declared = symbol ? evaluate(symbols, symbol, 0, &parser) : input->shape.dims[axis];
    bool known = symbol ? !parser.unknown : declared >= 0;
    if (known && *extent >= 0 && *extent != declared) {
        return REFUSE(error, "dimension %d is %s%s%" PRId64 " in the model and %" PRId64 " in the data", axis,
                      symbol ? symbol : "", symbol ? " = " : "", declared, *extent);
    }
    if (!known && *extent < 0) {
        return symbol
                   ? REFUSE(error, "nothing settles dimension %d, '%s'; add it to the job as dims: {%.*s: N}",
                            axis, symbol, (int)parser.unknown_length, parser.unknown)
                   : REFUSE(error, "dimension %d has no extent and no name, so data must settle it", axis);
    }
    *extent = known ? declared : *extent;
    return true;
}

static bool settle_input(const ModelInput *input, const Table *symbols, Shape *shape, int64_t *batch,
                         Error *error) {
    if (shape->rank != input->shape.rank) {
        return REFUSE(error, "the model takes %d dimensions, and the data gives %s", input->shape.rank,
                      shape_text(shape).text);
    }
    int64_t baked = shape->rank ? input->shape.dims[0] : -1;
    if (baked > 0 && shape->dims[0] > 0 && shape->dims[0] != baked && (!*batch || *batch == shape->dims[0])) {
        *batch = shape->dims[0];
        shape->dims[0] = baked;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!settle_axis(input, axis, symbols, &shape->dims[axis], error)) {
            return false;
        }
    }
    return shape_is_valid(shape) ||
           REFUSE(error, "its shape %s is negative or too large", shape_text(shape).text);
}

static bool is_mentioned(const Model *model, const char *name) {
    for (int index = 0; index < model->inputs.count; index++) {
        for (int axis = 0; axis < MAX_RANK; axis++) {
            const char *symbol = model->inputs.items[index].symbols[axis];
            if (symbol && strstr(symbol, name)) {
                return true;
            }
        }
    }
    return false;
}

bool model_settle_inputs(const Model *model, const ImportOptions *options, Shape *shapes, int64_t *batch,
                         Error *error) {
    Arena scratch = {0};
    Table symbols = {.arena = &scratch};
    for (int index = 0; index < options->dimension_count; index++) {
        const DimensionBinding *binding = &options->dimensions[index];
        define(&symbols, binding->name, strlen(binding->name), binding->extent);
        if (!is_mentioned(model, binding->name)) {
            error_add_line(error, "%s: dims: no input has a dimension '%s'", model->place, binding->name);
        }
    }
    for (int index = 0; index < model->inputs.count; index++) {
        const ModelInput *input = &model->inputs.items[index];
        shapes[index] = given_shape(input, options);
        for (int axis = 0; axis < shapes[index].rank; axis++) {
            if (input->symbols[axis] && shapes[index].dims[axis] >= 0) {
                solve(&symbols, input->symbols[axis], shapes[index].dims[axis]);
            }
        }
    }
    *batch = 0;
    for (int index = 0; !error_is_set(error) && index < model->inputs.count; index++) {
        const ModelInput *input = &model->inputs.items[index];
        if (!settle_input(input, &symbols, &shapes[index], batch, error)) {
            error_locate(error, "%s: input '%s'", model->place, input->name);
        }
    }
    arena_release(&scratch);
    return !error_is_set(error);
}
