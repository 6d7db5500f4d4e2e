/* Reduces any pass to what the methods take, shares it among threads, and picks the cheapest method. */
#include "ops/kernels/convolution/fast.h"

#include "core/runs.h"
#include "ops/kernels/convolution/method.h"
#include "ops/kernels/threads.h"

#include <math.h>

enum {
    /* Methods repack all weights of the filters that they are given, Winograd's to four times the size. So
     * many keep that within L3. */
    WEIGHTS_AT_ONCE = 1 << 18,
    FILTER_MULTIPLE = 64, /* Whole register tiles, for every instruction set. */
    PLANAR_WIDTH = 16,    /* A shorter row leaves most of its vectors empty. */
};

typedef struct {
    const Method *method;
    double cycles;
} Choice;

static int64_t filters_at_once(const Convolution *problem) {
    int64_t most = WEIGHTS_AT_ONCE / (loop_extent(problem, LOOP_CHANNELS) * tap_count(problem));
    return round_up(even_part(loop_extent(problem, LOOP_FILTERS), most), FILTER_MULTIPLE);
}

static Choice choose_method(const Convolution *problem) {
    const Methods methods = methods_in_use();
    Choice best = {methods.at[0], INFINITY};
    for (int index = 0; index < METHOD_COUNT; index++) {
        const Method *method = methods.at[index];
        int64_t runs = method->across_groups ? 1 : loop_extent(problem, LOOP_GROUPS);
        double cycles = method->cycles(problem) * (double)runs;
        if (cycles < best.cycles) {
            best = (Choice){method, cycles};
        }
    }
    return best;
}

/* This and the functions below return the scratch bytes that they need, and without memory do no more. */
static int64_t run_alone(const Convolution *problem, char *memory) {
    int64_t bytes = 0;
    int64_t filters = filters_at_once(problem);
    for (int64_t filter = 0; filter < loop_extent(problem, LOOP_FILTERS); filter += filters) {
        Convolution some = *problem;
        loop_narrow(&some, LOOP_FILTERS, filter, filters);
        const Method *method = choose_method(&some).method;
        int64_t runs = method->across_groups || !memory ? 1 : loop_extent(problem, LOOP_GROUPS);
        for (int64_t run = 0; run < runs; run++) {
            Convolution groups = some;
            loop_narrow(&groups, LOOP_GROUPS, run, method->across_groups ? INT64_MAX : 1);
            Scratch scratch = {.memory = memory};
            method->run(&groups, &scratch);
            bytes = larger(bytes, scratch.used);
        }
    }
    return bytes;
}

/* Into how many pieces each loop is cut. The channels never are. */
typedef struct {
    int64_t cuts[LOOP_CHANNELS];
    int64_t pieces;
    int64_t terms; /* How many pieces add up to each weight. */
} Sharing;

static bool sums_over(const Convolution *problem, ConvolutionLoop loop) {
    return problem->wanted == PART_WEIGHTS && loop >= LOOP_SAMPLES && loop <= LOOP_WIDTH;
}

static double shared_cycles(const Convolution *problem, const Sharing *sharing) {
    Convolution largest = *problem;
    for (ConvolutionLoop loop = 0; loop < LOOP_CHANNELS; loop++) {
        loop_narrow(&largest, loop, 0, ceil_divide(loop_extent(problem, loop), sharing->cuts[loop]));
    }
    double additions = (double)(sharing->terms - 1) * (double)shape_count(&problem->weights.shape);
    return choose_method(&largest).cycles + additions * copy_cycles(false);
}

/* Gives each prime factor of the thread count to the loop where it saves most. */
static Sharing choose_sharing(const Convolution *problem, int threads) {
    Sharing best = {.cuts = {1, 1, 1, 1, 1, 1}, .pieces = 1, .terms = 1};
    threads = threads_for((double)position_count(problem) * (double)shape_count(&problem->weights.shape),
                          THREAD_MULTIPLICATIONS, threads);
    for (int prime = 2; threads > 1; prime++) {
        for (; threads % prime == 0; threads /= prime) {
            const Sharing before = best;
            double least = INFINITY;
            for (ConvolutionLoop loop = 0; loop < LOOP_CHANNELS; loop++) {
                Sharing trial = before;
                trial.cuts[loop] *= prime;
                trial.pieces *= prime;
                trial.terms *= sums_over(problem, loop) ? prime : 1;
                double cycles = trial.cuts[loop] <= loop_extent(problem, loop)
                                    ? shared_cycles(problem, &trial)
                                    : INFINITY;
                if (cycles < least) {
                    least = cycles;
                    best = trial;
                }
            }
        }
    }
    return best;
}

