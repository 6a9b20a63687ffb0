// Where tensors came from, and what ty.gradients asks about those that it does not reach.
#include "src/grad/activity.h"
#include "src/lua/core/frames.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"

typedef struct line_request {
  lua_Debug *level;
  const ty_frame *line;
} line_request;

static int keep_line(lua_State *L) {
  line_request *request = lua_touserdata(L, 1);
  const lua_Debug *level = request->level;
  bool is_named = level->source[0] == '@' || level->source[0] == '=';
  ty_lua_find_line(L, request->level);
  ty_lua_push_source_line(L, request->level);
  request->line = ty_keep_line(ty_lua_state_of(L)->lines,
                               &(ty_frame){.file = is_named ? level->source + 1 : level->short_src,
                                           .source = lua_tostring(L, -1),
                                           .line = TY_MAX(level->currentline, 0)});
  return 0;
}

static bool find_user_level(lua_State *L, const char *own_prefix, lua_Debug *level) {
  size_t length = own_prefix ? strlen(own_prefix) : 0;
  for (int at = 1; at <= TY_LUA_DEEPEST_SITE && lua_getstack(L, at, level); at++) {
    lua_getinfo(L, "S", level);
    if (level->what[0] != 'C' && !(length && strncmp(level->source, own_prefix, length) == 0))
      return lua_getinfo(L, "l", level);
  }
  return false;
}

const ty_frame *ty_lua_user_line(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  lua_Debug level;
  if (!find_user_level(L, state->own_prefix, &level)) return NULL;
  uint64_t digest = ty_lua_digest_of_line(&level);
  line_request request = {&level, ty_map_get(&state->known_lines, digest)};
  if (request.line || !lua_checkstack(L, 2)) return request.line;
  ty_lua_push_slot(L, TY_LUA_KEEP_LINE);
  lua_pushlightuserdata(L, &request);
  if (lua_pcall(L, 1, 0, 0) != LUA_OK) lua_pop(L, 1);
  if (request.line) (void)ty_map_set(&state->known_lines, digest, (void *)request.line);
  return request.line;
}

ty_status ty_lua_provenance(lua_State *L, const ty_lua_tensor *x, ty_provenance *from) {
  *from = x->variable ? x->variable->from : x->value.from;
  if (!x->variable || !x->variable->is_parameter) return TY_OK;
  return ty_variable_use(x->variable, ty_lua_user_line(L), &from->lineage);
}

static ty_lua_trace *active_call(lua_State *L) {
  const ty_lua_recording *active = ty_lua_state_of(L)->recordings ? ty_lua_recording_now(L) : NULL;
  return active ? active->call : NULL;
}

ty_status ty_lua_note_exit(lua_State *L, ty_cut_kind kind, ty_lua_tensor *x, ty_lineage *lineage,
                           uint64_t *serial) {
  ty_lua_trace *call = active_call(L);
  if (!call || (x && !ty_is_float(ty_lua_type(x)->dtype))) return TY_OK;
  if (!*serial) *serial = ++call->state->calls;
  ty_cut cut = {kind, ty_lua_user_line(L)};
  ty_provenance from = {lineage};
  if (x) TY_TRY(ty_lua_provenance(L, x, &from));
  bool is_known = x && (x->call ? x->call == call->serial : !x->variable);
  TY_TRY(ty_trace_note_read(&call->trace, *serial, cut, is_known ? &x->value : NULL, from));
  return TY_OK;
}

uint64_t ty_lua_last_read(lua_State *L) {
  const ty_lua_trace *call = active_call(L);
  return call ? call->trace.last_read : 0;
}

// The value in the IR that the tensor at `index` is, or NULL.
static ty_value *value_at(lua_State *L, int index) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, index);
  const ty_lua_trace *call = active_call(L);
  if (!x || x->variable || !call) return x ? x->node : NULL;
  return x->call && x->call != call->serial ? NULL : ty_trace_find(&call->trace, &x->value);
}

static void set_cut(lua_State *L, ty_cut cut) {
  static const char *const kinds[] = {
      [TY_CUT_BY_ASSIGN] = "assign", [TY_CUT_BY_READ] = "read", [TY_CUT_BY_RUN] = "run",
      [TY_CUT_OUTSIDE] = "outside",  [TY_CUT_AT_ROOT] = "root", [TY_CUT_BY_KERNEL] = "kernel"};
  ty_lua_set_string(L, "kind", kinds[cut.kind]);
  if (!cut.line) return;
  ty_lua_set_string(L, "file", cut.line->file);
  ty_lua_set_string(L, "source", cut.line->source);
  ty_lua_set_integer(L, "line", cut.line->line);
}

static int free_search(lua_State *L) {
  ty_cut_search **search = luaL_checkudata(L, 1, "tycho.search " TY_VERSION);
  if (*search) ty_cut_search_free(*search);
  ty_free(*search);
  *search = NULL;
  return 0;
}

// Pushes a userdata that holds it.
static ty_cut_search *push_search(lua_State *L, ty_value *y, bool is_root_cut) {
  static const luaL_Reg methods[] = {{"__gc", free_search}, {"__close", free_search}, {0}};
  ty_cut_search **search = ty_lua_new_handle(L, "tycho.search " TY_VERSION, methods);
  lua_toclose(L, -1);
  *search = ty_alloc_zeroed(1, sizeof **search);
  if (!*search) ty_lua_raise(L, ty_out_of_memory());
  ty_lua_trace *call = active_call(L);
  if (call) ty_trace_prepare_search(&call->trace, *search);
  (*search)->is_root_cut = is_root_cut;
  ty_lua_check(L, ty_search_cuts(*search, y));
  return *search;
}

