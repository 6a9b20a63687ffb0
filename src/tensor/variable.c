#include "src/tensor/variable.h"

#include "src/base/alloc.h"

static atomic_uint_fast64_t versions;

static uint64_t next_version(void) {
  return atomic_fetch_add_explicit(&versions, 1, memory_order_relaxed) + 1;
}

uint64_t ty_last_variable_version(void) {
  return atomic_load_explicit(&versions, memory_order_relaxed);
}

ty_status ty_variable_new(ty_tensor value, ty_variable **variable) {
  if (!(*variable = ty_alloc(sizeof **variable))) {
    ty_tensor_release(&value);
    return ty_out_of_memory();
  }
  **variable = (ty_variable){.references = 1, .value = value, .version = next_version()};
  return TY_OK;
}

void ty_variable_release(ty_variable *variable) {
  if (!variable || --variable->references) return;
  ty_tensor_release(&variable->value);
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
  ty_tensor_release(&variable->value);
  variable->value = value;
  variable->version = next_version();
  variable->is_unset = false;
}

void ty_variable_will_change(ty_variable *variable) {
  ty_buffer_will_change(variable->value.buffer);
  variable->version = next_version();
}
