#include "src/formats/program_text.h"

#include "src/lower/backend.h"
#include "src/lower/lower.h"
#include "src/ops/table.h"
#include "src/runtime/tile_program.h"

static bool can_stand_in_ir(const ty_op_def *def) {
  return def->infer || (def->traits & TY_PRIVATE && !def->build);
}

static ty_status find_op(void *user, const char *name, const ty_op_def **def) {
  *def = ty_op_find(name);
  if (*def && can_stand_in_ir(*def)) return TY_OK;
  if (*def)
    return ty_hint(ty_fail(TY_NOT_FOUND, "'%s' is no op of the IR, but is made of others", name),
                   "print a program that calls it to see which");
  if (strcmp(name, ty_op_name(TY_OP_engine)) == 0)
    return ty_hint(
        ty_fail(TY_UNIMPLEMENTED, "a program that is lowered to an engine cannot be read"),
        "print the program that it came from, and lower that after parsing");
  ty_suggestion nearest = {.wanted = name};
  for (size_t i = 0; (*def = ty_op_at(i, NULL)); i++)
    if (can_stand_in_ir(*def)) ty_suggest(&nearest, (*def)->name);
  ty_status error = ty_fail(TY_NOT_FOUND, "there is no op '%s'", name);
  return ty_hint_nearest(ty_hint(error, "if it is a plug-in's, load that first"), &nearest);
}

// Groups and kernels are for the reader: a program is lowered again when it runs, to its backend.
static ty_status find_kernel(void *user, ty_op *op, const char *backend) {
  if (!backend) return TY_OK;
  ty_place place = ty_type_of(op->out[0])->place;
  if (place && op->n_in && strcmp(backend, ty_place_name(place)) == 0) {
    op->block->program->has_place = true;
    op->block->program->place = place;
    return ty_give_kernel(op);
  }
  const ty_type *first = op->n_in ? ty_type_of(op->in[0]) : NULL;
  if (ty_op_is(op, TY_OP_fused) || op->def->traits & TY_ELEMENTWISE)
    op->kernel = ty_fusing_backend(TY_CPU)->fused;
  else if (first) op->kernel = ty_kernel_of(op->def, first->dtype, TY_CPU, NULL);
  if (op->kernel && strcmp(op->kernel->backend, backend) == 0) return TY_OK;
  if (first)
    op->kernel = ty_choose_kernel(&(ty_kernel_request){
        op->def->id, first->dtype, .layout = first->layout, .backend = backend});
  bool is_named =
      op->kernel && (strcmp(backend, "cpu") == 0 || strcmp(op->kernel->backend, backend) == 0);
  if (!is_named) return ty_fail(TY_NOT_FOUND, "the backend '%s' has no kernel for it", backend);
  if (ty_backend_name(backend)) op->block->program->backend = ty_backend_name(backend);
  return TY_OK;
}

// The ops that make sparse values check their parts.
static ty_status make_sparse(void *user, ty_tensor *whole, ty_tensor *const *parts, int count) {
  ty_type type = whole->type;
  bool is_rows = type.kind == TY_ROWS;
  const ty_op_def *def = ty_op_def_of(is_rows               ? TY_OP_sparse_rows
                                      : type.kind == TY_CSR ? TY_OP_sparse_csr
                                                            : TY_OP_sparse_coo);
  if (count != 2 + (type.kind == TY_CSR))
    return TY_INVALID("%s cannot have %d parts", TY_SHOW(&type), count);
  ty_tensor height = {.type = ty_scalar_type(TY_I64), .data = type.shape};
  ty_tensor *in[] = {parts[0], parts[1], count == 3 ? parts[2] : &height};
  ty_arena arena = {0};
  ty_call call = {in,
                  &whole,
                  count + is_rows,
                  1,
                  &(ty_attr){.ints = {type.rank, type.shape}},
                  &((ty_parse_host *)user)->context->runtime,
                  .arena = &arena};
  ty_status status = ty_evaluate(def, &call);
  ty_arena_free(&arena);
  if (status || ty_same_type(&type, &whole->type)) return status;
  ty_tensor_release(whole);
  return TY_INVALID("the parts make %s, not %s", TY_SHOW(&whole->type), TY_SHOW(&type));
}

ty_parse_options ty_parse_options_of(ty_parse_host *host, const char *name) {
  return (ty_parse_options){.name = name,
                            .runtime = &host->context->runtime,
                            .random = host->context->random,
                            .find_op = find_op,
                            .find_kernel = find_kernel,
                            .make_sparse = make_sparse,
                            .user = host};
}

static const char *const type_names[] = {
    [TY_PARAM_TENSOR] = "tensor",       [TY_PARAM_TENSORS] = "tensors",   [TY_PARAM_INT] = "int",
    [TY_PARAM_PER_AXIS] = "per_axis",   [TY_PARAM_FLOAT] = "float",       [TY_PARAM_BOOL] = "bool",
    [TY_PARAM_STRING] = "string",       [TY_PARAM_DTYPE] = "dtype",       [TY_PARAM_BASE] = "base",
    [TY_PARAM_AXIS] = "axis",           [TY_PARAM_NEW_AXIS] = "new_axis", [TY_PARAM_AXES] = "axes",
    [TY_PARAM_AXIS_LIST] = "axis_list", [TY_PARAM_SHAPE] = "shape",       [TY_PARAM_DATA] = "data",
    [TY_PARAM_VARIABLE] = "variable",   [TY_PARAM_HOSTED] = "hosted"};

void ty_primitives_write(ty_text *out) {
  const ty_op_def *def;
  for (size_t i = 0; (def = ty_op_at(i, NULL)); i++) {
    if (!can_stand_in_ir(def)) continue;
    ty_signature_write(out, def);
    ty_text_add(out, " :");
    for (const ty_param *param = def->params; param->name; param++)
      ty_text_printf(out, " %s", type_names[param->type]);
    ty_text_printf(out, " -> %d\n", ty_result_count(def));
  }
}
