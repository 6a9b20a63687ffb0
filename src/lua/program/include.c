// Calling a program while ops are recorded, as one call of the builder, so that ty.jit can take it
// as a statement.
#include "src/build/include.h"
#include "src/ops/table.h"

#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"

// The serial tells the program from an earlier one at the same address.
TY_NAME_ATTRS(include, program, serial);

static ty_value *build_include(ty_builder *b, const ty_args *args) {
  return ty_include(b, TY_ATTR(args, include, program).pointer, args->in);
}

static const ty_op_def include = {.name = "program",
                                  .params = {PARAM("program", INT), PARAM("serial", INT)},
                                  .traits =
                                      TY_PRIVATE | TY_ANY_KIND | TY_TAKES_HALVES | TY_GIVES_LIST,
                                  .build = build_include,
                                  .n_attrs = 2};

static lua_Integer serial_of_program(lua_State *L) {
  if (lua_getiuservalue(L, 1, TY_LUA_PROGRAM_SERIAL) != LUA_TNUMBER) {
    lua_pushinteger(L, (lua_Integer)++ty_lua_state_of(L)->calls);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, 1, TY_LUA_PROGRAM_SERIAL);
  }
  return lua_tointeger(L, -1);
}

// include(program, inputs) takes a tensor for each input, in order, and gives the list of results.
static int l_include(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  ty_program *program = ty_lua_check_program(L, "program")->program;
  ty_lua_new_program(L)->program = ty_program_retain(program); // a reference of this call's own
  int count = 0;
  for (const ty_op *op = program->body.first; op; op = op->next) count += ty_op_is(op, TY_OP_input);
  const ty_lua_recording *active = ty_lua_recording_now(L);
  luaL_argcheck(L, active && (int)lua_rawlen(L, 2) == count, 2, "not its inputs in a recording");
  if (active->call) ty_lua_hold_for_call(L, active->call); // the statement may be built again
  ty_lua_pin_first(L, active);
  ty_attr *attrs = TY_ATTRS(include, .program.pointer = program, .serial.i = serial_of_program(L));
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_apply(&b, &(ty_args){&include, ty_lua_operands(L, 2, &b), count, attrs});
  return ty_lua_finish_several(L, &b, true, "program");
}

void ty_lua_open_include(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"include", l_include}, {0}});
}
