/* A tensor as text for a person. */
#include "api/tensor/handle.h"
#include "core/number.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IN_FULL = 1000, EDGE_ITEMS = 3 }; /* As in NumPy. */

static void write_element(FILE *stream, const Tensor *element) {
    if (element->dtype == DTYPE_BOOL) {
        fputs(tensor_integer(element, 0) ? "true" : "false", stream);
    } else if (dtype_is_float(element->dtype)) {
        fputs(number_text(tensor_real(element, 0), FLT_DIG).text, stream);
    } else if (dtype_is_unsigned(element->dtype)) {
        fprintf(stream, "%" PRIu64, (uint64_t)tensor_integer(element, 0));
    } else {
        fprintf(stream, "%" PRId64, tensor_integer(element, 0));
    }
}

static void write_nested(FILE *stream, const Tensor *tensor, int depth, bool shortened) {
    if (tensor->shape.rank == 0) {
        write_element(stream, tensor);
        return;
    }
    const int64_t count = shape_count(&tensor->shape) ? tensor->shape.dims[0] : 0;
    fputc('[', stream);
    for (int64_t index = 0; index < count; index++) {
        if (index > 0) {
            fprintf(stream, tensor->shape.rank > 1 ? ",\n%*s" : ",%*s",
                    tensor->shape.rank > 1 ? depth + 1 : 1, "");
        }
        if (shortened && index == EDGE_ITEMS && count - EDGE_ITEMS > EDGE_ITEMS) {
            fputs("...", stream);
            index = count - EDGE_ITEMS - 1;
        } else {
            Tensor item = tensor_select(tensor, 0, index);
            write_nested(stream, &item, depth + 1, shortened);
        }
    }
    fputc(']', stream);
}

/* A parameter without memory stays so. */
static void write_tensor(FILE *stream, const WeftTensor *x) {
    if (x->parameter) {
        fprintf(stream, "%s: ", x->parameter->name);
    }
    fprintf(stream, "%s %s", dtype_name(x->tensor.dtype), shape_text(&x->tensor.shape).text);
    if (x->format) {
        fprintf(stream, " %s\nindices: ", x->format == WEFT_COO ? "COO" : "row-sparse");
        write_tensor(stream, x->indices);
        fputs("\nvalues: ", stream);
        write_tensor(stream, x->values);
    } else if (x->tensor.data) {
        fputc('\n', stream);
        write_nested(stream, &x->tensor, 0, weft_size(x) > MOST_IN_FULL);
    } else {
        fputs(x->parameter ? " not yet made" : " traced", stream);
    }
}

const char *weft_text(WeftTensor *x) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = x ? open_memstream(&text, &size) : NULL;
    if (!stream) {
        return "(no tensor)";
    }
    write_tensor(stream, x);
    Object *kept = fclose(stream) ? NULL : object_create(sizeof *kept, sizeof *kept + size + 1, NULL);
    const char *result = kept ? memcpy(kept + 1, text, size + 1) : "(out of memory)";
    free(text);
    return result;
}
