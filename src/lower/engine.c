// Cuts the subgraphs that an engine supports out of a program.
//
// A block is sorted into stages, which alternate between Tycho and the engine. Each op goes in the
// first stage of its kind that is not before those of its operands, and each of the engine's stages
// becomes one op. Data only flows to later stages, so no path leaves an engine op and comes back,
// and the number of stages is the least that the paths through the block allow.
#include "src/lower/engine.h"

#include "src/ops/table.h"

enum { DEEPEST_COPY = 16 };

typedef enum role {
  STAYS,
  MEMBER,
  SIZE, // stays too, since binding computes it at no cost
  // Light work on weights. Each engine op that needs it gets a copy, which the engine can fold.
  COPIED,
} role;

typedef struct node {
  role role;
  size_t stage;  // odd for a member
  int depth;     // of a copied op: the longest chain of such that ends with it
  bool is_known; // its value can be had before its engine op runs
  // Whether its result must keep its name. That can be told only before the op leaves the body.
  bool keeps_name;
  ty_op *next; // in its stage
} node;

typedef struct stage {
  ty_op *first, *last;
  bool has_work; // whether it has more than views and counting
} stage;

typedef struct cutter {
  ty_engine_backend *backend;
  ty_map stored; // the variables that the program writes
  ty_map nodes;  // by the id of an op
  ty_arena arena;
} cutter;

static node *node_of(const cutter *c, const ty_op *op) {
  node *n = ty_map_get(&c->nodes, op->id);
  assert(n);
  return n;
}

// NULL without memory.
static node *add_node(cutter *c, const ty_op *op) {
  node *n = TY_NEW(&c->arena, node, 1);
  return n && ty_map_set(&c->nodes, op->id, n) ? n : NULL;
}

// A variable that the program only reads, also inside a branch or a loop.
static bool is_weight(const cutter *c, const ty_value *value) {
  while (!value->def) {
    const ty_op *owner = value->block->owner;
    bool is_branch = ty_op_is(owner, TY_OP_if);
    if (!is_branch && value->index < owner->n_out) return false;
    value = owner->in[value->index + is_branch];
  }
  return ty_op_is(value->def, TY_OP_variable) &&
         !ty_map_get(&c->stored, ty_key(ty_op_variable(value->def)));
}

static bool is_constant(const ty_value *value) { return ty_op_is(value->def, TY_OP_constant); }

static bool measures(const cutter *c, const ty_op *op) {
  if (ty_op_is(op, TY_OP_size))
    return !op->in[0]->def || node_of(c, op->in[0]->def)->role != MEMBER;
  if (!ty_is_scalar_arithmetic(op)) return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_constant(op->in[i]) && !(op->in[i]->def && node_of(c, op->in[i]->def)->role == SIZE))
      return false;
  return true;
}

// Returns the op's depth, or 0 if it must not be copied. A copy would bypass a feed for a kept
// name.
static int copy_depth(const cutter *c, const ty_op *op) {
  if (!(op->def->view || op->def->traits & TY_ELEMENTWISE || ty_op_is(op, TY_OP_iota)) ||
      ty_has_kept_name(op))
    return 0;
  int depth = 1;
  for (int i = 0; i < op->n_in; i++) {
    const node *n = op->in[i]->def ? node_of(c, op->in[i]->def) : NULL;
    if (n && n->role == COPIED) depth = TY_MAX(depth, n->depth + 1);
    else if (!(n && n->role == SIZE) && !is_constant(op->in[i]) && !is_weight(c, op->in[i]))
      return 0;
  }
  return depth <= DEEPEST_COPY ? depth : 0;
}

static bool are_known(const cutter *c, const ty_op *op, unsigned operands) {
  for (int i = 0; i < op->n_in; i++)
    if (ty_has_operand(operands, i) && op->in[i]->def && !node_of(c, op->in[i]->def)->is_known)
      return false;
  return true;
}

