#include "parallel/pipeline/variants.h"

#include "core/integer.h"
#include "parallel/pipeline/microbatch.h"

/* Variants are numbered in the order of their first micro-batches. */
static void separate_by(Pipeline *pipeline, const int64_t *traits) {
    Arena scratch = {0};
    Table firsts = {.arena = &scratch};
    pipeline->variant_count = 0;
    for (int microbatch = 0; microbatch < pipeline->microbatches; microbatch++) {
        int *variant = &pipeline->variants[microbatch];
        const int64_t key[] = {*variant, traits[microbatch]};
        void **first = table_slot(&firsts, key, sizeof key);
        *variant = *first ? *(const int *)*first : pipeline->variant_count++;
        *first = variant;
    }
    arena_release(&scratch);
}

static void separate_by_lengths(Pipeline *pipeline, const Part *part, int64_t *traits) {
    const int microbatches = pipeline->microbatches;
    const int blocks = digits_size(&part->digits);
    const Digits real = digits_to_real(&part->digits, microbatches);
    for (int block = 0; part->extent % blocks != 0 && block < digits_size(&real); block++) {
        for (int microbatch = 0; microbatch < microbatches; microbatch++) {
            const int index =
                digits_index(&part->digits, digits_member(&real, block, 0) * microbatches + microbatch);
            traits[microbatch] =
                block_start(part->extent, blocks, index + 1) - block_start(part->extent, blocks, index);
        }
        separate_by(pipeline, traits);
    }
}

/* A program has the offset of a view built in: of a window, and into a constant that differs by sample. */
static bool fixes_position(const Value *value, const Cut *cut, int axis) {
    return cut->halo.scale || (value->constant && value->constant->strides[axis]);
}

void find_variants(Pipeline *pipeline, Arena *arena) {
    const Graph *graph = pipeline->whole->graph;
    const int microbatches = pipeline->microbatches;
    Arena scratch = {0};
    Table seen = {.arena = &scratch};
    int64_t *traits = ARENA_ARRAY(&scratch, int64_t, microbatches);
    bool all_differ = false;
    pipeline->variants = ARENA_ARRAY(arena, int, microbatches);
    pipeline->variant_count = 1;
    for (int id = 0; id < graph->values.count; id++) {
        const Value *value = graph->values.items[id];
        for (int axis = 0; axis < value->shape.rank; axis++) {
            const Cut *cut = sharded_layout(pipeline->whole, value)->cuts[axis];
            if (!digits_have_microbatch(&cut->digits, microbatches)) {
                continue;
            }
            all_differ |= fixes_position(value, cut, axis);
            void **slot = table_slot(&seen, &cut, sizeof cut);
            for (int index = 0; !*slot && index < cut->part_count; index++) {
                separate_by_lengths(pipeline, &cut->parts[index], traits);
            }
            *slot = &seen;
        }
    }
    for (int microbatch = 0; all_differ && microbatch < microbatches; microbatch++) {
        pipeline->variants[microbatch] = microbatch;
        pipeline->variant_count = microbatches;
    }
    arena_release(&scratch);
}
