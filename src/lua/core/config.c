// The options of a context, and what describes it: its memory, its code and its devices.
#include "src/build/places.h"
#include "src/lua/core/devices.h"
#include "src/lua/core/parts.h"
#include "src/runtime/native.h"

static int l_memory(lua_State *L) {
  ty_place place =
      lua_isnoneornil(L, 1)
          ? TY_CPU
          : ty_lua_check_place(L, ty_lua_check_name(L, 1, "memory: the place"), "memory");
  ty_heap_usage usage = ty_heap_measure(ty_heap_at(ty_lua_context(L)->runtime.heap, place));
  lua_newtable(L);
  ty_lua_set_count(L, "live", usage.live);
  ty_lua_set_count(L, "peak", usage.peak);
  ty_lua_set_count(L, "pooled", usage.pooled);
  ty_lua_set_count(L, "cached", usage.cached);
  ty_lua_set_count(L, "allocated", usage.allocated);
  if (place) ty_lua_add_device_counts(L, place);
  return 1;
}

static int l_info(lua_State *L) {
  const ty_context *context = ty_lua_context(L);
  lua_newtable(L);
  ty_lua_set_string(L, "version", TY_VERSION);
  ty_lua_set_integer(L, "threads", context->runtime.threads);
  ty_lua_set_string(L, "isa", ty_isa_name(context->runtime.isa));
  lua_newtable(L);
  for (ty_isa isa = 0; isa < TY_ISA_COUNT; isa++) {
    if (!ty_isa_supported(isa)) continue;
    lua_pushstring(L, ty_isa_name(isa));
    ty_lua_append(L);
  }
  lua_setfield(L, -2, "isas");
  ty_native_counts counts = ty_get_native_service()->count(context->native);
  lua_newtable(L);
  ty_lua_set_integer(L, "built", counts.built);
  ty_lua_set_integer(L, "cached", counts.cached);
  ty_lua_set_integer(L, "failed", counts.failed);
  lua_setfield(L, -2, "native");
  return 1;
}

// options() gives a table of them all.
static int l_options(lua_State *L) {
  ty_lua_review_permissions(L);
  ty_options now = ty_context_options(ty_lua_context(L));
  lua_newtable(L);
  ty_lua_set_integer(L, "threads", now.threads);
  ty_lua_set_integer(L, "log", now.log);
  ty_lua_set_integer(L, "cache_bytes", now.cache_bytes);
  ty_lua_set_string(L, "isa", now.isa);
  ty_lua_set_string(L, "precision", now.precision);
  ty_lua_set_boolean(L, "check_nan", now.check_nan);
  ty_lua_set_boolean(L, "jit", now.jit);
  ty_lua_set_boolean(L, "page_out", now.page_out);
  if (now.native == TY_NATIVE_WAIT) ty_lua_set_string(L, "native", "wait");
  else ty_lua_set_boolean(L, "native", now.native == TY_NATIVE_ON);
  return 1;
}

static int field(lua_State *L, const char *name) {
  lua_getfield(L, 1, name);
  return lua_gettop(L);
}

// configure(options) takes such a table, and on failure sets none.
static int l_configure(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  ty_options options = {.isa = ty_lua_check_name(L, field(L, "isa"), "config: isa"),
                        .check_nan = lua_toboolean(L, field(L, "check_nan")),
                        .jit = lua_toboolean(L, field(L, "jit")),
                        .page_out = lua_toboolean(L, field(L, "page_out"))};
  ty_lua_check(L, ty_lua_integer(L, field(L, "threads"), "config: threads", &options.threads));
  ty_lua_check(L, ty_lua_integer(L, field(L, "log"), "config: log", &options.log));
  ty_lua_check(
      L, ty_lua_integer(L, field(L, "cache_bytes"), "config: cache_bytes", &options.cache_bytes));
  options.precision = ty_lua_check_name(L, field(L, "precision"), "config: precision");
  int native = field(L, "native");
  if (lua_isboolean(L, native)) options.native = lua_toboolean(L, native);
  else if (lua_type(L, native) == LUA_TSTRING && strcmp(lua_tostring(L, native), "wait") == 0)
    options.native = TY_NATIVE_WAIT;
  else ty_lua_raise(L, ty_lua_mismatch(L, native, "config: native", "true, false or 'wait'"));
  ty_lua_review_permissions(L);
  ty_lua_check(L, ty_prefix(ty_context_configure(ty_lua_context(L), &options), "config: "));
  return 0;
}

