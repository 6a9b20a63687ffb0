// What the files of the Lua binding share.
//
// Raising unwinds with longjmp, so nothing that can raise is called while a builder or any other
// resource is held in a C variable. A function makes its userdata first, then works with statuses,
// and raises last. Every function has the state as its first upvalue.
#pragma once

#include "src/build/compose.h"
#include "src/build/overwrite.h"
#include "src/exec/runner.h"
#include "src/grad/cuts.h"
#include "src/lua/core/internals.h"
#include "src/lua/core/tables.h"

// The user values of the state.
enum {
  TY_LUA_TENSOR_META = 1,
  TY_LUA_SMALL_META, // the same without __gc
  TY_LUA_PINS,       // by the address of a ty_lua_sites: the functions that it knows by address
  TY_LUA_METHODS,    // of tensors
  TY_LUA_PROGRAM_META,
  TY_LUA_OP_META,
  TY_LUA_ERROR_META,
  TY_LUA_GUARD_META,
  TY_LUA_TUPLE_METHODS,
  TY_LUA_ARRAY_METHODS,
  TY_LUA_RECORDING_META,
  TY_LUA_LIST_GIVEN, // a closure, made early since making one may raise
  TY_LUA_JIT_META,
  TY_LUA_TRACE_META,
  TY_LUA_THROWN,           // see `thrown`
  TY_LUA_HOST_REQUEST,     // a closure, made early since making one may raise
  TY_LUA_RULE_CALL,        // likewise
  TY_LUA_LAYER_PATH,       // a function from modules to a path
  TY_LUA_FILES,            // by name: the lines of a script
  TY_LUA_FUNCTIONS,        // by function: the lines that it was compiled from, or false
  TY_LUA_HOSTED,           // what custom ops and readers keep
  TY_LUA_DESCRIBE_RESULTS, // a function from programs to their `results` sections
  TY_LUA_VARIABLES,        // by the address of a variable: its one userdata
  TY_LUA_KEEP_LINE,        // a closure, made early since making one may raise
  TY_LUA_NEW_PARAMETERS,   // a list that takes each parameter that is made, or nil
  TY_LUA_MODULE,           // the table that `require` gives
  TY_LUA_SLOTS = TY_LUA_MODULE
};

// Stacks that have been seen, to find their frames again.
typedef struct ty_lua_sites {
  ty_program *program; // holds the frames
  ty_map known;
  const struct ty_lua_site *latest[32]; // by level: most stacks are much like the one before
  int depth;                            // of the last stack
  // The activation of a function of ty.jit, or NULL. A capture leaves what is outside it in
  // `outer`.
  const void *anchor;
  ty_origin outer;
  bool has_met_anchor;
} ty_lua_sites;

enum { TY_LUA_DEEPEST_SITE = 256 };

// The innermost branch or loop that Lua has open.
typedef struct ty_lua_nesting {
  uint64_t serial;
  int depth;
  uint64_t outermost; // the serial of the outermost one
} ty_lua_nesting;

// A recording is active while its owner runs or resumes another coroutine. One that has neither a
// program nor a call suspends the older ones.
typedef struct ty_lua_recording {
  ty_recording recording;
  ty_lua_sites sites;
  const ty_origin *fixed; // if not NULL, ops get this origin instead of the caller's stack
  lua_State *owner;
  struct ty_lua_recording *older;
  struct ty_lua_trace *call; // of ty.jit, which then takes the ops
  ty_lua_nesting open;
  uint64_t serial; // of a program that is being built
} ty_lua_recording;

// An eager loop that is running.
typedef struct ty_lua_iterations {
  const lua_State *owner;
  int64_t count;
  struct ty_lua_iterations *outer;
} ty_lua_iterations;

// The digest of the line of an instruction. Lua may free the code, so it holds for one call of
// ty.jit.
typedef struct ty_lua_line_digest {
  const void *instruction;
  uint64_t call, digest;
} ty_lua_line_digest;

