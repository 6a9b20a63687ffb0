#include "src/runtime/loops.h"

int ty_loop_find(const char *name, ty_dtype operand, ty_dtype result) {
  const ty_loop_table *table = ty_get_loop_service()->table(TY_ISA_PLAIN);
  for (int i = 0; i < table->count; i++) {
    const ty_loop_entry *entry = &table->entries[i];
    if (entry->operand == operand && entry->result == result && strcmp(entry->name, name) == 0)
      return i;
  }
  return -1;
}
