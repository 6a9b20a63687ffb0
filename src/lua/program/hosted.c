// Custom ops: their definitions, and calling their Lua functions from inside the core.
//
// Lua's `infer` is called as the op is built, and again with each kernel, to check its result. The
// op keeps what it first said as attributes, so passes and the verifier never call Lua.
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/program/custom.h"
#include "src/ops/table.h"
#include "src/tensor/tensor.h"

#define META "tycho.custom_op " TY_VERSION

// The slot TY_LUA_HOSTED is a list of a closure, made early since making one may raise, and a weak
// table from the address of each ty_custom to its userdata.
enum { CALL_PART = 1, USERDATA };
// A failure, as tycho/hosted.lua describes it.
enum { KIND = 1, MESSAGE, HINT, FILE_NAME, LINE, SOURCE };

static void push_kept(lua_State *L, int which) {
  ty_lua_push_slot(L, TY_LUA_HOSTED);
  lua_rawgeti(L, -1, which);
  lua_remove(L, -2);
}

bool ty_lua_push_custom(lua_State *L, const void *custom) {
  push_kept(L, USERDATA);
  bool found = lua_rawgetp(L, -1, custom) == LUA_TUSERDATA;
  lua_remove(L, -2);
  return found;
}

typedef struct request {
  const ty_custom *custom;
  ty_custom_part part;
  int (*push)(lua_State *L, const void *what);
  const void *what;
} request;

static int call_part(lua_State *L) {
  const request *r = lua_touserdata(L, 1);
  if (!ty_lua_push_custom(L, r->custom)) return luaL_error(L, "its functions have been collected");
  lua_getiuservalue(L, -1, 1);
  lua_rawgeti(L, -1, r->part);
  lua_call(L, r->push(L, r->what), 1);
  return 1;
}

// The table on top of the stack keeps the string alive.
static const char *string_at(lua_State *L, int position) {
  const char *string = lua_rawgeti(L, -1, position) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
  lua_pop(L, 1);
  return string;
}

// Anything but a description comes from Lua itself, or from a tensor that cannot be used.
static ty_status status_of_failure(lua_State *L) {
  const char *name = lua_istable(L, -1) ? string_at(L, KIND) : NULL;
  if (!name && ty_lua_lacked_memory(L)) return ty_out_of_memory();
  if (!name || !string_at(L, MESSAGE))
    return ty_fail(TY_EXTERNAL, "%s",
                   lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1)
                                                  : "it gave a value that cannot be used");
  ty_status error = ty_fail(ty_error_kind_named(name), "%s", string_at(L, MESSAGE));
  if (string_at(L, HINT)) ty_hint(error, "%s", string_at(L, HINT));
  ty_frame frame = {.file = string_at(L, FILE_NAME), .source = string_at(L, SOURCE)};
  lua_rawgeti(L, -1, LINE);
  frame.line = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return frame.file ? ty_add_note(error, "raised at", &frame) : error;
}

ty_status ty_custom_call(lua_State *L, const ty_custom *custom, ty_custom_part part,
                         int (*push)(lua_State *L, const void *what), const void *what) {
  if (!L) return ty_fail(TY_INTERNAL, "no Lua thread is there to call it on");
  if (!lua_checkstack(L, LUA_MINSTACK)) return ty_out_of_memory();
  push_kept(L, CALL_PART);
  lua_pushlightuserdata(L, &(request){custom, part, push, what});
  if (lua_pcall(L, 1, 1, 0) == LUA_OK) return TY_OK;
  ty_status error = status_of_failure(L);
  lua_pop(L, 1);
  return error;
}

// Lua may keep them, so each has a counted reference, to a copy if its memory was only lent.
static int push_inputs(lua_State *L, const void *what) {
  const ty_call *call = what;
  int count = TY_ATTR(call, custom, no_inputs).i ? 0 : call->n_in;
  luaL_checkstack(L, count + LUA_MINSTACK, "too many inputs");
  for (int i = 0; i < count; i++) {
    ty_tensor *x = &ty_lua_new_tensor(L)->value.tensor;
    ty_tensor input = ty_tensor_to_keep(call->in[i]);
    if (input.buffer) *x = ty_tensor_share(&input);
    else ty_lua_check(L, ty_make_contiguous(call->runtime, &input, x));
    x->type.holds = 0;
  }
  return count;
}

