// Binding a lowered program to actual sizes: inferring shapes again, turning views into offsets,
// computing what follows from sizes alone, and preparing each kernel.
#include "src/build/append.h"
#include "src/lower/binding.h"
#include "src/lower/group.h"
#include "src/ops/table.h"

#define PUSH(vec, ...) (TY_VEC_PUSH(vec, __VA_ARGS__) ? TY_OK : ty_out_of_memory())

void ty_slot_set_memory(ty_slot *root, void *data, ty_buffer *buffer) {
  assert(root->root == root);
  for (ty_slot *slot = root; slot; slot = slot->next_view) {
    slot->tensor.data = (char *)data + (slot == root ? 0 : slot->offset);
    slot->tensor.buffer = buffer;
  }
}

ty_type ty_resolved_type(const ty_binding *binding, const ty_value *value) {
  ty_type type = *ty_type_of(value);
  for (int64_t *size = type.shape; size < type.shape + type.rank; size++)
    if (ty_is_symbol(*size)) {
      const int64_t *known = ty_map_get(&binding->sizes, *size);
      *size = known ? *known : TY_UNKNOWN;
    }
  return type;
}

// The map points into the slot, whose shape is final unless it is open.
static ty_status note_sizes(ty_binding *binding, const ty_value *value) {
  const ty_type *declared = ty_type_of(value);
  int64_t *actual = ty_slot_for(binding, value)->tensor.type.shape;
  for (int axis = 0; axis < declared->rank && declared->kind == TY_DENSE; axis++)
    if (ty_is_symbol(declared->shape[axis]) &&
        (actual[axis] >= 0 || !ty_map_get(&binding->sizes, declared->shape[axis])) &&
        !ty_map_set(&binding->sizes, declared->shape[axis], &actual[axis]))
      return ty_out_of_memory();
  return TY_OK;
}

// Only a cut can give a result other sizes than those that the passes relied on.
ty_status ty_check_results(const ty_binding *binding, const ty_op *op) {
  for (int i = 0; i < op->n_out; i++) {
    if (ty_type_of(op->out[i])->kind != TY_DENSE) continue;
    ty_type wanted = ty_resolved_type(binding, op->out[i]);
    const ty_type *given = &ty_slot_for(binding, op->out[i])->tensor.type;
    if (ty_shapes_agree(given, &wanted)) continue;
    ty_status error = TY_INVALID("the result is %s, but the program was built for %s",
                                 TY_SHOW(given), TY_SHOW(&wanted));
    ty_hint(error, "a feed for a named value must have the sizes that the value would have had");
    return ty_error_locate(
        error, op->n_blocks && !ty_is_control(op) ? op->blocks[0]->last->in[i]->def : op);
  }
  return TY_OK;
}

static bool succeeds(ty_status status) {
  ty_error_free(status);
  return !status;
}

static ty_slot *new_slot(ty_binding *binding, const ty_op *op) {
  ty_slot *slot = TY_NEW(&binding->memory, ty_slot, 1);
  if (slot) *slot = (ty_slot){.root = slot, .op = op};
  return slot;
}

static void note_read(ty_binding *binding, ty_tensor *tensor) {
  ty_slot_of(tensor)->root->last = binding->steps.count;
}

static ty_status add_step(ty_binding *binding, ty_step step) {
  for (int i = 0; i < step.call.n_in; i++) note_read(binding, step.call.in[i]);
  for (int i = 0; i < step.call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step.call.out[i]);
    slot->first = slot->last = binding->steps.count;
    slot->storage = step.kernel ? TY_PLANNED : TY_LATE;
    TY_TRY(PUSH(step.kernel ? &binding->planned : &binding->late, slot));
  }
  return PUSH(&binding->steps, step);
}

// A value that outlives the run needs a buffer. So does an operand of a late step, whose result may
// be a view of it.
ty_status ty_give_buffer(ty_binding *binding, ty_slot *slot) {
  if (slot->root->storage != TY_PLANNED) return TY_OK;
  slot->root->storage = TY_OWNED;
  return PUSH(&binding->owned, slot->root);
}

