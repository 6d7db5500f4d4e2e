#include "runtime/feed.h"

#include "formats/file.h"
#include "tests/support/blocks.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <stdio.h>

TEST(feed, each_epoch_is_a_fresh_permutation) {
    const int64_t counts[] = {1, 2, 3, 63, 64, 65, 1000, 4097};
    for (int index = 0; index < COUNT_OF(counts); index++) {
        int64_t count = counts[index];
        Feed feed = {.order = FEED_SHUFFLED, .sample_count = count, .batch = 7, .seed = 5};
        Feed other_batch = {.order = FEED_SHUFFLED, .sample_count = count, .batch = count, .seed = 5};
        Feed other_seed = {.order = FEED_SHUFFLED, .sample_count = count, .batch = count, .seed = 6};
        int *seen = ARENA_ARRAY(test_arena, int, count);
        int64_t faults = 0;
        int64_t coincidences = 0;
        for (int64_t position = 0; position < 3 * count; position++) {
            int64_t epoch = position / count;
            int64_t sample = feed_sample(&feed, position / 7, position % 7);
            faults += seen[sample]++ != epoch || sample != feed_sample(&other_batch, epoch, position % count);
            coincidences += sample == feed_sample(&other_batch, epoch + 1, position % count);
            coincidences += sample == feed_sample(&other_seed, epoch, position % count);
        }
        CHECK(faults == 0 && coincidences < 20); /* Six are expected. */
    }
}

/* With n cells, chi-square has mean n - 1 and variance 2 (n - 1). This allows five deviations. */
static bool is_uniform(const int *cells, int count, int draws) {
    double expected = (double)draws / count;
    double excess = 1 - count;
    for (int cell = 0; cell < count; cell++) {
        excess += (cells[cell] - expected) * (cells[cell] - expected) / expected;
    }
    return excess * excess < 25 * 2 * (count - 1);
}

TEST(feed, neighbours_are_independent_and_uniform) {
    enum { FEW = 5, BINS = 16, DRAWS = 20000 };
    Feed small = {.order = FEED_SHUFFLED, .sample_count = FEW, .batch = FEW};
    Feed large = {.order = FEED_SHUFFLED, .sample_count = BINS * INT64_C(1000000007), .batch = 2};
    int pairs[FEW * (FEW - 1)] = {0};
    int bins[BINS * BINS] = {0};
    for (int step = 0; step < DRAWS; step++) {
        int64_t first = feed_sample(&small, step, 0);
        int64_t second = feed_sample(&small, step, 1);
        pairs[first * (FEW - 1) + second - (second > first)]++;
        bins[feed_sample(&large, step, 0) / 1000000007 * BINS + feed_sample(&large, step, 1) / 1000000007]++;
    }
    CHECK(is_uniform(pairs, COUNT_OF(pairs), DRAWS));
    CHECK(is_uniform(bins, COUNT_OF(bins), DRAWS));
}

static Samples *samples_over(const Tensor *tensor) {
    Samples *samples = samples_of_tensor(test_arena, "x", tensor, test_error);
    REQUIRE(samples && samples_load(samples, test_error));
    return samples;
}

TEST(feed, a_block_is_its_part_of_the_whole_batch) {
    Tensor data = counting_tensor(DTYPE_I16, SHAPE(50, 2, 6), 1009);
    const Samples *samples = samples_over(&data);
    Dice dice = {7};
    for (int trial = 0; trial < 60; trial++) {
        Feed feed = {.order = (FeedOrder)(trial % 3),
                     .sample_count = samples->count,
                     .batch = dice_between(&dice, 1, trial % 4 ? 40 : 900),
                     .seed = trial,
                     .threads = 1 + trial % 5 / 2};
        int64_t step = dice_between(&dice, 0, 4);
        Tensor batch = zero_tensor(DTYPE_F32, SHAPE(feed.batch, 2, 6));
        for (int64_t row = 0; row < feed.batch; row++) {
            Tensor to = tensor_select(&batch, 0, row);
            Tensor from = tensor_select(&data, 0, feed_sample(&feed, step, row));
            tensor_copy(&to, &from);
        }
        Region region = random_region(&dice, &batch.shape);
        Tensor expected = zero_tensor(DTYPE_F32, region_shape(&region));
        region_read(&region, &expected, &batch);
        Tensor block = random_block(&dice, DTYPE_F32, expected.shape);
        CHECK(feed_fill(&feed, step, samples, &region, &block, test_error));
        CHECK(tensor_distance(&block, &expected, 1) == 0);
    }
}

