// Opening the module `tycho.core`, and the state that a Lua state keeps for it.
#include "src/jit/compositions.h"
#include "src/lua/core/devices.h"
#include "src/lua/core/parts.h"
#include "src/lua/host/host.h"
#include "src/tensor/tensor.h"

#define REGISTRY_KEY "tycho " TY_VERSION

enum { STEP_BYTES = 256 << 10, FIRST_COLLECTION_BYTES = 16 << 20 };

void ty_lua_add_functions(lua_State *L, const luaL_Reg *functions) {
  lua_pushvalue(L, lua_upvalueindex(1));
  luaL_setfuncs(L, functions, 1);
}

void ty_lua_new_meta(lua_State *L, int slot, const char *name, const luaL_Reg *functions) {
  lua_newtable(L);
  ty_lua_add_functions(L, functions);
  ty_lua_set_string(L, "__name", name);
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, lua_upvalueindex(1), slot);
}

void ty_lua_new_weak_table(lua_State *L, const char *mode) {
  lua_newtable(L);
  lua_newtable(L);
  ty_lua_set_string(L, "__mode", mode);
  lua_setmetatable(L, -2);
}

void *ty_lua_new_object(lua_State *L, size_t size, int meta_slot, int user_values) {
  void *object = memset(lua_newuserdatauv(L, size, user_values), 0, size);
  ty_lua_push_slot(L, meta_slot);
  lua_setmetatable(L, -2);
  return object;
}

void *ty_lua_test_object(lua_State *L, int index, int meta_slot) {
  if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
  ty_lua_push_slot(L, meta_slot);
  bool matches = lua_rawequal(L, -1, -2);
  lua_pop(L, 2);
  return matches ? lua_touserdata(L, index) : NULL;
}

void *ty_lua_new_handle(lua_State *L, const char *name, const luaL_Reg *methods) {
  void **handle = (void **)lua_newuserdatauv(L, sizeof *handle, 0);
  *handle = NULL;
  luaL_newmetatable(L, name);
  // Each time, since the functions belong to one opening of the library.
  ty_lua_add_functions(L, methods);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return (void *)handle;
}

ty_context *ty_lua_context(lua_State *L) {
  ty_context *context = &ty_lua_state_of(L)->context;
  if (!context->runtime.heap) luaL_error(L, "tycho has been closed with its Lua state");
  return context;
}

// Under a host's cap, garbage may take half of the room that the last collection left.
static size_t collection_due(const ty_lua_state *state) {
  size_t kept = state->bytes_at_collection, limit = ty_heap_limit(state->context.runtime.heap);
  return TY_MIN(TY_MAX(2 * kept, FIRST_COLLECTION_BYTES), kept / 2 + limit / 2);
}

// Steps keep young garbage short-lived, so that its buffers are reused while they are hot. Steps
// alone never reach tensors that lived long enough to grow old, hence the full collections.
void ty_lua_account(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  size_t live = ty_heap_live(state->context.runtime.heap);
  state->bytes_at_step = TY_MIN(state->bytes_at_step, live);
  state->bytes_at_collection = TY_MIN(state->bytes_at_collection, live);
  size_t step = TY_MIN(STEP_BYTES, ty_heap_limit(state->context.runtime.heap) / 16);
  if (live - state->bytes_at_step < step || lua_gc(L, LUA_GCISRUNNING) != 1) return;
  lua_gc(L, LUA_GCSTEP, (int)TY_MIN((live - state->bytes_at_step) >> 10, 1 << 20));
  state->bytes_at_step = live = ty_heap_live(state->context.runtime.heap);
  if (live < collection_due(state)) return;
  lua_gc(L, LUA_GCCOLLECT);
  state->bytes_at_step = state->bytes_at_collection = ty_heap_live(state->context.runtime.heap);
}

static int push_string(lua_State *L) {
  const ty_text *text = lua_touserdata(L, 1);
  lua_pushlstring(L, ty_text_string(text), text->length);
  return 1;
}

void ty_lua_push_text(lua_State *L, ty_text *text) {
  lua_pushcfunction(L, push_string);
  lua_pushlightuserdata(L, text);
  bool pushed = lua_pcall(L, 1, 1, 0) == LUA_OK, complete = !text->failed;
  ty_text_free(text);
  if (!pushed) lua_error(L);
  if (!complete) ty_lua_no_memory(L);
}

static int close_state(lua_State *L) {
  ty_lua_state *state = lua_touserdata(L, 1);
  ty_lua_end_calls(L, state);
  ty_api_detach(state->api);
  state->api = NULL;
  ty_compositions_free(state->compositions);
  state->compositions = NULL;
  ty_context_close(&state->context);
  ty_error_free(state->raising);
  ty_free(state->own_prefix);
  ty_map_free(&state->known_lines);
  ty_program_release(state->lines);
  state->lines = NULL;
  state->raising = NULL;
  state->own_prefix = NULL;
  return 0;
}

