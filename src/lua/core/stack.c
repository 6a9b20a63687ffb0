// Capturing an origin from Lua's stack: the user's frames, and the path of the running module.
//
// A tail call into a Lua function erases the caller's frame, and one into a C function does not.
// So whatever Tycho writes in Lua is entered through C, and its own frames are left out.
#include "src/lua/core/binding.h"
#include "src/lua/core/frames.h"
#include "src/lua/core/parts.h"

// Reaching a level costs its depth, so a very deep stack keeps only its two ends.
enum { INNER_LEVELS = 240, OUTER_LEVELS = 16, MOST_LEVELS = INNER_LEVELS + OUTER_LEVELS };
// The locals of a module's call.
enum { MODULE_LOCAL = 1, PATH_LOCAL = 2 };

// A function at an instruction, under one caller. The function is pinned, or Lua could reuse its
// address.
typedef struct ty_lua_site {
  const void *function, *instruction;
  const ty_frame *caller;
  int skipped;
  const ty_frame *frame; // NULL for Tycho's own code
} site;

typedef enum caller { USER_CODE, OWN_CODE, MODULE_CALL } caller;

static int all_results(lua_State *L, int status, lua_KContext kept) {
  return lua_gettop(L) - (int)kept;
}

static bool is_own(lua_State *L, const lua_Debug *level) {
  const char *own = ty_lua_state_of(L)->own_prefix;
  return own && strncmp(level->source, own, strlen(own)) == 0;
}

// Waiting for the user's own code means that a step of an optimizer is never half done.
void ty_lua_stop_if_users(lua_State *L) {
  lua_Debug level;
  for (int at = 1; lua_getstack(L, at, &level) && lua_getinfo(L, "S", &level); at++) {
    if (level.what[0] == 'C') continue;
    if (is_own(L, &level)) return;
    break;
  }
  ty_lua_check(L, ty_check_interrupt(&ty_lua_context(L)->runtime));
}

static int call_entry(lua_State *L) {
  ty_lua_poll(L);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_insert(L, 1);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, all_results);
  return all_results(L, LUA_OK, 0);
}

// entry(f) gives a C function that calls f.
static int l_entry(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushcclosure(L, call_entry, 2);
  return 1;
}

// The __call of modules. Its frame holds the module, and its path once somebody has asked for it.
int ty_lua_call_module(lua_State *L) {
  if (!lua_istable(L, 1)) ty_lua_raise(L, ty_lua_mismatch(L, 1, "what is called", "a module"));
  ty_lua_poll(L);
  lua_pushnil(L);
  lua_insert(L, PATH_LOCAL);
  if (lua_getfield(L, 1, "forward") == LUA_TNIL)
    ty_lua_raise(L, ty_fail(TY_NOT_FOUND, "this module has no forward method"));
  lua_pushvalue(L, 1);
  lua_rotate(L, PATH_LOCAL + 1, 2);
  lua_callk(L, lua_gettop(L) - PATH_LOCAL - 1, LUA_MULTRET, PATH_LOCAL, all_results);
  return all_results(L, LUA_OK, PATH_LOCAL);
}

static bool is_site(const void *value, const void *wanted) {
  const site *a = value, *b = wanted;
  return a->function == b->function && a->instruction == b->instruction && a->caller == b->caller &&
         a->skipped == b->skipped;
}

static const char *intern(lua_State *L, ty_program *program, const char *string, size_t length) {
  const char *kept = ty_intern_string(program, string, length);
  if (!kept) ty_lua_no_memory(L);
  return kept;
}

// Lua names a function after the expression that called it, which means nothing if that is ours.
static void name_frame(const lua_Debug *level, caller from, ty_frame *frame) {
  frame->role = level->what[0] == 'm' ? "main chunk" : "function";
  if (level->what[0] == 'm' || level->istailcall || from == OWN_CODE) return;
  frame->name = from == MODULE_CALL ? "forward" : level->name;
  if (from == MODULE_CALL || strcmp(level->namewhat, "method") == 0) frame->role = "method";
}

