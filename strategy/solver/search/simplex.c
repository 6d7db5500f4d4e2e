#include "strategy/solver/search/simplex.h"

#include <math.h>

#define TOLERANCE 1e-10

enum { PIVOTS_PER_LINE = 8 }; /* Ends cycling. Any vertex gives true prices, if not the best. */

Simplex simplex_create(Arena *arena, int rows, int columns) {
    Simplex simplex = {.rows = rows,
                       .columns = columns,
                       .cells = ARENA_ARRAY(arena, double, (rows + 1) * (columns + 1)),
                       .values = ARENA_ARRAY(arena, double, rows + columns),
                       .labels = ARENA_ARRAY(arena, int, rows + columns)};
    for (int index = 0; index < rows + columns; index++) {
        simplex.labels[index] = index;
    }
    return simplex;
}

static int entering_column(const Simplex *simplex) {
    const double *objective = simplex_row(simplex, simplex->rows);
    int best = 0;
    for (int column = 1; column < simplex->columns; column++) {
        best = objective[column] < objective[best] ? column : best;
    }
    return objective[best] < -TOLERANCE ? best : -1;
}

static int leaving_row(const Simplex *simplex, int column) {
    int best = -1;
    double least = INFINITY;
    for (int row = 0; row < simplex->rows; row++) {
        const double *cells = simplex_row(simplex, row);
        if (cells[column] > TOLERANCE && cells[simplex->columns] / cells[column] < least) {
            least = cells[simplex->columns] / cells[column];
            best = row;
        }
    }
    return best;
}

static void pivot(Simplex *simplex, int row, int column) {
    double *source = simplex_row(simplex, row);
    double inverse = 1 / source[column];
    source[column] = 1;
    for (int index = 0; index <= simplex->columns; index++) {
        source[index] *= inverse;
    }
    for (int other = 0; other <= simplex->rows; other++) {
        double *cells = simplex_row(simplex, other);
        double factor = cells[column];
        if (other != row && factor != 0) {
            cells[column] = 0;
            for (int index = 0; index <= simplex->columns; index++) {
                cells[index] -= factor * source[index];
            }
        }
    }
    int label = simplex->labels[column];
    simplex->labels[column] = simplex->labels[simplex->columns + row];
    simplex->labels[simplex->columns + row] = label;
}

double simplex_solve(Simplex *simplex, Budget *budget) {
    int columns = simplex->columns;
    for (int step = 0; step < PIVOTS_PER_LINE * (simplex->rows + columns); step++) {
        int column = entering_column(simplex);
        int row = column < 0 ? -1 : leaving_row(simplex, column);
        if (row < 0) {
            break;
        }
        pivot(simplex, row, column);
        budget->spent += (simplex->rows + 1) * (columns + 8);
    }
    const double *objective = simplex_row(simplex, simplex->rows);
    for (int index = 0; index < columns + simplex->rows; index++) {
        int label = simplex->labels[index];
        if (index < columns && label >= columns) {
            simplex->values[label] = fmax(0, objective[index]);
        } else if (index >= columns && label < columns) {
            simplex->values[label] = fmax(0, simplex_row(simplex, index - columns)[columns]);
        }
    }
    return objective[columns];
}
