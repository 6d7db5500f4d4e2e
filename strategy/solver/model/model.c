#include "strategy/solver/model/draft.h"

/* Scaled costs stay below this where they can, which leaves room for prices hundreds of times as large. */
#define SCALED_TOTAL (INT64_C(1) << 50)
#define LARGEST_SCALE (INT64_C(1) << 20)

static void scale_costs(const Model *model, int64_t *to, const int64_t *from, int64_t count) {
    int64_t factor = model->dearest ? model->scale : 0;
    for (int64_t index = 0; index < count; index++) {
        to[index] = from[index] >= SOLVER_FORBIDDEN ? BARRED : from[index] * factor;
    }
}

static void load_variables(Draft *draft, Model *model) {
    for (int index = 0; index < draft->problem->variable_count; index++) {
        const SolverVariable *variable = &draft->problem->variables[index];
        int count = variable->choice_count;
        Vertex *vertex = &draft->network.vertices[index];
        *vertex = (Vertex){.count = count, .costs = ARENA_ARRAY(draft->arena, int64_t, count)};
        scale_costs(model, vertex->costs, variable->costs, count);
        draft->members[index] = (Member){.originals = ARENA_ARRAY(draft->arena, int, count), .leader = -1};
        for (int choice = 0; choice < count; choice++) {
            draft->members[index].originals[choice] = choice;
        }
        model->widest = (int)larger(model->widest, count);
        draft->budget->spent += WORK_PER_LOOKUP + 3 * count;
    }
    draft->picks = ARENA_ARRAY(draft->arena, int, model->widest);
}

static void load_edge(Draft *draft, const Model *model, const SolverEdge *edge) {
    static const char operation[] = "load";
    Algebra *algebra = draft->network.algebra;
    Vertex *from = &draft->network.vertices[edge->from];
    int shape[] = {from->count, draft->network.vertices[edge->to].count};
    Matrix *matrix = *algebra_recall(algebra, operation, edge->costs, NULL, shape, sizeof shape);
    if (!matrix) {
        matrix = matrix_create(algebra, shape[0], shape[1]);
        scale_costs(model, matrix->entries, edge->costs, matrix_size(matrix));
        matrix = matrix_intern(algebra, matrix);
        *algebra_recall(algebra, operation, edge->costs, NULL, shape, sizeof shape) = matrix;
    }
    if (edge->from != edge->to) {
        network_join(&draft->network, edge->from, edge->to, matrix);
        return;
    }
    for (int choice = 0; choice < from->count; choice++) {
        from->costs[choice] = add_costs(from->costs[choice], matrix_row(matrix, choice)[choice]);
    }
}

static void load_usages(Draft *draft, Model *model, const Question *question) {
    const Timeline *timeline = question->timeline;
    int *kept_before = ARENA_ARRAY(draft->arena, int, timeline->moment_count + 1);
    model->base = ARENA_ARRAY(draft->arena, int64_t, timeline->moment_count);
    for (int moment = 0; moment < timeline->moment_count; moment++) {
        if (timeline->greatest[moment] > question->memory_limit) {
            model->base[model->moment_count++] = -question->memory_limit;
        }
        kept_before[moment + 1] = model->moment_count;
    }
    draft->base = profile_create(draft->arena, model->base, model->moment_count);
    for (int index = 0; index < draft->problem->usage_count; index++) {
        const SolverUsage *usage = &draft->problem->usages[index];
        Period period = {kept_before[timeline->periods[index].first],
                         kept_before[timeline->periods[index].end]};
        if (period.first < period.end) {
            Member *member = &draft->members[usage->variable];
            size_t size = (size_t)draft->network.vertices[usage->variable].count * sizeof(int64_t);
            Usage copy = {.period = period,
                          .bytes = arena_copy(draft->arena, usage->bytes, size),
                          .next = member->usages};
            member->usages = arena_copy(draft->arena, &copy, sizeof copy);
            member->usage_count++;
        }
    }
}

