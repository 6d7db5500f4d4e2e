/* Trains the job that it is given, alone or under mpirun: trainer JOB [KEY=VALUE...] */
#include <stdio.h>
#include <weft/weft.h>

static void show_loss(const WeftEvent *event, void *context) {
    if (event->kind == WEFT_EVENT_STEP && weft_world_rank(context) == 0) {
        printf("step %lld: loss %.4f\n", (long long)event->step, event->loss);
    }
}

static WeftStatus train(WeftWorld *world, int count, char **arguments) {
    WeftJob *job = NULL;
    WeftStatus status = weft_job_read(count > 1 ? arguments[1] : "job.yaml", &job);
    for (int index = 2; status == WEFT_OK && index < count; index++) {
        status = weft_job_set(job, arguments[index]);
    }
    status = weft_world_agree(world, status);
    if (status == WEFT_OK) {
        status = weft_job_train(job, world, show_loss, world);
    }
    weft_job_destroy(job);
    return status;
}

int main(int count, char **arguments) {
    WeftWorld *world = NULL;
    WeftStatus status = weft_world_create(&world);
    if (status == WEFT_OK) {
        status = train(world, count, arguments);
    }
    if (status != WEFT_OK && (!world || weft_world_speaks(world))) {
        fprintf(stderr, "%s\n", weft_error_message());
    }
    weft_world_destroy(world);
    return (int)status;
}
