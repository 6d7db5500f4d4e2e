/* Compiling a sweep: its instructions, their registers, and how each tensor is reached. */
#include "core/integer.h"
#include "ops/kernels/sweep_plan.h"

enum {
    MAX_VALUES = MAX_SWEEP_TENSORS + MAX_SWEEP_STEPS,
    MOST_F32_TERMS = 64, /* A total of more tiles than this is kept in f64, so that its error stays small. */
};

/* The steps while they are being simplified. */
typedef struct {
    const SweepSpec *spec;
    SweepStep steps[MAX_SWEEP_STEPS];
    int uses[MAX_VALUES];
    int last_reads[MAX_VALUES]; /* These two are by the sweep's own numbers for values. */
    int numbers[MAX_VALUES];
} Listing;

static void count_uses(Listing *listing) {
    const SweepSpec *spec = listing->spec;
    for (int step = 0; step < spec->step_count; step++) {
        listing->steps[step] = spec->steps[step];
        for (int operand = 0; operand < map_info(spec->steps[step].map)->operand_count; operand++) {
            listing->uses[spec->steps[step].operands[operand]]++;
        }
    }
    for (int output = 0; output < spec->output_count; output++) {
        listing->uses[spec->outputs[output].value]++;
    }
}

/* Folds a product into the sum that is its only use, which leaves the product's step unused. */
static void absorb_product(Listing *listing, SweepStep *sum) {
    for (int side = 0; side < 2 && sum->map == MAP_ADD; side++) {
        int value = sum->operands[side];
        int step = value - listing->spec->input_count;
        if (step >= 0 && listing->steps[step].map == MAP_MULTIPLY && listing->uses[value] == 1) {
            const int *factors = listing->steps[step].operands;
            *sum = (SweepStep){MAP_MULTIPLY_ADD, {factors[0], factors[1], sum->operands[1 - side]}};
            listing->uses[value] = 0;
        }
    }
}

static void add_instruction(Sweep *sweep, Listing *listing, int step) {
    const SweepStep *source = &listing->steps[step];
    int index = sweep->instruction_count++;
    Instruction *instruction = &sweep->instructions[index];
    *instruction = (Instruction){.loop = sweep->loops->maps[source->map], .port = -1};
    for (int operand = 0; operand < MAX_MAP_OPERANDS; operand++) {
        int value = source->operands[operand < map_info(source->map)->operand_count ? operand : 0];
        instruction->operands[operand] = listing->numbers[value];
        listing->last_reads[listing->numbers[value]] = index;
    }
    listing->numbers[sweep->input_count + step] = sweep->input_count + index;
}

/* Registers are all f32, so a cast does nothing. Among several outputs it still keeps an input from being
 * overwritten before it is stored. */
static bool is_idle(const Listing *listing, int step) {
    const SweepSpec *spec = listing->spec;
    bool stored = false;
    for (int output = 0; output < spec->output_count; output++) {
        stored |= spec->outputs[output].value == spec->input_count + step;
    }
    bool of_input = listing->numbers[spec->steps[step].operands[0]] < spec->input_count;
    return spec->steps[step].map == MAP_CAST && !(stored && of_input && spec->output_count > 1);
}

static void list_instructions(Sweep *sweep, Listing *listing) {
    const SweepSpec *spec = listing->spec;
    count_uses(listing);
    for (int step = 0; step < spec->step_count; step++) {
        absorb_product(listing, &listing->steps[step]);
    }
    for (int input = 0; input < spec->input_count; input++) {
        listing->numbers[input] = input;
    }
    for (int step = 0; step < spec->step_count; step++) {
        if (is_idle(listing, step)) {
            listing->numbers[spec->input_count + step] = listing->numbers[spec->steps[step].operands[0]];
        } else if (listing->uses[spec->input_count + step]) {
            add_instruction(sweep, listing, step);
        }
    }
    for (int output = 0; output < spec->output_count; output++) {
        Port *port = &sweep->ports[spec->input_count + output];
        port->output = spec->outputs[output];
        port->output.value = listing->numbers[port->output.value];
        listing->last_reads[port->output.value] = sweep->instruction_count;
    }
}

/* An instruction may write the register of an operand that it is the last to read. */
static void assign_registers(Sweep *sweep, const Listing *listing) {
    int busy_until[MAX_SWEEP_STEPS];
    int count = 0;
    for (int index = 0; index < sweep->instruction_count; index++) {
        int free = 0;
        while (free < count && busy_until[free] > index) {
            free++;
        }
        count += free == count;
        busy_until[free] = listing->last_reads[sweep->input_count + index];
        sweep->instructions[index].reg = sweep->input_count + free;
    }
    sweep->register_count = sweep->input_count + count + 1;
}

static void describe_tile(const Sweep *sweep, Port *port) {
    int64_t strides[2];
    sweep_tile_strides(sweep, port->strides, strides);
    bool one_row = sweep->tile_rows == 1;
    bool one_column = sweep->tile_columns == 1;
    port->adjacent = port->dtype == DTYPE_F32 && (one_column || strides[1] == 1) &&
                     (one_row || strides[0] == sweep->tile_columns);
    port->uniform = (one_column || strides[1] == 0) && (one_row || strides[0] == 0) && !port->adjacent &&
                    port->last_read < sweep->instruction_count;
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

static void describe_ports(Sweep *sweep, const Listing *listing) {
    for (int index = 0; index < sweep->port_count; index++) {
        Port *port = &sweep->ports[index];
        port->dtype = listing->spec->tensors[index].dtype;
        port->size = dtype_size(port->dtype);
        port->last_read = index < sweep->input_count ? listing->last_reads[index] : 0;
        describe_tile(sweep, port);
        if (port->output.reduces) {
            plan_totals(sweep, port);
        } else if (port->adjacent && port->output.value >= sweep->input_count) {
            sweep->instructions[port->output.value - sweep->input_count].port = index;
        }
    }
}

Sweep *sweep_create(const SweepSpec *spec, Arena *arena) {
    Sweep *sweep = ARENA_NEW(arena, Sweep);
    *sweep = (Sweep){
        .loops = CHOOSE_VARIANT(sweep_loops),
        .input_count = spec->input_count,
        .port_count = spec->input_count + spec->output_count,
        .ports = ARENA_ARRAY(arena, Port, spec->input_count + spec->output_count),
        .instructions = ARENA_ARRAY(arena, Instruction, spec->step_count),
    };
    Listing listing = {.spec = spec};
    sweep_choose_space(sweep, spec);
    list_instructions(sweep, &listing);
    assign_registers(sweep, &listing);
    describe_ports(sweep, &listing);
    return sweep;
}

int64_t sweep_outer_extent(const Sweep *sweep) {
    return sweep->space.dims[0];
}

int64_t sweep_outer_stride(const Sweep *sweep, int tensor) {
    return sweep->ports[tensor].strides[0];
}
