/* Latency and bandwidth, from reductions between pairs of ranks. */
#include "core/integer.h"
#include "runtime/calibration.h"
#include "runtime/calibration/timing.h"
#include "runtime/exchange.h"

#include <math.h>

enum {
    FEW_ELEMENTS = 16,
    MANY_ELEMENTS = 1 << 19, /* Received. More would only measure memory. */
    GROWTH = 8,
};
static const double LONG_ENOUGH = 30; /* Latencies, in which a message shows the bandwidth. */
static const double ROUGH_SECONDS = 0.02;
static const double BANDWIDTH_STEP = 2;
static const double LATENCY_STEP = 4; /* It varies more, and matters less. */

/* How far apart the ranks of a pair are, or 0 if the cluster lacks the level. */
static int pair_stride(const Cluster *cluster, Level level) {
    const int package = cluster->ranks_per_package ? cluster->ranks_per_package : cluster->ranks_per_node;
    const int sizes[LEVEL_COUNT + 1] = {1, package, cluster->ranks_per_node, cluster->ranks};
    return sizes[level + 1] > sizes[level] ? (int)smaller(sizes[level], cluster->ranks / 2) : 0;
}

static void exchange_once(void *exchange) {
    exchange_begin(exchange);
    exchange_end(exchange);
}

/* Each rank of a pair receives `count` elements and adds them to its own. */
static double time_pairs(Transport *transport, int stride, int64_t count, double seconds, Error *error) {
    Arena arena = {0};
    LayoutPool pool = layout_pool(&arena);
    const Digits pair = digits_single(stride, 2);
    const RankRange paired = {.count = transport_size(transport) / (2 * stride) * 2 * stride};
    const Layout from = {.ranks = paired,
                         .rank = 1,
                         .reduction = REDUCE_SUM,
                         .partial = pair,
                         .cuts = {cut_whole(&pool, 2 * count)}};
    const Layout to = {.ranks = paired, .rank = 1, .cuts = {cut_plain(&pool, 2 * count, &pair)}};
    float *memory = arena_allocate_bulk(&arena, 3 * count * (int64_t)sizeof(float), error);
    double taken = 1;
    if (transport_agree(transport, error)) {
        const ExchangeSpec spec = {.from = layout_keep(&pool, &from),
                                   .to = layout_keep(&pool, &to),
                                   .source = tensor_dense(memory, DTYPE_F32, SHAPE(2 * count)),
                                   .target = tensor_dense(memory + 2 * count, DTYPE_F32, SHAPE(count))};
        tensor_fill(&spec.source, 1);
        taken =
            time_trial(transport, exchange_once, exchanges_create(transport, &spec, 1, &arena)[0], seconds);
    }
    arena_release(&arena);
    return taken;
}

bool calibrate_link(Transport *transport, const Cluster *cluster, Level level, double seconds, Link *link,
                    Error *error) {
    const int stride = pair_stride(cluster, level);
    if (!stride) {
        return true;
    }
    const double latency = time_pairs(transport, stride, FEW_ELEMENTS, seconds, error);
    int64_t count = MANY_ELEMENTS / (GROWTH * GROWTH);
    double taken = time_pairs(transport, stride, count, seconds, error);
    while (count < MANY_ELEMENTS && (taken < LONG_ENOUGH * latency || taken * GROWTH < seconds)) {
        count *= GROWTH;
        taken = time_pairs(transport, stride, count, seconds, error);
    }
    const int sharers = level == LEVEL_NETWORK ? stride : 1;
    *link = (Link){.latency = latency,
                   .bandwidth = (double)(sharers * count) * sizeof(float) / fmax(taken - latency, taken / 2)};
    return transport_agree(transport, error);
}

static double nearest_power(double amount, double base) {
    return pow(base, round(log(amount) / log(base)));
}

bool calibrate_network_roughly(Transport *transport, Cluster *cluster, Error *error) {
    Link *stated = &cluster->rates.links[LEVEL_NETWORK];
    Link measured = {0};
    if (stated->bandwidth > 0 ||
        !calibrate_link(transport, cluster, LEVEL_NETWORK, ROUGH_SECONDS, &measured, error)) {
        return !error_is_set(error);
    }
    if (measured.bandwidth > 0) {
        stated->bandwidth = nearest_power(measured.bandwidth, BANDWIDTH_STEP);
        stated->latency =
            stated->latency > 0 ? stated->latency : nearest_power(measured.latency, LATENCY_STEP);
    }
    return true;
}
