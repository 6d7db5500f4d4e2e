#include "tests/support/ranks.h"

#include "tests/support/test.h"

#include <stdlib.h>

static Transport *transport;

static void leave(void) {
    transport_destroy(transport);
}

Transport *test_transport(void) {
    if (!transport) {
        transport = transport_create(test_error);
        REQUIRE(transport);
        atexit(leave);
    }
    return transport;
}

int test_case_count(int usual) {
    const char *given = getenv("WEFT_TEST_CASES");
    return given ? (int)strtol(given, NULL, 10) : usual;
}

uint64_t test_first_seed(void) {
    enum { SEEDS_FOR_EACH_COUNT = 1000000 };
    const char *given = getenv("WEFT_TEST_SEED");
    return given ? strtoull(given, NULL, 10)
                 : (uint64_t)transport_size(test_transport()) * SEEDS_FOR_EACH_COUNT;
}
