/* Bringing parts of samples into a block: reshaped, converted, checked and rescaled. */
#include "formats/data/source.h"

#include "core/integer.h"

#include <inttypes.h>

enum {
    CHECKED_AT_ONCE = 256, /* Elements, through two buffers on the stack. */
    READ_AT_ONCE = 256,    /* Samples, whose numbers are on the stack. */
    PREFETCH_AHEAD = 8,    /* Samples. Scattered small ones wait for memory, not for copying. */
    COMPARED_SAMPLES = 8,  /* Enough that a shifted target cannot equal its input by chance. */
};

typedef struct {
    ArrayReader from;
    Tensor arranged;
    const int64_t *indices; /* Of the samples for the block's rows. */
    bool failed;
    bool inexact; /* It failed because the block cannot hold `value`. */
    double value;
} Reading;

static bool holds_all(DType to, DType from) {
    if (to == from || dtype_is_float(to) || from == DTYPE_BOOL) {
        return true;
    }
    return !dtype_is_float(from) && dtype_size(to) > dtype_size(from) &&
           (dtype_is_unsigned(from) || !dtype_is_unsigned(to));
}

static void widen(double *values, Row row, bool swapped, int64_t start, int64_t count) {
    row.data = (char *)row.data + start * row.stride * dtype_size(row.dtype);
    if (!swapped) {
        row_convert((Row){values, DTYPE_F64, 1}, row, count);
        return;
    }
    Tensor from = {.data = row.data,
                   .dtype = row.dtype,
                   .swapped = true,
                   .shape = SHAPE(count),
                   .strides = {row.stride}};
    Tensor to = tensor_dense(values, DTYPE_F64, from.shape);
    tensor_copy(&to, &from);
}

/* Whether the walk's first row, just copied from its second, has the same values. */
static bool check_rows(Reading *reading, const Walk *walk, bool swapped) {
    for (int64_t start = 0; start < walk->length; start += CHECKED_AT_ONCE) {
        int64_t count = smaller(walk->length - start, CHECKED_AT_ONCE);
        double got[CHECKED_AT_ONCE];
        double wanted[CHECKED_AT_ONCE];
        widen(got, walk->rows[0], false, start, count);
        widen(wanted, walk->rows[1], swapped, start, count);
        for (int64_t index = 0; index < count; index++) {
            if (got[index] != wanted[index]) {
                reading->inexact = true;
                reading->value = wanted[index];
                return false;
            }
        }
    }
    return true;
}

static bool copy_checked(const Tensor *to, const Tensor *from, void *context) {
    tensor_copy(to, from);
    if (holds_all(to->dtype, from->dtype)) {
        return true;
    }
    Walk walk;
    for (walk_start(&walk, (Tensor[]){*to, *from}, 2); walk.length; walk_next(&walk)) {
        if (!check_rows(context, &walk, from->swapped)) {
            return false;
        }
    }
    return true;
}

/* The common case, at the cost of one row_convert a sample. False if it does not apply. */
static bool gather_rows(Reading *reading, const Tensor *block, const Tensor *stored) {
    if (reading->from.array->file || stored->swapped) {
        return false;
    }
    Tensor firsts[] = {tensor_select(block, 0, 0), tensor_select(stored, 0, 0)};
    Walk walk;
    walk_start(&walk, firsts, 2);
    if (walk.outer.rank > 0) {
        return false;
    }
    int64_t to_step = block->strides[0] * dtype_size(block->dtype);
    int64_t from_step = stored->strides[0] * dtype_size(stored->dtype);
    int64_t rows = block->shape.dims[0];
    bool exact = holds_all(block->dtype, stored->dtype);
    for (int64_t row = 0; row < rows && !reading->failed; row++) {
        __builtin_prefetch((char *)stored->data +
                           reading->indices[smaller(row + PREFETCH_AHEAD, rows - 1)] * from_step);
        walk.rows[0].data = (char *)block->data + row * to_step;
        walk.rows[1].data = (char *)stored->data + reading->indices[row] * from_step;
        row_convert(walk.rows[0], walk.rows[1], walk.length);
        reading->failed = !exact && !check_rows(reading, &walk, false);
    }
    return true;
}

/* `stored` is the piece's place within sample 0. */
static void read_piece(const Tensor *block, const Tensor *stored, void *context) {
    Reading *reading = context;
    if (reading->failed || gather_rows(reading, block, stored)) {
        return;
    }
    const int64_t *indices = reading->indices;
    for (int64_t row = 0, run = 0; row < block->shape.dims[0] && !reading->failed; row += run) {
        run = 1;
        while (row + run < block->shape.dims[0] && indices[row + run] == indices[row] + run) {
            run++;
        }
        Tensor to = tensor_slice(block, 0, row, run);
        Tensor from = tensor_slice(stored, 0, indices[row], run);
        reading->failed = !array_read(&reading->from, &to, &from);
    }
}

