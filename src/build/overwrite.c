// Partial writes in place, and the undo log that keeps older values of a buffer readable.
#include "src/build/overwrite.h"

#include <assert.h>

#include "src/build/context.h"
#include "src/runtime/ranges.h"
#include "src/tensor/tensor.h"

// The overhead that is counted for a patch, beside the bytes of its values.
enum { PATCH_BYTES = 512 };

struct ty_patch {
  const ty_kernel *kernel; // NULL if the values are just copied to the target
  ty_attr attrs[2];
  ty_tensor target; // has no buffer, and no data
  size_t offset;    // of the target in its buffer
  ty_tensor indices, values;
  // For a pending write, this is the patch that undoes it. In an undo log, it is the patch for the
  // previous write.
  ty_patch *next;
  // These are used only in an undo log.
  size_t total_bytes; // of this patch and all older ones
  int outdated;       // the lenient holders that were current until the write
  uint64_t revision;  // the one that it restores
  ty_patch *oldest;   // the end of the history, where most outdated views belong
  // The whole buffer at that revision, once one of several holders has needed it.
  ty_buffer *restored;
};

void ty_patch_free(ty_patch *patch) {
  while (patch) {
    ty_patch *next = patch->next;
    ty_tensor_release(&patch->indices);
    ty_tensor_release(&patch->values);
    ty_buffer_release(patch->restored);
    ty_free(patch);
    patch = next;
  }
}

// Borrowed.
static ty_tensor target_in(const ty_patch *patch, const ty_buffer *buffer) {
  ty_tensor target = patch->target;
  target.data = (char *)buffer->data + patch->offset;
  return target;
}

static ty_status apply(const ty_patch *patch, const ty_runtime *runtime, const ty_buffer *buffer) {
  ty_tensor target = target_in(patch, buffer), indices = patch->indices, values = patch->values;
  if (!patch->kernel) {
    ty_copy(runtime, &target, &values);
    return TY_OK;
  }
  ty_tensor *in[] = {&target, &indices, &values};
  return patch->kernel->run(&(ty_call){in, in, 3, 1, patch->attrs, runtime});
}

// Outside a run nothing else checks the device for faults, so this does.
static ty_status checked(ty_status status, const ty_runtime *runtime, const ty_tensor *x) {
  if (status || !x->type.place) return status;
  return ty_device_check(ty_device_of(runtime, x));
}

static const ty_tensor *values_of(const ty_kernel *kernel, const ty_call *call) {
  return call->in[kernel->writes == TY_WRITES_RANGES ? 1 : 2];
}

// Gives contiguous data that neither a write to `whole` nor the host can change.
static ty_status keep(const ty_runtime *runtime, const ty_tensor *x, const ty_tensor *whole,
                      ty_tensor *kept) {
  ty_tensor window = ty_tensor_to_keep(x);
  if (window.buffer == whole->buffer) window.buffer = NULL;
  return ty_move(runtime, &window, whole->type.place, kept);
}

// Fills in the part that the call writes, but not the values.
static ty_status describe_part(const ty_kernel *kernel, const ty_call *call, ty_patch *patch) {
  const ty_tensor *whole = call->in[0];
  bool has_indices = kernel->writes != TY_WRITES_RANGES;
  patch->target = has_indices ? *whole : ty_ranges_of(call, whole);
  patch->offset = (char *)patch->target.data - (char *)whole->buffer->data;
  patch->target.data = NULL;
  patch->target.buffer = NULL;
  if (!has_indices) return TY_OK;
  ty_tensor_set_contiguous_strides(&patch->target);
  patch->kernel = kernel;
  memcpy(patch->attrs, call->attrs, sizeof patch->attrs);
  return keep(call->runtime, call->in[1], whole, &patch->indices);
}

static const ty_kernel *kernel_for(ty_op_id op, const ty_tensor *x) {
  return ty_choose_kernel(&(ty_kernel_request){op, x->type.dtype, x->type.place});
}

