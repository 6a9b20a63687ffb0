// Fitting a fused group to actual shapes, and writing the tile program that the fused kernel runs.
#include "src/lower/group.h"

#include "src/passes/channels_last.h"
#include "src/runtime/tile_program.h"

enum { MOST_OPERANDS = TY_MAX_RANK + 1 }; // of a member

// Which operand of the call a member reads, or -1 if it reads another member.
static int operand_of(const ty_group *g, const ty_op *member, int index) {
  if (!g->op->n_blocks) return index;
  return member->in[index]->def ? -1 : member->in[index]->index;
}

static bool is_fold(ty_role role) { return role == TY_FOLDS_ROWS || role == TY_FOLDS_COLUMNS; }
static bool is_step(ty_role role) { return role == TY_MAPS || is_fold(role); }

static const ty_type *operand_type(const ty_group *g, const ty_call *call, const ty_op *member,
                                   int index) {
  int operand = operand_of(g, member, index);
  return operand >= 0 ? &call->in[operand]->type : &g->types[member->in[index]->slot];
}

static bool infer_member(ty_group *g, int index, const ty_call *call) {
  const ty_op *op = g->members[index];
  ty_tensor inner[TY_LOOP_OPERANDS], *in[MOST_OPERANDS], result = {0}, *out = &result;
  for (int i = 0; i < op->n_in; i++) {
    int operand = operand_of(g, op, i);
    if (operand < 0) inner[i] = (ty_tensor){*operand_type(g, call, op, i)};
    in[i] = operand < 0 ? &inner[i] : call->in[operand];
  }
  ty_call own = {in, &out, op->n_in, 1, op->attrs, .arena = call->arena};
  ty_status status = op->def->infer(&own);
  if (!status) status = ty_check_extent(&result.type);
  ty_error_free(status);
  g->types[index] = result.type;
  return !status && !own.guessed && ty_type_is_static(&result.type);
}

static bool has_size_of_level(const ty_group *g, const ty_type *type, ty_level level) {
  int64_t wanted = level == TY_PER_ELEMENT ? g->elements
                   : level == TY_PER_ROW   ? g->elements / TY_MAX(g->row, 1)
                                           : g->row;
  return ty_numel(type) == wanted;
}

// The passes assumed that sizes with one symbol are equal. A feed for a named value may break that.
static bool lies_on_one_matrix(ty_group *g, const ty_call *call) {
  int giver = g->levels.row_member;
  const ty_type *whole = giver < 0                  ? &g->types[0]
                         : is_fold(g->roles[giver]) ? operand_type(g, call, g->members[giver], 0)
                                                    : &g->types[giver];
  g->elements = ty_numel(whole);
  g->row = giver < 0 ? 0 : ty_size_product(whole, g->levels.row_axis, whole->rank);
  if (giver >= 0 && !g->elements) return false;
  for (int i = 0; i < g->count; i++) {
    ty_level level = g->levels.of[i];
    if (!has_size_of_level(g, &g->types[i], level) ||
        (is_fold(g->roles[i]) && ty_numel(operand_type(g, call, g->members[i], 0)) != g->elements))
      return false;
    if (level == TY_PER_COLUMN && g->row == 1) return false; // alone, it sums in another order
    if (level == TY_PER_ROW && g->levels.rereads_rows && g->row > TY_LONGEST_WHOLE_ROW)
      return false;
  }
  return true;
}

static bool fits_backend(const ty_group *g, const ty_backend *backend, ty_call trial) {
  if (!backend->fused_fits) return true;
  ty_status status = ty_group_program(g, &trial);
  ty_error_free(status);
  return !status && backend->fused_fits(&trial);
}

bool ty_group_infer(ty_group *g, const ty_op *op, ty_call *call) {
  g->op = op;
  g->count = 0;
  g->types[0] = ty_scalar_type(TY_F32);
  g->levels.row_member = -1;
  if (!op->n_blocks) {
    g->members[0] = (ty_op *)op;
    g->roles[0] = TY_MAPS;
    g->count = 1;
    g->levels.of[0] = TY_PER_ELEMENT;
  } else {
    for (ty_op *member = op->blocks[0]->first; member->next; member = member->next) {
      g->roles[g->count] = ty_role_of(member);
      g->members[g->count++] = member;
    }
    if (!g->count || !ty_assign_levels(g->members, g->roles, g->count, &g->levels)) return false;
  }
  for (int i = 0; i < g->count; i++)
    if (!infer_member(g, i, call)) return false;
  ty_place place = ty_type_of(op->out[0])->place;
  for (int i = 0; i < call->n_out; i++) {
    call->out[i]->type = g->types[op->n_blocks ? op->blocks[0]->last->in[i]->slot : 0];
    call->out[i]->type.place = place;
  }
  return lies_on_one_matrix(g, call) &&
         (!op->n_blocks || fits_backend(g, ty_fusing_backend(place), *call));
}

