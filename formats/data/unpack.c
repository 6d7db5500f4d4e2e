/* For data that cannot be read in place: streams to take it from, and spools to keep it in. */
#include "formats/data/array.h"

#include "core/integer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK_BYTES = 128 << 10 }; /* What zlib advises for speed. */

struct Stream {
    const char *path;
    gzFile file;
};

static void close_stream(void *file) {
    gzclose_r(file);
}

Stream *stream_open(Arena *arena, const char *path, Error *error) {
    const File *file = file_open(arena, path, FILE_READ, error);
    if (!file) {
        return NULL;
    }
    Stream *stream = ARENA_NEW(arena, Stream);
    *stream = (Stream){.path = file->path, .file = gzdopen(dup(file->descriptor), "rb")};
    if (!stream->file) {
        error_set(error, STATUS_FAILED, "%s: cannot be read: out of memory or of file descriptors", path);
        return NULL;
    }
    gzbuffer(stream->file, CHUNK_BYTES);
    arena_defer(arena, close_stream, stream->file);
    return stream;
}

bool stream_is_gzipped(Stream *stream) {
    return !gzdirect(stream->file);
}

int stream_read(Stream *stream, void *bytes, int size, Error *error) {
    int count = gzread(stream->file, bytes, size);
    int code = Z_OK;
    const char *cause = gzerror(stream->file, &code);
    if (count == size || code == Z_OK) {
        return count;
    }
    const char *after_descriptor = strstr(cause, ": ");
    error_set(error, code == Z_ERRNO || code == Z_MEM_ERROR ? STATUS_FAILED : STATUS_BAD_INPUT,
              "%s: cannot be unpacked: %s", stream->path, after_descriptor ? after_descriptor + 2 : cause);
    return -1;
}

struct Spool {
    Arena *arena;
    char *bytes;
    int64_t size;
    int64_t capacity;
    const File *file;
    int64_t file_size;
};

static void free_spool(void *spool) {
    free(((Spool *)spool)->bytes);
}

Spool *spool_create(Arena *arena) {
    Spool *spool = ARENA_NEW(arena, Spool);
    spool->arena = arena;
    arena_defer(arena, free_spool, spool);
    return spool;
}

static bool spill(Spool *spool, Error *error) {
    if (!spool->file) {
        const char *folder = getenv("TMPDIR"); /* /tmp is often memory itself. */
        spool->file = file_open(spool->arena, folder && *folder ? folder : "/var/tmp", FILE_SCRATCH, error);
    }
    if (!spool->file || !file_write_at(spool->file, spool->file_size, spool->bytes, spool->size, error)) {
        return false;
    }
    spool->file_size += spool->size;
    spool->size = 0;
    return true;
}

bool spool_append(Spool *spool, const void *bytes, int64_t size, Error *error) {
    if (spool->size + size > ARRAY_RESIDENT_LIMIT && !spill(spool, error)) {
        return false;
    }
    if (!spool->bytes || spool->size + size > spool->capacity) {
        int64_t capacity = larger(2 * (spool->size + size), CHUNK_BYTES);
        char *grown = realloc(spool->bytes, capacity);
        if (!grown) {
            return FAIL(error, "out of memory for %" PRId64 " bytes", capacity);
        }
        spool->bytes = grown;
        spool->capacity = capacity;
    }
    memcpy(spool->bytes + spool->size, bytes, size);
    spool->size += size;
    return true;
}

bool spool_finish(Spool *spool, Array *array, Error *error) {
    if (spool->file) {
        if (!spill(spool, error)) {
            return false;
        }
        free(spool->bytes);
        spool->bytes = NULL;
    }
    array->file = spool->file;
    array->tensor.data = spool->bytes ? spool->bytes : (char *)spool;
    array->origin = array->tensor.data;
    array->packed_start = 0;
    return true;
}

static bool inflate_into(Spool *spool, Stream *stream, const Array *array, char *chunk, Error *error) {
    if (stream_read(stream, chunk, (int)array->packed_start, error) < 0) {
        return false;
    }
    int64_t left = tensor_bytes(&array->tensor);
    for (;;) { /* To the very end, where zlib checks the checksum. */
        int count = stream_read(stream, chunk, CHUNK_BYTES, error);
        if (count < 0) {
            return false;
        }
        if (count > left || (count == 0 && left > 0)) {
            return REFUSE(error, "%s: is %s for its header's %s %s", stream->path,
                          count ? "too long" : "too short", dtype_name(array->tensor.dtype),
                          shape_text(&array->tensor.shape).text);
        }
        if (count == 0) {
            return true;
        }
        if (!spool_append(spool, chunk, count, error)) {
            return false;
        }
        left -= count;
    }
}

bool array_unpack(Arena *arena, const char *path, Array *array, Error *error) {
    if (!array->packed_start) {
        return true;
    }
    Arena scratch = {0};
    Spool *spool = spool_create(arena);
    Stream *stream = stream_open(&scratch, path, error);
    bool unpacked = stream &&
                    inflate_into(spool, stream, array, arena_allocate(&scratch, CHUNK_BYTES), error) &&
                    spool_finish(spool, array, error);
    arena_release(&scratch);
    return unpacked;
}