/* One row of each sample, whose elements are at evenly spaced row-major indices of the arranged sample. */
static void read_flat_row(Reading *reading, const Tensor *row, int64_t flat, int64_t spacing) {
    const Tensor *arranged = &reading->arranged;
    int last = arranged->shape.rank - 1;
    for (int64_t done = 0, count = 0; done < row->shape.dims[1]; done += count) {
        int64_t position[MAX_RANK] = {0};
        int64_t rest = flat + done * spacing;
        for (int axis = last; axis > 0; axis--) {
            position[axis] = rest % arranged->shape.dims[axis];
            rest /= arranged->shape.dims[axis];
        }
        count = smaller(row->shape.dims[1] - done,
                        ceil_divide(arranged->shape.dims[last] - position[last], spacing));
        Tensor to = tensor_slice(row, 1, done, count);
        Tensor from = *arranged;
        from.data = tensor_at(arranged, position);
        from.shape = to.shape;
        from.strides[1] = arranged->strides[last] * spacing;
        read_piece(&to, &from, reading);
    }
}

/* For a reshape that strides cannot express. `flat` is a view of bytes from `reading` on, which stand for the
 * row-major indices within a sample. */
static void read_flat_piece(const Tensor *block, const Tensor *flat, void *context) {
    Tensor firsts[] = {tensor_select(flat, 0, 0), tensor_select(block, 0, 0)};
    Walk walk;
    for (walk_start(&walk, firsts, 2); walk.length; walk_next(&walk)) {
        Tensor row = {.data = walk.rows[1].data,
                      .dtype = block->dtype,
                      .shape = SHAPE(block->shape.dims[0], walk.length),
                      .strides = {block->strides[0], walk.rows[1].stride}};
        int64_t index = (int64_t)((uintptr_t)walk.rows[0].data - (uintptr_t)context);
        read_flat_row(context, &row, index, walk.rows[0].stride);
    }
}

static Shape batch_shape(const Samples *samples, int64_t count) {
    Shape shape = {.rank = samples->shape.rank + 1, .dims = {count}};
    for (int axis = 0; axis < samples->shape.rank; axis++) {
        shape.dims[axis + 1] = samples->shape.dims[axis];
    }
    return shape;
}

static void read_block(const Samples *samples, Reading *reading, Region *region, const Tensor *block) {
    int64_t rows = block->shape.dims[0];
    region->stripes[0].span_count = 1;
    region->stripes[0].spans[0] = (Span){.extent = rows, .count = rows};
    reading->from.copy = copy_checked;
    reading->from.context = reading;
    reading->arranged = source_arrange(samples->source, &reading->from.array->tensor);

    Shape shape = batch_shape(samples, 1);
    Tensor first = tensor_slice(&reading->arranged, 0, 0, 1);
    Tensor view;
    if (tensor_reshape(&first, &shape, &view)) {
        view.strides[0] = reading->arranged.strides[0];
        region_visit(region, block, &view, read_piece, reading);
    } else {
        view = tensor_dense(reading, DTYPE_U8, shape);
        region_visit(region, block, &view, read_flat_piece, reading);
    }
}

static bool open_own_file(Arena *arena, const SampleSource *source, int64_t sample, Array *array,
                          Error *error) {
    const char *path = source->paths[sample];
    if (!source->open(arena, path, source->tensor_name, array, error)) {
        return false;
    }
    if (!shape_equal(&array->tensor.shape, &source->array.tensor.shape)) {
        return REFUSE(error, "%s: is %s, but the first sample, %s, is %s", path,
                      shape_text(&array->tensor.shape).text, source->paths[0],
                      shape_text(&source->array.tensor.shape).text);
    }
    return array_unpack(arena, path, array, error);
}

static bool read_one(const Samples *samples, int64_t sample, Region *region, const Tensor *row,
                     Error *error) {
    const SampleSource *source = samples->source;
    Arena scratch = {0};
    Array array = source->array;
    Reading reading = {.from = {.array = &array, .error = error},
                       .indices = &(int64_t){source->paths ? 0 : sample}};
    reading.failed = source->paths && !open_own_file(&scratch, source, sample, &array, error);
    if (!reading.failed) {
        read_block(samples, &reading, region, row);
    }
    if (reading.inexact) {
        error_set(error, STATUS_BAD_INPUT, "%s: has the value %.15g, but '%s' takes whole numbers of type %s",
                  samples_describe(&scratch, samples, sample), reading.value, samples->name,
                  dtype_name(row->dtype));
    }
    arena_release(&scratch);
    return !reading.failed;
}

