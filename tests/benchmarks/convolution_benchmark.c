/* The three passes of common layers on one thread. Each figure is the rate of a direct convolution's
 * arithmetic, as a ratio to a matrix product in the same run, so Winograd's method may exceed 1.
 *
 *     convolution_benchmark [GLOB] */
#include "core/glob.h"
#include "core/integer.h"
#include "ops/build.h"
#include "ops/gradient.h"
#include "ops/kernels/gemm.h"
#include "ops/op.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>

enum { REPEATS = 12, GEMM_SIDE = 480 };

typedef struct {
    const char *name;
    int64_t samples;
    int64_t channels;
    int64_t filters;
    int64_t groups;
    int spatial;
    int64_t side;
    int64_t taps;
    int64_t stride;
    int64_t pad;
} Layer;

static const Layer LAYERS[] = {
    {"cifar.stem", 32, 3, 32, 1, 2, 32, 3, 1, 1},
    {"cifar.32", 32, 32, 32, 1, 2, 32, 3, 1, 1},
    {"cifar.64", 32, 64, 64, 1, 2, 16, 3, 1, 1},
    {"cifar.128", 32, 128, 128, 1, 2, 8, 3, 1, 1},
    {"cifar.down64", 32, 32, 64, 1, 2, 32, 3, 2, 1},
    {"cifar.down128", 32, 64, 128, 1, 2, 16, 3, 2, 1},
    {"cifar.skip", 32, 32, 64, 1, 2, 32, 1, 2, 0},
    {"planar.5x5", 2, 3, 8, 1, 2, 224, 5, 1, 0},
    {"resnet18.stem", 2, 3, 64, 1, 2, 224, 7, 2, 3},
    {"resnet18.64", 4, 64, 64, 1, 2, 56, 3, 1, 1},
    {"resnet18.256", 8, 256, 256, 1, 2, 14, 3, 1, 1},
    {"resnet18.512", 8, 512, 512, 1, 2, 7, 3, 1, 1},
    {"resnet18.down", 8, 256, 512, 1, 2, 14, 3, 2, 1},
    {"resnet50.narrow", 4, 256, 64, 1, 2, 56, 1, 1, 0},
    {"resnet50.widen", 4, 512, 2048, 1, 2, 7, 1, 1, 0},
    {"mobilenet.expand", 4, 24, 144, 1, 2, 56, 1, 1, 0},
    {"mobilenet.project", 8, 576, 96, 1, 2, 14, 1, 1, 0},
    {"mobilenet.depthwise", 4, 144, 144, 144, 2, 56, 3, 1, 1},
    {"mobilenet.down", 2, 96, 96, 96, 2, 112, 3, 2, 1},
    {"convnext.depthwise", 4, 192, 192, 192, 2, 28, 7, 1, 3},
    {"resnext.grouped", 2, 256, 256, 32, 2, 28, 3, 1, 1},
    {"vit.patches", 2, 3, 384, 1, 2, 224, 16, 16, 0},
    {"mnist.first", 32, 1, 32, 1, 2, 28, 3, 1, 1},
    {"mnist.5x5", 32, 16, 32, 1, 2, 14, 5, 1, 2},
    {"unet3d.16", 1, 16, 16, 1, 3, 32, 3, 1, 1},
    {"unet3d.64", 1, 64, 64, 1, 3, 16, 3, 1, 1},
    {"unet3d.up", 1, 32, 64, 1, 3, 32, 2, 2, 0},
};

static Tensor filled(Graph *graph, Shape shape, const int *order) {
    float *data =
        arena_allocate_bulk(graph->arena, shape_count(&shape) * (int64_t)sizeof(float), graph->error);
    for (int64_t index = 0; data && index < shape_count(&shape); index++) {
        data[index] = (float)(index % 17 - 8) / 8;
    }
    return order ? tensor_ordered(data, DTYPE_F32, shape, order) : tensor_dense(data, DTYPE_F32, shape);
}

