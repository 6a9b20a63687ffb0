// Building a program from C: all but the calls of ops, which are in apply.c.
#include "src/api/builder.h"

#include <limits.h>

#include "src/build/compose.h"
#include "src/grad/activity.h"
#include "src/grad/grad.h"
#include "src/ops/containers.h"

typedef struct own_builder {
  tycho_builder builder;
  ty_recording recording;
  ty_builder core;
} own_builder;

static ty_status open_builder(tycho_context *context, tycho_builder **builder) {
  ty_context *core;
  TY_API_NEED(builder);
  *builder = NULL;
  TY_TRY(ty_api_core(context, &core));
  own_builder *own = ty_alloc(sizeof *own);
  ty_status status = own ? ty_recording_open(&own->recording) : ty_out_of_memory();
  if (status) {
    ty_free(own);
    return status;
  }
  ty_builder_begin(&own->core, core, &own->recording);
  own->builder = (tycho_builder){&own->core, context};
  context->references++;
  *builder = &own->builder;
  return TY_OK;
}

tycho_error *tycho_builder_new(tycho_context *context, tycho_builder **builder) {
  return ty_api_error_in(__func__, open_builder(context, builder));
}

ty_builder *ty_api_building(tycho_builder *builder) {
  if (!builder) return NULL;
  if (builder->context)
    ty_builder_fail(builder->core, ty_api_core(builder->context, &(ty_context *){0}));
  return builder->core->status ? NULL : builder->core;
}

tycho_value *ty_api_built(tycho_builder *builder, ty_value *value, const char *call) {
  ty_builder *b = builder->core;
  tycho_value *made = value ? ty_builder_alloc(b, sizeof *made) : NULL;
  if (made) *made = (tycho_value){builder, value};
  ty_status error = b->status;
  if (!builder->context || !ty_error_is_open(error) || error->is_located) return made;
  ty_blame(error, call);
  error->frames = ty_error_keep_frames(error, b->origin.stack);
  error->is_located = true;
  return NULL;
}

ty_value *ty_api_operand(tycho_builder *builder, const tycho_value *value, const char *what) {
  ty_builder *b = builder->core;
  if (!value) return TY_REFUSE(b, "%s is NULL", what);
  if (value->builder != builder) return TY_REFUSE(b, "%s belongs to another builder", what);
  return value->variable ? ty_read_variable(b, value->variable) : value->value;
}

tycho_builder *tycho_at(tycho_builder *builder, const char *file, int line) {
  ty_builder *b = ty_api_building(builder);
  if (!b || !builder->context) return builder;
  ty_program *program = b->recording->program;
  ty_frame frame = {.file = file ? ty_intern_string(program, file, strlen(file)) : NULL,
                    .line = line};
  b->origin.stack = frame.file && line > 0 ? ty_intern_frame(program, &frame) : NULL;
  if (file && line > 0 && !b->origin.stack) ty_builder_fail(b, ty_out_of_memory());
  return builder;
}

static ty_status check_name(const char *name) {
  TY_API_NEED(name);
  return *name ? TY_OK : TY_INVALID("the name is empty");
}

tycho_value *tycho_data(tycho_builder *builder, const char *name, const tycho_type *type) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return NULL;
  ty_type declared;
  ty_builder_fail(b, check_name(name));
  ty_builder_fail(b, ty_api_read_type(type, true, &declared));
  return ty_api_built(builder, b->status ? NULL : ty_input(b, name, &declared), __func__);
}

tycho_value *tycho_constant(tycho_builder *builder, const tycho_tensor *tensor) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return NULL;
  ty_tensor kept;
  ty_builder_fail(b, ty_api_keep(&b->context->runtime, tensor, &kept));
  return ty_api_built(builder, b->status ? NULL : ty_lift(b, ty_adopt(b, kept)), __func__);
}

tycho_value *tycho_number(tycho_builder *builder, double number) {
  ty_builder *b = ty_api_building(builder);
  return b ? ty_api_built(builder, NUM(number), __func__) : NULL;
}

tycho_value *tycho_integer(tycho_builder *builder, int64_t integer) {
  ty_builder *b = ty_api_building(builder);
  return b ? ty_api_built(builder, INT(integer), __func__) : NULL;
}

static ty_status new_variable(ty_builder *b, const char *name, const tycho_tensor *tensor,
                              ty_variable **variable) {
  ty_tensor kept;
  TY_TRY(check_name(name));
  TY_TRY(ty_api_keep(&b->context->runtime, tensor, &kept));
  TY_TRY(ty_variable_new(kept, variable));
  (*variable)->is_parameter = ty_is_float(kept.type.dtype);
  return ty_variable_rename(*variable, name);
}

// The first reading gives the program its reference.
tycho_value *tycho_variable(tycho_builder *builder, const char *name, const tycho_tensor *tensor) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return NULL;
  ty_variable *variable = NULL;
  ty_builder_fail(b, new_variable(b, name, tensor, &variable));
  tycho_value *value =
      ty_api_built(builder, b->status ? NULL : ty_read_variable(b, variable), __func__);
  if (value) value->variable = variable;
  ty_variable_release(variable);
  return value;
}