static unsigned lasting_operands(const ty_call *call) {
  unsigned lasting = 0;
  for (int i = 0; i < TY_MIN(call->n_in, 32); i++) {
    const ty_slot *root = ty_slot_of(call->in[i])->root;
    lasting |= (unsigned)(root->storage == TY_KNOWN || root->is_lasting) << i;
  }
  return lasting;
}

// The steps after a late step are planned as usual, if the shapes of its results are known by now.
static ty_status add_late_step(ty_binding *binding, ty_step step) {
  for (int i = 0; i < step.call.n_in; i++)
    TY_TRY(ty_give_buffer(binding, ty_slot_of(step.call.in[i])));
  for (int i = 0; i < step.call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step.call.out[i]);
    slot->tensor.type = ty_resolved_type(binding, step.op->out[i]);
    slot->is_shaped = ty_is_allocated_by_caller(&slot->tensor.type) &&
                      succeeds(ty_check_extent(&slot->tensor.type));
    if (slot->is_shaped) ty_tensor_set_contiguous_strides(&slot->tensor);
  }
  step.kernel = NULL;
  step.call.lasting = lasting_operands(&step.call);
  if (ty_is_control(step.op)) {
    step.blocks = TY_NEW(&binding->memory, ty_bindings, step.op->n_blocks);
    if (!step.blocks) return ty_out_of_memory();
  }
  return add_step(binding, step);
}

// Replaces an operand with a contiguous copy.
static ty_status add_copy(ty_binding *binding, ty_step step, ty_tensor **operand) {
  ty_tensor **ends = TY_NEW(&binding->memory, ty_tensor *, 2);
  ty_slot *copy = new_slot(binding, step.op);
  if (!ends || !copy) return ty_out_of_memory();
  copy->tensor.type = (*operand)->type;
  ty_tensor_set_contiguous_strides(&copy->tensor);
  ends[0] = *operand;
  ends[1] = *operand = &copy->tensor;
  step.kernel = ty_choose_kernel(&(ty_kernel_request){TY_OP_reshape, copy->tensor.type.dtype});
  step.call = (ty_call){ends, ends + 1, 1, 1, .runtime = &binding->runtime};
  step.is_copy = true;
  return add_step(binding, step);
}

static bool is_steady(const ty_slot *root) {
  return root->storage == TY_KNOWN || root->storage == TY_KEPT ||
         (root->is_lasting && ty_op_is(root->op, TY_OP_variable));
}

// Kept steps run before all others, so they must not be able to fail once their shapes are known.
static bool is_sure(const ty_step *step) {
  return !ty_can_fail_in(step->kernel, &step->call) ||
         step->op->def->may_fail == ty_fails_by_shapes || step->op->def->may_fail == ty_never_fails;
}

// Work on weights and sizes alone, such as a folded batch norm or a table of relative positions, is
// done again only when they change. A run holds all kept slots at once, so they must fit in the
// cache together.
static bool may_be_kept(const ty_binding *binding, const ty_step *step) {
  for (int i = 0; i < step->call.n_in; i++)
    if (!is_steady(ty_slot_of(step->call.in[i])->root)) return false;
  size_t bytes = binding->kept_bytes;
  for (int i = 0; i < step->call.n_out; i++) {
    if (step->call.out[i]->type.place || !ty_tensor_is_contiguous(step->call.out[i])) return false;
    bytes += ty_buffer_capacity(ty_bytes(&step->call.out[i]->type));
  }
  return is_sure(step) && !ty_writes_part(step->kernel) && !binding->block->program->is_watched &&
         bytes <= ty_heap_cache_bound(binding->runtime.heap);
}

static ty_status add_keeping_step(ty_binding *binding, ty_step step) {
  for (int i = 0; i < step.call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step.call.out[i]);
    slot->storage = TY_KEPT;
    slot->is_lasting = true;
    binding->kept_bytes += ty_buffer_capacity(ty_bytes(&slot->tensor.type));
    TY_TRY(PUSH(&binding->kept, slot));
  }
  return PUSH(&binding->keeping, step);
}

