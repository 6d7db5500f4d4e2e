/* What stands behind a public function. */
#ifndef WEFT_API_FUNCTION_FUNCTION_H
#define WEFT_API_FUNCTION_FUNCTION_H

#include "api/tensor/trace.h"

typedef WeftList *Caller(const WeftFunction *function, const WeftList *arguments);

struct WeftFunction {
    Object object;
    Caller *call;
    void *context; /* The body's, or a transform's options in the arena. */
    WeftBody *body;
    WeftFunction *inner; /* What a module or a transform is made of. */
    bool needs_trace;
    Arena arena;
};

/* A function that `call` runs within a trace. NULL if `inner` is. */
WeftFunction *function_transform(WeftFunction *inner, Caller *call);

/* The values of a list's tensors, with a sparse one's indices before its values. */
typedef LIST(Value *) Values;
Values trace_values(Trace *trace, const WeftList *list);

#endif
