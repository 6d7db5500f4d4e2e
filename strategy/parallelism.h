/* What a user asks of a plan: the `parallel` section of a job, as plain data. */
#ifndef WEFT_STRATEGY_PARALLELISM_H
#define WEFT_STRATEGY_PARALLELISM_H

#include "core/arena.h"
#include "core/shape.h"

typedef enum { MODE_AUTO_PARALLEL, MODE_SEMI_AUTO_PARALLEL, MODE_DATA_PARALLEL } Mode;

/* The number of blocks for each dimension of each data input, of the nodes that the pattern matches. */
typedef struct {
    const char *pattern; /* A node's name or module path, or a glob of them. */
    const char *place;   /* "file:line" */
    LIST(Shape) inputs;
} ShardAnnotation;

typedef struct {
    const char *name;
    int64_t size;
} MeshAxis;

typedef LIST(const char *) MeshAxisNames;

/* The mesh axes, most significant first, that cut each dimension of the tensors that the pattern matches. */
typedef struct {
    const char *pattern;
    const char *place;
    int rank;
    MeshAxisNames dims[MAX_RANK];
} LayoutAnnotation;

/* In a job, 0 leaves a number open. */
typedef struct {
    int stages;
    int interleave; /* How many separate chunks of the model each stage has. */
    int microbatches;
    int grain; /* Each stage has a multiple of this many ranks, and annotations speak of them. */
} Staging;

/* Nodes or modules, and the chunk in which they are to run. */
typedef struct {
    const char *pattern;
    const char *place;
    int chunk;
} StageAnnotation;

/* The layout of a named tensor, as parallel/layouts/layout_text.h writes it. */
typedef struct {
    const char *tensor;
    const char *layout;
    const char *place;
} SavedLayout;

/* A node of the model, or LOSS_NODE_NAME, with the layouts in which it takes and makes its tensors. */
typedef struct {
    const char *name;
    const char *place;
    bool recomputed;
    int chunk;
    LIST(SavedLayout) tensors;
} SavedNode;

#define LOSS_NODE_NAME "(loss)"

typedef struct {
    SavedLayout kept;
    SavedLayout updated; /* Where the optimizer works on it. Its text is NULL if that is where it is kept. */
    bool regathered;     /* For the backward pass, instead of being kept gathered. */
    int chunk;
} SavedParameter;

/* A plan in the model's own names, so that it outlasts changes to the primitives. */
typedef struct {
    const char *place;
    int ranks;
    Staging staging;
    LIST(SavedNode) nodes;
    LIST(SavedParameter) parameters;
} SavedPlan;

enum { ZERO_UNSET = -1 };

/* Which activations the backward pass computes again instead of keeping. */
typedef enum { RECOMPUTE_UNSET, RECOMPUTE_NOTHING, RECOMPUTE_SEGMENTS, RECOMPUTE_NAMED } Recomputation;

typedef struct {
    const char *place;
    Mode mode;
    Staging staging;
    LIST(StageAnnotation) placements;
    bool microbatch_statistics; /* A norm over the batch takes each micro-batch by itself. */
    int64_t memory;             /* A rank's limit in bytes, or 0 for none. */
    int zero; /* 0 to 3, or ZERO_UNSET: which of optimizer state, gradients and weights are spread. */
    Recomputation recomputation;
    LIST(const char *) recomputed; /* Patterns of nodes or modules, for RECOMPUTE_NAMED. */
    const char *recomputed_place;
    const char *memory_place;
    bool memory_is_given; /* And not a share of a node's. */
    LIST(ShardAnnotation) shards;
    LIST(MeshAxis) mesh; /* The last axis varies fastest with the rank. */
    const char *mesh_place;
    LIST(LayoutAnnotation) layouts;
    const SavedPlan *saved; /* NULL, or what to do wherever the annotations are silent. */
    bool borrows_saved;     /* It was made for another step of the job, and is taken as far as it fits. */
    const char *target;     /* NULL, or the loss's, which `layouts` may name even in a step without it. */
} Parallelism;

#endif
