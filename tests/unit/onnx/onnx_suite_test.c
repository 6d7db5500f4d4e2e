/* ONNX's own tests, read where they are installed: every one whose operators and types are supported. */
#include "core/glob.h"
#include "formats/onnx/operators/lowering.h"
#include "tests/unit/onnx/claims.h"
#include "tests/unit/onnx/models.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

static const char SUITE[] = "/usr/share/libonnx-testdata/data";

/* What a refusal may say for a test to count as outside what is claimed. */
static const char *const UNCLAIMED[] = {"the operator ",
                                        "element type",
                                        "only a tensor of known rank",
                                        "defines it in a way",
                                        "is no tensor",
                                        "no attribute 'broadcast'",
                                        NULL};

/* Tests whose expected numbers no correct implementation need give, with the reason. */
static const char *const EXCUSED[] = {
    /* They hold NumPy's random numbers. */
    "test_bernoulli*",
    "test_training_dropout",
    "test_training_dropout_default",
    "test_training_dropout_default_mask",
    "test_training_dropout_mask",
    NULL,
};

/* A tenth of the suite's own, or the rounding of a type that is computed as f32. Integers must be exact. */
static const double TOLERANCES[DTYPE_COUNT] = {
    [DTYPE_F32] = 1e-4, [DTYPE_F64] = 1e-4, [DTYPE_F16] = 1e-3, [DTYPE_BF16] = 1e-2};

static bool is_excused(const char *folder) {
    bool excused = false;
    for (int index = 0; EXCUSED[index]; index++) {
        excused |= glob_matches(EXCUSED[index], basename(folder));
    }
    return excused;
}

static bool is_unclaimed(const Error *error) {
    bool unclaimed = false;
    for (int index = 0; UNCLAIMED[index]; index++) {
        unclaimed |= strstr(error->message, UNCLAIMED[index]) != NULL;
    }
    return unclaimed;
}

static Tensor read_tensor(Arena *arena, const char *folder, const char *kind, int index) {
    MappedFile file;
    Tensor stored;
    Tensor copy;
    const char *path = arena_format(arena, "%s/test_data_set_0/%s_%d.pb", folder, kind, index);
    REQUIRE(file_map(arena, path, &file, test_error));
    const Onnx__Tensor *message = proto_unpack(arena, &file, &onnx__tensor__descriptor, test_error);
    REQUIRE(message && proto_tensor(message, &file, &stored, test_error));
    if (stored.dtype == DTYPE_U16 && strstr(folder, "BFLOAT16")) { /* NumPy has no such type to write. */
        stored.dtype = DTYPE_BF16;
    }
    REQUIRE(tensor_allocate(arena, stored.dtype, stored.shape, &copy, test_error));
    tensor_copy(&copy, &stored);
    return copy;
}

static void compare_outputs(const char *folder, Graph *graph, Arena *arena) {
    for (int index = 0; index < graph->outputs.count; index++) {
        Tensor expected = read_tensor(arena, folder, "output", index);
        Tensor got = reference_value(graph, graph->outputs.items[index].value);
        double tolerance = TOLERANCES[expected.dtype];
        double distance = tensor_distance(&got, &expected, 1e-3);
        CHECK_THAT(distance <= tolerance && got.dtype == dtype_widened(expected.dtype),
                   "%s: output %d is %s %s, off by %g", folder, index, dtype_name(got.dtype),
                   shape_text(&got.shape).text, distance);
    }
}

/* Inputs that shapes are computed from are bound as constants, and the rest stay variables. */
static Graph *import_case(const Model *model, const char *folder, Arena *arena) {
    int count = model_input_count(model);
    InputBinding *bindings = ARENA_ARRAY(arena, InputBinding, count);
    Tensor *tensors = ARENA_ARRAY(arena, Tensor, count);
    for (int index = 0; index < count; index++) {
        const ModelInput *input = model_input(model, index);
        Tensor given = read_tensor(arena, folder, "input", index);
        if (given.shape.rank <
            input->shape.rank) { /* CastLike's tests give one element for a whole tensor. */
            given = tensor_broadcast(&given, &input->shape);
        }
        REQUIRE(tensor_allocate(arena, input->dtype, given.shape, &tensors[index], test_error));
        tensor_copy(&tensors[index], &given);
        bool is_static = model_uses(model, input->name) & USE_STATIC;
        bindings[index] = (InputBinding){input->name, given.shape, is_static ? &tensors[index] : NULL};
    }
    Imported imported;
    if (!model_import(model, &(ImportOptions){.input_count = count, .inputs = bindings}, arena, &imported,
                      test_error)) {
        return NULL;
    }
    for (int index = 0; index < count; index++) {
        if (!bindings[index].constant) {
            set_variable(imported.graph, bindings[index].name, tensors[index]);
        }
    }
    return imported.graph;
}

static bool run_case(const char *folder, Table *tested) {
    Arena arena = {0};
    const Model *model = model_open(&arena, arena_format(&arena, "%s/model.onnx", folder), test_error);
    Graph *graph = model ? import_case(model, folder, &arena) : NULL;
    if (graph) {
        compare_outputs(folder, graph, &arena);
        note_operators(model, tested);
    }
    CHECK_THAT(graph || is_unclaimed(test_error), "%s is refused", folder);
    error_clear(test_error);
    arena_release(&arena);
    return graph != NULL;
}

static int run_cases(const char *kind, Table *tested) {
    glob_t folders;
    int passed = 0;
    if (!glob(arena_format(test_arena, "%s/%s/test_*", SUITE, kind), 0, NULL, &folders)) {
        arena_defer(test_arena, (void (*)(void *))globfree, arena_copy(test_arena, &folders, sizeof folders));
        for (size_t index = 0; index < folders.gl_pathc; index++) {
            passed += !is_excused(folders.gl_pathv[index]) && run_case(folders.gl_pathv[index], tested);
        }
    }
    return passed;
}

TEST(onnx_suite, passes_and_with_the_examples_covers_every_operator) {
    if (!file_exists(SUITE)) {
        printf("skipped: %s is not installed\n", SUITE);
        return;
    }
    Table tested = {.arena = test_arena};
    CHECK(run_cases("node", &tested) >= 750);
    run_cases("pytorch-converted", &tested);
    run_cases("pytorch-operator", &tested);
    run_cases("simple", &tested);
    check_examples(&tested);
    const char *const *names = operator_names(test_arena);
    int count = 0;
    for (; names[count]; count++) {
        CHECK_THAT(table_find_name(&tested, names[count]), "no test runs %s", names[count]);
    }
    CHECK(count >= 110);
}
