// Computing one primitive immediately: for eager calls, for constant folding, and for instructions
// whose sizes are known only when they are reached.
#include "src/build/append.h"
#include "src/build/builder.h"
#include "src/build/overwrite.h"
#include "src/build/places.h"
#include "src/runtime/loops.h"

ty_status ty_find_kernel(const ty_op_def *def, ty_call *call, ty_place place,
                         const ty_kernel **kernel) {
  ty_dtype first = call->in[0]->type.dtype;
  *kernel = ty_kernel_of(def, first, def->traits & TY_TRANSFERS ? TY_CPU : place, call);
  if (*kernel && !((*kernel)->dtypes & TY_DTYPE_BIT(first)) && def->traits & TY_ANY_KIND)
    *kernel = NULL; // nothing widens for it
  return *kernel ? TY_OK : ty_no_kernel(first);
}

ty_status ty_offer_open(ty_offer *offer, const ty_op *op) {
  int count = op->n_in + op->n_out;
  offer->arena = ty_arena_over(offer->storage, sizeof offer->storage);
  ty_tensor *tensors = TY_NEW(&offer->arena, ty_tensor, count);
  ty_tensor **list = TY_NEW(&offer->arena, ty_tensor *, count);
  if (!tensors || !list) {
    ty_offer_close(offer);
    return ty_out_of_memory();
  }
  for (int i = 0; i < count; i++) {
    tensors[i].type = *ty_type_of(i < op->n_in ? op->in[i] : op->out[i - op->n_in]);
    list[i] = &tensors[i];
  }
  offer->call = (ty_call){list, list + op->n_in, op->n_in, op->n_out, op->attrs};
  return TY_OK;
}

int ty_choose_loop(const ty_op_def *def, const ty_attr *attrs, ty_dtype last_operand,
                   ty_dtype result) {
  if (def->formula) return ty_loop_find(def->formula(attrs), last_operand, result);
  int loop = def->loops[last_operand];
  return loop < 0 || ty_loop_at(TY_ISA_PLAIN, loop)->result == result
             ? loop
             : ty_loop_find(def->id, last_operand, result);
}

bool ty_computes_wide(const ty_op_def *def, ty_dtype operand) {
  if (!ty_is_half(operand) || def->traits & TY_ANY_KIND || !def->infer) return false;
  if (def->traits & TY_ELEMENTWISE) return def->loops[operand] < 0;
  const ty_kernel *kernel = ty_kernel_of(def, operand, TY_CPU, NULL);
  return kernel && !(kernel->dtypes & TY_DTYPE_BIT(operand));
}

bool ty_op_computes_wide(const ty_op *op) {
  for (int i = 0; i < op->n_in; i++)
    if (ty_computes_wide(op->def, ty_type_of(op->in[i])->dtype)) return true;
  return false;
}

static ty_status run_elementwise(const ty_op_def *def, ty_call *call) {
  ty_dtype dtype = call->in[call->n_in - 1]->type.dtype;
  int loop = ty_choose_loop(def, call->attrs, dtype, call->out[0]->type.dtype);
  if (loop < 0) return ty_no_kernel(dtype);
  return ty_fusing_backend(call->out[0]->type.place)->run_loop(call, loop);
}

static ty_status allocate_results(const ty_op_def *def, const ty_call *call) {
  for (int i = 0; i < call->n_out && !(def->traits & TY_ANY_KIND); i++)
    if (ty_is_allocated_by_caller(&call->out[i]->type))
      TY_TRY(ty_tensor_allocate(call->runtime->heap, call->out[i]));
  return TY_OK;
}

static void share_first_operand(const ty_call *call) {
  *call->out[0] = ty_tensor_share(call->in[0]);
  ty_tensor_set_contiguous_strides(call->out[0]);
}

// `kernel` is NULL for an element-wise op.
static ty_status run_chosen(const ty_op_def *def, const ty_kernel *kernel, ty_call *call) {
  if (!kernel) {
    TY_TRY(allocate_results(def, call));
    return run_elementwise(def, call);
  }
  if (call->deferred && ty_writes_part(kernel)) {
    TY_TRY(ty_defer_write(kernel, call, call->deferred));
    if (*call->deferred) {
      share_first_operand(call);
      return TY_OK;
    }
  }
  bool is_in_place = false;
  if (call->gives_operand && ty_writes_part(kernel))
    TY_TRY(ty_claim_operand(kernel, call, &is_in_place));
  if (is_in_place) {
    share_first_operand(call);
  } else if (kernel->writes == TY_WRITES_TAIL) {
    TY_TRY(ty_check_extent(&call->out[0]->type));
    ty_lay_out_appended(call, ty_has_grown(call));
    TY_TRY(ty_allocate_appended(call));
  } else {
    TY_TRY(allocate_results(def, call));
  }
  return ty_run_kernel(kernel, call);
}

static ty_status convert(const ty_runtime *runtime, ty_tensor *x, ty_dtype dtype,
                         ty_tensor *result) {
  *result = (ty_tensor){x->type};
  result->type.dtype = dtype;
  ty_call call = {&x, &result, 1, 1, TY_ATTRS(cast, .dtype.i = dtype), runtime};
  _Alignas(16) char storage[1024];
  ty_arena arena = ty_arena_over(storage, sizeof storage);
  call.arena = &arena;
  ty_status status = run_chosen(ty_op_def_of(TY_OP_cast), NULL, &call);
  ty_arena_free(&arena);
  return status;
}

