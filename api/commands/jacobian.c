/* weft_job_jacobian: each output's Jacobian by one tensor, a chunk of rows at a time, straight into the file.
 */
#include "ops/jacobian.h"

#include "api/step.h"
#include "core/integer.h"
#include "ops/build.h"
#include "ops/rewrite.h"
#include "runtime/results.h"

#include <string.h>

#define SAMPLES_NAME "weft.jacobian.samples"
#define COLUMNS_NAME "weft.jacobian.columns"

enum {
    LARGEST_TENSOR_BYTES = 64 << 20, /* A rank's, in one chunk. Larger chunks run no faster. */
    TENSORS_AT_ONCE = 8, /* A first guess at how many that large are alive. The plan has the last word. */
};

typedef struct {
    FilePair files;
    const char *wrt;
    Results *results;
} Request;

/* One output's part of the work. */
typedef struct {
    const Request *request;
    int output;
    SafetensorsEntry *entry;
    Shape grid;
    Shape chunk;
    int64_t largest_bytes; /* Of the tensors that grow with the chunk. */
    Step step;
} Task;

static Value *find_input(Session *session, const Step *step, const char *name) {
    for (int i = 0; i < step->imported.aliases.count; i++) {
        const Alias *alias = &step->imported.aliases.items[i];
        name = strcmp(alias->alias, name) ? name : alias->name;
    }
    Value *input = graph_find_variable(step->graph, name);
    if (input && dtype_is_float(input->dtype)) {
        return input;
    }
    const char **names = ARENA_ARRAY(session->arena, const char *, step->graph->variables.count + 1);
    for (int i = 0; i < step->graph->variables.count; i++) {
        names[i] = step->graph->variables.items[i]->variable->name;
    }
    const char *nearest = input ? NULL : nearest_name(name, names);
    error_set(session->error, STATUS_BAD_INPUT, "'%s' is no floating input or parameter of the model%s", name,
              nearest ? arena_format(session->arena, "; did you mean '%s'?", nearest) : "");
    return NULL;
}

/* The ranks share a chunk out as they would a batch. */
static Value *add_range(Graph *graph, const char *name, int64_t count, int64_t extent, bool batched) {
    Variable variable = {.name = name, .role = ROLE_INPUT, .batched = batched};
    return count == extent && !batched ? NULL : build_variable(graph, &variable, DTYPE_I64, SHAPE(count));
}

static bool build_chunk(Session *session, Task *task) {
    task->step = (Step){.kind = STEP_AS_WRITTEN};
    if (!step_build(session, &task->step)) {
        return false;
    }
    Graph *graph = task->step.graph;
    const int64_t *chunk = task->chunk.dims;
    const bool by_samples = chunk[0] >= smaller(chunk[1], session->placement.cluster.ranks);
    const bool whole = chunk[0] == task->grid.dims[0] && by_samples;
    for (int i = 0; i < graph->variables.count; i++) {
        graph->variables.items[i]->variable->batched &= whole;
    }
    JacobianRows rows = {
        .output = graph->outputs.items[task->output].value,
        .input = find_input(session, &task->step, task->request->wrt),
        .samples = add_range(graph, SAMPLES_NAME, chunk[0], task->grid.dims[0], by_samples && !whole),
        .columns = add_range(graph, COLUMNS_NAME, chunk[1], task->grid.dims[1], !by_samples)};
    Value *built = build_jacobian_rows(graph, &rows);
    task->largest_bytes = larger(rows.largest_bytes, value_bytes(built));
    graph->outputs.count = 0;
    graph_add_output(graph, task->entry->name, built);
    if (!graph_failed(graph)) {
        task->step.graph = graph_rewrite(graph, NULL, NULL).target;
    }
    return !error_is_set(session->error);
}

/* Local. Shrinks the chunk until a plan fits the memory limit. */
static bool plan_chunk(Session *session, Task *task) {
    const int ranks = session->placement.cluster.ranks;
    const int64_t limit = session->job->parallelism.memory;
    const int64_t room =
        ranks * (limit ? clamp(limit / TENSORS_AT_ONCE, 1, LARGEST_TENSOR_BYTES) : LARGEST_TENSOR_BYTES);
    const int64_t least = smaller(ranks, shape_count(&task->grid));
    for (int64_t rows = shape_count(&task->grid);;) {
        task->chunk = jacobian_chunk(&task->grid, rows);
        rows = shape_count(&task->chunk);
        if (!build_chunk(session, task)) {
            return false;
        }
        const int64_t excess = ceil_divide(task->largest_bytes, room);
        if (excess > 1 && rows > least) {
            rows = larger(least, rows / excess);
        } else if (step_plan(session, &task->step, NULL) || rows == 1) {
            return !error_is_set(session->error);
        } else {
            error_clear(session->error);
            rows /= 2;
        }
    }
}

