/* Keeps the manual's table of operators as the importer has it. WEFT_UPDATE_DOCS=1 writes it anew. */
#include "formats/onnx/operators/lowering.h"
#include "tests/support/test.h"

#include <stdlib.h>
#include <string.h>

static const char MANUAL[] = SOURCE_FOLDER "/docs/operators.md";
static const char HEADING[] = "| Operator | Since opset | Inputs | Notes |\n| --- | --- | --- | --- |\n";

static const char *inputs_text(const Operator *op) {
    const char *text = "";
    for (int index = 0;; index++) {
        Formal formal = operator_formal(op, index);
        if (!formal.name[0] || formal.repeated) {
            return text;
        }
        const char *name = arena_format(test_arena, formal.constant ? "**%s**" : "%s", formal.name);
        name =
            arena_format(test_arena, formal.optional ? "[%s%s]" : "%s%s", name, formal.variadic ? "..." : "");
        text = arena_format(test_arena, "%s%s%s", text, index ? ", " : "", name);
    }
}

static const char *table_text(void) {
    OperatorList operators = operator_list(test_arena);
    const char *text = HEADING;
    for (int index = 0; index < operators.count; index++) {
        const Operator *op = &operators.items[index];
        const char *since = op->since > 1 ? arena_format(test_arena, "%d", op->since) : "";
        text = arena_format(test_arena, "%s| %s | %s | %s | %s |\n", text, op->name, since, inputs_text(op),
                            op->note ? op->note : "");
    }
    return text;
}

TEST(onnx_manual, ends_with_the_table_of_operators) {
    MappedFile file;
    REQUIRE(file_map(test_arena, MANUAL, &file, test_error));
    const char *manual = arena_format(test_arena, "%.*s", (int)file.size, file.data);
    const char *table = strstr(manual, HEADING);
    REQUIRE(table != NULL);
    const char *fresh = arena_format(test_arena, "%.*s%s", (int)(table - manual), manual, table_text());
    if (getenv("WEFT_UPDATE_DOCS")) {
        CHECK(file_replace(MANUAL, fresh, (int64_t)strlen(fresh), test_error));
    } else {
        CHECK_THAT(!strcmp(manual, fresh), "%s is stale: run this test with WEFT_UPDATE_DOCS=1", MANUAL);
    }
}
