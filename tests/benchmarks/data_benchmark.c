/* The time to fill a shuffled batch, over the time to copy as many bytes in one piece. */
#include "runtime/feed.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { DATA_BYTES = 32 << 20, STEPS = 200 };

typedef struct {
    const char *name;
    DType stored;
    DType input;
    int64_t batch;
    int64_t elements;
} Case;

static const Case CASES[] = {
    {"float rows", DTYPE_F32, DTYPE_F32, 128, 784}, {"byte images", DTYPE_U8, DTYPE_F32, 128, 784},
    {"tokens", DTYPE_U16, DTYPE_I64, 8, 1024},      {"ids", DTYPE_I64, DTYPE_I64, 2048, 26},
    {"labels", DTYPE_I64, DTYPE_I64, 2048, 1},      {"labels from floats", DTYPE_F32, DTYPE_I64, 2048, 1},
};

static bool measure(Arena *arena, const Case *setting, Error *error) {
    int64_t count = DATA_BYTES / setting->elements / dtype_size(setting->stored);
    Tensor data;
    Tensor block;
    if (!tensor_allocate(arena, setting->stored, SHAPE(count, setting->elements), &data, error) ||
        !tensor_allocate(arena, setting->input, SHAPE(setting->batch, setting->elements), &block, error)) {
        return false;
    }
    tensor_fill(&data, 1);
    Samples *samples = samples_of_tensor(arena, "x", &data, error);
    Feed feed = {.order = FEED_SHUFFLED, .sample_count = count, .batch = setting->batch, .threads = 1};
    double start = omp_get_wtime();
    for (int step = 0; samples && step < STEPS; step++) {
        feed_fill(&feed, step, samples, NULL, &block, error);
    }
    double filled = omp_get_wtime();
    int64_t bytes = tensor_bytes(&block);
    for (int step = 0; step < STEPS; step++) {
        memcpy(block.data, (char *)data.data + step % (DATA_BYTES / bytes) * bytes, bytes);
    }
    double copied = omp_get_wtime();
    printf("%-20s %8.1f us a batch, %6.1f times a copy\n", setting->name, (filled - start) / STEPS * 1e6,
           (filled - start) / (copied - filled));
    return !error_is_set(error);
}

int main(void) {
    static Error error;
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        Arena arena = {0};
        bool measured = measure(&arena, &CASES[index], &error);
        arena_release(&arena);
        if (!measured) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
    }
    return 0;
}