static const ty_frame *new_frame(lua_State *L, ty_program *program, lua_Debug *level,
                                 const site *at, caller from) {
  lua_getinfo(L, "S", level);
  if (is_own(L, level)) return NULL;
  lua_getinfo(L, "nt", level);
  ty_lua_find_line(L, level);
  bool named = level->source[0] == '@' || level->source[0] == '=';
  const char *file = named ? level->source + 1 : level->short_src;
  ty_frame frame = {at->caller, intern(L, program, file, strlen(file)),
                    .line = TY_MAX(level->currentline, 0), .skipped = at->skipped};
  if (ty_lua_is_entry(L, level)) level->what = "main";
  name_frame(level, from, &frame);
  if (frame.name) frame.name = intern(L, program, frame.name, strlen(frame.name));
  ty_lua_push_source_line(L, level);
  if (lua_isstring(L, -1))
    frame.source = intern(L, program, lua_tostring(L, -1), lua_rawlen(L, -1));
  lua_pop(L, 1);
  const ty_frame *kept = ty_intern_frame(program, &frame);
  if (!kept) ty_lua_no_memory(L);
  return kept;
}

void ty_lua_push_pins(lua_State *L, const ty_lua_sites *sites) {
  lua_newtable(L);
  ty_lua_push_slot(L, TY_LUA_PINS);
  lua_pushvalue(L, -2);
  lua_rawsetp(L, -2, sites);
  lua_pop(L, 1);
}

static void pin(lua_State *L, const ty_lua_sites *sites, lua_Debug *level) {
  ty_lua_push_slot(L, TY_LUA_PINS);
  if (lua_rawgetp(L, -1, sites) == LUA_TTABLE) {
    lua_getinfo(L, "f", level);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
  }
  lua_pop(L, 2);
}

// Names and text are asked of Lua only the first time that a site is seen.
static const site *find_site(lua_State *L, ty_lua_sites *sites, lua_Debug *level, site at,
                             caller from) {
  uint64_t hash = (ty_key(at.function) * 31 + ty_key(at.caller)) * 31 + ty_key(at.instruction);
  const site *known = ty_map_find(&sites->known, hash, is_site, &at);
  if (known) return known;
  at.frame = new_frame(L, sites->program, level, &at, from);
  pin(L, sites, level);
  site *kept = ty_arena_copy(&sites->program->arena, &at, sizeof at);
  if (!kept || !ty_map_add(&sites->known, hash, kept)) ty_lua_no_memory(L);
  return kept;
}

// With the outer module and its path on top of the stack, replaces them by this level's.
static void enter_module(lua_State *L, const lua_Debug *level) {
  lua_getlocal(L, level, MODULE_LOCAL);
  lua_getlocal(L, level, PATH_LOCAL);
  if (lua_isnil(L, -1)) {
    ty_lua_push_slot(L, TY_LUA_LAYER_PATH);
    for (int i = 0; i < 3; i++) lua_pushvalue(L, -5);
    lua_call(L, 3, 1);
    lua_copy(L, -1, -2);
    lua_setlocal(L, level, PATH_LOCAL);
  }
  lua_rotate(L, -4, 2);
  lua_pop(L, 2);
}

static int stack_depth(lua_State *L, int guess) {
  lua_Debug level;
  int low = 0, high = guess + 1;
  if (lua_getstack(L, guess, &level)) low = guess;
  while (lua_getstack(L, high, &level)) {
    low = high;
    high *= 2;
  }
  while (high - low > 1)
    *(lua_getstack(L, (low + high) / 2, &level) ? &low : &high) = (low + high) / 2;
  return low;
}

// Of the module path at `index`.
static const char *layer_at(lua_State *L, ty_program *program, int index) {
  if (lua_type(L, index) != LUA_TSTRING || !lua_rawlen(L, index)) return NULL;
  return intern(L, program, lua_tostring(L, index), lua_rawlen(L, index));
}

// A capture on its way from the outermost frame inwards.
typedef struct capture {
  ty_lua_sites *sites;
  int top; // of Lua's stack, with the running module and its path there
  const ty_frame *stack;
  caller from;
  bool has_module; // inside the anchor
} capture;

