#include "strategy/cost/cost.h"

#include "core/integer.h"
#include "ops/op.h"
#include "parallel/moves/move.h"
#include "parallel/program/tasks.h"
#include "strategy/strategy.h"

#include <math.h>

/* A server core of about 2021 with AVX2, and 100 Gbit/s Ethernet. */
static const Rates DEFAULT_RATES = {
    .flops = 92e9,
    .vector_flops = 18e9,
    .cache_bandwidth = 45e9,
    .memory_bandwidth = 20e9,
    .cache_bytes = 12e6,
    .links = {[LEVEL_PACKAGE] = {2e-6, 8e9}, [LEVEL_NODE] = {3e-6, 5e9}, [LEVEL_NETWORK] = {10e-6, 12e9}},
};

static const double CALL_SECONDS = 3e-7;    /* To start a kernel. */
static const double FORK_SECONDS = 2e-6;    /* To start its threads. */
static const double PEER_LATENCIES = 0.1;   /* What each further peer of a move adds, as messages overlap. */
static const double LOOKUP_SECONDS = 15e-9; /* To find a row of a table, with a dozen misses in flight. */
static const double RUN_SECONDS = 6e-9;     /* To start copying a run of adjacent elements in a move. */
static const double EXPOSED_STALLS = 0.5;   /* How much of its wait for memory a product fails to hide. */

static void default_to(double *rate, double otherwise) {
    *rate = *rate > 0 ? *rate : otherwise;
}

Cluster cluster_with_defaults(const Cluster *cluster) {
    Cluster full = *cluster;
    Rates *rates = &full.rates;
    default_to(&rates->flops, DEFAULT_RATES.flops);
    default_to(&rates->vector_flops, DEFAULT_RATES.vector_flops);
    default_to(&rates->cache_bandwidth, DEFAULT_RATES.cache_bandwidth);
    default_to(&rates->memory_bandwidth, DEFAULT_RATES.memory_bandwidth);
    default_to(&rates->cache_bytes, DEFAULT_RATES.cache_bytes);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        default_to(&rates->links[level].latency, DEFAULT_RATES.links[level].latency);
        default_to(&rates->links[level].bandwidth, DEFAULT_RATES.links[level].bandwidth);
    }
    full.threads = (int)larger(full.threads, 1);
    full.ranks_per_node = full.ranks_per_node > 0 ? full.ranks_per_node : full.ranks;
    full.ranks_per_package = full.ranks_per_package > 0
                                 ? (int)smaller(full.ranks_per_package, full.ranks_per_node)
                                 : full.ranks_per_node;
    return full;
}

/* A matrix product's packing comes on top of its arithmetic, which is what slows a thin one, while some of
 * its wait for memory hides behind it. Elementwise work takes the longer of its arithmetic and its traffic.
 */
double cost_of_work(const Cluster *cluster, const Work *work) {
    const Rates *rates = &cluster->rates;
    const double missed = fmax(1 - rates->cache_bytes * cluster->threads / fmax(work->footprint, 1), 0);
    const double cached = work->bytes / rates->cache_bandwidth;
    const double stalled = missed * (work->bytes - work->fresh_bytes) *
                           fmax(1 / rates->memory_bandwidth - 1 / rates->cache_bandwidth, 0);
    const double alone = work->lookups * LOOKUP_SECONDS +
                         (work->heavy ? work->flops / rates->flops + cached + EXPOSED_STALLS * stalled
                                      : fmax(work->flops / rates->vector_flops, cached + stalled));
    return CALL_SECONDS + fmin(alone, alone / cluster->threads + FORK_SECONDS);
}

double cost_lookups(const Node *node, const int64_t *operand_elements) {
    const int last = node->rule->operand_count - 1;
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        if (factor_is_looked_up(node->rule, factor)) {
            return (double)operand_elements[last];
        }
    }
    return 0;
}

/* A light node is fused with its neighbours, so it goes to memory only for what comes from far away. */
double cost_of_node(const Cluster *cluster, LayoutPool *pool, const Node *node, const NodeCuts *cuts,
                    double footprint) {
    Work work = {.flops = node->rule->flops, .footprint = footprint, .heavy = node_is_heavy(node)};
    for (int factor = 0; factor < node->rule->factor_count; factor++) {
        const Factor *about = &node->rule->factors[factor];
        const bool looked_up = about->indexed && !node->rule->window_count;
        work.flops *=
            looked_up ? 1
                      : (double)(cuts->factors[factor] ? cut_longest(cuts->factors[factor]) : about->extent);
    }
    const double touched = fmax(work.flops, 1) * dtype_size(node->results[0]->dtype) *
                           (work.heavy || node->rule->flops == 0 ? INFINITY : 1);
    int64_t elements[MAX_OPERANDS];
    for (int index = 0; index < node->rule->operand_count; index++) {
        const Value *operand = node->operands[index];
        elements[index] = layout_largest_block(node_cuts_operand(pool, cuts, node, index));
        if (work.heavy || value_lasts(operand) || operand->node->phase != node->phase ||
            node->rule->flops == 0) {
            work.bytes += fmin((double)elements[index] * dtype_size(operand->dtype), touched);
        }
    }
    const double written =
        (double)layout_largest_bytes(node_cuts_result(pool, cuts, node, 0), node->results[0]);
    work.bytes += node->op->in_place ? fmin(written, touched) : written * (work.heavy ? 1 : 0.5);
    work.lookups = cost_lookups(node, elements);
    return cost_of_work(cluster, &work);
}

