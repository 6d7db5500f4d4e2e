/* A job's pass, planned once and run on tensors in memory. */
#include "api/step.h"
#include "api/tensor/handle.h"
#include "runtime/training/loop.h"

#include <stdlib.h>

struct WeftProgram {
    Arena arena;
    Session session;
    Step step;
    Store *store;
    int64_t runs;
};

/* The batch as the session's given tensors. */
static bool give_batch(Session *session, Arena *arena, int count, const WeftNamed *batch) {
    Safetensors *given = safetensors_begin(arena);
    given->path = "the batch";
    for (int index = 0; index < count; index++) {
        const Tensor *tensor = handle_elements("batch", batch[index].tensor);
        if (!tensor || !batch[index].name) {
            return failed_status() == WEFT_OK;
        }
        safetensors_add(given, batch[index].name, tensor->dtype, tensor->shape);
        given->entries.items[index].tensor = *tensor;
    }
    session->given = given;
    return safetensors_index(given, session->error);
}

static bool has_null(int count, const WeftNamed *batch) {
    for (int index = 0; index < count; index++) {
        if (!batch[index].tensor) {
            return true;
        }
    }
    return false;
}

static bool check_recipe(Session *session) {
    Job *job = session->job;
    Schedule *schedule = &job->optimizer.schedule;
    schedule->steps = schedule->steps ? schedule->steps : job->training.steps;
    if (!schedule->steps && (schedule->kind == SCHEDULE_COSINE || schedule->kind == SCHEDULE_LINEAR)) {
        return entry_refuse(job->root, session->error,
                            "the schedule needs its own `steps`, or `train.steps`");
    }
    return entry_require(job->root, "loss", session->error) &&
           entry_require(job->root, "optimizer", session->error);
}

/* Also what every tensor's name must be: a misspelt one would silently leave an input as it was. */
static void give_tensors(WeftProgram *program) {
    Session *session = &program->session;
    for (int index = 0; index < session->given->entries.count && !error_is_set(session->error); index++) {
        const SafetensorsEntry *entry = &session->given->entries.items[index];
        const Value *variable = graph_find_variable(program->step.graph, entry->name);
        const Block *block = store_find(program->store, entry->name);
        if (!variable) {
            error_set(session->error, STATUS_BAD_INPUT, "the batch: '%s' is no input or parameter of the job",
                      entry->name);
        } else if (step_give(session, &program->step, variable) && block && block->held) {
            region_read(&block->region, &block->tensor, &entry->tensor);
        }
    }
}

static void start(WeftProgram *program, WeftPass pass, int count, const WeftNamed *batch) {
    Session *session = &program->session;
    program->step.kind = pass == WEFT_PASS_TRAINING    ? STEP_TRAIN
                         : pass == WEFT_PASS_GRADIENTS ? STEP_GRADIENTS
                                                       : STEP_PREDICT;
    if (give_batch(session, session->arena, count, batch) &&
        (pass != WEFT_PASS_TRAINING || check_recipe(session))) {
        steps_plan(session, &program->step, 1);
    }
    program->store = steps_start(session, &program->step, 1);
    if (program->store && store_initialize(program->store, session->error)) {
        give_tensors(program);
    }
    session->given = NULL;
}

WeftStatus weft_program_create(const WeftJob *job, WeftWorld *world, WeftPass pass, int count,
                               const WeftNamed *batch, WeftProgram **program) {
    *program = NULL;
    if (!world) {
        return failed_status();
    }
    Error *error = call_begin_with(job && !has_null(count, batch));
    WeftProgram *made = calloc(1, sizeof *made);
    if (!made) {
        error_set(error, STATUS_FAILED, "out of memory");
    }
    if (transport_agree(world->transport, error) && made) {
        made->session = (Session){.arena = &made->arena, .error = error};
        if (session_open(&made->session, job, world)) {
            start(made, pass, count, batch);
            *program = session_agree(&made->session) ? made : NULL;
        }
    }
    if (!*program) {
        weft_program_destroy(made);
    }
    return call_status();
}

static void ignore_milestone(const Milestone *milestone, void *context, Error *error) {
    (void)milestone, (void)context, (void)error;
}