// Functions pile up above the top, which is cheaper than popping each.
static void add_frames(lua_State *L, lua_State *thread, int depth, capture *c) {
  ty_lua_sites *sites = c->sites;
  int skipped = TY_MAX(depth - MOST_LEVELS, 0), unreported = 0;
  luaL_checkstack(L, TY_MIN(depth, MOST_LEVELS) + LUA_MINSTACK, NULL);
  for (int at = depth; at >= 1; at--) {
    if (skipped && at == depth - OUTER_LEVELS) at -= unreported = skipped;
    lua_Debug level;
    if (!lua_getstack(thread, at, &level) || !lua_getinfo(L, "f", &level)) continue;
    lua_CFunction native = lua_tocfunction(L, -1);
    if (native == ty_lua_call_module) {
      lua_settop(L, c->top);
      enter_module(L, &level);
      c->has_module = true;
    }
    if (level.i_ci == sites->anchor) {
      sites->outer = (ty_origin){c->stack, layer_at(L, sites->program, c->top)};
      sites->has_met_anchor = true;
      c->stack = NULL;
      c->has_module = false;
    }
    const ty_frame *frame = NULL;
    if (!native) {
      site here = {lua_topointer(L, -1), ty_lua_instruction_at(&level), c->stack, unreported};
      const site **latest = &sites->latest[at % TY_COUNT(sites->latest)];
      if (!*latest || !is_site(*latest, &here))
        *latest = find_site(L, sites, &level, here, c->from);
      frame = (*latest)->frame;
    }
    c->from = frame ? USER_CODE : native == ty_lua_call_module ? MODULE_CALL : OWN_CODE;
    if (frame) {
      c->stack = frame;
      unreported = 0;
    }
  }
  lua_settop(L, c->top);
}

// A coroutine whose body is not the user's function may have no line at all, so its stack begins
// with that of the thread which resumed it.
static void add_resumers(lua_State *L, lua_State *thread, int depth, capture *c) {
  lua_Debug body;
  if (!lua_getstack(thread, depth, &body) || !lua_getinfo(L, "S", &body) ||
      (body.what[0] != 'C' && !is_own(L, &body)))
    return;
  lua_State *resumer = ty_lua_resumer_of(L, thread);
  if (!resumer) return;
  depth = stack_depth(resumer, 0);
  add_resumers(L, resumer, depth, c);
  add_frames(L, resumer, depth, c);
  c->from = OWN_CODE;
}

ty_origin ty_lua_capture(lua_State *L, ty_lua_sites *sites) {
  int depth = sites->depth = stack_depth(L, sites->depth);
  sites->has_met_anchor = false;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  capture c = {sites, lua_gettop(L) + 2, .from = USER_CODE};
  bool is_main = lua_pushthread(L);
  lua_pop(L, 1);
  lua_settop(L, c.top); // no outer module, and no path
  if (!is_main) add_resumers(L, L, depth, &c);
  add_frames(L, L, depth, &c);
  ty_origin origin = {c.stack, c.has_module ? layer_at(L, sites->program, c.top) : NULL};
  lua_pop(L, 2);
  return origin;
}

// The caller is Tycho's init.lua.
static int l_claim_sources(lua_State *L) {
  lua_Debug level;
  if (lua_getstack(L, 1, &level) && lua_getinfo(L, "S", &level)) ty_lua_claim(L, level.source);
  return 0;
}

void ty_lua_claim(lua_State *L, const char *source) {
  ty_lua_state *state = ty_lua_state_of(L);
  char *prefix = ty_strdup(source), *slash = prefix ? strrchr(prefix, '/') : NULL;
  if (slash) slash[1] = '\0';
  ty_free(state->own_prefix);
  state->own_prefix = prefix;
}

// on_layer(f): f(outer, outer_path, module) gives the path of a module that is being called.
static int l_on_layer(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_LAYER_PATH);
  return 0;
}

static int no_path(lua_State *L) {
  lua_pushliteral(L, "");
  return 1;
}

void ty_lua_open_stack(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"entry", l_entry},
                                       {"call_module", ty_lua_call_module},
                                       {"claim_sources", l_claim_sources},
                                       {"on_layer", l_on_layer},
                                       {0}});
  lua_pushcfunction(L, no_path);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_LAYER_PATH);
  ty_lua_new_weak_table(L, "v");
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_PINS);
  ty_lua_open_source(L);
}