static ty_status take_result(lua_State *L, ty_call *call) {
  const ty_tensor *y;
  const ty_type *built = &call->out[0]->type;
  TY_TRY(ty_prefix(ty_lua_readable(L, ty_lua_test_tensor(L, -1), &y), "the kernel's result: "));
  if (ty_types_agree(&y->type, built)) return ty_move(call->runtime, y, built->place, call->out[0]);
  return ty_hint(TY_INVALID("the kernel gave %s, but infer said %s when the program was built",
                            TY_SHOW(&y->type), TY_SHOW(built)),
                 "a size that is not known then is -1 in x.shape: compute with x:size(axis)");
}

static ty_status call_kernel(ty_custom *custom, ty_call *call) {
  lua_State *L = custom->state->running;
  TY_TRY(ty_custom_call(L, custom, TY_CUSTOM_KERNEL, push_inputs, call));
  ty_status status = take_result(L, call);
  lua_pop(L, 1);
  return status;
}

// A run samples from its own copy of the random state, and a kernel that began with the same state
// would get the same numbers. So the kernel has another seed, and only its count is kept.
static ty_status call_with_other_seed(ty_custom *custom, ty_call *call) {
  const uint64_t offset = 0x9E3779B97F4A7C15;
  ty_variable *random = custom->state->context.random;
  ty_tensor before = {.type = random->value.type}, after = before;
  ty_status status = ty_tensor_allocate(call->runtime->heap, &before);
  if (!status) status = ty_tensor_allocate(call->runtime->heap, &after);
  if (!status) {
    uint64_t *other = memcpy(before.data, random->value.data, ty_bytes(&before.type));
    uint64_t seed = other[0];
    other[0] += offset;
    ty_variable_set(random, ty_tensor_share(&before));
    status = call_kernel(custom, call);
    uint64_t *left = memcpy(after.data, random->value.data, ty_bytes(&after.type));
    if (left[0] == other[0]) left[0] = seed;
    ty_variable_set(random, ty_tensor_share(&after));
  }
  ty_tensor_release(&before);
  ty_tensor_release(&after);
  return status;
}

// The run would write over what the kernel has assigned since that version.
static ty_status check_assignments(const ty_lua_state *state, uint64_t version) {
  const ty_program *program = state->program;
  bool has_changed = false;
  for (size_t i = 0; i < program->variables.count; i++) {
    const ty_variable *variable = program->variables.items[i];
    has_changed |= variable->version > version && variable != state->context.random;
  }
  for (const ty_op *op = program->body.first; op && has_changed; op = ty_op_following(op)) {
    if (!ty_op_is(op, TY_OP_assign) && !ty_op_is(op, TY_OP_store)) continue;
    const ty_variable *variable = ty_op_variable(op);
    if (variable->version <= version || variable == state->context.random) continue;
    ty_status error = ty_fail(TY_PRECONDITION_NOT_MET,
                              "the kernel has assigned a variable that its program assigns too");
    return ty_add_note(ty_hint(error, "give the value as the op's result, and assign it outside"),
                       "assigned at", op->origin.stack);
  }
  return TY_OK;
}

static ty_status run_kernel(ty_call *call) {
  ty_custom *custom = TY_ATTR(call, custom, self).pointer;
  const ty_lua_state *state = custom->state;
  const ty_variable *random = state->context.random;
  if (!state->program) return call_kernel(custom, call);
  int64_t n_samples = ((const int64_t *)random->value.data)[1];
  uint64_t version = ty_last_variable_version();
  bool run_is_random = false;
  for (size_t i = 0; i < state->program->variables.count; i++)
    run_is_random |= state->program->variables.items[i] == random;
  TY_TRY(run_is_random ? call_with_other_seed(custom, call) : call_kernel(custom, call));
  if (n_samples != ((const int64_t *)random->value.data)[1]) {
    ty_tensor_release(&custom->random);
    custom->random = ty_tensor_share(&random->value);
  }
  return check_assignments(state, version);
}

// A run that reads batches or takes random samples writes the random state, a seed and a count, as
// its own ops left it. If that undid the kernel's samples, the kernel would get the same numbers on
// every run.
static void end_run(ty_hosted *hosted, const ty_error *outcome) {
  ty_custom *custom = (ty_custom *)hosted;
  ty_variable *random = custom->state->context.random;
  const int64_t *left = custom->random.data, *now = random->value.data;
  if (left && !outcome && left[0] == now[0] && left[1] > now[1])
    ty_variable_set(random, ty_tensor_share(&custom->random));
  ty_tensor_release(&custom->random);
}

static ty_status infer_as_built(ty_call *call) {
  ty_ints shape = TY_ATTR(call, custom, shape).ints;
  return ty_result(call, ty_dense_type(TY_ATTR(call, custom, dtype).i, (int)shape.count, shape.at));
}

