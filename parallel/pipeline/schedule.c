/* Plays a step with the predicted times, and keeps the order that results.
 *
 * A stage takes what it can start soonest, and among equals a forward pass, then an input gradient, then a
 * weight gradient. Chunk c of n may be n - c micro-batches ahead of its backward pass, which is 1F1B, and n
 * ahead of its weight gradients, which so fill the bubble without taking more memory than the first chunk
 * does anyway. Where they are put off, memory is not short, and one more micro-batch fills the wait for the
 * first gradient to come back. A chunk without a backward pass is held back by the next chunk instead. Every
 * stage acts in the order of one clock, and waits only for what is earlier on it, so no stage waits for ever.
 */
#include "parallel/pipeline/pipeline.h"

#include <math.h>
#include <stdlib.h>

enum { SENDS_UNDER_WAY = 2 };
static const double SHORTEST = 1e-7; /* Seconds, so that whatever follows an action is strictly later. */

typedef struct {
    Pipeline *pipeline;
    Arena *arena;
    int *done;        /* By segment: how many micro-batches. */
    double *finishes; /* By segment * microbatches + micro-batch. */
    double *free;     /* By stage. */
} Clock;

static int source_segment(const Pipeline *pipeline, const Carried *carried) {
    return carried->maker == NO_SEGMENT
               ? source_segment(pipeline, pipeline->handovers.items[carried->handover].source)
               : carried->maker;
}

/* When a micro-batch's value is there, or infinity if its maker has not been given its time yet. */
static double ready_time(const Clock *clock, const Carried *carried, int microbatch) {
    const Pipeline *pipeline = clock->pipeline;
    if (carried->maker == NO_SEGMENT) {
        const Handover *handover = &pipeline->handovers.items[carried->handover];
        return ready_time(clock, handover->source, microbatch) + handover->seconds + SHORTEST;
    }
    if (carried->maker >= pipeline->looped_count) {
        return 0;
    }
    return clock->done[carried->maker] > microbatch
               ? clock->finishes[carried->maker * pipeline->microbatches + microbatch]
               : INFINITY;
}

static bool is_admitted(const Clock *clock, int segment) {
    const Pipeline *pipeline = clock->pipeline;
    const int chunk = segment / PASS_COUNT;
    const int spare = pipeline->defers_weights && chunk + 1 < pipeline->chunk_count;
    for (int pass = PASS_INPUT_GRADIENT; pass < PASS_COUNT && segment % PASS_COUNT == PASS_FORWARD; pass++) {
        const int ahead = pipeline->chunk_count + spare - (pass == PASS_INPUT_GRADIENT ? chunk : 0);
        if (pipeline->segments[segment + pass].sharded &&
            clock->done[segment] - clock->done[segment + pass] >= ahead) {
            return false;
        }
    }
    const int next = segment + PASS_COUNT;
    return segment % PASS_COUNT != PASS_FORWARD || next >= pipeline->looped_count ||
           !pipeline->segments[next].sharded ||
           clock->done[segment] - clock->done[next] <= pipeline->chunk_count;
}

static double start_time(const Clock *clock, int segment) {
    const Segment *about = &clock->pipeline->segments[segment];
    if (!about->sharded || clock->done[segment] == clock->pipeline->microbatches ||
        !is_admitted(clock, segment)) {
        return INFINITY;
    }
    double start = clock->free[pipeline_stage_of_segment(clock->pipeline, segment)];
    for (int index = 0; index < about->takes.count && isfinite(start); index++) {
        start = fmax(start, ready_time(clock, about->takes.items[index], clock->done[segment]));
    }
    return start;
}

