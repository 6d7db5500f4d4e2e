#include "strategy/solver/costs/heap.h"

static bool precedes(HeapEntry a, HeapEntry b) {
    return a.key < b.key || (a.key == b.key && a.item < b.item);
}

void heap_push(Arena *arena, Heap *heap, int64_t key, int item) {
    HeapEntry entry = {.key = key, .item = item};
    int place = heap->count;
    LIST_PUSH(arena, heap, entry);
    for (; place && precedes(entry, heap->items[(place - 1) / 2]); place = (place - 1) / 2) {
        heap->items[place] = heap->items[(place - 1) / 2];
    }
    heap->items[place] = entry;
}

HeapEntry heap_pop(Heap *heap) {
    HeapEntry first = heap->items[0];
    HeapEntry last = heap->items[--heap->count];
    int place = 0;
    for (int child = 1; child < heap->count; child = 2 * place + 1) {
        child += child + 1 < heap->count && precedes(heap->items[child + 1], heap->items[child]);
        if (!precedes(heap->items[child], last)) {
            break;
        }
        heap->items[place] = heap->items[child];
        place = child;
    }
    heap->items[place] = last;
    return first;
}
