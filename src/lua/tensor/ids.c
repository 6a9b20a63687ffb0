#include "src/lua/tensor/ids.h"

#include "src/lua/core/parts.h"

// The mark of a variable lasts as long as its value.
static uint64_t mark_for(const ty_lua_tensor *x) {
  return x->variable ? x->variable->version + 1 : 1;
}

static bool holds_ids(const ty_lua_tensor *x) {
  return x && x->ids_mark && x->ids_mark == mark_for(x);
}

static void mark(ty_lua_tensor *x) {
  if (x && ty_lua_type(x)->dtype != TY_BOOL) x->ids_mark = mark_for(x);
}

void ty_lua_copy_ids(ty_lua_tensor *x, const ty_lua_tensor *source) {
  if (holds_ids(source)) mark(x);
}

static ty_lua_tensor *entry_of(lua_State *L, int list, size_t position) {
  lua_rawgeti(L, list, (lua_Integer)position);
  ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  lua_pop(L, 1);
  return x;
}

void ty_lua_copy_ids_of_list(lua_State *L, int sources) {
  for (size_t i = lua_rawlen(L, -1); i; i--)
    ty_lua_copy_ids(entry_of(L, -1, i), entry_of(L, sources, i));
}

// A tensor, or any in a list.
static bool has_ids_at(lua_State *L, int index) {
  if (!lua_istable(L, index)) return holds_ids(ty_lua_test_tensor(L, index));
  for (size_t i = lua_rawlen(L, index); i; i--)
    if (holds_ids(entry_of(L, index, i))) return true;
  return false;
}

void ty_lua_carry_ids(lua_State *L, const ty_op_def *def, int count) {
  bool found = false;
  if (!def->copies) return;
  for (int i = 0, operand = 0; i < count && def->params[i].name && !found; i++) {
    if (!ty_is_operand(&def->params[i])) continue;
    found = has_ids_at(L, i + 1) && ty_has_operand(def->copies, operand);
    operand++;
  }
  if (!found) return;
  mark(ty_lua_test_tensor(L, -1));
  for (size_t i = lua_istable(L, -1) ? lua_rawlen(L, -1) : 0; i; i--) mark(entry_of(L, -1, i));
}

// The importer gives such a model's ops the role "graph", or one like "Gather node". Unlike a flag
// of the program, that is still there once the model is part of another program, or has been saved.
static bool is_unsupported(const ty_op *op) {
  for (const ty_origin *origin = &op->origin; origin; origin = origin->next) {
    const char *role = origin->stack && origin->stack->role ? origin->stack->role : "";
    const char *blank = strrchr(role, ' ');
    if (strcmp(blank ? blank : role, blank ? " node" : "graph") != 0) return false;
  }
  return true;
}

// The values of a program that fed ids reach.
typedef struct search {
  ty_map reached;
  TY_VEC(const ty_value *) pending;
} search;

static bool reach(search *walk, const ty_value *value) {
  if (ty_type_of(value)->dtype == TY_BOOL || ty_map_get(&walk->reached, ty_key(value))) return true;
  return ty_map_set(&walk->reached, ty_key(value), walk) && TY_VEC_PUSH(&walk->pending, value);
}

static ty_status refuse(const char *name, const ty_op *op) {
  return ty_hint(TY_INVALID("'%s' is fed a tokenizer's ids that count from 1, but those of the "
                            "ONNX model %s count from 0",
                            name, op->origin.stack->file),
                 "encode with { base = 0 }");
}

// The first iteration of a loop gets what the loop is given.
static bool pass_on(search *walk, const ty_op *op, int operand) {
  if (ty_op_is(op, TY_OP_while))
    return reach(walk, op->blocks[0]->args[operand]) && reach(walk, op->blocks[1]->args[operand]);
  return !op->n_out || !ty_has_operand(op->def->copies, operand) || reach(walk, op->out[0]);
}

static ty_status follow(search *walk, const ty_program *program, const char *name) {
  const ty_value *value = ty_program_value(program, name);
  if (value && !reach(walk, value)) return ty_out_of_memory();
  while (walk->pending.count) {
    value = TY_VEC_POP(&walk->pending);
    for (const ty_use *use = value->uses; use; use = use->next) {
      if (is_unsupported(use->op)) return refuse(name, use->op);
      if (!pass_on(walk, use->op, ty_use_index(use))) return ty_out_of_memory();
    }
  }
  return TY_OK;
}

enum { FEED = 2, FETCH, REACHED };

// Nothing here raises, since the list is already large enough.
static ty_status follow_feed(lua_State *L, search *walk, const ty_program *program, int count) {
  for (lua_pushnil(L); lua_next(L, FEED); lua_pop(L, 1))
    if (lua_type(L, -2) == LUA_TSTRING && holds_ids(ty_lua_test_tensor(L, -1)))
      TY_TRY(follow(walk, program, lua_tostring(L, -2)));
  for (int i = 0; i < count; i++, lua_settop(L, REACHED)) {
    const ty_value *result = NULL;
    if (!lua_istable(L, FETCH)) result = program->body.last->in[i];
    else if (lua_rawgeti(L, FETCH, i + 1) == LUA_TSTRING)
      result = ty_program_value(program, lua_tostring(L, -1));
    lua_pushboolean(L, result && ty_map_get(&walk->reached, ty_key(result)));
    lua_rawseti(L, REACHED, i + 1);
  }
  return TY_OK;
}

static bool feeds_ids(lua_State *L) {
  for (lua_pushnil(L); lua_next(L, FEED); lua_pop(L, 1))
    if (holds_ids(ty_lua_test_tensor(L, -1))) return true;
  return false;
}

// follow_ids(program, feed, fetch) refuses ids that would reach an ONNX model as they are. If any
// are fed, it gives a list that says of each result whether it holds them.
static int l_follow_ids(lua_State *L) {
  lua_settop(L, FETCH);
  if (!ty_lua_state_of(L)->has_marked_ids || !lua_istable(L, FEED) || !feeds_ids(L)) return 0;
  lua_settop(L, FETCH);
  const ty_program *program = ty_program_root(ty_lua_check_program(L, "run")->program);
  int count = lua_istable(L, FETCH) ? (int)lua_rawlen(L, FETCH) : program->body.last->n_in;
  lua_createtable(L, count, 0);
  search walk = {0};
  ty_status status = follow_feed(L, &walk, program, count);
  ty_map_free(&walk.reached);
  TY_VEC_FREE(&walk.pending);
  ty_lua_check(L, status);
  return 1;
}

// mark_ids(x) gives `x`, marked. It may be the result of a run that is still to come.
static int l_mark_ids(lua_State *L) {
  ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  if (x) x->ids_mark = mark_for(x);
  ty_lua_state_of(L)->has_marked_ids = true;
  lua_settop(L, 1);
  return 1;
}

void ty_lua_open_ids(lua_State *L) {
  ty_lua_add_functions(L,
                       (luaL_Reg[]){{"mark_ids", l_mark_ids}, {"follow_ids", l_follow_ids}, {0}});
}
