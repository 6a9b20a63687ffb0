// The backward sweep. The gradient of a branch is a branch, and that of a loop a loop that runs as
// many times, in reverse. Outer values that a block uses get their gradients as more results.
#include "src/grad/grad.h"

#include "src/grad/activity.h"
#include "src/grad/residuals.h"
#include "src/ops/containers.h"
#include "src/ops/sparse.h"

// By the id of each value that existed when the transform began.
typedef struct sweep {
  ty_builder *b;
  int32_t n_values;
  uint8_t *marks;
  ty_value **adjoints;
  ty_map *picked; // of a tuple: for each part, the gradient that has not joined its adjoint yet
} sweep;

typedef TY_VEC(ty_value *) value_list;

static bool is_active(const sweep *s, const ty_value *x) {
  return x->id < s->n_values && (s->marks[x->id] & TY_ACTIVE) == TY_ACTIVE;
}

typedef struct picks {
  bool are_pending;
  ty_value *parts[];
} picks;

// Building a whole tuple for each pick would make the number of ops quadratic in its parts.
static void sweep_pick(const sweep *s, const ty_op *op, ty_value *dy) {
  const ty_value *tuple = op->in[0];
  picks *p = ty_map_get(s->picked, tuple->id);
  if (!p) {
    p = ty_builder_alloc(s->b, sizeof *p + ty_type_of(tuple)->tuple.count * sizeof(ty_value *));
    if (!p) return;
    if (!ty_map_set(s->picked, tuple->id, p)) ty_builder_fail(s->b, ty_out_of_memory());
  }
  ty_value **part = &p->parts[TY_ATTR(op, tuple_pick, index).i - 1];
  *part = ty_accumulate(s->b, *part, dy);
  p->are_pending = true;
}

static void join_picks(const sweep *s, ty_value *tuple) {
  picks *p = ty_map_get(s->picked, tuple->id);
  if (!p || !p->are_pending) return;
  int count;
  ty_value **parts = ty_tuple_parts(s->b, tuple, &count);
  for (int i = 0; i < count && parts; p->parts[i++] = NULL)
    parts[i] = p->parts[i] ? p->parts[i] : ty_zeros_like(s->b, parts[i]);
  p->are_pending = false;
  s->adjoints[tuple->id] =
      ty_accumulate(s->b, s->adjoints[tuple->id], ty_tuple_of(s->b, parts, count));
}

static ty_value *adjoint(const sweep *s, ty_value *x) {
  if (!is_active(s, x)) return NULL;
  if (ty_type_of(x)->kind == TY_TUPLE) join_picks(s, x);
  return s->adjoints[x->id];
}

// The gradient with respect to an f16 or bf16 tensor accumulates in f32, and is rounded when a rule
// takes it.
static bool is_dense_half(const ty_value *x) {
  return x && ty_type_of(x)->kind == TY_DENSE && ty_is_half(ty_dtype_of(x));
}

static ty_value *widened(ty_builder *b, ty_value *gradient) {
  return is_dense_half(gradient) ? ty_cast(b, gradient, TY_F32) : gradient;
}

static ty_value *narrowed(ty_builder *b, ty_value *gradient, const ty_value *x) {
  return gradient && is_dense_half(x) ? ty_cast(b, gradient, ty_dtype_of(x)) : gradient;
}

static ty_value *adjoint_or_zeros(const sweep *s, ty_value *x) {
  return adjoint(s, x) ? adjoint(s, x) : ty_zeros_like(s->b, x);
}

static bool is_rows(const ty_value *x) { return x && ty_type_of(x)->kind == TY_ROWS; }

static ty_value *densified(ty_builder *b, ty_value *x) { return is_rows(x) ? OP1(to_dense, x) : x; }

static ty_value *joined_rows(ty_builder *b, ty_value *x, ty_value *y) {
  ty_value *rows = APPLY(concat, (OP1(sparse_indices, x), OP1(sparse_indices, y)), .axis.i = 0);
  return EMIT(sparse_rows,
              (rows, APPLY(concat, (VALUES(x), VALUES(y)), .axis.i = 0), ty_size(b, x, 0)), {0});
}

