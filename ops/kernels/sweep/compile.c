/* Compiling a sweep: its stages, and how each tensor is reached. */
#include "core/integer.h"
#include "ops/kernels/sweep/plan.h"

/* A total of more tiles than this is kept in f64, so that its error stays small. */
enum { MOST_F32_TERMS = 64 };

/* The steps while they are being simplified. */
typedef struct {
    const SweepSpec *spec;
    SweepStep steps[MAX_SWEEP_STEPS];
    int uses[MAX_VALUES];
    int numbers[MAX_VALUES]; /* The sweep's own, for the values that it has in memory. */
    int held;                /* The value that the last stage left in registers, or -1. */
} Listing;

/* All arithmetic is f32, so a cast does nothing. Among several outputs it still keeps an input from being
 * overwritten before it is stored. */
static bool is_idle(const SweepSpec *spec, int step, int operand) {
    bool stored = false;
    for (int output = 0; output < spec->output_count; output++) {
        stored |= spec->outputs[output].value == spec->input_count + step && !spec->outputs[output].reduces;
    }
    return spec->steps[step].map == MAP_CAST &&
           !(stored && operand < spec->input_count && spec->output_count > 1);
}

static void count_uses(Sweep *sweep, Listing *listing) {
    const SweepSpec *spec = listing->spec;
    int sources[MAX_VALUES];
    for (int input = 0; input < spec->input_count; input++) {
        sources[input] = listing->numbers[input] = input;
    }
    for (int step = 0; step < spec->step_count; step++) {
        SweepStep *copy = &listing->steps[step];
        *copy = spec->steps[step];
        bool idle = is_idle(spec, step, sources[copy->operands[0]]);
        sources[spec->input_count + step] = idle ? sources[copy->operands[0]] : spec->input_count + step;
        for (int operand = 0; !idle && operand < map_info(copy->map)->operand_count; operand++) {
            copy->operands[operand] = sources[copy->operands[operand]];
            listing->uses[copy->operands[operand]]++;
        }
    }
    for (int output = 0; output < spec->output_count; output++) {
        SweepOutput *copy = &sweep->ports[spec->input_count + output].output;
        *copy = spec->outputs[output];
        copy->value = sources[copy->value];
        listing->uses[copy->value]++;
    }
}

/* The operands of the product that gives a value, if that has only one use, which is now to take them
 * instead. Otherwise NULL. */
static const int *take_factors(Listing *listing, int value) {
    const int step = value - listing->spec->input_count;
    if (step < 0 || listing->steps[step].map != MAP_MULTIPLY || listing->uses[value] != 1) {
        return NULL;
    }
    listing->uses[value] = 0;
    return listing->steps[step].operands;
}

static void absorb_product(Listing *listing, SweepStep *sum) {
    for (int side = 0; side < 2 && sum->map == MAP_ADD; side++) {
        const int *factors = take_factors(listing, sum->operands[side]);
        if (factors) {
            *sum = (SweepStep){MAP_MULTIPLY_ADD, {factors[0], factors[1], sum->operands[1 - side]}};
        }
    }
}

static void absorb_terms(Listing *listing, Port *port) {
    const bool sums = port->output.reduces && port->output.reduction == REDUCE_SUM;
    const int *factors = sums ? take_factors(listing, port->output.value) : NULL;
    if (factors) {
        port->output.value = factors[0];
        port->factor = factors[1];
    }
}

static void store_held(Sweep *sweep, Listing *listing) {
    sweep->stages[sweep->stage_count - 1].result = listing->numbers[listing->held] = sweep->value_count++;
}

/* A result is stored unless the next stage is its only use. */
static void add_stage(Sweep *sweep, Listing *listing, int step) {
    const SweepStep *source = &listing->steps[step];
    int count = map_info(source->map)->operand_count;
    int held = NOT_HELD;
    for (int operand = 0; operand < count; operand++) {
        held = source->operands[operand] == listing->held ? operand : held;
    }
    if (listing->held >= 0 && listing->uses[listing->held] > (held != NOT_HELD)) {
        store_held(sweep, listing);
    }
    Stage stage = {.code = sweep->code->maps[source->map][held], .result = NOT_STORED};
    for (int operand = 0; operand < count; operand++) {
        stage.operands[operand] = listing->numbers[source->operands[operand]];
        if (source->operands[operand] < sweep->input_count) {
            sweep->ports[source->operands[operand]].last_read = sweep->stage_count;
        }
    }
    sweep->stages[sweep->stage_count++] = stage;
    listing->held = sweep->input_count + step;
}

