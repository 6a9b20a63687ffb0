// Reading Lua's stack and objects in place, where a call of its interface would cost more than the
// work. The structs are the beginnings of Lua's own, which are the same in every release of 5.4.
// Tycho checks them against the interface when it is opened.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/lua/core/lua_api.h"

// A tag has the type in its low four bits, then a variant, and then a bit for an object.
enum {
  TY_LUA_TYPE_BITS = 15,
  TY_LUA_NIL = LUA_TNIL,
  TY_LUA_FALSE = LUA_TBOOLEAN,
  TY_LUA_TRUE = LUA_TBOOLEAN | 16,
  TY_LUA_INTEGER = LUA_TNUMBER,
  TY_LUA_FLOAT = LUA_TNUMBER | 16,
  TY_LUA_SHORT_STRING = LUA_TSTRING | 64,
  TY_LUA_TABLE = LUA_TTABLE | 64,
  TY_LUA_FUNCTION = LUA_TFUNCTION | 64, // one that is written in Lua
  TY_LUA_C_CLOSURE = LUA_TFUNCTION | 32 | 64,
  TY_LUA_USERDATA = LUA_TUSERDATA | 64,
};

typedef struct ty_lua_value {
  union {
    void *object;
    lua_Integer integer;
    lua_Number number;
  };
  uint8_t tag;
} ty_lua_value;

#define TY_LUA_OBJECT                                                                              \
  void *next_object;                                                                               \
  uint8_t tag, marks

// The arguments of a function follow it on the stack.
typedef struct ty_lua_activation {
  ty_lua_value *function, *top;
  struct ty_lua_activation *previous, *next; // a thread's first one has no function that runs
  const uint32_t *next_instruction;          // of a Lua function
} ty_lua_activation;

typedef struct ty_lua_thread {
  TY_LUA_OBJECT;
  ty_lua_value *top;
  void *shared;
  ty_lua_activation *running;
} ty_lua_thread;

typedef struct ty_lua_c_closure {
  TY_LUA_OBJECT;
  void *next_gray;
  lua_CFunction function;
  ty_lua_value upvalues[];
} ty_lua_c_closure;

// Without user values, its memory begins at `next_gray`.
typedef struct ty_lua_userdata {
  TY_LUA_OBJECT;
  unsigned short n_user_values;
  size_t size;
  const void *metatable, *next_gray;
  ty_lua_value user_values[];
} ty_lua_userdata;

typedef struct ty_lua_string {
  TY_LUA_OBJECT, extra, length;
  unsigned hash;
} ty_lua_string;

// It begins as a ty_lua_value.
typedef struct ty_lua_node {
  void *value;
  uint8_t tag, key_tag;
  int next; // the distance to the next node of its chain, or 0
  const void *key;
} ty_lua_node;

typedef struct ty_lua_table {
  TY_LUA_OBJECT, flags, log_of_nodes;
  unsigned limit;
  ty_lua_value *array;
  ty_lua_node *nodes, *last_free_node; // which is NULL if the table has only an array
} ty_lua_table;

static inline ty_lua_activation *ty_lua_running(const lua_State *L) {
  return ((const ty_lua_thread *)L)->running;
}

// The value at an index of the stack, or a nil beyond its top. It holds until Lua is called again.
static inline const ty_lua_value *ty_lua_value_at(const lua_State *L, int index) {
  static const ty_lua_value none;
  const ty_lua_thread *thread = (const ty_lua_thread *)L;
  assert(index > LUA_REGISTRYINDEX);
  if (index < 0) return thread->top + index;
  return index < thread->top - thread->running->function ? thread->running->function + index
                                                         : &none;
}

// Gives the type of the value.
static inline int ty_lua_push(lua_State *L, const ty_lua_value *value) {
  ty_lua_value *top = ((ty_lua_thread *)L)->top++;
  top->integer = value->integer;
  top->tag = value->tag;
  return value->tag & TY_LUA_TYPE_BITS;
}

static inline int ty_lua_count_arguments(const lua_State *L) {
  return (int)(((const ty_lua_thread *)L)->top - ty_lua_running(L)->function - 1);
}

// The memory of the userdata that is the first upvalue of the running C function.
static inline void *ty_lua_first_upvalue(const lua_State *L, int n_user_values) {
  const ty_lua_c_closure *closure = ty_lua_running(L)->function->object;
  ty_lua_userdata *userdata = closure->upvalues[0].object;
  assert(userdata->n_user_values == n_user_values);
  return userdata->user_values + n_user_values;
}

// The entries of a table that is a list and has only an array; NULL for any other value, and so for
// some lists too.
static inline const ty_lua_value *ty_lua_list_of(const ty_lua_value *value, int64_t *length) {
  enum { LIMIT_IS_A_HINT = 128 }; // the array is then as long as the next power of 2
  const ty_lua_table *table = value->tag == TY_LUA_TABLE ? value->object : NULL;
  if (!table || table->last_free_node) return NULL;
  int64_t size = table->limit, count = 0;
  while (table->flags & LIMIT_IS_A_HINT && size & (size - 1)) size += size & -size;
  while (count < size && table->array[count].tag & TY_LUA_TYPE_BITS) count++;
  *length = count;
  while (count < size && !(table->array[count].tag & TY_LUA_TYPE_BITS)) count++;
  return count < size ? NULL : size ? table->array : value;
}

// The value that a table itself has for a short string, or NULL.
static inline const ty_lua_value *ty_lua_field_of(const ty_lua_table *table,
                                                  const ty_lua_string *key) {
  const ty_lua_node *node = &table->nodes[key->hash & ((1U << table->log_of_nodes) - 1)];
  for (; node->key != key || node->key_tag != TY_LUA_SHORT_STRING; node += node->next)
    if (!node->next) return NULL;
  return node->tag & TY_LUA_TYPE_BITS ? (const ty_lua_value *)node : NULL;
}