static int open_parts(lua_State *L) {
  lua_newtable(L);
  ty_lua_open_config(L);
  ty_lua_open_errors(L);
  ty_lua_open_stack(L);
  ty_lua_open_tensor(L);
  ty_lua_open_data(L);
  ty_lua_open_calls(L);
  ty_lua_open_small(L); // after all additions to the metatable of tensors
  ty_lua_open_recording(L);
  ty_lua_open_program(L);
  ty_lua_open_compile(L);
  ty_lua_open_gradients(L);
  ty_lua_open_adam(L);
  ty_lua_open_lineage(L);
  ty_lua_open_trees(L);
  ty_lua_open_closures(L);
  ty_lua_open_include(L);
  ty_lua_open_habits(L);
  ty_lua_open_jit(L);
  ty_lua_open_op(L);
  ty_lua_open_control(L);
  ty_lua_open_system(L);
  ty_lua_open_permissions(L);
  ty_lua_open_editor(L);
  ty_lua_open_interrupt(L);
  ty_lua_open_entries(L);
  ty_lua_open_profile(L);
  ty_lua_open_snapshot(L);
  ty_lua_open_ir_text(L);
  ty_lua_open_hosted(L);
  ty_lua_open_batches(L);
  ty_lua_open_plugin(L);
  ty_lua_open_dist(L);
  ty_lua_open_files(L);
  ty_lua_open_onnx(L);
  ty_lua_open_engines(L);
  ty_lua_open_tokenizer(L);
  ty_lua_open_ids(L);
  ty_lua_open_hub(L);
  ty_lua_open_host(L);

  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_MODULE);
  return 0;
}

// Opens just enough to raise what `raising` holds as any other error, at the line of the `require`.
static int refuse_opening(lua_State *L) {
  lua_newtable(L);
  ty_lua_open_errors(L);
  ty_lua_open_stack(L);
  lua_Debug level;
  for (int at = 1; lua_getstack(L, at, &level) && lua_getinfo(L, "S", &level); at++)
    if (level.source[0] == '@' && strstr(level.source, "tycho/init.lua"))
      ty_lua_claim(L, level.source);
  ty_lua_state *state = ty_lua_state_of(L);
  ty_status status = state->raising;
  state->raising = NULL;
  ty_lua_raise(L, status);
}

// It is called with a list of one float, and has a userdata with one user value as its upvalue.
static int check_internals(lua_State *L) {
  lua_Debug own;
  int64_t length;
  void *memory = lua_newuserdatauv(L, 1, 0);
  bool fits = lua_getstack(L, 0, &own) && (void *)own.i_ci == ty_lua_running(L) &&
              ty_lua_count_arguments(L) == 2 && ty_lua_value_at(L, 2)->tag == TY_LUA_USERDATA &&
              &((ty_lua_userdata *)ty_lua_value_at(L, 2)->object)->next_gray == memory &&
              ty_lua_first_upvalue(L, 1) == lua_touserdata(L, lua_upvalueindex(1));
  const ty_lua_value *list = fits ? ty_lua_list_of(ty_lua_value_at(L, 1), &length) : NULL;
  fits = list && length == 1 && list->tag == TY_LUA_FLOAT && list->number == 1;
  lua_pushliteral(L, "key");
  lua_pushboolean(L, true);
  lua_setfield(L, 1, "key");
  const ty_lua_value *field =
      fits ? ty_lua_field_of(ty_lua_value_at(L, 1)->object, ty_lua_value_at(L, -1)->object) : NULL;
  if (field && field->tag == TY_LUA_TRUE) return 0;
  return luaL_error(L, "tycho needs a Lua 5.4 whose structures have not been changed");
}

static void push_new_state(lua_State *L) {
  lua_newuserdatauv(L, 1, 1);
  lua_pushcclosure(L, check_internals, 1);
  lua_createtable(L, 1, 0);
  lua_pushnumber(L, 1);
  lua_rawseti(L, -2, 1);
  lua_call(L, 1, 0);
  ty_lua_state *state = memset(lua_newuserdatauv(L, sizeof *state, TY_LUA_SLOTS), 0, sizeof *state);
  lua_newtable(L);
  lua_pushcfunction(L, close_state);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
  state->raising = ty_context_open(&state->context);
  if (state->raising && state->raising->kind == TY_RESOURCE_EXHAUSTED) ty_lua_no_memory(L);
  lua_pushvalue(L, -1);
  lua_pushcclosure(L, state->raising ? refuse_opening : open_parts, 1);
  lua_call(L, 0, 0);
}

ty_lua_state *ty_lua_push_state(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
  return lua_touserdata(L, -1);
}

// A second opening finds the state of the first, so that old tensors stay valid.
int luaopen_tycho_core(lua_State *L) {
  luaL_checkversion(L);
  if (!ty_lua_push_state(L)) {
    push_new_state(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
  }
  lua_getiuservalue(L, -1, TY_LUA_MODULE);
  return 1;
}