static void refuse_grad(ty_builder *b, const ty_grad *g) {
  ty_status error = ty_hint(ty_fail(TY_UNIMPLEMENTED, "it has no gradient"),
                            "give ty.custom_op a grad function, or detach the inputs");
  ty_builder_fail(b, ty_error_locate(error, g->y->def));
}

// TY_ANY_KIND keeps it from being folded, and has its inputs put in buffers of their own.
static const ty_op_def model = {
    .params = {PARAM("inputs", TENSORS), PARAM("self", HOSTED), PARAM("dtype", DTYPE),
               PARAM("shape", SHAPE), OPTION("no_inputs", BOOL, 0)},
    .traits = TY_PRIVATE | TY_UNIQUE | TY_ANY_KIND | TY_TAKES_HALVES,
    .infer = infer_as_built,
    .n_attrs = TY_ATTR_COUNT(custom),
};

static void destroy(ty_hosted *hosted) {
  ty_tensor_release(&((ty_custom *)hosted)->random);
  ty_free(hosted);
}

static ty_custom *new_custom(ty_lua_state *state, const char *name, bool has_grad) {
  size_t bytes = strlen(name) + 1;
  ty_custom *custom = ty_alloc_zeroed(1, sizeof *custom + bytes);
  if (!custom) return NULL;
  custom->hosted =
      (ty_hosted){.references = 1, .runs_scripts = true, .destroy = destroy, .end_run = end_run};
  custom->state = state;
  custom->def = model;
  custom->def.name = memcpy(custom->name, name, bytes);
  custom->def.grad = has_grad ? ty_custom_grad : refuse_grad;
  custom->kernel =
      (ty_kernel){TY_OUTSIDE_OP, ~0U, TY_KERNEL_STRIDED | TY_KERNEL_HOSTED | TY_KERNEL_PORTABLE,
                  .run = run_kernel, .backend = "lua"};
  custom->def.own_kernel = &custom->kernel;
  return custom;
}

static int release(lua_State *L) {
  ty_hosted **hosted = luaL_checkudata(L, 1, META);
  ty_hosted_release(*hosted);
  *hosted = NULL;
  return 0;
}

// custom_op(name, parts) gives the userdata of a new op.
static int l_custom_op(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  if (ty_is_op_name(name))
    ty_lua_raise(L, ty_hint(ty_fail(TY_ALREADY_EXISTS, "custom_op: Tycho has an op '%s'", name),
                            "choose another name, such as 'my_%s'", name));
  bool has_grad = lua_rawgeti(L, 2, TY_CUSTOM_GRAD) != LUA_TNIL;
  push_kept(L, USERDATA);
  ty_custom **made = lua_newuserdatauv(L, sizeof(ty_custom *), 1);
  *made = NULL;
  luaL_setmetatable(L, META);
  lua_pushvalue(L, 2);
  lua_setiuservalue(L, -2, 1);
  *made = new_custom(ty_lua_state_of(L), name, has_grad);
  if (!*made) ty_lua_raise(L, ty_out_of_memory());
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -3, *made);
  return 1;
}

// Calls a part on the arguments after the first, and leaves its result on the stack.
static void call_on_arguments(lua_State *L, const ty_custom *custom, ty_custom_part part) {
  int count = lua_gettop(L) - 1;
  luaL_checkstack(L, count + LUA_MINSTACK, "too many inputs");
  lua_getiuservalue(L, 1, 1);
  lua_rawgeti(L, -1, part);
  lua_remove(L, -2);
  for (int i = 0; i < count; i++) lua_pushvalue(L, i + 2);
  if (lua_pcall(L, count, 1, 0) != LUA_OK)
    ty_lua_raise(L, ty_blame(status_of_failure(L), custom->name));
}

// From the shape and the dtype in the list on top of the stack.
static ty_status read_type(lua_State *L, ty_type *type) {
  lua_rawgeti(L, -1, 2);
  TY_TRY(ty_lua_dtype(L, -1, &type->dtype));
  lua_rawgeti(L, -2, 1);
  if (lua_rawlen(L, -1) > TY_MAX_RANK)
    return TY_INVALID("infer gave %d sizes, but a tensor has at most %d axes",
                      (int)lua_rawlen(L, -1), TY_MAX_RANK);
  for (; type->rank < lua_rawlen(L, -1); lua_pop(L, 1)) {
    lua_rawgeti(L, -1, type->rank + 1);
    type->shape[type->rank++] = lua_tointeger(L, -1);
  }
  return TY_OK;
}

void ty_lua_pin_first(lua_State *L, const ty_lua_recording *recording) {
  if (recording->call) {
    lua_pushvalue(L, 1);
    ty_lua_hold_for_call(L, recording->call);
    return;
  }
  ty_lua_push_slot(L, TY_LUA_PINS);
  if (lua_rawgetp(L, -1, &recording->sites) == LUA_TTABLE) { // a rule or a `grad` holds it itself
    lua_pushvalue(L, 1);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
  }
  lua_pop(L, 2);
}

