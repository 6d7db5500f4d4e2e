/* What PyTorch's two exporters leave in a file, beyond ONNX itself. */
#ifndef WEFT_FORMATS_ONNX_PYTORCH_H
#define WEFT_FORMATS_ONNX_PYTORCH_H

#include "formats/onnx/contents.h"

bool pytorch_exported(const Model *model);

/* The older exporter keeps one of several equal tensors, and makes the others Identity nodes. This makes them
 * initializers again. */
void pytorch_restore_duplicates(Model *model);

/* Whether a graph input is a weight that was exported without its value. */
bool pytorch_input_is_weight(const Model *model, const Onnx__ValueInfo *input);

/* Gives each weight its kind and its aliases, and notes whether parameters were folded away. */
void pytorch_classify_weights(Model *model);

/* Whether the graph's signature lists a parameter or buffer of this name. */
bool pytorch_lists_weight(const Model *model, const char *name);

/* The path of the module that made the node, or NULL. */
const char *pytorch_module(Arena *arena, const Onnx__Node *node);

bool pytorch_is_detach(const Onnx__Node *node);

/* How to rewrite the PyTorch code behind a node that cannot be lowered, or NULL. */
const char *pytorch_advice(const Model *model, const Onnx__Node *node);

/* The row of an embedding that gets no gradient, or -1. */
int64_t pytorch_padding_index(const Onnx__Node *node);

#endif