typedef struct ty_lua_state {
  ty_context context; // first, so that a builder's context can be cast to the state
  ty_lua_recording *recordings;
  ty_lua_iterations *iterations;
  lua_State *running; // the thread that runs or differentiates a program, and calls custom ops
  const ty_program *program; // the innermost one that is running
  ty_status raising;         // why the context did not open, held while that is raised
  const void *tensor_meta, *small_meta;
  ty_status thrown;  // stands for an error of Lua's, which is kept in a slot
  ty_status partial; // has a stack that ends at the function of ty.jit with this activation
  const void *partial_anchor;
  ty_program *lines;  // holds the lines that made the tensors of ty.jit
  ty_map known_lines; // the user's lines among those, by a digest of each
  uint64_t calls;     // a source of serials
  uint64_t last_read; // a call that must not be collected, since C may be looking at its tensor

  struct ty_compositions *compositions; // the programs that stand in for large eager calls
  struct ty_lua_cache *caches;          // of all functions of ty.jit

  bool has_marked_ids; // some tensor has had the mark of ids.h

  struct tycho_context *api;         // the context, as the host sees it
  bool has_chosen_permissions;       // the host has, or else they follow `io` and `os`
  lua_CFunction io_open, os_execute; // Lua's own, once they have been looked for

  char *own_prefix; // of the chunk names of Tycho's own Lua files
  size_t bytes_at_step, bytes_at_collection;
  int files_cached;
  ty_lua_line_digest line_digests[512]; // by the address of the instruction
} ty_lua_state;

// An eager tensor has data in `value`; a variable has `variable`; a value of a program has `node`.
// One of ty.jit has `call`, and in `value` its type and its id. One that has been finalized has
// none.
typedef struct ty_lua_tensor {
  ty_value value;
  ty_hold hold;      // of an eager tensor, whose data is its value only while this is current
  uint64_t ids_mark; // see ids.h
  ty_variable *variable;
  ty_value *node;
  ty_program *program;
  uint64_t call;
  const ty_frame *made_at;
  bool is_idle; // it is the gradient of a parameter that may not have been used, or came from one
  bool is_own_variable; // the script made the variable, and did not get it from a program
  uint8_t n_copies;     // that eager calls have made of a small tensor
} ty_lua_tensor;

static inline ty_lua_state *ty_lua_state_of(lua_State *L) {
  return ty_lua_first_upvalue(L, TY_LUA_SLOTS);
}
static inline const ty_lua_value *ty_lua_slot(const ty_lua_state *state, int slot) {
  return (const ty_lua_value *)state - TY_LUA_SLOTS + slot - 1;
}
static inline int ty_lua_push_slot(lua_State *L, int slot) {
  return ty_lua_push(L, ty_lua_slot(ty_lua_state_of(L), slot));
}

// state.c
// Pushes the state, for a function that lacks it as an upvalue. NULL if Tycho is not open.
ty_lua_state *ty_lua_push_state(lua_State *L);
// Adds functions to the table on top of the stack.
void ty_lua_add_functions(lua_State *L, const luaL_Reg *functions);
// Makes a metatable, keeps it in a slot, and leaves it on the stack.
void ty_lua_new_meta(lua_State *L, int slot, const char *name, const luaL_Reg *functions);
// `mode` is "k" or "v".
void ty_lua_new_weak_table(lua_State *L, const char *mode);
void *ty_lua_new_object(lua_State *L, size_t size, int meta_slot, int user_values);
void *ty_lua_test_object(lua_State *L, int index, int meta_slot);
// Pushes a userdata that holds one pointer, NULL at first, and gives the address of that pointer.
void *ty_lua_new_handle(lua_State *L, const char *name, const luaL_Reg *methods);
// Raises if the state has been finalized.
ty_context *ty_lua_context(lua_State *L);
// Tells the collector of tensor memory, which it cannot see.
void ty_lua_account(lua_State *L);
// Pushes the text and frees it.
void ty_lua_push_text(lua_State *L, ty_text *text);

