#include "formats/onnx/model.h"
#include "tests/fuzz/fuzz.h"

void fuzz_file(Arena *arena, const char *path, Error *error) {
    const Model *model = model_open(arena, path, error);
    if (model) {
        model_import(model, &(ImportOptions){.mode = IMPORT_TRAINING, .batch = 2}, arena, &(Imported){0},
                     error);
    }
}
