#include "strategy/solver/model/timeline.h"

#include "core/integer.h"
#include "strategy/solver/costs/heap.h"

int64_t levels_accumulate(int64_t *levels, int count) {
    int64_t highest = INT64_MIN;
    for (int moment = 0; moment < count; moment++) {
        levels[moment] += moment ? levels[moment - 1] : 0;
        highest = larger(highest, levels[moment]);
    }
    return highest;
}

/* A moment lies between a start and the end that comes next. */
static void find_moments(Timeline *timeline) {
    const SolverProblem *problem = timeline->problem;
    Arena scratch = {0};
    Heap events = {0}; /* Ends are numbered below starts, so that they go first at equal times. */
    for (int index = 0; index < problem->usage_count; index++) {
        const SolverUsage *usage = &problem->usages[index];
        if (usage->start < usage->end) {
            heap_push(&scratch, &events, usage->start, index);
            heap_push(&scratch, &events, usage->end, -1 - index);
        }
    }
    bool rising = false;
    while (events.count) {
        int event = heap_pop(&events).item;
        if (event >= 0) {
            timeline->periods[event].first = timeline->moment_count;
        } else {
            timeline->moment_count += rising;
            timeline->periods[-1 - event].end = timeline->moment_count;
        }
        rising = event >= 0;
    }
    arena_release(&scratch);
}

Timeline timeline_build(Arena *arena, const SolverProblem *problem) {
    Timeline timeline = {.problem = problem, .periods = ARENA_ARRAY(arena, Period, problem->usage_count)};
    find_moments(&timeline);
    timeline.greatest = ARENA_ARRAY(arena, int64_t, timeline.moment_count + 1);
    int64_t *least = ARENA_ARRAY(arena, int64_t, timeline.moment_count + 1);
    for (int index = 0; index < problem->usage_count; index++) {
        const SolverUsage *usage = &problem->usages[index];
        int64_t low = INT64_MAX;
        int64_t high = 0;
        for (int choice = 0; choice < problem->variables[usage->variable].choice_count; choice++) {
            low = smaller(low, usage->bytes[choice]);
            high = larger(high, usage->bytes[choice]);
        }
        levels_mark(least, timeline.periods[index], low);
        levels_mark(timeline.greatest, timeline.periods[index], high);
    }
    levels_accumulate(timeline.greatest, timeline.moment_count);
    timeline.floor = larger(0, levels_accumulate(least, timeline.moment_count));
    return timeline;
}

int64_t timeline_peak(const Timeline *timeline, const int *choices) {
    Arena scratch = {0};
    int64_t *levels = ARENA_ARRAY(&scratch, int64_t, timeline->moment_count + 1);
    for (int index = 0; index < timeline->problem->usage_count; index++) {
        const SolverUsage *usage = &timeline->problem->usages[index];
        levels_mark(levels, timeline->periods[index], usage->bytes[choices[usage->variable]]);
    }
    int64_t peak = larger(0, levels_accumulate(levels, timeline->moment_count));
    arena_release(&scratch);
    return peak;
}

static void refresh(Profile *profile, int node) {
    profile->highest[node] =
        profile->added[node] + larger(profile->highest[2 * node], profile->highest[2 * node + 1]);
}

Profile profile_create(Arena *arena, const int64_t *levels, int count) {
    Profile profile = {.leaves = 1};
    while (profile.leaves < count) {
        profile.leaves *= 2;
    }
    profile.added = ARENA_ARRAY(arena, int64_t, 2 * profile.leaves);
    profile.highest = ARENA_ARRAY(arena, int64_t, 2 * profile.leaves);
    for (int moment = 0; moment < profile.leaves; moment++) {
        profile.highest[profile.leaves + moment] = moment < count ? levels[moment] : INT64_MIN / 2;
    }
    for (int node = profile.leaves - 1; node > 0; node--) {
        refresh(&profile, node);
    }
    return profile;
}

static void raise_subtree(Profile *profile, int node, int64_t bytes) {
    profile->added[node] += bytes;
    profile->highest[node] += bytes;
}

void profile_add(Profile *profile, Period period, int64_t bytes) {
    int first = profile->leaves + period.first;
    int end = profile->leaves + period.end;
    for (int low = first, high = end; low < high; low /= 2, high /= 2) {
        if (low % 2) {
            raise_subtree(profile, low++, bytes);
        }
        if (high % 2) {
            raise_subtree(profile, --high, bytes);
        }
    }
    for (int low = first / 2, high = (end - 1) / 2; low > 0; low /= 2, high /= 2) {
        refresh(profile, low);
        refresh(profile, high);
    }
}

static int64_t highest_under(const Profile *profile, int node, Period covered, Period period) {
    if (period.first <= covered.first && covered.end <= period.end) {
        return profile->highest[node];
    }
    int middle = (covered.first + covered.end) / 2;
    int64_t highest = INT64_MIN;
    if (period.first < middle) {
        highest = highest_under(profile, 2 * node, (Period){covered.first, middle}, period);
    }
    if (period.end > middle) {
        highest =
            larger(highest, highest_under(profile, 2 * node + 1, (Period){middle, covered.end}, period));
    }
    return highest + profile->added[node];
}

int64_t profile_highest_in(const Profile *profile, Period period) {
    return highest_under(profile, 1, (Period){0, profile->leaves}, period);
}

int profile_highest_moment(const Profile *profile) {
    int node = 1;
    while (node < profile->leaves) {
        node = 2 * node + (profile->highest[2 * node + 1] > profile->highest[2 * node]);
    }
    return node - profile->leaves;
}