// A value that is fed with any length and returned longer will probably be fed again.
static bool keeps_growing(const ty_step *step) {
  const ty_op *op = step->op;
  if (!ty_op_is(op->in[0]->def, TY_OP_input) || op->block->program->is_watched) return false;
  bool is_result = false;
  for (const ty_use *use = op->out[0]->uses; use; use = use->next)
    is_result |= ty_op_is(use->op, TY_OP_yield);
  return is_result &&
         (!ty_type_is_static(ty_type_of(op->in[0])) || !ty_tensor_is_contiguous(step->call.in[0]));
}

// Lays a result out so that a permutation of it is contiguous, and reshaping that copies nothing.
static void lay_out_for_permutation(const ty_value *value, ty_tensor *result) {
  for (const ty_use *use = value->uses; use; use = use->next) {
    if (!ty_op_is(use->op, TY_OP_permute)) continue;
    ty_ints order = TY_ATTR(use->op, permute, axes).ints;
    if (order.at[order.count - 1] != order.count - 1) continue;
    for (int64_t i = order.count - 1, stride = 1; i >= 0;
         stride *= result->type.shape[order.at[i--]])
      result->strides[order.at[i]] = stride;
    return;
  }
}

// `group` is NULL for an op with a kernel of its own.
static ty_status add_kernel_step(ty_binding *binding, ty_step step, ty_tensor **in,
                                 const ty_group *group) {
  step.kernel = step.op->kernel;
  if (!step.kernel)
    TY_TRY(ty_find_kernel(step.op->def, &step.call, in[0]->type.place, &step.kernel));
  for (int i = 0; i < step.call.n_in; i++)
    if (!ty_tensor_is_contiguous(in[i]) &&
        (group ? ty_group_needs_contiguous(group, i) : !(step.kernel->flags & TY_KERNEL_STRIDED)))
      TY_TRY(add_copy(binding, step, &in[i]));
  step.call.lasting = lasting_operands(&step.call);
  for (int i = 0; i < step.call.n_out; i++) ty_tensor_set_contiguous_strides(step.call.out[i]);
  if (step.kernel->writes == TY_WRITES_TAIL) ty_lay_out_appended(&step.call, keeps_growing(&step));
  if (step.kernel->flags & TY_KERNEL_ANY_ORDER && !binding->block->program->is_watched)
    lay_out_for_permutation(step.op->out[0], step.call.out[0]);
  if (group) TY_TRY(ty_group_program(group, &step.call));
  if (step.kernel->prepare) TY_TRY(step.kernel->prepare(&step.call));
  return may_be_kept(binding, &step) ? add_keeping_step(binding, step) : add_step(binding, step);
}

static void make_view(ty_slot *view, ty_slot *of, int64_t offset) {
  ty_slot *root = view->root = of->root;
  view->storage = TY_VIEW;
  view->offset = (of == root ? 0 : of->offset) + offset * ty_dtype_size(view->tensor.type.dtype);
  view->next_view = root->next_view;
  root->next_view = view;
  if (root->storage != TY_KNOWN) return;
  view->tensor.data = (char *)root->tensor.data + view->offset;
  view->tensor.buffer = root->tensor.buffer;
}

// Computes sizes, and scalars that depend only on them and on constants.
static bool is_known_now(const ty_binding *binding, const ty_step *step) {
  if (ty_op_is(step->op, TY_OP_size)) return true;
  for (int i = 0; i < step->call.n_in; i++)
    if (!step->call.in[i]->data) return false;
  const ty_type *type = &step->call.out[0]->type;
  return step->op->kernel == ty_fusing_backend(TY_CPU)->fused && type->rank == 0 &&
         !(binding->block->program->is_watched && ty_is_float(type->dtype));
}