void tycho_assign(tycho_builder *builder, tycho_value *variable, tycho_value *value) {
  ty_builder *b = ty_api_building(builder);
  if (!b) return;
  if (ty_api_operand(builder, variable, "`variable`") && !variable->variable)
    TY_REFUSE(b, "only what tycho_variable gives can be assigned");
  ty_value *x = ty_api_operand(builder, value, "`value`");
  if (!b->status) ty_assign_variable(b, variable->variable, x);
  ty_api_built(builder, NULL, __func__);
}

tycho_type tycho_value_type(const tycho_value *value) {
  if (!value) return (tycho_type){.rank = -1};
  tycho_type type = ty_api_type(ty_type_of(value->value));
  if (value->value->weak && type.dtype == TYCHO_F64) type.dtype = TYCHO_F32;
  return type;
}

// A variable gives its first version if `use_first_version`, and otherwise its latest.
static ty_value **read_list(tycho_builder *builder, tycho_value *const *values, size_t count,
                            const char *what, bool use_first_version) {
  ty_builder *b = builder->core;
  if (count > INT_MAX / sizeof(ty_value)) {
    TY_REFUSE(b, "%zu values are too many", count);
    return NULL;
  }
  if (count && !values) {
    TY_REFUSE(b, "the array of values is NULL");
    return NULL;
  }
  ty_value **list = ty_builder_alloc(b, (count + 1) * sizeof(ty_value *));
  for (size_t i = 0; i < count && !b->status; i++) {
    list[i] = ty_lift(b, ty_firm(b, ty_api_operand(builder, values[i], what)));
    if (list[i] && use_first_version && values[i]->variable)
      list[i] = ty_first_version(b, values[i]->variable);
  }
  return b->status ? NULL : list;
}

static void build_gradients(tycho_builder *builder, tycho_value *y, tycho_value *const *wrt,
                            size_t count, tycho_value **gradients) {
  ty_builder *b = builder->core;
  ty_value *loss = ty_firm(b, ty_api_operand(builder, y, "`y`"));
  ty_value **variables = read_list(builder, wrt, count, "a value in `wrt`", true);
  if (count && !gradients) TY_REFUSE(b, "`gradients` is NULL");
  ty_value **found = ty_builder_alloc(b, (count + 1) * sizeof(ty_value *));
  if (!found || !gradients) return;
  loss = ty_lift(b, loss);
  ty_gradients(b, loss, variables, (int)count, found);
  uint8_t *is_ancestor = ty_builder_alloc(b, b->recording->program->n_values);
  if (is_ancestor) ty_builder_fail(b, ty_find_ancestors(loss, is_ancestor));
  for (size_t i = 0; i < count && is_ancestor && !b->status; i++) {
    if (!is_ancestor[variables[i]->id]) TY_REFUSE(b, "`y` was not computed from `wrt[%zu]`", i);
    else if (!found[i]) found[i] = ty_zeros_like(b, variables[i]);
    else if (ty_type_of(found[i])->kind == TY_ROWS) found[i] = OP1(to_dense, found[i]);
    gradients[i] = ty_api_built(builder, found[i], "tycho_gradients");
  }
}

void tycho_gradients(tycho_builder *builder, tycho_value *y, tycho_value *const *wrt, size_t count,
                     tycho_value **gradients) {
  if (ty_api_building(builder)) {
    build_gradients(builder, y, wrt, count, gradients);
    ty_api_built(builder, NULL, __func__);
  }
  for (size_t i = 0; gradients && i < count && !ty_api_building(builder); i++) gradients[i] = NULL;
}

void tycho_builder_free(tycho_builder *builder) {
  if (!builder || !builder->context) return;
  own_builder *own = (own_builder *)builder;
  ty_error_free(ty_builder_finish(&own->core));
  ty_recording_close(&own->recording);
  ty_api_release_context(builder->context);
  ty_free(own);
}

static ty_status finish(tycho_builder *builder, tycho_value *const *outputs, size_t n_outputs,
                        tycho_program **program) {
  ty_builder *b = builder->core;
  if (ty_api_building(builder)) {
    ty_value **results = read_list(builder, outputs, n_outputs, "an output", false);
    if (!program) TY_REFUSE(b, "`program` is NULL");
    if (!b->status) ty_yield(b, results, (int)n_outputs);
    if (!b->status)
      ty_builder_fail(b, ty_api_program(builder->context, b->recording->program, program));
    ty_api_built(builder, NULL, "tycho_builder_finish");
  }
  ty_status status = b->status;
  b->status = TY_OK;
  return status;
}

tycho_error *tycho_builder_finish(tycho_builder *builder, tycho_value *const *outputs,
                                  size_t n_outputs, tycho_program **program) {
  if (program) *program = NULL;
  ty_status status = !builder            ? TY_INVALID("`builder` is NULL")
                     : !builder->context ? TY_INVALID("the builder of a gradient is Tycho's")
                                         : finish(builder, outputs, n_outputs, program);
  tycho_builder_free(builder);
  return ty_api_error_in(__func__, status);
}
