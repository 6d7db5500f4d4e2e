/* The module and the call that a node was exported from. */
#include "core/number.h"
#include "formats/onnx/pytorch.h"

#include <string.h>

static const char SCOPES_KEY[] = "pkg.torch.onnx.name_scopes";
static const char CALL_KEY[] = "pkg.torch.onnx.fx_node";

/* "['', 'net', 'net.fc', 'linear']" lists the enclosing modules, and then the call. */
static const char *module_from_scopes(Arena *arena, const char *scopes) {
    const char *quotes[4] = {0};
    for (const char *quote = strchr(scopes, '\''); quote; quote = strchr(quote + 1, '\'')) {
        memmove(quotes, quotes + 1, 3 * sizeof *quotes);
        quotes[3] = quote;
    }
    int length = quotes[0] ? (int)(quotes[1] - quotes[0] - 1) : 0;
    return length ? arena_format(arena, "%.*s", length, quotes[0] + 1) : NULL;
}

/* In "/net/body/body.0/Conv", a Sequential's child repeats its parent's name. */
static const char *module_from_name(Arena *arena, const char *name) {
    char *module = arena_allocate(arena, strlen(name) + 1);
    size_t used = 0;
    size_t previous = 0;
    const char *part = name + 1;
    for (const char *slash = strchr(part, '/'); slash; slash = strchr(part, '/')) {
        size_t length = slash - part;
        if (previous && previous < length && part[previous] == '.' &&
            !memcmp(module + used - previous, part, previous)) {
            used -= previous;
        } else if (used) {
            module[used++] = '.';
        }
        memcpy(module + used, part, length);
        used += length;
        previous = length;
        part = slash + 1;
    }
    return used ? module : NULL;
}

const char *pytorch_module(Arena *arena, const Onnx__Node *node) {
    const char *scopes = METADATA(node, SCOPES_KEY);
    if (scopes) {
        return module_from_scopes(arena, scopes);
    }
    return node->name[0] == '/' ? module_from_name(arena, node->name) : NULL;
}

/* The text that follows the function's name, in "%y = call_function[target=torch.ops.aten.f.default](args =
 * (%x, [2, 2], 0.1), kwargs = {})". NULL if it is another function. */
static const char *find_call(const Onnx__Node *node, const char *function) {
    static const char TARGET[] = "[target=torch.ops.aten.";
    const char *call = METADATA(node, CALL_KEY);
    const char *name = call ? strstr(call, TARGET) : NULL;
    if (!name) {
        return NULL;
    }
    name += strlen(TARGET);
    return strncmp(name, function, strlen(function)) ? NULL : name + strlen(function);
}

bool pytorch_is_call(const Onnx__Node *node, const char *function) {
    return find_call(node, function) != NULL;
}

/* The text from the argument on, or "" if there is none. */
static const char *find_argument(const Onnx__Node *node, const char *function, int position) {
    static const char ARGUMENTS[] = "(args = (";
    const char *call = find_call(node, function);
    const char *at = call ? strstr(call, ARGUMENTS) : NULL;
    if (!at) {
        return "";
    }
    at += strlen(ARGUMENTS);
    for (int64_t depth = 0; position > 0 && *at && *at != ')'; at++) {
        depth += (*at == '[') - (*at == ']');
        position -= *at == ',' && depth == 0;
    }
    return position ? "" : at + strspn(at, " ");
}

double pytorch_argument(const Onnx__Node *node, const char *function, int position, double otherwise) {
    const char *text = find_argument(node, function, position);
    char *end = NULL;
    double number = number_parse(text, &end);
    return end == text ? otherwise : number;
}

static bool has_argument(const Onnx__Node *node, const char *function, int position, const char *word) {
    return !strncmp(find_argument(node, function, position), word, strlen(word));
}

const char *pytorch_mistranslation(const Onnx__Node *node) {
    if (has_argument(node, "scatter_reduce", 4, "mean")) {
        return "scatter_reduce with 'mean'; divide a scatter_add by the counts";
    }
    if (has_argument(node, "_upsample_bi", 2, "True")) {
        return "interpolate with both antialias and align_corners; leave one out";
    }
    return NULL;
}

const char *pytorch_advice(const Model *model, const Onnx__Node *node) {
    if (pytorch_is_call(node, "embedding_bag") || pytorch_is_call(node, "_embedding_bag") ||
        (pytorch_exported(model) && proto_is_op(node, "Loop"))) {
        return "if this is an EmbeddingBag, export with dynamo=False, or pad the bags to one length and "
               "write it as nn.Embedding(rows, width, padding_idx=PAD)(ids).sum(1)";
    }
    if (pytorch_exported(model) && proto_is_op(node, "NonZero")) {
        return "x[mask] has a shape that depends on data; write torch.where(mask, x, 0) or x.masked_fill "
               "instead";
    }
    return NULL;
}
