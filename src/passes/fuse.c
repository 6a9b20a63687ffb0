// Gathers ops into `fused` ops, which make one pass over memory: element-wise chains, reductions
// with what comes before and after them, and a product with its epilogue.
//
// Each op begins as a group of its own. Going backwards, it is merged with the groups of its users
// and of its siblings, which read the same tensor. A group runs where its last op stood, and two
// groups are merged only if all their other users come later still, so no cycle can form.
#include "src/build/compose.h"
#include "src/ops/table.h"
#include "src/passes/levels.h"
#include "src/passes/passes.h"

enum {
  MOST_USES = 64, // of a member; it keeps the pass linear
  MOST_SIBLINGS = 8,
  FURTHEST = 2, // the most kernels by which a reduction, a product or a sibling may be delayed
};

typedef struct group {
  ty_op **members; // in order
  int count;
} group;

typedef struct node {
  group *group; // NULL for an op that stands alone
  ty_role role;
  size_t position;
  size_t kernels, faults; // how many ops up to here are large kernels, or may fail
  bool may_fail;
  bool follows_fold; // whether it has an element for each row of some reduction
} node;

typedef struct graph {
  const ty_block *block;
  node **nodes; // by the id of an op; set only for those of the block
  ty_arena arena;
} graph;

static node *node_of(const graph *f, const ty_op *op) {
  assert(op->block == f->block);
  return f->nodes[op->id];
}

static node *last_node(const graph *f, const group *g) {
  return node_of(f, g->members[g->count - 1]);
}

static size_t running_position(const graph *f, const ty_op *op) {
  const node *n = node_of(f, op);
  return (n->group ? last_node(f, n->group) : n)->position;
}

typedef struct trial {
  const group *a, *b;
  ty_op *members[TY_TILE_STEPS];
  ty_role roles[TY_TILE_STEPS];
  int count;
} trial;

static bool is_inside(const graph *f, const trial *t, const ty_op *op) {
  return node_of(f, op)->group == t->a || node_of(f, op)->group == t->b;
}

static void interleave(const graph *f, trial *t) {
  for (int i = 0, k = 0; i < t->a->count || k < t->b->count; t->count++) {
    bool from_a = k == t->b->count ||
                  (i < t->a->count &&
                   node_of(f, t->a->members[i])->position < node_of(f, t->b->members[k])->position);
    t->members[t->count] = from_a ? t->a->members[i++] : t->b->members[k++];
    t->roles[t->count] = node_of(f, t->members[t->count])->role;
  }
}

// A reshape whose result left the group would be a copy, whereas alone it is a view. A product
// could fail, and so would prevent a variable from being updated in place.
static bool users_agree(const graph *f, const trial *t) {
  size_t position = node_of(f, t->members[t->count - 1])->position;
  int outputs = 0;
  bool multiplies = false, is_stored = false;
  for (int i = 0; i < t->count; i++) {
    bool escapes = !t->members[i]->out[0]->uses;
    for (const ty_use *use = t->members[i]->out[0]->uses; use; use = use->next) {
      if (is_inside(f, t, use->op)) continue;
      if (running_position(f, use->op) < position) return false;
      escapes = true;
      is_stored |= !use->op->n_out && ty_op_is(use->op, TY_OP_store);
    }
    if (escapes && t->roles[i] == TY_RESHAPES) return false;
    outputs += escapes;
    multiplies |= t->roles[i] == TY_MULTIPLIES;
  }
  return outputs <= TY_TILE_OUTPUTS && !(multiplies && is_stored);
}

// A member that may fail must not pass another op that may, so that faults keep their order.
static bool keeps_faults_in_order(const graph *f, const trial *t) {
  size_t own = 0, before = 0;
  for (int i = 0; i < t->count; i++)
    if (node_of(f, t->members[i])->may_fail && !own++)
      before = node_of(f, t->members[i])->faults - 1;
  return !own || node_of(f, t->members[t->count - 1])->faults - before == own;
}

static ty_place place_of(const ty_op *op) { return ty_type_of(op->out[0])->place; }

// The threads of a device's kernel go either along the rows or down the columns.
static bool suits_place(const trial *t, const ty_levels *levels) {
  unsigned found = 0;
  for (int i = 0; i < t->count; i++) found |= 1U << levels->of[i];
  return !place_of(t->a->members[0]) || !(found >> TY_PER_ROW & found >> TY_PER_COLUMN & 1);
}

