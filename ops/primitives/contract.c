#include "ops/primitives/contract.h"

#include "core/integer.h"
#include "ops/build.h"
#include "ops/kernels/contract.h"
#include "ops/primitives/elementwise/formulas.h"

#include <string.h>

enum { STAGE_LENGTH = 128 };

static void dot(const Call *call, const Tensor *parts, const Tensor *element) {
    (void)call;
    const DType wide = dtype_is_float(element->dtype) ? DTYPE_F64 : DTYPE_I64;
    union {
        double real;
        int64_t integer;
    } sum = {0}, x[STAGE_LENGTH], y[STAGE_LENGTH];
    Walk walk;
    for (walk_start(&walk, parts, 2); walk.length; walk_next(&walk)) {
        for (int64_t done = 0; done < walk.length; done += STAGE_LENGTH) {
            int64_t length = smaller(walk.length - done, STAGE_LENGTH);
            row_convert((Row){x, wide, 1}, row_after(walk.rows[0], done), length);
            row_convert((Row){y, wide, 1}, row_after(walk.rows[1], done), length);
            for (int64_t at = 0; at < length; at++) {
                if (wide == DTYPE_F64) {
                    sum.real += x[at].real * y[at].real;
                } else {
                    sum.integer = wrapping_add(sum.integer, wrapping_multiply(x[at].integer, y[at].integer));
                }
            }
        }
    }
    row_convert((Row){element->data, element->dtype, 1}, (Row){&sum, wide, 1}, 1);
}

static void contract(const Call *call) {
    op_fold(call, dot);
}

static Value *apply_contraction(Graph *graph, const Rule *rule, Value *x, Value *y) {
    return op_apply(
        graph, &(NodeSpec){.op = &op_contract, .rule = rule, .operands = {x, y}, .dtypes = {x->dtype}})[0];
}

/* An operand's gradient is the same contraction with that operand and the result exchanged. */
static void contract_gradient(Graph *graph, Pullback *pullback) {
    const Node *node = pullback->node;
    for (int index = 0; index < 2; index++) {
        if (pullback->wanted[index]) {
            Rule rule = *node->rule;
            rule.operands[index] = node->rule->results[0];
            rule.results[0] = node->rule->operands[index];
            Value *operands[2] = {node->operands[0], node->operands[1]};
            operands[index] = pullback->cotangents[0];
            pullback->gradients[index] = apply_contraction(graph, &rule, operands[0], operands[1]);
        }
    }
}

const Op op_contract = {
    .name = "contract", .gradient = contract_gradient, .reference = contract, .fast = &contract_fast};

/* The letters of the two operands and of the result. */
typedef struct {
    char letters[3][MAX_RANK + 1];
} Equation;

static bool parse_equation(const char *text, Equation *equation) {
    static const char *const ENDINGS[] = {",", "->", ""};
    *equation = (Equation){0};
    for (int term = 0; term < 3; term++) {
        size_t length = strcspn(text, ",->");
        if (length > MAX_RANK || strncmp(text + length, ENDINGS[term], strlen(ENDINGS[term])) != 0) {
            return false;
        }
        for (size_t place = 0; place < length; place++) {
            if (memchr(text, text[place], place)) {
                return false;
            }
            equation->letters[term][place] = text[place];
        }
        text += length + strlen(ENDINGS[term]);
    }
    return *text == '\0';
}

/* The extent that an operand gives a letter, or -1. */
static int64_t letter_extent(const Value *operand, const char *letters, char letter) {
    const char *found = strchr(letters, letter);
    return found ? operand->shape.dims[found - letters] : -1;
}

/* Sums an operand over the letters that neither the result nor, at full length, the other operand has. */
static void sum_lone_letters(Graph *graph, Value **operands, const Equation *equation, int own) {
    Axes lone = 0;
    for (int axis = 0; axis < operands[own]->shape.rank; axis++) {
        char letter = equation->letters[own][axis];
        int64_t other = letter_extent(operands[1 - own], equation->letters[1 - own], letter);
        if (!strchr(equation->letters[2], letter) && (other == -1 || other == 1) &&
            operands[own]->shape.dims[axis] != 1) {
            lone |= axis_bit(axis);
        }
    }
    operands[own] = build_reduce(graph, REDUCE_SUM, operands[own], lone, true);
}

