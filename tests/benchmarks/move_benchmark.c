/* Times moves of a 64 MiB tensor beside the usual way round: every rank gathers all of it, and keeps its
 * part. Run it under mpirun. */
#include "parallel/layouts/layout.h"
#include "runtime/exchange.h"
#include "runtime/executor/pages.h"

#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { REPEATS = 15, SIDE = 4096 };

typedef struct {
    const char *name;
    Shape from;
    int from_axis; /* -1 for a partial value. */
    Shape to;
    int to_axis;
} Case;

typedef struct {
    Transport *transport;
    Arena *arena;
    Error *error;
    const Layout *from;
    const Layout *to;
    Tensor source;
    Tensor target;
    Tensor gathered;
    Tensor whole;
    Exchange *exchange;
} Bench;

static const Layout *cut_along(LayoutPool *pool, const Shape *shape, int axis, int ranks) {
    Layout layout = *layout_whole(pool, shape, (RankRange){0, ranks});
    const Digits all = digits_single(1, ranks);
    if (axis < 0) {
        layout.partial = all;
    } else {
        layout.cuts[axis] = cut_plain(pool, shape->dims[axis], &all);
    }
    return layout_keep(pool, &layout);
}

static Tensor filled(const Bench *bench, Shape shape) {
    Tensor tensor = tensor_dense(NULL, DTYPE_F32, shape);
    tensor.data = pages_allocate(bench->arena, tensor_bytes(&tensor), bench->error);
    if (!tensor.data) {
        abort();
    }
    tensor_fill(&tensor, 1);
    return tensor;
}

static void move_directly(const Bench *bench) {
    exchange_begin(bench->exchange);
    exchange_end(bench->exchange);
}

/* Blocks of rows land in place. Other blocks have to be put in order first. */
static void gather_then_slice(const Bench *bench) {
    const int ranks = transport_size(bench->transport);
    const int count = (int)shape_count(&bench->source.shape);
    const bool in_order = bench->from->partial.count || bench->from->cuts[0]->digits.count;
    if (bench->from->partial.count) {
        MPI_Allreduce(bench->source.data, bench->whole.data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
        MPI_Allgather(bench->source.data, count, MPI_FLOAT, (in_order ? bench->whole : bench->gathered).data,
                      count, MPI_FLOAT, MPI_COMM_WORLD);
    }
    for (int rank = 0; rank < ranks && !in_order; rank++) {
        const Region region = layout_region(bench->from, rank);
        const Tensor block = tensor_dense((float *)bench->gathered.data + (int64_t)rank * count, DTYPE_F32,
                                          bench->source.shape);
        region_write(&region, &block, &bench->whole);
    }
    const Region region = layout_region(bench->to, transport_rank(bench->transport));
    const Tensor reshaped = tensor_dense(bench->whole.data, DTYPE_F32, layout_shape(bench->to));
    region_read(&region, &bench->target, &reshaped);
}

static int compare_seconds(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_seconds(const Bench *bench, void (*run)(const Bench *)) {
    double seconds[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        transport_barrier(bench->transport);
        seconds[repeat] = -omp_get_wtime();
        run(bench);
        transport_barrier(bench->transport);
        seconds[repeat] += omp_get_wtime();
    }
    qsort(seconds, REPEATS, sizeof *seconds, compare_seconds);
    return seconds[REPEATS / 2];
}

static void time_case(Transport *transport, const Case *one, Error *error) {
    const int rank = transport_rank(transport);
    const int ranks = transport_size(transport);
    Arena arena = {0};
    LayoutPool pool = layout_pool(&arena);
    Bench bench = {.transport = transport,
                   .arena = &arena,
                   .error = error,
                   .from = cut_along(&pool, &one->from, one->from_axis, ranks),
                   .to = cut_along(&pool, &one->to, one->to_axis, ranks)};
    bench.source = filled(&bench, layout_block_shape(bench.from, rank));
    bench.target = filled(&bench, layout_block_shape(bench.to, rank));
    bench.gathered = filled(&bench, one->from);
    bench.whole = filled(&bench, one->from);
    const Shape common = shape_equal(&one->from, &one->to) ? one->from : SHAPE(shape_count(&one->from));
    ExchangeSpec spec = {.from = layout_reshape(&pool, bench.from, &common),
                         .to = layout_reshape(&pool, bench.to, &common)};
    spec.source = tensor_dense(bench.source.data, DTYPE_F32, layout_block_shape(spec.from, rank));
    spec.target = tensor_dense(bench.target.data, DTYPE_F32, layout_block_shape(spec.to, rank));
    bench.exchange = exchanges_create(transport, &spec, 1, &arena)[0];
    const double ours = median_seconds(&bench, move_directly);
    const double theirs = median_seconds(&bench, gather_then_slice);
    if (rank == 0) {
        printf("%-18s %7.2f ms, gather then slice %7.2f ms: %.2fx\n", one->name, ours * 1e3, theirs * 1e3,
               theirs / ours);
    }
    arena_release(&arena);
}

int main(void) {
    static Error error;
    Transport *transport = transport_create(&error);
    if (!transport || !transport_under_launcher() || SIDE % transport_size(transport) != 0) {
        fprintf(stderr, "run this under mpirun, on a power of two of ranks\n");
        transport_destroy(transport);
        return 1;
    }
    const Case cases[] = {
        {"rows to columns", SHAPE(SIDE, SIDE), 0, SHAPE(SIDE, SIDE), 1},
        {"coprime reshape", SHAPE(SIDE + 1, SIDE), 1, SHAPE(SIDE, SIDE + 1), 1},
        {"partial to rows", SHAPE(SIDE, SIDE), -1, SHAPE(SIDE, SIDE), 0},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        time_case(transport, &cases[index], &error);
    }
    transport_destroy(transport);
    return 0;
}
