/* The gradient of a table of a million rows, as just the rows that were looked up. */
#include "example.h"

static WeftList *look_up(const WeftList *arguments, void *context) {
    (void)context;
    WeftTensor *table = weft_parameter("table", WEFT_F32, WEFT_SHAPE(1000000, 4), WEFT_FILL(0.5));
    WeftTensor *rows = weft_take(table, weft_list_item(arguments, 0), 0);
    return WEFT_LIST(weft_multiply(rows, rows));
}

int main(void) {
    WeftWorld *world = NULL;
    WeftJob *job = NULL;
    WeftProgram *program = NULL;
    check(weft_world_create(&world));
    WeftScope scope = weft_scope_begin();
    WeftFunction *gradient =
        weft_grad(weft_function(look_up, NULL), (WeftGradOptions){WEFT_PARAMETERS("table"), .sparse = true});
    WeftTensor *ids = weft_tensor(WEFT_I64, WEFT_SHAPE(4), (int64_t[]){7, 999999, 7, 12});

    check(weft_job_parse("parallel: {mesh: {rows: 1}, layouts: {table: [rows, null]}}", &job));
    char mesh[64];
    snprintf(mesh, sizeof mesh, "parallel.mesh.rows=%d", weft_world_size(world));
    check(weft_job_set(job, mesh));
    check(weft_job_set_model(
        job, (WeftModel){gradient, WEFT_INPUTS({"ids", WEFT_I64, {1, {-1}}}), WEFT_OUTPUTS("grad")}));
    check(weft_program_create(job, world, WEFT_PASS_FORWARD, WEFT_BATCH({"ids", ids}), &program));
    check(weft_program_run(program, 0, NULL));

    WeftTensor *indices = weft_program_read(program, "grad.indices");
    WeftTensor *sparse =
        weft_row_sparse(indices, weft_program_read(program, "grad.values"), WEFT_SHAPE(1000000, 4));
    show(world, "gradient", sparse);
    expect(weft_item(WEFT_INDEX(weft_to_dense(sparse), WEFT_AT(7), WEFT_AT(0))) == 2, "the duplicates add");

    weft_program_destroy(program);
    weft_job_destroy(job);
    weft_scope_end(scope);
    weft_world_destroy(world);
    return 0;
}
