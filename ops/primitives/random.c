#include "ops/primitives/random.h"

#include "core/integer.h"
#include "ops/kernels/random_numbers.h"
#include "ops/kernels/threads.h"

#include <string.h>
#include <xxhash.h>

typedef struct {
    uint64_t stream;
    int64_t distribution;
} RandomAttributes;

enum { BATCH_GROUPS = 16, BATCH = BATCH_GROUPS * RANDOM_GROUP, NUMBERS_FOR_A_THREAD = 1 << 13 };

/* What was drawn last is kept, because short rows take their numbers from the same groups. */
typedef struct {
    const RandomSpec *spec;
    const RandomNumbers *code;
    bool rows_follow; /* The next row usually starts where this one ends, so it pays to draw ahead. */
    Interval drawn;
    float numbers[BATCH];
} Generator;

uint64_t random_stream(const char *name) {
    return XXH3_64bits(name, strlen(name));
}

static void fill_run(Generator *generator, Row row, int64_t first, int64_t count) {
    for (int64_t done = 0; done < count;) {
        const int64_t next = first + done;
        Interval *drawn = &generator->drawn;
        if (next < drawn->start || next >= drawn->end) {
            drawn->start = next / RANDOM_GROUP * RANDOM_GROUP;
            const int64_t wanted = generator->rows_follow ? BATCH : first + count - drawn->start;
            const int64_t groups = smaller(ceil_divide(wanted, RANDOM_GROUP), BATCH_GROUPS);
            drawn->end = drawn->start + groups * RANDOM_GROUP;
            generator->code->draw(generator->spec, next / RANDOM_GROUP, groups, generator->numbers);
        }
        int64_t length = smaller(count - done, drawn->end - next);
        row_convert(row_after(row, done), (Row){generator->numbers + (next - drawn->start), DTYPE_F32, 1},
                    length);
        done += length;
    }
}

/* Some rows of a block that is not empty, counted through all its axes but the last. */
static void fill_rows(const Tensor *block, const Region *region, const RandomSpec *spec, Interval wanted) {
    const int last = block->shape.rank - 1;
    const Stripe *columns = &region->stripes[last];
    const int64_t run = stripe_run(columns, 0);
    Generator generator = {.spec = spec,
                           .code = CHOOSE_VARIANT(random_numbers),
                           .rows_follow =
                               run == stripe_extent(columns) && shape_count(&block->shape) >= BATCH};
    const Shape rows = shape_keep(&block->shape, axes_between(0, last));
    int64_t position[MAX_RANK] = {0};
    for (int64_t axis = last - 1, rest = wanted.start; axis >= 0; rest /= rows.dims[axis--]) {
        position[axis] = rest % rows.dims[axis];
    }
    for (int64_t number = wanted.start; number < wanted.end; number++, shape_next(&rows, position)) {
        int64_t row_start = 0;
        for (int axis = 0; axis < last; axis++) {
            row_start += stripe_index(&region->stripes[axis], position[axis]);
            row_start *= stripe_extent(&region->stripes[axis + 1]);
        }
        Row row = {tensor_at(block, position), block->dtype, block->strides[last]};
        for (int64_t done = 0; done < block->shape.dims[last]; done += run) {
            fill_run(&generator, row_after(row, done), row_start + stripe_index(columns, done), run);
        }
    }
}

void random_fill(const Tensor *block, const Region *region, const RandomSpec *spec) {
    const int64_t count = shape_count(&block->shape);
    if (block->shape.rank == 0 || count == 0) {
        Generator generator = {.spec = spec, .code = CHOOSE_VARIANT(random_numbers)};
        fill_run(&generator, (Row){block->data, block->dtype, 1}, 0, count);
        return;
    }
    const int64_t rows = count / block->shape.dims[block->shape.rank - 1];
    const int threads = threads_for((double)count, NUMBERS_FOR_A_THREAD, spec->threads);
#pragma omp parallel for num_threads(threads) schedule(static, 1) if (threads > 1)
    for (int thread = 0; thread < threads; thread++) {
        fill_rows(block, region, spec,
                  (Interval){block_start(rows, threads, thread), block_start(rows, threads, thread + 1)});
    }
}

static void draw_block(const Call *call) {
    const RandomAttributes *attributes = call->node->attributes;
    RandomSpec spec = {.distribution = (Distribution)attributes->distribution,
                       .seed = tensor_integer(&call->operands[0], 0),
                       .step = tensor_integer(&call->operands[0], 1),
                       .stream = attributes->stream,
                       .scale = 1,
                       .threads = call->threads};
    Region whole = region_whole(&call->results[0].shape);
    random_fill(&call->results[0], call->region ? call->region : &whole, &spec);
}

const Op op_random = {.name = "random", .reference = draw_block, .positional = true};

Value *build_random(Graph *graph, Distribution distribution, Shape shape, const char *stream) {
    Value *key = graph_find_variable(graph, RANDOM_KEY_NAME);
    if (!key) {
        key = build_variable(graph, &(Variable){.name = RANDOM_KEY_NAME, .role = ROLE_INPUT}, DTYPE_I64,
                             SHAPE(2));
    }
    Rule rule = {.operand_count = 1,
                 .result_count = 1,
                 .operands = {{.rank = 1, .factors = {NO_FACTOR}}},
                 .flops = 30};
    rule.results[0] = rule_add_factors(&rule, &shape);
    RandomAttributes attributes = {.stream = random_stream(stream), .distribution = distribution};
    return op_apply(graph, &(NodeSpec){.op = &op_random,
                                       .rule = &rule,
                                       .operands = {key},
                                       .dtypes = {DTYPE_F32},
                                       .attributes = &attributes,
                                       .attributes_size = sizeof attributes})[0];
}
