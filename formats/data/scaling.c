/* The options scale, offset, mean and std, folded into one multiplication and one addition. */
#include "formats/data/source.h"

#include "core/integer.h"

#include <float.h>
#include <math.h>

enum { SCALE, OFFSET, MEAN, DEVIATION, TERM_COUNT };

static const char *const TERM_NAMES[TERM_COUNT] = {"scale", "offset", "mean", "std"};

static bool read_channel(const Entry *const *terms, int channel, Scaling *scaling, Error *error) {
    double values[TERM_COUNT] = {[SCALE] = 1, [DEVIATION] = 1};
    for (int term = 0; term < TERM_COUNT; term++) {
        const Entry *entry = terms[term];
        if (entry && entry->kind == ENTRY_LIST) {
            if (entry->count != scaling->count) {
                return entry_refuse(entry, error, "has %d numbers, and needs %d", entry->count,
                                    scaling->count);
            }
            entry = entry->items[channel];
        }
        if (!entry_real_between(entry, -FLT_MAX, FLT_MAX, &values[term], error)) {
            return false;
        }
    }
    if (values[DEVIATION] < FLT_MIN) {
        return entry_refuse(terms[DEVIATION], error, "must be positive");
    }
    scaling->scales[channel] = values[SCALE] / values[DEVIATION];
    scaling->offsets[channel] = (values[OFFSET] - values[MEAN]) / values[DEVIATION];
    return true;
}

bool scaling_read(Arena *arena, const Entry *options, Scaling *scaling, Error *error) {
    const Entry *terms[TERM_COUNT];
    for (int term = 0; term < TERM_COUNT; term++) {
        terms[term] = entry_find(options, TERM_NAMES[term]);
        if (terms[term]) {
            scaling->count = (int)larger(scaling->count, larger(terms[term]->count, 1));
        }
    }
    scaling->scales = ARENA_ARRAY(arena, double, scaling->count);
    scaling->offsets = ARENA_ARRAY(arena, double, scaling->count);
    for (int channel = 0; channel < scaling->count; channel++) {
        if (!read_channel(terms, channel, scaling, error)) {
            return false;
        }
    }
    return true;
}

static bool is_small_integer(double value) {
    return value == trunc(value) && fabs(value) <= INT32_MAX;
}

bool scaling_check(const Samples *samples, Error *error) {
    const Scaling *scaling = &samples->source->scaling;
    if (scaling->count > 1 && (samples->shape.rank == 0 || samples->shape.dims[0] != scaling->count)) {
        return REFUSE(error,
                      "%s: the scaling has %d numbers, which is not the first axis of a sample of '%s', %s",
                      samples->place, scaling->count, samples->name, shape_text(&samples->shape).text);
    }
    for (int channel = 0; channel < scaling->count && !dtype_is_float(samples->dtype); channel++) {
        if (!is_small_integer(scaling->scales[channel]) || !is_small_integer(scaling->offsets[channel])) {
            return REFUSE(error, "%s: '%s' takes %s, so its scale and offset must be whole numbers",
                          samples->place, samples->name, dtype_name(samples->dtype));
        }
    }
    return true;
}

static void scale_floats(float *values, int64_t stride, int64_t count, float scale, float offset) {
    if (stride == 1) {
#pragma omp simd
        for (int64_t index = 0; index < count; index++) {
            values[index] = values[index] * scale + offset;
        }
        return;
    }
    for (int64_t index = 0; index < count; index++) {
        values[index * stride] = values[index * stride] * scale + offset;
    }
}

static void scale_row(Row row, int64_t count, double scale, double offset) {
    if (row.dtype == DTYPE_F32) {
        scale_floats(row.data, row.stride, count, (float)scale, (float)offset);
        return;
    }
    for (int64_t index = 0; index < count; index++) {
        void *element = (char *)row.data + index * row.stride * dtype_size(row.dtype);
        if (dtype_is_float(row.dtype)) {
            element_set_real(element, row.dtype, element_real(element, row.dtype) * scale + offset);
        } else {
            uint64_t value = element_integer(element, row.dtype);
            element_set_integer(element, row.dtype, (int64_t)(value * (int64_t)scale + (int64_t)offset));
        }
    }
}

static void scale_tensor(const Tensor *tensor, double scale, double offset) {
    Walk walk;
    for (walk_start(&walk, tensor, 1); walk.length; walk_next(&walk)) {
        scale_row(walk.rows[0], walk.length, scale, offset);
    }
}

void scaling_apply(const Scaling *scaling, const Stripe *channels, const Tensor *block) {
    if (scaling->count == 1) {
        scale_tensor(block, scaling->scales[0], scaling->offsets[0]);
    }
    for (int64_t local = 0; scaling->count > 1 && local < block->shape.dims[1]; local++) {
        int64_t channel = stripe_index(channels, local);
        Tensor part = tensor_select(block, 1, local);
        scale_tensor(&part, scaling->scales[channel], scaling->offsets[channel]);
    }
}
