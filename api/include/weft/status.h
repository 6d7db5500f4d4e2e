/* How calls report failure. The library never prints or exits. */
#ifndef WEFT_STATUS_H
#define WEFT_STATUS_H

#ifdef __cplusplus
#define WEFT_API extern "C" __attribute__((visibility("default")))
#else
#define WEFT_API __attribute__((visibility("default")))
#endif

/* The values are the `weft` command's exit statuses. */
typedef enum {
    WEFT_OK = 0,
    WEFT_FAILED = 1,    /* Something went wrong while running. */
    WEFT_BAD_INPUT = 2, /* The job, model, strategy or data is at fault. */
} WeftStatus;

/* Why this thread's last call that returns a status failed, a line for each fault, or "" if it did not. The
 * text is good until the next such call. */
WEFT_API const char *weft_error_message(void);

/* Such as "1.2.3". */
WEFT_API const char *weft_version(void);

/* What this process computes with, a line each for MPI, BLAS and the vector kernels. It starts no MPI. The
 * text is good until this thread calls it again. */
WEFT_API const char *weft_components(void);

#endif
