// Gathers element-wise ops of one shape into `fused` ops, which make one pass over memory.
//
// A group runs where its last op stood. Going backwards, an op joins the group of whichever of its
// users runs first, so its result is still ready for all the others and no cycle can form.
#include "kernels/cpu/tiles.h"
#include "src/ops/table.h"
#include "src/passes/passes.h"

typedef struct group {
  size_t place; // counted from the end of the program
  ty_op *last;
  int n_members, n_inputs, n_outputs;
  ty_value *inputs[TY_TILE_INPUTS + TY_LOOP_OPERANDS];
} group;

typedef struct node {
  size_t place;
  group *group;
  ty_op *next_member;
} node;

typedef struct fuser {
  node *nodes;    // by the id of an op
  ty_op **firsts; // of each group, by the id of its last op
  ty_arena arena;
} fuser;

static int find_value(ty_value *const *values, int count, const ty_value *value) {
  while (count-- && values[count] != value) {
  }
  return count;
}

// Adds `op` at the front of `g`, unless that would pass a limit of the interpreter.
static bool admit(const fuser *f, group *g, const ty_op *op) {
  group grown = *g;
  bool escapes = false;
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    escapes |= f->nodes[use->op->id].group != g;
  int own = find_value(grown.inputs, grown.n_inputs, op->out[0]);
  if (own >= 0) grown.inputs[own] = grown.inputs[--grown.n_inputs];
  for (int i = 0; i < op->n_in; i++)
    if (find_value(grown.inputs, grown.n_inputs, op->in[i]) < 0)
      grown.inputs[grown.n_inputs++] = op->in[i];
  grown.n_members++;
  grown.n_outputs += escapes;
  if (grown.n_members > TY_TILE_STEPS || grown.n_inputs > TY_TILE_INPUTS ||
      grown.n_outputs > TY_TILE_OUTPUTS)
    return false;
  *g = grown;
  return true;
}

static ty_status join_group(fuser *f, ty_op *op) {
  node *own = &f->nodes[op->id];
  const node *earliest = NULL;
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    if (!earliest || f->nodes[use->op->id].place > earliest->place)
      earliest = &f->nodes[use->op->id];
  group *g = earliest ? earliest->group : NULL;
  if (!g || !ty_same_shape(ty_type_of(op->out[0]), ty_type_of(g->last->out[0])) ||
      !admit(f, g, op)) {
    if (!(g = TY_NEW(&f->arena, group, 1))) return ty_out_of_memory();
    *g = (group){.place = own->place, .last = op};
    admit(f, g, op);
  }
  *own = (node){g->place, g, f->firsts[g->last->id]};
  f->firsts[g->last->id] = op;
  return TY_OK;
}

static bool is_member(const fuser *f, const group *g, const ty_op *op, size_t n_nodes) {
  return op && (size_t)op->id < n_nodes && f->nodes[op->id].group == g;
}

typedef struct border {
  ty_value *inputs[TY_TILE_INPUTS], *outputs[TY_TILE_OUTPUTS];
  ty_type types[TY_TILE_OUTPUTS];
  int n_inputs, n_outputs;
} border;

// Found anew, since groups that were built earlier have replaced some operands.
static border find_border(const fuser *f, const group *g, size_t n_nodes) {
  border b = {0};
  for (ty_op *op = f->firsts[g->last->id]; op; op = f->nodes[op->id].next_member) {
    for (int i = 0; i < op->n_in; i++)
      if (!is_member(f, g, op->in[i]->def, n_nodes) &&
          find_value(b.inputs, b.n_inputs, op->in[i]) < 0)
        b.inputs[b.n_inputs++] = op->in[i];
    const ty_use *use = op->out[0]->uses;
    while (use && is_member(f, g, use->op, n_nodes)) use = use->next;
    if (!use) continue;
    b.types[b.n_outputs] = *ty_type_of(op->out[0]);
    b.outputs[b.n_outputs++] = op->out[0];
  }
  return b;
}

static ty_status build_group(const fuser *f, const group *g, size_t n_nodes) {
  border b = find_border(f, g, n_nodes);
  ty_args args = {ty_op_find("fused"), b.inputs, b.n_inputs, NULL};
  ty_op *fused =
      ty_op_insert(g->last->block, g->last, &args, b.types, b.n_outputs, &g->last->origin);
  ty_block *block = fused ? ty_op_add_block(fused) : NULL;
  if (!block) return ty_out_of_memory();
  for (int i = 0; i < b.n_inputs; i++)
    if (!ty_block_add_arg(block, ty_type_of(b.inputs[i]))) return ty_out_of_memory();
  for (ty_op *op = f->firsts[g->last->id]; op; op = f->nodes[op->id].next_member) {
    ty_op_move(op, block, NULL);
    if (op != g->last) TY_TRY(ty_op_merge_origin(fused, op));
    for (int i = 0, at; i < op->n_in; i++)
      if ((at = find_value(b.inputs, b.n_inputs, op->in[i])) >= 0)
        ty_op_set_operand(op, i, block->args[at]);
  }
  for (int i = 0; i < b.n_outputs; i++) {
    for (ty_use *use = b.outputs[i]->uses, *next; use; use = next) {
      next = use->next;
      if (use->op->block != block) ty_op_set_operand(use->op, ty_use_index(use), fused->out[i]);
    }
    const char *name = b.outputs[i]->name;
    if (name) TY_TRY(ty_value_set_name(fused->out[i], name));
  }
  args = (ty_args){ty_op_find("yield"), b.outputs, b.n_outputs, NULL};
  return ty_op_insert(block, NULL, &args, NULL, 0, &g->last->origin) ? TY_OK : ty_out_of_memory();
}

static ty_status fuse(fuser *f, ty_block *block) {
  size_t n_nodes = block->program->ops.count + 1, place = 0;
  f->nodes = TY_NEW(&f->arena, node, n_nodes);
  f->firsts = TY_NEW(&f->arena, ty_op *, n_nodes);
  if (!f->nodes || !f->firsts) return ty_out_of_memory();
  for (ty_op *op = block->last; op; op = op->previous) {
    f->nodes[op->id].place = place++;
    if (op->def->traits & TY_ELEMENTWISE && !op->kernel) TY_TRY(join_group(f, op));
  }
  for (ty_op *op = block->first, *next; op; op = next) {
    next = op->next;
    const group *g = f->nodes[op->id].group;
    if (g && g->last == op && g->n_members > 1) TY_TRY(build_group(f, g, n_nodes));
  }
  return TY_OK;
}

ty_status ty_fuse(ty_context *context, ty_block *block) {
  fuser f = {0};
  ty_status status = fuse(&f, block);
  ty_arena_free(&f.arena);
  return status;
}
