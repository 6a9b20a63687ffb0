// The userdata of readers, from which tycho/batches.lua makes its iterators.
#include "src/lua/core/parts.h"
#include "src/lua/tensor/ids.h"
#include "src/ops/reader.h"
#include "src/ops/table.h"

#define META "tycho.reader " TY_VERSION

static ty_reader *check_reader(lua_State *L) {
  ty_reader **reader = luaL_checkudata(L, 1, META);
  if (!*reader) ty_lua_raise(L, ty_lua_finalized("iterator"));
  return *reader;
}

// A kernel may close the Lua state in mid-run, and the library is unloaded soon after.
static int release(lua_State *L) {
  ty_reader **reader = luaL_checkudata(L, 1, META);
  if (!*reader) return 0;
  ty_gathering_wait((*reader)->ahead);
  ty_hosted_release(&(*reader)->hosted);
  *reader = NULL;
  return 0;
}

// From the tensor on top of the stack.
static ty_status hold_column(lua_State *L, ty_column *column) {
  ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  const ty_tensor *data;
  if (!x) return ty_lua_mismatch(L, -1, "the data", "a tensor");
  TY_TRY(ty_lua_readable(L, x, &data));
  if (!data->buffer) TY_TRY(ty_lua_give_buffer(L, -1, x));
  column->tensor.type = data->type;
  column->lineage = ty_lineage_retain(x->value.from.lineage);
  if (x->variable) {
    column->variable = x->variable;
    column->variable->references++;
  } else {
    column->tensor = ty_tensor_share(data);
  }
  return TY_OK;
}

// reader(columns, rows, size, count, shuffles), with numbers that the caller has checked.
static int l_reader(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  ty_reader **made = lua_newuserdatauv(L, sizeof(ty_reader *), 1);
  *made = NULL;
  lua_pushvalue(L, 1); // the columns, for their marks
  lua_setiuservalue(L, -2, 1);
  luaL_setmetatable(L, META);
  ty_reader *reader = *made = ty_reader_new((int)lua_rawlen(L, 1));
  if (!reader) ty_lua_raise(L, ty_out_of_memory());
  reader->rows = luaL_checkinteger(L, 2);
  reader->size = luaL_checkinteger(L, 3);
  reader->count = luaL_checkinteger(L, 4);
  reader->shuffles = lua_toboolean(L, 5);
  for (int i = 0; i < reader->n_columns; i++) {
    lua_rawgeti(L, 1, i + 1);
    ty_lua_check(L, ty_prefix(hold_column(L, &reader->columns[i]), "batches: "));
    lua_pop(L, 1);
  }
  return 1;
}

// shard(reader, shard, shards, count), before the first read.
static int l_shard(lua_State *L) {
  ty_reader *reader = check_reader(L);
  reader->shard = luaL_checkinteger(L, 2);
  reader->shards = luaL_checkinteger(L, 3);
  reader->count = luaL_checkinteger(L, 4);
  return 0;
}

static ty_value *build_read(ty_builder *b, const ty_args *args) {
  return ty_read_batch(b, TY_ATTR(args, read, batches).pointer);
}

// One call of the builder, so that ty.jit can take it as a statement.
static const ty_op_def read_call = {.name = "read",
                                    .params = {PARAM("batches", HOSTED)},
                                    .traits = TY_PRIVATE | TY_GIVES_LIST,
                                    .build = build_read,
                                    .n_attrs = 1};

// read(reader) gives a list, with the next batch of each column.
static int l_read(lua_State *L) {
  ty_reader *reader = check_reader(L);
  lua_settop(L, 1);
  lua_getiuservalue(L, 1, 1);
  ty_builder b;
  ty_lua_begin(L, &b);
  b.origin.call = "read";
  ty_apply(&b, &(ty_args){&read_call, NULL, 0, &(ty_attr){.pointer = reader}});
  ty_lua_finish_several(L, &b, true, "read");
  ty_lua_copy_ids_of_list(L, 2);
  return 1;
}

// rewind(reader, unless_resumed)
static int l_rewind(lua_State *L) {
  ty_reader *reader = check_reader(L);
  if (!reader->is_resumed || !lua_toboolean(L, 2)) reader->at.done = 0;
  reader->is_resumed = false;
  return 0;
}

// reader_order(reader) gives the rows of this pass, from 0, if it has begun and is shuffled.
static int l_reader_order(lua_State *L) {
  const ty_reader *reader = check_reader(L);
  if (!reader->shuffles || !reader->at.done) return 0;
  ty_lua_tensor *order = ty_lua_new_tensor(L);
  order->value.tensor = ty_tensor_share(&reader->at.order);
  return 1;
}

// move_reader(reader, done, order, is_resumed) takes what the caller has checked. The order may be
// nil.
static int l_move_reader(lua_State *L) {
  ty_reader *reader = check_reader(L);
  int64_t done = luaL_checkinteger(L, 2);
  const ty_lua_tensor *given = ty_lua_test_tensor(L, 3);
  const ty_tensor *data;
  ty_tensor order = {0};
  if (given) {
    ty_lua_check(L, ty_lua_readable(L, given, &data));
    ty_lua_check(L, ty_move(&ty_lua_context(L)->runtime, data, TY_CPU, &order));
  }
  ty_tensor_release(&reader->at.order);
  reader->at = (ty_position){done, order};
  reader->is_resumed = lua_toboolean(L, 4);
  return 0;
}

// reader_counts(reader) gives the batches done in this pass, and those ever prefetched.
static int l_reader_counts(lua_State *L) {
  const ty_reader *reader = check_reader(L);
  lua_pushinteger(L, reader->at.done);
  lua_pushinteger(L, reader->prefetched);
  return 2;
}

// Lua keeps the iterator of a `for` in a hidden local, before its state and its last value.
static void append_loops_of_frame(lua_State *L, const lua_Debug *level) {
  enum { ITERATOR = 1, LIST };
  const char *name;
  for (int slot = 1; (name = lua_getlocal(L, level, slot)); slot++, lua_settop(L, LIST)) {
    if (name[0] != '(' || !lua_rawequal(L, -1, ITERATOR) || !lua_getlocal(L, level, slot + 1) ||
        !lua_isnil(L, -1) || !lua_getlocal(L, level, slot + 2) || lua_isnil(L, -1))
      continue;
    lua_rawseti(L, LIST, (lua_Integer)lua_rawlen(L, LIST) + 1);
  }
}

// loops_over(iterator) lists the last value of each `for` over it that this coroutine is in, from
// the outermost.
static int l_loops_over(lua_State *L) {
  lua_Debug level;
  int depth = 1;
  lua_settop(L, 1);
  lua_newtable(L);
  while (depth < TY_LUA_DEEPEST_SITE && lua_getstack(L, depth, &level)) depth++;
  while (--depth)
    if (lua_getstack(L, depth, &level)) append_loops_of_frame(L, &level);
  return 1;
}

void ty_lua_open_batches(lua_State *L) {
  static const luaL_Reg functions[] = {{"reader", l_reader},
                                       {"read", l_read},
                                       {"shard", l_shard},
                                       {"rewind", l_rewind},
                                       {"reader_order", l_reader_order},
                                       {"move_reader", l_move_reader},
                                       {"loops_over", l_loops_over},
                                       {"reader_counts", l_reader_counts},
                                       {0}};
  ty_lua_add_functions(L, functions);
  luaL_newmetatable(L, META);
  ty_lua_add_functions(L, (luaL_Reg[]){{"__gc", release}, {0}});
  lua_pop(L, 1);
}
