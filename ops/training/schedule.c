#include "ops/training/schedule.h"

#include "core/integer.h"

#include <math.h>

double schedule_factor(const Schedule *schedule, int64_t done) {
    if (done < schedule->warmup) {
        return (double)done / (double)schedule->warmup;
    }
    int64_t since = done - schedule->warmup;
    if (schedule->kind == SCHEDULE_CONSTANT) {
        return 1;
    }
    if (schedule->kind == SCHEDULE_STEP) {
        int64_t drops = since / schedule->every;
        return pow(schedule->gamma, (double)drops);
    }
    double progress = fmin(1, (double)since / (double)larger(1, schedule->steps - schedule->warmup));
    double left = schedule->kind == SCHEDULE_COSINE ? (1 + cos(M_PI * progress)) / 2 : 1 - progress;
    return schedule->final_ratio + (1 - schedule->final_ratio) * left;
}
