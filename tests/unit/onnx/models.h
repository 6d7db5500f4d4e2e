/* Opening, importing and running small models in the importer's tests. */
#ifndef WEFT_TESTS_UNIT_ONNX_MODELS_H
#define WEFT_TESTS_UNIT_ONNX_MODELS_H

#include "formats/onnx/contents.h"
#include "tests/support/graphs.h"
#include "tests/support/test.h"

/* From the YAML of an inline graph. NULL, with the test's error set, if it is refused. */
Model *inline_model(const char *yaml);

/* The graph is NULL if the model is, or if the import is refused. `options` may be NULL. */
Imported import_model(const Model *model, const ImportOptions *options);
Graph *import_inline(const char *yaml);

/* Stores seeded elements in each variable that has none, for reference_value. Integers are 0 or 1. */
void fill_variables(Graph *graph, uint64_t seed);

void set_variable(Graph *graph, const char *name, Tensor elements);
Tensor variable_elements(const Graph *graph, const char *name);
Tensor output_elements(const Graph *graph, const char *name);

/* Whether the output has that shape, and those elements up to rounding. */
#define OUTPUT_IS(graph, name, shape, ...) output_is((graph), (name), (shape), (const double[]){__VA_ARGS__})
bool output_is(const Graph *graph, const char *name, Shape shape, const double *elements);

/* A message with the inline model's nodes and inputs, and its parameters as seeded initializers. */
Onnx__Model *model_message(const char *yaml);

void add_property(Onnx__Property ***properties, size_t *count, const char *key, const char *value);
#define ADD_METADATA(message, key, value) \
    add_property(&(message)->metadata_props, &(message)->n_metadata_props, (key), (value))

const char *write_message(const char *name, const Onnx__Model *message);
Model *open_message(const Onnx__Model *message);

#endif
