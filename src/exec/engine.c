// Running `engine` ops. An engine never reports an error to the user: Tycho infers the shapes
// beforehand, and the model itself counts bad values. After any failure Tycho's kernels run the
// same ops, and their error is reported.
#include "src/exec/engine.h"

#include <stdio.h>

#include "src/base/log.h"
#include "src/base/thread.h"
#include "src/exec/execute.h"
#include "src/ops/table.h"

// The block of an `engine` op as a program of its own: to export, or to run on Tycho's kernels.
// A zeroed one is ready for use, and is compiled when it first runs.
typedef struct subgraph {
  ty_program *lowered;
  ty_bindings bindings;
} subgraph;

static ty_status add_operand(ty_program *program, const ty_op *op, int index,
                             const ty_tensor *fixed, ty_value **value) {
  const ty_type *type = ty_type_of(op->blocks[0]->args[index]);
  ty_args args = {ty_op_def_of(fixed ? TY_OP_constant : TY_OP_input), NULL, 0,
                  fixed ? TY_ATTRS(constant, .value.tensor = fixed)
                        : TY_ATTRS(input, .dtype.i = type->dtype, .rank.i = type->rank)};
  ty_op *made = ty_op_insert(&program->body, NULL, &args, type, 1, &op->origin);
  if (!made) return ty_out_of_memory();
  char name[32];
  snprintf(name, sizeof name, "input_%d", index + 1);
  *value = made->out[0];
  return ty_value_set_name(*value, name);
}

// `values` is by serial.
static ty_status copy_block(ty_program *program, const ty_op *op, const ty_tensor *fixed,
                            ty_value **values) {
  const ty_block *block = op->blocks[0];
  for (int i = 0; i < block->n_args; i++)
    TY_TRY(add_operand(program, op, i, fixed && fixed[i].data ? &fixed[i] : NULL,
                       &values[block->args[i]->slot]));
  for (const ty_op *member = block->first; member; member = member->next) {
    ty_value **in = TY_NEW(&program->arena, ty_value *, member->n_in);
    if (!in) return ty_out_of_memory();
    for (int i = 0; i < member->n_in; i++) in[i] = values[member->in[i]->slot];
    ty_type types[TY_MAX_RESULTS];
    for (int i = 0; i < member->n_out; i++) types[i] = *ty_type_of(member->out[i]);
    ty_args args = {member->def, in, member->n_in, member->attrs};
    const ty_op *copy =
        ty_op_insert(&program->body, NULL, &args, types, member->n_out, &member->origin);
    if (!copy) return ty_out_of_memory();
    for (int i = 0; i < copy->n_out; i++) values[member->out[i]->slot] = copy->out[i];
  }
  return TY_OK;
}

// An operand for which `fixed` has data becomes a constant, and each other an input, in order.
// `fixed` may be NULL. The ops have the ids 1, 2, ...: first one for each operand, then the
// members. The result must not be used once the op has gone.
//
// The new program has the same source as the op's program. That keeps the frames alive without a
// reference cycle.
static ty_status extract_subgraph(const ty_op *op, const ty_tensor *fixed, ty_program **result) {
  const ty_program *whole = op->block->program;
  ty_program *program = ty_program_new();
  ty_value **values = ty_alloc_zeroed(op->blocks[0]->n_slots, sizeof(ty_value *));
  bool is_ready = program && values;
  if (is_ready) program->source = ty_program_retain(whole->source);
  for (size_t i = 0; is_ready && i < whole->symbols.count; i++)
    is_ready = TY_VEC_PUSH(&program->symbols, whole->symbols.items[i]);
  ty_status status = is_ready ? copy_block(program, op, fixed, values) : ty_out_of_memory();
  ty_free(values);
  if (status) ty_program_release(program);
  *result = status ? NULL : program;
  return status;
}

static ty_status compile(subgraph *sub, ty_context *context, const ty_op *op) {
  ty_program *program;
  TY_TRY(extract_subgraph(op, NULL, &program));
  ty_recipe recipe = {.without = op->block->program->without};
  ty_status status = ty_lower(context, program, &recipe, NULL, &sub->lowered);
  ty_program_release(program);
  return status;
}

// `results` gets a tensor for each result of the op. A failure is reported at the member's line.
// The ids of the inputs are their positions among the operands. The passes may leave some unused.
static ty_status run_subgraph(subgraph *sub, ty_context *context, const ty_op *op,
                              const ty_call *call, ty_tensor *results) {
  if (!sub->lowered) TY_TRY(compile(sub, context, op));
  ty_tensor *inputs = ty_alloc_zeroed(call->n_in + 1, sizeof *inputs), *next = inputs;
  if (!inputs) return ty_out_of_memory();
  const ty_block *body = &sub->lowered->body;
  ty_status status = TY_OK;
  for (const ty_op *own = body->first; own && !status; own = own->next)
    if (ty_op_is(own, TY_OP_input) && own->out[0]->uses)
      status = ty_make_contiguous(call->runtime, call->in[own->id - 1], next++);
  if (!status)
    status = ty_execute(&sub->bindings, &(ty_execution){call->runtime}, body, inputs, 0, results);
  while (next > inputs) ty_tensor_release(--next);
  ty_free(inputs);
  if (ty_error_is_open(status)) status->instruction = 0; // what ran was the engine op
  return status;
}

