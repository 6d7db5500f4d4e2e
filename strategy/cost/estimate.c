#include "strategy/cost/estimate.h"

#include "core/pages.h"
#include "parallel/program/tasks.h"
#include "strategy/cost/cost.h"
#include "strategy/strategy.h"

#include <math.h>
#include <string.h>

enum {
    LIBRARY_BYTES = 11 << 20, /* Resident in a process that has run a step, */
    MPI_BYTES = 9 << 20,      /* and what Open MPI adds, */
    MPI_BYTES_PER_NEIGHBOUR =
        256 << 10,         /* with the pages that it and the channels share with a rank of the node. */
    BYTES_PER_NODE = 3500, /* Of graphs, the program and the executor, for each node of the sharded graph. */
    EVALUATION_SHARE = 3,  /* A forward pass has about a third of a step's nodes. */
    MARGIN = 64, /* This fraction of the tensors covers their padding and what else grows with them. */
    WRITE_BUFFERS = 3 << 20,  /* For saving, */
    MAPPED_PIECES = 4 << 20,  /* and the mapped weights that are on their way into a file. */
    SHARED_STAGING = 4 << 20, /* The rings that a rank reads and those that it writes. */
    SHARED_PER_PEER = 1 << 20,
    REMOTE_STAGING = 64 << 20, /* If it has a channel each way to every other rank. */
    REMOTE_PER_PEER = 4 << 20,
    NODES_TO_LOOK_AT = 60000, /* Programs are made for as many ranks as fit in this, which takes a moment. */
    MOST_RANKS_LOOKED_AT = 8,
};

static int64_t staging_bytes(const Cluster *cluster) {
    const int64_t remote = (int64_t)(cluster->ranks - cluster->ranks_per_node) * REMOTE_PER_PEER;
    const int64_t shared = (smaller(cluster->ranks, cluster->ranks_per_node) - 1) * SHARED_PER_PEER;
    return clamp(shared, 0, SHARED_STAGING) + clamp(remote, 0, REMOTE_STAGING);
}

static int64_t saving_bytes(int64_t parameters) {
    return smaller(2 * parameters, WRITE_BUFFERS) + smaller(parameters / 4, MAPPED_PIECES);
}

static int64_t page_slack(int64_t bytes) {
    return pages_resident_bytes(bytes) - bytes;
}

static int64_t overhead_bytes(const Cluster *cluster, const ProgramMemory *memory, int64_t node_count) {
    const Residents *residents = &cluster->residents;
    const int64_t nodes = node_count + (residents->evaluates ? node_count / EVALUATION_SHARE : 0);
    return LIBRARY_BYTES + (residents->launched || cluster->ranks > 1 ? MPI_BYTES : 0) +
           (smaller(cluster->ranks, cluster->ranks_per_node) - 1) * MPI_BYTES_PER_NEIGHBOUR +
           nodes * BYTES_PER_NODE + (residents->saves ? saving_bytes(memory->parameters) : 0) +
           program_memory_total(memory) / MARGIN + page_slack(memory->parameters + memory->optimizer) +
           page_slack(memory->inputs) + page_slack(memory->activations + memory->scratch);
}

Estimate estimate_of_memory(const Cluster *cluster, const ProgramMemory *memory, int64_t node_count) {
    Estimate estimate = {.memory = *memory,
                         .staging = staging_bytes(cluster),
                         .overhead = overhead_bytes(cluster, memory, node_count)};
    estimate.memory.inputs +=
        (cluster->residents.evaluates ? memory->inputs : 0) + cluster->residents.data_bytes;
    estimate.memory.activations += cluster->residents.evaluation_bytes;
    estimate.peak_bytes = program_memory_total(&estimate.memory) + estimate.staging + estimate.overhead;
    return estimate;
}

static MoveCost move_cost(const Sharded *sharded, const Node *node, const Cluster *cluster, Table *known) {
    const Layout *from = sharded_layout(sharded, node->operands[0]);
    const Layout *to = sharded_layout(sharded, node->results[0]);
    const int64_t key[] = {(int64_t)(intptr_t)from, (int64_t)(intptr_t)to,
                           dtype_size(node->results[0]->dtype)};
    void **slot = table_slot(known, key, sizeof key);
    if (!*slot) {
        const Cluster virtual = cluster_for_microbatches(cluster, sharded->microbatches);
        const MoveCost cost = cost_of_move_step(&virtual, from, to, (int)key[2]);
        *slot = arena_copy(known->arena, &cost, sizeof cost);
    }
    return *(const MoveCost *)*slot;
}

/* What a band's task finds in cache: the lanes, and what an earlier task of the band has just touched.
 * `latest` has the last band to touch each buffer. */
static double fresh_bytes(const Task *task, const Band **latest) {
    int64_t bytes = 0;
    for (int place = 0; task->band && place < task->place_count; place++) {
        const Buffer *buffer = task->places[place].buffer;
        bytes += buffer->home == HOME_LANE || latest[buffer->id] == task->band
                     ? place_bytes(&task->places[place])
                     : 0;
        latest[buffer->id] = task->band;
    }
    return (double)bytes;
}

