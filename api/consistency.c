#include "api/consistency.h"

#include <link.h>
#include <string.h>
#include <xxhash.h>

static void mix(uint64_t *hash, const void *bytes, size_t size) {
    *hash = XXH3_64bits_withSeed(bytes, size, *hash);
}

static void mix_text(uint64_t *hash, const char *text) {
    mix(hash, text ? text : "", text ? strlen(text) + 1 : 0);
}

static void mix_number(uint64_t *hash, int64_t number) {
    mix(hash, &number, sizeof number);
}

/* The linker's notes on the file that holds this code include a hash of that file. */
static int mix_build_notes(struct dl_phdr_info *file, size_t size, void *context) {
    (void)size;
    bool is_ours = false;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
        is_ours |= part->p_type == PT_LOAD &&
                   (uintptr_t)mix_build_notes - (file->dlpi_addr + part->p_vaddr) < part->p_memsz;
    }
    for (const ElfW(Phdr) *part = file->dlpi_phdr; is_ours && part < file->dlpi_phdr + file->dlpi_phnum;
         part++) {
        if (part->p_type == PT_NOTE) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            mix(context, (const void *)(file->dlpi_addr + part->p_vaddr), part->p_memsz);
        }
    }
    return is_ours;
}

static uint64_t hash_build(void) {
    uint64_t hash = 0;
    mix_text(&hash, WEFT_VERSION);
    dl_iterate_phdr(mix_build_notes, &hash);
    return hash;
}

static void mix_entry(uint64_t *hash, const Entry *entry) {
    mix_text(hash, entry->key);
    mix_text(hash, entry->text);
    mix_number(hash, entry->count);
    for (int i = 0; i < entry->count; i++) {
        mix_entry(hash, entry->items[i]);
    }
}

/* A rank without a `hash` has no say. */
static bool is_shared(Session *session, const uint64_t *hash, const char *what) {
    Transport *transport = session->transport;
    uint64_t first = hash ? *hash : 0;
    transport_broadcast(transport, &first, sizeof first, 0);
    int64_t earliest = hash && first != *hash ? transport_size(transport) - transport_rank(transport) : 0;
    if (transport_maximum(transport, &earliest, 1) && earliest) {
        error_set(session->error, STATUS_BAD_INPUT, "%s has another %s than %s",
                  transport_label(transport, transport_size(transport) - (int)earliest), what,
                  transport_label(transport, 0));
    }
    return session_agree(session);
}

/* A node's ranks see the same file, so one of them reads it. */
static bool file_is_shared(Session *session, const char *path) {
    Transport *transport = session->transport;
    if (!path || transport_node_size(transport) == transport_size(transport)) {
        return true;
    }
    bool reads = transport_node_rank(transport) == 0;
    uint64_t hash = reads ? file_hash(path, session->error) : 0;
    return session_agree(session) &&
           is_shared(session, reads ? &hash : NULL, arena_format(session->arena, "copy of %s", path));
}

bool ranks_share_job(Session *session) {
    uint64_t job = 0;
    if (!session_agree(session)) {
        return false;
    }
    mix_entry(&job, session->job->root);
    return is_shared(session, (uint64_t[]){hash_build()}, "build of Weft") &&
           is_shared(session, &job, "job") && file_is_shared(session, session->job->model_path) &&
           file_is_shared(session, session->job->weights);
}

static void mix_layout(uint64_t *hash, const Layout *layout) {
    mix(hash, &layout->ranks, sizeof layout->ranks);
    mix(hash, &layout->partial, sizeof layout->partial);
    for (int axis = 0; axis < layout->rank; axis++) {
        const Cut *cut = layout->cuts[axis];
        for (int place = 0; place < cut->part_count; place++) {
            mix_number(hash, cut->parts[place].extent);
            mix(hash, &cut->parts[place].digits, sizeof cut->parts[place].digits);
        }
    }
}

static void mix_plan(uint64_t *hash, const Sharded *sharded) {
    for (int id = 0; id < sharded->graph->nodes.count; id++) {
        const Node *node = sharded->graph->nodes.items[id];
        mix_text(hash, node->op->name);
        for (int i = 0; i < node->rule->operand_count; i++) {
            mix_number(hash, node->operands[i]->id);
        }
        for (int i = 0; i < node->rule->result_count; i++) {
            mix_number(hash, node->results[i]->dtype);
            mix_layout(hash, sharded_layout(sharded, node->results[i]));
        }
    }
}

static void mix_timeline(uint64_t *hash, const Timeline *timeline) {
    for (int place = 0; place < timeline->count; place++) {
        mix_number(hash, timeline->items[place].kind);
        mix_number(hash, timeline->items[place].index);
    }
}

bool ranks_share_plans(Session *session, const Step *steps, int count) {
    uint64_t plans = 0;
    uint64_t samples = 0;
    if (!session_agree(session)) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        const Pipeline *pipeline = steps[i].plan->pipeline;
        mix_plan(&plans, pipeline ? pipeline->whole : steps[i].plan->sharded);
        for (int stage = 0; pipeline && stage < pipeline->stages.count; stage++) {
            mix_timeline(&plans, &pipeline->timelines[stage]);
        }
        mix_number(&samples, steps[i].dataset.count ? steps[i].dataset.items[0]->count : 0);
    }
    return is_shared(session, &samples, "number of samples") && is_shared(session, &plans, "plan");
}