// Tycho allocates the results of an engine op, so their shapes must not depend on what it computes.
static ty_status choose_role(const cutter *c, const ty_op *op, ty_engine_use terms) {
  node *n = node_of(c, op);
  bool supported = false;
  if (measures(c, op)) n->role = SIZE;
  else if (terms != TY_NOT_OFFERED && are_known(c, op, op->def->sizes))
    TY_TRY(c->backend->supports(c->backend, op, &supported));
  if (supported) {
    n->depth = terms == TY_OFFERED_GUARDED ? 0 : copy_depth(c, op);
    n->role = n->depth ? COPIED : MEMBER;
  }
  n->is_known = !supported || ty_op_is(op, TY_OP_size) ||
                (ty_is_scalar_arithmetic(op) && are_known(c, op, TY_FROM_OPERAND(0)));
  return TY_OK;
}

// Effects, and faults that depend on values, keep their order: a `check` may stand before a `take`
// in order to give the better message.
static bool keeps_its_order(const cutter *c, const ty_op *op, ty_engine_use terms) {
  if (node_of(c, op)->role == MEMBER) return terms == TY_OFFERED_GUARDED && ty_may_fail(op);
  return node_of(c, op)->role == STAYS && !(op->def->traits & TY_RANDOM) && ty_may_fail(op);
}

static bool is_work(const ty_op *op) {
  bool counts = ty_is_scalar_arithmetic(op) && !ty_is_float(ty_type_of(op->out[0])->dtype);
  bool only_moves = op->def->view && op->def->copies;
  return !counts && !only_moves && !ty_op_is(op, TY_OP_size) && !ty_op_is(op, TY_OP_check_shape);
}

typedef TY_VEC(stage) stage_list;

static ty_status add_to_stage(const cutter *c, stage_list *stages, ty_op *op) {
  const node *n = node_of(c, op);
  while (stages->count <= n->stage)
    if (!TY_VEC_PUSH(stages, (stage){0})) return ty_out_of_memory();
  stage *s = &stages->items[n->stage];
  *(s->last ? &node_of(c, s->last)->next : &s->first) = op;
  s->last = op;
  s->has_work |= n->role == MEMBER && is_work(op);
  return TY_OK;
}

static ty_status find_stages(cutter *c, ty_op *op, const ty_op *end, stage_list *stages) {
  for (size_t last_ordered = 0; op && op != end; op = op->next) {
    node *n = add_node(c, op);
    if (!n) return ty_out_of_memory();
    ty_engine_use terms = ty_engine_terms_of(op);
    TY_TRY(choose_role(c, op, terms));
    bool is_ordered = keeps_its_order(c, op, terms);
    n->stage = is_ordered ? last_ordered : 0;
    for (int i = 0; i < op->n_in; i++)
      if (op->in[i]->def) n->stage = TY_MAX(n->stage, node_of(c, op->in[i]->def)->stage);
    n->stage += n->stage % 2 != (n->role == MEMBER);
    if (is_ordered) last_ordered = n->stage;
    TY_TRY(add_to_stage(c, stages, op));
  }
  return TY_OK;
}

// An engine op that is being filled.
typedef struct filling {
  ty_op *engine;
  ty_block *block;
  ty_map inner; // by an outer value: what stands for it in the block
} filling;

static ty_value *bring_in(const cutter *c, filling *f, ty_value *outer, ty_op *before);

static ty_value *copy_in(const cutter *c, filling *f, const ty_op *op, ty_op *before) {
  ty_value **in = TY_NEW(&f->block->program->arena, ty_value *, op->n_in);
  for (int i = 0; i < op->n_in && in; i++) {
    in[i] = bring_in(c, f, op->in[i], before);
    if (!in[i]) return NULL;
  }
  ty_op *copy = in ? ty_op_insert(f->block, before, &(ty_args){op->def, in, op->n_in, op->attrs},
                                  ty_type_of(op->out[0]), 1, &op->origin)
                   : NULL;
  return copy ? copy->out[0] : NULL;
}

// It recurses no deeper than DEEPEST_COPY. NULL without memory.
static ty_value *bring_in(const cutter *c, filling *f, ty_value *outer, ty_op *before) {
  if (outer->block == f->block) return outer;
  ty_value *inner = ty_map_get(&f->inner, ty_key(outer));
  if (inner) return inner;
  if (outer->def && (is_constant(outer) || node_of(c, outer->def)->role == COPIED))
    inner = copy_in(c, f, outer->def, before);
  else if (ty_op_add_operand(f->engine, outer))
    inner = ty_block_add_arg(f->block, ty_type_of(outer));
  return inner && ty_map_set(&f->inner, ty_key(outer), inner) ? inner : NULL;
}

