// Programs as data: their text, parsing it, cloning, and Graphviz.
#include "src/build/initial.h"
#include "src/formats/program_text.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

// The parser's callbacks may not raise, so variables are looked up in a map of these.
typedef struct bound {
  const char *name;
  ty_variable *variable;
} bound;

static bool is_named(const void *entry, const void *name) {
  return strcmp(((const bound *)entry)->name, name) == 0;
}

static ty_variable *find_variable(void *user, const char *name) {
  const bound *found =
      ty_map_find(((ty_parse_host *)user)->user, ty_hash_string(0, name), is_named, name);
  return found ? found->variable : NULL;
}

// Leaves a userdata on the stack, which holds the list.
static size_t list_variables(lua_State *L, int table, bound **list) {
  size_t count = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) count++;
  bound *next = *list = lua_newuserdatauv(L, count * sizeof *next, 0);
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    if (next == *list + count) continue; // a finalizer has added to the table
    const char *name = ty_lua_check_name(L, -2, "parse: each key of variables");
    const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
    if (!x || !x->variable)
      ty_lua_raise(L, ty_prefix(ty_lua_mismatch(L, -1, "it", "a variable"),
                                "parse: variables['%s']: ", name));
    *next++ = (bound){name, x->variable};
  }
  return next - *list;
}

// parse(text, name, variables) gives a program without a structure, and the first and the last
// position of the content of the `results` section, if there is one.
static int l_parse(lua_State *L) {
  size_t length;
  const char *text = luaL_checklstring(L, 1, &length);
  const char *name = ty_lua_check_name(L, 2, "parse: name");
  luaL_checktype(L, 3, LUA_TTABLE);
  ty_map by_name = {0};
  ty_parse_host host = {ty_lua_context(L), &by_name};
  bound *list;
  ty_runner *runner = ty_lua_new_program(L);
  size_t count = list_variables(L, 3, &list);
  ty_status status = TY_OK;
  for (size_t i = 0; i < count && !status; i++)
    if (!ty_map_add(&by_name, ty_hash_string(0, list[i].name), &list[i]))
      status = ty_out_of_memory();
  ty_parse_options options = ty_parse_options_of(&host, name);
  options.find_variable = find_variable;
  ty_parsed parsed = {0};
  if (!status) status = ty_program_parse(text, length, &options, &parsed);
  ty_map_free(&by_name);
  runner->program = parsed.program;
  ty_lua_check(L, ty_blame(status, "parse"));
  lua_pop(L, 1);
  ty_lua_account(L);
  if (!parsed.results) return 1;
  lua_pushinteger(L, parsed.results - text + 1);
  lua_pushinteger(L, parsed.results - text + (lua_Integer)parsed.results_length);
  return 3;
}

// refuse_text(text, name, position, message) raises an error at that position in the text.
static int l_refuse_text(lua_State *L) {
  size_t length;
  const char *text = luaL_checklstring(L, 1, &length), *name = luaL_checkstring(L, 2);
  size_t offset = (size_t)luaL_checkinteger(L, 3) - 1;
  const char *message = luaL_checkstring(L, 4);
  ty_status error = ty_error_in_text(TY_INVALID("%s", message), name, text, length,
                                     text + TY_MIN(offset, length));
  ty_lua_raise(L, ty_blame(error, "parse"));
}

// write_text(program, results) takes the content of the `results` section, or nil.
static int l_write_text(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "tostring")->program;
  ty_write_options options = {.random = ty_lua_context(L)->random,
                              .results = luaL_optstring(L, 2, NULL)};
  ty_lua_check(L, ty_blame(ty_draw_all(ty_lua_context(L), program), "tostring"));
  ty_text text = {0};
  ty_program_write_whole(&text, program, &options);
  ty_lua_push_text(L, &text);
  return 1;
}

static int l_is_program(lua_State *L) {
  lua_pushboolean(L, ty_lua_test_object(L, 1, TY_LUA_PROGRAM_META) != NULL);
  return 1;
}

static int l_primitives(lua_State *L) {
  ty_text text = {0};
  ty_primitives_write(&text);
  ty_lua_push_text(L, &text);
  return 1;
}

static int l_dot(lua_State *L) {
  ty_text text = {0};
  ty_program_write_dot(&text, ty_lua_check_program(L, "dot")->program);
  ty_lua_push_text(L, &text);
  return 1;
}

static ty_value *counterpart(const ty_program *copy, const ty_value *value) {
  if (value->def) return ty_program_op(copy, value->def->id)->out[value->index];
  const ty_op *owner = value->block->owner;
  int block = 0;
  while (owner->blocks[block] != value->block) block++;
  return ty_program_op(copy, owner->id)->blocks[block]->args[value->index];
}

// The __index of a clone's map. Ids are kept, so it needs to store nothing but the two programs.
static int look_up(lua_State *L) {
  enum { ORIGINAL = 2, COPY };
  const ty_runner *original = lua_touserdata(L, lua_upvalueindex(ORIGINAL));
  const ty_program *copy = ((ty_runner *)lua_touserdata(L, lua_upvalueindex(COPY)))->program;
  const int64_t *id = ty_lua_test_object(L, 2, TY_LUA_OP_META);
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 2);
  if (!original->program || !copy) ty_lua_raise(L, ty_lua_finalized("program"));
  if (id && lua_getiuservalue(L, 2, 1) && lua_touserdata(L, -1) == original)
    ty_lua_push_op(L, lua_upvalueindex(COPY), ty_program_op(copy, *id));
  else if (x && x->node && x->program == original->program && x->node->block)
    ty_lua_hold_node(ty_lua_new_tensor(L), counterpart(copy, x->node));
  else lua_pushnil(L);
  return 1;
}

static int l_clone(lua_State *L) {
  lua_settop(L, 1);
  ty_runner *runner = ty_lua_check_program(L, "clone"), *copy = ty_lua_new_program(L);
  ty_lua_check(L, ty_program_duplicate(runner->program, &copy->program));
  lua_getiuservalue(L, 1, TY_LUA_PROGRAM_STRUCTURE);
  lua_setiuservalue(L, 2, TY_LUA_PROGRAM_STRUCTURE);
  lua_newtable(L);
  lua_newtable(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 1);
  lua_pushvalue(L, 2);
  lua_pushcclosure(L, look_up, 3);
  lua_setfield(L, -2, "__index");
  lua_setmetatable(L, -2);
  return 2;
}

void ty_lua_open_ir_text(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"parse", l_parse},           {"refuse_text", l_refuse_text}, {"write_text", l_write_text},

      {"is_program", l_is_program}, {"primitives", l_primitives},   {0}};
  ty_lua_add_functions(L, functions);
  lua_getfield(L, -1, "program_methods");
  ty_lua_add_functions(L, (luaL_Reg[]){{"clone", l_clone}, {"dot", l_dot}, {0}});
  lua_pop(L, 1);
  ty_lua_push_slot(L, TY_LUA_PROGRAM_META);
  lua_setfield(L, -2, "program_meta");
}
