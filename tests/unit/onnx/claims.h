/* Keeping track of which operators have a test. */
#ifndef WEFT_TESTS_UNIT_ONNX_CLAIMS_H
#define WEFT_TESTS_UNIT_ONNX_CLAIMS_H

#include "formats/onnx/contents.h"

/* Adds the operators of the model's nodes to the table. */
void note_operators(const Model *model, Table *tested);

/* Checks the operators that ONNX's installed tests leave out, and notes them. */
void check_examples(Table *tested);

#endif
