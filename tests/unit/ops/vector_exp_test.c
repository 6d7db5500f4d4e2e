#include "ops/kernels/vector.h"
#include "tests/support/test.h"

#include <float.h>
#include <math.h>

static float exp_of(float x) {
    return vector_exp(vector_of(x))[LANES - 1];
}

TEST(vector_exp, is_accurate_over_its_range) {
    double worst = 0;
    for (int step = -86900; step <= 88720; step++) {
        const float x = (float)step / 1000;
        worst = fmax(worst, fabs(exp_of(x) / exp((double)x) - 1));
    }
    CHECK_THAT(worst < FLT_EPSILON, "off by %g", worst);
}

TEST(vector_exp, keeps_the_special_values) {
    CHECK(exp_of(0) == 1);
    CHECK(exp_of(-INFINITY) == 0 && exp_of(-FLT_MAX) == 0 && exp_of(-88) == 0);
    CHECK(exp_of(INFINITY) == INFINITY && exp_of(FLT_MAX) == INFINITY && exp_of(88.73F) == INFINITY);
    CHECK(isnan(exp_of(NAN)));
}