// Devices, as scripts see them.

// devices() opens every device that there is, and lists them, the best first.
static int l_devices(lua_State *L) {
  const ty_runtime *runtime = &ty_lua_context(L)->runtime;
  ty_lua_review_permissions(L);
  lua_newtable(L);
  for (int place = TY_PLACE_COUNT - 1; place > TY_CPU; place--) {
    ty_status refusal = ty_device_open(runtime, place);
    const ty_device *device = refusal ? NULL : runtime->devices->at[place];
    ty_error_free(refusal);
    if (!device) continue;
    lua_newtable(L);
    ty_lua_set_string(L, "place", ty_place_name(place));
    ty_lua_set_string(L, "name", device->facts.name);
    ty_lua_set_string(L, "kind", device->facts.is_processor ? "cpu" : "gpu");
    ty_lua_set_count(L, "memory", device->facts.memory);
    ty_lua_append(L);
  }
  return 1;
}

// beside(made, x) gives `made` where `x` is. A program needs no such move, and is not tied to it.
static int l_beside(lua_State *L) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, 2);
  ty_place place = x ? ty_lua_type(x)->place : TY_CPU;
  const ty_lua_recording *active = ty_lua_recording_now(L);
  lua_settop(L, 1);
  if (!place || (active && !active->call)) return 1;
  ty_builder b;
  ty_lua_tensor *result = ty_lua_begin_result(L, &b);
  ty_lua_finish(L, &b, ty_to_place(&b, ty_lua_operand(L, 1, &b, "x"), place), result, "to");
  return 1;
}

ty_place ty_lua_check_place(lua_State *L, const char *name, const char *function) {
  ty_place place = TY_CPU;
  if (strcmp(name, "cpu") != 0 && ty_names_place(name))
    ty_lua_permit(L, TYCHO_ALLOW_COMPILER, function);
  ty_lua_check(L, ty_blame(ty_place_find(&ty_lua_context(L)->runtime, name, &place), function));
  return place;
}

void ty_lua_add_device_counts(lua_State *L, ty_place place) {
  const ty_devices *devices = &ty_lua_context(L)->devices;
  const ty_device_counts *counts = &devices->at[place]->counts;
  ty_lua_set_count(L, "uploaded", counts->uploaded);
  ty_lua_set_count(L, "downloaded", counts->downloaded);
  ty_lua_set_count(L, "launches", counts->launches);
  ty_lua_set_count(L, "waits", counts->waits);
  ty_lua_set_count(L, "built", counts->built);
  ty_lua_set_count(L, "cached", counts->cached);
  ty_lua_set_count(L, "fallbacks", devices->fallbacks);
}

void ty_lua_note_fallback(lua_State *L, const char *op, ty_place place) {
  ty_context *context = ty_lua_context(L);
  ty_lua_sites sites = {.program = context->log ? ty_program_new() : NULL};
  ty_note_fallback(context, op, sites.program ? ty_lua_capture(L, &sites).stack : NULL, place);
  ty_map_free(&sites.known);
  ty_program_release(sites.program);
}

void ty_lua_open_config(lua_State *L) {
  static const luaL_Reg functions[] = {{"memory", l_memory},
                                       {"info", l_info},
                                       {"options", l_options},
                                       {"configure", l_configure},
                                       {"devices", l_devices},
                                       {"beside", l_beside},
                                       {0}};
  ty_lua_add_functions(L, functions);
}
