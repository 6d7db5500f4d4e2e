#include "strategy/solver/costs/network.h"

Matrix *link_matrix(Network *network, Link *link) {
    if (!link->matrix) {
        link->matrix = matrix_transpose(network->algebra, link->twin->matrix);
    }
    return link->matrix;
}

static Link *find_link(Network *network, int from, int to) {
    bool backwards = network->vertices[to].degree < network->vertices[from].degree;
    for (Link *link = network->vertices[backwards ? to : from].links; link; link = link->next) {
        network->algebra->budget->spent += 3;
        if (link->to == (backwards ? from : to)) {
            return backwards ? link->twin : link;
        }
    }
    return NULL;
}

static void attach(Vertex *vertex, Link *link) {
    link->next = vertex->links;
    if (link->next) {
        link->next->previous = link;
    }
    vertex->links = link;
    vertex->degree++;
}

static void detach(Vertex *vertex, Link *link) {
    *(link->previous ? &link->previous->next : &vertex->links) = link->next;
    if (link->next) {
        link->next->previous = link->previous;
    }
    vertex->degree--;
}

void network_join(Network *network, int from, int to, Matrix *matrix) {
    network->algebra->budget->spent += 2 * WORK_PER_VISIT;
    Link *link = find_link(network, from, to);
    if (link) {
        link->matrix = matrix_add(network->algebra, link_matrix(network, link), matrix);
        link->twin->matrix = NULL;
        return;
    }
    link = network->spare ? network->spare : ARENA_ARRAY(network->arena, Link, 2);
    Link *twin = network->spare ? link->twin : link + 1;
    network->spare = link->next;
    *link = (Link){.to = to, .matrix = matrix, .twin = twin};
    *twin = (Link){.to = from, .twin = link};
    attach(&network->vertices[from], link);
    attach(&network->vertices[to], twin);
}

void network_cut(Network *network, Link *link) {
    detach(&network->vertices[link->twin->to], link);
    detach(&network->vertices[link->to], link->twin);
    link->next = network->spare;
    network->spare = link;
}

void network_anchor(Network *network, int vertex, int choice, int64_t ceiling) {
    while (network->vertices[vertex].links) {
        Link *link = network->vertices[vertex].links;
        Vertex *other = &network->vertices[link->to];
        costs_add(other->costs, matrix_row(link_matrix(network, link), choice), other->count, ceiling);
        network->algebra->budget->spent += WORK_PER_VISIT + other->count;
        network_cut(network, link);
    }
}
