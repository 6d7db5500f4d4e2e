/* The commands that need no ranks. Each says why it failed. */
#ifndef WEFT_LAUNCH_LOCAL_H
#define WEFT_LAUNCH_LOCAL_H

#include "arguments/options.h"

#include <weft/job.h>

WeftStatus run_init(const Options *options);
WeftStatus run_inspect(const Options *options);
WeftStatus run_plan(const Options *options);

/* With the command line's assignments. Destroy the job whether or not it succeeds. */
WeftStatus read_job(const Options *options, WeftJob **job);

/* Prints the library's message if the status is a failure, and returns the status. */
WeftStatus explain(WeftStatus status);

#endif