static void free_subgraph(subgraph *sub) {
  ty_bindings_free(&sub->bindings);
  ty_program_release(sub->lowered);
}

// Running `engine` ops. An engine never reports an error to the user: Tycho infers the shapes
// beforehand, and the model itself counts bad values. After any failure Tycho's kernels run the
// same ops, and their error is reported.

// The limit on the weights built into one model, since ONNX holds 2 GiB in all. Any further weights
// become inputs.
#define MOST_BUILT_IN ((int64_t)1 << 30)

typedef struct backend {
  ty_engine_backend base;
  ty_context *context;
  const tycho_engine *engine;
  ty_exporter exporter;
  tycho_engine_option options[]; // then the strings
} backend;

// The state of one `engine` op.
typedef struct state {
  ty_hosted hosted;
  backend *backend;
  const ty_op *op;
  void *built; // NULL until the first run
  int n_in, threads;
  bool has_guards;
  bool *is_weight; // by operand: it has not been seen to change
  ty_tensor
      *built_in; // by operand. Nothing writes to a buffer that is held, so it cannot go stale.
  tycho_array *arrays; // for the inputs, the outputs and the count of faults
  subgraph own;
} state;

static tycho_type public_type(const ty_type *type) {
  tycho_type given = {(tycho_dtype)type->dtype, type->rank};
  for (int i = 0; i < type->rank; i++) given.shape[i] = TY_MAX(type->shape[i], -1);
  return given;
}

static ty_status engine_failure(const backend *b, const char *doing, tycho_failure *failure) {
  failure->message[sizeof failure->message - 1] = '\0';
  return ty_fail(TY_EXTERNAL, "%s %s: %s", b->engine->name, doing,
                 *failure->message ? failure->message : "it gave no reason");
}

// Threads that the engine starts must leave signals to the host.
static ty_status build(const backend *b, ty_program *program, int threads, const char *doing,
                       void **built, bool *has_guards) {
  ty_text model = {0};
  tycho_failure failure = {""};
  ty_status status = b->exporter.encode(b->exporter.user, program, &model, has_guards);
  if (!status && model.failed) status = ty_out_of_memory();
  if (!status) {
    sigset_t old = ty_block_signals();
    *built = b->engine->build(
        &(tycho_build_call){model.data, model.length, b->options, threads, &failure});
    ty_restore_signals(&old);
    if (!*built) status = engine_failure(b, doing, &failure);
  }
  ty_text_free(&model);
  return status;
}

static void drop_build(state *s) {
  if (s->built) s->backend->engine->free(s->built);
  s->built = NULL;
  for (int i = 0; i < s->n_in; i++) ty_tensor_release(&s->built_in[i]);
}

// A weight that has changed once may well do so again, so it is an input from then on.
static bool is_up_to_date(state *s, const ty_call *call) {
  bool is_current = s->built && s->threads == call->runtime->threads;
  for (int i = 0; i < call->n_in; i++)
    if (s->built_in[i].data && s->built_in[i].data != call->in[i]->data)
      is_current = s->is_weight[i] = false;
  return is_current;
}

static ty_status rebuild(state *s, const ty_call *call) {
  double began = ty_seconds();
  int64_t bytes = 0;
  drop_build(s);
  for (int i = 0; i < call->n_in; i++) {
    const ty_tensor *x = call->in[i];
    if (!s->is_weight[i] || !x->buffer || bytes + ty_bytes(&x->type) > MOST_BUILT_IN) continue;
    bytes += ty_bytes(&x->type);
    s->built_in[i] = ty_tensor_share(x);
  }
  ty_program *program;
  TY_TRY(extract_subgraph(s->op, s->built_in, &program));
  s->threads = call->runtime->threads;
  ty_status status =
      build(s->backend, program, s->threads, "could not build it", &s->built, &s->has_guards);
  ty_program_release(program);
  if (!status && s->backend->context->log)
    ty_log("%s built an engine op in %.0f us, with %s of weights", s->backend->engine->name,
           (ty_seconds() - began) * 1e6, ty_show_bytes((double)bytes).text);
  return status;
}

