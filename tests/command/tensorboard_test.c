/* A run's event files, read here without protobuf-c or a library's checksum, against its metrics.jsonl. */
#include "formats/file.h"
#include "tests/command/live_run.h"
#include "tests/command/shell.h"
#include "tests/support/values.h"

#include <string.h>

typedef struct {
    const char *at;
    const char *end;
} Bytes;

typedef LIST(float) Numbers;

static uint32_t masked_checksum(const char *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        crc = (crc >> 1) ^ ((crc ^ ((uint8_t)bytes[bit / 8] >> bit % 8)) & 1 ? 0x82f63b78 : 0);
    }
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

static Bytes take_checked(Bytes *file, size_t size) {
    const Bytes taken = {file->at, file->at + size};
    REQUIRE(size + sizeof(uint32_t) <= (size_t)(file->end - file->at));
    CHECK(!memcmp(taken.end, &(uint32_t){masked_checksum(taken.at, size)}, sizeof(uint32_t)));
    file->at = taken.end + sizeof(uint32_t);
    return taken;
}

/* An event starts with its time, in nine bytes, and then its step, here in one. Training's steps must count
 * up. */
static Numbers read_scalars(const char *tag) {
    MappedFile mapped;
    CHECK_SUCCEEDED(shell("cat run/events.out.tfevents.*.weft > events"));
    REQUIRE(file_map(test_arena, test_path("events"), &mapped, test_error));
    const char *before_value = TEXT("\x0a%c%s\x15", (int)strlen(tag), tag);
    Numbers numbers = {0};
    for (Bytes file = {mapped.data, mapped.data + mapped.size}; file.at < file.end;) {
        uint64_t length = 0;
        float number = 0;
        memcpy(&length, take_checked(&file, sizeof length).at, sizeof length);
        const Bytes event = take_checked(&file, length);
        const char *found = memmem(event.at, length, before_value, strlen(before_value));
        if (found) {
            CHECK(event.at[9] == 0x10 && (*tag == 'e' || event.at[10] == numbers.count + 1));
            memcpy(&number, found + strlen(before_value), sizeof number);
            LIST_PUSH(test_arena, &numbers, number);
        }
    }
    return numbers;
}

static void check_events(int steps) {
    static const char *const NAMES[][2] = {
        {"train/loss", "loss"}, {"eval/loss", "eval_loss"}, {"eval/accuracy", "eval_accuracy"}};
    CHECK(read_scalars("train/seconds").count == steps);
    for (int index = 0; index < COUNT_OF(NAMES); index++) {
        const Numbers numbers = read_scalars(NAMES[index][0]);
        const Tensor logged = run_metric(test_path("run"), NAMES[index][1]);
        REQUIRE(numbers.count && numbers.count == logged.shape.dims[0]);
        CHECK(tensor_distance((Tensor[]){tensor_dense(numbers.items, DTYPE_F32, logged.shape)}, &logged, 1) <
              1e-6);
    }
}

TEST(tensorboard, has_each_step_once_after_resuming_and_after_starting_again) {
    CHECK_SUCCEEDED(WEFT("train", live_job(), "--set=train.checkpoint_every=8"));
    check_events(12);
    CHECK_SUCCEEDED(shell("rm run/checkpoints/*12.ckpt; truncate --size=-5 run/events.*\n"
                          "echo mine > run/events.out.tfevents.1.other\n"
                          "weft train job.yaml --set train.steps=15 2>&1 | grep 'checkpoint of step 8'"));
    check_events(15);
    CHECK_SUCCEEDED(
        shell("rm -r run/checkpoints; weft train job.yaml --set train.steps=3; grep mine run/*.other"));
    check_events(3);
}