// An unused value becomes a result too, because removing dead code is left to its own pass.
static ty_status give_result(ty_op *engine, ty_value *value, bool keeps_name) {
  bool escapes = keeps_name || !value->uses;
  for (const ty_use *use = value->uses; use && !escapes; use = use->next)
    escapes = use->op->block != value->block;
  if (!escapes) return TY_OK;
  ty_value *result = ty_op_add_result(engine, ty_type_of(value));
  if (!result) return ty_out_of_memory();
  for (ty_use *use = value->uses, *next; use; use = next) {
    next = use->next;
    if (use->op->block != value->block) ty_op_set_operand(use->op, ty_use_index(use), result);
  }
  if (!ty_op_add_operand(value->block->last, value)) return ty_out_of_memory();
  return value->name ? ty_value_set_name(result, value->name) : TY_OK;
}

static ty_status fill(const cutter *c, filling *f, const stage *s) {
  for (ty_op *op = s->first; op; op = node_of(c, op)->next) {
    node_of(c, op)->keeps_name = ty_keeps_name(op->out[0]);
    ty_op_move(op, f->block, f->block->last);
    for (int i = 0; i < op->n_in; i++) {
      ty_value *inner = bring_in(c, f, op->in[i], op);
      if (!inner) return ty_out_of_memory();
      ty_op_set_operand(op, i, inner);
    }
  }
  for (const ty_op *op = s->first; op; op = node_of(c, op)->next)
    TY_TRY(give_result(f->engine, op->out[0], node_of(c, op)->keeps_name));
  for (const ty_op *op = f->block->first; op->next; op = op->next)
    if (op != s->first) TY_TRY(ty_op_merge_origin(f->engine, op));
  return TY_OK;
}

static ty_status hand_over(const cutter *c, const ty_op *engine) {
  bool *weights = ty_alloc_zeroed(engine->n_in + 1, sizeof *weights);
  if (!weights) return ty_out_of_memory();
  for (int i = 0; i < engine->n_in; i++) weights[i] = is_weight(c, engine->in[i]);
  ty_status status = c->backend->adopt(TY_ATTR(engine, engine, state).pointer, engine, weights);
  ty_free(weights);
  return status;
}

static ty_status make_engine(cutter *c, const stage *s, ty_op *before) {
  const ty_origin *origin = &s->first->origin;
  ty_hosted *state = c->backend->new_state(c->backend);
  ty_attr *attrs = TY_ATTRS(engine, .state.pointer = state, .options.string = c->backend->options);
  ty_args args = {&c->backend->def, NULL, 0, attrs};
  filling f = {state ? ty_op_insert(before->block, before, &args, NULL, 0, origin) : NULL};
  ty_hosted_release(state);
  if (!f.engine || !add_node(c, f.engine)) return ty_out_of_memory();
  f.block = ty_op_add_block(f.engine);
  if (!f.block ||
      !ty_op_insert(f.block, NULL, &(ty_args){ty_op_def_of(TY_OP_yield)}, NULL, 0, origin))
    return ty_out_of_memory();
  f.engine->kernel = &c->backend->kernel;
  ty_status status = fill(c, &f, s);
  ty_map_free(&f.inner);
  return status ? status : hand_over(c, f.engine);
}

// Erases the ops that engine ops have copied and that nothing else needs.
static void erase_originals(const cutter *c, const ty_op *end) {
  for (ty_op *op = end->previous, *previous; op; op = previous) {
    previous = op->previous;
    if ((node_of(c, op)->role == COPIED || ty_op_is(op, TY_OP_constant)) && ty_is_dead(op))
      ty_op_erase(op);
  }
}