static const ty_kernel *kernel_of_product(const ty_op *op) {
  return ty_kernel_of(op->def, ty_type_of(op->out[0])->dtype, TY_CPU, NULL);
}

bool ty_group_needs_contiguous(const ty_group *g, int operand) {
  for (int i = 0; i < g->count; i++) {
    const ty_op *op = g->members[i];
    if (g->roles[i] == TY_MULTIPLIES && !(kernel_of_product(op)->flags & TY_KERNEL_STRIDED))
      return operand_of(g, op, 0) == operand || operand_of(g, op, 1) == operand;
  }
  return false;
}

typedef struct writer {
  const ty_group *group;
  const ty_call *call;
  ty_tile_program program;
  ty_tile_step *steps;
  ty_tile_input inputs[TY_TILE_INPUTS];
  int values[TY_TILE_STEPS]; // by member
} writer;

static bool same_input(const ty_tile_input *a, const ty_tile_input *b) {
  size_t bytes = a->walk.rank * sizeof(int64_t);
  return a->operand == b->operand && a->level == b->level && a->walk.rank == b->walk.rank &&
         memcmp(a->walk.shape, b->walk.shape, bytes) == 0 &&
         memcmp(a->walk.strides, b->walk.strides, bytes) == 0;
}

static int add_input(writer *w, int operand, const ty_tensor *x, const ty_type *as,
                     ty_level level) {
  ty_tile_input *input = &w->inputs[w->program.n_inputs];
  *input = (ty_tile_input){operand, level, x->type.dtype, ty_walk_over(x, as)};
  int at = 0;
  while (!same_input(&w->inputs[at], input)) at++;
  w->program.n_inputs += at == w->program.n_inputs;
  return w->program.n_steps + at;
}

// Only an element-wise member broadcasts its operands; the others read theirs as they are.
static int read_operand(writer *w, int member, int index) {
  const ty_group *g = w->group;
  const ty_op *op = g->members[member];
  int operand = operand_of(g, op, index);
  if (operand < 0) return w->values[op->in[index]->slot];
  const ty_tensor *x = w->call->in[operand];
  return add_input(w, operand, x, g->roles[member] == TY_MAPS ? &g->types[member] : &x->type,
                   is_fold(g->roles[member]) ? TY_PER_ELEMENT : g->levels.of[member]);
}

static ty_fold fold_of(const ty_op *op) {
  switch (op->def->fusion) {
  case TY_FUSED_MAX: return TY_FOLD_MAX;
  case TY_FUSED_MIN: return TY_FOLD_MIN;
  case TY_FUSED_PROD: return TY_FOLD_PROD;
  default: return TY_FOLD_SUM;
  }
}

static ty_status write_step(writer *w, int member, ty_tile_step *step) {
  const ty_group *g = w->group;
  const ty_op *op = g->members[member];
  *step = (ty_tile_step){TY_NO_LOOP, .level = g->levels.of[member], .dtype = g->types[member].dtype,
                         .n_operands = g->roles[member] == TY_MAPS ? op->n_in : 1};
  for (int i = 0; i < step->n_operands; i++) step->operands[i] = read_operand(w, member, i);
  if (is_fold(g->roles[member])) {
    step->fold = fold_of(op);
    return TY_OK;
  }
  ty_dtype dtype = ty_type_of(op->in[op->n_in - 1])->dtype;
  step->loop = ty_choose_loop(op->def, op->attrs, dtype, step->dtype);
  if (step->loop >= 0) return TY_OK;
  return ty_error_locate(ty_no_kernel(dtype), op);
}

static ty_status write_product(writer *w, int member) {
  const ty_op *op = w->group->members[member];
  ty_tensor result = {w->group->types[member]};
  ty_tile_product product = {kernel_of_product(op), op->attrs, result.type,
                             TY_MIN(op->n_in, TY_PRODUCT_OPERANDS)};
  for (int i = 0; i < product.n_operands; i++) product.operands[i] = operand_of(w->group, op, i);
  ty_tensor_set_contiguous_strides(&result);
  w->values[member] = add_input(w, TY_FROM_PRODUCT, &result, &result.type, TY_PER_ELEMENT);
  w->program.product = ty_arena_copy(w->call->arena, &product, sizeof product);
  return w->program.product ? TY_OK : ty_out_of_memory();
}

