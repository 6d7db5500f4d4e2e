/* Where the values lie that a pipeline's segments leave for one another, on one rank. */
#ifndef WEFT_RUNTIME_EXECUTOR_CARRIED_H
#define WEFT_RUNTIME_EXECUTOR_CARRIED_H

#include "parallel/pipeline/pipeline.h"

typedef struct {
    const Pipeline *pipeline;
    int rank;
    int64_t *slot_bytes; /* This and the starts are by carried number. */
    int64_t *starts;
    int64_t bytes;
    char *memory; /* For the caller to set. Nothing in it lasts from step to step. */
} CarriedMemory;

CarriedMemory carried_lay_out(const Pipeline *pipeline, int rank, Arena *arena);

static inline char *carried_address(const CarriedMemory *memory, const Carried *carried, int microbatch) {
    return memory->memory + memory->starts[carried->number] +
           memory->slot_bytes[carried->number] * (microbatch % carried->slots);
}

Tensor carried_block(const CarriedMemory *memory, const Carried *carried, int microbatch);

#endif