static ty_status merge(graph *f, group *a, group *b, bool must_be_near) {
  if (!a || !b || a == b || a->count + b->count > TY_TILE_STEPS) return TY_OK;
  if (place_of(a->members[0]) != place_of(b->members[0])) return TY_OK;
  size_t first = last_node(f, a)->kernels, second = last_node(f, b)->kernels;
  if (must_be_near && TY_MAX(first, second) - TY_MIN(first, second) > FURTHEST) return TY_OK;
  trial t = {.a = a, .b = b};
  ty_levels levels;
  interleave(f, &t);
  if (!users_agree(f, &t) || !keeps_faults_in_order(f, &t) ||
      !ty_assign_levels(t.members, t.roles, t.count, &levels) || !suits_place(&t, &levels))
    return TY_OK;
  group *kept = a->count > b->count ? a : b;
  if (kept->count == 1) kept->members = TY_NEW(&f->arena, ty_op *, TY_TILE_STEPS);
  if (!kept->members) return ty_out_of_memory();
  kept->count = t.count;
  for (int i = 0; i < t.count; i++) {
    kept->members[i] = t.members[i];
    node_of(f, t.members[i])->group = kept;
  }
  return TY_OK;
}

static bool can_feed(const graph *f, const ty_op *op, const ty_op *user) {
  const node *own = node_of(f, op), *other = node_of(f, user);
  if (own->role == TY_RESHAPES && !(op->in[0]->def && node_of(f, op->in[0]->def)->group))
    return false;
  return other->role != TY_MULTIPLIES &&
         (other->role != TY_MAPS || own->follows_fold ||
          ty_is_likely_same_shape(ty_type_of(op->out[0]), ty_type_of(user->out[0])));
}

static ty_status join_users(graph *f, const ty_op *op) {
  const node *own = node_of(f, op);
  const ty_op *first = NULL;
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    if (!first || running_position(f, use->op) < running_position(f, first)) first = use->op;
  if (!first || !can_feed(f, op, first)) return TY_OK;
  bool is_light = own->role == TY_MAPS || own->role == TY_RESHAPES;
  TY_TRY(merge(f, own->group, node_of(f, first)->group, !is_light));
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    if (can_feed(f, op, use->op)) TY_TRY(merge(f, own->group, node_of(f, use->op)->group, true));
  return TY_OK;
}

static bool reads_whole(const graph *f, const ty_op *op, int index) {
  ty_role role = node_of(f, op)->role;
  if (role == TY_FOLDS_ROWS || role == TY_FOLDS_COLUMNS) return index == 0;
  return role == TY_MAPS &&
         ty_is_likely_same_shape(ty_type_of(op->in[index]), ty_type_of(op->out[0]));
}

// Ops that read the same tensor can share the pass over it.
static ty_status join_siblings(graph *f, const ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    if (!reads_whole(f, op, i) || !ty_type_of(op->in[i])->rank) continue;
    const ty_use *use = op->in[i]->uses;
    for (int seen = 0; use && seen < MOST_SIBLINGS; use = use->next, seen++)
      if (node_of(f, use->op)->position > node_of(f, op)->position &&
          reads_whole(f, use->op, ty_use_index(use)))
        TY_TRY(merge(f, node_of(f, op)->group, node_of(f, use->op)->group, true));
  }
  return TY_OK;
}

static ty_role role_in_pass(const ty_op *op) {
  ty_role role = op->kernel ? TY_STANDS_ALONE : ty_role_of(op);
  if (role == TY_MULTIPLIES && place_of(op)) return TY_STANDS_ALONE;
  int uses = 0;
  for (const ty_use *use = role ? op->out[0]->uses : NULL; use && uses <= MOST_USES;
       use = use->next)
    uses++;
  return uses > MOST_USES ? TY_STANDS_ALONE : role;
}

static bool follows_fold(const graph *f, const ty_op *op, ty_role role) {
  for (int i = 0; i < op->n_in && (role == TY_MAPS || (role == TY_RESHAPES && !i)); i++)
    if (op->in[i]->def && node_of(f, op->in[i]->def)->follows_fold &&
        (role == TY_RESHAPES ||
         ty_is_likely_same_shape(ty_type_of(op->in[i]), ty_type_of(op->out[0]))))
      return true;
  return role == TY_FOLDS_ROWS;
}

