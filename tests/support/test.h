/* Writing a test. A file NAME_test.c holds the suite NAME, and `unit_tests 'NAME.*'` runs it. */
#ifndef WEFT_TESTS_SUPPORT_TEST_H
#define WEFT_TESTS_SUPPORT_TEST_H

#include "core/arena.h"

#include <CUnit/CUnit.h>

/* Fresh for each test, and released after it. */
extern Arena *const test_arena;
extern Error *const test_error;

void test_register(const char *suite, const char *name, void (*run)(void));

#define TEST(suite, name)                                            \
    static void test_##name(void);                                   \
    __attribute__((constructor)) static void register_##name(void) { \
        test_register(#suite, #name, test_##name);                   \
    }                                                                \
    static void test_##name(void)

/* Both print the test's error, if it is set, with a failure. REQUIRE also ends the test. */
#define CHECK(condition) test_check((condition), __FILE__, __LINE__, "%s", #condition)
#define CHECK_THAT(condition, ...) test_check((condition), __FILE__, __LINE__, __VA_ARGS__)
#define REQUIRE(condition)                                                                      \
    ((condition) ? (void)CU_assertImplementation(CU_TRUE, __LINE__, "", __FILE__, "", CU_FALSE) \
                 : test_abandon(__FILE__, __LINE__, #condition))

/* The test's error is a bad-input one whose message has this text. Clears it. */
#define CHECK_REFUSED(text) test_check_refused((text), __FILE__, __LINE__)

bool test_check(bool passed, const char *file, int line, const char *format, ...) PRINTF_LIKE(4, 5);
_Noreturn void test_abandon(const char *file, int line, const char *condition);
bool test_check_refused(const char *text, const char *file, int line);

/* A path in a folder that is made for this test and removed after it. */
const char *test_path(const char *name);

/* Writes a file there, and returns its path. */
const char *test_write(const char *name, const void *bytes, size_t size);
const char *test_write_text(const char *name, const char *text);

#endif