static int record(lua_State *L, ty_custom *custom, const ty_lua_recording *recording) {
  int count = lua_gettop(L) - 1;
  ty_type type = {0};
  ty_lua_pin_first(L, recording);
  // The kernel is about to run, and must see the assignments and the random samples before it.
  if (recording->call && ty_trace_can_write(&recording->call->trace))
    ty_lua_check(L, ty_lua_write_variables(L, "a custom op ran"));
  call_on_arguments(L, custom, TY_CUSTOM_INFER);
  ty_lua_check(L, ty_blame(read_type(L, &type), custom->name));
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder b;
  ty_lua_begin(L, &b);
  b.origin.call = custom->name;
  ty_value **in = ty_builder_alloc(&b, (count + 1) * sizeof(ty_value *));
  for (int i = 0; i < count && in; i++) in[i] = ty_lua_operand(L, i + 2, &b, "each input");
  if (in && !count) in[0] = ty_integer(&b, 0);
  ty_attr *attrs = TY_ATTRS(custom, .self.pointer = custom, .dtype.i = type.dtype,
                            .shape.ints = {type.rank, type.shape}, .no_inputs.i = !count);
  ty_value *y = ty_emit(&b, &(ty_args){&custom->def, in, TY_MAX(count, 1), attrs});
  ty_lua_finish(L, &b, y, result, custom->name);
  if (recording->call) recording->call->has_waiting_kernel = true;
  ty_lua_run_kernels(L, recording);
  return 1;
}

// As in a program, the kernel gets the values of variables, and gives a tensor that is new.
static int compute(lua_State *L, const ty_custom *custom) {
  int count = lua_gettop(L) - 1;
  for (int i = 2; i <= count + 1; i++) {
    ty_lua_tensor *value = ty_lua_new_tensor(L);
    ty_builder b;
    ty_lua_begin(L, &b);
    ty_lua_finish(L, &b, ty_lift(&b, ty_lua_operand(L, i, &b, "each input")), value, custom->name);
    lua_replace(L, i);
  }
  call_on_arguments(L, custom, TY_CUSTOM_KERNEL);
  ty_lua_tensor *result = ty_lua_new_tensor(L);
  ty_builder b;
  ty_lua_begin(L, &b);
  ty_lua_finish(L, &b, ty_lift(&b, ty_lua_operand(L, -2, &b, "the result")), result, custom->name);
  for (int i = 2; i <= count + 1 && ty_is_float(ty_lua_type(result)->dtype); i++)
    ty_lua_check(L, ty_lineage_add(&result->value.from.lineage,
                                   ty_lua_test_tensor(L, i)->value.from.lineage));
  return 1;
}

// apply_custom(op, ...) gives the result.
static int l_apply_custom(lua_State *L) {
  ty_custom *custom = *(ty_custom **)luaL_checkudata(L, 1, META);
  if (!custom) ty_lua_raise(L, ty_lua_finalized("op"));
  const ty_lua_recording *recording = ty_lua_recording_now(L);
  return recording ? record(L, custom, recording) : compute(L, custom);
}

// custom_ops_of(program) gives a set that must be kept for as long as the program may run.
static int l_custom_ops_of(lua_State *L) {
  const ty_program *program = ty_lua_check_program(L, "program")->program;
  lua_newtable(L);
  for (size_t i = 0; i < program->hosted.count; i++) {
    if (ty_lua_push_custom(L, program->hosted.items[i])) {
      lua_pushboolean(L, true);
      lua_rawset(L, -3);
    } else {
      lua_pop(L, 1);
    }
  }
  return 1;
}

void ty_lua_open_hosted(lua_State *L) {
  static const luaL_Reg functions[] = {{"custom_op", l_custom_op},
                                       {"apply_custom", l_apply_custom},
                                       {"custom_ops_of", l_custom_ops_of},
                                       {0}};
  ty_lua_add_functions(L, functions);
  luaL_newmetatable(L, META);
  ty_lua_add_functions(L, (luaL_Reg[]){{"__gc", release}, {0}});
  lua_pop(L, 1);
  lua_createtable(L, USERDATA, 0);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, call_part, 1);
  lua_rawseti(L, -2, CALL_PART);
  ty_lua_new_weak_table(L, "v");
  lua_rawseti(L, -2, USERDATA);
  lua_setiuservalue(L, lua_upvalueindex(1), TY_LUA_HOSTED);
}
