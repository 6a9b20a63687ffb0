// A plug-in's op as an entry of the op table.
//
// Inference and kernels are not told which op they serve. So the primitive has a first attribute,
// the op's number, which has no name: no text can set it, and none shows it.
#include "src/api/builder.h"
#include "src/api/objects.h"
#include "src/api/plugin.h"
#include "src/build/compose.h"
#include "src/ops/table.h"

enum { MOST_ARGUMENTS = TY_MAX_PARAMS - 1 };

typedef struct entry {
  ty_op_def call; // first, so that its `build` can cast it to this struct
  ty_op_def primitive;
  ty_kernel kernel;
  const tycho_plugin *plugin;
  const tycho_op *op;
  const tycho_kernel *kernels[TY_DTYPE_COUNT];
} entry;

// Entries never change once they are counted, so readers need no lock.
static entry entries[TY_MOST_ADDED_OPS];
static atomic_size_t n_entries;

static const entry *find(const char *name) {
  for (size_t i = 0, count = atomic_load(&n_entries); i < count; i++)
    if (strcmp(entries[i].op->name, name) == 0) return &entries[i];
  return NULL;
}

const ty_op_def *ty_plugin_op_find(const char *name) {
  const entry *e = find(name);
  return e ? &e->call : NULL;
}

// The plug-in's options follow the number.
TY_NAME_ATTRS(plugin_op, number);

static const entry *read_attrs(const ty_attr *attrs, double *options) {
  const entry *e = &entries[((const ty_attrs_plugin_op *)attrs)->number.i];
  for (int i = 0; i < e->call.n_attrs; i++) options[i] = attrs[i + 1].f;
  return e;
}

static ty_status refuse_dtype(const entry *e, ty_dtype dtype) {
  ty_text dtypes = {0};
  for (int other = 0; other < TY_DTYPE_COUNT; other++)
    if (e->kernels[other])
      ty_text_printf(&dtypes, "%s%s", dtypes.length ? ", " : "", ty_dtype_name(other));
  ty_status error = ty_hint(ty_no_kernel(dtype), "the plug-in '%s' has kernels for %s",
                            e->plugin->name, ty_text_string(&dtypes));
  ty_text_free(&dtypes);
  return error;
}

static ty_status take_type(const tycho_type *given, bool may_be_unknown, int index, ty_type *type) {
  ty_status fault = given->rank == -1 ? TY_INVALID("its rank was not set")
                                      : ty_api_read_type(given, may_be_unknown, type);
  if (ty_error_is_open(fault)) fault->kind = TY_EXTERNAL;
  return ty_prefix(fault, "in infer: result %d: ", index + 1);
}

static ty_status infer(ty_call *call) {
  double options[MOST_ARGUMENTS];
  const entry *e = read_attrs(call->attrs, options);
  if (!e->kernels[call->in[0]->type.dtype]) return refuse_dtype(e, call->in[0]->type.dtype);
  tycho_type inputs[MOST_ARGUMENTS], outputs[TY_MAX_RESULTS];
  bool is_static = true;
  for (int i = 0; i < call->n_in; i++) {
    inputs[i] = ty_api_type(&call->in[i]->type);
    is_static &= ty_type_is_static(&call->in[i]->type);
  }
  for (int i = 0; i < call->n_out; i++) outputs[i] = (tycho_type){TYCHO_F32, .rank = -1};
  tycho_failure failure;
  *failure.message = '\0';
  if (!e->op->infer(inputs, options, outputs, &failure))
    return ty_plugin_failure(&failure, "infer");
  for (int i = 0; i < call->n_out; i++)
    TY_TRY(take_type(&outputs[i], !is_static, i, &call->out[i]->type));
  return TY_OK;
}

static ty_status run(ty_call *call) {
  double options[MOST_ARGUMENTS];
  const entry *e = read_attrs(call->attrs, options);
  tycho_array inputs[MOST_ARGUMENTS], outputs[TY_MAX_RESULTS];
  for (int i = 0; i < call->n_in; i++)
    inputs[i] = (tycho_array){ty_api_type(&call->in[i]->type), call->in[i]->data};
  for (int i = 0; i < call->n_out; i++)
    outputs[i] = (tycho_array){ty_api_type(&call->out[i]->type), call->out[i]->data};
  tycho_failure failure;
  *failure.message = '\0';
  tycho_kernel_call given = {inputs, outputs, call->n_in, call->n_out, options, &failure};
  return e->kernels[call->in[0]->type.dtype]->run(&given) ? TY_OK
                                                          : ty_plugin_failure(&failure, "kernel");
}

