#include "ops/kernels/pool.h"

#include "ops/kernels/threads.h"

enum { ELEMENT_MULTIPLICATIONS = 16 }; /* What takes as long as pooling one input. */

static Tensor share_of(const Tensor *tensor, int64_t sample, int64_t pieces, int64_t piece) {
    Tensor one = tensor_slice(tensor, 0, sample, 1);
    int64_t start = block_start(tensor->shape.dims[1], pieces, piece);
    return tensor_slice(&one, 1, start, block_start(tensor->shape.dims[1], pieces, piece + 1) - start);
}

static void run(const Call *call) {
    const Pool pool = pool_of_call(call);
    const PoolKernels *kernels = CHOOSE_VARIANT(pool_kernels);
    const int64_t samples = pool.input.shape.dims[0];
    const int threads = threads_for((double)shape_count(&pool.input.shape) * ELEMENT_MULTIPLICATIONS,
                                    THREAD_MULTIPLICATIONS, call->threads);
    const int64_t pieces = pieces_for(samples, threads);
#pragma omp parallel for num_threads(call->threads) schedule(static) if (threads > 1)
    for (int64_t item = 0; item < samples * pieces; item++) {
        Pool share = pool;
        share.input = share_of(&pool.input, item / pieces, pieces, item % pieces);
        share.output = share_of(&pool.output, item / pieces, pieces, item % pieces);
        share.taps = share_of(&pool.taps, item / pieces, pieces, item % pieces);
        if (pool.pass == POOL_PLACE) {
            tensor_fill(&share.input, 0);
        }
        if (shape_count(&share.output.shape) > 0) {
            kernels->run(&share);
        }
    }
}

static bool result_order(const Call *call, int result, int *order) {
    (void)result;
    const Tensor *operand = &call->operands[call->node->rule->operand_count - 1];
    tensor_order(operand, order); /* The taps keep the order of the forward pass. */
    return true;
}

static int64_t scratch_bytes(const Call *call) {
    return call->results[0].dtype == DTYPE_F32 ? 0 : -1;
}

const FastKernel fast_pool = {.result_order = result_order, .scratch_bytes = scratch_bytes, .run = run};
