#include "formats/document.h"
#include "tests/fuzz/fuzz.h"

static void read_every_way(const Entry *entry, Error *error) {
    entry_bytes(entry, &(int64_t){0}, error);
    entry_shape(entry, 0, &(Shape){0}, error);
    entry_real(entry, &(double){0}, error);
    entry_boolean(entry, &(bool){false}, error);
    entry_check_keys(entry, NAMES("model", "train"), error);
    error_clear(error);
    for (int index = 0; index < entry->count; index++) {
        read_every_way(entry->items[index], error);
    }
}

void fuzz_file(Arena *arena, const char *path, Error *error) {
    Entry *root = document_read(arena, path, error);
    if (root) {
        document_set(arena, root, "model.nodes.0.name=first", error);
        read_every_way(root, error);
    }
}
