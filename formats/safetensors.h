/* Safetensors files: reading them in place, and writing them from many ranks at once. */
#ifndef WEFT_FORMATS_SAFETENSORS_H
#define WEFT_FORMATS_SAFETENSORS_H

#include "core/region.h"
#include "core/table.h"
#include "formats/file.h"

enum { SAFETENSORS_MAX_HEADER = 100000000 }; /* The format's own limit, in bytes. */

typedef struct {
    const char *name;
    Tensor tensor;  /* Row-major, read-only and perhaps unaligned: copy from it with tensor_copy. */
    int64_t offset; /* Of its first byte in the file. */
} SafetensorsEntry;

/* A file's contents, without its metadata. */
typedef struct {
    const char *path;
    LIST(SafetensorsEntry) entries;
    Table names;
    const char *header; /* The bytes before the first tensor. */
    int64_t header_size;
    int64_t size; /* Of the whole file. */
} Safetensors;

/* Maps the file for the arena's lifetime, and reads and checks only its header. */
Safetensors *safetensors_open(Arena *arena, const char *path, Error *error);
Safetensors *safetensors_parse(Arena *arena, const MappedFile *file, Error *error);

/* Each gives NULL if there is none of that name. */
const SafetensorsEntry *safetensors_entry(const Safetensors *contents, const char *name);
const Tensor *safetensors_find(const Safetensors *contents, const char *name);

/* Writing takes these steps, with the ranks agreeing on success between them:
 *   1. every rank: safetensors_begin, the same safetensors_add calls, safetensors_lay_out;
 *   2. one rank:   file_create_outline with safetensors_outline, usually at a file_draft_path;
 *   3. every rank: file_open with FILE_UPDATE, safetensors_write for each of its blocks, file_sync;
 *   4. one rank:   file_commit.
 * Entries keep the order in which they were added, and their tensors have no data. */
Safetensors *safetensors_begin(Arena *arena);
void safetensors_add(Safetensors *contents, const char *name, DType dtype, Shape shape);

/* Makes the entries findable by name, as opening and laying out both do. */
bool safetensors_index(Safetensors *contents, Error *error);

/* Settles the header and the offsets. Refuses a name that repeats or is not UTF-8. */
bool safetensors_lay_out(Safetensors *contents, Error *error);

FileOutline safetensors_outline(const Safetensors *contents);

/* Writes a block with any strides and type to its place in the entry. A NULL region is the whole tensor. */
bool safetensors_write(const File *file, const SafetensorsEntry *entry, const Region *region,
                       const Tensor *block, Error *error);

#endif
