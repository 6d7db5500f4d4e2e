#include "strategy/solver/search/improve.h"

#include <math.h>
#include <string.h>

enum {
    SMALLEST_REGION = 4,
    LARGEST_REGION = 2048,
    MAX_SURCHARGES = 4, /* How often a region is solved again because its answer did not fit. */
    SEED_DRAWS = 64,    /* Sites looked at to find one that is in trouble. */
};

#define LEAST_PRESSURE 1e-3
#define MOST_PRESSURE 1e3
#define PRESSURE_STEP 1.15                     /* Crosses that range in a hundred steps. */
#define LARGEST_SURCHARGE (CONFLICT_COST >> 6) /* No saving is worth a conflict. */
#define SURCHARGE_MARGIN 1.2 /* Over the rate at which a move that does not fit stops paying. */

struct Improver {
    const Model *model;
    Budget *budget;
    Eliminator *eliminator;
    Walker *walker;
    const Prices *prices;
    double thrift;
    int *region;
    int region_size;
    int64_t sites_solved; /* In all regions so far, and what they took. */
    int64_t work_spent;
    bool *marked; /* All false between uses. */
    int *part;
    int *proposal; /* Only the region's entries mean something. */
    int *previous;
    Toll surcharges[MAX_SURCHARGES]; /* For this region alone. */
    int surcharge_count;
    Toll obstacle; /* What would stop the most tempting move that did not fit. */
    double temptation;
    Toll press;      /* The first surcharge, if the walker was over the limit. Otherwise its rate is 0. */
    double pressure; /* On memory over the limit, against what memory is worth on average. */
};

Improver *improver_create(Arena *arena, Eliminator *eliminator, Walker *walker, const Prices *prices) {
    int count = walker->model->site_count;
    Improver *improver = ARENA_NEW(arena, Improver);
    *improver = (Improver){.model = walker->model,
                           .budget = walker->budget,
                           .eliminator = eliminator,
                           .walker = walker,
                           .prices = prices,
                           .pressure = LEAST_PRESSURE,
                           .region = ARENA_ARRAY(arena, int, count),
                           .marked = ARENA_ARRAY(arena, bool, count),
                           .part = ARENA_ARRAY(arena, int, count),
                           .proposal = ARENA_ARRAY(arena, int, count),
                           .previous = ARENA_ARRAY(arena, int, count)};
    return improver;
}

static int64_t bytes_at(const Improver *improver, int site, int choice, int moment) {
    int64_t bytes = 0;
    for (const Usage *usage = improver->model->sites[site].usages; usage; usage = usage->next) {
        bytes += usage->period.first <= moment && moment < usage->period.end ? usage->bytes[choice] : 0;
        improver->budget->spent += 4;
    }
    return bytes;
}

static bool in_conflict(const Improver *improver, int index) {
    const Site *site = &improver->model->sites[index];
    const int *choices = improver->walker->choices;
    bool found = site->costs[choices[index]] == BARRED;
    for (const Arc *arc = site->arcs; arc < site->arcs + site->arc_count && !found; arc++) {
        found = matrix_row(arc->matrix, choices[index])[choices[arc->to]] == BARRED;
    }
    improver->budget->spent += WORK_PER_VISIT * (1 + site->arc_count);
    return found;
}

/* A random site, but one that is to blame if the walker does not fit. */
static int draw_seed(Improver *improver) {
    Walker *walker = improver->walker;
    int count = improver->model->site_count;
    int seed = budget_draw_below(improver->budget, count);
    if (walker->conflicts) {
        while (!in_conflict(improver, seed)) {
            seed = (seed + 1) % count;
        }
    } else if (walker_excess(walker) > 0) {
        int moment = profile_highest_moment(&walker->profile);
        int64_t most = 0;
        for (int draw = 0; draw < SEED_DRAWS || (!most && draw < count); draw++) {
            int site = budget_draw_below(improver->budget, count);
            int64_t bytes = bytes_at(improver, site, walker->choices[site], moment);
            seed = bytes > most ? site : seed;
            most = larger(most, bytes);
            improver->budget->spent += WORK_PER_VISIT;
        }
    }
    return seed;
}

static double draw_between(Budget *budget, double low, double high) {
    return low * pow(high / low, budget_draw_fraction(budget));
}

