// The search first marks all that `y` depends on through gradients. Then, for each cut that it has
// met, it marks what lies behind that cut.
#include "src/grad/cuts.h"

#include "src/grad/activity.h"

// The values behind one cut that belong to no earlier region.
typedef struct region {
  ty_cut cut;
  ty_value *root;      // may be NULL
  ty_provenance from;  // of the root
  ty_lineage *lineage; // of all that enters it from outside the recording
  // The region lies behind the assignment of a parameter. A training step makes each parameter
  // depend on all that its gradient and its moments depended on, and no gradient is meant to follow
  // that path.
  bool is_update;
} region;

typedef struct ty_cut_findings {
  ty_walk walk;
  TY_VEC(region *) regions;
  region *current;
  region **region_of; // by the id of each value
  bool *is_followed;  // by the position of each read
  size_t next_read;   // those before it that gave numbers have been followed
  ty_map entries;     // by id
  ty_map variables;   // the first region that uses each
  TY_VEC(ty_value *) pending;
  bool failed;
  ty_arena arena;
} findings;

static void reach(ty_walk *walk, ty_value *x) {
  findings *f = (findings *)walk;
  if (f->region_of[x->id]) return;
  f->region_of[x->id] = f->current;
  f->failed |= !TY_VEC_PUSH(&f->pending, x);
}

static void add_region(findings *f, region model) {
  region *r = ty_arena_copy(&f->arena, &model, sizeof model);
  f->failed |= !r || !TY_VEC_PUSH(&f->regions, r);
}

static void follow_read(ty_cut_search *search, size_t index) {
  const ty_read *read = &search->reads[index];
  if (search->findings->is_followed[index]) return;
  search->findings->is_followed[index] = true;
  add_region(search->findings,
             (region){read->cut, read->id < 0 ? NULL : search->values[read->id], read->from});
}

// The number of reads whose serial is at most this one.
static size_t count_reads(const ty_cut_search *search, uint64_t serial) {
  size_t low = 0, high = search->n_reads;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (search->reads[middle].serial <= serial) low = middle + 1;
    else high = middle;
  }
  return low;
}

static void enter(ty_cut_search *search, ty_provenance from) {
  findings *f = search->findings;
  if (f->current->is_update) return;
  f->failed |= ty_lineage_add(&f->current->lineage, from.lineage) != TY_OK;
  size_t count = count_reads(search, from.read), own = count;
  while (own && search->reads[own - 1].serial == from.read) follow_read(search, --own);
  if (own == count || search->reads[own].cut.kind == TY_CUT_BY_RUN) return;
  for (; f->next_read < own; f->next_read++)
    if (search->reads[f->next_read].cut.kind == TY_CUT_BY_READ) follow_read(search, f->next_read);
}

static void use_variable(findings *f, const ty_variable *variable) {
  if (!ty_map_get(&f->variables, ty_key(variable)))
    f->failed |= !ty_map_set(&f->variables, ty_key(variable), f->current);
}

static bool calls_scripts(const ty_op *op) {
  const ty_hosted *hosted = ty_hosted_of(op);
  return hosted && hosted->runs_scripts;
}

static void visit(ty_cut_search *search, ty_value *x) {
  findings *f = search->findings;
  const ty_op *op = x->def;
  const ty_entry *entry = ty_map_get(&f->entries, x->id);
  if (op && op->origin.backward && f->current->is_update) return;
  enter(search, entry ? entry->from : x->from);
  if (ty_op_is(op, TY_OP_variable) || ty_op_is(op, TY_OP_assign))
    use_variable(f, ty_op_variable(op));
  if (ty_op_is(op, TY_OP_variable)) enter(search, ty_op_variable(op)->from);
  bool is_state = ty_op_is(op, TY_OP_variable) && !ty_op_variable(op)->is_parameter;
  if ((is_state || ty_op_is(op, TY_OP_input)) && !f->current->is_update)
    f->failed |= !TY_VEC_PUSH(&search->sources, op);
  if (op && calls_scripts(op))
    f->failed |= !TY_VEC_PUSH(&search->kernels, (ty_cut){TY_CUT_BY_KERNEL, op->origin.stack, op});
  if (!op || !ty_is_assignment(op)) {
    ty_follow_definition(&f->walk, x);
    return;
  }
  bool is_update = f->current->is_update || ty_op_variable(op)->is_parameter;
  add_region(f, (region){{TY_CUT_BY_ASSIGN, op->origin.stack}, op->in[1], .is_update = is_update});
}

ty_status ty_search_cuts(ty_cut_search *search, ty_value *y) {
  findings *f = search->findings = ty_alloc_zeroed(1, sizeof *f);
  if (!f) return ty_out_of_memory();
  f->walk.reach = reach;
  f->region_of = TY_NEW(&f->arena, region *, y->block->program->n_values);
  f->is_followed = TY_NEW(&f->arena, bool, search->n_reads + 1);
  if (!f->region_of || !f->is_followed) return ty_out_of_memory();
  for (size_t i = 0; i < search->n_entries; i++)
    f->failed |= !ty_map_set(&f->entries, search->entries[i].id, (void *)&search->entries[i]);
  add_region(f, (region){{search->is_root_cut ? TY_CUT_AT_ROOT : TY_NOT_CUT}, y});
  for (size_t i = 0; i < f->regions.count && !f->failed; i++) {
    f->current = f->regions.items[i];
    enter(search, f->current->from);
    if (f->current->root) reach(&f->walk, f->current->root);
    while (f->pending.count) visit(search, TY_VEC_POP(&f->pending));
  }
  return f->failed ? ty_out_of_memory() : TY_OK;
}

ty_cut ty_cut_of_value(const ty_cut_search *search, const ty_value *x) {
  const region *r = search->findings->region_of[x->id];
  return r ? r->cut : (ty_cut){TY_NOT_CUT};
}

// The result of a run has the lineage of what the run used, so the regions of cuts come first.
ty_cut ty_cut_of_variable(const ty_cut_search *search, const ty_variable *variable) {
  const findings *f = search->findings;
  const region *user = ty_map_get(&f->variables, ty_key(variable));
  if (user) return user->cut;
  const ty_frame *line;
  for (size_t i = 1; i < f->regions.count; i++)
    if (ty_variable_is_in(variable, f->regions.items[i]->lineage, &line))
      return f->regions.items[i]->cut;
  return ty_variable_is_in(variable, f->regions.items[0]->lineage, &line)
             ? (ty_cut){TY_CUT_OUTSIDE, line}
             : (ty_cut){TY_NOT_CUT};
}

void ty_cut_search_free(ty_cut_search *search) {
  findings *f = search->findings;
  TY_VEC_FREE(&search->kernels);
  TY_VEC_FREE(&search->sources);
  if (!f) return;
  while (f->regions.count) ty_lineage_release(TY_VEC_POP(&f->regions)->lineage);
  TY_VEC_FREE(&f->regions);
  TY_VEC_FREE(&f->pending);
  ty_map_free(&f->entries);
  ty_map_free(&f->variables);
  ty_arena_free(&f->arena);
  ty_free(f);
  search->findings = NULL;
}