static ty_status compute_now(ty_binding *binding, ty_step step) {
  ty_runtime interpreting = binding->runtime;
  ty_call call = step.call;
  interpreting.native = NULL;
  call.runtime = &interpreting;
  for (int i = 0; i < call.n_out; i++) TY_TRY(PUSH(&binding->known, ty_slot_of(call.out[i])));
  if (succeeds(step.op->n_blocks ? ty_group_evaluate(step.op, &call)
                                 : ty_evaluate(step.op->def, &call)))
    return TY_OK;
  for (int i = 0; i < call.n_out; i++) ty_tensor_release(&TY_VEC_POP(&binding->known)->tensor);
  return add_late_step(binding, step);
}

// A constant goes to a device once, for all bindings.
static ty_status transfer_now(ty_binding *binding, const ty_step *step) {
  ty_tensor *result = step->call.out[0];
  TY_TRY(PUSH(&binding->known, ty_slot_of(result)));
  return ty_move_lasting(&binding->runtime, step->call.in[0], result->type.place, result);
}

// False if the shapes of its results must wait until the step is reached.
static bool infer_now(const ty_binding *binding, ty_step *step, ty_group *group) {
  const ty_op *op = step->op;
  if (ty_is_control(op) || op->def->traits & TY_ANY_KIND) return false;
  for (int i = 0; i < op->n_in; i++) {
    const ty_slot *slot = ty_slot_of(step->call.in[i]);
    if (slot->is_open || (slot->storage == TY_LATE && !slot->is_shaped)) return false;
  }
  if (!(group ? ty_group_infer(group, op, &step->call)
              : succeeds(ty_infer_lowered(op, &step->call))))
    return false;
  for (int i = 0; i < op->n_out; i++)
    if (!ty_is_allocated_by_caller(&step->call.out[i]->type)) return false;
  return !step->call.guessed && succeeds(ty_check_results(binding, op));
}

// A view would prevent its whole base from being written in place, so a small one is copied
// instead.
static bool hinders_write(const ty_op *op) {
  return ty_op_is(op, TY_OP_slice) && ty_will_be_written(op->in[0]);
}

static ty_status bind_view(ty_binding *binding, ty_step step, int64_t offset) {
  ty_tensor *view = step.call.out[0];
  make_view(ty_slot_of(view), ty_slot_of(step.call.in[0]), offset);
  if (!ty_is_small_part(view, step.call.in[0]) || !hinders_write(step.op)) return TY_OK;
  TY_TRY(add_copy(binding, step, &view));
  binding->slots[step.op->out[0]->slot] = ty_slot_of(view);
  return TY_OK;
}

static ty_status bind_computation(ty_binding *binding, const ty_op *op) {
  ty_tensor **in = TY_NEW(&binding->memory, ty_tensor *, op->n_in + op->n_out);
  if (!in) return ty_out_of_memory();
  ty_tensor **out = in + op->n_in;
  ty_step step = {.op = op,
                  .call = {in, out, op->n_in, op->n_out, op->attrs, &binding->runtime,
                           .arena = &binding->memory}};
  for (int i = 0; i < op->n_out; i++) out[i] = &ty_slot_for(binding, op->out[i])->tensor;
  for (int i = 0; i < op->n_in; i++) in[i] = &ty_slot_for(binding, op->in[i])->tensor;
  ty_group storage, *group = ty_is_fused_kernel(op->kernel) ? &storage : NULL;
  if (!infer_now(binding, &step, group)) {
    step.owns_result = hinders_write(op);
    return add_late_step(binding, step);
  }
  int64_t offset = 0;
  if (op->def->view && op->def->view(&step.call, &offset)) TY_TRY(bind_view(binding, step, offset));
  else if (op->def->traits & TY_TRANSFERS && in[0]->data) TY_TRY(transfer_now(binding, &step));
  else if (is_known_now(binding, &step)) TY_TRY(compute_now(binding, step));
  else TY_TRY(add_kernel_step(binding, step, in, group));
  for (int i = 0; i < op->n_out; i++) TY_TRY(note_sizes(binding, op->out[i]));
  return TY_OK;
}

