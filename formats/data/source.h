/* What lies behind Samples, shared by the files of this folder. */
#ifndef WEFT_FORMATS_DATA_SOURCE_H
#define WEFT_FORMATS_DATA_SOURCE_H

#include "formats/data/array.h"
#include "formats/data/csv.h"
#include "formats/data/samples.h"

/* One number for all, or one for each index of a sample's first axis. */
typedef struct {
    int count; /* 0 if values stay as they are. */
    double *scales;
    double *offsets;
} Scaling;

typedef struct {
    bool used;
    int64_t length; /* 0 until the model gives it. */
    int64_t stride; /* 0 for the length. */
    int64_t shift;
} Windows;

struct SampleSource {
    Arena *arena;
    Array array; /* As the file has it, or a glob's first file. */
    ArrayOpen *open;
    const char *tensor_name;
    char **paths; /* Of a glob, with one for each sample. */
    const Csv *csv;
    Windows windows;
    Shape transposition; /* The axes of a sample in their new order, or none. */
    bool reshaped;       /* The job gave a `shape`. */
    Scaling scaling;
};

/* A view of an array's tensor with samples along its first axis: cut into windows, transposed, and given that
 * axis if the array is one file of a glob. */
Tensor source_arrange(const SampleSource *source, const Tensor *stored);

/* Settles what `samples` says of itself from its source, whose array is open. */
bool source_describe(Samples *samples, Error *error);

bool scaling_read(Arena *arena, const Entry *options, Scaling *scaling, Error *error);
bool scaling_check(const Samples *samples, Error *error);

/* Rescales a block of samples in place. `channels` is the block's part of a sample's first axis. */
void scaling_apply(const Scaling *scaling, const Stripe *channels, const Tensor *block);

#endif
