#include "tests/support/blocks.h"
#include "tests/support/test.h"

#include <string.h>
#include <xxhash.h>

static Tensor read_csv(const char *text, const char *options, DType dtype) {
    test_write_text("t.csv", text);
    return read_test_samples(arena_format(test_arena, "{path: t.csv, %s}", options), dtype, NULL);
}

TEST(csv, every_spelling_gives_the_clean_result) {
    static const char *const CASES[][2] = {
        {"a,note,b\n1.5,x,2\n-3,y,40\n", ""},
        {"\xef\xbb\xbf"
         "a,note,b\r\n1.5,x,2\r\n-3,y,40",
         ""},
        {"a,note,b\r1.5,x,2\r-3,y,40\r", ""},
        {"a;note;b\n1.5;x,z;2\n-3;y;40\n", ""},
        {"a\tnote\tb\n1.5\t\t2\n-3\ty\t40\n", ""},
        {"B|A\n2|1.5\n40|-3\n", ""},
        {"Report, March\n\n,,\na,note,b\n\n1.5,x,2\n,,\n-3,y,40\n\n", ""},
        {"\"a\", note , \" b\"\n\"1.5\",\"x\n\"\"z\"\"\", +2\n -3e0 ,y,40.0,\n", ""},
        {"a,A,b\n1.5,0,2\n-3,0,40\n", ""},
        {"a;b\n1,5;2\n-3;40\n", ", decimal: ','"},
        {"a:b\n1.5:2\n-3:40\n", ", separator: ':'"},
        {"a,b\n1.5,2\nNA,40\n", ", blank: -3"},
    };
    Tensor expected = tensor_of(DTYPE_F32, SHAPE(2, 2), (double[]){1.5, 2, -3, 40});
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        Tensor got = read_csv(CASES[index][0], arena_format(test_arena, "columns: [a, b]%s", CASES[index][1]),
                              DTYPE_F32);
        CHECK_THAT(tensor_distance(&got, &expected, 1) == 0, "%s", CASES[index][0]);
    }
    Tensor by_glob = read_csv("id,p0,p1\n7,1.5,2\n8,-3,40\n", "columns: 'p*'", DTYPE_F32);
    Tensor by_number = read_csv("2;1.5\n40;-3\n", "header: false, columns: [1, 0]", DTYPE_F32);
    CHECK(tensor_distance(&by_glob, &expected, 1) == 0 && tensor_distance(&by_number, &expected, 1) == 0);
}

TEST(csv, integers_are_exact) {
    Tensor ids = read_csv("x\n9007199254740993\n-9223372036854775808\n9007199254740993.00\n1.0e+01\nTRUE\n",
                          "", DTYPE_I64);
    const int64_t expected[] = {9007199254740993, INT64_MIN, 9007199254740993, 10, 1};
    CHECK(shape_equal(&ids.shape, &SHAPE(5)) && !memcmp(ids.data, expected, sizeof expected));
}

TEST(csv, text_becomes_a_class_or_a_hash) {
    const char *text = "n,x\n1,Yes\n2,no\n3,\n";
    Tensor classes = read_csv(text, "classes: ['No', 'yes'], blank: -100", DTYPE_I64);
    CHECK(classes.data && !memcmp(classes.data, (int64_t[]){1, 0, -100}, 3 * sizeof(int64_t)));
    Tensor hashes = read_csv(text, "hash: 1000", DTYPE_I64);
    uint64_t expected[] = {XXH3_64bits("Yes", 3) % 1000, XXH3_64bits("no", 2) % 1000,
                           XXH3_64bits("", 0) % 1000};
    CHECK(hashes.data && !memcmp(hashes.data, expected, sizeof expected));
}

TEST(csv, a_fault_names_its_line_and_cause) {
    static const char *const CASES[][3] = {
        {"", "", "t.csv: is empty"},
        {"x\n", "", "has no samples"},
        {"Title\nage;price\n1;2\n", "columns: prize", "did you mean 'price'"},
        {"x,x\n1,2\n", "", "more than one column 'x'"},
        {"x,y\r\n1,2\r\n\r\n,3\r\n", "", "t.csv:4: column 'x': '' is blank"},
        {"x,y\n1,\"a\nb\"\n3\n", "", "t.csv:4: the row has 1 cells, but the header on line 1 has 2"},
        {"x,y\n1,5,2\n", "", "t.csv:2: the row has 3 cells"},
        {"x,y\n1,\"open\n2,3\n", "", "t.csv:2: a quote is never closed"},
        {"x,y\n1,5\" disk\n", "", "t.csv:2: a quote is out of place"},
        {"x;y\n1,5;2\n", "", "decimal comma"},
        {"x;y\n1.500;2\n", "decimal: ','", "has a point"},
        {"x\n2.5\n", "", "not a whole number"},
        {"x\n1.23457E+15\n", "", "lost digits"},
        {"x\n99999999999999999999\n", "", "64 bits"},
        {"x\n0x10\n", "", "not a plain number"},
        {"x\ncat\n", "classes: [dog]", "'cat' is none of the `classes`"},
        {"x\n1\n", "separator: ab", "one character"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        read_csv(CASES[index][0], CASES[index][1], DTYPE_I64);
        CHECK_REFUSED(CASES[index][2]);
    }
    test_write("wide.csv", "\xff\xfex\0\n\0", 6);
    CHECK(!open_test_samples("wide.csv"));
    CHECK_REFUSED("UTF-16");
}

TEST(csv, rows_cross_the_chunks_that_a_file_is_read_in) {
    enum { ROWS = 30000 };
    char *text = arena_allocate(test_arena, ROWS * 8);
    char *end = stpcpy(text, "x\r\n");
    for (int row = 0; row < ROWS; row++) {
        end = stpcpy(end, arena_format(test_arena, "%d\r\n", row));
    }
    Tensor got = read_csv(text, "", DTYPE_I32);
    Tensor expected = counting_tensor(DTYPE_I32, SHAPE(ROWS), ROWS);
    CHECK(tensor_distance(&got, &expected, 1) == 0);
    stpcpy(end, "?");
    read_csv(text, "", DTYPE_I32);
    CHECK_REFUSED("t.csv:30002: ");
}