static ty_status sink(ty_op *loop, int index) {
  const ty_op *permute = loop->in[index]->def;
  for (int i = 0; i < 2; i++) {
    ty_block *block = loop->blocks[i];
    if (!block->args[index]->uses) continue;
    ty_value *weight = ty_capture(loop, i, permute->in[0]);
    ty_args args = {permute->def, &weight, 1, permute->attrs};
    const ty_op *copy = weight ? ty_op_insert(block, block->first, &args,
                                              ty_type_of(permute->out[0]), 1, &permute->origin)
                               : NULL;
    if (!copy) return ty_out_of_memory();
    ty_value_replace(block->args[index], copy->out[0]);
  }
  for (int i = 0; i < 2; i++) ty_block_remove_arg(loop->blocks[i], index);
  ty_op_remove_operand(loop, index);
  return TY_OK;
}

// A transposed weight that was hoisted out of a loop would be copied on each run. Moved back
// inside, it is built into the engine's model.
static ty_status sink_transposes(const cutter *c, ty_op *loop) {
  for (int i = loop->n_in - 1; i >= loop->n_out; i--) {
    const ty_op *op = loop->in[i]->def;
    bool supported = false;
    if (ty_op_is(op, TY_OP_permute) && is_weight(c, op->in[0]))
      TY_TRY(c->backend->supports(c->backend, op, &supported));
    if (supported) TY_TRY(sink(loop, i));
  }
  return TY_OK;
}

static ty_status cut_block(cutter *c, ty_block *block) {
  for (ty_op *op = block->first; op; op = op->next) {
    if (ty_op_is(op, TY_OP_while)) TY_TRY(sink_transposes(c, op));
    for (int i = 0; i < op->n_blocks; i++) TY_TRY(cut_block(c, op->blocks[i]));
  }
  ty_op *end = block->last;
  while (ty_op_is(end->previous, TY_OP_store)) end = end->previous;
  stage_list stages = {0};
  ty_status status = find_stages(c, block->first, end, &stages);
  for (size_t i = 0; i < stages.count && !status; i++) {
    const stage *s = &stages.items[i];
    if (s->has_work) status = make_engine(c, s, end);
    else
      for (ty_op *op = s->first; op; op = node_of(c, op)->next) ty_op_move(op, block, end);
  }
  if (!status) erase_originals(c, end);
  TY_VEC_FREE(&stages);
  return status;
}

ty_status ty_lower_to_engine(ty_program *program, ty_engine_backend *backend) {
  program->backend = backend->kernel.backend;
  if (program->is_watched) return TY_OK;
  cutter c = {backend};
  bool noted = true;
  for (ty_op *op = program->body.last->previous; ty_op_is(op, TY_OP_store); op = op->previous)
    noted &= ty_map_set(&c.stored, ty_key(ty_op_variable(op)), op);
  ty_status status = noted ? cut_block(&c, &program->body) : ty_out_of_memory();
  ty_map_free(&c.stored);
  ty_map_free(&c.nodes);
  ty_arena_free(&c.arena);
  return status;
}

// Which ops an engine may be offered, and the shapes inside an `engine` op.

static bool are_dense(ty_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (ty_type_of(values[i])->kind != TY_DENSE) return false;
  return true;
}

// The second result of `attention` is for its gradient, and has no ONNX form.
static bool gives_one(const ty_op *op) {
  for (int i = 1; i < op->n_out; i++)
    if (op->out[i]->uses) return false;
  return op->n_out > 0;
}

ty_engine_use ty_engine_terms_of(const ty_op *op) {
  bool is_plain = op->n_in && gives_one(op) && !op->n_blocks && are_dense(op->in, op->n_in) &&
                  are_dense(op->out, op->n_out);
  return is_plain ? ty_engine_use_of(op) : TY_NOT_OFFERED;
}

bool ty_is_scalar_arithmetic(const ty_op *op) {
  return (op->def->traits & TY_ELEMENTWISE || ty_op_is(op, TY_OP_identity)) &&
         ty_type_of(op->out[0])->kind == TY_DENSE && ty_type_of(op->out[0])->rank == 0;
}

typedef struct walk {
  ty_call *outer;
  ty_runtime runtime;
  ty_tensor *values; // by serial; they have data if they are constants or known scalars
  ty_map sizes;      // by symbol
  ty_arena arena;
} walk;

