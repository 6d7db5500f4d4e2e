/* A model's graph without any data: dimensions that nothing settles get an extent for which it compiles. */
#ifndef WEFT_API_INSPECTION_SKETCH_H
#define WEFT_API_INSPECTION_SKETCH_H

#include "formats/onnx/model.h"

typedef struct {
    Imported imported;
    LIST(DimensionBinding) dimensions; /* The options' own, and then those that were assumed. */
    const char
        *warning; /* NULL, or why training needs `trainable`. The sketch then has all that could train. */
} Sketch;

bool model_sketch(const Model *model, ImportOptions options, Arena *arena, Sketch *sketch, Error *error);

/* As the model declares it: "[batch, 3, ?]". */
const char *input_shape_text(Arena *arena, const ModelInput *input);

#endif
