#include "src/tensor/variable.h"

#include "src/base/alloc.h"

// Further lines share the last site, so that a use costs the same however long a script runs.
enum { MOST_USE_SITES = 64 };

static atomic_uint_fast64_t versions;

static uint64_t next_version(void) {
  return atomic_fetch_add_explicit(&versions, 1, memory_order_relaxed) + 1;
}

uint64_t ty_last_variable_version(void) {
  return atomic_load_explicit(&versions, memory_order_relaxed);
}

ty_status ty_variable_new(ty_tensor value, ty_variable **variable) {
  *variable = ty_alloc(sizeof **variable);
  if (!*variable) {
    ty_tensor_release(&value);
    return ty_out_of_memory();
  }
  **variable = (ty_variable){.references = 1, .value = value, .version = next_version()};
  return TY_OK;
}

void ty_variable_release(ty_variable *variable) {
  assert(!variable || variable->references > 0);
  if (!variable || --variable->references) return;
  ty_tensor_release(&variable->value);
  ty_lineage_release(variable->from.lineage);
  while (variable->uses.count) ty_lineage_release(TY_VEC_POP(&variable->uses).lineage);
  TY_VEC_FREE(&variable->uses);
  ty_free(variable->initial);
  ty_free(variable->name);
  ty_free(variable);
}

ty_status ty_variable_rename(ty_variable *variable, const char *name) {
  char *copy = ty_strdup(name);
  if (!copy) return ty_out_of_memory();
  ty_free(variable->name);
  variable->name = copy;
  return TY_OK;
}

void ty_variable_set(ty_variable *variable, ty_tensor value) {
  assert(variable->references > 0 && value.buffer && ty_tensor_is_contiguous(&value));
  ty_tensor_release(&variable->value);
  variable->value = value;
  variable->version = next_version();
  variable->is_unset = false;
  ty_free(variable->initial);
  variable->initial = NULL;
}

ty_status ty_variable_use(ty_variable *variable, const ty_frame *line, ty_lineage **lineage) {
  size_t at = 0, count = variable->uses.count;
  while (at < count && variable->uses.items[at].line != line) at++;
  if (at == MOST_USE_SITES) {
    variable->uses.items[--at].line = line;
  } else if (at == count) {
    ty_variable_use_site site = {line, ty_lineage_new()};
    if (!site.lineage || !TY_VEC_PUSH(&variable->uses, site)) {
      ty_lineage_release(site.lineage);
      return ty_out_of_memory();
    }
  }
  *lineage = variable->uses.items[at].lineage;
  return TY_OK;
}

bool ty_variable_is_in(const ty_variable *variable, const ty_lineage *lineage,
                       const ty_frame **line) {
  for (size_t i = 0; i < variable->uses.count; i++) {
    if (!ty_lineage_includes(lineage, variable->uses.items[i].lineage)) continue;
    *line = variable->uses.items[i].line;
    return true;
  }
  return false;
}

ty_status ty_check_assignment(const ty_type *variable, const ty_type *value) {
  if (ty_types_agree(variable, value)) return TY_OK;
  return TY_INVALID("the variable is %s, but the new value is %s", TY_SHOW(variable),
                    TY_SHOW(value));
}