static bool add_letter(Rule *rule, Value *const *operands, const Equation *equation, char letter) {
    int64_t extents[3] = {letter_extent(operands[0], equation->letters[0], letter),
                          letter_extent(operands[1], equation->letters[1], letter)};
    const int64_t extent =
        extents[0] == -1 || (extents[0] == 1 && extents[1] != -1) ? extents[1] : extents[0];
    if (extent == -1 || (extents[1] != -1 && extents[1] != 1 && extents[1] != extent)) {
        return false;
    }
    extents[2] = strchr(equation->letters[2], letter) ? extent : -1;
    const bool shared = (extents[0] == extent) + (extents[1] == extent) + (extents[2] == extent) >= 2;
    const int factor = shared ? rule_add_factor(rule, extent, FACTOR_FREE) : NO_FACTOR;
    for (int term = 0; term < 3; term++) {
        Mapping *mapping = term < 2 ? &rule->operands[term] : &rule->results[0];
        mapping->rank = (int8_t)strlen(equation->letters[term]);
        if (extents[term] != -1) {
            mapping->factors[strchr(equation->letters[term], letter) - equation->letters[term]] =
                (int8_t)(extents[term] == extent ? factor : NO_FACTOR);
        }
    }
    return true;
}

static bool derive_rule(Rule *rule, Value *const *operands, const Equation *equation) {
    char seen[3 * MAX_RANK + 1] = "";
    int long_factors = 0;
    for (int term = 0; term < 3; term++) {
        for (const char *letter = equation->letters[term]; *letter; letter++) {
            if (!strchr(seen, *letter)) {
                seen[strlen(seen)] = *letter;
                if (term == 2 || !add_letter(rule, operands, equation, *letter)) {
                    return false;
                }
            }
        }
    }
    for (int factor = 0; factor < rule->factor_count; factor++) {
        long_factors += rule->factors[factor].extent != 1;
    }
    return long_factors <= MAX_RANK;
}

Value *build_contract(Graph *graph, Value *x, Value *y, const char *equation) {
    Equation parsed;
    Value *operands[2] = {x, y};
    Rule rule = {.operand_count = 2, .result_count = 1, .linear = 3, .flops = 2};
    bool fits = x->dtype == y->dtype && parse_equation(equation, &parsed) &&
                (int)strlen(parsed.letters[0]) == x->shape.rank &&
                (int)strlen(parsed.letters[1]) == y->shape.rank;
    for (int own = 0; fits && own < 2; own++) {
        sum_lone_letters(graph, operands, &parsed, own);
    }
    if (!fits || graph_failed(graph) || !derive_rule(&rule, operands, &parsed)) {
        return graph_refuse(graph, "cannot multiply %s %s by %s %s as %s", dtype_name(x->dtype),
                            shape_text(&x->shape).text, dtype_name(y->dtype), shape_text(&y->shape).text,
                            equation);
    }
    return apply_contraction(graph, &rule, operands[0], operands[1]);
}

Value *build_matmul(Graph *graph, Value *x, Value *y) {
    static const char BATCH[] = "abcdef";
    const int x_rank = x->shape.rank;
    const int y_rank = y->shape.rank;
    if (x_rank == 0 || y_rank == 0 || x->shape.dims[x_rank - 1] != y->shape.dims[larger(y_rank - 2, 0)]) {
        return graph_refuse(graph, "cannot multiply matrices of shapes %s and %s", shape_text(&x->shape).text,
                            shape_text(&y->shape).text);
    }
    const char *end = BATCH + strlen(BATCH);
    const char *x_batch = end - larger(x_rank - 2, 0);
    const char *y_batch = end - larger(y_rank - 2, 0);
    const char *rows = x_rank > 1 ? "m" : "";
    const char *columns = y_rank > 1 ? "n" : "";
    return build_contract(graph, x, y,
                          arena_format(graph->arena, "%s%sk,%sk%s->%s%s%s", x_batch, rows, y_batch, columns,
                                       x_rank > y_rank ? x_batch : y_batch, rows, columns));
}
