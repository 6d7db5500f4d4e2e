#include "runtime/executor/segment.h"

#include "core/integer.h"
#include "parallel/pipeline/microbatch.h"
#include "runtime/executor/pages.h"

#include <string.h>

typedef LIST(const Buffer *) Buffers;

/* With what differs from one of its micro-batches to the next. */
typedef struct {
    const Program *program;
    int first; /* The micro-batch that it was made for. */
    Executor *executor;
    Buffers carried;
    Buffers inputs;
    LIST(int) kernels;  /* Tasks that look at where their blocks lie. */
    const Task **moves; /* By number. */
} Variant;

typedef struct {
    Variant *variant;
    char **inputs;      /* As the variant lists them. */
    Exchange **entries; /* Likewise, as the runner does. */
} Turn;

struct SegmentRunner {
    const CarriedMemory *carried;
    const Sharded *sharded;
    int variant_count;
    Variant *variants;
    Turn *turns;       /* By micro-batch. */
    LIST(int) entries; /* Moves that take a micro-batch out of the batch, and so have a route for each. */
};

static int virtual_rank(const SegmentRunner *runner, int microbatch) {
    return runner->carried->rank * runner->sharded->microbatches + microbatch;
}

/* Another stage's segment is there only to take part in setting up, for which one program serves. */
SegmentRunner *segment_compile(const CarriedMemory *carried, int segment, int threads, Arena *arena) {
    const Pipeline *pipeline = carried->pipeline;
    const Sharded *sharded = pipeline->segments[segment].sharded;
    if (!sharded) {
        return NULL;
    }
    const bool own =
        pipeline_stage_of_segment(pipeline, segment) == stage_of_rank(&pipeline->stages, carried->rank);
    SegmentRunner *runner = ARENA_NEW(arena, SegmentRunner);
    *runner = (SegmentRunner){.carried = carried,
                              .sharded = sharded,
                              .variants = ARENA_ARRAY(arena, Variant, pipeline->variant_count),
                              .turns = ARENA_ARRAY(arena, Turn, sharded->microbatches)};
    for (int microbatch = 0; microbatch < sharded->microbatches; microbatch++) {
        Variant *variant = runner->turns[microbatch].variant =
            &runner->variants[pipeline->variants[microbatch]];
        if (!variant->program) {
            variant->first = microbatch;
            variant->program = own || microbatch == 0
                                   ? program_create(sharded, virtual_rank(runner, microbatch), threads, arena)
                                   : runner->variants[0].program;
            runner->variant_count++;
        }
    }
    return runner;
}

const Program *segment_program(const SegmentRunner *runner, int microbatch) {
    return runner->turns[microbatch].variant->program;
}

int64_t segment_workspace_bytes(const SegmentRunner *runner) {
    int64_t bytes = 0;
    for (int index = 0; index < runner->variant_count; index++) {
        bytes = larger(bytes, workspace_bytes(runner->variants[index].program));
    }
    return bytes;
}

static bool is_by_microbatch(const SegmentRunner *runner, const Value *value) {
    return layout_has_microbatch(sharded_layout(runner->sharded, value), runner->sharded->microbatches);
}

static void find_differences(const SegmentRunner *runner, Variant *variant, Arena *arena) {
    const Program *program = variant->program;
    for (int id = 0; id < program->buffers.count; id++) {
        const Buffer *buffer = program->buffers.items[id];
        const Carried *carried = buffer->home == HOME_STORE ? carried_of(buffer->value->variable) : NULL;
        if (carried && carried->slots > 1) {
            LIST_PUSH(arena, &variant->carried, buffer);
        } else if (buffer->home == HOME_INPUT && is_by_microbatch(runner, buffer->value)) {
            LIST_PUSH(arena, &variant->inputs, buffer);
        }
    }
    variant->moves = ARENA_ARRAY(arena, const Task *, program->move_count);
    for (int index = 0; index < program->tasks.count; index++) {
        const Task *task = program->tasks.items[index];
        if (task->kind == TASK_BEGIN_MOVE) {
            variant->moves[task->move] = task;
        } else if (task_looks_at_position(task) && is_by_microbatch(runner, task->node->results[0])) {
            LIST_PUSH(arena, &variant->kernels, index);
        }
    }
}

static bool bind_variant(const SegmentRunner *runner, Variant *variant, ExecutorSpec spec, Arena *arena,
                         Error *error) {
    const Pipeline *pipeline = runner->carried->pipeline;
    Arena scratch = {0};
    char **addresses = ARENA_ARRAY(&scratch, char *, pipeline->carried.count);
    for (int number = 0; number < pipeline->carried.count; number++) {
        addresses[number] = carried_address(runner->carried, pipeline->carried.items[number], variant->first);
    }
    spec.program = variant->program;
    spec.carried = addresses;
    variant->executor = executor_create(&spec, arena, error);
    arena_release(&scratch);
    find_differences(runner, variant, arena);
    return variant->executor != NULL;
}

