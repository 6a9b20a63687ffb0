// The rewrite engine. It sweeps a block once, and after each rewrite continues from the first op
// that the rewrite made. So the output of a rule is itself rewritten before any of its users.
#include "src/passes/rules.h"

#include "src/base/fork.h"
#include "src/passes/passes.h"

enum { MOST_REWRITES_OF_ONE_OP = 1000, MOST_BUILT_IN = 64 };

typedef struct entry {
  const ty_rule *rule;
  const ty_pattern *pattern;
  ty_optimization optimization;
} entry;

typedef struct sweep {
  ty_match match; // first, so that `accept` finds the rest
  ty_context *context;
  const entry *entries;
  size_t count;
  const ty_rule *rule;
  ty_op *fence; // the op before the root, and so before all that a rewrite makes
  ty_value *result;
  ty_status status;
  TY_VEC(ty_op *) doomed;
} sweep;

static ty_op *first_made(const sweep *s) {
  return s->fence ? s->fence->next : s->match.root->block->first;
}

static void erase_unused_new_ops(const sweep *s) {
  for (ty_op *op = s->match.root->previous, *previous; op != s->fence; op = previous) {
    previous = op->previous;
    if (ty_is_dead(op)) ty_op_erase(op);
  }
}

static bool is_matched(const ty_match *m, const ty_op *op) {
  for (int i = 0; i < m->n_ops; i++)
    if (m->ops[i] == op) return true;
  return false;
}

// An op that could fail must stay, or its fault would move to another line.
static bool can_dissolve(const ty_match *m) {
  for (int i = 1; i < m->n_ops; i++) {
    const ty_op *op = m->ops[i];
    bool broadcasts = op->def->traits & TY_ELEMENTWISE || op->def->fusion == TY_FUSED_MATRIX;
    if (broadcasts && ty_may_fail(op)) return false;
    for (int k = 0; k < op->n_out; k++)
      for (const ty_use *use = op->out[k]->uses; use; use = use->next)
        if (!is_matched(m, use->op)) return false;
  }
  return true;
}

// The error is reported at the rule's line, with a note for the op that the rule was tried on.
static ty_status blame_rule(ty_status error, const ty_rule *rule, const ty_op *op) {
  if (!ty_error_is_open(error) || !rule->frame) return ty_error_locate(error, op);
  ty_prefix(error, "the rule '%s': ", rule->name);
  if (!error->is_located) error->frames = ty_error_keep_frames(error, rule->frame);
  error->is_located = true;
  return ty_add_note(error, "tried at", op->origin.stack);
}

static ty_status check_new_ops(const sweep *s) {
  for (const ty_op *op = first_made(s); op != s->match.root; op = op->next)
    if (op->n_blocks || op->def->traits & (TY_EFFECT | TY_RANDOM) || ty_op_is(op, TY_OP_variable) ||
        ty_op_is(op, TY_OP_input))
      return ty_hint(
          TY_INVALID("a rule may only compute from its arguments and from constants, but this "
                     "one uses '%s'",
                     op->def->name),
          "make each variable or random tensor a parameter of match");
  return TY_OK;
}

// If the new result has an unknown size where the old one had a known one, that is checked at run
// time, so that its users keep their types.
static ty_value *fit_type(ty_builder *b, const ty_rule *rule, ty_value *result, ty_value *old) {
  const ty_type *wanted = ty_type_of(old), *given = ty_type_of(result);
  if (ty_same_type(given, wanted) && given->holds == wanted->holds) return result;
  if (!rule->frame) return NULL;
  if (!ty_types_agree(given, wanted))
    return TY_REFUSE(b, "it gives %s in the place of %s", TY_SHOW(given), TY_SHOW(wanted));
  if (ty_same_type(given, wanted) || wanted->kind != TY_DENSE) return result;
  if (result->def && result->def->id > old->def->id && !result->uses && !result->tensor.data) {
    result->tensor.type = *wanted;
    return result;
  }
  return NULL;
}

