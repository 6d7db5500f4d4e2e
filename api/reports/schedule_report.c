#include "api/reports/schedule_report.h"

#include "parallel/verify.h"
#include "strategy/strategy.h"

/* The last chunk's backward pass follows its forward pass at once, in one segment. */
static const char *pass_name(const Pipeline *pipeline, int segment) {
    static const char *const PASSES[] = {[PASS_FORWARD] = "forward",
                                         [PASS_INPUT_GRADIENT] = "backward",
                                         [PASS_WEIGHT_GRADIENT] = "weight gradient"};
    const Graph *graph = pipeline->segments[segment].sharded->graph;
    for (int id = graph->nodes.count - 1; segment == pipeline->looped_count - PASS_COUNT && id >= 0; id--) {
        if (graph->nodes.items[id]->phase == PHASE_BACKWARD) {
            return "forward and backward";
        }
    }
    return PASSES[segment % PASS_COUNT];
}

/* One graph's programs for two of the ranks from `first` to `last`, of which the shown one is listed. They
 * are for the last micro-batch, which is the largest. */
typedef struct {
    const Sharded *sharded;
    const char *name;
    int first;
    int last;
} Listing;

static void list_tasks(const Plan *plan, const Listing *listing, const Program *program, json_t *list,
                       Arena *arena) {
    const double *seconds = estimate_tasks(program, &plan->cluster, arena);
    const int64_t *live = program_live_bytes(program, arena);
    for (int task = 0; task < program_task_count(program); task++) {
        const TaskSummary summary = program_task_summary(program, task);
        json_array_append_new(
            list, json_pack("{ss* ss ss si sf sI sf ss sI}", "segment", listing->name, "kernel",
                            summary.kernel, "name", summary.name, "slices", summary.slices, "flops",
                            summary.flops, "bytes", (json_int_t)summary.bytes, "seconds", seconds[task],
                            "phase", phase_name(summary.node->phase), "live_bytes", (json_int_t)live[task]));
    }
}

static bool verify_and_list(const Plan *plan, const Listing *listing, int rank, json_t *list, Error *error) {
    const bool shown = rank >= listing->first && rank <= listing->last;
    const int ranks[] = {shown ? rank : listing->first,
                         rank == listing->last ? listing->first : listing->last};
    const Program *programs[2];
    Arena scratch = {0};
    for (int index = 0; index < COUNT_OF(ranks); index++) {
        programs[index] =
            program_create(listing->sharded, (ranks[index] + 1) * listing->sharded->microbatches - 1,
                           plan->cluster.threads, &scratch);
    }
    const bool sound = programs_verify(programs[0], programs[1], error);
    if (shown) {
        list_tasks(plan, listing, programs[0], list, &scratch);
    }
    arena_release(&scratch);
    return sound;
}

static Listing segment_listing(const Plan *plan, int segment, Arena *arena) {
    const Pipeline *pipeline = plan->pipeline;
    Listing listing = {.sharded = pipeline->segments[segment].sharded,
                       .name = segment == pipeline_before(pipeline) ? "before" : "after",
                       .last = plan->cluster.ranks - 1};
    if (segment < pipeline->looped_count && listing.sharded) {
        const int stage = pipeline_stage_of_segment(pipeline, segment);
        listing.name = arena_format(arena, "%s %d", pass_name(pipeline, segment), segment / PASS_COUNT);
        listing.first = stage_ranks(&pipeline->stages, stage).first;
        listing.last = stage_last_rank(&pipeline->stages, stage);
    }
    return listing;
}

json_t *verified_programs_json(const Plan *plan, int rank, Error *error) {
    const Pipeline *pipeline = plan->pipeline;
    json_t *list = json_array();
    Arena scratch = {0};
    bool sound =
        pipeline
            ? pipeline_verify(pipeline, error)
            : verify_and_list(plan, &(Listing){.sharded = plan->sharded, .last = plan->cluster.ranks - 1},
                              rank, list, error);
    for (int turn = 0; pipeline && sound && turn <= pipeline_after(pipeline); turn++) {
        const int segment = turn == 0                          ? pipeline_before(pipeline)
                            : turn == pipeline_after(pipeline) ? turn
                                                               : turn - 1;
        const Listing listing = segment_listing(plan, segment, &scratch);
        sound = !listing.sharded || verify_and_list(plan, &listing, rank, list, error);
    }
    arena_release(&scratch);
    if (!sound) {
        json_decref(list);
    }
    return sound ? list : NULL;
}

