// A Lua module that stands for a host with settings of its own: OpenBLAS's threads, and rounding.
#include <dlfcn.h>
#include <fenv.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 300, COLUMN_MAJOR = 102, AS_IS = 111 };

static void find(lua_State *L, const char *name, void *function) {
  void *library = dlopen("libopenblas.so.0", RTLD_LAZY);
  void *symbol = library ? dlsym(library, name) : NULL;
  if (!symbol) luaL_error(L, "OpenBLAS lacks %s", name);
  memcpy(function, (const void *)&symbol, sizeof symbol);
}

// blas_threads(count) sets the number, if it is given, and gives it.
static int blas_threads(lua_State *L) {
  void (*set)(int);
  int (*get)(void);
  find(L, "openblas_set_num_threads", (void *)&set);
  find(L, "openblas_get_num_threads", (void *)&get);
  if (lua_isinteger(L, 1)) set((int)lua_tointeger(L, 1));
  lua_pushinteger(L, get());
  return 1;
}

// Gives the last element of the square of a matrix of ones, which is large enough for threads.
static int blas_product(lua_State *L) {
  void (*gemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
               double, double *, int);
  find(L, "cblas_dgemm", (void *)&gemm);
  static double ones[SIDE * SIDE], square[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 1;
  gemm(COLUMN_MAJOR, AS_IS, AS_IS, SIDE, SIDE, SIDE, 1, ones, SIDE, ones, SIDE, 0, square, SIDE);
  lua_pushnumber(L, square[SIDE * SIDE - 1]);
  return 1;
}

static int blas_core(lua_State *L) {
  const char *(*name)(void);
  find(L, "openblas_get_corename", (void *)&name);
  lua_pushstring(L, name());
  return 1;
}

static int round_upward(lua_State *L) {
  fesetround(FE_UPWARD);
  return 0;
}

__attribute__((visibility("default"))) int luaopen_host_probe(lua_State *L) {
  static const luaL_Reg functions[] = {{"blas_threads", blas_threads},
                                       {"blas_product", blas_product},
                                       {"blas_core", blas_core},
{"round_upward", round_upward},
                                       {0}};
  luaL_newlib(L, functions);
  return 1;
}
