/* A physics-informed loss: a network learns u'' = -u with u(0) = 0 and u(1) = sin 1, and so learns the sine.
 */
#include "example.h"

static WeftTensor *mean_square(WeftTensor *x) {
    return weft_mean(weft_multiply(x, x), WEFT_ALL_AXES, false);
}

static WeftList *residual(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *inside = weft_list_item(arguments, 0);
    WeftTensor *ends = weft_list_item(arguments, 1);
    WeftFunction *u = weft_function(network, NULL);
    WeftFunction *curvature = weft_grad(weft_grad(u, (WeftGradOptions){0}), (WeftGradOptions){0});
    WeftTensor *equation = weft_add(WEFT_APPLY(curvature, inside), WEFT_APPLY(u, inside));
    WeftTensor *boundary = weft_subtract(WEFT_APPLY(u, ends), weft_sin(ends));
    return WEFT_LIST(weft_add(mean_square(equation), mean_square(boundary)));
}

int main(void) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    check(weft_world_create(&world));
    WeftScope scope = weft_scope_begin();
    WeftTensor *inside = weft_abs(uniform("inside", WEFT_SHAPE(64, 1)));
    WeftTensor *ends = weft_tensor(WEFT_F32, WEFT_SHAPE(2, 1), (float[]){0, 1});

    check(weft_job_parse(
        "{loss: {kind: output}, optimizer: {kind: adam, lr: 0.01}, parallel: {mode: data_parallel}}", &job));
    check(weft_job_set_model(
        job, (WeftModel){weft_function(residual, NULL),
                         WEFT_INPUTS({"inside", WEFT_F32, {2, {64, 1}}}, {"ends", WEFT_F32, {2, {2, 1}}}),
                         WEFT_OUTPUTS("residual")}));
    check(weft_program_create(job, world, WEFT_PASS_TRAINING, WEFT_BATCH({"inside", inside}, {"ends", ends}),
                              &program));
    for (int step = 0; step < 300; step++) {
        check(weft_program_run(program, 0, NULL));
    }
    WeftTensor *loss = weft_program_read(program, "loss");
    show(world, "loss", loss);
    expect(weft_item(loss) < 1e-3, "the equation holds");

    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_scope_end(scope);
    weft_world_destroy(world);
    return 0;
}
