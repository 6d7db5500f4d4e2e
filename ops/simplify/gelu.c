/* GELU is x (1 + gate) / 2, where the gate is erf or tanh of a polynomial in x, or x times a sigmoid of one.
 * SiLU is the simplest of those. Exporters group these products and sums in every way, so they are multiplied
 * out before they are compared.
 */
#include "ops/primitives/source.h"
#include "ops/simplify/match.h"

#include <math.h>

enum { X_TERMS = 4, GATE_TERMS = 2, TERMS = X_TERMS * GATE_TERMS, MAX_DEPTH = 6 };

/* terms[i + X_TERMS * j] goes with x^i gate^j. */
typedef struct {
    double terms[TERMS];
} Polynomial;

typedef struct {
    Map gate;
    Map replacement;
    Polynomial inside; /* The gate's operand. */
    Polynomial whole;
} Form;

static const Form FORMS[] = {
    {MAP_ERF, MAP_GELU, {{[1] = M_SQRT1_2}}, {{[1] = 0.5, [1 + X_TERMS] = 0.5}}},
    {MAP_TANH,
     MAP_GELU_TANH,
     {{[1] = GELU_LINEAR / 2, [3] = GELU_CUBIC / 2}},
     {{[1] = 0.5, [1 + X_TERMS] = 0.5}}},
    {MAP_SIGMOID, MAP_GELU_TANH, {{[1] = GELU_LINEAR, [3] = GELU_CUBIC}}, {{[1 + X_TERMS] = 1}}},
    {MAP_SIGMOID, MAP_SILU, {{[1] = 1}}, {{[1 + X_TERMS] = 1}}},
};

typedef struct {
    Match *match;
    const Form *form;
    const Value *x;
    const Value *gate;
} Search;

static bool is_polynomial_step(const Value *value) {
    const Map map = node_map(value->node);
    return map == MAP_ADD || map == MAP_MULTIPLY || map == MAP_DIVIDE || map == MAP_POWER;
}

/* False if the product's degree is too high. */
static bool multiply(Polynomial a, Polynomial b, Polynomial *product) {
    *product = (Polynomial){0};
    for (int first = 0; first < TERMS; first++) {
        for (int second = 0; a.terms[first] != 0 && second < TERMS; second++) {
            if (b.terms[second] == 0) {
                continue;
            }
            if (first % X_TERMS + second % X_TERMS >= X_TERMS || first + second >= TERMS) {
                return false;
            }
            product->terms[first + second] += a.terms[first] * b.terms[second];
        }
    }
    return true;
}

static bool combine(const Node *node, Polynomial a, Polynomial b, Polynomial *result) {
    double number = 0;
    switch (node_map(node)) {
    case MAP_ADD:
        for (int term = 0; term < TERMS; term++) {
            result->terms[term] = a.terms[term] + b.terms[term];
        }
        return true;
    case MAP_MULTIPLY:
        return multiply(a, b, result);
    case MAP_DIVIDE:
        return value_is_uniform(node->operands[1], &number) &&
               multiply(a, (Polynomial){{1 / number}}, result);
    default:
        return value_is_uniform(node->operands[1], &number) && (number == 2 || number == 3) &&
               multiply(a, a, result) && (number == 2 || multiply(a, *result, result));
    }
}

static bool expand(const Search *search, const Value *value, int depth, Polynomial *result) {
    *result = (Polynomial){0};
    value = past_identities(value);
    if (value == search->x || value == search->gate) {
        result->terms[value == search->x ? 1 : X_TERMS] = 1;
        return true;
    }
    if (value_is_uniform(value, &result->terms[0])) {
        return true;
    }
    const Node *node = depth < MAX_DEPTH && is_polynomial_step(value)
                           ? match_op(search->match, value, &op_elementwise)
                           : NULL;
    Polynomial a;
    Polynomial b;
    return node && expand(search, node->operands[0], depth + 1, &a) &&
           expand(search, node->operands[1], depth + 1, &b) && combine(node, a, b, result);
}

static bool expands_to(const Search *search, const Value *value, const Polynomial *wanted) {
    Polynomial found;
    bool equal = expand(search, value, 0, &found);
    for (int term = 0; equal && term < TERMS; term++) {
        equal = number_is_near(found.terms[term], wanted->terms[term], value->dtype);
    }
    return equal;
}

/* Tries the value as x, and then what it is made of. */
static bool find_x(Search *search, const Value *value, int depth) {
    Match *match = search->match;
    const Value *result = match->root->results[0];
    search->x = value = past_identities(value);
    match->count = 0;
    if (shape_equal(&value->shape, &result->shape) && match_op(match, search->gate, &op_elementwise) &&
        expands_to(search, search->gate->node->operands[0], &search->form->inside) &&
        expands_to(search, result, &search->form->whole) && match_is_closed(match)) {
        return true;
    }
    return depth < MAX_DEPTH && is_polynomial_step(value) &&
           (find_x(search, value->node->operands[0], depth + 1) ||
            find_x(search, value->node->operands[1], depth + 1));
}

static bool find_gate(Search *search, const Value *value, int depth) {
    value = past_identities(value);
    for (int index = 0; index < COUNT_OF(FORMS); index++) {
        search->form = &FORMS[index];
        search->gate = value;
        if (node_map(value->node) == FORMS[index].gate && find_x(search, value->node->operands[0], 1)) {
            return true;
        }
    }
    return depth < MAX_DEPTH / 2 && is_polynomial_step(value) &&
           (find_gate(search, value->node->operands[0], depth + 1) ||
            find_gate(search, value->node->operands[1], depth + 1));
}

Value *match_gelu(Match *match) {
    Search search = {.match = match};
    const Value *result = match->root->results[0];
    if (!is_polynomial_step(result) || !find_gate(&search, result, 0)) {
        return NULL;
    }
    return build_unary(match->rewrite->target, search.form->replacement, match_operand(match, search.x));
}
