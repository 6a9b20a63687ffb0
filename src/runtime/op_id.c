#include "src/runtime/op_id.h"

static const struct {
  const char *name, *attributes;
  ty_op_id model; // that has the same attributes
} ops[TY_OP_COUNT] = {
#define TY_OP(name) [TY_OP_##name] = {#name, ""},
#define TY_OP_WITH(name, ...) [TY_OP_##name] = {#name, #__VA_ARGS__},
#define TY_OP_LIKE(name, earlier) [TY_OP_##name] = {#name, NULL, TY_OP_##earlier},
#include "src/runtime/ops.def"
};

const char *ty_op_name(ty_op_id id) { return ops[id].name; }

const char *ty_op_attribute_names(ty_op_id id) {
  return ops[ops[id].model ? ops[id].model : id].attributes;
}
