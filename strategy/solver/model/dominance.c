#include "strategy/solver/model/draft.h"

#include <string.h>

enum { LARGEST_COMPARISON = 1 << 24 }; /* Entries visited for one matrix. Past this it seldom pays. */

/* Entry [a][b] is the least that row a costs above row b, in any column. */
static const Matrix *margins_of(Algebra *algebra, Matrix *matrix) {
    static const char operation[] = "margins";
    void **place = algebra_recall(algebra, operation, matrix, NULL, "", 0);
    if (*place) {
        return *place;
    }
    const Matrix *transposed = matrix_transpose(algebra, matrix);
    Matrix *negated = matrix_create(algebra, transposed->rows, transposed->columns);
    for (int64_t index = 0; index < matrix_size(negated); index++) {
        /* Halving what is barred keeps a column that both rows forbid from counting. */
        negated->entries[index] = -smaller(transposed->entries[index], BARRED / 2);
    }
    Matrix *margins = matrix_create(algebra, matrix->rows, matrix->rows);
    for (int row = 0; row < matrix->rows; row++) {
        matrix_fold(algebra, negated, matrix_row(matrix, row),
                    margins->entries + (int64_t)row * matrix->rows);
    }
    *place = margins;
    return margins;
}

static bool needs_no_more_memory(const Usage *usages, int choice, int other) {
    for (const Usage *usage = usages; usage; usage = usage->next) {
        if (usage->bytes[choice] > usage->bytes[other]) {
            return false;
        }
    }
    return true;
}

/* Returns a flag for each choice. */
static bool *find_dominated(Draft *draft, int variable, Arena *scratch) {
    const Vertex *vertex = &draft->network.vertices[variable];
    const Matrix **margins = ARENA_ARRAY(scratch, const Matrix *, vertex->degree);
    int degree = 0;
    for (Link *link = vertex->links; link; link = link->next) {
        margins[degree++] = margins_of(draft->network.algebra, link_matrix(&draft->network, link));
    }
    bool *dominated = ARENA_ARRAY(draft->arena, bool, vertex->count);
    for (int choice = vertex->count - 1; choice >= 0; choice--) {
        for (int rival = 0; rival < vertex->count && !dominated[choice]; rival++) {
            if (rival == choice || dominated[rival] || vertex->costs[rival] == BARRED) {
                continue;
            }
            int64_t margin = vertex->costs[choice] - vertex->costs[rival];
            for (int index = 0; index < degree && margin > -BARRED / 2; index++) {
                margin = add_costs(margin, matrix_row(margins[index], choice)[rival]);
            }
            dominated[choice] =
                margin >= 0 && needs_no_more_memory(draft->members[variable].usages, rival, choice);
        }
    }
    draft->budget->spent += (int64_t)vertex->count * vertex->count * (2 + degree);
    return dominated;
}

void draft_bar_dominated(Draft *draft, int variable) {
    static const char operation[] = "dominated";
    Vertex *vertex = &draft->network.vertices[variable];
    const Member *member = &draft->members[variable];
    int64_t count = vertex->count;
    int64_t columns = 1;
    for (const Link *link = vertex->links; link; link = link->next) {
        columns = larger(columns, draft->network.vertices[link->to].count);
    }
    if (count * count > LARGEST_COMPARISON / columns) {
        return;
    }
    Arena scratch = {0};
    size_t size = (size_t)(1 + count * (1 + member->usage_count) + vertex->degree) * sizeof(int64_t);
    int64_t *key = arena_allocate(&scratch, size);
    int64_t *end = key;
    *end++ = count << 32 | vertex->degree;
    end = mempcpy(end, vertex->costs, (size_t)count * sizeof *end);
    for (const Usage *usage = member->usages; usage; usage = usage->next) {
        end = mempcpy(end, usage->bytes, (size_t)count * sizeof *end);
    }
    for (Link *link = vertex->links; link; link = link->next) {
        *end++ = (intptr_t)link_matrix(&draft->network, link);
    }
    bool *dominated = *algebra_recall(draft->network.algebra, operation, NULL, NULL, key, size);
    if (!dominated) {
        dominated = find_dominated(draft, variable, &scratch);
        *algebra_recall(draft->network.algebra, operation, NULL, NULL, key, size) = dominated;
    }
    for (int choice = 0; choice < count; choice++) {
        vertex->costs[choice] = dominated[choice] ? BARRED : vertex->costs[choice];
    }
    arena_release(&scratch);
}
