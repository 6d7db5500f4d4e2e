/* Lays buffers out by liveness. Each takes the smallest gap that fits when it is first written, and gives it
 * back after its last use, so that the memory which is reused is the memory that is still cached. */
#include "core/integer.h"
#include "parallel/program/passes.h"

#include <string.h>

/* Smaller buffers have a heap of their own, where they cannot split the gaps that large ones need. */
enum { LARGE_BUFFER_BYTES = 64 << 10 };

typedef struct {
    LIST(Interval) gaps; /* In ascending order, and never touching. */
    int64_t size;
} Heap;

typedef enum { HEAP_LARGE, HEAP_SMALL, HEAP_LANE, HEAP_COUNT } HeapKind;

/* A buffer without a host, in the lists of those that start and end at one task. */
typedef struct Lifetime {
    Buffer *buffer;
    int first;
    int last;
    struct Lifetime *next_starting;
    struct Lifetime *next_ending;
} Lifetime;

static HeapKind heap_of(const Buffer *buffer) {
    return buffer->home == HOME_LANE             ? HEAP_LANE
           : buffer->bytes >= LARGE_BUFFER_BYTES ? HEAP_LARGE
                                                 : HEAP_SMALL;
}

static void remove_gap(Heap *heap, int index) {
    heap->gaps.count--;
    memmove(&heap->gaps.items[index], &heap->gaps.items[index + 1],
            sizeof(Interval) * (size_t)(heap->gaps.count - index));
}

static int64_t heap_take(Heap *heap, int64_t bytes) {
    int best = -1;
    int64_t best_bytes = INT64_MAX;
    for (int index = 0; index < heap->gaps.count && best_bytes != bytes; index++) {
        int64_t room = heap->gaps.items[index].end - heap->gaps.items[index].start;
        if (room >= bytes && room < best_bytes) {
            best = index;
            best_bytes = room;
        }
    }
    if (best < 0 && heap->gaps.count && heap->gaps.items[heap->gaps.count - 1].end == heap->size) {
        best = heap->gaps.count - 1;
        heap->size = heap->gaps.items[best].end = heap->gaps.items[best].start + bytes;
    }
    if (best < 0) {
        heap->size += bytes;
        return heap->size - bytes;
    }
    Interval *gap = &heap->gaps.items[best];
    int64_t start = gap->start;
    gap->start += bytes;
    if (gap->start == gap->end) {
        remove_gap(heap, best);
    }
    return start;
}

static void heap_give(Heap *heap, Interval freed, Arena *temporary) {
    LIST_PUSH(temporary, &heap->gaps, freed);
    Interval *gaps = heap->gaps.items;
    int index = heap->gaps.count - 1;
    for (; index > 0 && gaps[index - 1].start > freed.start; index--) {
        gaps[index] = gaps[index - 1];
    }
    gaps[index] = freed;
    if (index + 1 < heap->gaps.count && gaps[index + 1].start == freed.end) {
        gaps[index].end = gaps[index + 1].end;
        remove_gap(heap, index + 1);
    }
    if (index > 0 && gaps[index - 1].end == freed.start) {
        gaps[index - 1].end = gaps[index].end;
        remove_gap(heap, index);
    }
}

/* What a band's slices do not hold in a lane lives as long as the band. */
static Lifetime *trace_lifetimes(const Program *program, Arena *temporary) {
    Lifetime *lifetimes = ARENA_ARRAY(temporary, Lifetime, program->buffers.count);
    for (int first = 0, end = 0; first < program->tasks.count; first = end) {
        end = program_band_end(program, first);
        for (int index = first; index < end; index++) {
            const Task *task = program->tasks.items[index];
            for (int place = 0; place < task->place_count; place++) {
                Buffer *buffer = task->places[place].buffer;
                Buffer *root = buffer_root(buffer);
                Lifetime *lifetime = &lifetimes[root->id];
                bool brief = root->home == HOME_LANE && !root->spans_band;
                if (!lifetime->buffer) {
                    *lifetime = (Lifetime){.buffer = root, .first = brief ? index : first};
                }
                int last = buffer->kept ? program->tasks.count - 1 : brief ? index : end - 1;
                lifetime->last = (int)larger(lifetime->last, last);
            }
        }
    }
    return lifetimes;
}

int64_t *program_live_bytes(const Program *program, Arena *arena) {
    const Lifetime *lifetimes = trace_lifetimes(program, arena);
    int64_t *live = ARENA_ARRAY(arena, int64_t, program->tasks.count + 1);
    for (const Lifetime *each = lifetimes; each < lifetimes + program->buffers.count; each++) {
        if (each->buffer && each->buffer->home == HOME_WORKSPACE) {
            live[each->first] += each->buffer->bytes;
            live[each->last + 1] -= each->buffer->bytes;
        }
    }
    for (int index = 1; index < program->tasks.count; index++) {
        live[index] += live[index - 1];
    }
    return live;
}

void lay_out_buffers(Program *program, Arena *temporary) {
    Lifetime *lifetimes = trace_lifetimes(program, temporary);
    Lifetime **starting = ARENA_ARRAY(temporary, Lifetime *, program->tasks.count);
    Lifetime **ending = ARENA_ARRAY(temporary, Lifetime *, program->tasks.count);
    for (Lifetime *each = lifetimes; each < lifetimes + program->buffers.count; each++) {
        if (each->buffer && each->buffer->bytes && each->buffer->home <= HOME_LANE) {
            each->next_starting = starting[each->first];
            each->next_ending = ending[each->last];
            starting[each->first] = ending[each->last] = each;
        }
    }
    Heap heaps[HEAP_COUNT] = {0};
    for (int index = 0; index < program->tasks.count; index++) {
        for (const Lifetime *each = starting[index]; each; each = each->next_starting) {
            Buffer *buffer = each->buffer;
            buffer->offset = heap_take(&heaps[heap_of(buffer)], round_up(buffer->bytes, BUFFER_ALIGNMENT));
        }
        for (const Lifetime *each = ending[index]; each; each = each->next_ending) {
            const Buffer *buffer = each->buffer;
            Interval freed = {buffer->offset, buffer->offset + round_up(buffer->bytes, BUFFER_ALIGNMENT)};
            heap_give(&heaps[heap_of(buffer)], freed, temporary);
        }
    }
    for (int id = 0; id < program->buffers.count; id++) {
        Buffer *buffer = program->buffers.items[id];
        buffer->offset += heap_of(buffer) == HEAP_SMALL ? heaps[HEAP_LARGE].size : 0;
    }
    program->activation_bytes = heaps[HEAP_LARGE].size + heaps[HEAP_SMALL].size;
    program->lane_buffer_bytes = heaps[HEAP_LANE].size;
}