/* Grows from the seed in random directions. Hubs join, but do not always spread it over the whole model. */
static void draw_region(Improver *improver, int seed, int64_t work) {
    int *region = improver->region;
    int64_t affordable = work / (improver->work_spent / (improver->sites_solved + 1) + 1);
    int largest =
        (int)clamp(smaller(affordable, 2 * improver->model->site_count), 4 * SMALLEST_REGION, LARGEST_REGION);
    int wanted = (int)draw_between(improver->budget, SMALLEST_REGION, largest);
    int widest = (int)draw_between(improver->budget, SMALLEST_REGION, 4 * wanted);
    int size = 1;
    region[0] = seed;
    improver->marked[seed] = true;
    for (int done = 0; done < size && size < wanted; done++) {
        int pick = done + budget_draw_below(improver->budget, size - done);
        int index = region[pick];
        region[pick] = region[done];
        region[done] = index;
        const Site *site = &improver->model->sites[index];
        for (int arc = 0; arc < site->arc_count && (site->arc_count <= widest || !done); arc++) {
            int other = site->arcs[arc].to;
            if (!improver->marked[other]) {
                improver->marked[other] = true;
                region[size++] = other;
            }
        }
    }
    improver->region_size = size;
    for (int index = 0; index < size; index++) {
        improver->marked[region[index]] = false;
    }
    improver->budget->spent += 3 * WORK_PER_VISIT * size;
}

static void surcharge(const Improver *improver, int site, int64_t *costs) {
    const Site *owner = &improver->model->sites[site];
    for (const Toll *toll = improver->surcharges; toll < improver->surcharges + improver->surcharge_count;
         toll++) {
        for (const Usage *usage = owner->usages; usage; usage = usage->next) {
            bool live = usage->period.first <= toll->moment && toll->moment < usage->period.end;
            for (int choice = 0; live && choice < owner->count; choice++) {
                double charge = fmin(toll->rate * (double)usage->bytes[choice], (double)LARGEST_SURCHARGE);
                costs[choice] = add_costs(costs[choice], (int64_t)charge);
            }
            improver->budget->spent += 4 + (live ? 4 * owner->count : 0);
        }
    }
}

static void propose(Improver *improver) {
    Eliminator *eliminator = improver->eliminator;
    eliminator_load(eliminator, improver->region, improver->region_size, improver->walker->choices);
    for (int index = 0; index < improver->region_size; index++) {
        int site = improver->region[index];
        int64_t *costs = eliminator->network.vertices[site].costs;
        improver->budget->spent += prices_charge(improver->prices, site, improver->thrift, costs);
        surcharge(improver, site, costs);
        improver->proposal[site] = improver->walker->choices[site];
    }
    eliminator_reduce(eliminator);
    eliminator_finish(eliminator, improver->proposal);
}

/* Notes the rate, at the fullest moment, that would take away the gain of the move just made. */
static void note_obstacle(Improver *improver, const int *sites, int count, double gain) {
    int moment = profile_highest_moment(&improver->walker->profile);
    int64_t growth = 0;
    for (int index = 0; index < count; index++) {
        int site = sites[index];
        growth += bytes_at(improver, site, improver->proposal[site], moment) -
                  bytes_at(improver, site, improver->previous[site], moment);
    }
    if (gain > improver->temptation && growth > 0) {
        improver->temptation = gain;
        improver->obstacle = (Toll){.moment = moment, .rate = SURCHARGE_MARGIN * gain / (double)growth};
    }
}

static int64_t pressed_excess(Improver *improver) {
    Period period = {improver->press.moment, improver->press.moment + 1};
    bool pressing = improver->press.rate > 0 && walker_excess(improver->walker) > 0;
    return pressing ? larger(0, profile_highest_in(&improver->walker->profile, period)) : 0;
}