// A number takes its shape from an argument, since the root itself is about to be erased.
static ty_value *fill(ty_builder *b, const ty_match *m, ty_value *number) {
  ty_value *old = m->root->out[0], *like = NULL;
  number = ty_cast(b, number, ty_dtype_of(old));
  for (int i = 0; i < m->n_ops; i++)
    for (int k = 0; k < m->ops[i]->n_in; k++)
      if (ty_same_shape(ty_type_of(m->ops[i]->in[k]), ty_type_of(old))) like = m->ops[i]->in[k];
  if (ty_type_is_static(ty_type_of(old))) like = old;
  return like ? ty_expand(b, number, ty_sizes_of(b, like))
              : TY_REFUSE(b, "it gives a number in the place of %s", TY_SHOW(ty_type_of(old)));
}

static bool accept(ty_match *m) {
  sweep *s = (sweep *)m;
  const ty_rule *rule = s->rule;
  if ((rule->where && !rule->where(m)) || (rule->is_exclusive && !can_dissolve(m))) return false;
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, s->context, m->root, &m->root->origin);
  ty_value *result = rule->rewrite(b, m, rule);
  if (result && result->weak) result = fill(b, m, result);
  if (result) result = ty_lift(b, result);
  if (result) result = fit_type(b, rule, result, m->root->out[0]);
  if (rule->frame && !b->status) ty_builder_fail(b, check_new_ops(s));
  s->status = blame_rule(ty_edit_finish(&edit), rule, m->root);
  s->result = s->status ? NULL : result;
  if (!s->result && !s->status) erase_unused_new_ops(s);
  return s->result || s->status;
}

static bool note_origin(ty_map *known, const ty_origin *origin) {
  return ty_map_set(known, origin->op_id, (void *)origin);
}

// Every op that a rewrite makes has the root's origins, so when those ops are rewritten again their
// lists overlap. Duplicates are removed, or the lists would double each time.
static ty_status inherit_origins(ty_op *heir, const ty_op *op) {
  if (!heir->origin.next) return ty_op_merge_origin(heir, op);
  ty_map known = {0};
  ty_status status = TY_OK;
  for (const ty_origin *own = &heir->origin; own && !status; own = own->next)
    if (!note_origin(&known, own)) status = ty_out_of_memory();
  for (const ty_origin *other = &op->origin; other && !status; other = other->next) {
    if (ty_map_get(&known, other->op_id)) continue;
    ty_op single = {.origin = *other};
    single.origin.next = NULL;
    status = note_origin(&known, other) ? ty_op_merge_origin(heir, &single) : ty_out_of_memory();
  }
  ty_map_free(&known);
  return status;
}

// Erases an op, and the ops that only it used. `heir`, if there is one, takes their origins.
static ty_status erase_upwards(sweep *s, ty_op *op, ty_op *heir) {
  for (; op; op = s->doomed.count ? TY_VEC_POP(&s->doomed) : NULL) {
    if (!op->out[0]->block || !ty_is_dead(op)) continue;
    if (heir && op->n_in) TY_TRY(inherit_origins(heir, op));
    for (int i = 0; i < op->n_in; i++)
      if (op->in[i]->def && !TY_VEC_PUSH(&s->doomed, op->in[i]->def)) return ty_out_of_memory();
    ty_op_erase(op);
  }
  return TY_OK;
}

// Returns the op from which the sweep continues.
static ty_status replace_root(sweep *s, int64_t newest, ty_op **next) {
  ty_op *root = s->match.root, *maker = s->result->def;
  const char *name = root->out[0]->name;
  ty_value_replace(root->out[0], s->result);
  erase_unused_new_ops(s);
  *next = first_made(s) == root ? root->next : first_made(s);
  bool is_new = maker && maker->id > newest;
  TY_TRY(erase_upwards(s, root, is_new && maker->n_in ? maker : NULL));
  return name && is_new && !root->out[0]->block ? ty_value_set_name(s->result, name) : TY_OK;
}

