/* Reading, writing and naming files. Every error names the file. */
#ifndef WEFT_FORMATS_FILE_H
#define WEFT_FORMATS_FILE_H

#include "core/tensor.h"

/* A regular file, mapped read-only. Its pages are read when they are touched. */
typedef struct {
    const char *path;
    const char *data; /* Not NULL, even for an empty file, and not terminated. */
    int64_t size;
} MappedFile;

/* The mapping lasts as long as the arena. A file that cannot be opened is bad input. */
bool file_map(Arena *arena, const char *path, MappedFile *file, Error *error);

/* Takes pages out of the resident set, which a memory limit counts. They stay readable. Memory that did not
 * come from file_map is left alone, so any range or tensor may be passed. */
void file_drop(const void *start, int64_t size);
void file_drop_tensor(const Tensor *tensor);

/* An open file that closes with its arena. Threads may share it to read. */
typedef struct {
    const char *path;
    int descriptor;
    struct WriteBehind *behind; /* Under FILE_UPDATE. */
} File;

typedef enum {
    FILE_READ,    /* A regular file. */
    FILE_UPDATE,  /* One that exists, to be written in place and not read soon. */
    FILE_CREATE,  /* A new or emptied one. */
    FILE_SCRATCH, /* One without a name, in the folder `path`. */
} FileMode;

File *file_open(Arena *arena, const char *path, FileMode mode, Error *error);

/* All of the bytes, or an error. Nothing is written through a mapping, so a full disk is an error too. */
bool file_read_at(const File *file, int64_t offset, void *bytes, int64_t size, Error *error);
bool file_write_at(const File *file, int64_t offset, const void *bytes, int64_t size, Error *error);

/* Has the system start to read the bytes into its cache, and does not wait for them. A size of 0 is all the
 * rest. */
void file_read_ahead(const File *file, int64_t offset, int64_t size);

/* Grows whenever this process has the system fetch something that is not in its cache. */
int64_t file_blocks_fetched(void);

/* Returns once what was written is on the disk. */
bool file_sync(const File *file, Error *error);

/* How a file starts, and its whole size. What lies between is written later. */
typedef struct {
    const char *header;
    int64_t header_size;
    int64_t size;
} FileOutline;

/* Creates or empties the file, and gives it its header and size. It is not synced. */
bool file_create_outline(const char *path, FileOutline outline, Error *error);

/* Of the contents, without making them resident. Runs record it, so it must never change. */
uint64_t file_hash(const char *path, Error *error);

/* Where a new version of `path` is written before file_commit: beside it, and the same on every rank. */
const char *file_draft_path(Arena *arena, const char *path);

/* Renames a synced file or folder to `path`, atomically and durably. */
bool file_commit(const char *draft, const char *path, Error *error);

/* Draft, sync and commit in one. A failure leaves the old file whole and no draft. */
bool file_replace(const char *path, const void *bytes, int64_t size, Error *error);

/* Makes the folder and its missing parents. */
bool folder_create(const char *path, Error *error);

bool file_exists(const char *path);

/* "a/b" for "a/b/c", and "." for "c". */
const char *path_folder(Arena *arena, const char *path);

/* `path` as seen from the folder that holds `file`. It is unchanged if it is absolute, or `file` is NULL. */
const char *path_beside(Arena *arena, const char *file, const char *path);

/* In either letter case. The suffix includes its dot. */
bool path_has_suffix(const char *path, const char *suffix);

#endif
