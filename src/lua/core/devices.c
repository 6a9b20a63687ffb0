// Devices, as scripts see them.
#include "src/lua/core/devices.h"

#include "src/build/places.h"
#include "src/lua/core/parts.h"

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

void ty_lua_open_devices(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"devices", l_devices}, {"beside", l_beside}, {0}});
}
