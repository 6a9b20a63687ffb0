// Where an op computes when some of its operands are on a device. Eager calls, the types of a
// recording and lowering all go by these rules.
//
// An op belongs to the device of its operands, and its results lie there. If devices have no kernel
// for it, it falls back: its operands are copied to the CPU, and its results are copied back.
#pragma once

#include "src/ir/op_def.h"

ty_place ty_meeting_place(ty_tensor *const *operands, int count);
// Whether devices have a kernel for the op. `first` is the dtype of its first operand.
bool ty_runs_on_devices(const ty_op_def *def, ty_dtype first);
// Whether the op falls back to the CPU at this place. An op without results, such as `check`, only
// reads its operands, and does not count.
bool ty_falls_back(const ty_op_def *def, ty_dtype first, ty_place place);
ty_place ty_operand_place(const ty_op_def *def, ty_dtype first, ty_place place, int index,
                          const ty_type *operand);
ty_place ty_result_place(const ty_op_def *def, ty_dtype first, ty_place place, int index);

// Refuses the operands of a user's call if they are in different places. A scalar on the CPU goes
// with anything, as a number does.
ty_status ty_check_places(const ty_args *args);
// `x:to(place)`.
ty_value *ty_to_place(ty_builder *b, ty_value *x, ty_place place);
// Moves `made`, which was just made without operands, to the place of `other`. A recording only
// notes the place, so that the program is not tied to it; lowering makes the value where it is
// used.
ty_value *ty_made_beside(ty_builder *b, ty_value *made, const ty_value *other);
// Copies a value of any kind so that all its tensors are on the CPU.
ty_status ty_copy_to_cpu(const ty_runtime *runtime, const ty_tensor *x, ty_tensor *copy);
