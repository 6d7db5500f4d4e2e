#include "runtime/training/ranking.h"

#include "core/integer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SCORES_A_MESSAGE = 8192 };

bool scores_add(Scores *scores, const Tensor *tensor, Error *error) {
    int64_t count = shape_count(&tensor->shape);
    if (!count) {
        return true;
    }
    if (scores->count + count > scores->capacity) {
        int64_t capacity = 2 * scores->capacity + count;
        float *items = realloc(scores->items, (size_t)capacity * sizeof *items);
        if (!items) {
            return FAIL(error, "out of memory for the scores of the evaluation data");
        }
        scores->items = items;
        scores->capacity = capacity;
    }
    float *added = scores->items + scores->count;
    tensor_copy((Tensor[]){tensor_dense(added, DTYPE_F32, tensor->shape)}, tensor);
    for (int64_t i = 0; i < count; i++) {
        if (!isnan(added[i])) {
            scores->items[scores->count++] = added[i];
        }
    }
    return true;
}

void scores_release(Scores *scores) {
    free(scores->items);
    *scores = (Scores){0};
}

static int compare_scores(const void *first, const void *second) {
    float a = *(const float *)first;
    float b = *(const float *)second;
    return (a > b) - (a < b);
}

static void sort_scores(Scores *scores) {
    if (scores->count) {
        qsort(scores->items, (size_t)scores->count, sizeof *scores->items, compare_scores);
    }
}

/* Over the pairs of one of `root`'s positives and one of this rank's negatives. Both are sorted. */
static double count_wins(Transport *transport, int root, const Scores *positives, const Scores *negatives) {
    int64_t count = positives->count;
    transport_broadcast(transport, &count, sizeof count, root);
    int64_t below = 0;
    int64_t up_to = 0;
    double wins = 0;
    for (int64_t first = 0; first < count; first += SCORES_A_MESSAGE) {
        float message[SCORES_A_MESSAGE] = {0};
        int64_t length = smaller(SCORES_A_MESSAGE, count - first);
        if (root == transport_rank(transport)) {
            memcpy(message, positives->items + first, (size_t)length * sizeof *message);
        }
        transport_broadcast(transport, message, length * (int64_t)sizeof *message, root);
        for (int64_t i = 0; i < length; i++) {
            while (below < negatives->count && negatives->items[below] < message[i]) {
                below++;
            }
            while (up_to < negatives->count && negatives->items[up_to] <= message[i]) {
                up_to++;
            }
            wins += (double)(below + up_to) / 2;
        }
    }
    return wins;
}

typedef struct {
    double wins;
    double positives;
    double negatives;
} Tally;

double scores_area_under_curve(Transport *transport, Scores *positives, Scores *negatives) {
    int ranks = transport_size(transport);
    sort_scores(positives);
    sort_scores(negatives);
    Tally own = {.positives = (double)positives->count, .negatives = (double)negatives->count};
    for (int root = 0; root < ranks; root++) {
        own.wins += count_wins(transport, root, positives, negatives);
    }
    Arena arena = {0};
    Tally *tallies = ARENA_ARRAY(&arena, Tally, ranks);
    transport_gather_all(transport, &own, sizeof own, tallies);
    Tally all = {0};
    for (int rank = 0; rank < ranks; rank++) {
        all.wins += tallies[rank].wins;
        all.positives += tallies[rank].positives;
        all.negatives += tallies[rank].negatives;
    }
    arena_release(&arena);
    return all.positives > 0 && all.negatives > 0 ? all.wins / all.positives / all.negatives : NAN;
}
