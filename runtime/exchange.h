/* One rank's part in a move: set up once, then begun and ended in every step without allocating. */
#ifndef WEFT_RUNTIME_EXCHANGE_H
#define WEFT_RUNTIME_EXCHANGE_H

#include "parallel/layouts/layout.h"
#include "runtime/transport.h"

typedef struct Exchange Exchange;

typedef struct {
    const Layout *from;
    const Layout *to;
    Tensor source; /* This rank's blocks, with any strides, which must not overlap. Each is ignored, but for
                      its */
    Tensor target; /* type, where its layout does not include the rank. */
    int microbatches; /* If more than 1, the layouts are for virtual ranks, and this is for one `microbatch`.
                       */
    int microbatch;
} ExchangeSpec;

/* Collective: all ranks list the same moves in the same order. The exchanges live in the arena. */
Exchange **exchanges_create(Transport *transport, const ExchangeSpec *specs, int count, Arena *arena);

/* Tells an exchange that is not under way where its blocks now are. */
void exchange_relocate(Exchange *exchange, char *source, char *target);

/* All ranks begin their exchanges in one order, and may end them in any. Several may be under way, and then
 * share their latency. Between its begin and its end, an exchange reads its source and writes its target. */
void exchange_begin(Exchange *exchange);
void exchange_end(Exchange *exchange);

/* Advances whatever is under way, without waiting. */
void exchanges_progress(Transport *transport);

#endif
