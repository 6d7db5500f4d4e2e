/* Runs the registered tests whose "suite.name" matches the argument, or all of them. */
#include "tests/support/test.h"

#include <CUnit/TestRun.h>
#include <fnmatch.h>
#include <stdio.h>

typedef struct {
    const char *suite;
    const char *name;
    void (*run)(void);
} Registered;

static Arena registry;
static LIST(Registered) tests;

void test_register(const char *suite, const char *name, void (*run)(void)) {
    LIST_PUSH(&registry, &tests, (Registered){.suite = suite, .name = name, .run = run});
}

static void clean_up(void) {
    arena_release(test_arena);
    error_clear(test_error);
}

int main(int argument_count, char **arguments) {
    const char *pattern = argument_count > 1 ? arguments[1] : "*";
    CU_initialize_registry();
    for (int index = 0; index < tests.count; index++) {
        const Registered *test = &tests.items[index];
        if (fnmatch(pattern, arena_format(&registry, "%s.%s", test->suite, test->name), 0) == 0) {
            CU_pSuite suite = CU_get_suite(test->suite);
            suite =
                suite ? suite : CU_add_suite_with_setup_and_teardown(test->suite, NULL, NULL, NULL, clean_up);
            CU_add_test(suite, test->name, test->run);
        }
    }
    CU_run_all_tests();
    unsigned run = CU_get_number_of_tests_run();
    unsigned failed = CU_get_number_of_tests_failed();
    printf("%u passed, %u failed\n", run - failed, failed);
    CU_cleanup_registry();
    arena_release(&registry);
    return run == 0 || failed > 0;
}
