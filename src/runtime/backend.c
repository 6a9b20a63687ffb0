#include "src/runtime/backend.h"

#include <assert.h>

#include "src/runtime/loops.h"

// Fixed storage, so that ranking cannot fail and unloading the library leaves nothing behind.
enum { MOST_KERNELS = 512 };

typedef struct ranked {
  ty_kernel kernel; // with the name of its backend
  const ty_backend *backend;
  struct ranked *next;
} ranked;

static ranked storage[MOST_KERNELS], *lists[TY_OP_COUNT];

static void append(ranked *entry, const ty_kernel *kernel, const ty_backend *backend) {
  *entry = (ranked){*kernel, backend};
  entry->kernel.backend = backend->name;
  ranked **link = &lists[kernel->op];
  while (*link) link = &(*link)->next;
  *link = entry;
}

void ty_rank_kernels(void) {
  size_t count = 0;
  for (const ty_backend *const *backend = ty_backends; *backend; backend++)
    for (const ty_kernel *const *family = (*backend)->families; *family; family++)
      for (const ty_kernel *kernel = *family; kernel->op; kernel++) {
        assert(count < MOST_KERNELS);
        append(&storage[count++], kernel, *backend);
      }
}

const ty_backend *ty_backend_named(const char *name) {
  const ty_backend *const *backend = ty_backends;
  while (*backend && strcmp((*backend)->name, name) != 0) backend++;
  return *backend;
}

const ty_backend *ty_fusing_backend(ty_place place) {
  const ty_backend *const *backend = ty_backends;
  while (!(*backend)->fused || (*backend)->runs_on_devices != (place != TY_CPU)) backend++;
  return *backend;
}

static bool serves(const ranked *entry, const ty_kernel_request *request) {
  const ty_kernel *kernel = &entry->kernel;
  const ty_backend *backend = entry->backend;
  if (backend->runs_on_devices != (request->place != TY_CPU) &&
      !(kernel->flags & TY_KERNEL_PORTABLE))
    return false;
  if (backend->load_on_request &&
      !(request->backend && strcmp(request->backend, backend->name) == 0))
    return false;
  if (!kernel->layouts) return request->layout == TY_PLAIN;
  return request->backend && kernel->layouts & TY_LAYOUT_BIT(request->layout);
}

static const ty_kernel *first_for_dtype(const ty_kernel_request *request, ty_dtype dtype) {
  for (const ranked *entry = lists[request->op]; entry; entry = entry->next) {
    const ty_kernel *kernel = &entry->kernel;
    if (!(kernel->dtypes & TY_DTYPE_BIT(dtype)) || !serves(entry, request)) continue;
    if (!kernel->accept || (request->offer ? kernel->accept(request->offer) : kernel->layouts != 0))
      return kernel;
  }
  return NULL;
}

const ty_kernel *ty_choose_kernel(const ty_kernel_request *request) {
  const ty_kernel *kernel = first_for_dtype(request, request->dtype);
  return kernel || !ty_is_half(request->dtype) ? kernel : first_for_dtype(request, TY_F32);
}

ty_status ty_on_contiguous(ty_status (*work)(const void *what, ty_call *call), const void *what,
                           const ty_call *call) {
  ty_tensor *copies = TY_NEW(call->arena, ty_tensor, call->n_in);
  ty_tensor **in = TY_NEW(call->arena, ty_tensor *, call->n_in);
  if (!copies || !in) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (int i = 0; i < call->n_in && !status; i++) {
    in[i] =
        ty_tensor_is_contiguous(call->in[i]) && call->in[i]->type.layout ? call->in[i] : &copies[i];
    if (in[i] == &copies[i]) status = ty_make_contiguous(call->runtime, call->in[i], in[i]);
  }
  ty_call plain = *call;
  plain.in = in;
  if (!status) status = work(what, &plain);
  for (int i = 0; i < call->n_in; i++) ty_tensor_release(&copies[i]);
  return status;
}

static bool has_data(const ty_tensor *x) {
  return x->data || !ty_is_allocated_by_caller(&x->type) || !ty_numel(&x->type);
}

bool ty_operands_are_ready(const ty_kernel *kernel, const ty_call *call) {
  bool reads_data = kernel->op != TY_OP_size;
  for (int i = 0; i < call->n_in; i++)
    if ((reads_data && !has_data(call->in[i])) || ty_needs_copy(kernel, call->in[i])) return false;
  return true;
}

bool ty_results_are_allocated(const ty_call *call) {
  for (int i = 0; i < call->n_out; i++)
    if (!has_data(call->out[i])) return false;
  return true;
}

static ty_status prepare_and_run(const void *chosen, ty_call *call) {
  const ty_kernel *kernel = chosen;
  assert(ty_operands_are_ready(kernel, call));
  if (kernel->prepare) TY_TRY(kernel->prepare(call));
  return kernel->run(call);
}

ty_status ty_run_kernel(const ty_kernel *kernel, ty_call *call) {
  for (int i = 0; i < call->n_in; i++)
    if (ty_needs_copy(kernel, call->in[i])) return ty_on_contiguous(prepare_and_run, kernel, call);
  return prepare_and_run(kernel, call);
}

int ty_loop_find(ty_op_id op, ty_dtype operand, ty_dtype result) {
  const ty_loop_table *table = ty_get_loop_service()->table(TY_ISA_PLAIN);
  for (int i = 0; i < table->count; i++) {
    const ty_loop_entry *entry = &table->entries[i];
    if (entry->op == op && entry->operand == operand && entry->result == result) return i;
  }
  return -1;
}