/* The last chunk moves back so as to be full, and writes some rows a second time. */
static int64_t give_range(const Task *task, int axis, int64_t start, const Tensor *buffer) {
    start = smaller(start, task->grid.dims[axis] - task->chunk.dims[axis]);
    Tensor indices = tensor_slice(buffer, 0, 0, task->chunk.dims[axis]);
    for (int64_t i = 0; i < indices.shape.dims[0]; i++) {
        ((int64_t *)indices.data)[i] = start + i;
    }
    runner_give(&task->step.runner, axis ? COLUMNS_NAME : SAMPLES_NAME, &indices);
    return start;
}

static void write_chunks(Session *session, Task *task) {
    Tensor buffer = {0};
    if (plan_chunk(session, task)) {
        tensor_allocate(session->arena, DTYPE_I64, SHAPE(shape_count(&task->chunk)), &buffer, session->error);
    }
    Store *store = steps_start(session, &task->step, 1);
    if (store) {
        store_initialize(store, session->error);
    }
    if (!session_agree(session)) {
        return;
    }
    const Block *block = executor_output(task->step.runner.executor, 0);
    task->entry->tensor.shape = block->shape; /* From here on the entry is a list of rows. */
    task->entry->tensor.shape.dims[0] = shape_count(&task->grid);
    task->entry->tensor = tensor_dense(NULL, task->entry->tensor.dtype, task->entry->tensor.shape);
    for (int64_t sample = 0; sample < task->grid.dims[0]; sample += task->chunk.dims[0]) {
        for (int64_t column = 0; column < task->grid.dims[1]; column += task->chunk.dims[1]) {
            const int64_t first = give_range(task, 0, sample, &buffer) * task->grid.dims[1] +
                                  give_range(task, 1, column, &buffer);
            if (!runner_run(&task->step.runner, 0, NULL, 0, session->error)) {
                return;
            }
            results_write_rows(task->request->results, block->name, block, 0, first, session->error);
        }
    }
}

static Safetensors *describe_results(Session *session, Step *step, const char *wrt) {
    const Value *input = step_build(session, step) ? find_input(session, step, wrt) : NULL;
    Safetensors *contents = safetensors_begin(session->arena);
    for (int i = 0; input && i < step->graph->outputs.count; i++) {
        const Output *output = &step->graph->outputs.items[i];
        Shape shape;
        if (dtype_is_float(output->value->dtype) &&
            jacobian_shape(step->graph, output->value, input, &shape)) {
            safetensors_add(contents, arena_format(session->arena, "jacobian.%s.%s", output->name, wrt),
                            input->dtype, shape);
        }
    }
    if (!contents->entries.count) {
        error_set(session->error, STATUS_BAD_INPUT,
                  "the model has no floating output, so it has no Jacobian");
    }
    return contents;
}

static void write_jacobians(Session *session, void *context) {
    Request *request = context;
    Step model = {.kind = STEP_AS_WRITTEN};
    session->job->parallelism.staging =
        (Staging){.stages = 1, .microbatches = 1}; /* Chunks take their place. */
    session->job->parallelism.placements.count = 0;
    session->given = safetensors_open(session->arena, request->files.inputs, session->error);
    Safetensors *contents = session->given ? describe_results(session, &model, request->wrt) : NULL;
    request->results =
        session_agree(session) && contents
            ? results_open(session->arena, session->transport, contents, request->files.out, session->error)
            : NULL;
    if (!request->results) {
        return;
    }
    SafetensorsEntry *entry = contents->entries.items;
    for (int i = 0; i < model.graph->outputs.count && session_agree(session); i++) {
        const Value *output = model.graph->outputs.items[i].value;
        Task task = {.request = request, .output = i, .entry = entry, .grid = jacobian_grid(&output->shape)};
        entry += dtype_is_float(output->dtype);
        if (entry != task.entry && shape_count(&task.entry->tensor.shape)) {
            Arena arena = {0};
            Session part = *session;
            part.arena = &arena;
            write_chunks(&part, &task);
            arena_release(&arena);
        }
    }
    results_commit(request->results, session->error);
}

WeftStatus weft_job_jacobian(const WeftJob *job, WeftWorld *world, const char *inputs, const char *wrt,
                             const char *out) {
    return session_run(job, world, write_jacobians,
                       &(Request){.files = {.inputs = inputs, .out = out}, .wrt = wrt});
}
