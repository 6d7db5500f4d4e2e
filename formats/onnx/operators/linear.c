/* Matrix products and Einstein summation. */
#include "formats/onnx/operators/lowering.h"

#include <ctype.h>
#include <string.h>

static Value *lower_matmul(Lowering *node) {
    return build_matmul(node->graph, node->inputs[0], node->inputs[1]);
}

static Value *lower_gemm(Lowering *node) {
    Graph *graph = node->graph;
    Value *a = node->inputs[0];
    Value *b = node->inputs[1];
    bool flip_a = attribute_integer(node, "transA", 0);
    bool flip_b = attribute_integer(node, "transB", 0);
    if (expect_rank(node, a, "A", 2, 2) && expect_rank(node, b, "B", 2, 2) &&
        a->shape.dims[!flip_a] != b->shape.dims[flip_b]) {
        return refuse(node, "cannot multiply %s%s by %s%s", shape_text(&a->shape).text,
                      flip_a ? " transposed" : "", shape_text(&b->shape).text, flip_b ? " transposed" : "");
    }
    const char *equation =
        arena_format(node->scratch, "%s,%s->mn", flip_a ? "km" : "mk", flip_b ? "nk" : "kn");
    Value *product =
        build_scale(graph, build_contract(graph, a, b, equation), attribute_real(node, "alpha", 1));
    double beta = attribute_real(node, "beta", 1);
    if (!node->inputs[2] || beta == 0) {
        return product;
    }
    return build_add(graph, product, build_scale(graph, within(node, node->inputs[2], product, "C"), beta));
}

/* A character for each dimension. The dimensions of an ellipsis are digits, which count from its end. */
typedef struct {
    Value *value;
    char letters[MAX_RANK + 1];
} Term;

static bool add_letter(Term *term, char letter) {
    size_t length = strlen(term->letters);
    if (length < MAX_RANK) {
        term->letters[length] = letter;
    }
    return length < MAX_RANK;
}

/* Reads letters up to a comma, an arrow or the end, with `dotted` dimensions for an ellipsis. */
static const char *read_term(const char *at, int dotted, Term *term) {
    bool fits = true;
    while (fits && *at && *at != ',' && *at != '-') {
        if (!strncmp(at, "...", 3)) {
            for (; dotted > 0; dotted--) {
                fits &= add_letter(term, (char)('0' + dotted - 1));
            }
            at += 3;
        } else {
            fits = *at == ' ' || (isalpha((unsigned char)*at) && add_letter(term, *at));
            at++;
        }
    }
    return fits ? at : NULL;
}

/* Without an arrow, the result has the ellipsis and then the letters that come once, in alphabetical order.
 */
static bool imply_result(const int *counts, int dotted, Term *result) {
    bool fits = read_term("...", dotted, result) != NULL;
    for (int letter = 'A'; letter <= 'z'; letter++) {
        fits &= counts[letter] != 1 || add_letter(result, (char)letter);
    }
    return fits;
}

/* Fills one term for each input, and the result's. `counts` gets how often each letter comes in the inputs.
 */
static bool read_equation(Lowering *node, const char *at, Term *terms, int *counts) {
    int most_dotted = 0;
    for (int index = 0; index < node->input_count; index++) {
        Term named = {0};
        Term *term = &terms[index];
        term->value = node->inputs[index];
        if ((index && *at++ != ',') || !read_term(at, 0, &named)) {
            return false;
        }
        int dotted = term->value->shape.rank - (int)strlen(named.letters);
        at = read_term(at, dotted, term);
        if (!at || (int)strlen(term->letters) != term->value->shape.rank) {
            return false;
        }
        most_dotted = (int)larger(most_dotted, dotted);
        for (const char *letter = term->letters; *letter; letter++) {
            counts[(int)*letter]++;
        }
    }
    Term *result = &terms[node->input_count];
    if (!*at) {
        return imply_result(counts, most_dotted, result);
    }
    at = strncmp(at, "->", 2) ? NULL : read_term(at + 2, most_dotted, result);
    for (const char *letter = result->letters; *letter; letter++) {
        at = counts[(int)*letter] && !strchr(letter + 1, *letter) ? at : NULL;
    }
    return at && !*at;
}

