#include "runtime/transport/stream.h"

#include "core/integer.h"
#include "ops/primitives/elementwise/elementwise.h"

#include <omp.h>
#include <string.h>
#if defined(__SSE2__)
#include <emmintrin.h>
#endif

enum {
    OWN_CHUNK_BYTES = 64 << 10
}; /* A copy within the rank pauses this often, to keep the channels busy. */

/* Writes whole lines past the cache, which saves reading them first. */
static void copy_past_cache(char *to, const char *from, int64_t bytes) {
    int64_t done = 0;
#if defined(__SSE2__)
    enum { LINE = 64 };
    done = smaller((int64_t)(-(uintptr_t)to % LINE), bytes);
    memcpy(to, from, done);
    for (; done + LINE <= bytes; done += LINE) {
        for (int piece = 0; piece < LINE; piece += sizeof(__m128i)) {
            _mm_stream_si128((__m128i *)(to + done + piece),
                             _mm_loadu_si128((const __m128i *)(from + done + piece)));
        }
    }
#endif
    memcpy(to + done, from + done, bytes - done);
}

static Tensor row_tensor(Row row, int64_t length) {
    return (Tensor){.data = row.data, .dtype = row.dtype, .shape = SHAPE(length), .strides = {row.stride}};
}

static void combine(Reduction reduction, Row to, Row x, Row y, int64_t length) {
    if (reduction != REDUCE_SUM || to.dtype != DTYPE_F32) {
        Tensor result = row_tensor(to, length);
        map_tensors(reduction_map(reduction), (Tensor[]){row_tensor(x, length), row_tensor(y, length)},
                    &result);
        return;
    }
    float *sums = to.data;
    const float *left = x.data;
    const float *right = y.data;
    if (to.stride == 1 && x.stride == 1 && y.stride == 1) {
#pragma omp simd simdlen(16)
        for (int64_t at = 0; at < length; at++) {
            sums[at] = left[at] + right[at];
        }
        return;
    }
    for (int64_t at = 0; at < length; at++) {
        sums[at * to.stride] = left[at * x.stride] + right[at * y.stride];
    }
}

static void move_row(const Stream *stream, const Row rows[SIDES], Row slot, int64_t length,
                     bool skips_cache) {
    const bool sends = !rows[TARGET].data;
    const Row to = sends ? slot : rows[TARGET];
    const Row from = sends || !slot.data ? rows[SOURCE] : slot;
    if (!to.data || !from.data) {
        return;
    }
    if (stream->after) {
        combine(stream->reduction, to, to, from, length);
    } else if (!sends && slot.data && rows[SOURCE].data) {
        combine(stream->reduction, to, rows[SOURCE], slot, length);
    } else if (skips_cache && to.stride == 1 && from.stride == 1) {
        copy_past_cache(to.data, from.data, length * dtype_size(from.dtype));
    } else if (to.data != from.data) {
        row_convert(to, from, length);
    }
}

/* Returns the rest of the slot. Plain copies have a loop of their own, since short rows are common. */
static Row move_rows(const Stream *stream, Rows rows, Row slot, bool skips_cache) {
    Row *sides = rows.first;
    const int64_t bytes = rows.length * dtype_size(slot.dtype);
    const bool copies = !stream->after && !skips_cache &&
                        !(slot.data && sides[SOURCE].data && sides[TARGET].data) &&
                        (!sides[SOURCE].data || sides[SOURCE].stride == 1) &&
                        (!sides[TARGET].data || sides[TARGET].stride == 1);
    for (int64_t row = 0; row < rows.count; row++) {
        for (int side = 0; row > 0 && side < SIDES; side++) {
            sides[side].data = sides[side].data ? (char *)sides[side].data + rows.steps[side] : NULL;
        }
        void *to = sides[TARGET].data ? sides[TARGET].data : slot.data;
        const void *from = sides[SOURCE].data ? sides[SOURCE].data : slot.data;
        if (!copies) {
            move_row(stream, sides, slot, rows.length, skips_cache);
        } else if (to && from && to != from) {
            memcpy(to, from, bytes);
        }
        slot.data = slot.data ? (char *)slot.data + bytes : NULL;
    }
    return slot;
}

static void move_chunk(Stream *stream, Row slot, int64_t count, bool skips_cache) {
    for (int64_t left = count; left > 0;) {
        const Rows rows = cursor_next(&stream->cursor, left);
        slot = move_rows(stream, rows, slot, skips_cache);
        left -= rows.length * rows.count;
    }
    stream->done += count;
#if defined(__SSE2__)
    if (skips_cache) {
        _mm_sfence();
    }
#endif
}

void stream_start(Stream *stream) {
    stream->done = 0;
    stream->ticket = stream->channel ? channel_take_ticket(stream->channel) : 0;
}

bool stream_advance(Stream *stream) {
    Channel *channel = stream->channel;
    if (stream->done == stream->count || (channel && !channel_serves(channel, stream->ticket))) {
        return false;
    }
    Row slot = {.dtype = stream->cursor.origins[SOURCE].dtype, .stride = 1};
    const int size = dtype_size(slot.dtype);
    const int64_t chunk =
        smaller(stream->count - stream->done, (channel ? channel_capacity(channel) : OWN_CHUNK_BYTES) / size);
    if ((stream->after && stream->after->done < stream->done + chunk) ||
        (channel && !(slot.data = channel_slot(channel)))) {
        return false;
    }
    Filling *filling = channel && chunk * size >= LEAST_TIMED_BYTES ? channel_filling(channel) : NULL;
    if (filling) {
        const double start = omp_get_wtime();
        move_chunk(stream, slot, chunk, filling_skips_cache(filling));
        filling_note(filling, (omp_get_wtime() - start) / (double)(chunk * size));
    } else {
        move_chunk(stream, slot, chunk, stream->skips_cache);
    }
    if (channel) {
        channel_pass(channel, chunk * size);
    }
    if (channel && stream->done == stream->count) {
        channel_end_turn(channel);
    }
    return true;
}
