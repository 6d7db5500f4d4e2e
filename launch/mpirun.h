/* Starting the ranks that --ranks asks for. */
#ifndef WEFT_LAUNCH_MPIRUN_H
#define WEFT_LAUNCH_MPIRUN_H

#include "options.h"

/* Becomes mpirun, running this program with the same arguments. It returns, with an exit status, only after
 * saying why it could not. */
int mpirun_exec(const Options *options, int count, char *const *arguments);

#endif