static void grad(ty_builder *b, const ty_grad *g) {
  double options[MOST_ARGUMENTS] = {0};
  const entry *e = read_attrs(g->attrs, options);
  for (int i = 0; i < g->n_in && !b->status; i++)
    DX(i, ty_plugin_gradient(b, g, i, e->op, options));
}

// A Lua number takes the dtype of the first tensor of floats.
static void settle_numbers(ty_builder *b, const ty_args *args, ty_value **in) {
  const ty_value *model = NULL;
  for (int i = args->n_in - 1; i >= 0; i--)
    if (!args->in[i]->weak && ty_is_float(ty_dtype_of(args->in[i]))) model = args->in[i];
  for (int i = 0; i < args->n_in; i++)
    in[i] = args->in[i]->weak && model ? ty_cast(b, args->in[i], ty_dtype_of(model))
                                       : ty_firm(b, args->in[i]);
}

// f16 and bf16 are computed in f32 and rounded once, unless they have kernels of their own.
static ty_value *build(ty_builder *b, const ty_args *args) {
  const entry *e = (const entry *)args->def;
  ty_value *in[MOST_ARGUMENTS] = {0}, *out[TY_MAX_RESULTS];
  ty_attr attrs[TY_MAX_PARAMS] = {{.i = e - entries}};
  for (int i = 0; i < e->call.n_attrs; i++) attrs[i + 1] = args->attrs[i];
  settle_numbers(b, args, in);
  ty_dtype own = ty_dtype_of(in[0]);
  bool widens = ty_is_half(own) && !e->kernels[own] && e->kernels[TY_F32];
  for (int i = 0; i < args->n_in && widens; i++)
    if (ty_dtype_of(in[i]) == own)
      in[i] = ty_cast(b, args->in[i]->weak ? args->in[i] : in[i], TY_F32);
  if (!ty_emit(b, &(ty_args){&e->primitive, in, args->n_in, attrs})) return NULL;
  int count = e->primitive.n_results;
  memcpy(out, b->results, count * sizeof(ty_value *));
  for (int i = 0; i < count && widens; i++)
    if (ty_dtype_of(out[i]) == TY_F32) out[i] = ty_cast(b, out[i], own);
  return count > 1 ? ty_give(b, out, count) : out[0];
}

static const char *const input_names[MOST_ARGUMENTS] = {"x1", "x2", "x3", "x4", "x5", "x6", "x7"};

static ty_status check_options(const tycho_op *op) {
  for (size_t i = 0; op->options && op->options[i].name; i++) {
    const char *name = op->options[i].name;
    if (op->n_inputs + i >= MOST_ARGUMENTS)
      return TY_INVALID("it may have %d inputs and options together", MOST_ARGUMENTS);
    if (!ty_is_plugin_word(name))
      return TY_INVALID("the name of an option must be a word, not '%.64s'", name);
    for (size_t k = 0; k < i; k++)
      if (strcmp(op->options[k].name, name) == 0)
        return TY_INVALID("it has the option '%s' twice", name);
  }
  return TY_OK;
}

// Kernels for other places are left alone, so that a plug-in may have them.
static ty_status find_kernels(const tycho_op *op, const tycho_kernel **by_dtype) {
  bool has_any = false;
  for (const tycho_kernel *kernel = op->kernels; kernel && (kernel->place || kernel->run);
       kernel++) {
    if (!kernel->place || !kernel->run || (unsigned)kernel->dtype >= TY_DTYPE_COUNT)
      return TY_INVALID("`kernels[%td]` needs a place, a tycho_dtype and a function",
                        kernel - op->kernels);
    if (strcmp(kernel->place, "cpu") != 0) continue;
    if (by_dtype[kernel->dtype])
      return TY_INVALID("it has two kernels for %s", ty_dtype_name((ty_dtype)kernel->dtype));
    by_dtype[kernel->dtype] = kernel;
    has_any = true;
  }
  return has_any ? TY_OK : TY_INVALID("it has no kernel for the place \"cpu\"");
}