// The gradient with respect to a variable stays row-sparse as long as all its terms are.
static void contribute(const sweep *s, ty_value *x, ty_value *part) {
  if (!part || !is_active(s, x)) return;
  ty_builder *b = s->b;
  ty_value **sum = &s->adjoints[x->id];
  if (ty_type_of(x)->kind != TY_DENSE) *sum = ty_accumulate(b, *sum, part);
  else if (is_rows(part) && (!*sum || is_rows(*sum)) &&
           (ty_op_is(x->def, TY_OP_variable) || ty_op_is(x->def, TY_OP_assign)))
    *sum = *sum ? joined_rows(b, *sum, part) : part;
  else if (!*sum) *sum = ty_sum_like(b, densified(b, part), x);
  else
    *sum = ADD(widened(b, densified(b, *sum)), ty_sum_like(b, widened(b, densified(b, part)), x));
}

static void append(ty_builder *b, value_list *list, ty_value *x) {
  if (!TY_VEC_PUSH(list, x)) ty_builder_fail(b, ty_out_of_memory());
}

static void sweep_from(const sweep *s, ty_op *op);

// Whether the op passes the gradient of its result to its first operand unchanged, apart from the
// dtype.
static bool hands_gradient_on(const ty_op *op) {
  if (ty_op_is(op, TY_OP_cast))
    return ty_dtype_of(op->out[0]) == TY_F32 && is_dense_half(op->in[0]);
  return is_dense_half(op->out[0]) && (ty_op_is(op, TY_OP_identity) || ty_op_is(op, TY_OP_assign));
}

// The rule of an op in f16 or bf16 sees it in f32, with results that have not been rounded. They
// are computed once more here, and the compiler merges that with the op itself.
static ty_grad widened_call(ty_builder *b, const ty_op *op, ty_grad g) {
  ty_value **in = ty_builder_alloc(b, op->n_in * sizeof(ty_value *));
  for (int i = 0; i < op->n_in && in; i++) in[i] = widened(b, op->in[i]);
  if (!in || !ty_emit(b, &(ty_args){op->def, in, op->n_in, op->attrs})) return g;
  g.in = in;
  g.ys = b->results;
  g.y = b->results[0];
  return g;
}

static void sweep_primitive(const sweep *s, const ty_op *op) {
  if (hands_gradient_on(op)) {
    contribute(s, op->in[0], adjoint(s, op->out[0]));
    return;
  }
  ty_builder *b = s->b;
  bool *wanted = ty_builder_alloc(b, op->n_in * sizeof(bool)), wants_any = false;
  ty_value **dx = ty_builder_alloc(b, op->n_in * sizeof(ty_value *));
  if (b->status) return;
  for (int i = 0; i < op->n_in; i++) {
    wanted[i] = is_active(s, op->in[i]) && !ty_is_cut(op, i);
    wants_any |= wanted[i];
  }
  if (!wants_any) return;
  ty_value *dys[TY_MAX_RESULTS] = {0};
  for (int i = 0; i < op->n_out; i++)
    if (ty_is_float(ty_dtype_of(op->out[i])))
      dys[i] = narrowed(b, adjoint_or_zeros(s, op->out[i]), op->out[i]);
  bool is_wide = ty_op_computes_wide(op);
  for (int i = 0; i < op->n_out && is_wide; i++) dys[i] = widened(b, dys[i]);
  ty_grad g = {op->in, op->n_in, op->attrs, op->out[0], dys[0], op->out, dys, wanted, dx};
  if (is_wide) g = widened_call(b, op, g);
  if (b->status) return;
  if (op->def->grad) op->def->grad(b, &g);
  else if (ty_op_is(op, TY_OP_tuple_pick)) sweep_pick(s, op, dys[0]);
  else ty_builder_fail(b, ty_error_locate(ty_fail(TY_UNIMPLEMENTED, "it has no gradient"), op));
  for (int i = 0; i < op->n_in && !b->status; i++)
    if (wanted[i]) contribute(s, op->in[i], dx[i]);
}