static bool check_request(const Samples *samples, const int64_t *indices, const Region *part,
                          const Tensor *block, Error *error) {
    bool fits = block->shape.rank == samples->shape.rank + 1 && part->rank == block->shape.rank;
    for (int axis = 1; fits && axis < part->rank; axis++) {
        fits = stripe_count(&part->stripes[axis]) == block->shape.dims[axis] &&
               stripe_extent(&part->stripes[axis]) == samples->shape.dims[axis - 1];
    }
    for (int64_t row = 0; fits && row < block->shape.dims[0]; row++) {
        fits = indices[row] >= 0 && indices[row] < samples->count;
    }
    return fits ||
           FAIL(error, "%s: a block of %s does not lie within its %" PRId64 " samples of %s", samples->place,
                shape_text(&block->shape).text, samples->count, shape_text(&samples->shape).text);
}

bool samples_gather(const Samples *samples, const int64_t *indices, const Region *region, const Tensor *block,
                    Error *error) {
    if (shape_count(&block->shape) == 0) {
        return true;
    }
    const SampleSource *source = samples->source;
    Region part = region ? *region : region_whole(&block->shape);
    if (!check_request(samples, indices, &part, block, error)) {
        return false;
    }
    Reading reading = {.from = {.array = &source->array, .error = error}, .indices = indices};
    if (!source->paths) {
        read_block(samples, &reading, &part, block);
    }
    /* A glob's samples come one by one, and so do others after a bad value, to find whose it is. */
    for (int64_t row = 0; (source->paths || reading.inexact) && row < block->shape.dims[0]; row++) {
        Tensor one = tensor_slice(block, 0, row, 1);
        if (!read_one(samples, indices[row], &part, &one, error)) {
            return false;
        }
    }
    scaling_apply(&source->scaling, &part.stripes[1], block);
    return !reading.failed || reading.inexact;
}

bool samples_read(const Samples *samples, int64_t first, const Region *region, const Tensor *block,
                  Error *error) {
    for (int64_t start = 0; start < block->shape.dims[0]; start += READ_AT_ONCE) {
        Tensor rows = tensor_slice(block, 0, start, smaller(block->shape.dims[0] - start, READ_AT_ONCE));
        int64_t indices[READ_AT_ONCE] = {0};
        for (int64_t row = 0; row < rows.shape.dims[0]; row++) {
            indices[row] = first + start + row;
        }
        if (!samples_gather(samples, indices, region, &rows, error)) {
            return false;
        }
    }
    return true;
}

void samples_read_ahead(const Samples *samples, int64_t sample) {
    const SampleSource *source = samples->source;
    if (source->paths) {
        Arena scratch = {0};
        const File *file = file_open(&scratch, source->paths[sample], FILE_READ, &(Error){0});
        if (file) {
            file_read_ahead(file, 0, 0);
        }
        arena_release(&scratch);
    } else if (source->array.file) {
        Tensor arranged = source_arrange(source, &source->array.tensor);
        array_read_ahead(&source->array, (Tensor[]){tensor_select(&arranged, 0, sample)});
    }
}

bool samples_take(Arena *arena, const Samples *samples, int64_t first, int64_t count, Tensor *taken,
                  Error *error) {
    return tensor_allocate(arena, samples->dtype, batch_shape(samples, count), taken, error) &&
           samples_read(samples, first, NULL, taken, error);
}

bool samples_repeat(const Samples *labels, const Samples *inputs) {
    if (shape_count(&labels->shape) != shape_count(&inputs->shape)) {
        return false;
    }
    int64_t count = smaller(smaller(labels->count, inputs->count), COMPARED_SAMPLES);
    Arena scratch = {0};
    Error ignored = {0}; /* Training meets the same fault, and reports it. */
    Tensor targets = {0};
    Tensor given = {0};
    bool repeats = samples_take(&scratch, labels, 0, count, &targets, &ignored) &&
                   samples_take(&scratch, inputs, 0, count, &given, &ignored);
    bool compared = false;
    for (int64_t index = 0; repeats && index < shape_count(&targets.shape); index++) {
        double label = tensor_real(&targets, index);
        repeats = label < 0 || label == tensor_real(&given, index);
        compared = compared || label >= 0;
    }
    arena_release(&scratch);
    return repeats && compared;
}
