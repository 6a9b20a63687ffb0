// Recordings, and how what lies outside enters one: tensors, variables and inputs.
//
// Variables are in SSA form too. The first use of one is a `variable` op, each `assign` gives its
// next version, and a run writes the last. An `assign` takes the previous version as its first
// operand, so that the gradients with respect to all versions add up in the first.
#include "src/build/control.h"
#include "src/build/initial.h"
#include "src/build/places.h"
#include "src/runtime/finite.h"

ty_status ty_recording_open(ty_recording *recording) {
  *recording = (ty_recording){.program = ty_program_new()};
  if (!recording->program) return ty_out_of_memory();
  recording->block = &recording->program->body;
  return TY_OK;
}

void ty_recording_close(ty_recording *recording) {
  ty_program_release(recording->program);
  ty_map_free(&recording->constants);
  ty_map_free(&recording->versions);
  *recording = (ty_recording){0};
}

static bool is_same_window(const void *value, const void *wanted) {
  const ty_tensor *a = &((const ty_value *)value)->tensor, *b = wanted;
  if (a->type.kind != TY_DENSE) return a->data == b->data && a->length == b->length;
  return a->data == b->data && ty_same_type(&a->type, &b->type) &&
         memcmp(a->strides, b->strides, a->type.rank * sizeof(int64_t)) == 0;
}

// A value that any block may use is made in the body of the program, before any unfinished op.
static ty_value *emit_outermost(ty_builder *b, const ty_args *args) {
  ty_recording *r = b->recording, at = *r;
  for (; r->block->owner && !r->is_closed; r->block = r->before->block) r->before = r->block->owner;
  ty_value *value = ty_emit(b, args);
  r->block = at.block;
  r->before = at.before;
  return value;
}

// The program holds the tensor's buffer, so from now on its address identifies the tensor. Two
// tensors on the same data stay two constants; otherwise the gradient with respect to one would
// include the uses of the other.
static ty_value *constant(ty_builder *b, const ty_tensor *tensor) {
  if (b->recording->reviser)
    return tensor->buffer ? ty_refuse_revision(b) : EMIT0(constant, .value.tensor = tensor);
  ty_map *known = &b->recording->constants;
  uint64_t key = ty_hash_mix(ty_hash_mix(0, ty_key(tensor)), ty_key(tensor->data));
  ty_value *value = tensor->buffer ? ty_map_find(known, key, is_same_window, tensor) : NULL;
  if (value) return value;
  ty_tensor kept = ty_tensor_share(tensor);
  if (!tensor->buffer) ty_builder_fail(b, ty_make_contiguous(&b->context->runtime, tensor, &kept));
  value = tensor->buffer ? emit_outermost(b, &(ty_args){ty_op_def_of(TY_OP_constant), NULL, 0,
                                                        &(ty_attr){.tensor = &kept}})
                         : EMIT0(constant, .value.tensor = &kept);
  ty_tensor_release(&kept);
  if (value && tensor->buffer && !ty_map_add(known, key, value))
    return ty_builder_fail(b, ty_out_of_memory());
  return value;
}

// The constant that a tensor on a device has become in a program.
typedef struct captured {
  ty_value window; // first, for `is_same_window`
  ty_value *value;
} captured;

// A constant's data is on the CPU, where the passes and the printer can read it.
static ty_value *constant_from_device(ty_builder *b, const ty_tensor *tensor) {
  ty_recording *r = b->recording;
  uint64_t key = ty_hash_mix(ty_hash_mix(1, ty_key(tensor)), ty_key(tensor->data));
  captured *known = ty_map_find(&r->constants, key, is_same_window, tensor);
  if (known) return known->value;
  ty_tensor copy;
  ty_builder_fail(b, ty_copy_to_cpu(&b->context->runtime, tensor, &copy));
  ty_value *value = b->status ? NULL : ty_lift(b, ty_adopt(b, copy));
  if (value && tensor->type.kind == TY_DENSE)
    value = emit_outermost(
        b, TY_ARGS(move, (value), .place.string = ty_place_name(tensor->type.place)));
  if (!value) return NULL;
  known = TY_NEW(&r->program->arena, captured, 1);
  if (!known || !TY_VEC_PUSH(&r->program->buffers, tensor->buffer))
    return ty_builder_fail(b, ty_out_of_memory());
  *known = (captured){{ty_tensor_share(tensor)}, value};
  return ty_map_add(&r->constants, key, known) ? value : ty_builder_fail(b, ty_out_of_memory());
}

