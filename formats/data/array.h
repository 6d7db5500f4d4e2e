/* A tensor that lies in a data file, and the formats that hold one. */
#ifndef WEFT_FORMATS_DATA_ARRAY_H
#define WEFT_FORMATS_DATA_ARRAY_H

#include "formats/file.h"

/* Up to here an array is read through memory, which is fastest. A larger one is read with system calls, whose
 * pages no memory limit charges to the resident set. */
enum { ARRAY_RESIDENT_LIMIT = 64 << 20 };

typedef struct {
    Tensor tensor;
    const File *file; /* If set, the tensor's memory is never touched, and stands for places in this file. */
    const char *origin;   /* The address that stands for the file's first byte. */
    int64_t packed_start; /* If not 0: the elements are still gzipped, behind this many bytes of header. */
} Array;

/* These read a header. `name` picks a tensor where a file has several. */
typedef bool ArrayOpen(Arena *arena, const char *path, const char *name, Array *array, Error *error);
ArrayOpen npy_open, idx_open, safetensors_open_array;

/* A file of nothing but elements, along one axis. */
bool raw_open(Arena *arena, const char *path, DType dtype, Array *array, Error *error);

/* Points the array's tensor, whose type and shape are set, at a place in the file. */
bool array_place(Arena *arena, const MappedFile *file, int64_t offset, Array *array, Error *error);

/* Makes a gzipped array readable. */
bool array_unpack(Arena *arena, const char *path, Array *array, Error *error);

/* The end of a message about an absent name: the nearest of the names, which end with NULL, or the first few.
 */
const char *names_hint(Arena *arena, const char *absent, const char *const *names);

/* Receives a part of `to` and the elements for it, which are in memory. False stops the reading. */
typedef bool ArrayCopy(const Tensor *to, const Tensor *from, void *context);

typedef struct {
    const Array *array;
    ArrayCopy *copy;
    void *context;
    Error *error;
} ArrayReader;

/* Brings a view of the array's tensor into `to`, with bounded memory. */
bool array_read(const ArrayReader *reader, const Tensor *to, const Tensor *from);

/* Starts to fetch a view that will be read soon, if it lies in the file without gaps. */
void array_read_ahead(const Array *array, const Tensor *view);

/* Collects bytes in memory, or in a nameless file once they pass ARRAY_RESIDENT_LIMIT. */
typedef struct Spool Spool;

Spool *spool_create(Arena *arena);
bool spool_append(Spool *spool, const void *bytes, int64_t size, Error *error);

/* Points the array's tensor at the bytes. */
bool spool_finish(Spool *spool, Array *array, Error *error);

/* A file read from start to end, and inflated if it is gzipped. It closes with the arena. */
typedef struct Stream Stream;

Stream *stream_open(Arena *arena, const char *path, Error *error);
bool stream_is_gzipped(Stream *stream);

/* How many bytes were read, which is `size` unless the file ended. -1 on failure. */
int stream_read(Stream *stream, void *bytes, int size, Error *error);

#endif