// errors.c
// Takes the status. It gets the caller's stack: as its location, or as the caller of the run.
_Noreturn void ty_lua_raise(lua_State *L, ty_status status);
static inline void ty_lua_check(lua_State *L, ty_status status) {
  if (status) ty_lua_raise(L, status);
}
// For a lack of memory that would also keep an error from finding its location.
_Noreturn void ty_lua_no_memory(lua_State *L);
// Whether the error on top of the stack is a lack of memory, Lua's or Tycho's. It never raises.
bool ty_lua_lacked_memory(lua_State *L);
// "a string", "the number 3.5", "f32[2, 3]", for messages.
ty_phrase ty_lua_describe(lua_State *L, int index);
// "WHAT must be WANTED, not ..."
ty_status ty_lua_mismatch(lua_State *L, int index, const char *what, const char *wanted);
// A string that is not empty and has no zero byte.
const char *ty_lua_check_name(lua_State *L, int index, const char *what);
ty_status ty_lua_finalized(const char *what);

// permissions.c
// Raises in the name of `call`, unless the host allows all of `needed`, such as TYCHO_ALLOW_FILES.
void ty_lua_permit(lua_State *L, unsigned needed, const char *call);
// Brings the context's permissions up to date, for the core to see. It may raise.
void ty_lua_review_permissions(lua_State *L);

// stack.c and source.c
// Raises Interrupted if that is due, and the caller is the user's code rather than Tycho's.
void ty_lua_stop_if_users(lua_State *L);
static inline void ty_lua_poll(lua_State *L) {
  if (atomic_load_explicit(&ty_lua_state_of(L)->context.interrupt, memory_order_relaxed))
    ty_lua_stop_if_users(L);
}
// Pushes a script as a function, and keeps its lines for errors. It needs no upvalue.
void ty_lua_load_script(lua_State *L, const char *name, const char *text, size_t size);
// Replaces the Lua function on top of the stack with its bytecode.
void ty_lua_dump(lua_State *L);
ty_origin ty_lua_capture(lua_State *L, ty_lua_sites *sites);
// Pushes the text of the line that a function is running, or nil if that cannot be known.
void ty_lua_push_source_line(lua_State *L, lua_Debug *frame);
// Whether a function is a whole entry of the REPL, which counts as a main chunk.
bool ty_lua_is_entry(lua_State *L, const lua_Debug *frame);
// Pushes a table that must live as long as `sites` is used for more than one capture.
void ty_lua_push_pins(lua_State *L, const ty_lua_sites *sites);
// The `__call` of modules, whose first argument stays the module.
int ty_lua_call_module(lua_State *L);
// The module that an activation is calling, or NULL.
static inline const void *ty_lua_module_at(const ty_lua_activation *activation) {
  const ty_lua_value *function = activation->function;
  bool is_module = function->tag == TY_LUA_C_CLOSURE &&
                   ((const ty_lua_c_closure *)function->object)->function == ty_lua_call_module;
  return is_module ? function[1].object : NULL;
}
// Takes the chunks in the folder of this one for Tycho's own, which stacks leave out.
void ty_lua_claim(lua_State *L, const char *source);

// recording.c
// The recording that calls go to now, or NULL.
ty_lua_recording *ty_lua_recording_now(lua_State *L);
// Begins a builder with the caller's origin. Nothing may raise until it is finished.
void ty_lua_begin(lua_State *L, ty_builder *b);
void ty_lua_begin_in(lua_State *L, ty_builder *b, ty_lua_recording *recording);
void ty_lua_unlink(ty_lua_state *state, const ty_lua_recording *recording);
// Moves `value` into `result`, if both exist, and finishes. Raises a failure, in the name of `op`.
void ty_lua_finish(lua_State *L, ty_builder *b, ty_value *value, ty_lua_tensor *result,
                   const char *op);