Cluster cluster_for_microbatches(const Cluster *cluster, int microbatches) {
    Cluster virtual = *cluster;
    virtual.ranks *= microbatches;
    virtual.ranks_per_node *= microbatches;
    virtual.ranks_per_package *= microbatches;
    virtual.rates.links[LEVEL_NETWORK].bandwidth *= microbatches;
    return virtual;
}

static int64_t most_received(const Layout *from, const Layout *to) {
    enum { SAMPLES = 4 };
    const int count = to->ranks.count;
    int64_t most = 0;
    for (int sample = 0; sample < SAMPLES && sample < count; sample++) {
        /* The last rank has the longest blocks, and the golden ratio gives others with unlike digits. */
        const int back = count <= SAMPLES ? sample : (int)(fmod(sample * 0.6180339887, 1) * count);
        most = larger(most, move_received(from, to, to->ranks.first + count - 1 - back));
    }
    return most;
}

/* How many of a group lie within the same `size` consecutive ranks as one of them. */
static int members_within(const Digits *group, int members, int size) {
    const Digits near = digits_within(group, members, size);
    return digits_size(&near);
}

static Level level_between(const Cluster *cluster, int a, int b) {
    if (a / cluster->ranks_per_node != b / cluster->ranks_per_node) {
        return LEVEL_NETWORK;
    }
    return a / cluster->ranks_per_package == b / cluster->ranks_per_package ? LEVEL_PACKAGE : LEVEL_NODE;
}

/* How many adjacent elements a move copies at a time, if its blocks are row-major. */
static double run_length(const Layout *from, const Layout *to) {
    double length = 1;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        length *= (double)smaller(cut_longest(from->cuts[axis]), cut_longest(to->cuts[axis]));
        if (from->cuts[axis] != to->cuts[axis]) {
            break;
        }
    }
    return fmax(length, 1);
}

MoveCost cost_of_move_step(const Cluster *cluster, const Layout *from, const Layout *to, int element_size) {
    const Digits group = move_group(from, to);
    const int members = from->ranks.count;
    double peers[LEVEL_COUNT] = {0};
    if (from->ranks.first != to->ranks.first || members != to->ranks.count) {
        peers[level_between(cluster, from->ranks.first,
                            to->ranks.first +
                                (from->ranks.first == to->ranks.first ? to->ranks.count - 1 : 0))] =
            digits_size(&group);
    } else {
        const int in_node = members_within(&group, members, cluster->ranks_per_node);
        const int in_package =
            (int)smaller(members_within(&group, members, cluster->ranks_per_package), in_node);
        peers[LEVEL_PACKAGE] = in_package - 1;
        peers[LEVEL_NODE] = in_node - in_package;
        peers[LEVEL_NETWORK] = digits_size(&group) - in_node;
    }
    const double all_peers = peers[LEVEL_PACKAGE] + peers[LEVEL_NODE] + peers[LEVEL_NETWORK];
    const double received = all_peers > 0 ? (double)most_received(from, to) * element_size : 0;
    const double kept = fmax((double)layout_largest_block(to) * element_size - received, 0);
    const double runs = (kept + 2 * received) / element_size / run_length(from, to);
    MoveCost cost = {.busy = CALL_SECONDS + runs * RUN_SECONDS + 2 * kept / cluster->rates.memory_bandwidth};
    for (int level = 0; level < LEVEL_COUNT && received > 0; level++) {
        const Link *link = &cluster->rates.links[level];
        const double bytes = received * peers[level] / all_peers;
        const double messages = layout_has_halo(to) ? fmin(peers[level], 2) : peers[level];
        const double latency = messages > 0 ? link->latency * (1 + PEER_LATENCIES * (messages - 1)) : 0;
        if (level == LEVEL_NETWORK) {
            cost.network =
                latency + bytes * (double)smaller(cluster->ranks_per_node, to->ranks.count) / link->bandwidth;
            cost.busy += bytes / cluster->rates.links[LEVEL_PACKAGE].bandwidth;
        } else {
            cost.busy += latency + bytes / link->bandwidth;
        }
    }
    return cost;
}
