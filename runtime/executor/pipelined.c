#include "runtime/executor/pipelined.h"

#include "core/integer.h"
#include "ops/primitives/elementwise/elementwise.h"
#include "runtime/executor/pages.h"
#include "runtime/executor/state.h"

#include <omp.h>

struct Pipelined {
    const Pipeline *pipeline;
    const Timeline *timeline;
    int rank;
    Executor **parts;     /* By part_number. NULL for a segment with nothing to do. */
    char ***carried;      /* By micro-batch and carried number. */
    Exchange **handovers; /* By micro-batch * handover count + handover. */
};

int pipelined_program_count(const Pipeline *pipeline) {
    return pipeline->looped_count * pipeline->microbatches + 2;
}

static int part_number(const Pipeline *pipeline, int segment, int microbatch) {
    return segment < pipeline->looped_count ? segment * pipeline->microbatches + microbatch
                                            : segment + pipeline->looped_count * (pipeline->microbatches - 1);
}

static int runs_of(const Pipeline *pipeline, int segment) {
    return segment < pipeline->looped_count ? pipeline->microbatches : 1;
}

/* Another stage's segment is there only to take part in setting up, for which one program serves. */
void pipelined_programs(const Pipeline *pipeline, int rank, int threads, const Program **programs,
                        Arena *arena) {
    for (int segment = 0; segment <= pipeline_after(pipeline); segment++) {
        const Sharded *sharded = pipeline->segments[segment].sharded;
        const bool own =
            pipeline_stage_of_segment(pipeline, segment) == stage_of_rank(&pipeline->stages, rank);
        const Program **runs = &programs[part_number(pipeline, segment, 0)];
        for (int microbatch = 0; sharded && microbatch < runs_of(pipeline, segment); microbatch++) {
            runs[microbatch] =
                own || microbatch == 0
                    ? program_create(sharded, rank * sharded->microbatches + microbatch, threads, arena)
                    : runs[0];
        }
    }
}

static Tensor carried_block(const Pipelined *pipelined, const Carried *carried, int microbatch) {
    const int rank = pipelined->rank * pipelined->pipeline->microbatches + microbatch;
    const Shape shape =
        layout_includes(carried->layout, rank) ? layout_block_shape(carried->layout, rank) : SHAPE(0);
    return tensor_dense(pipelined->carried[microbatch][carried->number], carried->value->dtype, shape);
}

/* All in one piece of memory, so that small values do not each take pages of their own. */
static bool allocate_carried(Pipelined *pipelined, Arena *arena, Error *error) {
    const Pipeline *pipeline = pipelined->pipeline;
    int64_t *starts = ARENA_ARRAY(arena, int64_t, pipeline->carried.count + 1);
    for (int number = 0; number < pipeline->carried.count; number++) {
        const Carried *carried = pipeline->carried.items[number];
        const bool held = layout_includes(carried->layout, pipelined->rank * pipeline->microbatches);
        const int64_t bytes = layout_largest_bytes(carried->layout, carried->value);
        starts[number + 1] = starts[number] + held * carried->slots * round_up(bytes, BUFFER_ALIGNMENT);
    }
    char *memory = pages_allocate(arena, starts[pipeline->carried.count], error);
    pipelined->carried = ARENA_ARRAY(arena, char **, pipeline->microbatches);
    for (int microbatch = 0; memory && microbatch < pipeline->microbatches; microbatch++) {
        pipelined->carried[microbatch] = ARENA_ARRAY(arena, char *, pipeline->carried.count);
        for (int number = 0; number < pipeline->carried.count; number++) {
            const int slots = pipeline->carried.items[number]->slots;
            pipelined->carried[microbatch][number] =
                memory + starts[number] +
                (starts[number + 1] - starts[number]) / slots * (microbatch % slots);
        }
    }
    return memory != NULL;
}

