// The key of a statement: a list of 64-bit words that is compared to match the statement, and
// decoded to build it.
#pragma once

#include "src/jit/path.h"

// Each of these replaces the contents of the key, and returns false when memory runs out.
//
// Operands are values of the trace, variables or scalars. A Lua number in plain arithmetic is
// dynamic: it is left out of the key, since its value changes nothing that is built, and is
// returned in `number`.
bool ty_key_write_call(ty_words *key, uint64_t site, ty_statement_kind kind, const ty_args *args,
                       const ty_value **number);
bool ty_key_write_input(ty_words *key, uint64_t site, const ty_type *type);
bool ty_key_write_break(ty_words *key, uint64_t site, uint64_t flags, const int32_t *ids,
                        int count);
// These add one attribute, and all those of a call.
bool ty_key_add_attr(ty_words *key, ty_param_type type, const ty_attr *attr);
bool ty_key_add_attrs(ty_words *key, const ty_args *args);

ty_statement_kind ty_key_kind(const uint64_t *key);
// The op of a call; NULL for another kind of statement.
const ty_op_def *ty_key_def(const uint64_t *key);
// Only a call has operands. The id of one that is no value of the trace is TY_NO_VALUE.
int ty_key_count_operands(const uint64_t *key);
int32_t ty_key_operand(const uint64_t *key, int index);
// A digest of a key without its sizes and numbers, which a path can be fitted to.
uint64_t ty_key_outline(const uint64_t *key, size_t length);
// Says, for the statistics, why a statement is not the one that earlier calls made there.
const char *ty_key_difference(const ty_statement *earlier, const ty_words *key);
// Gives the operands as values of the builder's path. `dynamic_operand` gets the position of the
// dynamic number, or -1, and `number` is the value of that operand.
ty_args ty_key_read_call(const uint64_t *key, ty_builder *b, const ty_path *path,
                         const double *number, int *dynamic_operand);
// A tuple's types point into the key.
ty_type ty_key_read_input(const uint64_t *key);
