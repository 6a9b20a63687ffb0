// Capturing an origin from Lua's stack: the user's frames, and the path of the running module.
//
// A tail call into a Lua function erases the caller's frame, and one into a C function does not.
// So whatever Tycho writes in Lua is entered through C, and its own frames are left out.
#include "src/lua/binding.h"

// Reaching a level costs its depth, so a very deep stack keeps only its two ends.
enum { INNER_LEVELS = 240, OUTER_LEVELS = 16, MOST_LEVELS = INNER_LEVELS + OUTER_LEVELS };
// The locals of a module's call.
enum { MODULE_LOCAL = 1, PATH_LOCAL = 2 };

typedef struct site {
  const ty_frame *frame;
  const char *chunk;
  size_t chunk_length;
  int function_line;
} site;

typedef struct sighting {
  const lua_Debug *level;
  ty_frame frame; // its strings are still Lua's
} sighting;

static int all_results(lua_State *L, int status, lua_KContext kept) {
  return lua_gettop(L) - (int)kept;
}

static int call_entry(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, all_results);
  return all_results(L, LUA_OK, 0);
}

// entry(f) gives a C function that calls f.
static int l_entry(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_pushcclosure(L, call_entry, 1);
  return 1;
}

// The __call of modules. Its frame holds the module, and its path once somebody has asked for it.
static int call_module(lua_State *L) {
  if (!lua_istable(L, 1)) ty_lua_raise(L, ty_lua_mismatch(L, 1, "what is called", "a module"));
  lua_pushnil(L);
  lua_insert(L, PATH_LOCAL);
  if (lua_getfield(L, 1, "forward") == LUA_TNIL)
    ty_lua_raise(L, ty_fail(TY_NOT_FOUND, "this module has no forward method"));
  lua_pushvalue(L, 1);
  lua_rotate(L, PATH_LOCAL + 1, 2);
  lua_callk(L, lua_gettop(L) - PATH_LOCAL - 1, LUA_MULTRET, PATH_LOCAL, all_results);
  return all_results(L, LUA_OK, PATH_LOCAL);
}

