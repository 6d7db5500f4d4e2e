#include "core/region.h"

int64_t stripe_count(const Stripe *stripe) {
    int64_t count = 1;
    for (int index = 0; index < stripe->span_count; index++) {
        count *= stripe->spans[index].count;
    }
    return count;
}

int64_t stripe_extent(const Stripe *stripe) {
    int64_t extent = 1;
    for (int index = 0; index < stripe->span_count; index++) {
        extent *= stripe->spans[index].extent;
    }
    return extent;
}

int64_t stripe_index(const Stripe *stripe, int64_t local) {
    int64_t global = 0;
    int64_t weight = 1;
    for (int index = stripe->span_count - 1; index >= 0; index--) {
        const Span *span = &stripe->spans[index];
        int64_t count = span->count ? span->count : 1;
        global += (span->start + local % count) * weight;
        local /= count;
        weight *= span->extent;
    }
    return global;
}

int64_t stripe_run(const Stripe *stripe, int64_t local) {
    int64_t length = 1;
    for (int index = stripe->span_count - 1; index >= 0; index--) {
        length *= stripe->spans[index].count;
        if (stripe->spans[index].count != stripe->spans[index].extent) {
            break;
        }
    }
    return length ? length - local % length : 0;
}

Region region_whole(const Shape *shape) {
    Region region = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        region.stripes[axis].span_count = 1;
        region.stripes[axis].spans[0] = (Span){.extent = shape->dims[axis], .count = shape->dims[axis]};
    }
    return region;
}

Shape region_shape(const Region *region) {
    Shape shape = {.rank = region->rank};
    for (int axis = 0; axis < region->rank; axis++) {
        shape.dims[axis] = stripe_count(&region->stripes[axis]);
    }
    return shape;
}

typedef struct {
    const Region *region;
    RegionVisit *visit;
    void *context;
} Visitor;

static void visit_from(const Visitor *visitor, int axis, const Tensor *block, const Tensor *whole) {
    if (axis == visitor->region->rank) {
        visitor->visit(block, whole, visitor->context);
        return;
    }
    const Stripe *stripe = &visitor->region->stripes[axis];
    int64_t length = stripe_run(stripe, 0);
    for (int64_t local = 0; local < block->shape.dims[axis]; local += length) {
        Tensor in_block = tensor_slice(block, axis, local, length);
        Tensor in_whole = tensor_slice(whole, axis, stripe_index(stripe, local), length);
        visit_from(visitor, axis + 1, &in_block, &in_whole);
    }
}

void region_visit(const Region *region, const Tensor *block, const Tensor *whole, RegionVisit *visit,
                  void *context) {
    visit_from(&(Visitor){.region = region, .visit = visit, .context = context}, 0, block, whole);
}

static void copy_in(const Tensor *in_block, const Tensor *in_whole, void *context) {
    (void)context;
    tensor_copy(in_block, in_whole);
}

static void copy_out(const Tensor *in_block, const Tensor *in_whole, void *context) {
    (void)context;
    tensor_copy(in_whole, in_block);
}

void region_read(const Region *region, const Tensor *block, const Tensor *whole) {
    region_visit(region, block, whole, copy_in, NULL);
}

void region_write(const Region *region, const Tensor *block, const Tensor *whole) {
    region_visit(region, block, whole, copy_out, NULL);
}
