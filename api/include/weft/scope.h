/* Who owns tensors, lists and functions, and how the calls that make them fail.
 *
 * Each belongs to the calling thread's innermost scope, and goes when that ends. Outside all scopes it stays.
 *
 * A call that fails returns NULL and leaves weft_error_message(). One that is given NULL returns NULL, or the
 * first failure's status, and leaves the message alone. So a long expression needs one check, at its end. */
#ifndef WEFT_SCOPE_H
#define WEFT_SCOPE_H

#include "weft/status.h"

#include <stdint.h>

typedef int64_t WeftScope;

WEFT_API WeftScope weft_scope_begin(void);

/* Also ends the scopes that were begun within it. */
WEFT_API void weft_scope_end(WeftScope scope);

/* Ends the scope, and hands one object on to the scope around it. Returns that object. */
WEFT_API void *weft_scope_return(WeftScope scope, void *object);

/* Makes an object outlast its scope, until a matching weft_release on any thread. NULL is fine for both. */
WEFT_API void *weft_keep(void *object);
WEFT_API void weft_release(void *object);

/* The status that goes with weft_error_message(). */
WEFT_API WeftStatus weft_error_status(void);

#endif
