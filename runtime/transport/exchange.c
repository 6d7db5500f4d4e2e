#include "runtime/transport/state.h"
#include "runtime/transport/stream.h"

enum { UNCACHED_BYTES = 16 << 20 }; /* More than a core's share of any last-level cache. */

enum { AXIS_BITS = 3 };

struct Exchange {
    Transport *transport;
    int stream_count;
    Stream *streams;
    char *blocks[SIDES];
    bool remote;
    bool active;
    Exchange *next_active;
};

static bool is_finished(const Exchange *exchange) {
    for (int index = 0; index < exchange->stream_count; index++) {
        const Stream *stream = &exchange->streams[index];
        if (stream->done < stream->count ||
            (exchange->remote && stream->channel && !channel_is_flushed(stream->channel))) {
            return false;
        }
    }
    return true;
}

/* Gives each stream of each exchange one chance, and says whether any took it. */
static bool advance_all(Transport *transport) {
    bool advanced = false;
    transport->last_active = NULL;
    for (Exchange **link = &transport->first_active; *link;) {
        Exchange *exchange = *link;
        for (int index = 0; index < exchange->stream_count; index++) {
            advanced |= stream_advance(&exchange->streams[index]);
        }
        exchange->active = !is_finished(exchange);
        if (exchange->active) {
            transport->last_active = exchange;
            link = &exchange->next_active;
        } else {
            *link = exchange->next_active;
        }
    }
    return advanced;
}

static void *run_courier(void *context) {
    Transport *transport = context;
    Courier *courier = &transport->courier;
    pthread_mutex_lock(&courier->lock);
    while (!courier->stopping) {
        if (!transport->first_active) {
            pthread_cond_wait(&courier->wake, &courier->lock);
        } else if (!advance_all(transport)) {
            pthread_mutex_unlock(&courier->lock);
            nap();
            pthread_mutex_lock(&courier->lock);
        }
    }
    pthread_mutex_unlock(&courier->lock);
    return NULL;
}

static void courier_start(Transport *transport) {
    Courier *courier = &transport->courier;
    if (transport->allows_courier && !courier->running) {
        pthread_mutex_init(&courier->lock, NULL);
        pthread_cond_init(&courier->wake, NULL);
        courier->running = pthread_create(&courier->thread, NULL, run_courier, transport) == 0;
    }
}

static void take_over(Transport *transport) {
    if (transport->courier.running) {
        pthread_mutex_lock(&transport->courier.lock);
    }
}

static void hand_back(Transport *transport) {
    Courier *courier = &transport->courier;
    if (courier->running) {
        if (transport->first_active || courier->stopping) {
            pthread_cond_signal(&courier->wake);
        }
        pthread_mutex_unlock(&courier->lock);
    }
}

void courier_stop(Transport *transport) {
    take_over(transport);
    transport->courier.stopping = true;
    hand_back(transport);
    if (transport->courier.running) {
        pthread_join(transport->courier.thread, NULL);
    }
}

void exchanges_progress(Transport *transport) {
    take_over(transport);
    while (advance_all(transport)) {
    }
    hand_back(transport);
}

void exchange_relocate(Exchange *exchange, char *source, char *target) {
    char *const blocks[SIDES] = {source, target};
    for (int side = 0; side < SIDES; side++) {
        for (int index = 0; blocks[side] != exchange->blocks[side] && index < exchange->stream_count;
             index++) {
            Row *origin = &exchange->streams[index].cursor.origins[side];
            origin->data =
                origin->data ? blocks[side] + ((char *)origin->data - exchange->blocks[side]) : NULL;
        }
        exchange->blocks[side] = blocks[side];
    }
}

void exchange_begin(Exchange *exchange) {
    Transport *transport = exchange->transport;
    if (transport_is_lost(transport)) {
        return;
    }
    take_over(transport);
    for (int index = 0; index < exchange->stream_count; index++) {
        stream_start(&exchange->streams[index]);
    }
    exchange->active = true;
    exchange->next_active = NULL;
    *(transport->last_active ? &transport->last_active->next_active : &transport->first_active) = exchange;
    while (advance_all(transport)) {
    }
    hand_back(transport);
}

void exchange_end(Exchange *exchange) {
    Transport *transport = exchange->transport;
    take_over(transport);
    for (Wait wait = {0}; exchange->active && transport->first_active;) {
        if (advance_all(transport)) {
            wait = (Wait){0};
        } else if (exchange->active && !wait_pause(transport, &wait)) {
            transport->first_active = NULL;
        }
    }
    hand_back(transport);
}