TEST(feed, one_pass_pads_its_last_batch) {
    Feed feed = {.order = FEED_ONCE, .sample_count = 11, .batch = 8};
    CHECK(feed_pass_steps(&feed) == 2 && feed_valid_rows(&feed, 0) == 8 && feed_valid_rows(&feed, 1) == 3);
    CHECK(feed_sample(&feed, 1, 1) == 9 && feed_sample(&feed, 1, 7) == 10);
    Region even = {.rank = 1, .stripes = {{2, {{.extent = 4, .count = 4}, {.extent = 2, .count = 1}}}}};
    Tensor weights = tensor_of(DTYPE_F32, SHAPE(4), (double[]){9, 9, 9, 9});
    Tensor expected = tensor_of(DTYPE_F32, SHAPE(4), (double[]){1, 1, 0, 0});
    feed_fill_validity(&feed, 1, &even, &weights);
    CHECK(tensor_distance(&weights, &expected, 1) == 0);
}

TEST(feed, a_batch_repeats_only_if_it_is_equal) {
    for (int trial = 0; trial < 3 * 4 * 8; trial++) {
        Feed feed = {
            .order = (FeedOrder)(trial % 3), .sample_count = 1 + trial / 3 % 4, .batch = 1 + trial / 12};
        for (int64_t row = 0; row < feed.batch && feed_repeats(&feed, 3); row++) {
            CHECK(feed_sample(&feed, 3, row) == feed_sample(&feed, 2, row));
        }
    }
    Feed whole = {.order = FEED_IN_ORDER, .sample_count = 4, .batch = 4};
    CHECK(feed_repeats(&whole, 1) && !feed_repeats(&whole, 0));
}

TEST(feed, bad_values_name_their_sample) {
    Tensor labels = counting_tensor(DTYPE_F32, SHAPE(900), 10);
    tensor_set_real(&labels, 3, -100);
    tensor_set_real(&labels, 400, 17);
    const Samples *samples = samples_over(&labels);
    Feed feed = {.order = FEED_IN_ORDER, .sample_count = 900, .batch = 300, .threads = 2};
    AllowedValues allowed = {.end = 10, .ignores = true, .ignored = -100};
    CHECK(feed_check_values(&feed, 0, samples, allowed, test_error));
    CHECK(!feed_check_values(&feed, 1, samples, allowed, test_error));
    CHECK_REFUSED("sample 400: 'x' has the value 17, outside 0 to 9");
    CHECK(feed_find_value(&feed, 4, samples, 17) == 400 && feed_find_value(&feed, 2, samples, 17) == -1);

    tensor_set_real(&labels, 880, 0.5);
    Tensor block = zero_tensor(DTYPE_I64, SHAPE(300));
    CHECK(!feed_fill(&feed, 2, samples, NULL, &block, test_error));
    CHECK_REFUSED("sample 880: has the value 0.5");
}

static int64_t blocks_fetched_by_filling(const Feed *feed, int64_t step, const Samples *samples,
                                         const Tensor *block) {
    int64_t before = file_blocks_fetched();
    CHECK(feed_fill(feed, step, samples, NULL, block, test_error));
    return file_blocks_fetched() - before;
}

TEST(feed, a_batch_that_was_read_ahead_needs_no_more_from_the_disk) {
    enum { SAMPLES = 64, LENGTH = 32 << 10, BATCH = 4 };
    Tensor all = counting_tensor(DTYPE_F32, SHAPE(SAMPLES, LENGTH), 1000);
    const File *file = file_open(test_arena, write_npy_file("x.npy", &all, false), FILE_UPDATE, test_error);
    Samples *samples = open_test_samples("x.npy");
    REQUIRE(file && file_sync(file, test_error) && samples && samples_load(samples, test_error));
    Feed feed = {.order = FEED_SHUFFLED, .sample_count = SAMPLES, .batch = BATCH};
    Tensor block = tensor_slice(&all, 0, 0, BATCH);
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    int64_t cold = blocks_fetched_by_filling(&feed, 1, samples, &block);
    if (cold == 0) {
        printf("skipped: this file system has no disk to wait for\n");
        return;
    }
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    feed_read_ahead(&feed, 2, samples, (Region[]){region_whole(&block.shape)});
    CHECK(blocks_fetched_by_filling(&feed, 2, samples, &block) < cold / BATCH / 2);
}