// Reading the part also checks the indices.
static ty_status make_undo(const ty_kernel *kernel, const ty_call *call, ty_patch **undo) {
  ty_patch *patch = ty_alloc_zeroed(1, sizeof *patch);
  *undo = patch;
  if (!patch) return ty_out_of_memory();
  TY_TRY(describe_part(kernel, call, patch));
  ty_tensor target = target_in(patch, call->in[0]->buffer);
  patch->values.type = values_of(kernel, call)->type;
  patch->values.type.place = target.type.place;
  TY_TRY(ty_tensor_allocate(call->runtime->heap, &patch->values));
  if (!patch->kernel) {
    ty_copy(call->runtime, &patch->values, &target);
    return TY_OK;
  }
  bool by_slices = kernel->writes == TY_WRITES_SLICES;
  patch->kernel = kernel_for(by_slices ? TY_OP_index_copy : TY_OP_scatter, &target);
  ty_tensor *in[] = {&target, &patch->indices}, *out[] = {&patch->values};
  return kernel_for(by_slices ? TY_OP_take : TY_OP_gather, &target)
      ->run(&(ty_call){in, out, 2, 1, patch->attrs, call->runtime});
}

static bool may_be_overwritten(const ty_runtime *runtime, const ty_tensor *x) {
  const ty_buffer *buffer = x->buffer;
  return buffer && buffer->capacity >= TY_LEAST_OVERWRITTEN && x->type.kind == TY_DENSE &&
         !buffer->finalize && buffer->heap == ty_heap_at(runtime->heap, x->type.place);
}

static size_t bytes_with(const ty_history *history, const ty_tensor *values) {
  return (history->undo ? history->undo->total_bytes : 0) + PATCH_BYTES + ty_bytes(&values->type);
}

static bool is_worth_keeping(const ty_tensor *whole, const ty_tensor *values) {
  return ty_is_small_part(values, whole) &&
         bytes_with(&whole->buffer->history, values) <= (size_t)ty_bytes(&whole->type);
}

// Logs a write by its `undo` patch. All lenient holders of the buffer become outdated.
static void add_to_history(ty_history *history, ty_patch *undo) {
  undo->total_bytes = bytes_with(history, &undo->values);
  undo->outdated = history->lenient - history->outdated;
  undo->revision = history->revision;
  undo->oldest = history->undo ? history->undo->oldest : undo;
  undo->next = history->undo;
  history->undo = undo;
  history->outdated = history->lenient;
  history->revision++;
}

void ty_hold_begin(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x) {
  if (hold->is_lenient || !may_be_overwritten(runtime, x)) return;
  hold->is_lenient = true;
  hold->revision = x->buffer->history.revision;
  x->buffer->history.lenient++;
}

void ty_hold_result(ty_hold *hold, const ty_runtime *runtime, ty_tensor *x) {
  enum { LEAST_RATIO = 64 };
  if (!may_be_overwritten(runtime, x)) return;
  if (x->buffer->history.revision &&
      (size_t)ty_bytes(&x->type) <= x->buffer->capacity / LEAST_RATIO) {
    ty_tensor copy;
    ty_status status = ty_duplicate(runtime, x, &copy);
    if (!status) {
      ty_tensor_release(x);
      *x = copy;
    }
    ty_error_free(status); // the view serves as well
  }
  ty_hold_begin(hold, runtime, x);
}

void ty_hold_end(ty_hold *hold, const ty_tensor *x) {
  if (!hold->is_lenient) return;
  ty_history *history = &x->buffer->history;
  history->lenient--;
  history->outdated -= hold->revision != history->revision;
  assert(history->outdated >= 0 && history->outdated <= history->lenient);
  if (!history->outdated) {
    ty_patch_free(history->undo);
    history->undo = NULL;
  }
  ty_patch_free(hold->pending);
  *hold = (ty_hold){0};
}

// Fills `copy`, which is a copy of the whole buffer of `x`.
static ty_status rebuild(const ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x,
                         const ty_tensor *copy) {
  const ty_history *history = &x->buffer->history;
  ty_tensor all = *copy;
  all.data = x->buffer->data;
  ty_copy(runtime, copy, &all);
  const ty_patch *undo = history->undo;
  for (uint64_t at = history->revision; at > hold->revision; at--, undo = undo->next)
    TY_TRY(apply(undo, runtime, copy->buffer));
  return hold->pending ? apply(hold->pending, runtime, copy->buffer) : TY_OK;
}

static ty_status make_copy(const ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x,
                           ty_buffer **buffer) {
  int64_t count = (int64_t)x->buffer->capacity / ty_dtype_size(x->type.dtype);
  ty_tensor copy = {ty_dense_type(x->type.dtype, 1, &count)};
  copy.type.place = x->type.place;
  TY_TRY(ty_tensor_allocate(runtime->heap, &copy));
  ty_status status = checked(rebuild(hold, runtime, x, &copy), runtime, x);
  if (status) ty_tensor_release(&copy);
  *buffer = copy.buffer;
  return status;
}