static Stream *add_stream(Exchange *exchange, const Transfer *transfer, Cursor cursor, int peer) {
    Stream *stream = &exchange->streams[exchange->stream_count++];
    *stream = (Stream){.cursor = cursor, .count = transfer->count, .done = transfer->count};
    if (peer != exchange->transport->rank) {
        stream->channel = channel_open(exchange->transport, peer, !cursor.origins[TARGET].data);
        exchange->remote |= channel_is_remote(stream->channel);
    }
    return stream;
}

static void add_receives(Exchange *exchange, const ExchangeSpec *spec, const Route *route, const int *order,
                         Arena *arena) {
    const int rank = exchange->transport->rank;
    const Stream *previous = NULL;
    for (int index = 0; index < route->receives.count; index++) {
        const Transfer *transfer = &route->receives.items[index];
        const Transfer *second =
            index + 1 < route->receives.count && transfer[1].turn == 1 ? &transfer[1] : transfer;
        const bool has_own = transfer->peer == rank || second->peer == rank;
        const Tensor *const blocks[SIDES] = {has_own ? &spec->source : NULL, &spec->target};
        Stream *stream = add_stream(exchange, transfer, cursor_create(arena, transfer, blocks, order),
                                    transfer->peer == rank ? second->peer : transfer->peer);
        stream->after = transfer->turn ? previous : NULL;
        stream->reduction = spec->from->reduction;
        stream->skips_cache = !spec->from->partial.count && tensor_bytes(&spec->target) >= UNCACHED_BYTES;
        previous = stream;
        index += has_own && second != transfer;
    }
}

static int own_rank(const ExchangeSpec *spec, const Transport *transport) {
    return spec->microbatches > 1 ? transport->rank * spec->microbatches + spec->microbatch : transport->rank;
}

static Exchange *exchange_create(Transport *transport, const ExchangeSpec *spec, const int *order,
                                 Arena *arena) {
    const Route route = route_in_microbatch(arena, spec->from, spec->to, own_rank(spec, transport),
                                            spec->microbatches > 1 ? spec->microbatches : 1);
    Exchange *exchange = ARENA_NEW(arena, Exchange);
    *exchange = (Exchange){.transport = transport,
                           .blocks = {spec->source.data, spec->target.data},
                           .streams = ARENA_ARRAY(arena, Stream, route.sends.count + route.receives.count)};
    for (int index = 0; index < route.sends.count; index++) {
        const Transfer *transfer = &route.sends.items[(index + transport->rank) % route.sends.count];
        add_stream(exchange, transfer,
                   cursor_create(arena, transfer, (const Tensor *const[]){&spec->source, NULL}, order),
                   transfer->peer);
    }
    add_receives(exchange, spec, &route, order, arena);
    if (exchange->remote) {
        courier_start(transport);
    }
    return exchange;
}

/* The order of the target's axes as a number. The block with the most axes longer than 1 gives the largest.
 */
static int64_t vote_for_order(const ExchangeSpec *spec, int rank) {
    if (!layout_includes(spec->to, rank)) {
        return 0;
    }
    int order[MAX_RANK];
    tensor_order(&spec->target, order);
    int64_t vote = 0;
    for (int place = 0; place < spec->to->rank; place++) {
        vote += (int64_t)order[place] << AXIS_BITS * place;
        vote += (int64_t)(spec->target.shape.dims[place] > 1) << AXIS_BITS * MAX_RANK;
    }
    return vote;
}

Exchange **exchanges_create(Transport *transport, const ExchangeSpec *specs, int count, Arena *arena) {
    int64_t *votes = ARENA_ARRAY(arena, int64_t, count);
    for (int index = 0; index < count; index++) {
        votes[index] = vote_for_order(&specs[index], own_rank(&specs[index], transport));
    }
    transport_maximum(transport, votes, count);
    Exchange **exchanges = ARENA_ARRAY(arena, Exchange *, count);
    for (int index = 0; index < count; index++) {
        int order[MAX_RANK];
        for (int place = 0; place < MAX_RANK; place++) {
            order[place] = (int)(votes[index] >> AXIS_BITS * place) & (MAX_RANK - 1);
        }
        exchanges[index] = exchange_create(transport, &specs[index], order, arena);
    }
    return exchanges;
}
