#include "core/integer.h"
#include "runtime/exchange.h"
#include "tests/support/ranks.h"
#include "tests/support/test.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PERIOD = 3 << 20 };

/* Bytes that repeat one piece of memory, so that gigabytes of them take next to none. */
static char *repeating_bytes(int64_t size, int file) {
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(start != MAP_FAILED && ftruncate(file, PERIOD) == 0);
    for (int64_t done = 0; done < size; done += PERIOD) {
        REQUIRE(mmap(start + done, smaller(size - done, PERIOD), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
    }
    return start;
}

/* Only the last page differs from the repeated piece, so it arrives only if offsets past 2^31 are right. */
TEST(large_move, one_transfer_carries_more_than_2_to_the_31_elements) {
    Transport *transport = test_transport();
    if (transport_size(transport) != 2) {
        return;
    }
    const int64_t page = sysconf(_SC_PAGESIZE);
    const Shape shape = SHAPE((INT64_C(1) << 31) + 2 * page);
    const int file = memfd_create("repeated", 0);
    char *bytes = repeating_bytes(shape.dims[0], file);
    char *last = mmap(bytes + shape.dims[0] - page, page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    REQUIRE(last != MAP_FAILED);
    last[page - 1] = (char)(transport_rank(transport) == 0 ? 'w' : 0);

    LayoutPool pool = layout_pool(test_arena);
    const Tensor block = tensor_dense(bytes, DTYPE_U8, shape);
    const ExchangeSpec spec = {.from = layout_whole(&pool, &shape, (RankRange){0, 1}),
                               .to = layout_whole(&pool, &shape, (RankRange){1, 1}),
                               .source = block,
                               .target = block};
    Exchange *exchange = exchanges_create(transport, &spec, 1, test_arena)[0];
    const int64_t before = transport_received_bytes(transport);
    exchange_begin(exchange);
    exchange_end(exchange);
    CHECK(transport_received_bytes(transport) - before == transport_rank(transport) * shape.dims[0]);
    CHECK(last[page - 1] == 'w');
    munmap(bytes, shape.dims[0]);
    close(file);
}
