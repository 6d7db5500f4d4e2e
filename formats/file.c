#include "formats/file.h"

#include "core/integer.h"
#include "formats/write_behind.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Touching a page maps its neighbours too, this far. It is also a multiple of every page size. */
enum { FAULT_AROUND = 64 << 10 };

enum { WRITTEN_AT_ONCE = 8 << 20 }; /* So that the disk starts on a large tensor early. */

static void close_file(void *file) {
    close(((File *)file)->descriptor);
}

static int open_scratch(Arena *arena, const char *folder) {
    char *path = arena_format(arena, "%s/weft-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0) {
        unlink(path);
    }
    return descriptor;
}

static File *keep_file(Arena *arena, const char *path, int descriptor) {
    File *file = ARENA_NEW(arena, File);
    *file = (File){.path = arena_format(arena, "%s", path), .descriptor = descriptor};
    arena_defer(arena, close_file, file);
    return file;
}

static File *open_to_read(Arena *arena, const char *path, struct stat *status, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A pipe must not make us wait. */
    if (descriptor < 0) {
        error_set(error, STATUS_BAD_INPUT, "%s: cannot be read: %s", path, strerror(errno));
        return NULL;
    }
    File *file = keep_file(arena, path, descriptor);
    if (fstat(descriptor, status) != 0 || !S_ISREG(status->st_mode)) {
        error_set(error, STATUS_BAD_INPUT, "%s: is not a regular file", path);
        return NULL;
    }
    return file;
}

File *file_open(Arena *arena, const char *path, FileMode mode, Error *error) {
    if (mode == FILE_READ) {
        return open_to_read(arena, path, &(struct stat){0}, error);
    }
    int flags = O_RDWR | O_CLOEXEC | (mode == FILE_CREATE ? O_CREAT | O_TRUNC : 0);
    int descriptor = mode == FILE_SCRATCH ? open_scratch(arena, path) : open(path, flags, DEFFILEMODE);
    if (descriptor < 0) {
        error_set(error, STATUS_FAILED, "%s: cannot be written: %s", path, strerror(errno));
        return NULL;
    }
    File *file = keep_file(arena, path, descriptor);
    file->behind = mode == FILE_UPDATE ? ARENA_NEW(arena, WriteBehind) : NULL;
    return file;
}

/* Dropping pages that no file backs would zero them, so file_drop checks against all live mappings. */
typedef struct Mapped {
    char *start;
    int64_t size;
    struct Mapped *next;
} Mapped;

static Mapped *mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static void unmap(void *resource) {
    Mapped *mapped = resource;
    pthread_mutex_lock(&mappings_lock);
    Mapped **link = &mappings;
    while (*link != mapped) {
        link = &(*link)->next;
    }
    *link = mapped->next;
    pthread_mutex_unlock(&mappings_lock);
    munmap(mapped->start, mapped->size);
}

static bool map_whole(Arena *arena, int descriptor, MappedFile *file, Error *error) {
    char *start = mmap(NULL, file->size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) {
        return FAIL(error, "%s: cannot be mapped: %s", file->path, strerror(errno));
    }
    Mapped *mapped = ARENA_NEW(arena, Mapped);
    pthread_mutex_lock(&mappings_lock);
    *mapped = (Mapped){.start = start, .size = file->size, .next = mappings};
    mappings = mapped;
    pthread_mutex_unlock(&mappings_lock);
    arena_defer(arena, unmap, mapped);
    file->data = start;
    return true;
}

bool file_map(Arena *arena, const char *path, MappedFile *file, Error *error) {
    Arena scratch = {0};
    struct stat status = {0};
    const File *opened = open_to_read(&scratch, path, &status, error);
    *file = (MappedFile){.path = arena_format(arena, "%s", path), .data = "", .size = status.st_size};
    bool mapped = opened && (file->size == 0 || map_whole(arena, opened->descriptor, file, error));
    arena_release(&scratch);
    return mapped;
}

void file_drop(const void *start, int64_t size) {
    pthread_mutex_lock(&mappings_lock);
    for (const Mapped *mapped = mappings; mapped && size > 0; mapped = mapped->next) {
        uintptr_t offset = (uintptr_t)start - (uintptr_t)mapped->start;
        if (offset < (uintptr_t)mapped->size) {
            int64_t first = (int64_t)offset / FAULT_AROUND * FAULT_AROUND;
            int64_t end = smaller((int64_t)offset + size + FAULT_AROUND, mapped->size);
            first = larger(first - FAULT_AROUND, 0);
            madvise(mapped->start + first, end - first, MADV_DONTNEED);
            break;
        }
    }
    pthread_mutex_unlock(&mappings_lock);
}

void file_drop_tensor(const Tensor *tensor) {
    const Interval addresses = tensor_addresses(tensor);
    if (tensor->data) {
        file_drop((const char *)tensor->data + (addresses.start - (intptr_t)tensor->data),
                  addresses.end - addresses.start);
    }
}

