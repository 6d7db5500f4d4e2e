/* A step with micro-batches: segments that run once for each, between one that runs before all and one after.
 *
 * The forward pass is divided into chunks, and chunk c runs on stage c modulo the number of stages. A segment
 * is a sharded graph of its own, for which a value from another segment is a variable: a carried one. Looped
 * segments are for virtual ranks, and the other two for real ones. */
#ifndef WEFT_PARALLEL_PIPELINE_PIPELINE_H
#define WEFT_PARALLEL_PIPELINE_PIPELINE_H

#include "parallel/pipeline/ranges.h"
#include "parallel/sharded.h"

typedef enum { PASS_FORWARD, PASS_INPUT_GRADIENT, PASS_WEIGHT_GRADIENT, PASS_COUNT } Pass;

enum { NO_SEGMENT = -1 };

typedef struct Carried Carried;

typedef struct {
    Sharded *sharded; /* NULL if it has nothing to do. */
    LIST(const Carried *) takes;
    double seconds; /* For one micro-batch. */
} Segment;

/* A move between stages, or one that puts each micro-batch into a value of the whole batch. Both ends begin
 * it, and both end it. */
typedef struct {
    const Carried *source;
    const Carried *target;
    double seconds;
} Handover;

struct Carried {
    Variable variable; /* First, so that a carried Variable leads here. */
    int number;
    const Value *value; /* In the whole graph. */
    const Layout *layout;
    int maker;        /* A segment, or NO_SEGMENT if it is handed over. */
    int handover;     /* Then this is which. */
    bool looped;      /* There is one for each micro-batch under way. */
    bool accumulates; /* It starts a step as the reduction's identity. */
    Reduction reduction;
    int slots; /* Micro-batch m uses slot m % slots. */
};

typedef enum { ACTION_RUN, ACTION_BEGIN, ACTION_END } ActionKind;

typedef struct {
    ActionKind kind;
    int index; /* Of a segment or a handover. */
    int microbatch;
    double start; /* Predicted. */
} Action;

typedef LIST(Action) Timeline;

typedef struct {
    const Sharded *whole;
    Stages stages; /* Of real ranks. */
    int chunk_count;
    int microbatches;
    int variant_count;
    int *variants; /* By micro-batch. See variants.h. */
    bool defers_weights;
    int looped_count;  /* Looped segments come first: PASS_COUNT for each chunk. */
    Segment *segments; /* Then the one before, and the one after, which has the outputs and the updates. */
    bool *looped;      /* By the whole graph's node id. */
    Sharded *lasting;  /* Only the variables that last, for real ranks. */
    LIST(Carried *) carried;
    LIST(Handover) handovers;
    Timeline *timelines; /* By stage. */
    double loop_seconds;
} Pipeline;

typedef struct {
    Stages stages; /* Of real ranks. */
    int chunk_count;
    bool defers_weights; /* Their gradients get segments of their own, whose operands must then be kept. */
    LayoutPool *real_pool;
} PipelineShape;

/* Divides a graph for virtual ranks. NULL, with an error that names the node, if something mixes the samples
 * of different micro-batches. */
Pipeline *pipeline_split(const Sharded *whole, const PipelineShape *shape, Arena *arena, Error *error);

/* Once the segments and handovers have their seconds: fills in the timelines and the slots. */
bool pipeline_schedule(Pipeline *pipeline, Arena *arena, Error *error);

/* Plays the timelines with waiting as it really is, which proves that they end, and that no slot is read
 * before it is filled or filled before it is read. */
bool pipeline_verify(const Pipeline *pipeline, Error *error);

static inline int pipeline_before(const Pipeline *pipeline) {
    return pipeline->looped_count;
}

static inline int pipeline_after(const Pipeline *pipeline) {
    return pipeline->looped_count + 1;
}

static inline int pipeline_stage_of_segment(const Pipeline *pipeline, int segment) {
    return segment / PASS_COUNT % pipeline->stages.count;
}

/* For a layout of virtual ranks. */
static inline int pipeline_stage_of_layout(const Pipeline *pipeline, const Layout *layout) {
    return stage_of_rank(&pipeline->stages, layout->ranks.first / pipeline->microbatches);
}

/* NULL for a variable of the step's own. */
static inline const Carried *carried_of(const Variable *variable) {
    return variable->role == ROLE_CARRIED ? (const Carried *)variable : NULL;
}

#endif
