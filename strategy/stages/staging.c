#include "strategy/stages/staging.h"

#include "core/integer.h"
#include "strategy/annotations/annotations.h"

enum { MICROBATCHES_PER_CHUNK = 4 }; /* The bubble is then under a tenth of the step. */

int64_t graph_batch(const Graph *graph) {
    for (int index = 0; index < graph->variables.count; index++) {
        if (graph->variables.items[index]->variable->batched) {
            return graph->variables.items[index]->shape.dims[0];
        }
    }
    return 0;
}

int64_t most_microbatches(const Contest *contest, Staging staging) {
    const int64_t batch = graph_batch(contest->strategy->assignment->graph);
    return smaller(MICROBATCHES_PER_CHUNK * staging.stages * staging.interleave,
                   smaller(batch, MAX_VIRTUAL_RANKS / contest->cluster.ranks));
}

/* Stages that divide the ranks are equal. Others are dealt the shortest runs that suit the annotations, of
 * whole nodes if there are enough. */
static int choose_grain(const Contest *contest, Staging staging) {
    const int ranks = contest->cluster.ranks;
    const int node = contest->cluster.ranks_per_node;
    const int given = contest->strategy->parallelism->staging.grain;
    if (ranks % staging.stages == 0 || given) {
        return ranks % staging.stages == 0 ? ranks / staging.stages : given;
    }
    const int least = ranks % node == 0 && ranks / node >= staging.stages ? node : 1;
    for (int grain = least; ranks / grain >= staging.stages; grain += least) {
        staging.grain = ranks % grain == 0 ? grain : staging.grain;
        if (staging.grain == grain &&
            strategy_annotate(contest->strategy, &contest->cluster, staging, &(Error){0})) {
            break;
        }
    }
    return staging.grain;
}

Staging staging_of(const Contest *contest, int stages) {
    const Staging *asked = &contest->strategy->parallelism->staging;
    const int64_t batch = graph_batch(contest->strategy->assignment->graph);
    Staging staging = {.stages = stages,
                       .interleave = stages > 1 && asked->interleave ? asked->interleave : 1};
    staging.grain = choose_grain(contest, staging);
    const int members =
        stages_widest(&(Stages){.count = stages, .ranks = contest->cluster.ranks, .grain = staging.grain});
    const bool cuts_samples =
        members > SAMPLE_SHARERS && contest->strategy->parallelism->mode != MODE_DATA_PARALLEL;
    const int64_t filling =
        smaller(most_microbatches(contest, staging), batch * (cuts_samples ? SAMPLE_SHARERS : 1) / members);
    staging.microbatches = (int)(!batch                ? 1
                                 : asked->microbatches ? smaller(asked->microbatches, batch)
                                 : stages > 1          ? larger(filling, 1)
                                                       : 1);
    return staging;
}
