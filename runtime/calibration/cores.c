/* What a core does in a matrix product and in sweeps of several sizes. */
#include "core/integer.h"
#include "ops/kernels/gemm.h"
#include "ops/kernels/sweep.h"
#include "runtime/calibration.h"
#include "runtime/calibration/timing.h"
#include "runtime/executor/pages.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    SIDE = 512,              /* Of the matrices. */
    SMALL_BYTES = 128 << 10, /* Within any second-level cache. */
    CACHED_BYTES = 1 << 20,  /* A typical activation, and within a core's share of any last-level cache. */
    LEAST_BYTES = 4 << 20,   /* Room for the matrices. */
    MOST_BYTES = 256 << 20,  /* Past a core's share of any cache. */
    CHAIN_STEPS = 16,        /* Enough that a sweep is bound by its arithmetic. */
    SHARE_OF_MEMORY = 4,     /* A rank measures in this fraction of its own. */
    TENSORS = 4,             /* That a sweep reads or writes. */
    STAGGER_FLOATS = 80,     /* So that they fall into different cache sets. */
};
static const double TRIAL_SECONDS = 0.2;

/* Every thread works alone, in its own part of the memory. */
typedef struct {
    Transport *transport;
    Arena *arena;
    int threads;
    int64_t bytes; /* Of a part's data. Its scratch follows. */
    char *memory;
    const Sweep *sweep;
    int64_t length; /* Of the sweep. */
    int repeats;    /* A small sweep runs several times, to outweigh starting the threads. */
} Bench;

static float *own_part(const Bench *bench) {
    return (float *)(bench->memory + omp_get_thread_num() * (bench->bytes + GEMM_SCRATCH_BYTES));
}

/* Its zeros are never paired (ops/kernels/gemm/paired.h), so it has the rate that all kernels share. */
static void multiply(void *context) {
    const Bench *bench = context;
#pragma omp parallel num_threads(bench->threads)
    {
        float *part = own_part(bench);
        const Gemm gemm = {.rows = SIDE,
                           .columns = SIDE,
                           .depth = SIDE,
                           .left = {part, SIDE, 1},
                           .right = {part + SIDE * SIDE, SIDE, 1},
                           .result = {part + 2 * SIDE * SIDE, SIDE, 1}};
        gemm_run(&gemm, (char *)part + bench->bytes);
    }
}

static void run_sweep(void *context) {
    const Bench *bench = context;
#pragma omp parallel num_threads(bench->threads)
    {
        float *part = own_part(bench);
        float *second = part + bench->length + STAGGER_FLOATS;
        const SweepCall call = {
            .data = (void *const[TENSORS]){part, second, second + bench->length + STAGGER_FLOATS, part},
            .outer_extent = sweep_outer_extent(bench->sweep),
            .scratch = (char *)part + bench->bytes,
            .threads = 1};
        for (int repeat = 0; repeat < bench->repeats; repeat++) {
            sweep_run(bench->sweep, &call);
        }
    }
}

/* The seconds for each element of a sweep of so many steps that updates one of three tensors, which together
 * take `bytes`. */
static double time_sweep(Bench *bench, int64_t bytes, int steps) {
    enum { INPUTS = TENSORS - 1 };
    bench->length = (bytes / (INPUTS * (int)sizeof(float)) - 2 * STAGGER_FLOATS) / LINE_FLOATS * LINE_FLOATS;
    bench->repeats = (int)larger(LEAST_BYTES / bytes, 1);
    SweepSpec spec = {.input_count = INPUTS,
                      .output_count = 1,
                      .step_count = steps,
                      .outputs = {{.value = INPUTS + steps - 1}}};
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        spec.tensors[tensor] = tensor_dense(NULL, DTYPE_F32, SHAPE(bench->length));
    }
    for (int step = 0; step < steps; step++) {
        spec.steps[step] = (SweepStep){.map = step % 2 ? MAP_ADD : MAP_MULTIPLY,
                                       .operands = {step ? INPUTS + step - 1 : 0, 1 + step % 2}};
    }
    bench->sweep = sweep_create(&spec, bench->arena);
    return time_trial(bench->transport, run_sweep, bench, TRIAL_SECONDS) /
           (double)(bench->length * bench->repeats);
}

static double seconds_per_byte(Bench *bench, int64_t bytes) {
    return time_sweep(bench, bytes, 2) / (TENSORS * sizeof(float));
}

/* The cost model has half of the bytes miss in a footprint of twice the cache. */
static double find_cache_bytes(Bench *bench, const Rates *rates) {
    const double halfway = (1 / rates->cache_bandwidth + 1 / rates->memory_bandwidth) / 2;
    int64_t bytes = 2 * CACHED_BYTES;
    while (2 * bytes < bench->bytes && seconds_per_byte(bench, 2 * bytes) < halfway) {
        bytes *= 2;
    }
    return (double)bytes / sqrt(2); /* Halfway is between this size and the next. */
}

bool calibrate_cores(Transport *transport, const Placement *placement, Rates *rates, Error *error) {
    Arena arena = {0};
    const int threads = placement->cluster.threads;
    const int64_t affordable =
        placement->memory_bytes / SHARE_OF_MEMORY / threads / CACHED_BYTES * CACHED_BYTES;
    Bench bench = {.transport = transport,
                   .arena = &arena,
                   .threads = threads,
                   .bytes = clamp(affordable, LEAST_BYTES, MOST_BYTES)};
    bench.memory = pages_allocate(&arena, threads * (bench.bytes + GEMM_SCRATCH_BYTES), error);
    if (transport_agree(transport, error)) {
#pragma omp parallel num_threads(threads)
        memset(own_part(&bench), 0, bench.bytes); /* Pages that were only read would all be the same one. */
        rates->vector_flops = CHAIN_STEPS / time_sweep(&bench, SMALL_BYTES, CHAIN_STEPS);
        rates->cache_bandwidth = 1 / seconds_per_byte(&bench, CACHED_BYTES);
        rates->memory_bandwidth = fmin(1 / seconds_per_byte(&bench, bench.bytes), rates->cache_bandwidth);
        rates->cache_bytes = find_cache_bytes(&bench, rates);
        const double product = time_trial(transport, multiply, &bench, 2 * TRIAL_SECONDS);
        const double packing = 3.0 * SIDE * SIDE * sizeof(float) / rates->cache_bandwidth;
        rates->flops = 2.0 * SIDE * SIDE * SIDE / fmax(product - packing, product / 2);
    }
    arena_release(&arena);
    return transport_agree(transport, error);
}
