#include "src/runtime/loops.h"

int ty_loop_find(ty_op_id op, ty_dtype operand, ty_dtype result) {
  const ty_loop_table *table = ty_get_loop_service()->table(TY_ISA_PLAIN);
  for (int i = 0; i < table->count; i++) {
    const ty_loop_entry *entry = &table->entries[i];
    if (entry->op == op && entry->operand == operand && entry->result == result) return i;
  }
  return -1;
}