// Widens the operands that the kernel cannot take as they are, and rounds the results.
static ty_status run_widened(const ty_op_def *def, const ty_kernel *kernel, const ty_call *call) {
  int count = call->n_in + call->n_out;
  ty_tensor *wide = TY_NEW(call->arena, ty_tensor, count);
  ty_tensor **list = TY_NEW(call->arena, ty_tensor *, count);
  if (!wide || !list) return ty_out_of_memory();
  ty_call own = {list,        list + call->n_in, call->n_in, call->n_out,
                 call->attrs, call->runtime,     call->arena};
  ty_status status = TY_OK;
  for (int i = 0; i < call->n_in && !status; i++) {
    bool stays =
        !ty_is_half(call->in[i]->type.dtype) || ty_reads_narrow(kernel, i, call->in[i]->type.dtype);
    list[i] = stays ? call->in[i] : &wide[i];
    if (!stays) status = convert(call->runtime, call->in[i], TY_F32, list[i]);
  }
  for (int i = 0; i < call->n_out; i++) {
    ty_tensor *result = &wide[call->n_in + i];
    result->type = call->out[i]->type;
    result->type.dtype = TY_F32;
    list[call->n_in + i] = ty_is_half(call->out[i]->type.dtype) ? result : call->out[i];
  }
  if (!status) status = run_chosen(def, kernel, &own);
  for (int i = 0; i < call->n_out && !status; i++)
    if (own.out[i] != call->out[i])
      status = convert(call->runtime, own.out[i], call->out[i]->type.dtype, call->out[i]);
  for (int i = 0; i < count; i++) ty_tensor_release(&wide[i]);
  return status;
}

static ty_status run(const ty_op_def *def, ty_call *call, ty_place place) {
  const ty_kernel *kernel = NULL;
  if (!(def->traits & TY_ELEMENTWISE)) TY_TRY(ty_find_kernel(def, call, place, &kernel));
  for (int i = 0; i < call->n_in; i++) {
    ty_dtype dtype = call->in[i]->type.dtype;
    if (ty_is_half(dtype) && ty_computes_wide(def, dtype)) return run_widened(def, kernel, call);
  }
  return run_chosen(def, kernel, call);
}

// The operands are already in the places where the op needs them.
static ty_status compute(const ty_op_def *def, ty_call *call, ty_place place) {
  TY_TRY(def->infer(call));
  for (int i = 0; i < call->n_out && !(def->traits & TY_TRANSFERS); i++)
    call->out[i]->type.place =
        place ? ty_result_place(def, call->in[0]->type.dtype, place, i) : TY_CPU;
  int64_t offset = 0;
  if (def->view) TY_TRY(ty_check_extent(&call->out[0]->type));
  if (def->view && def->view(call, &offset)) {
    ty_tensor *view = call->out[0];
    view->buffer = ty_buffer_retain(call->in[0]->buffer);
    view->data = (char *)call->in[0]->data + offset * ty_dtype_size(view->type.dtype);
    return TY_OK;
  }
  ty_status status = run(def, call, place);
  for (int i = 0; i < call->n_out && status; i++) ty_tensor_release(call->out[i]);
  return status;
}

// Only the caller knows the line to report a fault at, so this waits for the device now. It does so
// only after a kernel that can fail.
static ty_status compute_checked(const ty_op_def *def, ty_call *call, ty_place place) {
  ty_devices *devices = call->runtime->devices;
  ty_device *device = devices->at[place];
  ty_culprit outer = devices->culprit;
  size_t suspects = device->suspects.count;
  devices->culprit = (ty_culprit){0};
  ty_status status = compute(def, call, place);
  devices->culprit = outer;
  ty_status fault =
      device->suspects.count == suspects ? ty_device_failure(device) : ty_device_check(device);
  if (fault) ty_error_free(status);
  return fault ? fault : status;
}

// An array or a tuple on a device may have parts in any place. One on the CPU has all of them
// there.
ty_status ty_settle_at(const ty_runtime *runtime, ty_tensor *x, ty_place place) {
  if (x->type.kind != TY_DENSE && place) x->type.place = place;
  if (x->type.place == place) return TY_OK;
  ty_tensor moved;
  ty_status status =
      place ? ty_move(runtime, x, place, &moved) : ty_copy_to_cpu(runtime, x, &moved);
  ty_tensor_release(x);
  if (!status) *x = moved;
  return status;
}

static ty_status evaluate_at(const ty_op_def *def, const ty_call *call, ty_place place) {
  ty_dtype first = call->in[0]->type.dtype;
  ty_tensor *copies = TY_NEW(call->arena, ty_tensor, call->n_in);
  ty_tensor **in = TY_NEW(call->arena, ty_tensor *, call->n_in);
  if (!copies || !in) return ty_out_of_memory();
  ty_status status = ty_device_open(call->runtime, place);
  for (int i = 0; i < call->n_in && !status; i++) {
    in[i] = call->in[i];
    ty_place wanted = ty_operand_place(def, first, place, i, &in[i]->type);
    if (wanted == in[i]->type.place) continue;
    in[i] = &copies[i];
    status = ty_move(call->runtime, call->in[i], wanted, in[i]);
  }
  ty_call own = *call;
  own.in = in;
  if (!status)
    status = ty_runs_on_devices(def, first) ? compute_checked(def, &own, place)
                                            : compute(def, &own, TY_CPU);
  for (int i = 0; i < call->n_out && !status; i++)
    status = ty_settle_at(call->runtime, call->out[i], ty_result_place(def, first, place, i));
  for (int i = 0; i < call->n_out && status; i++) ty_tensor_release(call->out[i]);
  for (int i = 0; i < call->n_in; i++) ty_tensor_release(&copies[i]);
  return status;
}

ty_status ty_evaluate(const ty_op_def *def, ty_call *call) {
  ty_place place = def->traits & TY_TRANSFERS ? TY_CPU : ty_meeting_place(call->in, call->n_in);
  return place ? evaluate_at(def, call, place) : compute(def, call, TY_CPU);
}