/* Of one slice. */
static Work task_work(const Program *program, int index, const Band **latest) {
    const Task *task = program->tasks.items[index];
    const TaskSummary summary = program_task_summary(program, index);
    Work work = {.flops = summary.flops / summary.slices,
                 .bytes = (double)summary.bytes / summary.slices,
                 .fresh_bytes = fmin(fresh_bytes(task, latest), (double)summary.bytes) / summary.slices};
    if (task->kind != TASK_KERNEL) {
        return work;
    }
    int64_t elements[MAX_OPERANDS];
    for (int place = 0; place < task->read_count; place++) {
        elements[place] = shape_count(&task->places[place].tensor.shape);
    }
    work.lookups = cost_lookups(task->node, elements) / summary.slices;
    work.heavy = node_is_heavy(task->node);
    const FastKernel *fast = task->node->op->fast;
    if (fast && fast->flops && task->kernel == fast->run) {
        Call call;
        task_call(program, task, &call, NULL);
        work.flops = fast->flops(&call) / summary.slices;
    }
    return work;
}

static void time_tasks(const Program *program, const Cluster *cluster, double *seconds) {
    const Sharded *sharded = program->sharded;
    Arena scratch = {0};
    Table known = {.arena = &scratch};
    const ProgramMemory memory = program_memory(program);
    double *arrivals = ARENA_ARRAY(&scratch, double, sharded->graph->nodes.count);
    const Band **latest = ARENA_ARRAY(&scratch, const Band *, program->buffers.count);
    double now = 0;
    double network_free = 0;
    for (int task = 0; task < program_task_count(program); task++) {
        const TaskSummary summary = program_task_summary(program, task);
        if (!summary.is_move) {
            Work work = task_work(program, task, latest);
            work.footprint = (double)program_memory_total(&memory);
            seconds[task] = summary.slices * cost_of_work(cluster, &work);
        } else if (!strcmp(summary.kernel, "begin move")) {
            const MoveCost cost = move_cost(sharded, summary.node, cluster, &known);
            network_free = cost.network > 0 ? fmax(network_free, now) + cost.network : network_free;
            arrivals[summary.node->id] = cost.network > 0 ? network_free : 0;
            seconds[task] = cost.busy;
        } else {
            seconds[task] = fmax(arrivals[summary.node->id] - now, 0);
        }
        now += seconds[task];
    }
    arena_release(&scratch);
}

double *estimate_tasks(const Program *program, const Cluster *cluster, Arena *arena) {
    double *seconds = ARENA_ARRAY(arena, double, program_task_count(program));
    for (int index = 0, done = 0; done < program_task_count(program); index++) {
        const Program *part = program->parts.count ? program->parts.items[index] : program;
        time_tasks(part, cluster, seconds + done);
        done += program_task_count(part);
    }
    return seconds;
}

Estimate estimate_rank(const Sharded *sharded, const Cluster *cluster, int rank) {
    Arena scratch = {0};
    const Program *program = program_create(sharded, rank, cluster->threads, &scratch);
    const double *seconds = estimate_tasks(program, cluster, &scratch);
    const ProgramMemory memory = program_memory(program);
    Estimate estimate = estimate_of_memory(cluster, &memory, sharded->graph->nodes.count);
    estimate.rank = rank;
    for (int task = 0; task < program_task_count(program); task++) {
        *(program_task_summary(program, task).is_move ? &estimate.communication_seconds
                                                      : &estimate.compute_seconds) += seconds[task];
    }
    arena_release(&scratch);
    return estimate;
}

/* The last rank of a stage has the longest block of every cut, so only halos can make another fuller. Without
 * micro-batches, stages take turns. */
Estimate estimate_step(const Sharded *sharded, const Stages *stages, const Cluster *cluster, Arena *arena) {
    bool has_halo = false;
    for (int id = 0; id < sharded->layouts.count; id++) {
        has_halo |= layout_has_halo(sharded->layouts.items[id]);
    }
    const int affordable =
        (int)clamp(NODES_TO_LOOK_AT / (sharded->graph->nodes.count + 1), 1, MOST_RANKS_LOOKED_AT);
    const int samples = stages->count > 1 ? stages->count
                        : has_halo        ? (int)smaller(affordable, sharded->ranks)
                                          : 1;
    StageEstimate *by_stage = ARENA_ARRAY(arena, StageEstimate, stages->count);
    double all_computing = 0;
    Estimate fullest = {0};
    Estimate slowest = {0};
    for (int sample = 0; sample < samples; sample++) {
        const int rank = stages->count > 1
                             ? stage_last_rank(stages, samples - 1 - sample)
                             : sharded->ranks - 1 - (int)block_start(sharded->ranks, samples, sample);
        const Estimate estimate = estimate_rank(sharded, cluster, rank);
        by_stage[stage_of_rank(stages, rank)] =
            (StageEstimate){estimate_seconds(&estimate), estimate.peak_bytes};
        all_computing += estimate.compute_seconds;
        fullest = estimate.peak_bytes > fullest.peak_bytes ? estimate : fullest;
        slowest = estimate_seconds(&estimate) > estimate_seconds(&slowest) ? estimate : slowest;
    }
    fullest.compute_seconds = slowest.compute_seconds;
    fullest.communication_seconds = slowest.communication_seconds;
    fullest.bubble_seconds = stages->count > 1 ? all_computing - slowest.compute_seconds : 0;
    fullest.stages = by_stage;
    return fullest;
}
