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

static float normal_share_of(float x, float weight) {
    return vector_normal_share(vector_of(x), vector_of(weight))[0];
}

TEST(vector_exp, gives_the_normal_distribution_and_its_density) {
    double worst = 0;
    for (int step = -15000; step <= 15000; step++) {
        const float x = (float)step / 1000;
        const double share = erfc(-x * M_SQRT1_2) / 2;
        const double density = exp(-0.5 * x * x) / sqrt(2 * M_PI);
        worst = fmax(worst, fabs(normal_share_of(x, 0) - share));
        worst = fmax(worst, fabs(normal_share_of(x, x) - share - x * density));
    }
    CHECK_THAT(worst < 2 * FLT_EPSILON, "off by %g", worst);
    CHECK(normal_share_of(INFINITY, 0) == 1 && normal_share_of(-INFINITY, 0) == 0);
    CHECK(isnan(normal_share_of(NAN, 0)));
}
