#include "runtime/executor/carried.h"

#include "core/integer.h"
#include "parallel/program/tasks.h"

CarriedMemory carried_lay_out(const Pipeline *pipeline, int rank, Arena *arena) {
    CarriedMemory memory = {.pipeline = pipeline,
                            .rank = rank,
                            .slot_bytes = ARENA_ARRAY(arena, int64_t, pipeline->carried.count),
                            .starts = ARENA_ARRAY(arena, int64_t, pipeline->carried.count)};
    for (int number = 0; number < pipeline->carried.count; number++) {
        const Carried *carried = pipeline->carried.items[number];
        const bool held = layout_includes(carried->layout, rank * pipeline->microbatches);
        memory.slot_bytes[number] =
            held ? round_up(layout_largest_bytes(carried->layout, carried->value), BUFFER_ALIGNMENT) : 0;
        memory.starts[number] = memory.bytes;
        memory.bytes += carried->slots * memory.slot_bytes[number];
    }
    return memory;
}

Tensor carried_block(const CarriedMemory *memory, const Carried *carried, int microbatch) {
    const int rank = memory->rank * memory->pipeline->microbatches + microbatch;
    const Shape shape =
        layout_includes(carried->layout, rank) ? layout_block_shape(carried->layout, rank) : SHAPE(0);
    return tensor_dense(carried_address(memory, carried, microbatch), carried->value->dtype, shape);
}
