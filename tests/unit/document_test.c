#include "formats/document.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

static Entry *parse(const char *text) {
    return document_parse(test_arena, "job.yaml", text, test_error);
}

static int64_t integer_at(const Entry *root, const char *section, const char *key) {
    int64_t integer = -1;
    CHECK(entry_is_integer(entry_find(entry_find(root, section), key), &integer));
    return integer;
}

TEST(document, reads_typed_values) {
    const Entry *root =
        parse("count: 1e3\nrate: 3e-4\nlow: -.inf\non: True\nsize: 1.5 GiB\nshape: [2, 3]\nnone: ~\n");
    int64_t count = 0;
    int64_t size = 0;
    double rate = 0;
    double low = 0;
    bool on = false;
    Shape shape = {0};
    CHECK(entry_integer(entry_find(root, "count"), 0, 1000, &count, test_error) && count == 1000);
    CHECK(entry_real(entry_find(root, "rate"), &rate, test_error) && rate == 3e-4);
    CHECK(entry_real(entry_find(root, "low"), &low, test_error) && low == -INFINITY);
    CHECK(entry_boolean(entry_find(root, "on"), &on, test_error) && on);
    CHECK(entry_bytes(entry_find(root, "size"), &size, test_error) && size == INT64_C(3) << 29);
    CHECK(entry_shape(entry_find(root, "shape"), 0, &shape, test_error) && shape_equal(&shape, &SHAPE(2, 3)));
    CHECK(entry_integer(entry_find(root, "none"), 0, 1, &count, test_error) && count == 1000);
}

TEST(document, errors_give_line_and_path) {
    const Entry *train =
        entry_find(parse("# A job.\ntrain:\n  batch: many\n  sizes: [1, -2]\n  stpes: 3\n"), "train");
    int64_t batch = 0;
    Shape sizes;
    entry_integer(entry_find(train, "batch"), 1, 9, &batch, test_error);
    CHECK_REFUSED("job.yaml:3: train.batch: expected an integer, found 'many'");
    entry_shape(entry_find(train, "sizes"), 1, &sizes, test_error);
    CHECK_REFUSED("job.yaml:4: train.sizes[1]: must be at least 1, not -2");
    entry_check_keys(train, NAMES("batch", "sizes", "seed", "steps"), test_error);
    CHECK_REFUSED("job.yaml:5: train: unknown key 'stpes'; did you mean 'steps'?");
    entry_require(train, "steps", test_error);
    CHECK_REFUSED("job.yaml:2: train: the key 'steps' is missing");
}

TEST(document, refuses_bad_syntax) {
    static const char *const cases[][2] = {
        {"a: 1\nb: 2\na: 3\n", "job.yaml:3: the key 'a' is repeated; it is also at job.yaml:1"},
        {"a: [1, 2\nb: 3\n", "job.yaml:2: invalid YAML"},
        {"a:\n\tb: 1\n", "not tabs"},
        {"a: *weight\n", "quote text that starts with *"},
        {"a: &self [*self]\n", "no anchor &self"},
        {"a: 1\n---\nb: 2\n", "job.yaml:2: a second document"},
        {"[1]: 2\n", "a key must be text"},
        {"a: \"x\\0y\"\n", "null character"},
        {"a: \xff\n", "cannot be read as YAML"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        CHECK(!parse(cases[i][0]));
        CHECK_REFUSED(cases[i][1]);
    }
}

TEST(document, limits_depth_and_aliases) {
    enum { DEEP = 100000, DOUBLINGS = 40 };
    char *brackets = memset(arena_allocate(test_arena, DEEP + 1), '[', DEEP);
    CHECK(!parse(brackets));
    CHECK_REFUSED("nested more than 64 deep");
    const char *doubling = "a0: &a0 [x]\n";
    const char *nesting = doubling;
    for (int i = 1; i < DOUBLINGS; i++) {
        doubling = arena_format(test_arena, "%sa%d: &a%d [*a%d, *a%d]\n", doubling, i, i, i - 1, i - 1);
        nesting = arena_format(test_arena, "%sa%d: &a%d [[*a%d]]\n", nesting, i, i, i - 1);
    }
    CHECK(!parse(doubling));
    CHECK_REFUSED("with aliases expanded");
    CHECK(!parse(nesting));
    CHECK_REFUSED("nested more than 64 deep");
}

TEST(document, set_changes_one_place) {
    Entry *root = parse("a: &shared {x: 1, y: 2}\nb: *shared\nc: {<<: *shared, y: 3}\nlist: [{x: 1}]\n");
    REQUIRE(root);
    CHECK(document_set(test_arena, root, "a.x=7", test_error));
    CHECK(document_set(test_arena, root, "new.\"p.q\"=8", test_error));
    CHECK(document_set(test_arena, root, "list.0={x: 9}", test_error));
    CHECK(integer_at(root, "a", "x") == 7 && integer_at(root, "b", "x") == 1);
    CHECK(integer_at(root, "c", "x") == 1 && integer_at(root, "c", "y") == 3);
    CHECK(integer_at(root, "new", "p.q") == 8);
    CHECK(!strcmp(entry_find(entry_find(root, "list")->items[0], "x")->text, "9"));
    document_set(test_arena, root, "a.x", test_error);
    CHECK_REFUSED("expected KEY=VALUE");
    document_set(test_arena, root, "a.y.z=1", test_error);
    CHECK_REFUSED("job.yaml:1: a.y: has no item 'z'");
}
