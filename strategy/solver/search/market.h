/* Finds the prices that give the best bound, by cutting planes. Each set of choices that has been seen caps
 * the bound at any prices. The next prices to try are those with the highest cap, and their dual is the
 * cheapest blend of those sets that fits. */
#ifndef WEFT_STRATEGY_SOLVER_SEARCH_MARKET_H
#define WEFT_STRATEGY_SOLVER_SEARCH_MARKET_H

#include "strategy/solver/search/prices.h"

enum { MAX_OFFERS = 96, MAX_GATES = 64 };

typedef struct {
    int *choices;
    int64_t *levels;
    int64_t cost;
    double weight; /* In the blend. */
    int idle;      /* For how many clearings it has had none. */
} Offer;

/* Moments that share one rate evenly. Equal layers have equal peaks, so one gate prices them all, and they
 * stay equal. */
typedef struct {
    LIST(int) moments;
    double rate;
    double quoted;
    double trusted; /* The rate that gave the best bound. */
} Gate;

typedef struct {
    Arena *arena;
    const Model *model;
    Budget *budget;
    Offer offers[MAX_OFFERS];
    int offer_count;
    Gate gates[MAX_GATES];
    int gate_count;
    LIST(Toll) tolls;
    double ceiling; /* On the sum of the rates. It follows the trusted ones. */
    bool capped;    /* The ceiling held the last prices down. */
    double promise; /* No prices under the ceiling give a higher bound. */
    double *blend;
} Market;

Market *market_create(Arena *arena, const Model *model, Budget *budget);

/* The choices must have no conflict. */
void market_add(Market *market, const int *choices, int64_t cost);
void market_remove(Market *market, int offer);

/* Sets the gates' rates and the weights. There must be an offer. */
void market_clear(Market *market);

/* Sets prices that lie this part of the way from the gates' rates to the trusted rates. Cutting planes alone
 * swing widely when there are many gates. */
void market_quote(Market *market, double caution, Prices *prices);

/* Trusts the last quote. */
void market_trust(Market *market);

/* The offer with the greatest weight, other than `except`. NULL if no other has any. */
const Offer *market_heaviest(const Market *market, const Offer *except);

#endif
