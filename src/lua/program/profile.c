// The userdata of profiles: telling one the caller's line, and handing its numbers to Lua.
#include "src/lua/program/profile.h"

#include "src/exec/profile.h"
#include "src/lua/core/parts.h"

#define META "tycho.measurement"

enum { MOST_SITES = 4096 };

typedef struct measurement {
  ty_profile profile;
  ty_lua_sites sites;
} measurement;

static void forget_sites(ty_lua_sites *sites) {
  ty_program_release(sites->program);
  ty_map_free(&sites->known);
  *sites = (ty_lua_sites){0};
}

// Nothing else holds the pins, or they would keep the script's closures and their tensors alive. So
// the sites are forgotten when the collector has taken those. A finalizer, in which the collector
// has no state to report, may have broken into a capture that still needs them.
static int capture(lua_State *L) {
  measurement *m = lua_touserdata(L, 1);
  ty_origin *kept = lua_touserdata(L, 2);
  ty_lua_push_slot(L, TY_LUA_PINS);
  if (lua_rawgetp(L, -1, &m->sites) == LUA_TNIL || !m->sites.program ||
      (m->sites.known.count > MOST_SITES && lua_gc(L, LUA_GCISRUNNING) >= 0)) {
    ty_lua_push_pins(L, &m->sites);
    forget_sites(&m->sites);
    m->sites.program = ty_program_new();
    if (!m->sites.program) return 0;
  }
  ty_origin origin = ty_lua_capture(L, &m->sites);
  *kept = ty_profile_keep(&m->profile, &origin);
  return 0;
}

// Its address is the registry's key for a closure of `capture`.
static const char capture_key;

ty_origin ty_lua_profile_origin(lua_State *L) {
  ty_profile *profile = ty_profile_of(&ty_lua_state_of(L)->context);
  int64_t start = ty_profile_now(profile);
  ty_origin origin = {0};
  if (!lua_checkstack(L, 3)) return origin;
  lua_rawgetp(L, LUA_REGISTRYINDEX, &capture_key);
  lua_pushlightuserdata(L, profile);
  lua_pushlightuserdata(L, &origin);
  if (lua_pcall(L, 2, 0, 0) != LUA_OK) lua_pop(L, 1);
  ty_profile_discount(profile, start);
  return origin;
}

ty_status ty_lua_profile_run(lua_State *L, ty_runner *runner, const ty_request *request,
                             ty_tensor *results) {
  ty_origin caller = ty_lua_profile_origin(L);
  ty_context *context = &ty_lua_state_of(L)->context;
  return context->observer
             ? ty_profile_run(ty_profile_of(context), &caller, runner, request, results)
             : ty_run(runner, context, request, results);
}

// measure(most_events) gives a measurement, which goes on until it is stopped or closed.
static int l_measure(lua_State *L) {
  ty_context *context = ty_lua_context(L);
  size_t most_events = (size_t)luaL_checkinteger(L, 1);
  measurement *m = memset(lua_newuserdatauv(L, sizeof *m, 0), 0, sizeof *m);
  luaL_setmetatable(L, META);
  ty_profile_open(&m->profile, context, most_events);
  return 1;
}

static int release(lua_State *L) {
  measurement *m = luaL_checkudata(L, 1, META);
  ty_profile_free(&m->profile);
  forget_sites(&m->sites);
  return 0;
}

static void set_seconds(lua_State *L, const char *key, double nanoseconds) {
  lua_pushnumber(L, nanoseconds * 1e-9);
  lua_setfield(L, -2, key);
}

static void push_count(lua_State *L, double count) {
  if (count < 0x1p62) lua_pushinteger(L, (lua_Integer)(count + 0.5));
  else lua_pushnumber(L, count);
}

static void set_count(lua_State *L, const char *key, double count) {
  push_count(L, count);
  lua_setfield(L, -2, key);
}

static const char *const activities[TY_ACTIVITY_COUNT] = {"eager", "compiled", "compiling",
                                                          "executor", "profiler"};

static void push_tally(lua_State *L, const ty_tally *tally) {
  lua_newtable(L);
  ty_lua_set_string(L, "file", tally->location.file);
  if (tally->location.line) set_count(L, "line", tally->location.line);
  ty_lua_set_string(L, "source", tally->location.source);
  ty_lua_set_string(L, "layer", tally->layer);
  ty_lua_set_string(L, "op", tally->name);
  ty_lua_set_string(L, "activity", activities[tally->activity]);
  ty_lua_set_string(L, "phase", tally->backward ? "backward" : "forward");
  lua_pushboolean(L, tally->falls_back);
  lua_setfield(L, -2, "falls_back");
  set_seconds(L, "time", tally->nanoseconds);
  set_count(L, "calls", (double)tally->calls);
  set_count(L, "flops", tally->flops);
  set_count(L, "bytes", tally->bytes);
}

// m:stop() gives { time, times, peak, tallies, events, dropped }; the last two are counts.
static int l_stop(lua_State *L) {
  ty_profile *profile = luaL_checkudata(L, 1, META);
  ty_profile_stop(profile);
  if (profile->failed) ty_lua_raise(L, ty_out_of_memory());
  lua_newtable(L);
  set_seconds(L, "time", (double)profile->elapsed);
  set_count(L, "peak", (double)profile->peak);
  set_count(L, "events", (double)profile->events.count);
  set_count(L, "dropped", profile->most_events ? (double)profile->dropped_events : 0);
  lua_newtable(L);
  int64_t left = profile->elapsed;
  for (int i = 0; i < TY_ACTIVITY_COUNT; i++) {
    set_seconds(L, activities[i], (double)profile->spent[i]);
    left -= profile->spent[i];
  }
  set_seconds(L, "lua", (double)TY_MAX(left, 0));
  lua_setfield(L, -2, "times");
  lua_newtable(L);
  for (size_t i = 0; i < profile->tallies.count; i++) {
    push_tally(L, profile->tallies.items[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  lua_setfield(L, -2, "tallies");
  return 1;
}

// m:event(i) gives the position of its tally, its start and its duration in nanoseconds, its FLOPs,
// its bytes, the live bytes and the number of its ops; or nothing for one that did not end.
static int l_event(lua_State *L) {
  const ty_profile *profile = luaL_checkudata(L, 1, META);
  size_t index = (size_t)luaL_checkinteger(L, 2) - 1;
  const ty_event *event = index < profile->events.count ? &profile->events.items[index] : NULL;
  if (!event || !event->tally) return 0;
  lua_pushinteger(L, event->tally->index + 1);
  lua_pushinteger(L, event->start);
  lua_pushinteger(L, event->duration);
  push_count(L, event->flops);
  push_count(L, event->bytes);
  lua_pushinteger(L, (lua_Integer)event->live);
  lua_pushinteger(L, event->members);
  return 7;
}

void ty_lua_open_profile(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"measure", l_measure}, {0}});
  luaL_newmetatable(L, META);
  ty_lua_add_functions(
      L, (luaL_Reg[]){
             {"__gc", release}, {"__close", release}, {"stop", l_stop}, {"event", l_event}, {0}});
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, capture, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &capture_key);
}
