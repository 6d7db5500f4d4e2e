/* A source's shape and count: describing, fitting and loading it. */
#include "formats/data/source.h"

#include "core/integer.h"

#include <inttypes.h>

static Tensor cut_windows(const Windows *windows, const Tensor *stream) {
    int64_t stride = windows->stride ? windows->stride : larger(windows->length, 1);
    int64_t room = stream->shape.dims[0] - 1 - windows->length;
    Tensor view = tensor_slice(stream, 0, windows->shift, 0);
    view.shape = SHAPE(room < 0 || !windows->length ? 0 : room / stride + 1, windows->length);
    view.strides[0] = stride;
    view.strides[1] = 1;
    return view;
}

Tensor source_arrange(const SampleSource *source, const Tensor *stored) {
    Tensor view = source->windows.used ? cut_windows(&source->windows, stored) : *stored;
    if (source->paths) {
        Shape shape = {.rank = stored->shape.rank + 1, .dims = {1}};
        for (int axis = 0; axis < stored->shape.rank; axis++) {
            shape.dims[axis + 1] = stored->shape.dims[axis];
        }
        view = tensor_broadcast(stored, &shape);
    }
    Tensor transposed = view;
    for (int place = 0; place < source->transposition.rank; place++) {
        int64_t axis = source->transposition.dims[place];
        transposed.shape.dims[place + 1] = view.shape.dims[axis + 1];
        transposed.strides[place + 1] = view.strides[axis + 1];
    }
    return transposed;
}

static void count_samples(Samples *samples) {
    const SampleSource *source = samples->source;
    if (!source->paths) {
        samples->count = source_arrange(source, &source->array.tensor).shape.dims[0];
    }
}

static int64_t resident_bytes(const SampleSource *source) {
    int64_t bytes = source->csv ? csv_most_bytes(source->csv) : tensor_bytes(&source->array.tensor);
    return source->array.file ? 0 : smaller(bytes, ARRAY_RESIDENT_LIMIT);
}

bool source_describe(Samples *samples, Error *error) {
    const SampleSource *source = samples->source;
    const Tensor *stored = &source->array.tensor;
    if (source->windows.used && stored->shape.rank != 1) {
        return REFUSE(error, "%s: is %s, and windows are cut from one axis of tokens", samples->place,
                      shape_text(&stored->shape).text);
    }
    if (source->paths && stored->shape.rank == MAX_RANK) {
        return REFUSE(error, "%s: a sample may have at most %d axes", source->paths[0], MAX_RANK - 1);
    }
    if (!source->paths && stored->shape.rank == 0) {
        return REFUSE(error, "%s: is one number, without an axis of samples", samples->place);
    }
    Tensor arranged = source_arrange(source, stored);
    samples->shape = tensor_select(&arranged, 0, 0).shape;
    samples->dtype = source->scaling.count && !dtype_is_float(stored->dtype) ? DTYPE_F32 : stored->dtype;
    samples->shapeless = source->windows.used && !source->windows.length;
    samples->resident_bytes = resident_bytes(source);
    count_samples(samples);
    return true;
}

/* Its extents above 1, in order or sorted. */
static Shape squeezed(const Shape *shape, bool sorted) {
    Shape kept = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) {
            continue;
        }
        int place = kept.rank++;
        for (; sorted && place > 0 && kept.dims[place - 1] > shape->dims[axis]; place--) {
            kept.dims[place] = kept.dims[place - 1];
        }
        kept.dims[place] = shape->dims[axis];
    }
    return kept;
}

static bool same_extents(const Shape *a, const Shape *b, bool in_any_order) {
    Shape first = squeezed(a, in_any_order);
    Shape second = squeezed(b, in_any_order);
    return shape_equal(&first, &second);
}

bool samples_fit(Samples *samples, DType dtype, const Shape *shape, Error *error) {
    SampleSource *source = samples->source;
    if (samples->shapeless) {
        source->windows.length = shape_count(shape);
        samples->shape = *shape;
        samples->shapeless = false;
        count_samples(samples);
    }
    if (shape->rank >= MAX_RANK || shape_count(shape) != shape_count(&samples->shape)) {
        return REFUSE(error, "%s: a sample is %s, but '%s' takes %s", samples->place,
                      shape_text(&samples->shape).text, samples->name, shape_text(shape).text);
    }
    if (!source->reshaped && same_extents(shape, &samples->shape, true) &&
        !same_extents(shape, &samples->shape, false)) {
        return REFUSE(
            error, "%s: a sample is %s, but '%s' takes %s: give `transpose` to reorder its axes, or `shape`",
            samples->place, shape_text(&samples->shape).text, samples->name, shape_text(shape).text);
    }
    samples->shape = *shape;
    samples->dtype = dtype;
    return scaling_check(samples, error);
}

bool samples_load(Samples *samples, Error *error) {
    SampleSource *source = samples->source;
    if (samples->shapeless) {
        return REFUSE(error, "%s: give `window`, the number of tokens in a sample", samples->place);
    }
    if (source->csv && !source->array.origin &&
        !csv_load(source->arena, source->csv, samples->dtype, &source->array, error)) {
        return false;
    }
    if (!source->paths && !array_unpack(source->arena, samples->place, &source->array, error)) {
        return false;
    }
    count_samples(samples);
    if (samples->count == 0 && source->windows.used) {
        return REFUSE(error,
                      "%s: has %" PRId64 " tokens, too few for a window of %" PRId64 " and the next token",
                      samples->place, source->array.tensor.shape.dims[0], source->windows.length);
    }
    return samples->count ? scaling_check(samples, error)
                          : REFUSE(error, "%s: has no samples", samples->place);
}

bool samples_common_count(Samples *const *sources, int source_count, int64_t *count, Error *error) {
    *count = source_count ? sources[0]->count : 0;
    for (int index = 1; index < source_count; index++) {
        if (sources[index]->count != *count) {
            return REFUSE(error, "%s: has %" PRId64 " samples of '%s', but %s has %" PRId64 " of '%s'",
                          sources[index]->place, sources[index]->count, sources[index]->name,
                          sources[0]->place, *count, sources[0]->name);
        }
    }
    return true;
}

const char *samples_describe(Arena *arena, const Samples *samples, int64_t sample) {
    char **paths = samples->source->paths;
    return arena_format(arena, "%s: sample %" PRId64, paths ? paths[sample] : samples->place, sample);
}
