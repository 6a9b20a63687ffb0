// Adding to some rows of a variable in place, at a cost that does not depend on its height. It is
// done in two steps, so that a run can make sure of all its writes before it makes the first.
#pragma once

#include "src/build/builder.h"

typedef struct ty_row_update {
  ty_variable *variable;
  ty_tensor rows, values;
} ty_row_update;

// Checks the update, and gives the variable memory that nobody else holds. Its value stays.
ty_status ty_prepare_row_update(const ty_runtime *runtime, ty_variable *variable,
                                const ty_tensor *rows, const ty_tensor *values,
                                ty_row_update *update);
// Makes a prepared update if `wanted`, and releases it in any case.
void ty_finish_row_update(const ty_runtime *runtime, ty_row_update *update, bool wanted);

// Assigns `index_add(variable, 1, rows, values)`, in place where it can.
void ty_add_to_rows(ty_builder *b, ty_variable *variable, ty_value *rows, ty_value *values);
// Whether the additions of such an update would make a NaN, for `check_nan`.
bool ty_rows_make_nan(const ty_runtime *runtime, ty_variable *variable, const ty_tensor *rows,
                      const ty_tensor *values);