static bool is_in_scope(const ty_block *block, const ty_value *x) {
  while (block != x->block && block->owner) block = block->owner->block;
  return block == x->block;
}

static bool is_visible(const ty_builder *b, const ty_value *x) {
  const ty_block *block = b->recording->block;
  if (b->sees_all && x->block) return x->block->program == block->program;
  for (const ty_reopened *r = b->recording->reopened; r; r = r->outer)
    if (is_in_scope(r->block, x)) return true;
  return is_in_scope(block, x);
}

static ty_status out_of_reach(const ty_builder *b, const ty_value *x) {
  const ty_op *maker = x->def ? x->def : x->block->owner;
  bool is_inner = b->recording && (!x->block || x->block->program == b->recording->program);
  const char *home = is_inner       ? "a branch or a loop that has ended"
                     : b->recording ? "another program"
                                    : "a program, and has a value only while that runs";
  ty_status error =
      ty_fail(TY_PRECONDITION_NOT_MET, "this %s belongs to %s", TY_SHOW(ty_type_of(x)), home);
  ty_hint(error, is_inner ? "return it from the function that made it"
                          : "return it from the program's function, and use what prog:run gives");
  return ty_add_note(error, "made at", maker->origin.stack);
}

ty_value *ty_give_lineage(ty_builder *b, ty_value *x, ty_lineage *lineage) {
  if (!x || !lineage || x->from.lineage) return x;
  if (b->recording && !TY_VEC_PUSH(&b->recording->program->lineages, lineage))
    return ty_builder_fail(b, ty_out_of_memory());
  x->from.lineage = ty_lineage_retain(lineage);
  return x;
}

ty_value *ty_lift(ty_builder *b, ty_value *x) {
  if (b->status) return NULL;
  if (!x) return ty_builder_fail(b, ty_fail(TY_INTERNAL, "an operand is missing"));
  if (b->tracer || (b->recording && is_visible(b, x))) return x;
  if (x->tensor.data && x->tensor.type.place && b->recording)
    return ty_give_lineage(b, constant_from_device(b, &x->tensor), x->from.lineage);
  if (x->tensor.data)
    return b->recording ? ty_give_lineage(b, constant(b, &x->tensor), x->from.lineage) : x;
  return ty_builder_fail(b, out_of_reach(b, x));
}

static ty_value *set_version(ty_builder *b, ty_variable *variable, ty_value *version) {
  if (version && !b->recording->reviser &&
      !ty_map_set(&b->recording->versions, ty_key(variable), version))
    ty_builder_fail(b, ty_out_of_memory());
  return b->status ? NULL : version;
}

// A reading after a break is joined to the version before, which still gathers all gradients.
static ty_value *read_afresh(ty_builder *b, ty_variable *variable, ty_value *stale) {
  ty_attr attr = {.pointer = variable};
  ty_value *version = emit_outermost(b, &(ty_args){ty_op_def_of(TY_OP_variable), NULL, 0, &attr});
  if (version && variable->name) ty_builder_fail(b, ty_value_set_name(version, variable->name));
  if (version && stale && ty_dtype_of(stale) == ty_dtype_of(version))
    version = emit_outermost(b, TY_ARGS(assign, (stale, version), .variable = attr));
  return set_version(b, variable, version);
}

// A block begins with a version of its own, which becomes an argument if a loop assigns it.
static ty_value *version_within(ty_builder *b, ty_variable *variable, ty_control *control) {
  ty_value *version = ty_map_get(&b->recording->versions, ty_key(variable));
  if (!control)
    return version && version->id >= b->recording->stale_below ? version
                                                               : read_afresh(b, variable, version);
  ty_block *block = control->op->blocks[control->op->n_blocks - 1];
  if (version && version->block == block) return version;
  ty_value *outer = version_within(b, variable, control->outer);
  if (!outer) return NULL;
  ty_visit *visit = TY_NEW(&block->program->arena, ty_visit, 1);
  ty_op *first =
      ty_op_insert(block, block->first, &(ty_args){ty_op_def_of(TY_OP_identity), &outer, 1, NULL},
                   ty_type_of(outer), 1, &b->origin);
  if (!visit || !first) return ty_builder_fail(b, ty_out_of_memory());
  *visit = (ty_visit){variable, block, outer, first->out[0], first->out[0], control->visits};
  control->visits = visit;
  return set_version(b, variable, visit->first);
}

