// Building ops in the middle of a program that a pass is changing.
#pragma once

#include "src/build/builder.h"

typedef struct ty_edit {
  ty_recording recording;
  ty_builder builder;
} ty_edit;

// Gives a builder whose ops go before `before`. The edit must not move until it is finished.
static inline ty_builder *ty_edit_begin(ty_edit *edit, ty_context *context, ty_op *before,
                                        const ty_origin *origin) {
  edit->recording =
      (ty_recording){before->block->program, before->block, before, .is_closed = true};
  ty_builder_begin(&edit->builder, context, &edit->recording);
  edit->builder.origin = *origin;
  return &edit->builder;
}

static inline ty_status ty_edit_finish(ty_edit *edit) {
  ty_map_free(&edit->recording.constants);
  ty_map_free(&edit->recording.versions);
  return ty_builder_finish(&edit->builder);
}