static bool same_name(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

static bool is_site(const void *value, const void *wanted) {
  const site *known = value;
  const sighting *seen = wanted;
  return known->frame->caller == seen->frame.caller && known->frame->line == seen->frame.line &&
         known->frame->role == seen->frame.role && known->frame->skipped == seen->frame.skipped &&
         known->function_line == seen->level->linedefined &&
         known->chunk_length == seen->level->srclen &&
         memcmp(known->chunk, seen->level->source, known->chunk_length) == 0 &&
         same_name(known->frame->name, seen->frame.name);
}

static const char *intern(lua_State *L, ty_program *program, const char *string, size_t length) {
  const char *kept = ty_intern_string(program, string, length);
  if (!kept) luaL_error(L, "not enough memory");
  return kept;
}

static const ty_frame *add_site(lua_State *L, ty_lua_sites *sites, lua_Debug *level, ty_frame frame,
                                uint64_t hash) {
  ty_program *program = sites->program;
  bool named = level->source[0] == '@' || level->source[0] == '=';
  const char *file = named ? level->source + 1 : level->short_src;
  frame.file = intern(L, program, file, strlen(file));
  if (frame.name) frame.name = intern(L, program, frame.name, strlen(frame.name));
  ty_lua_push_source_line(L, level);
  if (lua_isstring(L, -1))
    frame.source = intern(L, program, lua_tostring(L, -1), lua_rawlen(L, -1));
  lua_pop(L, 1);
  site new_site = {ty_intern_frame(program, &frame),
                   intern(L, program, level->source, level->srclen), level->srclen,
                   level->linedefined};
  site *kept = ty_arena_copy(&program->arena, &new_site, sizeof new_site);
  if (!new_site.frame || !kept || !ty_map_add(&sites->known, hash, kept))
    luaL_error(L, "not enough memory");
  return new_site.frame;
}

typedef enum caller { USER_CODE, OWN_CODE, MODULE_CALL } caller;

// Lua names a function after the expression that called it, which means nothing if that is ours.
static const ty_frame *find_frame(lua_State *L, ty_lua_sites *sites, lua_Debug *level,
                                  ty_frame frame, caller from) {
  static const char function[] = "function", method[] = "method";
  frame.line = TY_MAX(level->currentline, 0);
  frame.name = from == USER_CODE                           ? level->name
               : from == MODULE_CALL && !level->istailcall ? "forward"
                                                           : NULL;
  bool is_method = frame.name && (from == MODULE_CALL || strcmp(level->namewhat, method) == 0);
  frame.role = level->what[0] == 'm' ? "main chunk" : is_method ? method : function;
  if (level->what[0] == 'm') frame.name = NULL;
  uint64_t hash = ty_hash_mix(ty_hash_mix(ty_key(frame.caller), level->srclen), frame.line);
  hash = ty_hash_bytes(hash, level->source + level->srclen - TY_MIN(level->srclen, 16),
                       TY_MIN(level->srclen, 16));
  const site *known = ty_map_find(&sites->known, hash, is_site, &(sighting){level, frame});
  return known ? known->frame : add_site(L, sites, level, frame, hash);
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

static bool is_module_call(lua_State *L, lua_Debug *level) {
  lua_getinfo(L, "f", level);
  bool is_call = lua_tocfunction(L, -1) == call_module;
  lua_pop(L, 1);
  return is_call;
}

static int stack_depth(lua_State *L) {
  lua_Debug level;
  int low = 0, high = 16;
  while (lua_getstack(L, high, &level)) low = high, high *= 2;
  while (high - low > 1)
    *(lua_getstack(L, (low + high) / 2, &level) ? &low : &high) = (low + high) / 2;
  return low;
}

ty_origin ty_lua_capture(lua_State *L, ty_lua_sites *sites) {
  const char *own = ty_lua_state_of(L)->own_prefix;
  size_t own_length = own ? strlen(own) : 0;
  int depth = stack_depth(L), skipped = TY_MAX(depth - MOST_LEVELS, 0), unreported = 0;
  ty_origin origin = {0};
  caller from = USER_CODE;
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_settop(L, lua_gettop(L) + 2); // no outer module, and no path
  for (int at = depth; at >= 1; at--) {
    if (skipped && at == depth - OUTER_LEVELS) at -= unreported = skipped;
    lua_Debug level;
    if (!lua_getstack(L, at, &level) || !lua_getinfo(L, "Slnt", &level)) continue;
    if (level.what[0] == 'C') {
      from = is_module_call(L, &level) ? MODULE_CALL : OWN_CODE;
      if (from == MODULE_CALL) enter_module(L, &level);
    } else if (own && level.srclen >= own_length && memcmp(level.source, own, own_length) == 0) {
      from = OWN_CODE;
    } else {
      origin.stack = find_frame(L, sites, &level,
                                (ty_frame){.caller = origin.stack, .skipped = unreported}, from);
      from = USER_CODE;
      unreported = 0;
    }
  }
  if (lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1))
    origin.layer = intern(L, sites->program, lua_tostring(L, -1), lua_rawlen(L, -1));
  lua_pop(L, 2);
  return origin;
}

// The caller is Tycho's init.lua: every chunk whose name begins like its folder is Tycho's own.
static int l_claim_sources(lua_State *L) {
  ty_lua_state *state = ty_lua_state_of(L);
  lua_Debug level;
  if (!lua_getstack(L, 1, &level) || !lua_getinfo(L, "S", &level)) return 0;
  char *prefix = ty_strdup(level.source), *slash = prefix ? strrchr(prefix, '/') : NULL;
  if (slash) slash[1] = '\0';
  ty_free(state->own_prefix);
  state->own_prefix = prefix;
  return 0;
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
                                       {"call_module", call_module},
                                       {"claim_sources", l_claim_sources},
                                       {"on_layer", l_on_layer},
                                       {0}});
  lua_pushcfunction(L, no_path);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_LAYER_PATH);
  ty_lua_open_source(L);
}
