/* What PyTorch's two exporters leave in a file, beyond ONNX itself. */
#ifndef WEFT_FORMATS_ONNX_PYTORCH_H
#define WEFT_FORMATS_ONNX_PYTORCH_H

#include "formats/onnx/contents.h"

#define METADATA(message, key) proto_property((message)->metadata_props, (message)->n_metadata_props, (key))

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

/* A buffer that the model's forward pass writes to, and the tensor that it then holds. */
typedef struct {
    const char *buffer;
    const char *value;
} Mutation;

typedef LIST(Mutation) Mutations;

Mutations pytorch_mutations(Arena *arena, const Model *model);

/* The path of the module that made the node, or NULL. */
const char *pytorch_module(Arena *arena, const Onnx__Node *node);

/* The newer exporter records the call that each node came from, and with it what ONNX cannot say or the
 * exporter gets wrong. `function` is the start of an ATen operator's name, such as "detach" or "embedding.".
 */
bool pytorch_is_call(const Onnx__Node *node, const char *function);

/* The number that such a call has at a position, counting from 0. */
double pytorch_argument(const Onnx__Node *node, const char *function, int position, double otherwise);

/* If the node computes something else than its call did, and cannot be mended: the call, and what to write
 * instead. Otherwise NULL. */
const char *pytorch_mistranslation(const Onnx__Node *node);

/* How to rewrite the PyTorch code behind a node that cannot be lowered, or NULL. */
const char *pytorch_advice(const Model *model, const Onnx__Node *node);

#endif
