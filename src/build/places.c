// The rules that give an op, its operands and its results their places.
#include "src/build/places.h"

#include "src/build/compose.h"

ty_place ty_meeting_place(ty_tensor *const *operands, int count) {
  ty_place place = TY_CPU;
  for (int i = 0; i < count; i++) place = TY_MAX(place, operands[i]->type.place);
  return place;
}

bool ty_runs_on_devices(const ty_op_def *def, ty_dtype first) {
  return def->traits & (TY_ELEMENTWISE | TY_TRANSFERS) || def->view ||
         ty_kernel_of(def, first, TY_OPENCL, NULL);
}

bool ty_falls_back(const ty_op_def *def, ty_dtype first, ty_place place) {
  return place && ty_result_count(def) && !ty_runs_on_devices(def, first);
}

// The operands of a view after the first are sizes. A scalar goes to a loop by value.
ty_place ty_operand_place(const ty_op_def *def, ty_dtype first, ty_place place, int index,
                          const ty_type *operand) {
  if (def->traits & TY_TRANSFERS || operand->kind != TY_DENSE) return operand->place;
  if (def->traits & TY_ELEMENTWISE) return operand->place || operand->rank ? place : TY_CPU;
  if (def->view) return index ? TY_CPU : place;
  const ty_kernel *kernel = ty_kernel_of(def, first, place, NULL);
  return kernel && !ty_has_operand(kernel->host_operands, index) ? place : TY_CPU;
}

// The second result of a random op is the random state, which stays on the CPU.
ty_place ty_result_place(const ty_op_def *def, ty_dtype first, ty_place place, int index) {
  if (def->traits & TY_RANDOM && index == 1) return TY_CPU;
  const ty_kernel *kernel = ty_kernel_of(def, first, place, NULL);
  if (!kernel) kernel = ty_kernel_of(def, first, TY_CPU, NULL);
  return kernel && ty_has_operand(kernel->host_results, index) ? TY_CPU : place;
}

static bool has_a_place(const ty_value *x) {
  const ty_type *type = x ? ty_type_of(x) : NULL;
  return type && type->kind == TY_DENSE && (type->place || type->rank);
}

ty_status ty_check_places(const ty_args *args) {
  const ty_type *first = NULL;
  for (int i = 0; i < args->n_in; i++) {
    if (!has_a_place(args->in[i])) continue;
    const ty_type *next = ty_type_of(args->in[i]);
    if (!first) first = next;
    if (next->place == first->place) continue;
    return ty_hint(TY_INVALID("the operands are in different places: %s is on %s, and %s on %s",
                              TY_SHOW(first), ty_place_name(first->place), TY_SHOW(next),
                              ty_place_name(next->place)),
                   "move one of them, as in x:to(\"%s\")",
                   ty_place_name(TY_MAX(first->place, next->place)));
  }
  return TY_OK;
}

ty_value *ty_to_place(ty_builder *b, ty_value *x, ty_place place) {
  if (!x || ty_type_of(x)->place == place) return x;
  if (ty_type_of(x)->kind == TY_DENSE) return EMIT(move, (x), .place.string = ty_place_name(place));
  return ty_builder_fail(
      b, ty_hint(ty_fail(TY_UNIMPLEMENTED, "only a dense tensor can be moved, not %s",
                         TY_SHOW(ty_type_of(x))),
                 "the data of a sparse value stays on the CPU, and may meet tensors of any place"));
}

ty_value *ty_made_beside(ty_builder *b, ty_value *made, const ty_value *other) {
  ty_place place = made && other ? ty_type_of(other)->place : TY_CPU;
  if (!place || !b->recording) return place ? ty_to_place(b, made, place) : made;
  made = EMIT(identity, (made), {0});
  if (made) made->tensor.type.place = place;
  return made;
}

ty_status ty_copy_to_cpu(const ty_runtime *runtime, const ty_tensor *x, ty_tensor *copy) {
  if (x->type.kind == TY_DENSE) return ty_move(runtime, x, TY_CPU, copy);
  ty_tensor *parts = ty_alloc_zeroed(x->length, sizeof *parts);
  ty_tensor **list = ty_alloc_zeroed(x->length, sizeof(ty_tensor *));
  if (!parts || !list) {
    ty_free(parts);
    ty_free(list);
    return ty_out_of_memory();
  }
  ty_status status = TY_OK;
  for (int64_t i = 0; i < x->length && !status; i++)
    status = ty_copy_to_cpu(runtime, ty_tensor_part(x, i), list[i] = &parts[i]);
  *copy = (ty_tensor){x->type};
  copy->type.place = TY_CPU;
  if (!status) status = ty_tensor_compose(runtime->heap, copy, list, x->length);
  for (int64_t i = 0; i < x->length; i++) ty_tensor_release(&parts[i]);
  ty_free(parts);
  ty_free(list);
  return status;
}