// The inputs of a run, and a binding for other sizes if those that differ from it are to be open.
typedef struct request {
  const ty_tensor *inputs;
  const ty_binding *other;
} request;

static bool is_open(request r, size_t index) {
  const ty_slot *other = r.other ? r.other->inputs.items[index] : NULL;
  const ty_type *type = &r.inputs[index].type;
  return other && type->kind == TY_DENSE &&
         (other->is_open || !ty_same_shape(&other->tensor.type, type));
}

static ty_status add_input(ty_binding *binding, const ty_value *value, request r) {
  ty_slot *slot = binding->slots[value->slot] =
      new_slot(binding, value->def ? value->def : value->block->owner);
  if (!slot) return ty_out_of_memory();
  slot->storage = TY_BORROWED;
  slot->tensor.type = r.inputs[binding->inputs.count].type;
  slot->is_lasting = ty_op_is(slot->op, TY_OP_while) && value->index >= slot->op->n_out;
  slot->is_open = is_open(r, binding->inputs.count);
  binding->has_open_inputs |= slot->is_open;
  const ty_tensor *given = &r.inputs[binding->inputs.count];
  if (slot->is_open) // each run fills them in, and its results are checked against them
    for (int axis = 0; axis < given->type.rank; axis++) slot->tensor.type.shape[axis] = TY_UNKNOWN;
  else if (!ty_tensor_is_contiguous(given))
    memcpy(slot->tensor.strides, given->strides, sizeof given->strides);
  else if (given->type.kind == TY_DENSE) ty_tensor_set_contiguous_strides(&slot->tensor);
  TY_TRY(note_sizes(binding, value));
  return PUSH(&binding->inputs, slot);
}

static ty_status bind_source(ty_binding *binding, const ty_op *op, const ty_map *stored) {
  ty_slot *slot = ty_slot_for(binding, op->out[0]);
  slot->tensor = op->out[0]->tensor;
  if (slot->tensor.type.kind == TY_ARRAY) {
    slot->tensor.type = ty_resolved_type(binding, op->out[0]);
    for (int axis = 0; axis < slot->tensor.type.rank; axis++)
      binding->has_sized_constant |=
          slot->tensor.type.shape[axis] >= 0 && ty_type_of(op->out[0])->shape[axis] < 0;
  }
  if (ty_op_is(op, TY_OP_constant)) return TY_OK;
  slot->storage = TY_BORROWED;
  slot->is_stored = ty_map_get(stored, ty_key(ty_op_variable(op))) != NULL;
  slot->is_lasting = !slot->is_stored;
  ty_tensor_set_contiguous_strides(&slot->tensor);
  return PUSH(&binding->variables, slot);
}

static ty_status bind_ending(ty_binding *binding, const ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    ty_slot *slot = ty_slot_for(binding, op->in[i]);
    slot->root->last = TY_BEYOND_RUN;
    TY_TRY(ty_give_buffer(binding, slot));
  }
  return op->next ? PUSH(&binding->stores, op) : TY_OK;
}

// In the place of the array, the body gives the element to push, or nothing after a pop.
static ty_status bind_streamed(ty_binding *binding, const ty_op *op) {
  ty_slot *given =
      ty_op_is(op, TY_OP_array_push) ? ty_slot_for(binding, op->in[1]) : new_slot(binding, op);
  binding->slots[op->out[0]->slot] = given;
  return given ? TY_OK : ty_out_of_memory();
}

static ty_status bind_op(ty_binding *binding, const ty_op *op, const ty_map *stored) {
  if (ty_op_is(op, TY_OP_input)) return TY_OK;
  if (op->is_streamed) return bind_streamed(binding, op);
  if (ty_op_is(op, TY_OP_store) || ty_op_is(op, TY_OP_yield)) return bind_ending(binding, op);
  for (int i = 0; i < op->n_out; i++) {
    ty_slot *made = new_slot(binding, op);
    if (!made) return ty_out_of_memory();
    binding->slots[op->out[i]->slot] = made;
  }
  return op->n_in || op->n_blocks ? bind_computation(binding, op)
                                  : bind_source(binding, op, stored);
}