ty_status ty_group_program(const ty_group *g, ty_call *call) {
  writer w;
  memset(w.values, 0, sizeof w.values);
  w.group = g;
  w.call = call;
  w.program = (ty_tile_program){g->elements, g->row};
  for (int i = 0; i < g->count; i++) w.program.n_steps += is_step(g->roles[i]);
  int *outputs = TY_NEW(call->arena, int, call->n_out);
  ty_attr *attr = TY_NEW(call->arena, ty_attr, 1);
  w.steps = TY_NEW(call->arena, ty_tile_step, w.program.n_steps);
  if (!w.steps || !outputs || !attr) return ty_out_of_memory();
  for (int i = 0, next = 0; i < g->count; i++) {
    if (g->roles[i] == TY_RESHAPES) w.values[i] = read_operand(&w, i, 0);
    else if (g->roles[i] == TY_MULTIPLIES) TY_TRY(write_product(&w, i));
    else TY_TRY(write_step(&w, i, &w.steps[w.values[i] = next++]));
  }
  for (int i = 0; i < call->n_out; i++)
    outputs[i] = w.values[g->op->n_blocks ? g->op->blocks[0]->last->in[i]->slot : 0];
  w.program.steps = w.steps;
  w.program.outputs = outputs;
  w.program.inputs = ty_arena_copy(call->arena, w.inputs, w.program.n_inputs * sizeof *w.inputs);
  attr->pointer = ty_arena_copy(call->arena, &w.program, sizeof w.program);
  call->attrs = attr;
  return w.program.inputs && attr->pointer ? TY_OK : ty_out_of_memory();
}

// A negative step is the product.
const ty_op *ty_failed_op(const ty_op *op, int step) {
  if (!op->n_blocks || ty_is_control(op)) return op;
  for (const ty_op *member = op->blocks[0]->first; member->next; member = member->next) {
    ty_role role = ty_role_of(member);
    if (step < 0 ? role == TY_MULTIPLIES : is_step(role) && step-- == 0) return member;
  }
  return op;
}

static ty_status evaluate_member(const ty_op *op, const ty_call *call, ty_tensor *results) {
  ty_tensor *in[MOST_OPERANDS], *out = &results[op->out[0]->slot];
  for (int i = 0; i < op->n_in; i++)
    in[i] = op->in[i]->def ? &results[op->in[i]->slot] : call->in[op->in[i]->index];
  ty_call own = {in, &out, op->n_in, 1, op->attrs, call->runtime, .arena = call->arena};
  return ty_error_locate(ty_fault_as_written(ty_evaluate(op->def, &own), op, &own), op);
}

static ty_status evaluate_members(const ty_block *block, const ty_call *call) {
  ty_tensor *results = TY_NEW(call->arena, ty_tensor, block->n_slots);
  if (!results) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (const ty_op *op = block->first; op->next && !status; op = op->next)
    status = evaluate_member(op, call, results);
  for (int i = 0; i < call->n_out && !status; i++)
    *call->out[i] = ty_tensor_share(&results[block->last->in[i]->slot]);
  for (int i = 0; i < block->n_slots; i++) ty_tensor_release(&results[i]);
  return status;
}

ty_status ty_group_evaluate(const ty_op *op, ty_call *call) {
  ty_group group;
  bool fits = ty_group_infer(&group, op, call);
  for (int i = 0; i < call->n_in && fits; i++)
    fits = ty_tensor_is_contiguous(call->in[i]) || !ty_group_needs_contiguous(&group, i);
  if (!fits) return evaluate_members(op->blocks[0], call);
  for (int i = 0; i < call->n_out; i++)
    TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[i]));
  TY_TRY(ty_group_program(&group, call));
  call->failed_step = -1;
  // The kernel is prepared for this run alone, and finding generated code would outlast a small
  // one.
  enum { LEAST_GENERATED = 1 << 15 };
  const ty_runtime *runtime = call->runtime;
  ty_runtime interpreting = *runtime;
  interpreting.native = NULL;
  if (group.elements < LEAST_GENERATED) call->runtime = &interpreting;
  ty_status status = ty_run_kernel(op->kernel, call);
  call->runtime = runtime;
  return status ? ty_error_locate(status, ty_failed_op(op, call->failed_step)) : TY_OK;
}
