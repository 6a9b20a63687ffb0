// Deriving programs from Lua: optimizing with the user's rules, and lowering.
//
// The engine finds candidates for a rule by sketches of its `match`. For each, `match` is called
// again on the actual values, and what it builds must be what is there: so attributes and constants
// are compared as they come out for those very types.
#include "src/lower/backend.h"
#include "src/lua/core/devices.h"
#include "src/lua/core/parts.h"
#include "src/passes/rules.h"

enum { PROGRAM = 1, RULES, WITHOUT, FAILURE }; // on the stack of `optimize`
enum { MOST_ARGUMENTS = 8 };

// arity(f) gives the number of a Lua function's named parameters.
static int l_arity(lua_State *L) {
  lua_Debug about;
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_getinfo(L, ">u", &about);
  lua_pushinteger(L, about.nparams);
  return 1;
}

// sketch(program) gives the pattern of its first result.
static int l_sketch(lua_State *L) {
  const ty_op *yield = ty_lua_check_program(L, "rule")->program->body.last;
  ty_text text = {0};
  ty_status status = yield->n_in == 1 ? ty_pattern_sketch(&text, yield->in[0])
                                      : TY_INVALID("match must give one tensor");
  if (status) ty_text_free(&text);
  ty_lua_check(L, ty_prefix(status, "rule: "));
  ty_lua_push_text(L, &text);
  return 1;
}

typedef struct call {
  const ty_match *match;
  const char *function;
  ty_builder *builder;
  ty_value *result;
} call;

// Takes the call and the rule's table.
static int call_part(lua_State *L) {
  call *c = lua_touserdata(L, 1);
  if (lua_getfield(L, 2, c->function) == LUA_TNIL) {
    c->result = c->match->root->out[0];
    return 0;
  }
  int count = 0;
  for (char name[] = "x1"; count < MOST_ARGUMENTS && ty_bound(c->match, name); name[1]++, count++)
    ty_lua_hold_node(ty_lua_new_tensor(L), ty_bound(c->match, name));
  lua_call(L, count, 1);
  if (!lua_toboolean(L, -1)) return 0;
  if (strcmp(c->function, "where") != 0)
    c->result = ty_lua_operand(L, -1, c->builder, "its result");
  else if (ty_lua_test_tensor(L, -1))
    TY_REFUSE(c->builder, "where must give a boolean, not a tensor");
  else c->result = c->match->root->out[0];
  // The userdata may go once this returns.
  if (c->result && !c->result->weak) c->result = ty_lift(c->builder, c->result);
  return 0;
}

typedef struct script_rule {
  lua_State *L;
  int index; // in the list of rules
} script_rule;

// Lua's ops go where the builder's would. An error of Lua's is left on the stack, to be raised once
// the compiler has let go of all that it holds.
static ty_value *run_part(const script_rule *rule, call c, bool may_fail) {
  lua_State *L = rule->L;
  ty_lua_state *state = ty_lua_state_of(L);
  ty_lua_recording active = {*c.builder->recording, .fixed = &c.builder->origin, .owner = L,
                             .older = state->recordings};
  active.sites.program = active.recording.program;
  state->recordings = &active;
  c.builder->recording = &active.recording;
  ty_lua_push_slot(L, TY_LUA_RULE_CALL);
  lua_pushlightuserdata(L, &c);
  lua_rawgeti(L, RULES, rule->index);
  bool failed = lua_pcall(L, 2, 0, 0) != LUA_OK;
  ty_lua_unlink(state, &active);
  ty_map_free(&active.sites.known);
  ty_map_free(&active.recording.constants);
  ty_map_free(&active.recording.versions);
  if (!failed) return c.result;
  if (may_fail && !ty_lua_lacked_memory(L)) {
    lua_pop(L, 1);
    return NULL;
  }
  lua_replace(L, FAILURE);
  return ty_builder_fail(c.builder, ty_fail(TY_EXTERNAL, "it has failed"));
}

// A `match` that fails on these types does not fit them.
static ty_value *rewrite_by_script(ty_builder *b, const ty_match *m, const ty_rule *rule) {
  ty_recording *own = b->recording;
  const ty_value *built = run_part(rule->data, (call){m, "match", b}, true);
  b->recording = own;
  if (!built || built->weak || !ty_same_computation(built, m->root->out[0])) return NULL;
  ty_value *result = run_part(rule->data, (call){m, "where", b}, false);
  b->recording = own;
  if (result) result = run_part(rule->data, (call){m, "rewrite", b}, false);
  b->recording = own;
  return result;
}