static bool take_next(Clock *clock) {
    Pipeline *pipeline = clock->pipeline;
    Action best = {.kind = ACTION_RUN, .start = INFINITY};
    for (int choice = 0; choice < pipeline->looped_count; choice++) {
        const int segment = (pipeline->chunk_count - 1 - choice % pipeline->chunk_count) * PASS_COUNT +
                            choice / pipeline->chunk_count;
        const double start = start_time(clock, segment);
        if (start < best.start) {
            best = (Action){
                .kind = ACTION_RUN, .index = segment, .microbatch = clock->done[segment], .start = start};
        }
    }
    if (isinf(best.start)) {
        return false;
    }
    const int stage = pipeline_stage_of_segment(pipeline, best.index);
    clock->free[stage] = best.start + pipeline->segments[best.index].seconds + SHORTEST;
    clock->finishes[best.index * pipeline->microbatches + clock->done[best.index]++] = clock->free[stage];
    pipeline->loop_seconds = fmax(pipeline->loop_seconds, clock->free[stage]);
    LIST_PUSH(clock->arena, &pipeline->timelines[stage], best);
    return true;
}

static double run_time(const Clock *clock, int segment, int microbatch) {
    const Pipeline *pipeline = clock->pipeline;
    return clock->finishes[segment * pipeline->microbatches + microbatch] -
           pipeline->segments[segment].seconds - SHORTEST;
}

/* By handover and micro-batch: 1 + the segment that first takes its target, or 0 if none does before it is
 * passed on. */
static int *first_takers(const Clock *clock, Arena *scratch) {
    const Pipeline *pipeline = clock->pipeline;
    int *takers = ARENA_ARRAY(scratch, int, pipeline->handovers.count * pipeline->microbatches);
    for (int segment = 0; segment < pipeline->looped_count; segment++) {
        for (int index = 0; index < pipeline->segments[segment].takes.count; index++) {
            const Carried *carried = pipeline->segments[segment].takes.items[index];
            for (int microbatch = 0; carried->maker == NO_SEGMENT && microbatch < pipeline->microbatches;
                 microbatch++) {
                int *taker = &takers[carried->handover * pipeline->microbatches + microbatch];
                *taker =
                    *taker && run_time(clock, *taker - 1, microbatch) < run_time(clock, segment, microbatch)
                        ? *taker
                        : segment + 1;
            }
        }
    }
    for (int index = 0; index < pipeline->handovers.count; index++) {
        const Carried *source = pipeline->handovers.items[index].source;
        for (int microbatch = 0; source->maker == NO_SEGMENT && microbatch < pipeline->microbatches;
             microbatch++) {
            takers[source->handover * pipeline->microbatches + microbatch] = 0;
        }
    }
    return takers;
}

/* Both ends begin when the source is there. The receiver ends just before it takes the value, and the sender
 * when it is some micro-batches further. Within a stage it ends at once. */
static void add_handovers(Clock *clock, Arena *scratch) {
    Pipeline *pipeline = clock->pipeline;
    const int *takers = first_takers(clock, scratch);
    for (int index = 0; index < pipeline->handovers.count; index++) {
        const Handover *handover = &pipeline->handovers.items[index];
        Timeline *sender = &pipeline->timelines[pipeline_stage_of_layout(pipeline, handover->source->layout)];
        Timeline *receiver =
            &pipeline->timelines[pipeline_stage_of_layout(pipeline, handover->target->layout)];
        const int maker = source_segment(pipeline, handover->source);
        for (int microbatch = 0; microbatch < pipeline->microbatches; microbatch++) {
            const int taker = takers[index * pipeline->microbatches + microbatch] - 1;
            const bool reused =
                maker < pipeline->looped_count && microbatch + SENDS_UNDER_WAY < pipeline->microbatches;
            Action action = {.kind = ACTION_BEGIN,
                             .index = index,
                             .microbatch = microbatch,
                             .start = ready_time(clock, handover->source, microbatch) - SHORTEST / 2};
            LIST_PUSH(clock->arena, sender, action);
            action.kind = sender == receiver ? ACTION_END : ACTION_BEGIN;
            LIST_PUSH(clock->arena, receiver, action);
            if (sender == receiver) {
                continue;
            }
            action.kind = ACTION_END;
            action.start = (taker >= 0 ? run_time(clock, taker, microbatch)
                                       : ready_time(clock, handover->target, microbatch) - SHORTEST / 2) -
                           SHORTEST / 4;
            LIST_PUSH(clock->arena, receiver, action);
            action.start = reused ? run_time(clock, maker, microbatch + SENDS_UNDER_WAY) - SHORTEST / 4
                                  : pipeline->loop_seconds;
            LIST_PUSH(clock->arena, sender, action);
        }
    }
}

