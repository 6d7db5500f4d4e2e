/* Which elements of a whole tensor a block has. */
#ifndef WEFT_CORE_REGION_H
#define WEFT_CORE_REGION_H

#include "core/tensor.h"

enum { MAX_SPANS = 12 };

/* `count` indices from `start`, out of `extent`. */
typedef struct {
    int64_t extent;
    int64_t start;
    int64_t count;
} Span;

/* One dimension of a block. The dimension is the row-major product of the spans' extents, and the block keeps
 * its indices in ascending order. One span is an interval, and several make a strided shard. */
typedef struct {
    int span_count;
    Span spans[MAX_SPANS];
} Stripe;

typedef struct {
    int rank;
    Stripe stripes[MAX_RANK];
} Region;

int64_t stripe_count(const Stripe *stripe);
int64_t stripe_extent(const Stripe *stripe);

/* The whole tensor's index for the block's index `local`. */
int64_t stripe_index(const Stripe *stripe, int64_t local);

/* How many indices from `local` on are consecutive in the whole tensor too. */
int64_t stripe_run(const Stripe *stripe, int64_t local);

Region region_whole(const Shape *shape);
Shape region_shape(const Region *region);

/* Calls `visit` with matching views of a block and of its whole tensor, which together cover the block once.
 */
typedef void RegionVisit(const Tensor *in_block, const Tensor *in_whole, void *context);
void region_visit(const Region *region, const Tensor *block, const Tensor *whole, RegionVisit *visit,
                  void *context);

/* Copy a block out of its whole tensor and back, converting the type. */
void region_read(const Region *region, const Tensor *block, const Tensor *whole);
void region_write(const Region *region, const Tensor *block, const Tensor *whole);

#endif
