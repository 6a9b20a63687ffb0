// Loop-invariant code motion. A loop may have no iterations, so only ops that cannot fail are moved
// out of it.
#include "src/build/control.h"
#include "src/passes/passes.h"

static bool is_invariant(const ty_op *loop, const ty_value *value) {
  return value->def ? ty_op_is(value->def, TY_OP_constant) : value->index >= loop->n_out;
}

// A loop makes what it captures contiguous, which would write out the whole of an `expand`.
static bool should_move(const ty_op *loop, const ty_op *op) {
  if (!op->n_in || !op->n_out || ty_op_is(op, TY_OP_expand)) return false;
  for (int i = 0; i < op->n_in; i++)
    if (!is_invariant(loop, op->in[i])) return false;
  return !ty_op_is(op, TY_OP_size) &&
         !ty_may_fail(op); // a block must know its sizes when it is bound
}

static ty_status move_out(ty_op *loop, int block, ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    ty_value *outer = op->in[i]->def ? ty_copy_constant(op->in[i], loop->block, loop)
                                     : loop->in[op->in[i]->index];
    if (!outer) return ty_out_of_memory();
    ty_op_set_operand(op, i, outer);
  }
  ty_op_move(op, loop->block, loop);
  for (int i = 0; i < op->n_out; i++) {
    ty_value *inner = ty_capture(loop, block, op->out[i]);
    if (!inner) return ty_out_of_memory();
    ty_value_replace(op->out[i], inner);
    ty_op_set_operand(loop, inner->index, op->out[i]);
  }
  return TY_OK;
}

ty_status ty_hoist(ty_context *context, ty_block *block) {
  for (ty_op *loop = block->first; loop; loop = loop->next)
    for (int i = 0; loop->n_blocks && i < 2 && ty_op_is(loop, TY_OP_while); i++)
      for (ty_op *op = loop->blocks[i]->first, *next; op; op = next) {
        next = op->next;
        if (should_move(loop, op)) TY_TRY(move_out(loop, i, op));
      }
  return TY_OK;
}

// A loop that adds a thin product to a sum in every iteration, as the gradient of a recurrent layer
// does, reads and writes the whole sum for a few multiplications. This keeps the two factors
// instead, and makes one deep product of them all after the loop.

enum { TEST, BODY, ASSUMED_DEPTH = 32 };

// Whether the loop only adds terms to a carried value.
static bool is_running_sum(const ty_op *loop, int index) {
  const ty_block *test = loop->blocks[TEST], *body = loop->blocks[BODY];
  const ty_value *sum = body->args[index];
  if (test->last->in[index + 1] != test->args[index] || !ty_only_user(test->args[index]))
    return false;
  for (const ty_op *op; ty_op_is(op = ty_only_user(sum), TY_OP_add);) sum = op->out[0];
  return ty_only_user(sum) && body->last->in[index] == sum;
}

// Only factors of one shape can be stacked. Arguments keep theirs throughout the loop.
static bool is_same_in_each_iteration(const ty_block *body, int64_t size) {
  for (int i = 0; i < body->n_args && size < 0; i++) {
    const ty_type *type = ty_type_of(body->args[i]);
    for (int axis = 0; type->kind == TY_DENSE && axis < type->rank; axis++)
      if (type->shape[axis] == size) return true;
  }
  return size >= 0;
}

// Keeping the factors must move less memory than adding to the sum does.
static bool should_defer(const ty_value *term, const ty_type *sum) {
  const ty_op *op = term->def;
  if (!ty_op_is(op, TY_OP_matmul) || !ty_only_user(term) ||
      !ty_op_is(op->in[0]->def, TY_OP_permute))
    return false;
  const ty_type *left = ty_type_of(op->in[0]->def->in[0]), *right = ty_type_of(op->in[1]);
  if (sum->rank != 2 || left->rank != 2 || right->rank != 2 || !ty_type_is_static(sum) ||
      !ty_same_type(ty_type_of(term), sum) || left->shape[1] != sum->shape[0] ||
      TY_ATTR(op->in[0]->def, permute, axes).ints.at[0] != 1 || ty_is_half(sum->dtype))
    return false;
  int64_t depth = left->shape[0];
  double kept =
      (double)(depth < 0 ? ASSUMED_DEPTH : depth) * (double)(sum->shape[0] + sum->shape[1]);
  return depth == right->shape[0] && is_same_in_each_iteration(term->block, depth) &&
         kept <= (double)ty_numel(sum);
}