static int compare_actions(const void *a, const void *b) {
    const Action *x = a;
    const Action *y = b;
    if (x->start != y->start) {
        return x->start < y->start ? -1 : 1;
    }
    return x->kind != y->kind               ? (int)x->kind - (int)y->kind
           : x->microbatch != y->microbatch ? x->microbatch - y->microbatch
                                            : x->index - y->index;
}

/* Notes that an action at this place in its timeline touches a micro-batch's value. */
static void touch(Interval *lives, const Pipeline *pipeline, const Carried *carried, int microbatch,
                  int place) {
    Interval *life = &lives[carried->number * pipeline->microbatches + microbatch];
    *life = (Interval){life->end ? life->start : place, place + 1};
}

static void trace_lives(const Pipeline *pipeline, int stage, Interval *lives) {
    for (int place = 0; place < pipeline->timelines[stage].count; place++) {
        const Action *action = &pipeline->timelines[stage].items[place];
        if (action->kind != ACTION_RUN) {
            const Handover *handover = &pipeline->handovers.items[action->index];
            touch(lives, pipeline,
                  pipeline_stage_of_layout(pipeline, handover->source->layout) == stage ? handover->source
                                                                                        : handover->target,
                  action->microbatch, place);
            continue;
        }
        const Graph *graph = pipeline->segments[action->index].sharded->graph;
        for (int index = 0; index < graph->variables.count; index++) {
            const Carried *carried = carried_of(graph->variables.items[index]->variable);
            if (carried) {
                touch(lives, pipeline, carried, action->microbatch, place);
            }
        }
    }
}

static void count_slots(const Pipeline *pipeline, Arena *scratch) {
    Interval *lives =
        ARENA_ARRAY(scratch, Interval, (int64_t)pipeline->carried.count * pipeline->microbatches);
    for (int stage = 0; stage < pipeline->stages.count; stage++) {
        trace_lives(pipeline, stage, lives);
    }
    for (int number = 0; number < pipeline->carried.count; number++) {
        Carried *carried = pipeline->carried.items[number];
        const Interval *own = &lives[number * pipeline->microbatches];
        for (int microbatch = 0; carried->looped && microbatch + carried->slots < pipeline->microbatches;
             microbatch++) {
            while (microbatch + carried->slots < pipeline->microbatches &&
                   own[microbatch + carried->slots].start < own[microbatch].end) {
                carried->slots++;
            }
        }
    }
}

bool pipeline_schedule(Pipeline *pipeline, Arena *arena, Error *error) {
    Arena scratch = {0};
    Clock clock = {.pipeline = pipeline,
                   .arena = arena,
                   .done = ARENA_ARRAY(&scratch, int, pipeline->looped_count),
                   .finishes = ARENA_ARRAY(&scratch, double, pipeline->looped_count * pipeline->microbatches),
                   .free = ARENA_ARRAY(&scratch, double, pipeline->stages.count)};
    pipeline->timelines = ARENA_ARRAY(arena, Timeline, pipeline->stages.count);
    while (take_next(&clock)) {
    }
    bool complete = true;
    for (int segment = 0; segment < pipeline->looped_count; segment++) {
        complete &= !pipeline->segments[segment].sharded || clock.done[segment] == pipeline->microbatches;
    }
    if (complete) {
        add_handovers(&clock, &scratch);
        for (Timeline *timeline = pipeline->timelines;
             timeline < pipeline->timelines + pipeline->stages.count; timeline++) {
            if (timeline->count) {
                qsort(timeline->items, timeline->count, sizeof(Action), compare_actions);
            }
        }
        count_slots(pipeline, &scratch);
    }
    arena_release(&scratch);
    return complete ||
           REFUSE(error,
                  "the stages wait for one another within one micro-batch, so they cannot form a pipeline");
}
