#include "formats/file.h"
#include "parallel/layouts/layout_text.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { RANKS = 24 };

/* What parses must print as text that gives the same layout. */
void fuzz_file(Arena *arena, const char *path, Error *error) {
    MappedFile file = {0};
    LayoutPool pool = layout_pool(arena);
    file_map(arena, path, &file, error);
    const Layout *layout =
        layout_parse(&pool, arena_format(arena, "%.*s", (int)file.size, file.data), RANKS, error);
    if (layout && layout_parse(&pool, layout_text(arena, layout, RANKS), RANKS, error) != layout) {
        abort();
    }
}