/* A variant's first micro-batch has the executor's own. */
static void bind_inputs(const SegmentRunner *runner, int microbatch, Executor *whole, Arena *arena,
                        Error *error) {
    Turn *turn = &runner->turns[microbatch];
    const Variant *variant = turn->variant;
    for (int index = 0; microbatch == variant->first && index < variant->executor->inputs.count; index++) {
        LIST_PUSH(arena, &whole->inputs, variant->executor->inputs.items[index]);
    }
    turn->inputs = ARENA_ARRAY(arena, char *, variant->inputs.count);
    for (int index = 0; index < variant->inputs.count; index++) {
        const Buffer *buffer = variant->inputs.items[index];
        turn->inputs[index] = variant->executor->memory[buffer->id];
        if (microbatch != variant->first) {
            Block block = block_describe(runner->sharded, buffer->value, virtual_rank(runner, microbatch));
            block.tensor.data = turn->inputs[index] = pages_allocate(arena, buffer->bytes, error);
            LIST_PUSH(arena, &whole->inputs, block);
        }
    }
}

static void connect_entries(SegmentRunner *runner, Transport *transport, Arena *arena) {
    const int microbatches = runner->sharded->microbatches;
    const Variant *any = runner->variants;
    for (int move = 0; move < any->program->move_count; move++) {
        const ExchangeSpec spec = executor_move_spec(any->executor, any->moves[move]);
        if (!layouts_share_microbatch(spec.from, spec.to, microbatches)) {
            LIST_PUSH(arena, &runner->entries, move);
        }
    }
    const int count = runner->entries.count;
    Arena scratch = {0};
    ExchangeSpec *specs = ARENA_ARRAY(&scratch, ExchangeSpec, count * microbatches);
    for (int index = 0; index < count * microbatches; index++) {
        const Variant *variant = runner->turns[index / count].variant;
        specs[index] =
            executor_move_spec(variant->executor, variant->moves[runner->entries.items[index % count]]);
        specs[index].microbatch = index / count;
    }
    Exchange **exchanges = count ? exchanges_create(transport, specs, count * microbatches, arena) : NULL;
    for (int microbatch = 0; exchanges && microbatch < microbatches; microbatch++) {
        runner->turns[microbatch].entries = exchanges + microbatch * count;
    }
    arena_release(&scratch);
}

bool segment_bind(SegmentRunner *runner, const ExecutorSpec *spec, Executor *whole, Arena *arena,
                  Error *error) {
    for (int index = 0; index < runner->variant_count; index++) {
        if (!bind_variant(runner, &runner->variants[index], *spec, arena, error)) {
            return false;
        }
    }
    for (int microbatch = 0; microbatch < runner->sharded->microbatches; microbatch++) {
        bind_inputs(runner, microbatch, whole, arena, error);
    }
    if (!transport_agree(spec->transport, error)) {
        return false;
    }
    connect_entries(runner, spec->transport, arena);
    return true;
}

static void place_kernel(const SegmentRunner *runner, const Variant *variant, int index, int microbatch) {
    const Task *task = variant->program->tasks.items[index];
    Program turned = *variant->program;
    turned.rank = virtual_rank(runner, microbatch);
    Call placed;
    task_call(&turned, task, &placed, NULL);
    for (int lane = 0; lane < (task->band ? task->band->lanes : 1); lane++) {
        Call *call = &variant->executor->calls[index][lane];
        memcpy(call->operand_starts, placed.operand_starts, sizeof placed.operand_starts);
        memcpy(call->result_starts, placed.result_starts, sizeof placed.result_starts);
        if (call->region) {
            *(Region *)call->region =
                layout_region(sharded_layout(runner->sharded, task->node->results[0]), turned.rank);
        }
    }
}

Executor *segment_turn_to(const SegmentRunner *runner, int microbatch) {
    const Turn *turn = &runner->turns[microbatch];
    const Variant *variant = turn->variant;
    Executor *executor = variant->executor;
    for (int index = 0; index < variant->carried.count; index++) {
        const Buffer *buffer = variant->carried.items[index];
        executor->memory[buffer->id] =
            carried_address(runner->carried, carried_of(buffer->value->variable), microbatch);
    }
    for (int index = 0; index < variant->inputs.count; index++) {
        executor->memory[variant->inputs.items[index]->id] = turn->inputs[index];
    }
    for (int index = 0; index < variant->kernels.count; index++) {
        place_kernel(runner, variant, variant->kernels.items[index], microbatch);
    }
    for (int index = 0; index < runner->entries.count; index++) {
        executor->exchanges[runner->entries.items[index]] = turn->entries[index];
    }
    for (int move = 0; move < variant->program->move_count; move++) {
        const Place *places = variant->moves[move]->places;
        exchange_relocate(executor->exchanges[move], place_address(executor, &places[0], 0),
                          place_address(executor, &places[1], 0));
    }
    return executor;
}
