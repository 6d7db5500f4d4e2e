/* A sweep's stages. Each takes a chunk as eight vector arguments, which both x86-64 and AArch64 pass in
 * registers, and ends by calling the next, which compilers make a jump. A chain of functions so runs without
 * touching memory between them, nearly as if it had been compiled as one loop. */
#include "ops/kernels/sweep/plan.h"
#include "ops/kernels/vector.h"

#include <math.h>

enum { CHUNK_VECTORS = 8, CHUNK_BYTES = CHUNK_VECTORS * sizeof(Vector) };

#define STAGE(name)                                                                                  \
    void name(const BoundStage *stage, int64_t at, Vector a, Vector b, Vector c, Vector d, Vector e, \
              Vector f, Vector g, Vector h)

typedef STAGE(StageFunction);

typedef Vector Formula(Vector x, Vector y, Vector z);

/* What a stage applies to each vector of its chunk. */
typedef struct {
    int held;
    const float *operands[MAX_MAP_OPERANDS];
} Application;

ALWAYS_INLINE float *chunk_of(TileValue value, int64_t at) {
    return (float *)(value.data + (at & value.mask));
}

ALWAYS_INLINE Application application_of(const BoundStage *stage, int64_t at, int held) {
    return (Application){held,
                         {chunk_of(stage->operands[0], at), chunk_of(stage->operands[1], at),
                          chunk_of(stage->operands[2], at)}};
}

ALWAYS_INLINE Vector operand_vector(Application application, int operand, int number, Vector held) {
    return operand == application.held ? held : vector_load(application.operands[operand] + number * LANES);
}

ALWAYS_INLINE Vector apply(Formula *formula, Application application, int number, Vector held) {
    return formula(operand_vector(application, 0, number, held), operand_vector(application, 1, number, held),
                   operand_vector(application, 2, number, held));
}

static Vector by_lane(Map map, Vector x, Vector y, Vector z) {
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = (float)map_info(map)->real(x[lane], y[lane], z[lane]);
    }
    return x;
}

/* A jump takes as long as a cheap function, so storing is not a stage of its own. */
// NOLINTNEXTLINE(readability-function-size)
ALWAYS_INLINE STAGE(pass_on) {
    if (stage->result.data) {
        float *to = chunk_of(stage->result, at);
        vector_store(to, a);
        vector_store(to + LANES, b);
        vector_store(to + 2 * LANES, c);
        vector_store(to + 3 * LANES, d);
        vector_store(to + 4 * LANES, e);
        vector_store(to + 5 * LANES, f);
        vector_store(to + 6 * LANES, g);
        vector_store(to + 7 * LANES, h);
    }
    ((StageFunction *)stage[1].code)(stage + 1, at, a, b, c, d, e, f, g, h);
}

#define DEFINE_STAGE(name, formula, held)                                                            \
    static inline STAGE(name) {                                                                      \
        const Application with = application_of(stage, at, (held));                                  \
        pass_on(stage, at, apply(formula, with, 0, a), apply(formula, with, 1, b),                   \
                apply(formula, with, 2, c), apply(formula, with, 3, d), apply(formula, with, 4, e),  \
                apply(formula, with, 5, f), apply(formula, with, 6, g), apply(formula, with, 7, h)); \
    }

/* A stage has as many arguments as registers, and x != x finds NaN. */
// NOLINTBEGIN(readability-function-size,misc-redundant-expression)
#define BY_LANE by_lane(map, x, y, z)
#define MAP(id, name, operand_count, traits, real, integer, vector)   \
    ALWAYS_INLINE Vector formula_##id(Vector x, Vector y, Vector z) { \
        const Map map = MAP_##id;                                     \
        (void)map, (void)y, (void)z;                                  \
        return (vector);                                              \
    }                                                                 \
    DEFINE_STAGE(x_held_##id, formula_##id, 0)                        \
    DEFINE_STAGE(y_held_##id, formula_##id, 1)                        \
    DEFINE_STAGE(z_held_##id, formula_##id, 2)                        \
    DEFINE_STAGE(none_held_##id, formula_##id, NOT_HELD)
#include "ops/primitives/elementwise/list.h"
#undef MAP

static STAGE(stop) {
    (void)stage, (void)at, (void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g, (void)h;
}
// NOLINTEND(readability-function-size,misc-redundant-expression)

static void run(const BoundStage *first, int64_t start, int64_t end, const Upcoming *upcoming) {
    const Vector zero = {0};
    for (int64_t at = start * (int64_t)sizeof(float); at < end * (int64_t)sizeof(float); at += CHUNK_BYTES) {
        for (int index = 0; index < upcoming->count; index++) {
            UNROLLED for (int line = 0; line < CHUNK_BYTES; line += LINE_BYTES) {
                // NOLINTNEXTLINE(performance-no-int-to-ptr)
                __builtin_prefetch((const void *)(upcoming->addresses[index] + at + line), 0, 2);
            }
        }
        ((StageFunction *)first->code)(first, at, zero, zero, zero, zero, zero, zero, zero, zero);
    }
}

/* Stages that this table leaves out are never compiled. */
#define HELD_STAGE(name, held, operand_count) ((held) < (operand_count) ? (StageCode *)(name) : NULL)

const SweepStages VARIANT(sweep_stages) = {
    .chunk = CHUNK_VECTORS * LANES,
    .maps =
        {
#define MAP(id, name, operand_count, ...)                                                  \
    {HELD_STAGE(x_held_##id, 0, operand_count), HELD_STAGE(y_held_##id, 1, operand_count), \
     HELD_STAGE(z_held_##id, 2, operand_count), (StageCode *)none_held_##id},
#include "ops/primitives/elementwise/list.h"
#undef MAP
        },
    .stop = (StageCode *)stop,
    .run = run,
};