/* The first term goes straight to the weights, and the others to the start of the scratch. */
static Tensor term_weights(const Convolution *problem, char *memory, int64_t term) {
    if (term == 0) {
        return problem->weights;
    }
    return tensor_dense(memory ? memory + (term - 1) * tensor_bytes(&problem->weights) : NULL, DTYPE_F32,
                        problem->weights.shape);
}

static Convolution piece_of(const Convolution *problem, const Sharing *sharing, int64_t number,
                            char *memory) {
    int64_t places[LOOP_CHANNELS];
    int64_t term = 0;
    for (ConvolutionLoop loop = 0; loop < LOOP_CHANNELS; loop++) {
        places[loop] = number % sharing->cuts[loop];
        number /= sharing->cuts[loop];
        term = sums_over(problem, loop) ? term * sharing->cuts[loop] + places[loop] : term;
    }
    Convolution piece = *problem;
    piece.weights = term_weights(problem, memory, term);
    for (ConvolutionLoop loop = 0; loop < LOOP_CHANNELS; loop++) {
        int64_t extent = loop_extent(problem, loop);
        int64_t start = block_start(extent, sharing->cuts[loop], places[loop]);
        loop_narrow(&piece, loop, start, block_start(extent, sharing->cuts[loop], places[loop] + 1) - start);
    }
    return piece;
}

static void add_term(Tensor sum, Tensor term) {
    Walk walk;
    for (walk_start(&walk, (Tensor[]){sum, term}, 2); walk.length; walk_next(&walk)) {
        run_add(walk.rows[0].data, walk.rows[0].stride, walk.rows[1].data, walk.rows[1].stride, walk.length);
    }
}

static bool is_empty(const Convolution *problem) {
    return shape_count(&problem->input.shape) == 0 || shape_count(&problem->weights.shape) == 0 ||
           shape_count(&problem->output.shape) == 0;
}

static int64_t run_shared(const Convolution *problem, int threads, char *memory) {
    const Tensor *result = &problem->parts[problem->wanted];
    if (is_empty(problem)) {
        if (memory) {
            tensor_fill(result, 0);
        }
        return 0;
    }
    const Sharing sharing = choose_sharing(problem, threads);
    if (sharing.pieces == 1) {
        return run_alone(problem, memory);
    }
    int64_t terms_bytes = round_up((sharing.terms - 1) * tensor_bytes(&problem->weights), LINE_BYTES);
    int64_t piece_bytes = 0;
    for (int64_t number = 0; number < sharing.pieces; number++) {
        Convolution piece = piece_of(problem, &sharing, number, NULL);
        piece_bytes = larger(piece_bytes, run_alone(&piece, NULL));
    }
    if (memory) {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
        for (int64_t number = 0; number < sharing.pieces; number++) {
            Convolution piece = piece_of(problem, &sharing, number, memory);
            run_alone(&piece, memory + terms_bytes + number * piece_bytes);
        }
        for (int64_t term = 1; term < sharing.terms; term++) {
            add_term(*result, term_weights(problem, memory, term));
        }
    }
    return terms_bytes + sharing.pieces * piece_bytes;
}

static void keep_every(Tensor *tensor, int axis, int64_t start, int64_t step, int64_t count) {
    *tensor = tensor_slice(tensor, axis, count ? start : 0, count);
    tensor->strides[axis] *= step;
}

/* Inputs that lie a stride apart meet the same taps. So each such phase of the input's pass is the output of
 * a convolution of stride 1, with those taps mirrored, and with channels and filters exchanged. */
static Convolution phase_of(const Convolution *problem, const int64_t *phase) {
    Convolution mirrored = {.wanted = PART_OUTPUT, .geometry = problem->geometry};
    mirrored.input = problem->output;
    mirrored.weights = with_axes_exchanged(&problem->weights, FILTER_AXIS, WEIGHT_CHANNEL_AXIS);
    mirrored.output = problem->input;
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        const Slide *slide = &problem->geometry.slides[axis];
        int64_t common = greatest_common_divisor(slide->stride, slide->dilation);
        int64_t period = slide->stride / common;
        int64_t last = slide->taps - 1;
        while (last >= 0 && (slide_input(slide, 0, last) - phase[axis]) % slide->stride != 0) {
            last--;
        }
        Slide *own = &mirrored.geometry.slides[axis];
        *own = (Slide){.inputs = slide->outputs,
                       .outputs = ceil_divide(slide->inputs - phase[axis], slide->stride),
                       .taps = ceil_divide(last + 1, period),
                       .stride = 1,
                       .dilation = slide->dilation / common,
                       .pad = (slide_input(slide, 0, last) - phase[axis]) / slide->stride};
        keep_every(&mirrored.weights, SPACE_AXIS + axis, last, -period, own->taps);
        keep_every(&mirrored.output, SPACE_AXIS + axis, phase[axis], slide->stride, own->outputs);
    }
    return mirrored;
}

