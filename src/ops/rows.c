#include "src/ops/rows.h"

#include "src/build/compose.h"
#include "src/runtime/faults.h"
#include "src/runtime/finite.h"
#include "src/runtime/sums.h"

static const ty_attr first_axis_from_1[] = {{.i = 0}, {.i = 1}};

#define CALL(runtime, update, result)                                                              \
  (ty_call) {                                                                                      \
    (ty_tensor *[]){&(update)->variable->value, &(update)->rows, &(update)->values},               \
        (ty_tensor *[]){result}, 3, 1, first_axis_from_1, .runtime = (runtime)                     \
  }

static bool may_have_long_sums(const ty_row_update *update) {
  const int64_t *rows = update->rows.data, count = ty_numel(&update->rows.type);
  if (count <= TY_MOST_PLAIN_TERMS || !ty_is_float(update->values.type.dtype)) return false;
  int64_t i = 1;
  while (i < count && rows[i - 1] < rows[i]) i++;
  return i < count;
}

// Adds up the values of each row first, since a precise sum takes memory that may not be there.
static ty_status merge_repeats(const ty_runtime *runtime, ty_row_update *update) {
  ty_arena arena = {0};
  ty_tensor rows = update->rows, values = update->values, distinct = {0}, slots = {0}, zeros = {0},
            sums = {0};
  rows.type = ty_dense_type(TY_I64, 1, (int64_t[]){ty_numel(&rows.type)});
  values.type = update->variable->value.type;
  values.type.place = TY_CPU;
  values.type.shape[0] = rows.type.shape[0];
  ty_tensor_set_contiguous_strides(&rows);
  ty_tensor_set_contiguous_strides(&values);
  ty_status status =
      ty_evaluate(ty_op_def_of(TY_OP_sparse_distinct),
                  &(ty_call){(ty_tensor *[]){&rows}, (ty_tensor *[]){&distinct, &slots}, 1, 2, NULL,
                             runtime, &arena});
  zeros.type = values.type;
  zeros.type.shape[0] = distinct.type.shape[0];
  if (!status) status = ty_tensor_zeros(runtime->heap, &zeros);
  if (!status)
    status =
        ty_evaluate(ty_op_def_of(TY_OP_index_add),
                    &(ty_call){(ty_tensor *[]){&zeros, &slots, &values}, (ty_tensor *[]){&sums}, 3,
                               1, first_axis_from_1, runtime, &arena});
  ty_tensor *unused[] = {&slots, &zeros, &update->rows, &update->values};
  for (size_t i = 0; i < TY_COUNT(unused); i++) ty_tensor_release(unused[i]);
  update->rows = distinct;
  update->values = sums;
  ty_arena_free(&arena);
  return status;
}

ty_status ty_prepare_row_update(const ty_runtime *runtime, ty_variable *variable,
                                const ty_tensor *rows, const ty_tensor *values,
                                ty_row_update *update) {
  *update = (ty_row_update){.variable = variable};
  TY_TRY(ty_move(runtime, rows, TY_CPU, &update->rows));
  TY_TRY(ty_move(runtime, values, TY_CPU, &update->values));
  ty_tensor own = {0};
  ty_call call = CALL(runtime, update, &own);
  TY_TRY(ty_op_def_of(TY_OP_index_add)->infer(&call));
  TY_TRY(ty_check_indices(&call));
  if (may_have_long_sums(update)) TY_TRY(merge_repeats(runtime, update));
  if (variable->value.type.place) { // a program for the CPU brings home what it writes
    TY_TRY(ty_move(runtime, &variable->value, TY_CPU, &own));
  } else {
    if (variable->value.buffer->references == 1) return TY_OK;
    TY_TRY(ty_tensor_allocate(runtime->heap, &own));
    ty_copy(runtime, &own, &variable->value);
  }
  ty_variable_set(variable, own);
  return TY_OK;
}

void ty_finish_row_update(const ty_runtime *runtime, ty_row_update *update, bool wanted) {
  if (wanted) {
    ty_tensor *value = &update->variable->value;
    ty_variable_will_change(update->variable);
    ty_error_free(ty_kernel_of(ty_op_def_of(TY_OP_index_add), value->type.dtype, TY_CPU, NULL)
                      ->run(&CALL(runtime, update, value)));
  }
  ty_tensor_release(&update->rows);
  ty_tensor_release(&update->values);
}

// Only an infinity among the values can, so the whole variable is seldom copied.
bool ty_rows_make_nan(const ty_runtime *runtime, ty_variable *variable, const ty_tensor *rows,
                      const ty_tensor *values) {
  if (!ty_has_infinity(runtime, values)) return false;
  ty_row_update trial = {.variable = variable, .rows = *rows, .values = *values};
  ty_tensor sum = {0};
  ty_status status = ty_evaluate(ty_op_def_of(TY_OP_index_add), &CALL(runtime, &trial, &sum));
  bool found = !status && ty_has_nan(runtime, &sum);
  ty_error_free(status); // the update itself will meet it
  ty_tensor_release(&sum);
  return found;
}

// In a recording it is an ordinary assignment, which the compiler turns into a store of rows.
void ty_add_to_rows(ty_builder *b, ty_variable *variable, ty_value *rows, ty_value *values) {
  if (!(rows = ty_lift(b, ty_firm(b, rows))) || !(values = ty_lift(b, ty_firm(b, values)))) return;
  const ty_type *type = &variable->value.type;
  if (!type->rank) {
    TY_REFUSE(b, "%s has no rows", TY_SHOW(type));
  } else if (b->recording || type->place || !(TY_DTYPE_BIT(type->dtype) & TY_FLOATS) ||
             ty_dtype_of(rows) != TY_I64 || ty_type_of(rows)->kind != TY_DENSE) {
    ty_assign_variable(
        b, variable,
        APPLY(index_add, (ty_read_variable(b, variable), rows, values), .axis.i = 0, .base.i = 1));
  } else {
    const ty_runtime *runtime = &b->context->runtime;
    ty_row_update update;
    ty_builder_fail(
        b, ty_prepare_row_update(runtime, variable, &rows->tensor, &values->tensor, &update));
    if (!b->status && b->context->check_nan &&
        (ty_has_nan(runtime, &update.values) ||
         ty_rows_make_nan(runtime, variable, &update.rows, &update.values)))
      ty_builder_fail(b, ty_fail(TY_NOT_A_NUMBER, "the new value has a NaN"));
    ty_finish_row_update(runtime, &update, !b->status);
  }
}