static ty_status bind(ty_binding *binding, request r, ty_map *stored) {
  const ty_block *block = binding->block;
  binding->slots = TY_NEW(&binding->memory, ty_slot *, block->n_slots);
  if (!binding->slots) return ty_out_of_memory();
  for (int i = 0; i < block->n_args; i++) TY_TRY(add_input(binding, block->args[i], r));
  for (ty_op *op = block->first; op; op = op->next) {
    if (!op->n_in && op->n_out && op->out[0]->uses && ty_op_is(op, TY_OP_input))
      TY_TRY(add_input(binding, op->out[0], r));
    if (op->is_streamed && ty_op_is(op, TY_OP_array_pop)) TY_TRY(add_input(binding, op->out[1], r));
    if (!op->n_out && ty_op_is(op, TY_OP_store) &&
        !ty_map_set(stored, ty_key(ty_op_variable(op)), op))
      return ty_out_of_memory();
  }
  for (const ty_op *op = block->first; op; op = op->next)
    TY_TRY(ty_error_locate(bind_op(binding, op, stored), op));
  binding->new_values = TY_NEW(&binding->memory, ty_tensor, binding->stores.count);
  return binding->new_values ? ty_plan(binding) : ty_out_of_memory();
}

static int count_results(const ty_block *block) {
  const ty_op *yield = block->last;
  bool only_tests = ty_op_is(block->owner, TY_OP_while) && block->owner->blocks[0] == block;
  for (int i = 1; i < yield->n_in && only_tests; i++)
    only_tests = yield->in[i] == block->args[i - 1];
  return only_tests ? 1 : yield->n_in;
}

static ty_status make_binding(const ty_runtime *runtime, const ty_block *block, request r,
                              ty_binding **binding) {
  *binding = ty_alloc_zeroed(1, sizeof **binding);
  if (!*binding) return ty_out_of_memory();
  (*binding)->runtime = *runtime;
  (*binding)->block = block;
  (*binding)->cache_limit = ty_heap_cache_limit(runtime->heap);
  (*binding)->uses_device = block->program->uses_device;
  (*binding)->n_results = count_results(block);
  ty_map stored = {0};
  ty_status status = bind(*binding, r, &stored);
  ty_map_free(&stored);
  if (status) {
    ty_binding_free(*binding);
    *binding = NULL;
  }
  return status;
}

void ty_binding_drop_kept(ty_binding *binding) {
  for (size_t i = 0; i < binding->kept.count; i++) ty_cache_clear(&binding->kept.items[i]->cached);
  binding->has_kept = false;
}

void ty_binding_free(ty_binding *binding) {
  if (!binding) return;
  ty_binding_drop_kept(binding);
  while (binding->known.count) ty_tensor_release(&TY_VEC_POP(&binding->known)->tensor);
  ty_slots *lists[] = {&binding->inputs, &binding->variables, &binding->planned, &binding->owned,
                       &binding->late,   &binding->known,     &binding->kept};
  for (size_t i = 0; i < TY_COUNT(lists); i++) TY_VEC_FREE(lists[i]);
  for (size_t i = 0; i < binding->steps.count; i++)
    for (int k = 0; binding->steps.items[i].blocks && k < 2; k++)
      ty_bindings_free(&binding->steps.items[i].blocks[k]);
  TY_VEC_FREE(&binding->consumed_inputs);
  TY_VEC_FREE(&binding->steps);
  TY_VEC_FREE(&binding->keeping);
  TY_VEC_FREE(&binding->stores);
  ty_map_free(&binding->sizes);
  ty_arena_free(&binding->memory);
  ty_free(binding);
}

// Remembering the bindings of a block for recent shapes.

// Only a tensor with spare capacity is passed with strides that are not contiguous.
static bool lies_as(const ty_tensor *input, const ty_slot *slot) {
  const ty_tensor *bound = &slot->tensor;
  if (!ty_same_shape(&bound->type, &input->type)) return false;
  for (int axis = 0; axis < input->type.rank; axis++)
    if (input->strides[axis] != bound->strides[axis])
      return ty_tensor_is_contiguous(input) && ty_tensor_is_contiguous(bound);
  return true;
}