static Shape phases_of(const Convolution *problem) {
    Shape phases = {.rank = MAX_SPATIAL};
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        phases.dims[axis] =
            smaller(problem->geometry.slides[axis].stride, problem->geometry.slides[axis].inputs);
    }
    return phases;
}

static int64_t run_call(const Call *call, char *memory) {
    Convolution problem = convolution_of_call(call);
    int threads = (int)larger(call->threads, 1);
    if (problem.wanted != PART_INPUT) {
        return run_shared(&problem, threads, memory);
    }
    const Shape phases = phases_of(&problem);
    int64_t bytes = 0;
    int64_t phase[MAX_RANK] = {0};
    for (bool more = shape_count(&phases) > 0; more; more = shape_next(&phases, phase)) {
        Convolution mirrored = phase_of(&problem, phase);
        bytes = larger(bytes, run_shared(&mirrored, threads, memory));
    }
    return bytes;
}

/* Channels go last, unless they are too few to fill a cache line. This depends on the shape alone, so a
 * tensor and its gradient agree. */
static bool suits_planes(const Tensor *part) {
    const int64_t *dims = part->shape.dims;
    return dims[GROUP_AXIS] * dims[CHANNEL_AXIS] < LINE_FLOATS && dims[SPACE_AXIS + WIDTH] >= PLANAR_WIDTH;
}

static void order_axes(const Convolution *problem, int rank, bool planar, int *order) {
    int channel_axes = rank - 1 - (int)problem->geometry.spatial;
    order[0] = SAMPLE_AXIS;
    for (int place = 1; place < rank; place++) {
        order[place] = planar ? place : 1 + (place - 1 + channel_axes) % (rank - 1);
    }
}

static bool result_order(const Call *call, int result, int *order) {
    const Convolution problem = convolution_of_call(call);
    order_axes(&problem, call->results[result].shape.rank, suits_planes(&problem.parts[problem.wanted]),
               order);
    return problem.wanted != PART_WEIGHTS;
}

/* Gathering many channels from their planes, pixel by pixel, costs several times a transposition. */
static bool operand_order(const Call *call, int operand, int *order) {
    const Convolution problem = convolution_of_call(call);
    const ConvolutionPart part = part_of(operand, problem.wanted);
    const Tensor *tensor = &problem.parts[part];
    order_axes(&problem, call->operands[operand].shape.rank, false, order);
    return part != PART_WEIGHTS && call->results[0].dtype == DTYPE_F32 &&
           tensor->shape.dims[CHANNEL_AXIS] >= LINE_FLOATS && tensor->strides[CHANNEL_AXIS] > 1;
}

/* Never 0, so that a run always has memory. */
static int64_t scratch_bytes(const Call *call) {
    return call->results[0].dtype == DTYPE_F32 ? larger(run_call(call, NULL), LINE_BYTES) : -1;
}

static void run(const Call *call) {
    run_call(call, call->scratch);
}

static double pass_cycles(const Convolution *problem) {
    return is_empty(problem) ? 0 : choose_method(problem).cycles;
}

static double flops(const Call *call) {
    /* Two fused multiply-adds of a vector, as the methods' estimates assume. */
    static const double FLOPS_PER_CYCLE[] = {
        [INSTRUCTIONS_BASELINE] = 16, [INSTRUCTIONS_AVX2] = 32, [INSTRUCTIONS_AVX512] = 64};
    const Convolution problem = convolution_of_call(call);
    const Shape phases = phases_of(&problem);
    double cycles = problem.wanted == PART_INPUT ? 0 : pass_cycles(&problem);
    int64_t phase[MAX_RANK] = {0};
    for (bool more = problem.wanted == PART_INPUT && shape_count(&phases) > 0; more;
         more = shape_next(&phases, phase)) {
        const Convolution mirrored = phase_of(&problem, phase);
        cycles += pass_cycles(&mirrored);
    }
    return cycles * FLOPS_PER_CYCLE[instruction_set()];
}

const FastKernel fast_convolution = {.result_order = result_order,
                                     .operand_order = operand_order,
                                     .scratch_bytes = scratch_bytes,
                                     .run = run,
                                     .flops = flops};