// Likewise for the values of `ty_give`, in one table or as results. Gives the number pushed.
int ty_lua_finish_several(lua_State *L, ty_builder *b, bool as_list, const char *op);

// tensor.c
ty_lua_tensor *ty_lua_new_tensor(lua_State *L);
// These push one for the result of a call, and the second also begins its builder.
ty_lua_tensor *ty_lua_new_result(lua_State *L);
ty_lua_tensor *ty_lua_begin_result(lua_State *L, ty_builder *b);

// Pushes one that has no finalizer, with this many bytes after it.
ty_lua_tensor *ty_lua_new_small(lua_State *L, size_t bytes);

static inline ty_lua_tensor *ty_lua_tensor_of(const ty_lua_state *state,
                                              const ty_lua_value *value) {
  if (value->tag != TY_LUA_USERDATA) return NULL;
  ty_lua_userdata *userdata = value->object;
  const void *meta = userdata->metatable;
  return meta == state->tensor_meta || meta == state->small_meta ? (void *)&userdata->next_gray
                                                                 : NULL;
}

static inline ty_lua_tensor *ty_lua_tensor_at(lua_State *L, const ty_lua_state *state, int index) {
  return ty_lua_tensor_of(state, ty_lua_value_at(L, index));
}

static inline ty_lua_tensor *ty_lua_test_tensor(lua_State *L, int index) {
  return ty_lua_tensor_at(L, ty_lua_state_of(L), index);
}

// Raises unless it is a tensor that has not been finalized.
ty_lua_tensor *ty_lua_check_self(lua_State *L, const char *method);
const ty_type *ty_lua_type(const ty_lua_tensor *x);
void ty_lua_hold_node(ty_lua_tensor *x, ty_value *node);
// The data of a tensor, for Lua to read now.
ty_status ty_lua_readable(lua_State *L, const ty_lua_tensor *x, const ty_tensor **data);
// Makes the write that an eager tensor is waiting for, in place if it can. The data of other
// tensors may cease to be their value, unless somebody holds a reference to it.
ty_status ty_lua_write_pending(lua_State *L, ty_lua_tensor *x);
// Makes the data of an eager tensor its value, by a copy if need be. Other tensors are not
// affected.
ty_status ty_lua_make_current(lua_State *L, const ty_lua_tensor *x);
// Pushes a list of these values of a program.
void ty_lua_push_nodes(lua_State *L, ty_value *const *nodes, int count);
void ty_lua_push_shape(lua_State *L, const ty_type *type);

// Pushes the userdata of a variable. There is only one, so Lua can tell variables apart by it.
void ty_lua_push_variable(lua_State *L, ty_variable *variable);

// small.c
// While nothing is being recorded, these push the result and give true, or do nothing if the call
// is not small and simple. The second takes one element, by a position for each axis.
bool ty_lua_call_small(lua_State *L, const ty_op_def *def);
bool ty_lua_pick_element(lua_State *L, const ty_lua_tensor *x, const ty_lua_value *index,
                         int64_t count);
// Gives the small tensor at `index` a buffer, which views and programs can share.
ty_status ty_lua_give_buffer(lua_State *L, int index, ty_lua_tensor *x);

// data.c
// From nested tables, a number or a boolean. `dtype` is -1 to go by the contents. With `exact`, a
// fraction is an error for an integer dtype; without, it is cut off as in a cast.
ty_status ty_lua_to_tensor(lua_State *L, int index, int dtype, bool exact, ty_tensor *tensor);

