#include "runtime/executor/pipelined.h"

#include "core/integer.h"
#include "ops/primitives/elementwise/elementwise.h"
#include "runtime/executor/segment.h"

#include <omp.h>

struct Pipelined {
    Program program; /* First, so that it leads here. */
    const Pipeline *pipeline;
    const Timeline *timeline;
    CarriedMemory carried;
    SegmentRunner **segments;
    Exchange **handovers; /* By micro-batch * handover count + handover. */
};

static void add_part(Pipelined *pipelined, int segment, int microbatch, Arena *arena) {
    if (pipelined->segments[segment]) {
        const Program *part = segment_program(pipelined->segments[segment], microbatch);
        LIST_PUSH(arena, &pipelined->program.parts, part);
        pipelined->program.tasks.capacity += part->tasks.count;
    }
}

static void list_tasks(Pipelined *pipelined, Arena *arena) {
    Program *program = &pipelined->program;
    add_part(pipelined, pipeline_before(pipelined->pipeline), 0, arena);
    for (int place = 0; place < pipelined->timeline->count; place++) {
        const Action *action = &pipelined->timeline->items[place];
        if (action->kind == ACTION_RUN) {
            add_part(pipelined, action->index, action->microbatch, arena);
        }
    }
    add_part(pipelined, pipeline_after(pipelined->pipeline), 0, arena);
    program->tasks.items = ARENA_ARRAY(arena, Task *, program->tasks.capacity);
    for (int part = 0; part < program->parts.count; part++) {
        for (int index = 0; index < program->parts.items[part]->tasks.count; index++) {
            LIST_PUSH(arena, &program->tasks, program->parts.items[part]->tasks.items[index]);
        }
    }
}

const Program *pipelined_compile(const Pipeline *pipeline, int rank, int threads, Arena *arena) {
    Pipelined *pipelined = ARENA_NEW(arena, Pipelined);
    *pipelined = (Pipelined){
        .program = {.sharded = pipeline->segments[pipeline_after(pipeline)].sharded, .rank = rank},
        .pipeline = pipeline,
        .timeline = &pipeline->timelines[stage_of_rank(&pipeline->stages, rank)],
        .carried = carried_lay_out(pipeline, rank, arena),
        .segments = ARENA_ARRAY(arena, SegmentRunner *, pipeline_after(pipeline) + 1)};
    int64_t bytes = 0;
    for (int segment = 0; segment <= pipeline_after(pipeline); segment++) {
        const SegmentRunner *runner = pipelined->segments[segment] =
            segment_compile(&pipelined->carried, segment, threads, arena);
        bytes = larger(bytes, runner ? segment_workspace_bytes(runner) : 0);
    }
    pipelined->program.activation_bytes = round_up(bytes, BUFFER_ALIGNMENT) + pipelined->carried.bytes;
    list_tasks(pipelined, arena);
    return &pipelined->program;
}

static void connect_handovers(Pipelined *pipelined, Transport *transport, Arena *arena) {
    const Pipeline *pipeline = pipelined->pipeline;
    const int count = pipeline->handovers.count * pipeline->microbatches;
    Arena scratch = {0};
    ExchangeSpec *specs = ARENA_ARRAY(&scratch, ExchangeSpec, count);
    for (int index = 0; index < count; index++) {
        const Handover *handover = &pipeline->handovers.items[index % pipeline->handovers.count];
        const int microbatch = index / pipeline->handovers.count;
        specs[index] =
            (ExchangeSpec){.from = handover->source->layout,
                           .to = handover->target->layout,
                           .source = carried_block(&pipelined->carried, handover->source, microbatch),
                           .target = carried_block(&pipelined->carried, handover->target, microbatch),
                           .microbatches = pipeline->microbatches,
                           .microbatch = microbatch};
    }
    pipelined->handovers = exchanges_create(transport, specs, count, arena);
    arena_release(&scratch);
}

Executor *pipelined_create(const ExecutorSpec *spec, Arena *arena, Error *error) {
    Pipelined *pipelined = (Pipelined *)spec->program;
    const int after = pipeline_after(pipelined->pipeline);
    ExecutorSpec shared = *spec;
    shared.workspace = spec->workspace ? spec->workspace : workspace_create(&spec->program, 1, arena, error);
    if (!transport_agree(spec->transport, error)) {
        return NULL;
    }
    pipelined->carried.memory =
        shared.workspace->memory + pipelined->program.activation_bytes - pipelined->carried.bytes;
    Executor *whole = ARENA_NEW(arena, Executor);
    *whole = (Executor){.program = spec->program, .transport = spec->transport, .pipelined = pipelined};
    for (int segment = 0; segment <= after; segment++) {
        if (pipelined->segments[segment] &&
            !segment_bind(pipelined->segments[segment], &shared, whole, arena, error)) {
            return NULL;
        }
    }
    connect_handovers(pipelined, spec->transport, arena);
    whole->outputs = segment_turn_to(pipelined->segments[after], 0)->outputs;
    return whole;
}

/* `times` is where the part's own go, and moves on past them. */
static bool run_part(const Executor *whole, int segment, int microbatch, TaskTime **times, Error *error) {
    const Pipelined *pipelined = whole->pipelined;
    if (!pipelined->segments[segment]) {
        return true;
    }
    Executor *part = segment_turn_to(pipelined->segments[segment], microbatch);
    part->times = *times;
    part->moves_under_way = /* So that it keeps the handovers going. */
        segment < pipelined->pipeline->looped_count && pipelined->pipeline->handovers.count > 0;
    const bool clean = executor_run(part, error);
    for (int task = 0; *times && task < part->program->tasks.count; task++) {
        (*times)++->start += part->started - whole->started;
    }
    return clean;
}

bool pipelined_run(Executor *whole, Error *error) {
    const Pipelined *pipelined = whole->pipelined;
    const Pipeline *pipeline = pipelined->pipeline;
    TaskTime *times = whole->times;
    whole->started = omp_get_wtime();
    for (int number = 0; number < pipeline->carried.count; number++) {
        if (pipeline->carried.items[number]->accumulates) {
            const Tensor block = carried_block(&pipelined->carried, pipeline->carried.items[number], 0);
            reduction_fill_identity(pipeline->carried.items[number]->reduction, &block);
        }
    }
    bool clean = run_part(whole, pipeline_before(pipeline), 0, &times, error);
    for (int place = 0; place < pipelined->timeline->count; place++) {
        const Action *action = &pipelined->timeline->items[place];
        if (action->kind == ACTION_RUN) {
            clean &= run_part(whole, action->index, action->microbatch, &times, error);
        } else {
            (action->kind == ACTION_BEGIN ? exchange_begin : exchange_end)(
                pipelined->handovers[action->microbatch * pipeline->handovers.count + action->index]);
        }
    }
    return run_part(whole, pipeline_after(pipeline), 0, &times, error) && clean;
}
