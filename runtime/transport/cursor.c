#include "runtime/transport/cursor.h"

#include "core/integer.h"

/* Whether the level is one run that the next one continues in memory. */
static bool folds_into(const CursorLevel *inner, const CursorLevel *outer) {
    const Overlap *overlap = inner->overlap;
    return overlap->runs.items[0].length == overlap->count &&
           outer->strides[SOURCE] == inner->strides[SOURCE] * overlap->count &&
           outer->strides[TARGET] == inner->strides[TARGET] * overlap->count;
}

static void skip_to_first(Cursor *cursor, const CursorLevel *level) {
    const Runs *first = &level->overlap->runs.items[0];
    for (int side = 0; side < SIDES; side++) {
        if (cursor->origins[side].data) {
            cursor->origins[side].data =
                (char *)cursor->origins[side].data +
                (side == SOURCE ? first->source : first->target) * level->strides[side];
        }
    }
}

Cursor cursor_create(Arena *arena, const Transfer *transfer, const Tensor *const blocks[SIDES],
                     const int *order) {
    const Tensor *any = blocks[SOURCE] ? blocks[SOURCE] : blocks[TARGET];
    Cursor cursor = {.unit = 1, .levels = ARENA_ARRAY(arena, CursorLevel, any->shape.rank)};
    for (int side = 0; side < SIDES; side++) {
        cursor.origins[side] = (Row){blocks[side] ? blocks[side]->data : NULL, any->dtype, 1};
    }
    for (int place = any->shape.rank - 1; place >= 0; place--) {
        CursorLevel level = {.overlap = transfer->dims[order[place]]};
        for (int side = 0; side < SIDES; side++) {
            const int64_t stride = blocks[side] ? blocks[side]->strides[order[place]] : 0;
            level.strides[side] = stride * dtype_size(any->dtype);
            cursor.origins[side].stride = cursor.level_count == 0 ? stride : cursor.origins[side].stride;
        }
        if (level.overlap->count == 1) {
            skip_to_first(&cursor, &level);
        } else if (cursor.level_count == 1 && folds_into(&cursor.levels[0], &level)) {
            skip_to_first(&cursor, &cursor.levels[0]);
            cursor.unit *= cursor.levels[0].overlap->count;
            cursor.levels[0] = level;
        } else {
            cursor.levels[cursor.level_count++] = level;
        }
    }
    return cursor;
}

/* False when the level starts over. */
static bool advance(CursorLevel *level, int64_t steps, int64_t unit) {
    const Runs *runs = &level->overlap->runs.items[level->run];
    level->offset += steps;
    if (level->offset < runs->length * unit) {
        return true;
    }
    level->offset = 0;
    if (++level->repeat < runs->repeats) {
        return true;
    }
    level->repeat = 0;
    level->run = level->run + 1 < level->overlap->runs.count ? level->run + 1 : 0;
    return level->run > 0;
}

int64_t cursor_next(Cursor *cursor, int64_t most, Row rows[SIDES]) {
    int64_t offsets[SIDES] = {0};
    int64_t length = 1;
    for (int place = 0; place < cursor->level_count; place++) {
        const CursorLevel *level = &cursor->levels[place];
        const Runs *runs = &level->overlap->runs.items[level->run];
        const int64_t within = place ? level->offset : 0;
        offsets[SOURCE] +=
            (runs->source + level->repeat * runs->source_step + within) * level->strides[SOURCE];
        offsets[TARGET] +=
            (runs->target + level->repeat * runs->target_step + within) * level->strides[TARGET];
        length = place ? length : smaller(runs->length * cursor->unit - level->offset, most);
    }
    const int64_t begun = cursor->level_count ? cursor->levels[0].offset : 0;
    for (int side = 0; side < SIDES; side++) {
        rows[side] = cursor->origins[side];
        if (rows[side].data) {
            rows[side].data = (char *)rows[side].data + offsets[side];
            rows[side] = begun ? row_after(rows[side], begun) : rows[side];
        }
    }
    for (int place = 0; place < cursor->level_count &&
                        !advance(&cursor->levels[place], place ? 1 : length, place ? 1 : cursor->unit);
         place++) {
    }
    return length;
}