static ty_status check_description(const tycho_op *op) {
  if (op->n_inputs < 1 || op->n_inputs > MOST_ARGUMENTS)
    return TY_INVALID("n_inputs must be from 1 to %d, not %zu", MOST_ARGUMENTS, op->n_inputs);
  if (op->n_outputs < 1 || op->n_outputs > TY_MAX_RESULTS)
    return TY_INVALID("n_outputs must be from 1 to %d, not %zu", TY_MAX_RESULTS, op->n_outputs);
  if (!op->infer) return TY_INVALID("it has no infer function");
  TY_TRY(check_options(op));
  return find_kernels(op, (const tycho_kernel *[TY_DTYPE_COUNT]){0});
}

static ty_status check_name(const tycho_plugin *plugin, const tycho_op *op) {
  if (!ty_is_plugin_word(op->name))
    return TY_INVALID("the name of `ops[%td]` must be a word, not '%.64s'", op - plugin->ops,
                      op->name ? op->name : "");
  for (const tycho_op *other = plugin->ops; other < op; other++)
    if (strcmp(other->name, op->name) == 0)
      return ty_fail(TY_ALREADY_EXISTS, "the plug-in has the op '%s' twice", op->name);
  const entry *taken = find(op->name);
  if (!taken && !ty_is_op_name(op->name)) return TY_OK;
  return ty_hint(taken ? ty_fail(TY_ALREADY_EXISTS, "the plug-in '%s' has an op '%s' already",
                                 taken->plugin->name, op->name)
                       : ty_fail(TY_ALREADY_EXISTS, "Tycho has an op '%s'", op->name),
                 "choose another name, such as 'my_%s'", op->name);
}

static bool is_op(const tycho_op *op) { return op && (op->name || op->infer || op->kernels); }

ty_status ty_plugin_ops_check(const tycho_plugin *plugin) {
  size_t count = n_entries;
  for (const tycho_op *op = plugin->ops; is_op(op); op++) {
    if (count++ == TY_MOST_ADDED_OPS)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "a process has room for %d ops of plug-ins",
                     TY_MOST_ADDED_OPS);
    TY_TRY(check_name(plugin, op));
    TY_TRY(ty_prefix(check_description(op), "the op '%s': ", op->name));
  }
  return TY_OK;
}

// `number` is -1 to leave out the attribute that holds it.
static ty_op_def make_def(const tycho_op *op, int64_t number) {
  ty_op_def def = {.name = op->name, .doc = op->doc ? op->doc : "", .traits = TY_TAKES_HALVES};
  ty_param *param = def.params;
  for (size_t i = 0; i < op->n_inputs; i++)
    *param++ = (ty_param)TENSOR(op->n_inputs > 1 ? input_names[i] : "x");
  if (number >= 0) *param++ = (ty_param)OPTION("", INT, number);
  for (const tycho_option *option = op->options; option && option->name; option++)
    *param++ = (ty_param)OPTION(option->name, FLOAT, .f = option->fallback);
  def.n_attrs = (int)(param - def.params - op->n_inputs);
  return def;
}

void ty_plugin_ops_add(const tycho_plugin *plugin) {
  for (const tycho_op *op = plugin->ops; is_op(op); op++) {
    entry *e = &entries[n_entries];
    *e = (entry){
        make_def(op, -1), make_def(op, e - entries), {.backend = "plugin", .run = run}, plugin, op};
    ty_error_free(find_kernels(op, e->kernels));
    e->call.build = build;
    e->primitive.traits |= TY_PRIVATE;
    e->primitive.infer = infer;
    e->primitive.grad = op->gradient ? grad : NULL;
    e->primitive.n_results = (int)op->n_outputs;
    for (int i = 0; i < TY_DTYPE_COUNT; i++)
      if (e->kernels[i]) e->kernel.dtypes |= TY_DTYPE_BIT(i);
    e->primitive.own_kernel = &e->kernel;
    n_entries++;
    ty_op_table_add(&e->primitive);
  }
}

// Calling a plug-in's gradient, and checking what it built.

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
  ty_status error = ty_error_locate(b->status, g->y->def);
  if (error && ty_error_is_open(error)) error->backward = true;
  return gradient;
}
