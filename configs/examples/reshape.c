/* A weight is reshaped and multiplied under a strategy, and all gradients come out as on one rank. */
#include "example.h"

static WeftList *fold_and_multiply(const WeftList *arguments, void *context) {
    int ranks = *(const int *)context;
    WeftTensor *w = weft_parameter("w", WEFT_F32, WEFT_SHAPE(96, 128), WEFT_NORMAL(0, 1));
    WeftTensor *y = weft_multiply(weft_list_item(arguments, 0), weft_reshape(w, WEFT_SHAPE(1, 128, 96)));
    return WEFT_LIST(WEFT_SHARD(y, WEFT_SHAPE(1, ranks), WEFT_SHAPE(1, 1, ranks)));
}

int main(void) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    check(weft_world_create(&world));
    WeftScope scope = weft_scope_begin();
    WeftFunction *model = weft_function(fold_and_multiply, &(int){weft_world_size(world)});
    WeftTensor *x = uniform("x", WEFT_SHAPE(128, 96));

    check(weft_job_parse("parallel: {mode: semi_auto_parallel}", &job));
    check(weft_job_set_model(
        job, (WeftModel){model, WEFT_INPUTS({"x", WEFT_F32, {2, {128, 96}}}), WEFT_OUTPUTS("y")}));
    check(weft_program_create(job, world, WEFT_PASS_GRADIENTS, WEFT_BATCH({"x", x}), &program));
    check(weft_program_run(program, 0, NULL));

    WeftList *alone =
        WEFT_CALL(weft_grad(model, (WeftGradOptions){.all_arguments = true, WEFT_PARAMETERS("w")}), x);
    WeftTensor *by_x = weft_program_read(program, "grad.x");
    WeftTensor *by_w = weft_program_read(program, "grad.w");
    show(world, "grad.x", by_x);
    show(world, "grad.w", by_w);
    expect(largest_difference(by_x, weft_list_item(alone, 0)) == 0, "grad.x is one rank's");
    expect(largest_difference(by_w, weft_list_item(alone, 1)) == 0, "grad.w is one rank's");

    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_scope_end(scope);
    weft_world_destroy(world);
    return 0;
}