static void connect_handovers(Pipelined *pipelined, Transport *transport, Arena *arena) {
    const Pipeline *pipeline = pipelined->pipeline;
    const int count = pipeline->handovers.count * pipeline->microbatches;
    ExchangeSpec *specs = ARENA_ARRAY(arena, ExchangeSpec, count);
    for (int index = 0; index < count; index++) {
        const Handover *handover = &pipeline->handovers.items[index % pipeline->handovers.count];
        const int microbatch = index / pipeline->handovers.count;
        specs[index] = (ExchangeSpec){.from = handover->source->layout,
                                      .to = handover->target->layout,
                                      .source = carried_block(pipelined, handover->source, microbatch),
                                      .target = carried_block(pipelined, handover->target, microbatch),
                                      .microbatches = pipeline->microbatches,
                                      .microbatch = microbatch};
    }
    pipelined->handovers = exchanges_create(transport, specs, count, arena);
}

/* The whole has its parts' inputs, and for reports their tasks, in the order in which they run. */
static void join(Executor *whole, Program *program, Executor *part, Arena *arena) {
    for (int index = 0; part && index < part->inputs.count; index++) {
        LIST_PUSH(arena, &whole->inputs, part->inputs.items[index]);
    }
    for (int index = 0; part && index < part->program->tasks.count; index++) {
        LIST_PUSH(arena, &program->tasks, part->program->tasks.items[index]);
    }
    if (part) {
        LIST_PUSH(arena, &program->parts, part->program);
    }
}

static Executor *join_parts(Pipelined *pipelined, Transport *transport, Arena *arena) {
    const Pipeline *pipeline = pipelined->pipeline;
    Executor *after = pipelined->parts[part_number(pipeline, pipeline_after(pipeline), 0)];
    Program *program = arena_copy(
        arena, &(Program){.sharded = after->program->sharded, .rank = pipelined->rank}, sizeof *program);
    Executor *whole = arena_copy(
        arena,
        &(Executor){
            .program = program, .transport = transport, .outputs = after->outputs, .pipelined = pipelined},
        sizeof *whole);
    join(whole, program, pipelined->parts[part_number(pipeline, pipeline_before(pipeline), 0)], arena);
    for (const Action *action = pipelined->timeline->items;
         action && action < pipelined->timeline->items + pipelined->timeline->count; action++) {
        if (action->kind == ACTION_RUN) {
            Executor *part = pipelined->parts[part_number(pipeline, action->index, action->microbatch)];
            part->moves_under_way = pipeline->handovers.count > 0; /* So that it keeps the handovers going. */
            join(whole, program, part, arena);
        }
    }
    join(whole, program, after, arena);
    return whole;
}

Executor *pipelined_create(const Pipeline *pipeline, const Program *const *programs, const ExecutorSpec *spec,
                           Arena *arena, Error *error) {
    const int rank = transport_rank(spec->transport);
    Pipelined *pipelined = ARENA_NEW(arena, Pipelined);
    *pipelined = (Pipelined){.pipeline = pipeline,
                             .timeline = &pipeline->timelines[stage_of_rank(&pipeline->stages, rank)],
                             .rank = rank,
                             .parts = ARENA_ARRAY(arena, Executor *, pipelined_program_count(pipeline))};
    allocate_carried(pipelined, arena, error);
    for (int segment = 0; segment <= pipeline_after(pipeline) && transport_agree(spec->transport, error);
         segment++) {
        for (int microbatch = 0; pipeline->segments[segment].sharded &&
                                 microbatch < runs_of(pipeline, segment) && !error_is_set(error);
             microbatch++) {
            ExecutorSpec part = *spec;
            part.program = programs[part_number(pipeline, segment, microbatch)];
            part.carried = pipelined->carried[microbatch];
            pipelined->parts[part_number(pipeline, segment, microbatch)] =
                executor_create(&part, arena, error);
        }
    }
    if (error_is_set(error)) {
        return NULL;
    }
    connect_handovers(pipelined, spec->transport, arena);
    return join_parts(pipelined, spec->transport, arena);
}

/* `times` is where the part's own go, and moves on past them. */
static bool run_part(const Executor *whole, int segment, int microbatch, TaskTime **times, Error *error) {
    Executor *part = whole->pipelined->parts[part_number(whole->pipelined->pipeline, segment, microbatch)];
    if (!part) {
        return true;
    }
    part->times = *times;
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
            const Tensor block = carried_block(pipelined, pipeline->carried.items[number], 0);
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