// arguments.c. These never raise.
ty_value *ty_lua_operand(lua_State *L, int index, ty_builder *b, const char *what);
// The entries of a list, or NULL if the builder has failed.
ty_value **ty_lua_operands(lua_State *L, int index, ty_builder *b);
ty_status ty_lua_integer(lua_State *L, int index, const char *what, int64_t *value);
ty_status ty_lua_dtype(lua_State *L, int index, ty_dtype *dtype);
// The length of a table that has no holes and no other keys, except one named `spare`.
ty_status ty_lua_list_length(lua_State *L, int index, const char *what, const char *spare,
                             int64_t *length);
// An integer, or a scalar tensor of integers.
ty_value *ty_lua_size(lua_State *L, int index, ty_builder *b, const char *what);
// Reads the `count` arguments of a call by the parameters of `args->def`, into `args`. `in` has
// room for TY_MAX_PARAMS + TY_MAX_SIZES operands, and `attrs` for TY_MAX_PARAMS attributes.
void ty_lua_read_arguments(lua_State *L, int count, ty_builder *b, ty_args *args, ty_value **in,
                           ty_attr *attrs);

// habits.c
// What to write for a name of PyTorch's that a "tensor", "ty", "nn" or "optimizer" lacks, or NULL.
const char *ty_lua_habit(const char *owner, const char *name);

// call.c and subscript.c
// Puts the function that calls an op in a table, under the name of the op.
void ty_lua_set_op(lua_State *L, int table, const ty_op_def *def);
int ty_lua_subscript(lua_State *L);
// Sets the field `put` of a table.
void ty_lua_set_put(lua_State *L, int table);

// lineage.c. These never raise.
// The line of the user's code that is running, kept as long as the state. NULL if there is none.
const ty_frame *ty_lua_user_line(lua_State *L);
// The provenance of a tensor that is being used now. Its lineage is borrowed.
ty_status ty_lua_provenance(lua_State *L, const ty_lua_tensor *x, ty_provenance *from);
// Records, inside ty.jit, that a value is leaving the call by a read or as a feed. `x` may be NULL,
// for a lineage alone. `*serial` is 0 at first, and then that of the whole read or run.
ty_status ty_lua_note_exit(lua_State *L, ty_cut_kind kind, ty_lua_tensor *x, ty_lineage *lineage,
                           uint64_t *serial);
// The serial of the latest read that a tensor which is made from Lua's data may depend on.
uint64_t ty_lua_last_read(lua_State *L);

// numbers.c
// Whether the running function has a float among its arguments that a read may have given. It never
// raises.
bool ty_lua_may_take_read(lua_State *L);
// Whether the result of the running function only becomes text.
bool ty_lua_result_is_logged(lua_State *L);

// program.c and op.c
// The user values of a program: the structure that its results are returned in, and a number that
// no other has, once it is asked for.
enum { TY_LUA_PROGRAM_STRUCTURE = 1, TY_LUA_PROGRAM_SERIAL };
ty_runner *ty_lua_new_program(lua_State *L);
// The first argument of a method of programs.
ty_runner *ty_lua_check_program(lua_State *L, const char *method);
// Lets Lua kernels run on this thread. Never raises.
ty_status ty_lua_run(lua_State *L, ty_runner *runner, const ty_request *request,
                     ty_tensor *results);
// `program` is the index of the userdata that holds the op.
void ty_lua_push_op(lua_State *L, int program, const ty_op *op);

// jit.c and hosted.c
// Tells the calls of ty.jit whose break has just failed that its error is on top of the stack.
void ty_lua_note_raised(lua_State *L);
// Ends the calls of ty.jit that are left when the state closes.
void ty_lua_end_calls(lua_State *L, ty_lua_state *state);
// Drops what the functions of ty.jit remember of calls that used a variable.
void ty_lua_forget_variable(ty_lua_state *state, const ty_variable *variable);
// The recording keeps the first argument, which holds custom ops, until there is a program to do
// so.
void ty_lua_pin_first(lua_State *L, const ty_lua_recording *recording);
// Pushes the userdata of a custom op, or nil if it has been collected. Gives whether it is there.
bool ty_lua_push_custom(lua_State *L, const void *custom);
