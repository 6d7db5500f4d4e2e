/* The samples of one input, from any data file. docs/data.md has the job file's syntax.
 *
 * A source is opened, which reads headers only, then fitted to the model's input, then loaded and read.
 * Planning stops before loading. */
#ifndef WEFT_FORMATS_DATA_SAMPLES_H
#define WEFT_FORMATS_DATA_SAMPLES_H

#include "core/region.h"
#include "formats/document.h"

typedef struct SampleSource SampleSource;

typedef struct {
    const char *name;  /* The input's. */
    const char *place; /* The file, for messages. */
    int64_t count;     /* Final once loaded. Until then it is 0 where the header does not tell. */
    Shape shape;       /* Of one sample, so without the batch's axis. */
    DType dtype;
    bool shapeless;         /* Tokens without a `window`: the shape is unknown until samples_fit gives it. */
    int64_t resident_bytes; /* The most that reading keeps in memory. It does not grow with a large file. */
    SampleSource *source;
} Samples;

/* From the value under `data.train.<name>`: a path, or a mapping with options. Paths are relative to
 * `job_path`, which may be NULL. Everything lives in the arena. */
Samples *samples_open(Arena *arena, const char *name, const Entry *value, const char *job_path, Error *error);

/* Over memory that outlives the arena's use, with any strides. The first axis counts samples. */
Samples *samples_of_tensor(Arena *arena, const char *name, const Tensor *tensor, Error *error);

/* Gives the samples the type and shape that the model takes. Shapes fit if their element counts agree, unless
 * one is the other's axes in another order. Without this call they stay as the file has them. */
bool samples_fit(Samples *samples, DType dtype, const Shape *shape, Error *error);

/* Unpacks what cannot be read in place, and settles the count. Refuses a source without samples. */
bool samples_load(Samples *samples, Error *error);

/* The count that loaded sources share. Refuses counts that differ. */
bool samples_common_count(Samples *const *sources, int source_count, int64_t *count, Error *error);

/* Whether the first samples of two loaded sources are equal, but for negative (ignored) labels. */
bool samples_repeat(const Samples *labels, const Samples *inputs);

/* Reads consecutive samples, from `first` on, along the block's first axis. The region's other axes say which
 * part of each, and NULL is all. Refuses a value that an integer block cannot hold, naming the sample.
 * Threads may call it at once. */
bool samples_read(const Samples *samples, int64_t first, const Region *region, const Tensor *block,
                  Error *error);

/* The same for any samples, with a number in `indices` for each of the block's rows. */
bool samples_gather(const Samples *samples, const int64_t *indices, const Region *region, const Tensor *block,
                    Error *error);

/* Has the system start to fetch a whole sample that will be read soon. Faults are left for that read to
 * report. */
void samples_read_ahead(const Samples *samples, int64_t sample);

/* Consecutive whole samples, as a new tensor in the arena. */
bool samples_take(Arena *arena, const Samples *samples, int64_t first, int64_t count, Tensor *taken,
                  Error *error);

/* "labels.npy: sample 17", or the sample's own file. Samples count from 0. */
const char *samples_describe(Arena *arena, const Samples *samples, int64_t sample);

#endif
