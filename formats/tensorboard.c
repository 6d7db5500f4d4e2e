/* A record is a length, its checksum, that many bytes of an Event, and their checksum, all little-endian. */
#include "formats/tensorboard.h"

#include "core/glob.h"
#include "tensorboard.pb-c.h"

#include <dirent.h>
#include <errno.h>
#include <isa-l/crc.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    HEAD_BYTES = sizeof(uint64_t) + sizeof(uint32_t),
    FRAME_BYTES = HEAD_BYTES + sizeof(uint32_t),
    MOST_EVENT_BYTES = 1024,
    MOST_SCALARS = 8,
};

struct EventLog {
    Arena *arena;
    const char *folder;
    int64_t done;
    const File *file; /* NULL until the first event. */
    int64_t size;
};

/* CRC-32C, rotated and offset as the format asks. */
static uint32_t checksum(const void *bytes, size_t size) {
    const uint32_t crc = ~crc32_iscsi((unsigned char *)bytes, (int)size, UINT32_MAX);
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8U;
}

/* The event of the record at `offset`, which it then moves past. NULL unless that record is whole. */
static Board__Event *read_event(const MappedFile *file, int64_t *offset) {
    const uint8_t *record = (const uint8_t *)file->data + *offset;
    const int64_t room = file->size - *offset - FRAME_BYTES;
    uint64_t length = 0;
    if (room < 0) {
        return NULL;
    }
    memcpy(&length, record, sizeof length);
    if (length > MOST_EVENT_BYTES || (int64_t)length > room) {
        return NULL;
    }
    const uint32_t expected = checksum(record + HEAD_BYTES, length);
    if (memcmp(record + HEAD_BYTES + length, &expected, sizeof expected) != 0) {
        return NULL;
    }
    *offset += FRAME_BYTES + (int64_t)length;
    return board__event__unpack(NULL, length, record + HEAD_BYTES);
}

/* Where the last scalars of a step up to `done` end. */
static int64_t bytes_to_keep(const MappedFile *file, int64_t done) {
    int64_t kept = 0;
    int64_t offset = 0;
    for (Board__Event *event = read_event(file, &offset); event; event = read_event(file, &offset)) {
        kept = event->summary && event->step <= done ? offset : kept;
        board__event__free_unpacked(event, NULL);
    }
    return kept;
}

static void cut_back(const char *path, int64_t done, Error *error) {
    Arena scratch = {0};
    MappedFile file;
    if (file_map(&scratch, path, &file, error)) {
        const int64_t kept = bytes_to_keep(&file, done);
        if (kept ? truncate(path, kept) : unlink(path)) {
            error_set(error, STATUS_FAILED, "%s: %s", path, strerror(errno));
        }
    }
    arena_release(&scratch);
}

EventLog *event_log_open(Arena *arena, const char *folder, int64_t done, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing) {
        error_set(error, STATUS_FAILED, "%s: %s", folder, strerror(errno));
        return NULL;
    }
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (glob_matches("events.out.tfevents.*.weft", entry->d_name)) {
            cut_back(arena_format(arena, "%s/%s", folder, entry->d_name), done, error);
        }
    }
    closedir(listing);
    const EventLog log = {.arena = arena, .folder = folder, .done = done};
    return error_is_set(error) ? NULL : arena_copy(arena, &log, sizeof log);
}

static double wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static Board__Event event_at(int64_t step) {
    Board__Event event = BOARD__EVENT__INIT;
    event.has_wall_time = event.has_step = true;
    event.wall_time = wall_time();
    event.step = step;
    return event;
}

static bool write_event(EventLog *log, const Board__Event *event, Error *error) {
    uint8_t record[FRAME_BYTES + MOST_EVENT_BYTES];
    const uint64_t length = board__event__get_packed_size(event);
    if (length > MOST_EVENT_BYTES) {
        return FAIL(error, "%s: an event is too long", log->file->path);
    }
    board__event__pack(event, record + HEAD_BYTES);
    const uint32_t sums[] = {checksum(&length, sizeof length), checksum(record + HEAD_BYTES, length)};
    memcpy(record, &length, sizeof length);
    memcpy(record + sizeof length, &sums[0], sizeof *sums);
    memcpy(record + HEAD_BYTES + length, &sums[1], sizeof *sums);
    const int64_t offset = log->size;
    log->size += FRAME_BYTES + (int64_t)length;
    return file_write_at(log->file, offset, record, log->size - offset, error);
}

/* Readers take files in the order of their names. The start makes a live one forget the steps that were cut.
 */
static bool begin_file(EventLog *log, Error *error) {
    Board__Event version = event_at(0);
    Board__Event start = event_at(log->done + 1);
    Board__Session session = BOARD__SESSION__INIT;
    version.file_version = (char *)"brain.Event:2";
    session.has_status = true;
    session.status = BOARD__SESSION__STATUS__START;
    start.session = &session;
    const int64_t microseconds = (int64_t)(version.wall_time * 1e6);
    const char *path = arena_format(log->arena, "%s/events.out.tfevents.%010lld.%06lld.weft", log->folder,
                                    (long long)microseconds / 1000000, (long long)microseconds % 1000000);
    log->file = file_open(log->arena, path, FILE_CREATE, error);
    return log->file && write_event(log, &version, error) && write_event(log, &start, error);
}

bool event_log_add(EventLog *log, int64_t step, const TaggedScalar *scalars, int count, Error *error) {
    Board__Scalar messages[MOST_SCALARS];
    Board__Scalar *listed[MOST_SCALARS];
    Board__Summary summary = BOARD__SUMMARY__INIT;
    summary.scalars = listed;
    for (int index = 0; index < count && index < MOST_SCALARS; index++) {
        if (isfinite(scalars[index].value)) {
            Board__Scalar *message = listed[summary.n_scalars++] = &messages[index];
            board__scalar__init(message);
            message->tag = (char *)scalars[index].tag;
            message->has_value = true;
            message->value = (float)scalars[index].value;
        }
    }
    if (!log->file && !begin_file(log, error)) {
        return false;
    }
    Board__Event event = event_at(step);
    event.summary = &summary;
    return write_event(log, &event, error);
}

bool event_log_sync(const EventLog *log, Error *error) {
    return !log->file || file_sync(log->file, error);
}
