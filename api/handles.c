#include "api/handles.h"

#include "formats/file.h"
#include "ops/kernels/gemm/blas.h"
#include "ops/kernels/instruction_set.h"

#include <stdio.h>
#include <stdlib.h>

_Static_assert((int)WEFT_FAILED == STATUS_FAILED && (int)WEFT_BAD_INPUT == STATUS_BAD_INPUT,
               "statuses are cast");

static _Thread_local Error last_error;

Error *call_begin(void) {
    error_clear(&last_error);
    return &last_error;
}

Error *call_begin_with(bool given) {
    if (given) {
        return call_begin();
    }
    error_set(&last_error, STATUS_BAD_INPUT, "a tensor, list, function, job, world or program is NULL");
    return &last_error;
}

WeftStatus call_status(void) {
    return (WeftStatus)last_error.status;
}

WeftStatus failed_status(void) {
    return (WeftStatus)call_begin_with(false)->status;
}

const char *weft_error_message(void) {
    return last_error.message;
}

const char *weft_version(void) {
    return WEFT_VERSION;
}

const char *weft_components(void) {
    static _Thread_local char text[512];
    Arena scratch = {0};
    snprintf(text, sizeof text, "MPI: %s\nBLAS: %s\nvector kernels: %s\n", transport_library(&scratch),
             blas_library(), instruction_set_name());
    arena_release(&scratch);
    return text;
}

bool weft_under_launcher(void) {
    return transport_under_launcher();
}

static WeftStatus create_world(const void *communicator, WeftWorld **result) {
    Error *error = call_begin();
    WeftWorld *world = calloc(1, sizeof *world);
    *result = NULL;
    if (!world) {
        error_set(error, STATUS_FAILED, "out of memory");
        return call_status();
    }
    world->transport = communicator ? transport_create_on(communicator, error) : transport_create(error);
    if (world->transport) {
        *result = world;
    } else {
        free(world);
    }
    return call_status();
}

WeftStatus weft_world_create(WeftWorld **world) {
    return create_world(NULL, world);
}

WeftStatus weft_world_create_on(const void *communicator, WeftWorld **world) {
    if (!communicator) {
        *world = NULL;
        error_set(call_begin(), STATUS_BAD_INPUT, "weft_world_create_on needs a pointer to an MPI_Comm");
        return call_status();
    }
    return create_world(communicator, world);
}

void weft_world_destroy(WeftWorld *world) {
    if (world) {
        transport_destroy(world->transport);
        free(world);
    }
}

int weft_world_rank(const WeftWorld *world) {
    return world ? transport_rank(world->transport) : 0;
}

int weft_world_size(const WeftWorld *world) {
    return world ? transport_size(world->transport) : 1;
}

void weft_world_request_stop(WeftWorld *world) {
    if (world) {
        world->stop_request = true;
    }
}

bool weft_world_is_lost(const WeftWorld *world) {
    return world && transport_is_lost(world->transport);
}

bool weft_world_speaks(const WeftWorld *world) {
    return !world || transport_speaks(world->transport);
}

WeftStatus weft_world_agree(WeftWorld *world, WeftStatus status) {
    if (!world) {
        return failed_status();
    }
    if (status == WEFT_OK) {
        error_clear(&last_error);
    } else {
        error_set(&last_error, (Status)status, "rank %d failed", weft_world_rank(world));
    }
    transport_agree(world->transport, &last_error);
    return call_status();
}

/* From the file if `path` is set, and otherwise from the text. */
static WeftStatus create_job(const char *path, const char *text, WeftJob **result) {
    Error *error = call_begin();
    WeftJob *job = calloc(1, sizeof *job);
    *result = NULL;
    if (!job) {
        error_set(error, STATUS_FAILED, "out of memory");
        return call_status();
    }
    job->path = path ? arena_format(&job->arena, "%s", path) : NULL;
    job->root = path ? document_read(&job->arena, path, error)
                     : document_parse(&job->arena, "job", text ? text : "", error);
    if (job->root) {
        *result = job;
    } else {
        weft_job_destroy(job);
    }
    return call_status();
}

WeftStatus weft_job_read(const char *path, WeftJob **job) {
    if (path && path_has_suffix(path, ".onnx")) {
        *job = NULL;
        error_set(call_begin(), STATUS_BAD_INPUT,
                  "%s: is a model and not a job; `weft init` writes a job for it", path);
        return call_status();
    }
    return create_job(path, NULL, job);
}

WeftStatus weft_job_parse(const char *text, WeftJob **job) {
    return create_job(NULL, text, job);
}

WeftStatus weft_job_set(WeftJob *job, const char *assignment) {
    if (!job) {
        return failed_status();
    }
    document_set(&job->arena, job->root, assignment, call_begin());
    return call_status();
}

void weft_job_destroy(WeftJob *job) {
    if (job) {
        arena_release(&job->arena);
        free(job);
    }
}
