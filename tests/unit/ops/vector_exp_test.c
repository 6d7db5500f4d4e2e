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

static float small_power_of(float x) {
    return vector_small_power(vector_of(x))[0];
}

TEST(vector_exp, gives_small_powers_of_two) {
    double worst = 0;
    for (int step = -125000; step <= 0; step++) {
        const float x = (float)step / 1000;
        worst = fmax(worst, fabs(small_power_of(x) / exp2((double)x) - 1));
    }
    CHECK_THAT(worst < 2 * FLT_EPSILON, "off by %g", worst);
    CHECK(small_power_of(0) == 1 && small_power_of(-INFINITY) == 0 && isnan(small_power_of(NAN)));
    for (int step = -128000; step <= -125000; step++) {
        CHECK(fpclassify(small_power_of((float)step / 1000)) != FP_SUBNORMAL);
    }
}

static float normal_share_of(float x) {
    return vector_normal_share(vector_of(x))[0];
}

TEST(vector_exp, gives_the_normal_distribution_and_its_density) {
    double worst = 0;
    for (int step = -15000; step <= 15000; step++) {
        const float x = (float)step / 1000;
        const double share = erfc(-x * M_SQRT1_2) / 2;
        const double density = exp(-0.5 * x * x) / sqrt(2 * M_PI);
        worst = fmax(worst, fabs(normal_share_of(x) - share));
        worst = fmax(worst, fabs(vector_gelu_slope(vector_of(x))[0] - share - x * density));
    }
    CHECK_THAT(worst < 2 * FLT_EPSILON, "off by %g", worst);
    CHECK(normal_share_of(INFINITY) == 1 && normal_share_of(-INFINITY) == 0);
    CHECK(isnan(normal_share_of(NAN)) && isnan(vector_gelu_slope(vector_of(NAN))[0]));
    for (int doublings = 0; doublings < 124; doublings++) {
        const float x = ldexpf(15, doublings);
        CHECK(normal_share_of(x) == 1 && normal_share_of(-x) == 0);
        CHECK(vector_gelu_slope(vector_of(x))[0] == 1 && vector_gelu_slope(vector_of(-x))[0] == 0);
    }
}