static bool is_bound_to(const ty_binding *binding, const ty_runtime *runtime,
                        const ty_tensor *inputs) {
  if (binding->runtime.threads != runtime->threads || binding->runtime.isa != runtime->isa ||
      binding->runtime.native != runtime->native || binding->runtime.is_fast != runtime->is_fast ||
      binding->cache_limit != ty_heap_cache_limit(runtime->heap))
    return false;
  for (size_t i = 0; i < binding->inputs.count; i++)
    if (inputs[i].type.kind == TY_DENSE && !binding->inputs.items[i]->is_open &&
        !lies_as(&inputs[i], binding->inputs.items[i]))
      return false;
  return true;
}

static size_t find_binding(const ty_bindings *bindings, const ty_runtime *runtime,
                           const ty_tensor *inputs, bool is_open) {
  size_t at = 0;
  for (; at < TY_KEPT_BINDINGS && bindings->recent[at]; at++)
    if (bindings->recent[at]->has_open_inputs == is_open &&
        is_bound_to(bindings->recent[at], runtime, inputs))
      return at;
  return TY_KEPT_BINDINGS;
}

// Sizes that come a second time are worth a binding of their own.
static bool note_new_sizes(ty_bindings *bindings, const ty_tensor *inputs) {
  uint64_t digest = 1;
  for (size_t i = 0; i < bindings->recent[0]->inputs.count; i++)
    if (inputs[i].type.kind == TY_DENSE)
      digest = ty_hash_bytes(digest, inputs[i].type.shape, inputs[i].type.rank * sizeof(int64_t));
  for (size_t i = 0; i < TY_KEPT_BINDINGS; i++)
    if (bindings->new_sizes[i] == digest) return false;
  bindings->new_sizes[bindings->n_new_sizes++ % TY_KEPT_BINDINGS] = digest;
  return true;
}

// Late steps allocate their results. With large ones, that would cost more than binding does.
static bool is_worth_opening(const ty_bindings *bindings) {
  enum { LEAST_IN_A_ROW = 2, MOST_BYTES_FOR_A_STEP = 16 << 10 };
  const ty_binding *last = bindings->recent[0];
  return bindings->new_in_a_row >= LEAST_IN_A_ROW && !last->uses_device &&
         !last->has_sized_constant && !last->block->program->is_watched &&
         last->arena_bytes[TY_CPU] / MOST_BYTES_FOR_A_STEP <= last->steps.count;
}

ty_status ty_bindings_find(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                           const ty_tensor *inputs) {
  ty_binding **recent = bindings->recent;
  size_t at = find_binding(bindings, runtime, inputs, false);
  bool is_new = at == TY_KEPT_BINDINGS && recent[0] && note_new_sizes(bindings, inputs);
  bindings->new_in_a_row = is_new ? TY_MIN(bindings->new_in_a_row + 1, TY_KEPT_BINDINGS) : 0;
  if (is_new) at = find_binding(bindings, runtime, inputs, true);
  if (at == TY_KEPT_BINDINGS) {
    ty_binding_free(recent[--at]);
    request r = {inputs, is_new && is_worth_opening(bindings) ? recent[0] : NULL};
    TY_TRY(make_binding(runtime, block, r, &recent[at]));
  }
  ty_binding *found = recent[at];
  if (at && recent[0]) ty_binding_drop_kept(recent[0]); // so that there is one copy of them at most
  for (; at > 0; at--) recent[at] = recent[at - 1];
  recent[0] = found;
  return TY_OK;
}

void ty_bindings_free(ty_bindings *bindings) {
  for (size_t i = 0; i < TY_KEPT_BINDINGS; i++) ty_binding_free(bindings->recent[i]);
  for (int place = 0; place < TY_PLACE_COUNT; place++) ty_buffer_release(bindings->arenas[place]);
  *bindings = (ty_bindings){0};
}
