#include "parallel/pipeline/pipeline.h"

typedef struct {
    const Pipeline *pipeline;
    int *places;    /* By stage: its next action. */
    int **contents; /* By carried number and slot: 1 + the micro-batch that it holds whole. */
    int *turns; /* By (handover * microbatches + micro-batch) * 2 + receiving: 1 + its turn on the channel. */
    int *counts; /* By (sender * stages + receiver) * 2 + receiving: the turns so far. */
    const char *fault;
} Play;

static int *content(const Play *play, const Carried *carried, int microbatch) {
    return &play->contents[carried->number][microbatch % carried->slots];
}

static void expect(Play *play, const Carried *carried, int microbatch) {
    if (carried->looped && *content(play, carried, microbatch) != microbatch + 1) {
        play->fault = "a value is read before it is there, or after it was overwritten";
    }
}

static void run(Play *play, const Action *action) {
    const Segment *segment = &play->pipeline->segments[action->index];
    const Graph *graph = segment->sharded->graph;
    for (int index = 0; index < graph->updates.count; index++) {
        *content(play, carried_of(graph->updates.items[index].variable->variable), action->microbatch) =
            action->microbatch + 1;
    }
    for (int index = 0; index < segment->takes.count; index++) {
        expect(play, segment->takes.items[index], action->microbatch);
    }
}

/* False if the action has to wait. An end waits until both sides have begun, and channels keep their order.
 */
static bool hand_over(Play *play, int stage, const Action *action) {
    const Pipeline *pipeline = play->pipeline;
    const Handover *handover = &pipeline->handovers.items[action->index];
    const int sender = pipeline_stage_of_layout(pipeline, handover->source->layout);
    const int receiver = pipeline_stage_of_layout(pipeline, handover->target->layout);
    if (sender == receiver) {
        expect(play, handover->source, action->microbatch);
        return true;
    }
    const bool receiving = stage == receiver;
    int *turns = &play->turns[(action->index * pipeline->microbatches + action->microbatch) * 2];
    if (action->kind == ACTION_BEGIN) {
        turns[receiving] = ++play->counts[(sender * pipeline->stages.count + receiver) * 2 + receiving];
    } else if (!turns[0] || !turns[1]) {
        return false;
    } else if (turns[0] != turns[1]) {
        play->fault = "two stages differ on the order of their handovers";
    }
    if (receiving) {
        *content(play, handover->target, action->microbatch) =
            action->kind == ACTION_END ? action->microbatch + 1 : 0;
    } else {
        expect(play, handover->source, action->microbatch);
    }
    return true;
}

static bool advance(Play *play, int stage) {
    const Timeline *timeline = &play->pipeline->timelines[stage];
    const int first = play->places[stage];
    for (int *place = &play->places[stage]; *place < timeline->count; ++*place) {
        const Action *action = &timeline->items[*place];
        if (action->kind == ACTION_RUN) {
            run(play, action);
        } else if (!hand_over(play, stage, action)) {
            break;
        }
    }
    return play->places[stage] > first;
}

bool pipeline_verify(const Pipeline *pipeline, Error *error) {
    Arena scratch = {0};
    Play play = {.pipeline = pipeline,
                 .places = ARENA_ARRAY(&scratch, int, pipeline->stages.count),
                 .contents = ARENA_ARRAY(&scratch, int *, pipeline->carried.count),
                 .turns = ARENA_ARRAY(&scratch, int, 2 * pipeline->handovers.count * pipeline->microbatches),
                 .counts = ARENA_ARRAY(&scratch, int, 2 * pipeline->stages.count * pipeline->stages.count)};
    for (int number = 0; number < pipeline->carried.count; number++) {
        play.contents[number] = ARENA_ARRAY(&scratch, int, pipeline->carried.items[number]->slots);
    }
    for (bool moving = true; moving;) {
        moving = false;
        for (int stage = 0; stage < pipeline->stages.count; stage++) {
            moving |= advance(&play, stage);
        }
    }
    for (int stage = 0; stage < pipeline->stages.count && !play.fault; stage++) {
        play.fault = play.places[stage] < pipeline->timelines[stage].count
                         ? "the stages would wait for one another for ever"
                         : NULL;
    }
    arena_release(&scratch);
    return !play.fault || FAIL(error, "the plan is unsound: %s", play.fault);
}
