/* Measuring a cluster's rates with the kernels and exchanges that a step uses, while all ranks are busy.
 *
 * The functions are collective, and give every rank the slowest rank's figures. */
#ifndef WEFT_RUNTIME_CALIBRATION_H
#define WEFT_RUNTIME_CALIBRATION_H

#include "runtime/placement.h"

/* Fills all but the links. It takes about two seconds. */
bool calibrate_cores(Transport *transport, const Placement *placement, Rates *rates, Error *error);

/* Leaves the link as it is if no two ranks are that far apart. It takes a few times `seconds`. */
bool calibrate_link(Transport *transport, const Cluster *cluster, Level level, double seconds, Link *link,
                    Error *error);

/* Fills what the cluster lacks of its network's rates from a brief measurement, which is rounded so coarsely
 * that the next run nearly always gets the same figures, and so the same plan. */
bool calibrate_network_roughly(Transport *transport, Cluster *cluster, Error *error);

#endif
