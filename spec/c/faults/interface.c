// What a host does through tycho.h and tycho_lua.h, from the first object to the last.
#include <string.h>
#include <tycho_lua.h>
#ifdef HAS_DLPACK
#include <dlpack/dlpack.h>
#endif

#include "spec/c/faults/faults.h"

#define TRY(call)                                                                                  \
  do {                                                                                             \
    tycho_error *failure = (call);                                                                 \
    if (failure) return failure;                                                                   \
  } while (0)

typedef struct objects {
  lua_State *L;
  tycho_context *context;
  tycho_tensor *w, *x, *shared, *y;
  tycho_program *built, *loaded;
  int borrowed;
} objects;

static const tycho_type pair = {TYCHO_F32, 1, {2}};
static const float numbers[] = {1, 2};

static void give_back(void *owner) { ((objects *)owner)->borrowed--; }

static tycho_error *build(objects *o) {
  tycho_builder *b;
  TRY(tycho_builder_new(o->context, &b));
  tycho_value *x = tycho_data(TYCHO_HERE(b), "x", &pair), *w = tycho_variable(b, "w", o->w), *slope;
  tycho_value *scaled[] = {tycho_apply(b, "mul", NULL, (tycho_value *[]){x, w}, 2),
                           tycho_number(b, 0.5)};
  tycho_value *terms = tycho_apply(b, "mul", NULL, scaled, 2);
  tycho_value *y = tycho_apply(b, "sum", "axes=[1]", &terms, 1);
  tycho_gradients(b, y, &w, 1, &slope);
  tycho_assign(b, w, tycho_apply(b, "add", NULL, (tycho_value *[]){tycho_constant(b, o->w), slope}, 2));
  tycho_value *sorted = tycho_apply(b, "sort", NULL, &x, 1);
  tycho_apply(b, "add", NULL, (tycho_value *[]){tycho_result(b, sorted, 1), tycho_integer(b, 1)}, 2);
  return tycho_builder_finish(b, &y, 1, &o->built);
}

static tycho_error *share(objects *o) {
#ifdef HAS_DLPACK
  DLManagedTensor *managed;
  TRY(tycho_tensor_to_dlpack(o->w, &managed));
  tycho_error *error = tycho_tensor_from_dlpack(o->context, managed, &o->shared);
  if (error) managed->deleter(managed);
  return error;
#else
  return tycho_tensor_copy(o->context, &pair, numbers, &o->shared);
#endif
}

static tycho_error *train(objects *o) {
  TRY(tycho_context_new(&o->context));
  TRY(tycho_tensor_copy(o->context, &pair, numbers, &o->w));
  TRY(tycho_tensor_borrow(o->context, &pair, numbers, give_back, o, &o->x));
  o->borrowed++;
  TRY(share(o));
  TRY(build(o));
  TRY(tycho_run(o->built, &o->x, 1, &o->y, 1));
  tycho_tensor_free(o->y), o->y = NULL;
  TRY(tycho_program_save(o->built, "trained.tycho"));
  TRY(tycho_program_load(o->context, "trained.tycho", &o->loaded));
  return tycho_run(o->loaded, &o->shared, 1, &o->y, 1);
}

static tycho_error *embed(objects *o) {
  static const char script[] = "local ty, x = ...\n"
                               "return ty.program(function() return ty.data('x', { 2 }):sum() end), x";
  TRY(tycho_lua_open(o->L, 0));
  TRY(tycho_tensor_copy(tycho_lua_context(o->L), &pair, numbers, &o->w));
  TRY(tycho_lua_load(o->L, "script.lua", script, strlen(script)));
  lua_insert(o->L, -2);
  TRY(tycho_lua_push_tensor(o->L, o->w));
  if (lua_pcall(o->L, 2, 2, 0) != LUA_OK) return tycho_lua_to_error(o->L, -1);
  TRY(tycho_lua_to_program(o->L, -2, &o->built));
  TRY(tycho_lua_to_tensor(o->L, -1, &o->x));
  return tycho_run(o->built, &o->x, 1, &o->y, 1);
}

static int finish(lua_State *L, objects *o, tycho_error *error) {
  float y = error ? 0 : *(const float *)tycho_tensor_data(o->y);
  bool is_clean = error && tycho_error_kind_of(error) == TYCHO_RESOURCE_EXHAUSTED &&
                  *tycho_error_report(error);
  if (o->L) lua_close(o->L);
  tycho_context_free(o->context);
  tycho_program_free(o->built), tycho_program_free(o->loaded);
  tycho_tensor_free(o->w), tycho_tensor_free(o->x);
  tycho_tensor_free(o->shared), tycho_tensor_free(o->y);
  if (o->borrowed) give_up("borrowed memory that was not given back once");
  stop_failing();
  if (!error) return lua_pushnumber(L, y), 1;
  lua_pushstring(L, is_clean ? "not enough memory" : tycho_error_report(error));
  tycho_error_free(error);
  return lua_error(L);
}

int train_in_c(lua_State *L) {
  objects o = {0};
  return finish(L, &o, train(&o));
}

int embed_in_c(lua_State *L) {
  objects o = {lua_newstate(allocate_for_lua, NULL)};
  if (o.L) return finish(L, &o, embed(&o));
  lua_pushliteral(L, "not enough memory");
  return lua_error(L);
}
