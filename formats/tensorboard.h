/* TensorBoard's event files: a new one for each time that a run starts or resumes. */
#ifndef WEFT_FORMATS_TENSORBOARD_H
#define WEFT_FORMATS_TENSORBOARD_H

#include "formats/file.h"

typedef struct EventLog EventLog;

typedef struct {
    const char *tag;
    double value;
} TaggedScalar;

/* Goes on after `done` steps: cuts later steps, and a torn last record, off the files that Weft wrote in the
 * folder before. The log lives in the arena. */
EventLog *event_log_open(Arena *arena, const char *folder, int64_t done, Error *error);

/* Appends one event, which a reader sees at once. Scalars that are not finite are left out. */
bool event_log_add(EventLog *log, int64_t step, const TaggedScalar *scalars, int count, Error *error);

/* Returns once the events are on the disk. */
bool event_log_sync(const EventLog *log, Error *error);

#endif
