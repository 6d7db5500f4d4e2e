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

typedef LIST(Value *) Values;

#endif