// The holders of one revision, such as all rows of a matrix, share one copy.
static ty_status find_copy(const ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x,
                           ty_buffer **buffer) {
  if (hold->pending) return make_copy(hold, runtime, x, buffer);
  ty_patch *undo = x->buffer->history.undo;
  if (undo->oldest->revision == hold->revision) undo = undo->oldest;
  while (undo->revision != hold->revision) undo = undo->next;
  if (undo->outdated == 1) return make_copy(hold, runtime, x, buffer);
  if (!undo->restored) TY_TRY(make_copy(hold, runtime, x, &undo->restored));
  *buffer = ty_buffer_retain(undo->restored);
  return TY_OK;
}

ty_status ty_hold_restore(ty_hold *hold, const ty_runtime *runtime, ty_tensor *x) {
  if (ty_hold_is_current(hold, x)) return TY_OK;
  ty_buffer *copy;
  TY_TRY(find_copy(hold, runtime, x, &copy));
  ptrdiff_t offset = (char *)x->data - (char *)x->buffer->data;
  ty_hold_end(hold, x);
  ty_tensor_release(x);
  x->buffer = copy;
  x->data = (char *)copy->data + offset;
  ty_hold_begin(hold, runtime, x);
  return TY_OK;
}

ty_status ty_hold_write(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x, int spared) {
  ty_patch *patch = hold->pending;
  if (!patch || hold->revision != x->buffer->history.revision ||
      ty_firm_references(x->buffer) != spared)
    return TY_OK;
  ty_buffer_will_change(x->buffer);
  // A kernel that fails for want of memory has written nothing.
  TY_TRY(checked(apply(patch, runtime, x->buffer), runtime, x));
  add_to_history(&x->buffer->history, patch->next);
  patch->next = NULL;
  ty_hold_end(hold, x);
  ty_hold_begin(hold, runtime, x);
  return TY_OK;
}

void ty_hold_roll_back(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x) {
  ty_history *history = &x->buffer->history;
  if (!hold->is_lenient || history->revision == hold->revision) return;
  ty_buffer_will_change(x->buffer);
  while (history->revision > hold->revision) {
    ty_patch *undo = history->undo;
    // A device skips the indices that made the run fail, and reports them again.
    ty_error_free(checked(apply(undo, runtime, x->buffer), runtime, x));
    history->undo = undo->next;
    history->outdated -= undo->outdated;
    history->revision--;
    undo->next = NULL;
    ty_patch_free(undo);
  }
}

static bool has_plain_target(const ty_call *call) {
  return may_be_overwritten(call->runtime, call->in[0]) && ty_tensor_is_contiguous(call->in[0]);
}

ty_status ty_claim_operand(const ty_kernel *kernel, const ty_call *call, bool *is_allowed) {
  ty_buffer *buffer = call->in[0]->buffer;
  *is_allowed = false;
  if (!has_plain_target(call) || ty_firm_references(buffer) != 1) return TY_OK;
  if (buffer->history.lenient) {
    if (!is_worth_keeping(call->in[0], values_of(kernel, call))) return TY_OK;
    ty_patch *undo;
    ty_status status = make_undo(kernel, call, &undo);
    if (status) {
      ty_patch_free(undo);
      return status;
    }
    add_to_history(&buffer->history, undo);
  }
  ty_buffer_will_change(buffer);
  *is_allowed = true;
  return TY_OK;
}

ty_status ty_defer_write(const ty_kernel *kernel, const ty_call *call, ty_patch **patch) {
  const ty_tensor *whole = call->in[0], *values = values_of(kernel, call);
  *patch = NULL;
  if (!has_plain_target(call) || !is_worth_keeping(whole, values)) return TY_OK;
  *patch = ty_alloc_zeroed(1, sizeof **patch);
  if (!*patch) return ty_out_of_memory();
  ty_status status = describe_part(kernel, call, *patch);
  if (!status) status = keep(call->runtime, values, whole, &(*patch)->values);
  if (!status) status = checked(make_undo(kernel, call, &(*patch)->next), call->runtime, whole);
  if (status) {
    ty_patch_free(*patch);
    *patch = NULL;
  }
  return status;
}
