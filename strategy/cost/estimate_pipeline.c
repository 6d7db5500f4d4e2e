/* A pipelined step's estimate, from the programs of each stage's last rank in the last micro-batch. */
#include "core/integer.h"
#include "parallel/pipeline/microbatch.h"
#include "strategy/cost/cost.h"
#include "strategy/cost/estimate.h"

#include <math.h>

enum {
    MOST_UPDATES_LOOKED_AT = 4, /* Stages whose programs before and after the loop are made. */
    NODES_PER_TURN = 3,    /* A micro-batch's inputs, routes and actions take as much as this many nodes, */
    LISTED_PER_NODE = 256, /* and this many of its tasks, in the step's list, as much as one. */
};

typedef struct {
    ProgramMemory memory;
    double compute_seconds;
} Tally;

static void add_program(Tally *tally, const Estimate *part, int variants, int times) {
    tally->memory.inputs += part->memory.inputs * variants;
    tally->memory.activations = larger(tally->memory.activations, part->memory.activations);
    tally->memory.scratch = larger(tally->memory.scratch, part->memory.scratch);
    tally->compute_seconds += part->compute_seconds * times;
}

static void add_kept(const Pipeline *pipeline, Tally *tallies) {
    const Graph *graph = pipeline->lasting->graph;
    for (int index = 0; index < graph->variables.count; index++) {
        const Value *value = graph->variables.items[index];
        const Layout *layout = sharded_layout(pipeline->lasting, value);
        ProgramMemory *memory = &tallies[stage_of_rank(&pipeline->stages, layout->ranks.first)].memory;
        *(value->variable->role == ROLE_OPTIMIZER ? &memory->optimizer : &memory->parameters) +=
            layout_largest_bytes(layout, value);
    }
    for (int number = 0; number < pipeline->carried.count; number++) {
        const Carried *carried = pipeline->carried.items[number];
        tallies[pipeline_stage_of_layout(pipeline, carried->layout)].memory.activations +=
            carried->slots * layout_largest_bytes(carried->layout, carried->value);
    }
}

/* The inputs that each micro-batch has of its own. */
static int64_t fed_bytes(const Sharded *sharded) {
    int64_t bytes = 0;
    for (int index = 0; index < sharded->graph->variables.count; index++) {
        const Value *value = sharded->graph->variables.items[index];
        const Layout *layout = sharded_layout(sharded, value);
        if (value->variable->role == ROLE_INPUT && layout_has_microbatch(layout, sharded->microbatches)) {
            bytes += layout_largest_bytes(layout, value);
        }
    }
    return bytes;
}

static void time_loop(Pipeline *pipeline, const Cluster *cluster, Tally *tallies) {
    for (int index = 0; index < pipeline->looped_count; index++) {
        Segment *segment = &pipeline->segments[index];
        const int stage = pipeline_stage_of_segment(pipeline, index);
        if (segment->sharded) {
            const int last = (stage_last_rank(&pipeline->stages, stage) + 1) * pipeline->microbatches - 1;
            const Estimate part = estimate_rank(segment->sharded, cluster, last);
            segment->seconds = estimate_seconds(&part);
            add_program(&tallies[stage], &part, pipeline->variant_count, pipeline->microbatches);
            tallies[stage].memory.inputs +=
                fed_bytes(segment->sharded) * (pipeline->microbatches - pipeline->variant_count);
        }
    }
    const Cluster virtual = cluster_for_microbatches(cluster, pipeline->microbatches);
    for (int index = 0; index < pipeline->handovers.count; index++) {
        Handover *handover = &pipeline->handovers.items[index];
        const MoveCost cost = cost_of_move_step(&virtual, handover->source->layout, handover->target->layout,
                                                dtype_size(handover->target->value->dtype));
        handover->seconds =
            (cost.busy + cost.network) / (handover->target->looped ? 1 : pipeline->microbatches);
    }
}

/* The seconds of the segment before or after the loop. Stages that are not looked at count as the first. */
static double time_outside(const Pipeline *pipeline, int segment, const Cluster *cluster, Tally *tallies) {
    const Sharded *sharded = pipeline->segments[segment].sharded;
    const int stride = (int)ceil_divide(pipeline->stages.count - 1, MOST_UPDATES_LOOKED_AT - 1);
    Estimate first = {0};
    double seconds = 0;
    for (int stage = 0; sharded && stage < pipeline->stages.count; stage++) {
        const bool looked_at = stage == 0 || stage == pipeline->stages.count - 1 || stage % stride == 0;
        const Estimate part =
            looked_at ? estimate_rank(sharded, cluster, stage_last_rank(&pipeline->stages, stage)) : first;
        first = stage ? first : part;
        add_program(&tallies[stage], &part, 1, 1);
        seconds = fmax(seconds, estimate_seconds(&part));
    }
    return seconds;
}

/* How many nodes of a plain step take as much memory as the plan and a rank's programs do. A segment's graph
 * takes about a third of what its nodes would, and each further program of it the other two thirds. */
static int64_t plan_nodes(const Pipeline *pipeline) {
    int64_t looped = 0;
    for (int index = 0; index < pipeline->looped_count; index++) {
        const Sharded *sharded = pipeline->segments[index].sharded;
        looped += sharded ? sharded->graph->nodes.count : 0;
    }
    const int64_t own = looped / pipeline->stages.count;
    const int64_t turn = pipeline->handovers.count / 2 + NODES_PER_TURN + own / LISTED_PER_NODE;
    return pipeline->whole->graph->nodes.count + (looped + 2 * own * (pipeline->variant_count - 1)) / 3 +
           turn * pipeline->microbatches;
}

bool estimate_pipeline(Pipeline *pipeline, const Cluster *cluster, Estimate *estimate, Arena *arena,
                       Error *error) {
    Tally *tallies = ARENA_ARRAY(arena, Tally, pipeline->stages.count);
    Cluster bare = *cluster;
    bare.residents = (Residents){0}; /* They count once, not for each program. */
    time_loop(pipeline, &bare, tallies);
    if (!pipeline_schedule(pipeline, arena, error)) {
        return false;
    }
    const double outside = time_outside(pipeline, pipeline_before(pipeline), &bare, tallies) +
                           time_outside(pipeline, pipeline_after(pipeline), &bare, tallies);
    add_kept(pipeline, tallies);
    StageEstimate *stages = ARENA_ARRAY(arena, StageEstimate, pipeline->stages.count);
    for (int index = 0; index < pipeline->looped_count; index++) {
        const Segment *segment = &pipeline->segments[index];
        stages[pipeline_stage_of_segment(pipeline, index)].seconds +=
            segment->seconds * pipeline->microbatches;
    }
    *estimate = (Estimate){0};
    double busiest = 0;
    for (int stage = 0; stage < pipeline->stages.count; stage++) {
        Estimate own = estimate_of_memory(cluster, &tallies[stage].memory, plan_nodes(pipeline));
        own.rank = stage_last_rank(&pipeline->stages, stage);
        own.compute_seconds = estimate->compute_seconds;
        stages[stage].peak_bytes = own.peak_bytes;
        *estimate = own.peak_bytes > estimate->peak_bytes ? own : *estimate;
        estimate->compute_seconds = fmax(estimate->compute_seconds, tallies[stage].compute_seconds);
        busiest = fmax(busiest, stages[stage].seconds);
    }
    estimate->stages = stages;
    estimate->bubble_seconds = fmax(pipeline->loop_seconds - busiest, 0);
    estimate->communication_seconds = fmax(busiest + outside - estimate->compute_seconds, 0);
    return true;
}
