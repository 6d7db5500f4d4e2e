/* A priority queue of numbers. */
#ifndef WEFT_STRATEGY_SOLVER_COSTS_HEAP_H
#define WEFT_STRATEGY_SOLVER_COSTS_HEAP_H

#include "core/arena.h"

typedef struct {
    int64_t key;
    int item;
} HeapEntry;

/* Starts zeroed. The first entry has the least key, and among equal keys the least item. */
typedef LIST(HeapEntry) Heap;

void heap_push(Arena *arena, Heap *heap, int64_t key, int item);
HeapEntry heap_pop(Heap *heap);

#endif