static ty_status run_engine(state *s, const ty_call *call) {
  if (!is_up_to_date(s, call)) TY_TRY(rebuild(s, call));
  tycho_array *next = s->arrays;
  for (int i = 0; i < call->n_in; i++)
    if (!s->built_in[i].data)
      *next++ = (tycho_array){public_type(&call->in[i]->type), call->in[i]->data};
  tycho_array *outputs = next;
  for (int i = 0; i < call->n_out; i++)
    *next++ = (tycho_array){public_type(&call->out[i]->type), call->out[i]->data};
  int32_t faults = 0;
  if (s->has_guards) *next++ = (tycho_array){{TYCHO_I32}, &faults};
  tycho_failure failure;
  failure.message[0] = '\0';
  tycho_kernel_call given = {s->arrays, outputs, outputs - s->arrays, next - outputs,
                             .failure = &failure};
  if (!s->backend->engine->run(s->built, &given))
    return engine_failure(s->backend, "failed", &failure);
  return faults
             ? ty_fail(TY_EXTERNAL, "%s met a bad index or divisor, where Tycho's kernels do not",
                       s->backend->engine->name)
             : TY_OK;
}

// Copies the results into outputs that are allocated, or else moves them there.
static ty_status compute_with_own_kernels(state *s, const ty_call *call, bool are_allocated) {
  ty_tensor *results = ty_alloc_zeroed(call->n_out, sizeof *results);
  if (!results) return ty_out_of_memory();
  ty_status status = run_subgraph(&s->own, s->backend->context, s->op, call, results);
  for (int i = 0; i < call->n_out && !status; i++) {
    if (!are_allocated) {
      *call->out[i] = results[i];
    } else {
      ty_copy(call->runtime, call->out[i], &results[i]);
      ty_tensor_release(&results[i]);
    }
  }
  ty_free(results);
  return status;
}

static bool mentions(const char *message, const char *op, int64_t id) {
  char node[64];
  size_t length = snprintf(node, sizeof node, "%.32s_%lld", op, (long long)id);
  for (const char *at = message; (at = strstr(at, node)); at++)
    if (at[length] < '0' || at[length] > '9') return true;
  return false;
}

// The exporter names a node after its op and that op's id, and engines quote such names.
static const ty_op *member_named_in(const ty_op *op, const char *message) {
  int64_t id = op->n_in;
  for (const ty_op *member = op->blocks[0]->first; member->next; member = member->next)
    if (mentions(message, member->def->name, ++id)) return member;
  return op;
}

static ty_status explain(state *s, const ty_call *call, ty_status failure) {
  if (failure->kind != TY_EXTERNAL) return ty_error_locate(failure, s->op);
  ty_status own = compute_with_own_kernels(s, call, true);
  if (own) {
    ty_error_free(failure);
    return own;
  }
  ty_hint(failure, "Tycho's own kernels can run it: lower without this backend");
  return ty_error_locate(failure, member_named_in(s->op, failure->message));
}

// Inference leaves a `state` in the call if there is an empty value, which runtimes often get
// wrong.
static ty_status run(ty_call *call) {
  state *s = TY_ATTR(call, engine, state).pointer;
  if (call->state) return compute_with_own_kernels(s, call, true);
  ty_status failure = run_engine(s, call);
  return failure ? explain(s, call, failure) : TY_OK;
}

static ty_status infer(ty_call *call) {
  state *s = TY_ATTR(call, engine, state).pointer;
  bool has_empty;
  TY_TRY(ty_engine_infer(s->op, call, &has_empty));
  call->state = has_empty ? s : NULL;
  return TY_OK;
}

// If the shapes are wrong, Tycho's kernels report that, or an earlier fault.
static ty_status evaluate_contiguous(const void *op, ty_call *call) {
  state *s = TY_ATTR((const ty_op *)op, engine, state).pointer;
  ty_status refusal = infer(call);
  bool has_shapes = !refusal && !call->guessed;
  ty_error_free(refusal);
  if (!has_shapes) return compute_with_own_kernels(s, call, false);
  for (int i = 0; i < call->n_out; i++)
    TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[i]));
  return run(call);
}

ty_status ty_engine_evaluate(const ty_op *op, ty_call *call) {
  return ty_on_contiguous(evaluate_contiguous, op, call);
}

// A clone of the op may outlive the original, so this must not read the op.
static void destroy(ty_hosted *hosted) {
  state *s = (state *)hosted;
  drop_build(s);
  free_subgraph(&s->own);
  ty_hosted_release(&s->backend->base.hosted);
  ty_free(s->is_weight);
  ty_free(s->built_in);
  ty_free(s->arrays);
  ty_free(s);
}

static ty_hosted *new_state(ty_engine_backend *base) {
  state *s = ty_alloc(sizeof *s);
  if (!s) return NULL;
  *s = (state){{.references = 1, .destroy = destroy}, (backend *)base};
  base->hosted.references++;
  return &s->hosted;
}

