// Lowering to a backend: choosing the ops that it takes and their layouts, and inserting transfers.
#pragma once

#include "src/build/builder.h"

// Refuses a backend that is unknown or cannot be loaded. NULL is "cpu".
ty_status ty_backend_check(const char *backend);
// The name as a static string, for `ty_program.backend`. NULL for "cpu" and for an unknown one.
const char *ty_backend_name(const char *backend);

// Takes a specialized program with closed blocks and no layouts (see `ty_unlower`). Gives a kernel
// to each op that the backend takes or that can stay in its layouts. Other ops keep plain operands.
ty_status ty_lower_to_backend(ty_context *context, ty_program *program, const char *backend);

// The transfers of a program, each of which is made once. A zeroed one is ready for use.
typedef struct ty_transfers {
  ty_map forms; // by value and layout
} ty_transfers;

// The value in this layout, if it was made in it or has been transferred to it.
ty_value *ty_form_in(const ty_transfers *transfers, ty_value *value, ty_layout layout);
// Gives an op its operand in this layout.
ty_status ty_provide(ty_transfers *transfers, ty_op *op, int operand, ty_layout layout);
// The layout in which an op without a kernel for layouts takes an operand. It is plain, unless the
// op ends a loop's block.
ty_layout ty_plain_or_carried(const ty_op *op, int operand);

// For a branch or a loop. Before its blocks are lowered, their arguments get the layouts of its
// operands. Afterwards, transfers move out of the blocks where that saves work.
void ty_pass_layouts_in(ty_op *op);
ty_status ty_move_transfers_out(ty_transfers *transfers, ty_op *op);
