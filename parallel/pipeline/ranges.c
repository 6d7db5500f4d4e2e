#include "parallel/pipeline/ranges.h"

#include "core/integer.h"

RankRange stage_ranks(const Stages *stages, int stage) {
    const int runs = stages->ranks / stages->grain;
    const int first = (int)block_start(runs, stages->count, stage) * stages->grain;
    return (RankRange){first, (int)block_start(runs, stages->count, stage + 1) * stages->grain - first};
}

int stage_last_rank(const Stages *stages, int stage) {
    const RankRange ranks = stage_ranks(stages, stage);
    return ranks.first + ranks.count - 1;
}

int stage_of_rank(const Stages *stages, int rank) {
    return ((rank / stages->grain + 1) * stages->count - 1) / (stages->ranks / stages->grain);
}

int stages_widest(const Stages *stages) {
    return stage_ranks(stages, stages->count - 1).count;
}

typedef struct {
    int grain;
    int from;
    int to;
} Narrowing;

/* Where several digits share the count of the runs, the most significant takes all of it. */
static Digits narrow_digits(const Digits *digits, const void *context) {
    const Narrowing *narrowing = context;
    const Digits runs = digits_single(narrowing->grain, narrowing->from / narrowing->grain);
    Digits narrowed = {0};
    for (int index = 0; index < digits->count; index++) {
        const Digit digit = digits->items[index];
        const Digits alone = digits_single(digit.stride, digit.size);
        const Digits within = digits_without(&alone, &runs, narrowing->from);
        if (digit.stride * digit.size == narrowing->from) {
            digits_append(&narrowed, (Digit){narrowing->grain, narrowing->to / narrowing->grain});
        }
        digits_extend(&narrowed, &within);
    }
    return narrowed;
}

static Narrowing narrowing_for(const Stages *stages, int stage) {
    return (Narrowing){
        .grain = stages->grain, .from = stages_widest(stages), .to = stage_ranks(stages, stage).count};
}

const Cut *cut_on_stage(LayoutPool *pool, const Cut *cut, const Stages *stages, int stage) {
    const Narrowing narrowing = narrowing_for(stages, stage);
    return narrowing.from == narrowing.to ? cut : cut_renumber(pool, cut, narrow_digits, &narrowing);
}

const Layout *layout_on_stage(LayoutPool *pool, const Layout *layout, const Stages *stages, int stage) {
    const Narrowing narrowing = narrowing_for(stages, stage);
    const RankRange ranks = stage_ranks(stages, stage);
    return narrowing.from == narrowing.to ? layout_on(pool, layout, ranks)
                                          : layout_renumber(pool, layout, ranks, narrow_digits, &narrowing);
}
