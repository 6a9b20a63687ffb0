// Fitting a path to new sizes and numbers, in place.
//
// A statement whose key or operands have changed runs its builder again. Each op that the builder
// would make is compared with the one that it made before, which takes the new sizes and numbers.
// So this assumes nothing about the ops, and costs nothing for a statement that is not affected.
#pragma once

#include "src/jit/path.h"

// Whether the ops of a statement still follow from its key and its operands.
bool ty_statement_check(const ty_path *path, ty_statement *statement);
static inline bool ty_statement_is_current(const ty_path *path, ty_statement *statement) {
  return statement->fitted_at == path->clock || ty_statement_check(path, statement);
}

// A call that has yielded needs its path as it is.
static inline bool ty_may_refit(const ty_trace *trace, const ty_path *path) {
  return !path->is_rigid && path->users <= (path == trace->path);
}

// Gives the statement at `index` a key with the same outline. Those before it must be current.
// False if it would build other ops, or fail; it is then not current.
bool ty_refit(ty_trace *trace, ty_path *path, size_t index, const uint64_t *key);

// Whether the value, or the op that makes it, has ever been changed.
static inline bool ty_has_varied(const ty_path *path, const ty_value *value) {
  return (size_t)value->id < path->changed_at.count && path->changed_at.items[value->id];
}