static void drop_letter(Term *term, int axis) {
    memmove(term->letters + axis, term->letters + axis + 1, MAX_RANK - axis);
}

/* Takes diagonals where a letter is repeated, and sums over the letters that nothing else has. */
static void simplify_term(Lowering *node, Term *term, int *counts) {
    Graph *graph = node->graph;
    for (int axis = (int)strlen(term->letters) - 1; axis >= 0 && !failed(node); axis--) {
        Value *x = term->value;
        int *count = &counts[(int)term->letters[axis]];
        int twin = (int)(strchr(term->letters, term->letters[axis]) - term->letters);
        if (twin != axis && x->shape.dims[twin] != x->shape.dims[axis]) {
            refuse(node, "a repeated letter has two extents in %s", shape_text(&x->shape).text);
        } else if (twin != axis) {
            Value *places = build_iota(graph, DTYPE_I64, x->shape.dims[twin], twin, x->shape.rank);
            term->value = squeeze(node, build_take_along(graph, x, places, axis), axis_bit(axis));
        } else if (*count == 1) {
            term->value = build_reduce(graph, REDUCE_SUM, x, axis_bit(axis), false);
        } else {
            continue;
        }
        --*count;
        drop_letter(term, axis);
    }
}

/* Contracts two terms into `wanted`, or if that is NULL, into the letters that are still needed. */
static Term contract_terms(Lowering *node, const Term *a, const Term *b, const Term *wanted, int *counts) {
    Term product = wanted ? *wanted : (Term){0};
    const char *both = arena_format(node->scratch, "%s%s", a->letters, b->letters);
    for (const char *letter = both; !wanted && *letter; letter++) {
        int *count = &counts[(int)*letter];
        if (--*count && !strchr(letter + 1, *letter)) {
            ++*count;
            if (!add_letter(&product, *letter)) {
                refuse(node, "it needs a tensor of more than %d dimensions", MAX_RANK);
            }
        }
    }
    product.value =
        build_contract(node->graph, a->value, b->value,
                       arena_format(node->scratch, "%s,%s->%s", a->letters, b->letters, product.letters));
    return product;
}

static Value *lower_einsum(Lowering *node) {
    int count = node->input_count;
    Term *terms = ARENA_ARRAY(node->scratch, Term, count + 1);
    const Term *result = &terms[count];
    int counts['z' + 1] = {0};
    const char *equation = attribute_text(node, "equation", "");
    if (!attribute_require(node, "equation") || !read_equation(node, equation, terms, counts)) {
        return refuse(node, "the equation '%s' is malformed, or does not fit the inputs' dimensions",
                      equation);
    }
    for (const char *letter = result->letters; *letter; letter++) {
        counts[(int)*letter]++;
    }
    for (int index = 0; index < count; index++) {
        simplify_term(node, &terms[index], counts);
    }
    Term product = terms[0];
    for (int index = 1; index < count; index++) {
        product = contract_terms(node, &product, &terms[index], index + 1 == count ? result : NULL, counts);
    }
    if (failed(node) || !strcmp(product.letters, result->letters)) {
        return product.value;
    }
    int permutation[MAX_RANK] = {0};
    for (int axis = 0; result->letters[axis]; axis++) {
        permutation[axis] = (int)(strchr(product.letters, result->letters[axis]) - product.letters);
    }
    return build_transpose(node->graph, product.value, permutation);
}

const Operator LINEAR_OPERATORS[] = {
    {"Einsum", lower_einsum, 1, "inputs*", "equation", "Contracts from left to right."},
    {"Gemm", lower_gemm, 1, "A B C?", "alpha beta transA transB broadcast"},
    {"MatMul", lower_matmul, 1, "A B", ""},
    {0},
};
