/* Choosing vector code at run time. */
#ifndef WEFT_OPS_KERNELS_INSTRUCTION_SET_H
#define WEFT_OPS_KERNELS_INSTRUCTION_SET_H

#include <stdbool.h>

/* The baseline is SSE2 on x86-64 and NEON on AArch64. */
typedef enum { INSTRUCTIONS_BASELINE, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512 } InstructionSet;

/* The widest that this processor has, within the limit. */
InstructionSet instruction_set(void);
const char *instruction_set_name(void);

/* For ranks on unlike processors, and for tests. Programs that were already planned must not run afterwards.
 */
void instruction_set_limit(InstructionSet widest);

/* Whether the processor adds on other units than it multiplies on, so that trading one for the other pays. */
bool has_spare_adders(void);

/* For ranks on unlike processors, and for tests. Either answer works on any processor. */
void spare_adders_assume(bool spare);

/* DECLARE_VARIANTS(Type, name) declares the copies of a *_simd.c file's table; CHOOSE_VARIANT points to one.
 */
#if defined(__x86_64__)
#define DECLARE_VARIANTS(Type, name) extern const Type name##_baseline, name##_avx2, name##_avx512
#define CHOOSE_VARIANT(name)                                   \
    (instruction_set() == INSTRUCTIONS_AVX512 ? &name##_avx512 \
     : instruction_set() == INSTRUCTIONS_AVX2 ? &name##_avx2   \
                                              : &name##_baseline)
#else
#define DECLARE_VARIANTS(Type, name) extern const Type name##_baseline
#define CHOOSE_VARIANT(name) (&name##_baseline)
#endif

#endif
