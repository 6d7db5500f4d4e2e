#include "ops/kernels/instruction_set.h"

static InstructionSet limit = INSTRUCTIONS_AVX512;
static enum { ADDERS_AS_FOUND, ADDERS_SPARE, ADDERS_BUSY } adders;

InstructionSet instruction_set(void) {
#if defined(__x86_64__)
    if (limit >= INSTRUCTIONS_AVX512 && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw")) {
        return INSTRUCTIONS_AVX512;
    }
    if (limit >= INSTRUCTIONS_AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        return INSTRUCTIONS_AVX2;
    }
#endif
    return INSTRUCTIONS_BASELINE;
}

const char *instruction_set_name(void) {
#if defined(__x86_64__)
    static const char *const NAMES[] = {"SSE2", "AVX2", "AVX-512"};
#else
    static const char *const NAMES[] = {"NEON"};
#endif
    return NAMES[instruction_set()];
}

void instruction_set_limit(InstructionSet widest) {
    limit = widest;
}

/* It goes by the processor's family, never by a timing, so that a job always rounds alike. */
bool has_spare_adders(void) {
#if defined(__x86_64__)
    if (adders == ADDERS_AS_FOUND) {
        return __builtin_cpu_is("amdfam19h"); /* Zen 3 and 4. */
    }
#endif
    return adders == ADDERS_SPARE;
}

void spare_adders_assume(bool spare) {
    adders = spare ? ADDERS_SPARE : ADDERS_BUSY;
}