// The active values from outside that the blocks of `op` use.
static value_list find_captures(const sweep *s, const ty_op *op) {
  value_list captures = {0};
  ty_map seen = {0};
  for (const ty_op *inner = ty_op_following(op); inner && ty_is_within(inner->block, op);
       inner = ty_op_following(inner))
    for (int i = 0; i < inner->n_in; i++) {
      ty_value *x = inner->in[i];
      if (!is_active(s, x) || ty_is_within(x->block, op) || ty_map_get(&seen, ty_key(x))) continue;
      if (!ty_map_set(&seen, ty_key(x), x)) ty_builder_fail(s->b, ty_out_of_memory());
      append(s->b, &captures, x);
    }
  ty_map_free(&seen);
  return captures;
}

// Puts the adjoints of these values in the list, and leaves them with none.
static void take_adjoints(const sweep *s, const value_list *values, value_list *into, bool fill) {
  for (size_t i = 0; i < values->count; i++) {
    ty_value *x = values->items[i], *taken = fill ? adjoint_or_zeros(s, x) : adjoint(s, x);
    append(s->b, into, fill && !is_rows(x) ? widened(s->b, densified(s->b, taken)) : taken);
    s->adjoints[values->items[i]->id] = NULL;
  }
}

static void sweep_if(const sweep *s, ty_op *op, const value_list *captures, value_list *list) {
  ty_builder *b = s->b;
  take_adjoints(s, captures, list, false);
  ty_op *backward = ty_begin_if(b, op->in[0]);
  for (int branch = 0; branch < 2 && !b->status; branch++) {
    ty_op *yield = op->blocks[branch]->last;
    for (int i = 0; i < op->n_out; i++) contribute(s, yield->in[i], adjoint(s, op->out[i]));
    sweep_from(s, yield);
    list->count = captures->count;
    take_adjoints(s, captures, list, true);
    ty_end_block(b, list->items + captures->count, (int)captures->count);
  }
  for (int branch = 0; branch < 2 && !b->status; branch++)
    ty_carry_residuals(b, op->blocks[branch], backward->blocks[branch]);
  for (size_t i = 0; i < captures->count && !b->status; i++) {
    s->adjoints[captures->items[i]->id] = list->items[i];
    contribute(s, captures->items[i], backward->out[i]);
  }
}

static ty_value *count_iterations(ty_builder *b, ty_op *loop) {
  ty_recording at = *b->recording;
  ty_block *body = loop->blocks[1];
  b->recording->block = loop->block;
  b->recording->before = loop;
  int index = ty_add_carried(b, loop, ty_lift(b, ty_firm(b, INT(0))));
  b->recording->block = body;
  b->recording->before = body->last;
  ty_value *next = index < 0 ? NULL : ADD(body->args[index], INT(1));
  b->recording->block = at.block;
  b->recording->before = at.before;
  if (next) ty_op_set_operand(body->last, index, next);
  return next ? loop->out[index] : NULL;
}

// The backward loop carries the number of the iteration, the gradients accumulated so far with
// respect to the captured values, and the gradients with respect to the carried values.
static void sweep_while(const sweep *s, ty_op *op, const value_list *captures, value_list *list) {
  ty_builder *b = s->b;
  ty_block *body = op->blocks[1];
  int n_carried = op->n_out;
  append(b, list, count_iterations(b, op));
  take_adjoints(s, captures, list, true);
  for (int i = 0; i < n_carried; i++)
    if (is_active(s, op->out[i])) append(b, list, widened(b, adjoint_or_zeros(s, op->out[i])));
  ty_op *backward = ty_begin_while(b, list->items, (int)list->count);
  if (backward) ty_end_block(b, (ty_value *[]){OP2(gt, backward->blocks[0]->args[0], INT(0))}, 1);
  if (!backward || b->status) return;
  ty_value **arg = backward->blocks[1]->args;
  list->count = 0;
  append(b, list, SUB(*arg++, INT(1)));
  for (size_t i = 0; i < captures->count; i++) s->adjoints[captures->items[i]->id] = *arg++;
  for (int i = 0; i < n_carried; i++)
    if (is_active(s, op->out[i])) contribute(s, body->last->in[i], *arg++);
  sweep_from(s, body->last);
  take_adjoints(s, captures, list, true);
  for (int i = 0; i < n_carried; i++)
    if (is_active(s, op->out[i])) append(b, list, widened(b, adjoint_or_zeros(s, body->args[i])));
  ty_end_block(b, list->items, (int)list->count);
  ty_carry_residuals(b, body, backward->blocks[1]);
  if (b->status) return;
  ty_value **result = backward->out + 1;
  for (size_t i = 0; i < captures->count; i++) contribute(s, captures->items[i], *result++);
  for (int i = 0; i < n_carried; i++)
    if (is_active(s, op->out[i])) contribute(s, op->in[i], *result++);
}

