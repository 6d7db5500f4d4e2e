#include "tests/support/fast_kernels.h"
#include "tests/support/test.h"

#include <string.h>

/* The letters a to h have these extents. */
static void check_contraction(Dice *dice, DType dtype, const char *equation, const int64_t *extents) {
    Graph *graph = test_graph();
    Value *operands[2];
    const char *letter = equation;
    for (int side = 0; side < 2; side++, letter++) {
        Shape shape = {0};
        for (; *letter != ',' && *letter != '-'; letter++) {
            shape.dims[shape.rank++] = extents[*letter - 'a'];
        }
        operands[side] = random_input(graph, dice, dtype, shape);
    }
    const Value *result = build_contract(graph, operands[0], operands[1], equation);
    double error = fast_kernel_error(graph, result->node, dice);
    CHECK_THAT(error < (dtype == DTYPE_F32 ? 1e-5 : 1e-13), "%s of %s and %s is off by %g", equation,
               shape_text(&operands[0]->shape).text, shape_text(&operands[1]->shape).text, error);
}

static void insert_somewhere(Dice *dice, char *letters, char letter) {
    int64_t end = (int64_t)strlen(letters);
    int64_t place = dice_chance(dice, 0.6) ? end : dice_between(dice, 0, end);
    letters[end] = letters[place];
    letters[place] = letter;
}

TEST(contract_kernel, random_equations_match_the_plain_kernel) {
    Dice dice = {1};
    for (int trial = 0; trial < 150; trial++) {
        char terms[3][MAX_RANK + 1] = {""};
        int64_t extents[MAX_RANK];
        const int count = (int)dice_between(&dice, 0, 6);
        for (int factor = 0; factor < count; factor++) {
            extents[factor] = dice_between(&dice, dice_chance(&dice, 0.2) ? 0 : 1, count <= 3 ? 20 : 6);
            const int64_t lacking = dice_between(&dice, 0, 3);
            for (int term = 0; term < 3; term++) {
                if (term != lacking) {
                    insert_somewhere(&dice, terms[term], (char)('a' + factor));
                }
            }
        }
        check_contraction(&dice, DTYPE_F32,
                          arena_format(test_arena, "%s,%s->%s", terms[0], terms[1], terms[2]), extents);
    }
}

TEST(contract_kernel, threads_share_products_of_any_shape) {
    Dice dice = {2};
    for (DType dtype = DTYPE_F32; dtype <= DTYPE_F64; dtype++) {
        check_contraction(&dice, dtype, "ab,cb->ac", (int64_t[]){101, 130, 91});
        check_contraction(&dice, dtype, "dba,dbc->dca", (int64_t[]){70, 150, 37, 3});
        check_contraction(&dice, dtype, "dab,dac->bc", (int64_t[]){300, 9, 150, 3});
        check_contraction(&dice, dtype, "ab,b->a", (int64_t[]){70, 50});
    }
    check_contraction(&dice, DTYPE_F32, "dab,dbc->dac", (int64_t[]){5, 7, 6, 3000});
}

TEST(contract_kernel, a_result_keeps_batches_outside) {
    Graph *graph = test_graph();
    Value *x = random_input(graph, &(Dice){3}, DTYPE_F32, SHAPE(2, 3, 4));
    const Node *node = build_contract(graph, x, x, "bmk,bnk->mnb")->node;
    Call call = fast_call(node, (Tensor[]){x->variable->initial.stored, x->variable->initial.stored}, 1);
    CHECK(call.results[0].strides[1] == 1 && call.results[0].strides[2] == 9);
}