static ty_value *record_read(ty_builder *b, ty_variable *variable) {
  const ty_recording *r = b->recording;
  ty_value *x =
      r->reviser ? r->reviser->read(r->reviser, variable) : version_within(b, variable, r->control);
  if (r->reviser) return x ? x : ty_refuse_revision(b);
  return !x || !r->reads || TY_VEC_PUSH(r->reads, x) ? x : ty_builder_fail(b, ty_out_of_memory());
}

ty_value *ty_read_variable(ty_builder *b, ty_variable *variable) {
  if (variable->initial && (b->tracer || !b->recording)) {
    ty_builder_fail(b, ty_draw(b->context, variable));
    if (b->status) return NULL;
  }
  if (b->tracer) {
    ty_value *x = ty_builder_alloc(b, sizeof *x);
    if (x) {
      x->tensor.type = variable->value.type;
      x->id = TY_TRACED_VARIABLE;
      x->number.pointer = variable;
    }
    return x;
  }
  if (b->recording) return b->status ? NULL : record_read(b, variable);
  ty_value *x = ty_adopt(b, ty_tensor_share(&variable->value));
  if (x) ty_lineage_set(&x->from.lineage, variable->from.lineage);
  return x;
}

void ty_assign_variable(ty_builder *b, ty_variable *variable, ty_value *x) {
  if (x && x->weak) x = ty_cast(b, x, variable->value.type.dtype);
  x = ty_lift(b, x);
  if (!x) return;
  ty_builder_fail(b, ty_check_assignment(&variable->value.type, ty_type_of(x)));
  if (b->status) return;
  if (b->recording) {
    if (!ty_type_is_static(ty_type_of(x)))
      x = ty_check_shape(b, x, ty_sizes_of(b, ty_read_variable(b, variable)));
    x = EMIT(assign, (ty_read_variable(b, variable), x), .variable.pointer = variable);
    if (set_version(b, variable, x)) x->tensor.type.place = variable->value.type.place;
    return;
  }
  if (b->context->check_nan && ty_has_nan(&b->context->runtime, &x->tensor)) {
    ty_builder_fail(b, ty_fail(TY_NOT_A_NUMBER, "the new value has a NaN"));
    return;
  }
  ty_tensor value;
  ty_status status = ty_move(&b->context->runtime, &x->tensor, variable->value.type.place, &value);
  if (!status) ty_variable_set(variable, value);
  if (!status && !variable->is_parameter) ty_lineage_set(&variable->from.lineage, x->from.lineage);
  ty_builder_fail(b, status);
}

ty_op *ty_insert_input(ty_block *block, ty_op *before, const ty_type *type,
                       const ty_origin *origin) {
  ty_args args = {ty_op_def_of(TY_OP_input), NULL, 0,
                  TY_ATTRS(input, .dtype.i = type->dtype, .rank.i = type->rank)};
  return ty_op_insert(block, before, &args, type, 1, origin);
}

ty_value *ty_input(ty_builder *b, const char *name, const ty_type *type) {
  ty_builder_fail(b, ty_check_extent(type));
  if (b->recording->control)
    ty_builder_fail(b, ty_fail(TY_PRECONDITION_NOT_MET,
                               "an input cannot be declared inside a branch or a loop"));
  if (b->status) return NULL;
  ty_op *op = ty_insert_input(b->recording->block, b->recording->before, type, &b->origin);
  ty_builder_fail(b, op ? ty_value_set_name(op->out[0], name) : ty_out_of_memory());
  if (op && b->status) ty_op_erase(op);
  return op && !b->status ? op->out[0] : NULL;
}

void ty_yield(ty_builder *b, ty_value *const *values, int count) {
  ty_emit(b, &(ty_args){ty_op_def_of(TY_OP_yield), values, count, NULL});
}