static void sweep_control(const sweep *s, ty_op *op) {
  value_list captures = find_captures(s, op), list = {0};
  if (!s->b->status) (ty_op_is(op, TY_OP_if) ? sweep_if : sweep_while)(s, op, &captures, &list);
  TY_VEC_FREE(&captures);
  TY_VEC_FREE(&list);
}

// From `op` back to the start of its block.
static void sweep_from(const sweep *s, ty_op *op) {
  ty_builder *b = s->b;
  ty_origin own = b->origin;
  for (; op && !b->status; op = op->previous) {
    bool has_gradient = false;
    for (int i = 0; i < op->n_out; i++) has_gradient |= adjoint(s, op->out[i]) != NULL;
    if (!has_gradient || op->def->traits & TY_FLAT) continue;
    b->origin = op->origin;
    b->origin.backward = true;
    if (op->n_blocks) sweep_control(s, op);
    else sweep_primitive(s, op);
  }
  b->origin = own;
}

static void check_operands(ty_builder *b, const ty_value *y, ty_value *const *wrt, int count) {
  if (ty_type_of(y)->kind != TY_DENSE || ty_numel(ty_type_of(y)) != 1)
    ty_builder_fail(
        b, ty_hint(TY_INVALID("y must have one element, but it is %s", TY_SHOW(ty_type_of(y))),
                   "reduce it first, with sum or mean"));
  for (int i = -1; i < count; i++) {
    const ty_value *x = i < 0 ? y : wrt[i];
    if (!ty_is_float(ty_dtype_of(x)))
      TY_REFUSE(b, "only floats have gradients, and %s is %s", i < 0 ? "y" : "a value in wrt",
                TY_SHOW(ty_type_of(x)));
  }
}

void ty_gradients(ty_builder *b, ty_value *y, ty_value *const *wrt, int count,
                  ty_value **gradients) {
  y = ty_lift(b, y);
  if (!y) return;
  check_operands(b, y, wrt, count);
  ty_recording *r = b->recording;
  ty_map picked = {0};
  sweep s = {b, r->program->n_values, ty_builder_alloc(b, r->program->n_values),
             ty_builder_alloc(b, r->program->n_values * sizeof(ty_value *)), &picked};
  if (!s.marks || !s.adjoints) return;
  ty_builder_fail(b, ty_find_activity(y, wrt, count, s.marks));
  const ty_control *open = r->control;
  ty_op *last = r->block->last;
  b->sees_all = true;
  if (is_active(&s, y)) s.adjoints[y->id] = ty_filled_like(b, y, 1);
  sweep_from(&s, last);
  for (const ty_control *outer = open; outer; outer = outer->outer)
    sweep_from(&s, outer->op->previous);
  while (r->control != open) ty_abandon_control(r);
  b->sees_all = false;
  for (int i = 0; i < count; i++) gradients[i] = narrowed(b, adjoint(&s, wrt[i]), wrt[i]);
  ty_map_free(&picked);
}

ty_value *ty_first_version(ty_builder *b, ty_variable *variable) {
  ty_value *version = ty_read_variable(b, variable);
  while (version && !ty_op_is(version->def, TY_OP_variable)) version = version->def->in[0];
  return version;
}