static bool run_pass(WeftProgram *program) {
    Session *session = &program->session;
    if (program->step.kind != STEP_TRAIN) {
        return runner_run(&program->step.runner, program->runs, NULL, 0, session->error);
    }
    TrainingLoop loop = {.trainer = &program->step.runner,
                         .optimizer = &session->job->optimizer,
                         .coefficients = program->step.coefficients,
                         .done = program->runs,
                         .steps = program->runs + 1,
                         .observe = ignore_milestone};
    return training_loop_run(&loop, session->error);
}

WeftStatus weft_program_run(WeftProgram *program, int count, const WeftNamed *batch) {
    if (!program) {
        return failed_status();
    }
    Session *session = &program->session;
    Arena scratch = {0};
    session->error = call_begin_with(!has_null(count, batch));
    if (!error_is_set(session->error) && give_batch(session, &scratch, count, batch)) {
        give_tensors(program);
    }
    session->given = NULL;
    arena_release(&scratch);
    if (session_agree(session) && run_pass(program)) {
        program->runs++;
    }
    return call_status();
}

static const Block *find_block(const WeftProgram *program, const char *name) {
    if (!program) {
        return NULL;
    }
    const Block *output = executor_find_output(program->step.runner.executor, name);
    const Block *block = output ? output : store_find(program->store, name);
    if (output && !program->runs) {
        return REFUSE_CALL("the output '%s' has no value before the first run", name);
    }
    return block ? block : REFUSE_CALL("the program has no output or parameter '%s'", name);
}

/* Each first holder sends its block to all. `buffer` has room for the largest. */
static void gather_blocks(Transport *transport, const Block *block, const Tensor *whole, void *buffer) {
    for (int rank = 0; rank < transport_size(transport); rank++) {
        if (layout_includes(block->layout, rank) && layout_is_first_holder(block->layout, rank)) {
            const Region region = layout_region(block->layout, rank);
            const Tensor part = tensor_dense(buffer, whole->dtype, region_shape(&region));
            if (rank == transport_rank(transport)) {
                tensor_copy(&part, &block->tensor);
            }
            transport_broadcast(transport, buffer, tensor_bytes(&part), rank);
            region_write(&region, &part, whole);
        }
    }
}

WeftTensor *weft_program_read(WeftProgram *program, const char *name) {
    const Block *block = find_block(program, name);
    if (!block) {
        return NULL;
    }
    Transport *transport = program->session.transport;
    if (block->layout->ranks.count == transport_size(transport) && !layout_cut_digits(block->layout).count) {
        return handle_copy(&block->tensor, block->tensor.dtype);
    }
    WeftScope scope = weft_scope_begin();
    Error *error = call_begin();
    WeftTensor *whole = handle_allocate(block->tensor.dtype, &block->shape);
    const WeftTensor *buffer =
        handle_allocate(block->tensor.dtype, &SHAPE(layout_largest_block(block->layout)));
    const bool allocated = transport_agree(transport, error) && whole && buffer;
    if (allocated) {
        gather_blocks(transport, block, &whole->tensor, buffer->tensor.data);
    }
    return weft_scope_return(scope, allocated ? whole : NULL);
}

static WeftList *list_places(const Region *region) {
    WeftTensor *axes[MAX_RANK];
    for (int axis = 0; axis < region->rank; axis++) {
        axes[axis] = handle_allocate(DTYPE_I64, &SHAPE(stripe_count(&region->stripes[axis])));
        for (int64_t local = 0; axes[axis] && local < axes[axis]->tensor.shape.dims[0]; local++) {
            ((int64_t *)axes[axis]->tensor.data)[local] = stripe_index(&region->stripes[axis], local);
        }
    }
    return weft_list(region->rank, axes);
}

WeftTensor *weft_program_block(WeftProgram *program, const char *name, WeftList **places) {
    const Block *block = find_block(program, name);
    if (places) {
        *places = block ? list_places(&block->region) : NULL;
    }
    return block ? weft_wrap((WeftDType)block->tensor.dtype, shape_to_public(&block->tensor.shape),
                             block->tensor.data, block->tensor.strides)
                 : NULL;
}

void weft_program_destroy(WeftProgram *program) {
    if (program) {
        arena_release(&program->arena);
        free(program);
    }
}