static const char *string_field(lua_State *L, const char *key) {
  lua_getfield(L, -1, key);
  const char *value = luaL_checkstring(L, -1); // the table keeps it alive
  lua_pop(L, 1);
  return value;
}

// Each entry has a name, one pattern, the functions, and a program that was built at its line.
static ty_rule *read_rules(lua_State *L, size_t count) {
  ty_rule *rules = lua_newuserdatauv(L, count * (sizeof *rules + sizeof(script_rule)), 0);
  script_rule *scripts = (script_rule *)(rules + count);
  static const ty_frame nowhere = {.file = "?"};
  for (size_t i = 0; i < count; i++) {
    scripts[i] = (script_rule){L, (int)i + 1};
    lua_rawgeti(L, RULES, scripts[i].index);
    rules[i] = (ty_rule){string_field(L, "name"), string_field(L, "pattern"),
                         .rewrite = rewrite_by_script, .data = &scripts[i]};
    lua_getfield(L, -1, "anchor");
    const ty_runner *anchor = ty_lua_test_object(L, -1, TY_LUA_PROGRAM_META);
    const ty_frame *frame =
        anchor && anchor->program ? anchor->program->body.last->origin.stack : NULL;
    rules[i].frame = frame ? frame : &nowhere;
    lua_pop(L, 2);
  }
  return rules;
}

static unsigned read_without(lua_State *L) {
  unsigned without = 0;
  for (int i = 1; lua_rawgeti(L, WITHOUT, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    const char *name = ty_lua_check_name(L, -1, "optimize: each entry of without");
    ty_optimization found;
    ty_lua_check(L, ty_prefix(ty_optimization_find(name, &found), "optimize: "));
    without |= 1U << found;
  }
  return without;
}

// optimize(program, rules, without) and lower(program, backend, place) give programs with no
// structure.
static int l_optimize(lua_State *L) {
  lua_settop(L, WITHOUT);
  lua_pushlightuserdata(L, L);
  ty_program *program = ty_lua_check_program(L, "optimize")->program;
  luaL_checktype(L, RULES, LUA_TTABLE);
  luaL_checktype(L, WITHOUT, LUA_TTABLE);
  ty_recipe recipe = {
      .n_rules = lua_rawlen(L, RULES), .without = read_without(L), .keeps_names = true};
  recipe.rules = read_rules(L, recipe.n_rules);
  ty_runner *result = ty_lua_new_program(L);
  ty_status status = ty_optimize_and_fuse(ty_lua_context(L), program, &recipe, &result->program);
  if (lua_touserdata(L, FAILURE) != L) {
    ty_error_free(status);
    lua_settop(L, FAILURE);
    return lua_error(L);
  }
  ty_lua_check(L, status);
  return 1;
}

static int l_lower(lua_State *L) {
  ty_program *program = ty_lua_check_program(L, "lower")->program;
  const char *backend = luaL_checkstring(L, 2);
  ty_lua_check(L, ty_prefix(ty_backend_check(backend), "lower: "));
  ty_recipe recipe = {
      .without = program->without, .keeps_names = true, .has_place = !lua_isnoneornil(L, 3)};
  if (recipe.has_place)
    recipe.place = ty_lua_check_place(L, ty_lua_check_name(L, 3, "lower: place"), "lower");
  ty_lua_check(L, ty_lower(ty_lua_context(L), program, &recipe, ty_backend_name(backend),
                           &ty_lua_new_program(L)->program));
  return 1;
}

// widen(program) gives one with no structure, in which no op computes in f16 or bf16.
static int l_widen(lua_State *L) {
  ty_program *program = ty_lua_check_program(L, "widen")->program;
  ty_runner *result = ty_lua_new_program(L);
  ty_lua_check(L, ty_program_clone(program, &result->program));
  ty_lua_check(L, ty_run_pass(ty_widen_halves, ty_lua_context(L), &result->program->body));
  return 1;
}

void ty_lua_open_compile(lua_State *L) {
  static const luaL_Reg functions[] = {{"arity", l_arity},       {"sketch", l_sketch},
                                       {"optimize", l_optimize}, {"lower", l_lower},
                                       {"widen", l_widen},       {0}};
  ty_lua_add_functions(L, functions);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, call_part, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_RULE_CALL);
}
