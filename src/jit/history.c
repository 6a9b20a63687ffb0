#include "src/jit/history.h"

#include "src/jit/path.h"

enum { MOST_OPS = 1 << 20, MOST_UPDATES = 256, MOST_OLD_COPIES = 8, FREE_OLD_BYTES = 1 << 30 };

typedef struct record {
  int updates;
  bool is_written; // since it was last read
} record;

bool ty_history_add(ty_jit_history *history, ty_arena *arena, const ty_op *op) {
  const ty_variable *variable = ty_op_variable(op);
  int64_t bytes = (int64_t)ty_bytes(&variable->value.type);
  record *r = ty_map_get(&history->variables, ty_key(variable));
  if (!r) {
    r = TY_NEW(arena, record, 1);
    if (!r || !ty_map_set(&history->variables, ty_key(variable), r)) return false;
    history->bytes += bytes;
  }
  bool writes = ty_op_is(op, TY_OP_assign);
  if (r->is_written && !writes) history->old_bytes += bytes;
  r->is_written = writes;
  r->updates += writes && variable->is_parameter;
  history->most_updates = TY_MAX(history->most_updates, r->updates);
  return true;
}

void ty_history_free(ty_jit_history *history) { ty_map_free(&history->variables); }

static ty_status check(const ty_path *path, const ty_op_def *def) {
  const ty_jit_history *history = &path->history;
  // With `jit` off a break follows each statement, and a statement need not make an op.
  if (TY_MAX(path->recording.program->ops.count, path->statements.count / 2) >= MOST_OPS)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "one call of ty.jit or ty.grad may record %d ops",
                   MOST_OPS);
  int64_t allowed = TY_MAX(FREE_OLD_BYTES, MOST_OLD_COPIES * history->bytes);
  if (history->old_bytes > allowed)
    return ty_fail(TY_RESOURCE_EXHAUSTED,
                   "this call of ty.jit or ty.grad holds %s of old values of its variables, and "
                   "may hold %s",
                   ty_show_bytes((double)history->old_bytes).text,
                   ty_show_bytes((double)allowed).text);
  // Each gradient looks at all the steps before it, so their time grows with the square.
  if (history->most_updates >= MOST_UPDATES && def && def->traits & TY_DIFFERENTIATES)
    return ty_fail(TY_RESOURCE_EXHAUSTED,
                   "one call of ty.jit or ty.grad may take %d steps of training", MOST_UPDATES);
  return TY_OK;
}

ty_status ty_history_check(const ty_path *path, const ty_op_def *def) {
  ty_status error = check(path, def);
  return error ? ty_hint(error, "wrap one step in ty.jit, and call that from the loop") : TY_OK;
}
