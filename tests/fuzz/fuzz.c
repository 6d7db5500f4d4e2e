#include "tests/fuzz/fuzz.h"

#include "formats/data/samples.h"
#include "formats/file.h"
#include "weft/weft.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGEST_SAMPLE = 1 << 16 };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static Error error;
    Arena arena = {0};
    error_clear(&error);
    File file = {.path = "input", .descriptor = memfd_create("input", 0)};
    if (!file_write_at(&file, 0, bytes, (int64_t)size, &error)) {
        abort();
    }
    fuzz_file(&arena, arena_format(&arena, "/proc/self/fd/%d", file.descriptor), &error);
    arena_release(&arena);
    close(file.descriptor);
    return 0;
}

static bool read_ends(Arena *arena, Samples *samples, DType dtype, Error *error) {
    Shape flat = SHAPE(shape_count(&samples->shape));
    Tensor taken;
    return samples_fit(samples, dtype, &flat, error) && samples_load(samples, error) &&
           (flat.dims[0] > LARGEST_SAMPLE ||
            (samples_take(arena, samples, 0, 1, &taken, error) &&
             samples_take(arena, samples, samples->count - 1, 1, &taken, error)));
}

void fuzz_samples(Arena *arena, const char *path, const char *options, Error *error) {
    const Entry *value =
        document_parse(arena, "job", arena_format(arena, "{path: %s, %s}", path, options), error);
    const DType types[] = {DTYPE_F32, DTYPE_I32};
    for (int index = 0; index < COUNT_OF(types); index++) {
        Samples *samples = samples_open(arena, "x", value, NULL, error);
        bool read = samples && read_ends(arena, samples, types[index], error);
        if (error->status != (read ? STATUS_OK : STATUS_BAD_INPUT)) {
            abort();
        }
        error_clear(error);
    }
}

void fuzz_plan(const char *job_path, const char *assignment, int ranks) {
    WeftJob *job = NULL;
    char *report = NULL;
    WeftStatus status = job_path ? weft_job_read(job_path, &job) : weft_job_parse("{}", &job);
    status = status == WEFT_OK && assignment ? weft_job_set(job, assignment) : status;
    status = status == WEFT_OK ? weft_job_plan(job, (WeftPlanOptions){.ranks = ranks}, &report) : status;
    if (status == WEFT_FAILED) {
        fprintf(stderr, "%s\n", weft_error_message());
        abort();
    }
    free(report);
    weft_job_destroy(job);
}
