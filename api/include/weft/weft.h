/* Weft: training across MPI ranks, where a strategy changes speed and memory, never the result. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include "weft/function.h"
#include "weft/job.h"
#include "weft/model.h"
#include "weft/operations.h"
#include "weft/program.h"
#include "weft/scope.h"
#include "weft/sparse.h"
#include "weft/status.h"
#include "weft/tensor.h"
#include "weft/train.h"
#include "weft/world.h"

#endif