// The passes, and so the model, assumed that sizes with one symbol are equal. Feeding a named value
// can make them differ.
static ty_status check_sizes(walk *w, const ty_value *value) {
  const ty_type *declared = ty_type_of(value);
  ty_type *actual = &w->values[value->slot].type;
  bool agrees = ty_shapes_agree(declared, actual);
  for (int axis = 0; axis < declared->rank && agrees; axis++) {
    if (!ty_is_symbol(declared->shape[axis])) continue;
    const int64_t *known = ty_map_get(&w->sizes, declared->shape[axis]);
    if (known) agrees = *known == actual->shape[axis];
    else if (!ty_map_set(&w->sizes, declared->shape[axis], &actual->shape[axis]))
      return ty_out_of_memory();
  }
  return agrees ? TY_OK : TY_INVALID("a value is %s, unlike what was built", TY_SHOW(actual));
}

static ty_status infer_member(walk *w, const ty_op *op) {
  ty_tensor **in = TY_NEW(&w->arena, ty_tensor *, op->n_in + op->n_out);
  if (!in) return ty_out_of_memory();
  ty_tensor **out = in + op->n_in;
  for (int i = 0; i < op->n_out; i++) out[i] = &w->values[op->out[i]->slot];
  if (!op->n_in) {
    w->values[op->out[0]->slot] = ty_tensor_share(&op->out[0]->tensor);
    return TY_OK;
  }
  bool is_known = ty_is_scalar_arithmetic(op);
  for (int i = 0; i < op->n_in; i++) {
    in[i] = &w->values[op->in[i]->slot];
    is_known &= in[i]->data != NULL;
  }
  ty_call call = {in, out, op->n_in, op->n_out, op->attrs, &w->runtime, &w->arena};
  TY_TRY(is_known || ty_op_is(op, TY_OP_size) ? ty_evaluate(op->def, &call)
                                              : op->def->infer(&call));
  w->outer->guessed |= call.guessed;
  if (call.guessed) return TY_OK;
  TY_TRY(ty_check_extent(&w->values[op->out[0]->slot].type));
  return check_sizes(w, op->out[0]);
}

static ty_status infer_block(walk *w, const ty_block *block, bool *has_empty) {
  ty_call *call = w->outer;
  for (int i = 0; i < block->n_args; i++) {
    w->values[block->args[i]->slot] = ty_tensor_share(call->in[i]);
    TY_TRY(check_sizes(w, block->args[i]));
  }
  for (const ty_op *op = block->first; op->next && !call->guessed; op = op->next)
    TY_TRY(infer_member(w, op));
  for (int i = 0; i < block->n_slots; i++) *has_empty |= ty_numel(&w->values[i].type) == 0;
  for (int i = 0; i < call->n_out && !call->guessed; i++)
    call->out[i]->type = w->values[block->last->in[i]->slot].type;
  return TY_OK;
}

ty_status ty_engine_infer(const ty_op *op, ty_call *call, bool *has_empty) {
  const ty_block *block = op->blocks[0];
  walk w = {call, *call->runtime, ty_alloc_zeroed(block->n_slots, sizeof(ty_tensor))};
  if (!w.values) return ty_out_of_memory();
  w.runtime.native = NULL;
  call->guessed = *has_empty = false;
  ty_status status = infer_block(&w, block, has_empty);
  for (int i = 0; i < block->n_slots; i++) ty_tensor_release(&w.values[i]);
  ty_free(w.values);
  ty_map_free(&w.sizes);
  ty_arena_free(&w.arena);
  return status;
}

void ty_engine_backend_destroy(ty_hosted *backend) { ty_free(backend); }

ty_engine_backend *ty_engine_backend_of(const ty_program *program, const char *backend) {
  for (; program && backend; program = program->source)
    for (size_t i = 0; i < program->hosted.count; i++) {
      ty_engine_backend *held = (ty_engine_backend *)program->hosted.items[i];
      if (held->hosted.destroy == ty_engine_backend_destroy && held->kernel.backend == backend)
        return held;
    }
  return NULL;
}