static ty_status make_nodes(graph *f, ty_block *block) {
  node previous = {0};
  for (ty_op *op = block->first; op; op = op->next) {
    node *n = TY_NEW(&f->arena, node, 1);
    if (!n) return ty_out_of_memory();
    f->nodes[op->id] = n;
    n->role = role_in_pass(op);
    n->may_fail = ty_may_fail(op);
    n->follows_fold = follows_fold(f, op, n->role);
    n->position = previous.position + 1;
    n->faults = previous.faults + n->may_fail;
    n->kernels = previous.kernels + (op->n_in && !op->def->view && !ty_op_is(op, TY_OP_size) &&
                                     (!n->role || n->role == TY_MULTIPLIES));
    previous = *n;
    if (!n->role) continue;
    n->group = TY_NEW(&f->arena, group, 1);
    if (!n->group) return ty_out_of_memory();
    *n->group = (group){ty_arena_copy(&f->arena, &op, sizeof(ty_op *)), 1};
    if (!n->group->members) return ty_out_of_memory();
  }
  return TY_OK;
}

static ty_status take_operands(ty_op *fused, ty_op *op) {
  ty_block *block = fused->blocks[0];
  for (int i = 0; i < op->n_in; i++) {
    if (op->in[i]->block == block) continue;
    int at = 0;
    while (at < fused->n_in && fused->in[at] != op->in[i]) at++;
    if (at == fused->n_in &&
        !(ty_op_add_operand(fused, op->in[i]) && ty_block_add_arg(block, ty_type_of(op->in[i]))))
      return ty_out_of_memory();
    ty_op_set_operand(op, i, block->args[at]);
  }
  return TY_OK;
}

static ty_status give_result(ty_op *fused, ty_value *value) {
  ty_value *result = NULL;
  bool is_used = value->uses;
  for (ty_use *use = value->uses, *next; use || (!is_used && !result); use = next) {
    next = use ? use->next : NULL;
    if (use && use->op->block == value->block) continue;
    if (!result) result = ty_op_add_result(fused, ty_type_of(value));
    if (!result) return ty_out_of_memory();
    if (use) ty_op_set_operand(use->op, ty_use_index(use), result);
  }
  if (!result) return TY_OK;
  if (!ty_op_add_operand(value->block->last, value)) return ty_out_of_memory();
  return value->name ? ty_value_set_name(result, value->name) : TY_OK;
}

static ty_status build_group(const group *g) {
  ty_op *last = g->members[g->count - 1];
  ty_op *fused =
      ty_op_insert(last->block, last, &(ty_args){ty_op_def_of(TY_OP_fused), NULL, 0, NULL}, NULL, 0,
                   &last->origin);
  ty_block *block = fused ? ty_op_add_block(fused) : NULL;
  if (!block || !ty_op_insert(block, NULL, &(ty_args){ty_op_def_of(TY_OP_yield), NULL, 0, NULL},
                              NULL, 0, &last->origin))
    return ty_out_of_memory();
  for (int i = 0; i < g->count; i++) {
    ty_op_move(g->members[i], block, block->last);
    TY_TRY(take_operands(fused, g->members[i]));
    if (g->members[i] != last) TY_TRY(ty_op_merge_origin(fused, g->members[i]));
  }
  for (int i = 0; i < g->count; i++) TY_TRY(give_result(fused, g->members[i]->out[0]));
  return TY_OK;
}

static ty_status fuse(graph *f, ty_block *block) {
  TY_TRY(make_nodes(f, block));
  for (const ty_op *op = block->last; op; op = op->previous) {
    if (!node_of(f, op)->group) continue;
    TY_TRY(join_users(f, op));
    TY_TRY(join_siblings(f, op));
  }
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    const group *g = node_of(f, op)->group;
    if (g && g->count > 1 && g->members[g->count - 1] == op) TY_TRY(build_group(g));
  }
  return TY_OK;
}

// The pass over the rows becomes an op of its own, which can join a group. No bit changes by that.
static ty_status split_reduction(ty_context *context, ty_op *op, int64_t axes) {
  bool is_sum = op->def->fusion == TY_FUSED_SUM;
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, context, op, &op->origin);
  ty_value *rows = EMIT_ID(is_sum ? TY_OP_sum : op->def->id, max, (op->in[0]), .axes.i = axes,
                           .keepdims.i = true,
                           .empty_is_0.i = op->def->n_attrs > 2 && TY_ATTR(op, max, empty_is_0).i);
  if (rows) ty_op_set_operand(op, 0, rows);
  return ty_edit_finish(&edit);
}

ty_status ty_fuse(ty_context *context, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    int64_t axes = ty_first_pass_axes(op);
    if (axes && !op->kernel && !place_of(op) && !ty_may_fail(op))
      TY_TRY(split_reduction(context, op, axes));
  }
  graph f = {block, ty_alloc((block->program->ops.count + 1) * sizeof(node *))};
  if (!f.nodes) return ty_out_of_memory();
  ty_status status = fuse(&f, block);
  ty_free(f.nodes);
  ty_arena_free(&f.arena);
  return status;
}
