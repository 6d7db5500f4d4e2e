#include "formats/onnx/model.h"
#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    const Entry *graph = entry_find(document_read(arena, path, error), "model");
    const Model *model = graph && graph->kind == ENTRY_MAP ? model_from_document(arena, graph, error) : NULL;
    if (model) {
        model_import(model, &(ImportOptions){.batch = 2}, arena, &(Imported){0}, error);
    }
}