// A new carried value lies last, and belongs before those that the loop captures.
static void move_before_captures(ty_op *loop) {
  int position = loop->n_out - 1;
  for (int i = loop->n_in - 1; i > position; i--) {
    ty_value *moved = loop->in[i];
    ty_op_set_operand(loop, i, loop->in[i - 1]);
    ty_op_set_operand(loop, i - 1, moved);
    for (int k = TEST; k <= BODY; k++) {
      ty_value **args = loop->blocks[k]->args, *arg = args[i];
      args[i] = args[i - 1];
      args[i - 1] = arg;
      args[i]->index = i;
      arg->index = i - 1;
    }
  }
}

// The array of the values that `x` takes. `arrays` has those made so far, by the id of the value.
static ty_value *collected(ty_builder *b, ty_map *arrays, ty_op *loop, ty_value *x) {
  ty_value *array = ty_map_get(arrays, x->id);
  if (array) return array;
  array = ty_collect(b, loop, loop->blocks[BODY], x);
  if (!array) return NULL;
  move_before_captures(loop);
  return ty_map_set(arrays, x->id, array) ? array : ty_builder_fail(b, ty_out_of_memory());
}

// The rows that `x` had in all iterations.
static ty_value *all_rows(ty_builder *b, ty_map *arrays, ty_op *loop, ty_value *x) {
  ty_value *stack = OP1(array_stack, collected(b, arrays, loop, x));
  ty_sizes sizes = {2, {ty_size_count(b, stack, ty_all_axes(2)), ty_size(b, x, 1)}};
  return ty_reshape(b, stack, sizes);
}

// What is put there stays out of the way of a loop that could run beside this one.
static ty_op *first_reader(const ty_op *loop) {
  for (ty_op *op = loop->next;; op = op->next) {
    for (int i = 0; i < op->n_in; i++)
      if (op->in[i]->def == loop) return op;
    if (!op->next) return op;
  }
}

// Operand `term` of `add` is the product.
static ty_status defer(ty_context *context, ty_map *arrays, ty_op *loop, int index, ty_op *add,
                       int term) {
  const ty_op *product = add->in[term]->def;
  ty_edit edit;
  ty_builder *b = ty_edit_begin(&edit, context, first_reader(loop), &product->origin);
  ty_value *left = ty_transpose(b, all_rows(b, arrays, loop, product->in[0]->def->in[0]), 0, 1);
  ty_value *whole = EMIT(matmul, (left, all_rows(b, arrays, loop, product->in[1])), {0});
  b->origin = add->origin;
  ty_value *rest = loop->out[index], *sum = ADD(rest, whole);
  if (sum) {
    ty_value_replace(rest, sum);
    ty_value_replace(add->out[0], add->in[!term]);
    ty_op_erase(add);
    bool is_untouched = loop->blocks[BODY]->last->in[index] == loop->blocks[BODY]->args[index];
    ty_op_set_operand(sum->def, 0, is_untouched ? loop->in[index] : rest);
  }
  return ty_edit_finish(&edit);
}

static ty_status defer_terms(ty_context *context, ty_map *arrays, ty_op *loop, int index) {
  ty_value *sum = loop->blocks[BODY]->args[index];
  for (ty_op *add; ty_op_is(add = ty_only_user(sum), TY_OP_add);) {
    int term = add->in[0] == sum;
    if (should_defer(add->in[term], ty_type_of(sum)))
      TY_TRY(defer(context, arrays, loop, index, add, term));
    else sum = add->out[0];
  }
  return TY_OK;
}

// The saved factors take memory for each iteration, so this applies only to a loop whose memory
// already grows so.
static bool carries_array(const ty_op *loop) {
  for (int i = 0; i < loop->n_out; i++)
    if (ty_type_of(loop->out[i])->kind == TY_ARRAY) return true;
  return false;
}

static bool has_deferrable_term(const ty_value *sum) {
  for (const ty_op *add; ty_op_is(add = ty_only_user(sum), TY_OP_add); sum = add->out[0])
    if (should_defer(add->in[add->in[0] == sum], ty_type_of(sum))) return true;
  return false;
}

bool ty_can_defer_products(const ty_op *op) {
  if (!ty_op_is(op, TY_OP_while) || !carries_array(op)) return false;
  for (int i = 0; i < op->n_out; i++)
    if (is_running_sum(op, i) && has_deferrable_term(op->blocks[BODY]->args[i])) return true;
  return false;
}

ty_status ty_defer_products(ty_context *context, ty_block *block) {
  ty_map arrays = {0};
  ty_status status = TY_OK;
  for (ty_op *loop = block->first; loop && !status; loop = loop->next) {
    int count = ty_can_defer_products(loop) ? loop->n_out : 0;
    for (int i = 0; i < count && !status; i++)
      if (is_running_sum(loop, i)) status = defer_terms(context, &arrays, loop, i);
  }
  ty_map_free(&arrays);
  return status;
}