// find_cuts(y, list, is_root_cut) lists the cuts on the paths from those tensors to y, each as {
// kind, file, line, source, position }. Then come the custom ops that y depends on, which have `op`
// instead of a position. With the flag, a path without a cut has the kind "root", and the values of
// blocks are left out.
static int l_find_cuts(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  ty_value *y = value_at(L, 1);
  if (!y) {
    lua_newtable(L);
    return 1;
  }
  const ty_cut_search *search = push_search(L, y, lua_toboolean(L, 3));
  lua_newtable(L);
  for (int i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++) {
    const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
    const ty_value *value = value_at(L, -1);
    ty_cut cut = x && x->variable ? ty_cut_of_variable(search, x->variable) : (ty_cut){TY_NOT_CUT};
    if (value && value->block && value->block->program == y->block->program &&
        !(search->is_root_cut && value->block->owner))
      cut = ty_cut_of_value(search, value);
    lua_pop(L, 1);
    if (cut.kind == TY_NOT_CUT) continue;
    lua_newtable(L);
    set_cut(L, cut);
    ty_lua_set_integer(L, "position", i);
    ty_lua_append(L);
  }
  lua_pop(L, 1);
  for (size_t i = 0; i < search->kernels.count; i++) {
    lua_newtable(L);
    set_cut(L, search->kernels.items[i]);
    ty_lua_push_custom(L, ty_hosted_of(search->kernels.items[i].op));
    lua_setfield(L, -2, "op");
    ty_lua_append(L);
  }
  return 1;
}

// find_sources(y) lists the names of the inputs, and the state, that y depends on in a program.
static int l_find_sources(lua_State *L) {
  ty_value *y = value_at(L, 1);
  const ty_cut_search *search = y ? push_search(L, y, false) : NULL;
  lua_newtable(L);
  for (size_t i = 0; search && i < search->sources.count; i++) {
    const ty_op *op = search->sources.items[i];
    if (ty_op_is(op, TY_OP_input)) lua_pushstring(L, op->out[0]->name);
    else ty_lua_push_variable(L, ty_op_variable(op));
    ty_lua_append(L);
  }
  return 1;
}

static bool is_ancestor(lua_State *L, const ty_program *program, const uint8_t *marks) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, -1);
  const ty_value *value = value_at(L, -1);
  if (value) return value->block && value->block->program == program && marks[value->id];
  for (const ty_op *op = program->body.first; op && x; op = op->next) {
    bool is_it = x->variable ? ty_op_is(op, TY_OP_variable) && ty_op_variable(op) == x->variable
                             : ty_op_is(op, TY_OP_constant) &&
                                   op->out[0]->tensor.data == x->value.tensor.data;
    if (is_it && marks[op->out[0]->id]) return true;
  }
  return false;
}

// computed_from(y, list) gives whether y was computed from any of those, through any ops.
static int l_computed_from(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  ty_value *y = value_at(L, 1);
  if (!y) return 0;
  size_t size = y->block->program->n_values;
  uint8_t *marks = memset(lua_newuserdatauv(L, size, 0), 0, size);
  ty_lua_check(L, ty_find_ancestors(y, marks));
  bool found = false;
  for (int i = 1; !found && lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1))
    found = is_ancestor(L, y->block->program, marks);
  lua_pushboolean(L, found);
  return 1;
}

// find_origin(x, list) gives a cut, as find_cuts does, for the first of those tensors that x is, or
// was computed from outside all recordings. It gives nil if there is none.
static int l_find_origin(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  if (!x) return 0;
  const ty_lineage *lineage = x->variable ? x->variable->from.lineage : x->value.from.lineage;
  for (int i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
    const ty_lua_tensor *source = ty_lua_test_tensor(L, -1);
    const ty_variable *variable = source && lineage ? source->variable : NULL;
    ty_cut cut = {TY_CUT_OUTSIDE};
    if (x != source && !(variable && ty_variable_is_in(variable, lineage, &cut.line))) continue;
    lua_newtable(L);
    set_cut(L, cut);
    ty_lua_set_integer(L, "position", i);
    return 1;
  }
  return 0;
}

// idle(x, flag) gives whether x came from the gradient of a parameter that was not used. With a
// flag, it sets that first.
static int l_idle(lua_State *L) {
  ty_lua_tensor *x = ty_lua_test_tensor(L, 1);
  if (x && lua_isboolean(L, 2)) x->is_idle = lua_toboolean(L, 2);
  lua_pushboolean(L, x && x->is_idle);
  return 1;
}

void ty_lua_open_lineage(lua_State *L) {
  static const luaL_Reg functions[] = {{"find_cuts", l_find_cuts},
                                       {"find_sources", l_find_sources},
                                       {"computed_from", l_computed_from},
                                       {"find_origin", l_find_origin},
                                       {"idle", l_idle},
                                       {0}};
  ty_lua_add_functions(L, functions);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, keep_line, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_KEEP_LINE);
}
