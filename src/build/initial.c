#include "src/build/initial.h"

#include "src/base/alloc.h"
#include "src/build/compose.h"
#include "src/build/places.h"

ty_status ty_variable_new_undrawn(const ty_type *type, const ty_initial *initial,
                                  ty_variable **variable) {
  ty_tensor value = {*type};
  ty_tensor_set_contiguous_strides(&value);
  TY_TRY(ty_variable_new(value, variable));
  (*variable)->initial = ty_alloc(sizeof *initial);
  if ((*variable)->initial) {
    *(*variable)->initial = *initial;
    return TY_OK;
  }
  ty_variable_release(*variable);
  *variable = NULL;
  return ty_out_of_memory();
}

bool ty_defer_conversion(ty_variable *variable, const ty_type *target) {
  ty_initial *initial = variable->initial;
  if (!initial || initial->n_conversions == TY_MOST_CONVERSIONS) return false;
  ty_type *type = &variable->value.type;
  initial->conversions[initial->n_conversions].dtype = type->dtype = target->dtype;
  initial->conversions[initial->n_conversions++].place = type->place = target->place;
  return true;
}

static ty_value *sample(ty_builder *b, const ty_initial *initial, const ty_type *type) {
  ty_tensor state = {b->context->random->value.type};
  ty_builder_fail(b, ty_tensor_allocate(b->context->runtime.heap, &state));
  if (b->status) return NULL;
  memcpy(state.data, initial->random, sizeof initial->random);
  ty_sizes sizes = {type->rank};
  for (int axis = 0; axis < type->rank; axis++) sizes.at[axis] = INT(type->shape[axis]);
  ty_value *x = ty_emit_shaped(b, initial->is_normal ? TY_OP_randn : TY_OP_rand, ty_adopt(b, state),
                               sizes, (ty_attr[]){{.i = initial->dtype}});
  return initial->is_normal ? x : MUL(SUB(MUL(x, INT(2)), INT(1)), NUM(initial->bound));
}

ty_status ty_draw(ty_context *context, ty_variable *variable) {
  ty_initial *initial = variable->initial;
  if (!initial) return TY_OK;
  ty_builder b;
  ty_builder_begin(&b, context, NULL);
  ty_value *x = sample(&b, initial, &variable->value.type);
  for (int i = 0; i < initial->n_conversions && x; i++)
    x = ty_cast(&b, ty_to_place(&b, x, initial->conversions[i].place),
                initial->conversions[i].dtype);
  if (x && !b.status) {
    variable->value = ty_tensor_share(&x->tensor);
    variable->initial = NULL;
    ty_free(initial);
  }
  return ty_prefix(ty_builder_finish(&b), "the initial values of a parameter: ");
}

ty_status ty_draw_all(ty_context *context, const ty_program *program) {
  for (size_t i = 0; i < program->variables.count; i++)
    if (program->variables.items[i]->initial) TY_TRY(ty_draw(context, program->variables.items[i]));
  return TY_OK;
}
