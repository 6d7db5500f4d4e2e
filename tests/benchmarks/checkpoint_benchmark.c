/* checkpoint_benchmark FOLDER [MIB]: saves and loads a checkpoint that is cut by columns, beside plain writes
 * of as many bytes to the same disk. It runs alone or under mpirun. */
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/executor/pages.h"

#include <fcntl.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIDE = 4096, TENSOR_MIB = 64, USUAL_MIB = 2048, ROUNDS = 3, PLAIN_BYTES = 16 << 20 };

static const Variable VARIABLE = {.role = ROLE_PARAMETER, .trainable = true};

static TrainingState make_state(Arena *arena, Transport *transport, int count, int cut_axis, Error *error) {
    LayoutPool pool = layout_pool(arena);
    Layout layout = *layout_whole(&pool, &SHAPE(SIDE, SIDE), (RankRange){0, transport_size(transport)});
    layout.cuts[cut_axis] = cut_plain(&pool, SIDE, (Digits[]){digits_single(1, transport_size(transport))});
    const Block **blocks = ARENA_ARRAY(arena, const Block *, count);
    for (int index = 0; index < count && !error_is_set(error); index++) {
        Block block = {.name = arena_format(arena, "%d", index),
                       .variable = &VARIABLE,
                       .shape = SHAPE(SIDE, SIDE),
                       .layout = layout_keep(&pool, &layout),
                       .held = true,
                       .region = layout_region(&layout, transport_rank(transport))};
        if (tensor_allocate(arena, DTYPE_F32, region_shape(&block.region), &block.tensor, error)) {
            tensor_fill(&block.tensor, index + 1);
        }
        blocks[index] = arena_copy(arena, &block, sizeof block);
    }
    return (TrainingState){.transport = transport, .count = count, .blocks = blocks, .position = {.step = 1}};
}

/* In order from one process, and synced: through the page cache, or past it where the file system allows. */
static double time_plain_write(const char *path, int64_t bytes, int flags, Error *error) {
    Arena arena = {0};
    char *buffer = pages_allocate(&arena, PLAIN_BYTES, error);
    const File *file = buffer ? file_open(&arena, path, FILE_CREATE, error) : NULL;
    double start = omp_get_wtime();
    if (file) {
        tensor_fill((Tensor[]){tensor_dense(buffer, DTYPE_U8, SHAPE(PLAIN_BYTES))}, 1);
        fcntl(file->descriptor, F_SETFL, flags);
        for (int64_t done = 0; done < bytes && file_write_at(file, done, buffer, PLAIN_BYTES, error);) {
            done += PLAIN_BYTES;
        }
        file_sync(file, error);
    }
    double seconds = omp_get_wtime() - start;
    arena_release(&arena);
    unlink(path);
    return seconds;
}

static void run_round(const TrainingState *columns, const TrainingState *rows, const char *path,
                      Error *error) {
    const int64_t bytes = (int64_t)columns->count * TENSOR_MIB << 20;
    const bool first = transport_rank(columns->transport) == 0;
    double cached = first ? time_plain_write(path, bytes, 0, error) : 0;
    double direct = first ? time_plain_write(path, bytes, O_DIRECT, error) : 0;
    transport_barrier(columns->transport);
    double start = omp_get_wtime();
    bool saved = checkpoint_save(columns, path, error);
    double saving = omp_get_wtime() - start;
    if (saved && checkpoint_load(rows, path, &(bool){false}, error) && first) {
        double gigabytes = (double)bytes / 1e9;
        printf("GB/s: plain %.2f, direct %.2f, checkpoint %.2f (%.0f%% of the faster), loaded by rows %.2f\n",
               gigabytes / cached, gigabytes / direct, gigabytes / saving,
               100 * (cached < direct ? cached : direct) / saving,
               gigabytes / (omp_get_wtime() - start - saving));
        unlink(path);
    }
}

int main(int count, char **arguments) {
    static Error error;
    Arena arena = {0};
    const int tensors = (int)(count > 2 ? strtol(arguments[2], NULL, 10) : USUAL_MIB) / TENSOR_MIB;
    Transport *transport = count > 1 && tensors > 0 ? transport_create(&error) : NULL;
    if (!transport) {
        fprintf(stderr, "usage: checkpoint_benchmark FOLDER [MIB]\n");
        return 2;
    }
    TrainingState columns = make_state(&arena, transport, tensors, 1, &error);
    TrainingState rows = make_state(&arena, transport, tensors, 0, &error);
    for (int round = 0; round < ROUNDS && transport_agree(transport, &error); round++) {
        run_round(&columns, &rows, arena_format(&arena, "%s/benchmark.ckpt", arguments[1]), &error);
    }
    if (error_is_set(&error) && transport_speaks(transport)) {
        fprintf(stderr, "%s\n", error.message);
    }
    transport_destroy(transport);
    arena_release(&arena);
    return (int)error.status;
}
