// Calling a plug-in's gradient, and checking what it built.
#include "src/api/builder.h"
#include "src/api/plugin.h"
#include "src/build/compose.h"

static tycho_value *const *wrap(tycho_builder *builder, ty_value *const *values, size_t count) {
  tycho_value **wrapped = ty_builder_alloc(builder->core, count * sizeof(tycho_value *));
  for (size_t i = 0; i < count && wrapped; i++) wrapped[i] = ty_api_built(builder, values[i], NULL);
  return wrapped;
}

static const char *write_options(ty_builder *b, const tycho_op *op, const double *options) {
  ty_text text = {0};
  for (size_t i = 0; op->options && op->options[i].name; i++)
    ty_text_printf(&text, "%s%s=%s", i ? " " : "", op->options[i].name,
                   ty_show_number(options[i], 0).text);
  const char *kept = text.failed ? NULL : ty_arena_string(&b->scratch, ty_text_string(&text));
  if (!kept) ty_builder_fail(b, ty_out_of_memory());
  ty_text_free(&text);
  return kept;
}

// It may be one that a broadcast of the input gave, which the sweep then sums.
static bool fits(const ty_type *gradient, const ty_type *input) {
  ty_type wide = *input;
  return gradient->kind == TY_DENSE && gradient->dtype == input->dtype &&
         ty_broadcast(&wide, gradient) && ty_shapes_agree(&wide, gradient);
}

static ty_value *take_gradient(tycho_builder *builder, const tycho_value *given, ty_value *input) {
  ty_builder *b = builder->core;
  ty_value *gradient = ty_api_operand(builder, given, "the result");
  if (!gradient) return NULL;
  if (gradient->weak)
    return ty_filled_like(b, input, ty_load_double(ty_dtype_of(gradient), &gradient->number));
  if (fits(ty_type_of(gradient), ty_type_of(input))) return gradient;
  return TY_REFUSE(b, "it gave %s for an input of %s", TY_SHOW(ty_type_of(gradient)),
                   TY_SHOW(ty_type_of(input)));
}

// A call that the builder refused is the plug-in's fault, and the error is about the plug-in's op.
static void blame_plugin(ty_status error) {
  if (!error || error->kind == TY_RESOURCE_EXHAUSTED) return;
  ty_prefix(error, "in gradient: ");
  error->kind = TY_EXTERNAL;
  error->op = NULL;
}

ty_value *ty_plugin_gradient(ty_builder *b, const ty_grad *g, int input, const tycho_op *op,
                             const double *options) {
  tycho_builder builder = {b};
  tycho_failure failure;
  *failure.message = '\0';
  tycho_gradient_call call = {.inputs = wrap(&builder, g->in, op->n_inputs),
                              .outputs = wrap(&builder, g->ys, op->n_outputs),
                              .output_gradients = wrap(&builder, g->dys, op->n_outputs),
                              .options = options,
                              .options_text = write_options(b, op, options),
                              .input = input,
                              .failure = &failure,
                              .builder = &builder,
                              .apply = tycho_apply,
                              .result = tycho_result,
                              .number = tycho_number,
                              .integer = tycho_integer,
                              .value_type = tycho_value_type};
  if (b->status) return NULL;
  const tycho_value *given = op->gradient(&call);
  ty_value *gradient = given && !b->status ? take_gradient(&builder, given, g->in[input]) : NULL;
  blame_plugin(b->status);
  if (!given && *failure.message) ty_builder_fail(b, ty_plugin_failure(&failure, "gradient"));
  ty_status error = ty_error_place(b->status, g->y->def);
  if (error && ty_error_is_open(error)) error->backward = true;
  return gradient;
}
