// Writing a part of a tensor in place, while all who hold the old value keep it.
//
// Lua frees a tensor long after its last use, so counting references would never allow a write.
// Such a holder is therefore lenient: it lets others write, and the buffer keeps what they
// overwrote. If the holder is read after all, it gets a copy with those writes undone. A buffer
// that has kept as many bytes as it has is not written again, so a write costs twice its part on
// average.
//
// Only the thread of the context that owns a buffer may hold it leniently.
#pragma once

#include "src/ir/op_def.h"

// Below this size a copy costs less than keeping track.
enum { TY_LEAST_OVERWRITTEN = 16 << 10 };

// A write to a part of a buffer, which can be made later.
typedef struct ty_patch ty_patch;
void ty_patch_free(ty_patch *patch);

// What a lenient holder keeps beside its tensor. It begins as zeros.
typedef struct ty_hold {
  bool is_lenient;
  uint64_t revision; // of the buffer, at which that had the holder's value
  ty_patch *pending; // a write that belongs to the value, and has not been made yet
} ty_hold;

// Whether `part` is so much smaller than a large `whole` that a copy of it does not matter.
static inline bool ty_is_small_part(const ty_tensor *part, const ty_tensor *whole) {
  int64_t bytes = ty_bytes(&whole->type);
  return bytes >= TY_LEAST_OVERWRITTEN && ty_bytes(&part->type) <= bytes / 4;
}

// The references that do not allow a write.
static inline int ty_firm_references(const ty_buffer *buffer) {
  return buffer->references - buffer->history.lenient;
}

// Whether the data of `x` is its value. Only then may anyone read or share it.
static inline bool ty_hold_is_current(const ty_hold *hold, const ty_tensor *x) {
  return !hold->is_lenient || (!hold->pending && hold->revision == x->buffer->history.revision);
}

// Makes the reference of `x` lenient, if its buffer is one that may be overwritten.
void ty_hold_begin(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x);
// Makes it firm again. Unless it was current, the caller must then release it.
void ty_hold_end(ty_hold *hold, const ty_tensor *x);
// Makes `x` current, by a copy if it is not.
ty_status ty_hold_restore(ty_hold *hold, const ty_runtime *runtime, ty_tensor *x);
// Makes the pending write in place, if the buffer has no firm references but `spared`.
ty_status ty_hold_write(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x, int spared);
// Undoes, in place, all writes since the hold began. Nobody may have begun a hold since.
void ty_hold_roll_back(ty_hold *hold, const ty_runtime *runtime, const ty_tensor *x);

// These two take a call that has been inferred, of a kernel that writes a part.
//
// For a caller that has one firm reference to the first operand, and no further use for its value.
// If `is_allowed` is set, the result may take the operand's memory.
ty_status ty_claim_operand(const ty_kernel *kernel, const ty_call *call, bool *is_allowed);
// Checks the call and gives it as a patch, or gives NULL if a copy would do as well.
ty_status ty_defer_write(const ty_kernel *kernel, const ty_call *call, ty_patch **patch);
