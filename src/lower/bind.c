// Binding a lowered program to actual sizes: inferring shapes again, turning views into offsets,
// computing what follows from sizes alone, and preparing each kernel.
#include "src/lower/lower.h"
#include "src/ops/table.h"

#define PUSH(vec, ...) (TY_VEC_PUSH(vec, __VA_ARGS__) ? TY_OK : ty_out_of_memory())

void ty_slot_place(ty_slot *root, void *data, ty_buffer *buffer) {
  for (ty_slot *slot = root; slot; slot = slot->next_view) {
    slot->tensor.data = (char *)data + (slot == root ? 0 : slot->offset);
    slot->tensor.buffer = buffer;
  }
}

static ty_type resolved_type(const ty_binding *binding, const ty_value *value) {
  ty_type type = *ty_type_of(value);
  for (int64_t *size = type.shape; size < type.shape + type.rank; size++)
    if (ty_is_symbol(*size)) *size = binding->sizes[ty_symbol_index(*size)];
  return type;
}

static void note_sizes(ty_binding *binding, const ty_value *value, const ty_type *actual) {
  const ty_type *declared = ty_type_of(value);
  for (int axis = 0; axis < declared->rank && declared->kind == TY_DENSE; axis++)
    if (ty_is_symbol(declared->shape[axis]))
      binding->sizes[ty_symbol_index(declared->shape[axis])] = actual->shape[axis];
}

ty_status ty_check_results(const ty_binding *binding, const ty_op *op) {
  for (int i = 0; i < op->n_out; i++) {
    ty_type wanted = resolved_type(binding, op->out[i]);
    const ty_type *given = &binding->by_value[op->out[i]->id]->tensor.type;
    if (wanted.kind == TY_DENSE && !ty_shapes_agree(given, &wanted))
      return ty_misfit(op, given, &wanted);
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
    if (step.kernel) ty_tensor_set_contiguous_strides(&slot->tensor);
    TY_TRY(PUSH(step.kernel ? &binding->planned : &binding->late, slot));
  }
  return PUSH(&binding->steps, step);
}

// What outlives the run needs a buffer. So does what a late step reads: its result may be a view.
static ty_status give_buffer(ty_binding *binding, ty_slot *slot) {
  if (slot->root->storage != TY_PLANNED) return TY_OK;
  slot->root->storage = TY_OWNED;
  return PUSH(&binding->owned, slot->root);
}

// What follows a late step is planned again, if its results have shapes that are known by now.
static ty_status add_late_step(ty_binding *binding, ty_step step) {
  for (int i = 0; i < step.call.n_in; i++) {
    ty_slot_of(step.call.in[i])->root->may_be_held = true;
    TY_TRY(give_buffer(binding, ty_slot_of(step.call.in[i])));
  }
  for (int i = 0; i < step.call.n_out; i++) {
    ty_slot *slot = ty_slot_of(step.call.out[i]);
    slot->tensor.type = resolved_type(binding, step.op->out[i]);
    slot->is_shaped = ty_is_allocated_by_caller(&slot->tensor.type) &&
                      succeeds(ty_check_extent(&slot->tensor.type));
    if (slot->is_shaped) ty_tensor_set_contiguous_strides(&slot->tensor);
  }
  step.kernel = NULL;
  if (ty_is_control(step.op) &&
      !(step.blocks = TY_NEW(&binding->memory, ty_bindings, step.op->n_blocks)))
    return ty_out_of_memory();
  return add_step(binding, step);
}

// Puts a contiguous copy in the place of an operand.
static ty_status add_copy(ty_binding *binding, ty_step step, ty_tensor **operand) {
  ty_tensor **ends = TY_NEW(&binding->memory, ty_tensor *, 2);
  ty_slot *copy = new_slot(binding, step.op);
  if (!ends || !copy) return ty_out_of_memory();
  copy->tensor.type = (*operand)->type;
  ends[0] = *operand;
  ends[1] = *operand = &copy->tensor;
  step.kernel = ty_op_find("reshape")->kernels[copy->tensor.type.dtype];
  step.call = (ty_call){ends, ends + 1, 1, 1, .runtime = &binding->runtime};
  return add_step(binding, step);
}

static bool is_stored(const ty_program *program, const void *variable) {
  for (const ty_op *op = program->body.last->previous; ty_op_is(op, "store"); op = op->previous)
    if (op->attrs[0].pointer == variable) return true;
  return false;
}

