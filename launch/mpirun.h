/* Starting the ranks that --ranks asks for. */
#ifndef WEFT_LAUNCH_MPIRUN_H
#define WEFT_LAUNCH_MPIRUN_H

#include "arguments/options.h"

/* Has mpirun run this program with the same arguments, and returns the exit status. */
int mpirun_run(const Options *options, int count, char *const *arguments);

/* For a rank whose job has failed. mpirun would wait a quarter of an hour to hear from a host that is cut
 * off, so if it is this rank's parent and outlasts the rank by some seconds, it is killed. */
void mpirun_ensure_exit(void);

#endif
