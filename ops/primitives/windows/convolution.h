/* A convolution is one sum of products, input * weights * output, over samples, groups, channels, filters,
 * positions and taps. A node computes the derivative by one of the three parts from the other two. */
#ifndef WEFT_OPS_PRIMITIVES_CONVOLUTION_H
#define WEFT_OPS_PRIMITIVES_CONVOLUTION_H

#include "ops/op.h"
#include "ops/primitives/windows/sliding.h"

/* A node's operands are the parts that it does not compute, in this order. */
typedef enum { PART_INPUT, PART_WEIGHTS, PART_OUTPUT, PART_COUNT } ConvolutionPart;

static inline int operand_of(ConvolutionPart part, ConvolutionPart wanted) {
    return (int)part - (part > wanted);
}

static inline ConvolutionPart part_of(int operand, ConvolutionPart wanted) {
    return (ConvolutionPart)(operand + (operand >= (int)wanted));
}

enum { SAMPLE_AXIS, GROUP_AXIS, CHANNEL_AXIS, SPACE_AXIS };   /* Of the input and the output. */
enum { WEIGHT_GROUP_AXIS, FILTER_AXIS, WEIGHT_CHANNEL_AXIS }; /* Then the taps, from SPACE_AXIS. */

/* A call, as a problem on whole tensors of six axes. The output's channels are the filters. */
typedef struct {
    ConvolutionPart wanted;
    Geometry geometry;
    union {
        Tensor parts[PART_COUNT];
        struct {
            Tensor input;
            Tensor weights;
            Tensor output;
        };
    };
} Convolution;

Convolution convolution_of_call(const Call *call);

#endif
