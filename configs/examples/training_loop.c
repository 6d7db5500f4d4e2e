/* A training loop of the caller's own, on its own communicator, with batches from its own memory. */
#include "example.h"

#include <mpi.h>

enum { BATCH = 64, STEPS = 300 };

static float points[BATCH][2];
static float products[BATCH][1];

/* Every rank makes the same batch. */
static void fill_batch(int step) {
    for (int row = 0; row < BATCH; row++) {
        points[row][0] = (float)((step * BATCH + row) * 37 % 101) / 50 - 1;
        points[row][1] = (float)((step * BATCH + row) * 59 % 103) / 51 - 1;
        products[row][0] = points[row][0] * points[row][1];
    }
}

static void train(WeftWorld *world) {
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    WeftScope scope = weft_scope_begin();
    WeftNamed batch[] = {{"x", weft_wrap(WEFT_F32, WEFT_SHAPE(BATCH, 2), points, NULL)},
                         {"target", weft_wrap(WEFT_F32, WEFT_SHAPE(BATCH, 1), products, NULL)}};

    check(weft_job_parse("{loss: {kind: mse, target: target}, optimizer: {kind: adam, lr: 0.03}}", &job));
    check(
        weft_job_set_model(job, (WeftModel){weft_function(network, NULL),
                                            WEFT_INPUTS({"x", WEFT_F32, {2, {-1, 2}}}), WEFT_OUTPUTS("y")}));
    check(weft_program_create(job, world, WEFT_PASS_TRAINING, 2, batch, &program));
    for (int step = 0; step < STEPS; step++) {
        fill_batch(step);
        check(weft_program_run(program, 2, batch));
    }
    WeftTensor *loss = weft_program_read(program, "loss");
    show(world, "loss", loss);
    show(world, "last.bias", weft_program_read(program, "last.bias"));
    expect(weft_item(loss) < 0.01, "the network has learnt to multiply");

    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_scope_end(scope);
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm communicator = MPI_COMM_WORLD;
    WeftWorld *world = NULL;
    check(weft_world_create_on(&communicator, &world));
    train(world);
    weft_world_destroy(world);
    return MPI_Finalize();
}
