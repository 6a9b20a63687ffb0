#include "src/jit/varying.h"

#include "src/build/compose.h"
#include "src/build/places.h"

// It lives in the arena of its program, which outlasts all that are derived from it.
typedef struct varying {
  ty_hosted hosted; // first, since it is the one attribute of the new op
  ty_op_def def;
  ty_kernel kernel;
  const ty_op_def *original;
  const ty_attr *attrs;      // those of the call that the program was made for
  int n_in;                  // of the original; the attributes that vary come after these operands
  int varied[TY_MAX_PARAMS]; // the index of each such attribute
  unsigned sizes;            // a bit for each of them that may decide a shape
} varying;

bool ty_attribute_may_vary(const ty_op *op, const ty_param *param) {
  bool is_number = param->type == TY_PARAM_INT || param->type == TY_PARAM_FLOAT;
  bool is_plain = !(op->def->traits & (TY_ELEMENTWISE | TY_ANY_KIND | TY_EFFECT | TY_COLLECTIVE));
  return is_number && param->form != TY_HIDDEN && is_plain && op->def->id != TY_OUTSIDE_OP &&
         op->n_in && !op->n_blocks && !ty_op_computes_wide(op);
}

// A random sample has its shape as an attribute of its own.
bool ty_attribute_is_size(const ty_op_def *def, const ty_param *param) {
  return param->type == TY_PARAM_INT && !(def->traits & TY_RANDOM);
}

TY_NAME_ATTRS(varying, self);

static const varying *varying_of(const ty_call *call) {
  return TY_ATTR(call, varying, self).pointer;
}

// The call as the original op takes it. An attribute whose operand has no data yet keeps its first
// value.
static ty_call original_call(const ty_call *call, ty_attr attrs[TY_MAX_PARAMS]) {
  const varying *v = varying_of(call);
  memcpy(attrs, v->attrs, v->original->n_attrs * sizeof *attrs);
  for (int i = v->n_in; i < call->n_in; i++)
    if (call->in[i]->data)
      memcpy(&attrs[v->varied[i - v->n_in]], call->in[i]->data, sizeof(int64_t));
  ty_call original = *call;
  original.n_in = v->n_in;
  original.attrs = attrs;
  return original;
}

static bool lacks_a_size(const ty_call *call) {
  const varying *v = varying_of(call);
  for (int i = v->n_in; i < call->n_in; i++)
    if (v->sizes >> (i - v->n_in) & 1 && !call->in[i]->data) return true;
  return false;
}

static ty_status infer(ty_call *call) {
  ty_attr attrs[TY_MAX_PARAMS];
  ty_call original = original_call(call, attrs);
  TY_TRY(varying_of(call)->original->infer(&original));
  call->guessed = original.guessed;
  if (!lacks_a_size(call)) return TY_OK;
  call->guessed = true;
  for (int i = 0; i < call->n_out; i++)
    for (int axis = 0; axis < call->out[i]->type.rank; axis++)
      call->out[i]->type.shape[axis] = TY_UNKNOWN;
  return TY_OK;
}

static bool view(const ty_call *call, int64_t *offset) {
  ty_attr attrs[TY_MAX_PARAMS];
  ty_call original = original_call(call, attrs);
  return varying_of(call)->original->view(&original, offset);
}

// What the kernel prepares holds for this run alone.
static ty_status run(ty_call *call) {
  ty_attr attrs[TY_MAX_PARAMS];
  ty_call original = original_call(call, attrs);
  ty_arena arena = {0};
  original.arena = &arena;
  const ty_kernel *kernel;
  ty_status status =
      ty_find_kernel(varying_of(call)->original, &original, call->out[0]->type.place, &kernel);
  if (!status) status = ty_run_kernel(kernel, &original);
  ty_arena_free(&arena);
  return status;
}

// The new op computes wherever the original does, and the numbers stay on the CPU.
static ty_kernel kernel_like(const ty_op *op) {
  ty_kernel kernel = {TY_OUTSIDE_OP, ~0U, TY_KERNEL_STRIDED, .run = run};
  const ty_kernel *on_device = ty_kernel_of(op->def, ty_dtype_of(op->in[0]), TY_OPENCL, NULL);
  if (!on_device) return kernel;
  kernel.flags |= TY_KERNEL_PORTABLE;
  kernel.host_operands = on_device->host_operands | TY_FROM_OPERAND(op->n_in);
  kernel.host_results = on_device->host_results;
  return kernel;
}

static void describe(varying *v, const ty_op *op) {
  *v = (varying){.hosted.references = 1,
                 .kernel = kernel_like(op),
                 .original = op->def,
                 .attrs = op->attrs,
                 .n_in = op->n_in};
  v->def = (ty_op_def){.name = op->def->name,
                       .params = {{"operands", TY_PARAM_TENSORS}, {"op", TY_PARAM_HOSTED}},
                       .n_attrs = 1,
                       .n_results = op->n_out,
                       .traits = op->def->traits,
                       .infer = infer,
                       .view = op->def->view ? view : NULL,
                       .own_kernel = &v->kernel};
}

ty_status ty_vary_attributes(ty_op *op, ty_value *const *operands) {
  ty_arena *arena = &op->block->program->arena;
  varying *v = TY_NEW(arena, varying, 1);
  ty_value **in = TY_NEW(arena, ty_value *, op->n_in + op->def->n_attrs);
  if (!v || !in) return ty_out_of_memory();
  describe(v, op);
  memcpy(in, op->in, op->n_in * sizeof(ty_value *));
  int count = 0, attr = 0;
  for (const ty_param *param = op->def->params; param->name; param++) {
    if (ty_is_operand(param)) continue;
    if (operands[attr]) {
      v->sizes |= (unsigned)ty_attribute_is_size(op->def, param) << count;
      v->varied[count] = attr;
      in[op->n_in + count++] = operands[attr];
    }
    attr++;
  }

  ty_type types[TY_MAX_RESULTS];
  for (int i = 0; i < op->n_out; i++) types[i] = *ty_type_of(op->out[i]);
  ty_args args = {&v->def, in, op->n_in + count, &(ty_attr){.pointer = &v->hosted}};
  ty_op *new = ty_op_insert(op->block, op, &args, types, op->n_out, &op->origin);
  if (!new) return ty_out_of_memory();
  for (int i = 0; i < op->n_out; i++) ty_value_replace(op->out[i], new->out[i]);
  ty_op_erase(op);
  return TY_OK;
}