static ty_status adopt(ty_hosted *hosted, const ty_op *op, const bool *is_weight) {
  state *s = (state *)hosted;
  s->is_weight = ty_alloc_zeroed(op->n_in + 1, sizeof *s->is_weight);
  s->built_in = ty_alloc_zeroed(op->n_in + 1, sizeof *s->built_in);
  s->arrays = ty_alloc_zeroed(op->n_in + op->n_out + 1, sizeof *s->arrays);
  if (!s->is_weight || !s->built_in || !s->arrays) return ty_out_of_memory();
  memcpy(s->is_weight, is_weight, op->n_in * sizeof *is_weight);
  s->op = op;
  s->n_in = op->n_in;
  return TY_OK;
}

static ty_status supports(const ty_engine_backend *base, const ty_op *op, bool *supported) {
  tycho_type *in = ty_alloc_zeroed(op->n_in, sizeof *in), out = public_type(ty_type_of(op->out[0]));
  if (!in) return ty_out_of_memory();
  for (int i = 0; i < op->n_in; i++) in[i] = public_type(ty_type_of(op->in[i]));
  *supported = ((const backend *)base)->engine->supports(op->def->name, in, op->n_in, &out, 1);
  ty_free(in);
  return TY_OK;
}

static const char *keep(char **cursor, const char *string) {
  const char *copy = *cursor;
  *cursor = stpcpy(*cursor, string) + 1;
  return copy;
}

static backend *new_backend(const tycho_engine *engine, const tycho_engine_option *options) {
  ty_text shown = {0};
  size_t count = 0;
  for (; options[count].name; count++)
    ty_text_printf(&shown, "%s%s=%s", count ? " " : "", options[count].name, options[count].value);
  size_t bytes = sizeof(backend) + (count + 1) * sizeof *options + 2 * (shown.length + 1);
  backend *b = shown.failed ? NULL : ty_alloc_zeroed(1, bytes + strlen(engine->name) + 1);
  if (b) {
    char *cursor = (char *)(b->options + count + 1);
    for (size_t i = 0; i < count; i++) {
      b->options[i].name = keep(&cursor, options[i].name);
      b->options[i].value = keep(&cursor, options[i].value);
    }
    b->engine = engine;
    b->base = (ty_engine_backend){
        {.references = 1, .destroy = ty_engine_backend_destroy},
        .def = {TY_OP_engine, .name = "engine",
                .params = {PARAM("inputs", TENSORS), PARAM("state", HOSTED),
                           PARAM("options", STRING)},
                TY_PRIVATE | TY_UNIQUE, .infer = infer, .flops = ty_no_flops,
                .n_attrs = TY_ATTR_COUNT(engine)},
        {TY_OP_engine, ~0U, TY_KERNEL_HOSTED, .run = run, .backend = keep(&cursor, engine->name)},
        supports,
        new_state,
        adopt};
    b->base.options = keep(&cursor, ty_text_string(&shown));
    if (!count) b->base.def.params[b->base.def.n_attrs--] = (ty_param){0}; // nothing to print
  }
  ty_text_free(&shown);
  return b;
}

// Ops are built only when they first run, so an empty model is built now to find bad options.
static ty_status try_options(const backend *b) {
  const ty_origin *origin = &(ty_origin){0};
  ty_program *program = ty_program_new();
  ty_type type = ty_dense_type(TY_F32, 1, (int64_t[]){1});
  ty_op *input = program ? ty_insert_input(&program->body, NULL, &type, origin) : NULL;
  bool is_whole =
      input && ty_op_insert(&program->body, NULL,
                            &(ty_args){ty_op_def_of(TY_OP_yield), input->out, 1}, NULL, 0, origin);
  ty_status status = is_whole ? ty_value_set_name(input->out[0], "input_1") : ty_out_of_memory();
  void *built = NULL;
  if (!status) status = build(b, program, 1, "cannot start", &built, &(bool){false});
  if (built) b->engine->free(built);
  ty_program_release(program);
  return ty_prefix(status, "lower: ");
}

// A program that is derived from the result finds the backend through its sources.
ty_status ty_lower_for_engine(ty_context *context, ty_program *program, const tycho_engine *engine,
                              const tycho_engine_option *options, ty_exporter exporter,
                              ty_program **result) {
  backend *b = new_backend(engine, options);
  if (!b) return ty_out_of_memory();
  b->context = context;
  b->exporter = exporter;
  ty_program *holder = NULL;
  ty_status status = try_options(b);
  if (!status) status = ty_program_clone(program, &holder);
  if (!status && !TY_VEC_PUSH(&holder->hosted, &b->base.hosted)) status = ty_out_of_memory();
  ty_recipe recipe = {.without = program->without, .keeps_names = true};
  if (status) ty_hosted_release(&b->base.hosted);
  else status = ty_lower(context, holder, &recipe, b->base.kernel.backend, result);
  ty_program_release(holder);
  return status;
}