static double gemm_rate(Graph *graph) {
    Matrix matrices[3];
    for (int index = 0; index < COUNT_OF(matrices); index++) {
        matrices[index] = (Matrix){filled(graph, SHAPE(GEMM_SIDE, GEMM_SIDE), NULL).data, GEMM_SIDE, 1};
    }
    void *scratch = arena_allocate_bulk(graph->arena, GEMM_SCRATCH_BYTES, graph->error);
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS && !graph_failed(graph); repeat++) {
        double start = omp_get_wtime();
        gemm_run(&(Gemm){GEMM_SIDE, GEMM_SIDE, GEMM_SIDE, matrices[0], matrices[1], matrices[2]}, scratch);
        best = fmin(best, omp_get_wtime() - start);
    }
    return 2.0 * GEMM_SIDE * GEMM_SIDE * GEMM_SIDE / best;
}

/* The node that computes a value, behind any reshape for groups. */
static const Node *kernel_node(const Value *value) {
    return value->node->rule->window_count ? value->node : kernel_node(value->node->operands[0]);
}

/* Memory for a node's result, in the order that it asks for. */
static Tensor result_for(Graph *graph, const Node *node) {
    Tensor operands[] = {tensor_dense(NULL, DTYPE_F32, node->operands[0]->shape),
                         tensor_dense(NULL, DTYPE_F32, node->operands[1]->shape)};
    Call call = op_whole_call(node, operands, graph->error);
    int order[MAX_RANK];
    return filled(graph, node->results[0]->shape,
                  node->op->fast->result_order(&call, 0, order) ? order : NULL);
}

static double pass_seconds(Graph *graph, const Node *node, const Tensor *parts, int wanted) {
    Call call = op_whole_call(node, (Tensor[]){parts[wanted == 0], parts[wanted == 2 ? 1 : 2]}, graph->error);
    call.results[0] = result_for(graph, node);
    call.threads = 1;
    call.scratch = arena_allocate_bulk(graph->arena, node->op->fast->scratch_bytes(&call), graph->error);
    double best = INFINITY;
    for (int repeat = 0; repeat < REPEATS && !graph_failed(graph); repeat++) {
        double start = omp_get_wtime();
        node->op->fast->run(&call);
        best = fmin(best, omp_get_wtime() - start);
    }
    return best;
}

static void measure(Graph *graph, const Layer *layer, double gemm) {
    Shape input = SHAPE(layer->samples, layer->channels);
    Shape weights = SHAPE(layer->filters, layer->channels / layer->groups);
    Sliding sliding = {0};
    for (int axis = 0; axis < layer->spatial; axis++) {
        input.dims[input.rank++] = layer->side;
        weights.dims[weights.rank++] = layer->taps;
        sliding.strides[axis] = layer->stride;
        sliding.dilations[axis] = 1;
        sliding.pads[axis] = layer->pad;
        sliding.extents[axis] = (layer->side + 2 * layer->pad - layer->taps) / layer->stride + 1;
    }
    Value *given[] = {build_variable(graph, &(Variable){.name = "x"}, DTYPE_F32, input),
                      build_variable(graph, &(Variable){.name = "w"}, DTYPE_F32, weights)};
    Value *passes[3] = {[2] = build_convolution(graph, given[0], given[1], layer->groups, &sliding)};
    build_gradients(graph, &(Differentiation){1, &passes[2], NULL, 2, given}, passes);
    Tensor parts[3];
    for (int part = 0; part < 3; part++) {
        parts[part] = result_for(graph, kernel_node(passes[part]));
    }
    double flops =
        2.0 * (double)shape_count(&passes[2]->shape) * (double)shape_count(&weights) / (double)layer->filters;
    printf("%-20s", layer->name);
    for (int part = 0; part < 3; part++) {
        double seconds = pass_seconds(graph, kernel_node(passes[part]), parts, part);
        printf("  %7.3f ms %5.2fx", 1e3 * seconds, flops / seconds / gemm);
    }
    printf("\n");
}

int main(int count, char **arguments) {
    static Error error;
    Arena arena = {0};
    double gemm = gemm_rate(graph_create(&arena, &error));
    printf("product %4.0f GFLOP/s %18s %18s %18s\n", gemm / 1e9, "input gradient", "weight gradient",
           "output");
    for (int index = 0; index < COUNT_OF(LAYERS) && !error_is_set(&error); index++) {
        if (count < 2 || glob_matches(arguments[1], LAYERS[index].name)) {
            measure(graph_create(&arena, &error), &LAYERS[index], gemm);
        }
        arena_release(&arena);
    }
    fputs(error.message, stderr);
    return (int)error.status;
}
