// Writing part of a tensor in place, while every holder of the old value still sees that value.
//
// Lua frees a tensor long after its last use, so reference counts alone would never allow a write.
// Lua's references are therefore lenient: they let others write, and the buffer keeps the
// overwritten bytes in an undo log. If a lenient holder is read after all, it gets a copy with
// those writes undone. A buffer whose log is as large as its data is copied instead, so on average
// a write costs twice the size of its part. A reference that is not lenient is called firm.
//
// Only the thread of the context that owns a buffer may hold it leniently.
#pragma once

#include "src/ir/op_def.h"

// Below this size, a copy costs less than logging.
enum { TY_LEAST_OVERWRITTEN = 16 << 10 };

// A write to a part of a buffer, which can be made later.
typedef struct ty_patch ty_patch;
void ty_patch_free(ty_patch *patch);

// The state that a lenient holder keeps beside its tensor. It starts zeroed.
typedef struct ty_hold {
  bool is_lenient;
  uint64_t revision; // the revision at which the buffer had the holder's value
  ty_patch *pending; // a write that belongs to the value, and has not been made yet
} ty_hold;

// Whether `whole` is large, and `part` so much smaller that the cost of copying it is negligible.
static inline bool ty_is_small_part(const ty_tensor *part, const ty_tensor *whole) {
  int64_t bytes = ty_bytes(&whole->type);
  return bytes >= TY_LEAST_OVERWRITTEN && ty_bytes(&part->type) <= bytes / 4;
}

// The number of firm references, which are those that forbid a write.
static inline int ty_firm_references(const ty_buffer *buffer) {
  return buffer->references - buffer->history.lenient;
}

// Whether the buffer of `x` still holds its value. Only then may it be read or shared.
static inline bool ty_hold_is_current(const ty_hold *hold, const ty_tensor *x) {
  return !hold->is_lenient || (!hold->pending && hold->revision == x->buffer->history.revision);
}

// Makes the reference of `x` lenient, if its buffer is one that may be overwritten.
void ty_hold_begin(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x);
// The same for a new result. A small view of a buffer that is being written in place is copied
// first, since it would soon be outdated, and then cost a copy of the whole.
void ty_hold_result(ty_hold *hold, const ty_runtime *runtime, ty_tensor *x);
// Makes the reference firm again. If `x` was not current, the caller must then release it.
void ty_hold_end(ty_hold *hold, const ty_tensor *x);
// Makes `x` current, by a copy if it is not.
ty_status ty_hold_restore(ty_hold *hold, const ty_runtime *runtime, ty_tensor *x);
// Makes the pending write in place, if the buffer has no more firm references than `spared`.
ty_status ty_hold_write(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x, int spared);
// Undoes, in place, all writes since the hold began. Nobody may have begun a hold since.
void ty_hold_roll_back(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x);

// These two take a call whose result types are inferred, and whose kernel writes only a part.
//
// The caller has one firm reference to the first operand, and no further use for its value. If
// `is_allowed` gets set, the result may reuse the operand's memory.
ty_status ty_claim_operand(const ty_kernel *kernel, const ty_call *call, bool *is_allowed);
// Checks the call and turns it into a patch. The patch is NULL if a copy would be as cheap.
ty_status ty_defer_write(const ty_kernel *kernel, const ty_call *call, ty_patch **patch);