static void note_output_read(Sweep *sweep, const Port *output, int value) {
    if (value < sweep->input_count) {
        sweep->ports[value].read_by_output = true;
        sweep->ports[value].last_read = output->early ? sweep->ports[value].last_read : sweep->stage_count;
    }
}

static void list_stages(Sweep *sweep, Listing *listing) {
    const SweepSpec *spec = listing->spec;
    Port *outputs = sweep->ports + sweep->input_count;
    count_uses(sweep, listing);
    for (int step = 0; step < spec->step_count; step++) {
        absorb_product(listing, &listing->steps[step]);
    }
    for (Port *port = outputs; port < outputs + spec->output_count; port++) {
        absorb_terms(listing, port);
    }
    for (int step = 0; step < spec->step_count; step++) {
        if (listing->uses[spec->input_count + step]) {
            add_stage(sweep, listing, step);
        }
    }
    if (listing->held >= 0) {
        store_held(sweep, listing);
    }
    for (Port *port = outputs; port < outputs + spec->output_count; port++) {
        const bool multiplies = port->factor != NOT_STORED;
        port->output.value = listing->numbers[port->output.value];
        port->factor = multiplies ? listing->numbers[port->factor] : NOT_STORED;
        port->early = port->output.reduces && port->output.value < sweep->input_count &&
                      (!multiplies || port->factor < sweep->input_count);
        note_output_read(sweep, port, port->output.value);
        note_output_read(sweep, port, port->factor);
    }
}

/* The stage that stores an output's value, unless an earlier output has claimed it. */
static int claim_store(const Sweep *sweep, const Port *port) {
    for (int stage = 0; stage < sweep->stage_count; stage++) {
        bool stores = sweep->stages[stage].result == port->output.value;
        for (const Port *earlier = sweep->ports; stores && earlier < port; earlier++) {
            stores = earlier->store != stage;
        }
        if (stores) {
            return stage;
        }
    }
    return -1;
}

static void plan_totals(Sweep *sweep, Port *port) {
    int64_t terms = 1;
    int64_t totals = 1;
    Axes reduced = 0;
    for (int axis = 0; axis < sweep->space.rank; axis++) {
        if (port->strides[axis] == 0) {
            terms *= ceil_divide(sweep->space.dims[axis], sweep_tile_extent(sweep, axis));
            reduced |= axis_bit(axis);
        } else {
            totals *= sweep->space.dims[axis];
        }
    }
    if (terms <= MOST_F32_TERMS) {
        sweep->serial_axes |= reduced;
        return;
    }
    port->dtype = DTYPE_F64;
    port->size = sizeof(double);
    port->total_count = totals;
    port->first_total = sweep->total_count;
    sweep->total_count += totals;
}

static void describe_ports(Sweep *sweep) {
    for (int index = 0; index < sweep->port_count; index++) {
        Port *port = &sweep->ports[index];
        port->adjacent = sweep_tile_is_adjacent(sweep, port);
        port->uniform = index < sweep->input_count && !port->adjacent && !port->read_by_output &&
                        sweep_tile_is_uniform(sweep, port);
        if (port->output.reduces) {
            plan_totals(sweep, port);
        } else if (port->adjacent && index >= sweep->input_count) {
            port->store = claim_store(sweep, port);
        }
    }
}

Sweep *sweep_create(const SweepSpec *spec, Arena *arena) {
    Sweep *sweep = ARENA_NEW(arena, Sweep);
    *sweep = (Sweep){
        .code = CHOOSE_VARIANT(sweep_stages),
        .loops = CHOOSE_VARIANT(sweep_loops),
        .input_count = spec->input_count,
        .port_count = spec->input_count + spec->output_count,
        .ports = ARENA_ARRAY(arena, Port, spec->input_count + spec->output_count),
        .stages = ARENA_ARRAY(arena, Stage, spec->step_count + 1),
        .value_count = spec->input_count,
    };
    Listing listing = {.spec = spec, .held = -1};
    for (int index = 0; index < sweep->port_count; index++) {
        DType dtype = spec->tensors[index].dtype;
        sweep->ports[index] =
            (Port){.dtype = dtype, .size = dtype_size(dtype), .store = -1, .factor = NOT_STORED};
    }
    sweep_choose_space(sweep, spec);
    list_stages(sweep, &listing);
    describe_ports(sweep);
    sweep->stages[sweep->stage_count].code = sweep->code->stop;
    return sweep;
}

int64_t sweep_outer_extent(const Sweep *sweep) {
    return sweep->space.dims[0];
}

int64_t sweep_outer_stride(const Sweep *sweep, int tensor) {
    return sweep->ports[tensor].strides[0];
}

SweepOutput sweep_output(const Sweep *sweep, int tensor) {
    return sweep->ports[tensor].output;
}
