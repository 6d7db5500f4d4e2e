/* The exact area under a binary classifier's ROC curve, from scores that are spread over the ranks. */
#ifndef WEFT_RUNTIME_TRAINING_RANKING_H
#define WEFT_RUNTIME_TRAINING_RANKING_H

#include "core/tensor.h"
#include "runtime/transport.h"

/* Starts zeroed. */
typedef struct {
    float *items;
    int64_t count;
    int64_t capacity;
} Scores;

/* Local. Adds the elements that are not NaN. */
bool scores_add(Scores *scores, const Tensor *tensor, Error *error);
void scores_release(Scores *scores);

/* Collective. The chance that a positive outscores a negative, with ties as half, or NaN without both. Sorts
 * the scores, and gathers none of them. */
double scores_area_under_curve(Transport *transport, Scores *positives, Scores *negatives);

#endif