/* Moves these sites to the proposal, and back unless that helps. */
static bool try_move(Improver *improver, const int *sites, int count) {
    Walker *walker = improver->walker;
    int64_t excess = larger(0, walker_excess(walker));
    int64_t pressed = pressed_excess(improver);
    int64_t cost = walker->cost;
    int conflicts = walker->conflicts;
    double paid = 0;
    for (int index = 0; index < count; index++) {
        int site = sites[index];
        improver->previous[site] = walker->choices[site];
        if (improver->proposal[site] != walker->choices[site]) {
            paid += prices_paid(improver->prices, site, improver->proposal[site]) -
                    prices_paid(improver->prices, site, walker->choices[site]);
            walker_set(walker, site, improver->proposal[site]);
        }
    }
    double gain = (double)(cost - walker->cost) - improver->thrift * paid;
    bool helps = walker->conflicts < conflicts;
    if (walker->conflicts == conflicts && (gain >= 0 || excess)) {
        int64_t after = walker_excess(walker);
        double relief = improver->press.rate * (double)(pressed - pressed_excess(improver));
        helps = after <= excess && gain + relief >= 0;
        if (after > excess) {
            note_obstacle(improver, sites, count, gain);
        }
    }
    for (int index = 0; index < count && !helps; index++) {
        walker_set(walker, sites[index], improver->previous[sites[index]]);
    }
    return helps;
}

/* Moves the marked sites that are connected to `start` into the part, and returns their number. */
static int collect_part(Improver *improver, int start) {
    int size = 1;
    improver->part[0] = start;
    improver->marked[start] = false;
    for (int done = 0; done < size; done++) {
        const Site *site = &improver->model->sites[improver->part[done]];
        for (const Arc *arc = site->arcs; arc < site->arcs + site->arc_count; arc++) {
            if (improver->marked[arc->to]) {
                improver->marked[arc->to] = false;
                improver->part[size++] = arc->to;
            }
        }
    }
    return size;
}

static void try_parts(Improver *improver) {
    improver->temptation = 0;
    for (int index = 0; index < improver->region_size; index++) {
        int site = improver->region[index];
        improver->marked[site] = improver->proposal[site] != improver->walker->choices[site];
    }
    for (int index = 0; index < improver->region_size; index++) {
        if (improver->marked[improver->region[index]]) {
            try_move(improver, improver->part, collect_part(improver, improver->region[index]));
        }
    }
    walker_record(improver->walker);
}

void improver_borrow(Improver *improver, const int *choices, double thrift) {
    improver->thrift = thrift;
    improver->press = (Toll){0};
    improver->region_size = improver->model->site_count;
    for (int site = 0; site < improver->region_size; site++) {
        improver->region[site] = site;
        improver->proposal[site] = choices[site];
    }
    try_parts(improver);
}

/* A rate for the fullest moment. It rises for as long as the peak stays, so cheap savings are found first. */
static Toll press(Improver *improver) {
    const Walker *walker = improver->walker;
    int moment = profile_highest_moment(&walker->profile);
    double bytes = (double)(profile_highest(&walker->profile) - improver->model->base[moment]);
    double average = (double)(walker->cost + improver->model->scale) / bytes;
    return (Toll){.moment = moment, .rate = average * improver->pressure};
}

void improver_step(Improver *improver, double thrift, int64_t work) {
    int64_t start = improver->budget->spent;
    improver->thrift = thrift;
    improver->surcharge_count = 0;
    draw_region(improver, draw_seed(improver), improver->sites_solved ? work : 0);
    int64_t excess = improver->walker->conflicts ? 0 : walker_excess(improver->walker);
    improver->press = excess > 0 ? press(improver) : (Toll){0};
    if (excess > 0) {
        improver->surcharges[improver->surcharge_count++] = improver->press;
    }
    for (;;) {
        propose(improver);
        if (improver->surcharge_count) { /* One part may make room for another. */
            try_move(improver, improver->region, improver->region_size);
        }
        try_parts(improver);
        if (improver->temptation == 0 || improver->surcharge_count == MAX_SURCHARGES ||
            budget_reached(improver->budget, improver->budget->options->work)) {
            break;
        }
        improver->surcharges[improver->surcharge_count++] = improver->obstacle;
    }
    improver->sites_solved += improver->region_size;
    improver->work_spent += improver->budget->spent - start;
    double pressure =
        improver->pressure * (pressed_excess(improver) < excess ? 1 / PRESSURE_STEP : PRESSURE_STEP);
    improver->pressure =
        excess <= 0 || pressure > MOST_PRESSURE ? LEAST_PRESSURE : fmax(pressure, LEAST_PRESSURE);
}