static bool only_first_result_is_used(const ty_op *op) {
  for (int i = 1; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return op->n_out && op->out[0]->uses;
}

static bool try_rules(sweep *s, ty_op *op) {
  if (!op->n_in || op->n_blocks || !only_first_result_is_used(op) || ty_has_kept_name(op))
    return false;
  s->match.root = op;
  s->fence = op->previous;
  for (const entry *e = s->entries; e < s->entries + s->count; e++) {
    if (!ty_pattern_may_fit(e->pattern, op)) continue;
    s->match.pattern = e->pattern;
    s->rule = e->rule;
    if (ty_pattern_match(&s->match)) return true;
  }
  return false;
}

static ty_status sweep_block(sweep *s, ty_block *block) {
  int64_t given = (int64_t)block->program->ops.count;
  int rewrites = 0;
  for (ty_op *op = block->first; op;) {
    int64_t newest = (int64_t)block->program->ops.count;
    if (op->id <= given) rewrites = 0;
    if (!try_rules(s, op)) {
      op = op->next;
      continue;
    }
    TY_TRY(s->status);
    if (++rewrites > MOST_REWRITES_OF_ONE_OP)
      return blame_rule(ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED,
                                        "it never settles: it has rewritten one place %d times",
                                        MOST_REWRITES_OF_ONE_OP),
                                "its result, or that of another rule, matches it again"),
                        s->rule, op);
    TY_TRY(replace_root(s, newest, &op));
  }
  return TY_OK;
}

static ty_status rewrite(ty_context *context, ty_block *block, const entry *entries, size_t count) {
  sweep s = {.match.accept = accept, .context = context, .entries = entries, .count = count};
  ty_status status = sweep_block(&s, block);
  TY_VEC_FREE(&s.doomed);
  return status;
}

static ty_status rewrite_all(ty_context *context, ty_block *block, const entry *entries,
                             size_t count) {
  for (const ty_op *op = block->first; op; op = op->next)
    for (int i = 0; i < op->n_blocks; i++)
      TY_TRY(rewrite_all(context, op->blocks[i], entries, count));
  return rewrite(context, block, entries, count);
}

ty_status ty_apply_rules(ty_context *context, ty_program *program, const ty_rule *rules,
                         size_t count) {
  ty_arena arena = {0};
  entry *entries = TY_NEW(&arena, entry, count);
  ty_status status = entries ? TY_OK : ty_out_of_memory();
  for (size_t i = 0; i < count && !status; i++) {
    entries[i].rule = &rules[i];
    status = ty_pattern_parse(rules[i].pattern, &arena, &entries[i].pattern);
  }
  if (!status) status = rewrite_all(context, &program->body, entries, count);
  ty_arena_free(&arena);
  return status;
}

// Fixed storage, so that loading cannot fail and unloading the library leaves nothing behind.
static struct {
  entry entries[MOST_BUILT_IN];
  size_t count;
  ty_status status;
  _Alignas(16) char storage[128 << 10];
} built_in;

static void load_built_in(void) {
  const ty_rule_family *families[] = {&ty_fold_rules,        &ty_view_rules,
                                      &ty_algebra_rules,     &ty_batch_norm_rules,
                                      &ty_recognition_rules, &ty_attention_rules};
  ty_arena arena = ty_arena_over(built_in.storage, sizeof built_in.storage);
  for (size_t i = 0; i < TY_COUNT(families); i++)
    for (const ty_rule *rule = families[i]->rules; rule->name && !built_in.status; rule++) {
      entry *e = &built_in.entries[built_in.count++];
      *e = (entry){rule, NULL, families[i]->optimization};
      built_in.status = ty_pattern_parse(rule->pattern, &arena, &e->pattern);
    }
}

static ty_status apply_built_in(ty_context *context, ty_block *block, unsigned families) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ty_once(&once, load_built_in);
  if (built_in.status) return ty_fail(TY_INTERNAL, "%s", built_in.status->message);
  entry chosen[MOST_BUILT_IN];
  size_t count = 0;
  for (const entry *e = built_in.entries; e < built_in.entries + built_in.count; e++)
    if ((families & ~block->program->without) >> e->optimization & 1) chosen[count++] = *e;
  return rewrite(context, block, chosen, count);
}

ty_status ty_fold_constants(ty_context *context, ty_block *block) {
  return apply_built_in(context, block, 1 << TY_FOLD_CONSTANTS | 1 << TY_VIEWS);
}

ty_status ty_recognize(ty_context *context, ty_block *block) {
  return apply_built_in(context, block, 1 << TY_RECOGNIZE | 1 << TY_BATCH_NORM);
}

ty_status ty_simplify(ty_context *context, ty_block *block) {
  return apply_built_in(context, block, 1 << TY_FOLD_CONSTANTS | 1 << TY_ALGEBRA | 1 << TY_VIEWS);
}
