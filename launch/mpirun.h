/* Starting the ranks that --ranks asks for. */
#ifndef WEFT_LAUNCH_MPIRUN_H
#define WEFT_LAUNCH_MPIRUN_H

#include "options.h"

/* Has mpirun run this program with the same arguments, and returns the exit status. */
int mpirun_run(const Options *options, int count, char *const *arguments);

#endif