bool file_read_at(const File *file, int64_t offset, void *bytes, int64_t size, Error *error) {
    for (int64_t done = 0; done < size;) {
        ssize_t count = pread(file->descriptor, (char *)bytes + done, size - done, offset + done);
        if (count == 0) {
            return REFUSE(error, "%s: ends before byte %" PRId64, file->path, offset + size);
        }
        if (count < 0 && errno != EINTR) {
            return FAIL(error, "%s: cannot be read: %s", file->path, strerror(errno));
        }
        done += larger(count, 0);
    }
    return true;
}

void file_read_ahead(const File *file, int64_t offset, int64_t size) {
    posix_fadvise(file->descriptor, offset, size, POSIX_FADV_WILLNEED);
}

int64_t file_blocks_fetched(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_inblock;
}

bool file_write_at(const File *file, int64_t offset, const void *bytes, int64_t size, Error *error) {
    for (int64_t done = 0; done < size;) {
        ssize_t count = pwrite(file->descriptor, (const char *)bytes + done,
                               smaller(size - done, WRITTEN_AT_ONCE), offset + done);
        const Interval written = {offset + done, offset + done + larger(count, 0)};
        if (count < 0 ? errno != EINTR
                      : file->behind && !write_behind(file->behind, file->descriptor, written)) {
            return FAIL(error, "%s: cannot be written: %s", file->path, strerror(errno));
        }
        done += larger(count, 0);
    }
    return true;
}

bool file_sync(const File *file, Error *error) {
    if (fsync(file->descriptor) != 0 && errno != EINVAL) { /* Some file systems have nothing to sync. */
        return FAIL(error, "%s: cannot be written: %s", file->path, strerror(errno));
    }
    return true;
}

bool file_create_outline(const char *path, FileOutline outline, Error *error) {
    Arena scratch = {0};
    const File *file = file_open(&scratch, path, FILE_CREATE, error);
    bool created = file && file_write_at(file, 0, outline.header, outline.header_size, error);
    if (created && ftruncate(file->descriptor, outline.size) != 0) {
        created = FAIL(error, "%s: cannot be written: %s", path, strerror(errno));
    }
    arena_release(&scratch);
    return created;
}

uint64_t file_hash(const char *path, Error *error) {
    enum { HASHED_AT_ONCE = 8 << 20 };
    Arena scratch = {0};
    MappedFile file = {0};
    uint64_t hash = 0;
    bool mapped = file_map(&scratch, path, &file, error);
    for (int64_t start = 0; mapped && start < file.size; start += HASHED_AT_ONCE) {
        int64_t size = smaller(file.size - start, HASHED_AT_ONCE);
        hash = XXH3_64bits_withSeed(file.data + start, (size_t)size, hash);
        file_drop(file.data + start, size);
    }
    arena_release(&scratch);
    return hash;
}

const char *file_draft_path(Arena *arena, const char *path) {
    return arena_format(arena, "%s.partial", path);
}

/* A new name lasts only once the folder that holds it is synced. */
static bool sync_name(const char *path, Error *error) {
    Arena scratch = {0};
    const char *folder = path_folder(&scratch, path);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = descriptor < 0 || file_sync(keep_file(&scratch, folder, descriptor), error);
    arena_release(&scratch);
    return synced;
}

bool file_commit(const char *draft, const char *path, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        return REFUSE(error, "%s: is not a regular file, so it is not replaced", path);
    }
    if (rename(draft, path) != 0) {
        return FAIL(error, "%s: cannot be written: %s", path, strerror(errno));
    }
    return sync_name(path, error);
}

bool file_replace(const char *path, const void *bytes, int64_t size, Error *error) {
    Arena scratch = {0};
    const char *draft = file_draft_path(&scratch, path);
    const File *file = file_open(&scratch, draft, FILE_CREATE, error);
    bool replaced = file && file_write_at(file, 0, bytes, size, error) && file_sync(file, error) &&
                    file_commit(draft, path, error);
    if (file && !replaced) {
        unlink(draft);
    }
    arena_release(&scratch);
    return replaced;
}

static bool create_one_folder(const char *path, Error *error) {
    if (mkdir(path, ACCESSPERMS) == 0) {
        return sync_name(path, error);
    }
    int cause = errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        return true;
    }
    return FAIL(error, "%s: the folder cannot be made: %s", path, strerror(cause));
}

bool folder_create(const char *path, Error *error) {
    Arena scratch = {0};
    bool created = true;
    for (const char *slash = strchr(path, '/'); created && slash; slash = strchr(slash + 1, '/')) {
        created = slash == path ||
                  create_one_folder(arena_format(&scratch, "%.*s", (int)(slash - path), path), error);
    }
    arena_release(&scratch);
    return created && create_one_folder(path, error);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

const char *path_folder(Arena *arena, const char *path) {
    return dirname(arena_format(arena, "%s", path));
}

const char *path_beside(Arena *arena, const char *file, const char *path) {
    const char *slash = file && path[0] != '/' ? strrchr(file, '/') : NULL;
    return arena_format(arena, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, slash ? file : "", path);
}

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path);
    return length >= strlen(suffix) && !strcasecmp(path + length - strlen(suffix), suffix);
}