static ty_status add_kernel_step(ty_binding *binding, ty_step step, ty_tensor **in) {
  if (!(step.kernel = step.op->kernel))
    TY_TRY(ty_choose_kernel(step.op->def, &in[0]->type, &step.kernel));
  if (step.kernel == &ty_tile_kernel) {
    ty_attr program = {.pointer = ty_tile_program_of(step.op, &binding->memory)};
    if (!program.pointer ||
        !(step.call.attrs = ty_arena_copy(&binding->memory, &program, sizeof program)))
      return ty_out_of_memory();
  }
  for (int i = 0; i < step.call.n_in; i++) {
    if (!(step.kernel->flags & TY_KERNEL_STRIDED) && !ty_tensor_is_contiguous(in[i]))
      TY_TRY(add_copy(binding, step, &in[i]));
    const ty_slot *root = ty_slot_of(in[i])->root;
    if (i < 32 && step.kernel != &ty_tile_kernel && (root->storage == TY_KNOWN || root->is_lasting))
      step.call.lasting |= 1U << i;
  }
  TY_TRY(add_step(binding, step));
  return step.kernel->prepare
             ? step.kernel->prepare(&binding->steps.items[binding->steps.count - 1].call)
             : TY_OK;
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

// Sizes, and scalars that are computed from them and from constants alone.
static bool is_known_now(const ty_step *step) {
  if (ty_op_is(step->op, "size")) return true;
  for (int i = 0; i < step->call.n_in; i++)
    if (!step->call.in[i]->data) return false;
  return step->op->kernel == &ty_tile_kernel && step->call.out[0]->type.rank == 0;
}

static ty_status compute_now(ty_binding *binding, ty_step step) {
  ty_attr program = {.pointer = NULL};
  ty_call call = step.call;
  for (int i = 0; i < call.n_out; i++) {
    TY_TRY(PUSH(&binding->known, ty_slot_of(call.out[i])));
    TY_TRY(ty_tensor_allocate(binding->runtime.heap, call.out[i]));
  }
  if (step.op->kernel == &ty_tile_kernel) {
    if (!(program.pointer = ty_tile_program_of(step.op, &binding->memory)))
      return ty_out_of_memory();
    call.attrs = &program;
    TY_TRY(ty_tile_kernel.prepare(&call));
  }
  if (succeeds(step.op->kernel->run(&call))) return TY_OK;
  for (int i = 0; i < call.n_out; i++) ty_tensor_release(&TY_VEC_POP(&binding->known)->tensor);
  return add_late_step(binding, step);
}

static ty_status bind_computation(ty_binding *binding, const ty_op *op) {
  ty_tensor **in = TY_NEW(&binding->memory, ty_tensor *, op->n_in + op->n_out);
  if (!in) return ty_out_of_memory();
  ty_tensor **out = in + op->n_in;
  ty_step step = {.op = op,
                  .call = {in, out, op->n_in, op->n_out, op->attrs, &binding->runtime,
                           .arena = &binding->memory}};
  bool late = ty_is_control(op) || op->def->traits & TY_ANY_KIND;
  for (int i = 0; i < op->n_out; i++) out[i] = &binding->by_value[op->out[i]->id]->tensor;
  for (int i = 0; i < op->n_in; i++) {
    in[i] = &binding->by_value[op->in[i]->id]->tensor;
    late |= ty_slot_of(in[i])->storage == TY_LATE && !ty_slot_of(in[i])->is_shaped;
  }
  if (late || !succeeds(ty_infer_lowered(op, &step.call)) || step.call.guessed ||
      !succeeds(ty_check_results(binding, op)))
    return add_late_step(binding, step);
  for (int i = 0; i < op->n_out; i++)
    if (!ty_is_allocated_by_caller(&out[i]->type)) return add_late_step(binding, step);
  for (int i = 0; i < op->n_out; i++) note_sizes(binding, op->out[i], &out[i]->type);
  int64_t offset = 0;
  if (op->def->view && op->def->view(&step.call, &offset)) {
    make_view(ty_slot_of(out[0]), ty_slot_of(in[0]), offset);
    return TY_OK;
  }
  return is_known_now(&step) ? compute_now(binding, step) : add_kernel_step(binding, step, in);
}

static ty_status add_input(ty_binding *binding, const ty_value *value, const ty_tensor *inputs) {
  ty_slot *slot = binding->by_value[value->id] =
      new_slot(binding, value->def ? value->def : value->block->owner);
  if (!slot) return ty_out_of_memory();
  slot->storage = TY_BORROWED;
  slot->tensor.type = inputs[binding->inputs.count].type;
  slot->is_lasting = ty_op_is(slot->op, "while") && value->index >= slot->op->n_out;
  if (slot->tensor.type.kind == TY_DENSE) ty_tensor_set_contiguous_strides(&slot->tensor);
  note_sizes(binding, value, &slot->tensor.type);
  return PUSH(&binding->inputs, slot);
}

static ty_status bind_source(ty_binding *binding, const ty_op *op) {
  ty_slot *slot = binding->by_value[op->out[0]->id];
  slot->tensor = op->out[0]->tensor;
  if (slot->tensor.type.kind == TY_ARRAY) slot->tensor.type = resolved_type(binding, op->out[0]);
  if (ty_op_is(op, "constant")) return TY_OK;
  slot->storage = TY_BORROWED;
  slot->is_lasting = !is_stored(op->block->program, op->attrs[0].pointer);
  ty_tensor_set_contiguous_strides(&slot->tensor);
  return PUSH(&binding->variables, slot);
}

static ty_status bind_ending(ty_binding *binding, const ty_op *op) {
  for (int i = 0; i < op->n_in; i++) {
    ty_slot *slot = binding->by_value[op->in[i]->id];
    slot->root->last = TY_BEYOND_RUN;
    TY_TRY(give_buffer(binding, slot));
  }
  return op->next ? PUSH(&binding->stores, op) : TY_OK;
}

static ty_status bind_op(ty_binding *binding, const ty_op *op) {
  if (ty_op_is(op, "input")) return TY_OK;
  if (ty_op_is(op, "store") || ty_op_is(op, "yield")) return bind_ending(binding, op);
  for (int i = 0; i < op->n_out; i++)
    if (!(binding->by_value[op->out[i]->id] = new_slot(binding, op))) return ty_out_of_memory();
  return op->n_in || op->n_blocks ? bind_computation(binding, op) : bind_source(binding, op);
}

static ty_status bind(ty_binding *binding, const ty_block *block, const ty_tensor *inputs) {
  const ty_program *program = block->program;
  binding->by_value = TY_NEW(&binding->memory, ty_slot *, program->n_values);
  binding->sizes = TY_NEW(&binding->memory, int64_t, program->symbols.count);
  if (!binding->by_value || !binding->sizes) return ty_out_of_memory();
  for (size_t i = 0; i < program->symbols.count; i++) binding->sizes[i] = TY_UNKNOWN;
  for (int i = 0; i < block->n_args; i++) TY_TRY(add_input(binding, block->args[i], inputs));
  for (const ty_op *op = block->first; op; op = op->next)
    if (ty_op_is(op, "input") && op->out[0]->uses) TY_TRY(add_input(binding, op->out[0], inputs));
  for (const ty_op *op = block->first; op; op = op->next)
    TY_TRY(ty_error_place(bind_op(binding, op), op));
  binding->writes = TY_NEW(&binding->memory, ty_row_update, binding->stores.count);
  return binding->writes ? ty_plan_memory(binding) : ty_out_of_memory();
}

ty_status ty_bind(const ty_runtime *runtime, const ty_block *block, const ty_tensor *inputs,
                  ty_binding **binding) {
  if (!(*binding = ty_alloc_zeroed(1, sizeof **binding))) return ty_out_of_memory();
  (*binding)->runtime = *runtime;
  ty_status status = bind(*binding, block, inputs);
  if (status) ty_binding_free(*binding), *binding = NULL;
  return status;
}

void ty_binding_free(ty_binding *binding) {
  if (!binding) return;
  while (binding->known.count) ty_tensor_release(&TY_VEC_POP(&binding->known)->tensor);
  ty_slots *lists[] = {&binding->inputs, &binding->variables, &binding->planned,
                       &binding->owned,  &binding->late,      &binding->known};
  for (size_t i = 0; i < TY_COUNT(lists); i++) TY_VEC_FREE(lists[i]);
  for (size_t i = 0; i < binding->steps.count; i++)
    for (int k = 0; binding->steps.items[i].blocks && k < 2; k++)
      ty_bindings_free(&binding->steps.items[i].blocks[k]);
  TY_VEC_FREE(&binding->steps);
  TY_VEC_FREE(&binding->stores);
  ty_arena_free(&binding->memory);
  ty_free(binding);
}