/* What a run of a segment adds to the values that its stage keeps for one micro-batch, and then takes away.
 */
typedef struct {
    int64_t made;
    int64_t freed;
} Turnover;

static int64_t carried_bytes(const Carried *carried) {
    return layout_largest_bytes(carried->layout, carried->value);
}

/* Fills in the stage's segments, and returns the bytes that it keeps throughout the loop. */
static int64_t count_turnover(const Pipeline *pipeline, int stage, Turnover *turnovers, Arena *arena) {
    Turnover **first = ARENA_ARRAY(arena, Turnover *, pipeline->carried.count);
    Turnover **last = ARENA_ARRAY(arena, Turnover *, pipeline->carried.count);
    for (int place = 0; place < pipeline->timelines[stage].count; place++) {
        const Action *action = &pipeline->timelines[stage].items[place];
        const Segment *segment = action->kind == ACTION_RUN ? &pipeline->segments[action->index] : NULL;
        for (int index = 0; segment && action->microbatch == 0 && index < segment->takes.count; index++) {
            const int number = segment->takes.items[index]->number;
            last[number] = &turnovers[action->index];
            first[number] = first[number] ? first[number] : last[number];
        }
    }
    int64_t steady = 0;
    for (int number = 0; number < pipeline->carried.count; number++) {
        const Carried *carried = pipeline->carried.items[number];
        if (!carried->looped) {
            steady +=
                pipeline_stage_of_layout(pipeline, carried->layout) == stage ? carried_bytes(carried) : 0;
        } else if (last[number]) {
            (carried->maker == NO_SEGMENT ? first[number] : &turnovers[carried->maker])->made +=
                carried_bytes(carried);
            last[number]->freed += carried_bytes(carried);
        }
    }
    return steady;
}

static json_t *timeline_json(const Pipeline *pipeline, int stage) {
    Arena scratch = {0};
    Turnover *turnovers = ARENA_ARRAY(&scratch, Turnover, pipeline_after(pipeline) + 1);
    int64_t left = count_turnover(pipeline, stage, turnovers, &scratch);
    json_t *list = json_array();
    for (int place = 0; place < pipeline->timelines[stage].count; place++) {
        const Action *action = &pipeline->timelines[stage].items[place];
        if (action->kind == ACTION_RUN) {
            const int64_t held = left + turnovers[action->index].made;
            left = held - turnovers[action->index].freed;
            json_array_append_new(
                list, json_pack("{ss si si sf sf sI sI}", "pass", pass_name(pipeline, action->index), "chunk",
                                action->index / PASS_COUNT, "microbatch", action->microbatch, "start",
                                action->start, "seconds", pipeline->segments[action->index].seconds,
                                "held_bytes", (json_int_t)held, "left_bytes", (json_int_t)left));
        }
    }
    arena_release(&scratch);
    return list;
}

json_t *pipeline_json(const Plan *plan) {
    const Staging *staging = &plan->strategy->staging;
    const Stages *stages = &plan->strategy->stages;
    if (stages->count == 1 && !plan->pipeline) {
        return NULL;
    }
    json_t *list = json_array();
    for (int stage = 0; stage < stages->count; stage++) {
        const StageEstimate *estimate = &plan->estimate.stages[stage];
        json_array_append_new(list, json_pack("{si s[ii] sf sI so*}", "stage", stage, "ranks",
                                              stage_ranks(stages, stage).first,
                                              stage_last_rank(stages, stage), "seconds", estimate->seconds,
                                              "peak_bytes", (json_int_t)estimate->peak_bytes, "timeline",
                                              plan->pipeline ? timeline_json(plan->pipeline, stage) : NULL));
    }
    return json_pack("{si si so}", "microbatches", staging->microbatches, "interleave", staging->interleave,
                     "stages", list);
}
