#include "strategy/search/kinds.h"

typedef struct {
    const Units *units;
    Arena *arena;
    Signature signature;
} Signer;

static void note(Signer *signer, int64_t number) {
    LIST_PUSH(signer->arena, &signer->signature, number);
}

static void note_pointer(Signer *signer, const void *pointer) {
    note(signer, (int64_t)(intptr_t)pointer);
}

static void note_shape(Signer *signer, const Value *value) {
    note(signer, value->dtype * (MAX_RANK + 1) + value->shape.rank);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        note(signer, value->shape.dims[axis]);
    }
}

static void note_leader(Signer *signer, const Node *node) {
    const Units *units = signer->units;
    const NodeChoice *given = &units->given[node->id];
    note(signer, given->cuts.closed);
    note(signer, given->repeated + 2 * segments_would_repeat(&units->segments, node) +
                     4 * units->segments.moments[node->id].checkpoint +
                     8 * units->sparse[node->results[0]->id]);
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        note_pointer(signer, given->cuts.factors[factor]);
        note_pointer(signer, units->batch[node->id].factors[factor]);
    }
}

static void sign(Signer *signer, const Unit *unit) {
    const NodeList *const leaders[] = {&unit->anchors, &unit->views, &unit->parameters};
    for (int list = 0; list < COUNT_OF(leaders); list++) {
        note(signer, leaders[list]->count);
        for (int index = 0; index < leaders[list]->count; index++) {
            note_leader(signer, leaders[list]->items[index]);
        }
    }
    for (int index = 0; index < unit->results.count; index++) {
        const Value *value = unit->results.items[index];
        note_pointer(signer, value->node->op);
        note_pointer(signer, value->node->rule);
        note_pointer(signer, signer->units->pinned[value->id]);
        note(signer, value->node->phase + 4 * value->varies);
        note_shape(signer, value);
    }
    for (int index = 0; index < unit->reads.count; index++) {
        const Read *read = &unit->reads.items[index];
        const Node *maker = read->root->node;
        const bool kept = maker->id < signer->units->strategy->assignment->step_node_count &&
                          signer->units->segments.moments[maker->id].checkpoint;
        note_pointer(signer, read->node ? read->node->rule : NULL);
        note(signer, read->operand + MAX_OPERANDS * (read->saved + 2 * kept + 4 * value_lasts(read->root) +
                                                     8 * read->family));
        note(signer, read->source == unit ? read->slot : -1);
        note_shape(signer, read->root);
        for (const Value *view = read->value; view != read->root; view = view->node->operands[0]) {
            note_pointer(signer, view->node->rule);
            note_shape(signer, view);
        }
    }
}

void units_sort_into_kinds(Units *units, Arena *arena) {
    Arena scratch = {0};
    Signer signer = {.units = units, .arena = &scratch};
    Table known = {.arena = &scratch};
    for (int number = 0; number < units->units.count; number++) {
        Unit *unit = units->units.items[number];
        signer.signature.count = 0;
        sign(&signer, unit);
        void **slot = table_slot(&known, signer.signature.items, signer.signature.count * sizeof(int64_t));
        unit->kind = *slot ? ((const Unit *)*slot)->kind : units->kinds.count;
        if (!*slot) {
            *slot = unit;
            LIST_PUSH(arena, &units->kinds, unit);
        }
    }
    arena_release(&scratch);
}
