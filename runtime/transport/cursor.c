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

/* Adds the rows that follow a whole one at an even pace, and moves on to the last of them. */
static void add_following(Cursor *cursor, int64_t most_rows, Rows *rows) {
    CursorLevel *inner = &cursor->levels[0];
    const Runs *runs = &inner->overlap->runs.items[inner->run];
    if (runs->repeats > 1) {
        rows->count = smaller(runs->repeats - inner->repeat, most_rows);
        rows->steps[SOURCE] = runs->source_step * inner->strides[SOURCE];
        rows->steps[TARGET] = runs->target_step * inner->strides[TARGET];
        inner->repeat += rows->count - 1;
    } else if (inner->overlap->runs.count == 1 && cursor->level_count > 1) {
        CursorLevel *outer = &cursor->levels[1];
        rows->count = smaller(outer->overlap->runs.items[outer->run].length - outer->offset, most_rows);
        rows->steps[SOURCE] = outer->strides[SOURCE];
        rows->steps[TARGET] = outer->strides[TARGET];
        outer->offset += rows->count - 1;
    }
}

Rows cursor_next(Cursor *cursor, int64_t most) {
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
    Rows rows = {.length = length, .count = 1};
    for (int side = 0; side < SIDES; side++) {
        rows.first[side] = cursor->origins[side];
        if (rows.first[side].data) {
            rows.first[side].data = (char *)rows.first[side].data + offsets[side];
            rows.first[side] = begun ? row_after(rows.first[side], begun) : rows.first[side];
        }
    }
    if (cursor->level_count && !begun && 2 * length <= most) {
        add_following(cursor, most / length, &rows);
    }
    for (int place = 0; place < cursor->level_count &&
                        !advance(&cursor->levels[place], place ? 1 : length, place ? 1 : cursor->unit);
         place++) {
    }
    return rows;
}
