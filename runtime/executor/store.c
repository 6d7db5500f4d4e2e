#include "runtime/executor/store.h"

#include "core/integer.h"
#include "formats/file.h"
#include "ops/kernels/cache.h"
#include "ops/primitives/random.h"
#include "runtime/executor/pages.h"

enum {
    PIECE_BYTES = 4 << 20, /* Of a mapped file that are resident at once while a block is loaded. */
    /* Between blocks, so that a parameter and its state lie a third of a page apart. Closer, a load from one
     * is taken for a load of what was just stored to another, and waits. */
    STAGGER_LINES = 21,
};

typedef struct {
    Block block;
    bool filled;
} Entry;

struct Store {
    Arena *arena;
    int rank;
    uint64_t seed;
    LIST(Entry *) entries;
    Table names;
};

Block block_describe(const Sharded *sharded, const Value *value, int rank) {
    const Layout *layout = sharded_layout(sharded, value);
    Block block = {
        .name = value->variable ? value->variable->name : value->name,
        .variable = value->variable,
        .shape = value->shape,
        .layout = layout,
        .held = layout_includes(layout, rank),
    };
    block.region = block.held ? layout_region(layout, rank) : region_whole(&SHAPE(0));
    block.tensor = tensor_dense(NULL, value->dtype, region_shape(&block.region));
    return block;
}

Store *store_create(int rank, uint64_t seed, Arena *arena) {
    Store *store = ARENA_NEW(arena, Store);
    *store = (Store){.arena = arena, .rank = rank, .seed = seed, .names = {.arena = arena}};
    return store;
}

/* Layouts of different plans are different pointers, so blocks are compared by their elements. */
static bool same_block(const Block *a, const Block *b) {
    bool same = a->tensor.dtype == b->tensor.dtype && shape_equal(&a->shape, &b->shape) &&
                shape_equal(&a->tensor.shape, &b->tensor.shape);
    for (int axis = 0; same && a->layout != b->layout && axis < a->region.rank; axis++) {
        const Stripe *ours = &a->region.stripes[axis];
        const Stripe *theirs = &b->region.stripes[axis];
        for (int64_t index = 0; same && index < stripe_count(ours);
             index += smaller(stripe_run(ours, index), stripe_run(theirs, index))) {
            same = stripe_index(ours, index) == stripe_index(theirs, index);
        }
    }
    return same;
}

static int64_t room_for(const Block *block) {
    return round_up(tensor_bytes(&block->tensor), LINE_BYTES) + STAGGER_LINES * LINE_BYTES;
}

bool store_add(Store *store, const Sharded *sharded, Error *error) {
    int first = store->entries.count;
    int64_t bytes = 0;
    for (int index = 0; index < sharded->graph->variables.count; index++) {
        const Value *value = sharded->graph->variables.items[index];
        if (value->variable->role == ROLE_INPUT) {
            continue;
        }
        Entry entry = {.block = block_describe(sharded, value, store->rank)};
        const Block *present = store_find(store, entry.block.name);
        if (present && !same_block(present, &entry.block)) {
            return FAIL(error, "variable '%s' is already stored with another type or layout", present->name);
        }
        if (!present) {
            Entry *kept = arena_copy(store->arena, &entry, sizeof entry);
            LIST_PUSH(store->arena, &store->entries, kept);
            table_put_name(&store->names, kept->block.name, kept);
            bytes += room_for(&kept->block);
        }
    }
    char *memory = pages_allocate(store->arena, bytes, error);
    for (int index = first; memory && index < store->entries.count; index++) {
        Block *block = &store->entries.items[index]->block;
        block->tensor.data = memory;
        memory += room_for(block);
    }
    return memory != NULL;
}

int store_count(const Store *store) {
    return store->entries.count;
}

const Block *store_block(const Store *store, int index) {
    return &store->entries.items[index]->block;
}

const Block *store_find(const Store *store, const char *name) {
    const Entry *entry = table_find_name(&store->names, name);
    return entry ? &entry->block : NULL;
}

void store_mark_filled(Store *store, const Block *block) {
    ((Entry *)table_find_name(&store->names, block->name))->filled = true;
}

/* Halves a view along its outermost axis until what it spans of the file is small. */
static void load_in_pieces(const Tensor *in_block, const Tensor *in_whole, void *context) {
    int widest = -1;
    for (int axis = 0; axis < in_whole->shape.rank; axis++) {
        if (in_whole->shape.dims[axis] > 1 &&
            (widest < 0 || in_whole->strides[axis] > in_whole->strides[widest])) {
            widest = axis;
        }
    }
    int64_t count = widest < 0 ? 1 : in_whole->shape.dims[widest];
    if (widest < 0 || count * in_whole->strides[widest] * dtype_size(in_whole->dtype) <= PIECE_BYTES) {
        tensor_copy(in_block, in_whole);
        file_drop_tensor(in_whole);
        return;
    }
    for (int half = 0; half < 2; half++) {
        int64_t start = block_start(count, 2, half);
        Tensor to = tensor_slice(in_block, widest, start, block_start(count, 2, half + 1) - start);
        Tensor from = tensor_slice(in_whole, widest, start, to.shape.dims[widest]);
        load_in_pieces(&to, &from, context);
    }
}

void store_load(Store *store, const Block *block, const Tensor *whole) {
    if (tensor_bytes(&block->tensor)) {
        region_visit(&block->region, &block->tensor, whole, load_in_pieces, NULL);
    }
    store_mark_filled(store, block);
}

void variable_fill_block(const Variable *variable, uint64_t seed, const Region *region, const Tensor *block) {
    const Initial *initial = &variable->initial;
    if (initial->kind == INITIAL_FILL) {
        tensor_fill(block, initial->first);
        return;
    }
    bool uniform = initial->kind == INITIAL_UNIFORM;
    RandomSpec spec = {
        .distribution = uniform ? RANDOM_UNIFORM : RANDOM_NORMAL,
        .seed = (int64_t)seed,
        .stream = random_stream(variable->name),
        .scale = (float)(uniform ? initial->second - initial->first : initial->second),
        .offset = (float)initial->first,
    };
    random_fill(block, region, &spec);
}

static bool initialize_block(Store *store, const Block *block, Error *error) {
    const Initial *initial = &block->variable->initial;
    if (initial->kind == INITIAL_ABSENT) {
        return REFUSE(error, "'%s' has no value: the model came without it, so give it in `weights`",
                      block->name);
    }
    if (initial->kind == INITIAL_STORED) {
        store_load(store, block, &initial->stored);
    } else if (initial->kind != INITIAL_FILL || initial->first != 0) {
        variable_fill_block(block->variable, store->seed, &block->region, &block->tensor);
    }
    store_mark_filled(store, block);
    return true;
}

bool store_initialize(Store *store, Error *error) {
    for (int index = 0; index < store->entries.count; index++) {
        const Entry *entry = store->entries.items[index];
        if (!entry->filled && !initialize_block(store, &entry->block, error)) {
            return false;
        }
    }
    return true;
}
