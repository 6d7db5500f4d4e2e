/* The attributes of an inline graph's nodes, whose types follow from how they are written. */
#ifndef WEFT_FORMATS_ONNX_INLINE_INLINE_ATTRIBUTE_H
#define WEFT_FORMATS_ONNX_INLINE_INLINE_ATTRIBUTE_H

#include "formats/document.h"
#include "formats/onnx/file/proto.h"

/* From a number, a truth value, text, a list of one of those, or nested lists of numbers, which are a tensor.
 */
bool inline_attribute(Arena *arena, const Entry *entry, Onnx__Attribute *attribute, Error *error);

#endif
