/* The Jacobian of a dense layer by its weight, with the samples spread over the ranks. */
#include "example.h"

int main(void) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    check(weft_world_create(&world));
    WeftScope scope = weft_scope_begin();
    WeftFunction *layer = weft_function(dense, &(int64_t){1});
    WeftFunction *by_weight = weft_jacobian(layer, (WeftGradOptions){WEFT_PARAMETERS("weight")});
    WeftTensor *x = uniform("x", WEFT_SHAPE(100, 2));

    check(weft_job_parse("parallel: {mode: data_parallel}", &job));
    check(weft_job_set_model(
        job, (WeftModel){by_weight, WEFT_INPUTS({"x", WEFT_F32, {2, {-1, 2}}}), WEFT_OUTPUTS("jacobian")}));
    check(weft_program_create(job, world, WEFT_PASS_FORWARD, WEFT_BATCH({"x", x}), &program));
    check(weft_program_run(program, 0, NULL));

    WeftTensor *jacobian = weft_program_read(program, "jacobian"); /* [100, 1, 1, 2] */
    show(world, "its first rows", WEFT_INDEX(jacobian, WEFT_SLICE(0, 3, 1), WEFT_AT(0), WEFT_AT(0)));
    expect(weft_shape(jacobian).rank == 4, "it has the output's dimensions and the weight's");
    expect(largest_difference(jacobian, weft_view(x, WEFT_SHAPE(100, 1, 1, 2))) == 0,
           "each row is its sample");

    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_scope_end(scope);
    weft_world_destroy(world);
    return 0;
}