static Site make_site(Draft *draft, const Model *model, int variable) {
    const Vertex *vertex = &draft->network.vertices[variable];
    Arc *arcs = ARENA_ARRAY(draft->arena, Arc, vertex->degree);
    int count = 0;
    for (Link *link = vertex->links; link; link = link->next) {
        arcs[count++] =
            (Arc){.to = model->sources[link->to].site, .matrix = link_matrix(&draft->network, link)};
        matrix_transpose(draft->network.algebra, link->matrix);
    }
    return (Site){.count = vertex->count,
                  .arc_count = count,
                  .costs = vertex->costs,
                  .arcs = arcs,
                  .usages = draft->members[variable].usages};
}

static void make_sites(Draft *draft, Model *model) {
    int count = draft->problem->variable_count;
    for (int variable = 0; variable < count; variable++) {
        const Vertex *vertex = &draft->network.vertices[variable];
        const Member *member = &draft->members[variable];
        bool open = member->leader < 0 && (vertex->count > 1 || vertex->degree || member->usages);
        model->sources[variable] =
            (Source){.site = open ? model->site_count++ : -1, .choices = member->originals};
        if (member->leader < 0) {
            model->constant = add_costs(model->constant, costs_normalise(vertex->costs, vertex->count));
        }
    }
    model->sites = ARENA_ARRAY(draft->arena, Site, model->site_count);
    for (int variable = 0; variable < count; variable++) {
        if (model->sources[variable].site >= 0) {
            model->sites[model->sources[variable].site] = make_site(draft, model, variable);
        }
    }
}

static void trace_followers(Draft *draft, Model *model) {
    for (int index = draft->followers.count - 1; index >= 0; index--) {
        const Member *member = &draft->members[draft->followers.items[index]];
        Source leader = model->sources[member->leader];
        int count = leader.site < 0 ? 1 : model->sites[leader.site].count;
        int *choices = ARENA_ARRAY(draft->arena, int, count);
        for (int choice = 0; choice < count; choice++) {
            choices[choice] = member->follows[leader.choices[choice]];
        }
        model->sources[draft->followers.items[index]] = (Source){.site = leader.site, .choices = choices};
    }
}

Model model_build(Arena *arena, const Question *question, Budget *budget) {
    const SolverProblem *problem = question->timeline->problem;
    Model model = {.scale = clamp(SCALED_TOTAL / (question->dearest + 1), 1, LARGEST_SCALE),
                   .dearest = question->dearest,
                   .sources = ARENA_ARRAY(arena, Source, problem->variable_count)};
    Draft draft = {.problem = problem,
                   .arena = arena,
                   .budget = budget,
                   .network = {.arena = arena,
                               .algebra = algebra_create(arena, budget),
                               .vertices = ARENA_ARRAY(arena, Vertex, problem->variable_count)},
                   .members = ARENA_ARRAY(arena, Member, problem->variable_count)};
    load_variables(&draft, &model);
    for (int index = 0; index < problem->edge_count; index++) {
        load_edge(&draft, &model, &problem->edges[index]);
    }
    load_usages(&draft, &model, question);
    draft_reduce(&draft);
    if (draft.impossible) {
        return (Model){.impossible = true};
    }
    make_sites(&draft, &model);
    trace_followers(&draft, &model);
    for (int moment = 0; moment < model.moment_count; moment++) {
        model.base[moment] = profile_highest_in(&draft.base, (Period){moment, moment + 1});
    }
    model.impossible = model.constant == BARRED;
    return model;
}

int64_t model_levels(const Model *model, const int *choices, int64_t *levels) {
    levels[model->moment_count] = 0;
    for (int moment = 0; moment < model->moment_count; moment++) {
        levels[moment] = model->base[moment] - (moment ? model->base[moment - 1] : 0);
    }
    for (int site = 0; site < model->site_count; site++) {
        for (const Usage *usage = model->sites[site].usages; usage; usage = usage->next) {
            levels_mark(levels, usage->period, usage->bytes[choices[site]]);
        }
    }
    return levels_accumulate(levels, model->moment_count);
}
