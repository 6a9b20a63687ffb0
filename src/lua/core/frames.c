// Lua gives a call the line on which its whole expression begins, so every link of a method chain
// has the first line. The instruction that fetched the callee has the right one.
#include "src/lua/core/frames.h"

#include <ctype.h>

#include "src/lua/core/binding.h"

// The opcodes of Lua 5.4 that matter here.
enum {
  LOAD_INTEGER = 1, // the instructions from here to LOAD_NIL load literals
  LOAD_NIL = 8,
  GET_TABLE = 12,
  GET_INDEX = 13,
  SET_FIELD = 18,
  NEW_TABLE = 19,
  METAMETHOD = 46,
  METAMETHOD_OF_INTEGER = 47,
  METAMETHOD_OF_CONSTANT = 48,
  JUMP = 56,
  CALL = 68,
  TAIL_CALL = 69,
  SET_LIST = 78,
  EXTRA_ARGUMENT = 82
};
enum { MOST_NESTED_THREADS = 200 }; // Lua's limit on nested C calls

static int opcode_of(uint32_t instruction) { return (int)(instruction & 0x7F); }
static int register_of(uint32_t instruction) { return (int)(instruction >> 7 & 0xFF); }

// The callee lies in a register that its arguments do not touch, and that some instruction before
// them has set. One that is the result of another call is named where that call's callee is.
static const uint32_t *fetch_of_callee(const uint32_t *call) {
  for (const uint32_t *at = call - 1;; at--) {
    int opcode = opcode_of(*at), distance = register_of(*call) - register_of(*at);
    if (opcode == JUMP || opcode == EXTRA_ARGUMENT || opcode == CALL) continue;
    if (distance == 0 || (opcode == LOAD_NIL && distance > 0)) return at;
  }
}

// Lua tells only the line of the running instruction, so another is made that for a moment.
static int line_of(lua_State *L, lua_Debug *level, const uint32_t *instruction) {
  ty_lua_activation *activation = (ty_lua_activation *)level->i_ci;
  const uint32_t *running = activation->next_instruction;
  activation->next_instruction = instruction + 1;
  lua_getinfo(L, "l", level);
  activation->next_instruction = running;
  return level->currentline;
}

typedef struct line_ends {
  char first, last; // 0 for a line without code, or one whose text is not known
} line_ends;

static line_ends ends_of_line(lua_State *L, lua_Debug *level, int line) {
  line_ends ends = {0};
  level->currentline = line;
  ty_lua_push_source_line(L, level);
  for (const char *c = lua_tostring(L, -1); c && *c && strncmp(c, "--", 2) != 0; c++) {
    if (isspace((unsigned char)*c)) continue;
    if (!ends.first) ends.first = *c;
    ends.last = *c;
  }
  lua_pop(L, 1);
  return ends;
}

// Lua writes a subscript's instruction only when it has read the next token. If that begins a line,
// and is no name that begins a statement, the bracket ends the last line with code before it.
static int line_of_subscript(lua_State *L, lua_Debug *level, const uint32_t *subscript) {
  int line = line_of(L, level, subscript);
  char first = ends_of_line(L, level, line).first, last = 0;
  if (!first || first == '_' || first == ']' || isalnum((unsigned char)first)) return line;
  int before = line;
  while (!last && before > TY_MAX(level->linedefined, 1))
    last = ends_of_line(L, level, --before).last;
  if (last != ']') return line;
  // An earlier instruction on this line shows that the bracket is on it too.
  return line_of(L, level, subscript - 1) == line ? line : before;
}

void ty_lua_find_line(lua_State *L, lua_Debug *level) {
  const uint32_t *running = ty_lua_instruction_at(level);
  int opcode = opcode_of(*running), line = line_of(L, level, running);
  if (opcode == CALL || opcode == TAIL_CALL) {
    int named_at = line_of(L, level, fetch_of_callee(running));
    line = TY_MAX(line, named_at);
  } else if (opcode == GET_TABLE || opcode == GET_INDEX) {
    line = line_of_subscript(L, level, running);
  }
  level->currentline = line;
}

bool ty_lua_drops_results(const lua_Debug *level) {
  uint32_t running = *ty_lua_instruction_at(level);
  return opcode_of(running) == CALL && running >> 24 == 1; // one more than the results it keeps
}

static bool loads_literal(uint32_t instruction) {
  return opcode_of(instruction) >= LOAD_INTEGER && opcode_of(instruction) <= LOAD_NIL;
}

// Whether it may be a part of the constructor of a table in `target` that holds only literals.
static bool fills_with_literals(uint32_t instruction, int target) {
  int opcode = opcode_of(instruction);
  bool sets_constant = instruction >> 15 & 1;
  if (opcode == SET_FIELD) return sets_constant || (int)(instruction >> 24) > target;
  return loads_literal(instruction) || opcode == NEW_TABLE || opcode == SET_LIST ||
         opcode == EXTRA_ARGUMENT;
}

// `last` is the last instruction with that register. A jump before a literal makes it only one of
// the choices of `and` or `or`.
static bool sets_literal(const uint32_t *last, int target) {
  for (const uint32_t *at = last; fills_with_literals(*at, target); at--) {
    bool is_first = loads_literal(*at) || opcode_of(*at) == NEW_TABLE;
    if (is_first && register_of(*at) == target) return opcode_of(at[-1]) != JUMP;
  }
  return false;
}

bool ty_lua_passes_literal(const lua_Debug *level, int position) {
  const uint32_t *running = ty_lua_instruction_at(level);
  int opcode = opcode_of(*running), second = (int)(*running >> 16 & 0xFF);
  if (opcode == METAMETHOD_OF_INTEGER || opcode == METAMETHOD_OF_CONSTANT) return true;
  if (opcode == METAMETHOD) {
    // A literal is loaded right before the operator's own instruction. Some instruction has set a
    // register that is no parameter, so the operator is not the first of its function.
    int operand = position == 1 ? register_of(*running) : second;
    return operand >= level->nparams && loads_literal(running[-2]) &&
           register_of(running[-2]) == operand;
  }
  if ((opcode != CALL && opcode != TAIL_CALL) || position >= second) return false;
  int target = register_of(*running) + position;
  for (const uint32_t *at = running - 1, *callee = fetch_of_callee(running); at > callee; at--)
    if (register_of(*at) == target && opcode_of(*at) != JUMP && opcode_of(*at) != EXTRA_ARGUMENT)
      return sets_literal(at, target);
  return false;
}

static bool is_active(lua_State *thread) {
  lua_Debug level;
  return thread && lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &level);
}

// A thread that waits is inside the C function that resumes: coroutine.resume has the coroutine as
// an argument, and what coroutine.wrap gives has it as an upvalue.
static lua_State *resumed_by(lua_State *thread) {
  lua_Debug level;
  if (!lua_getstack(thread, 0, &level) || !lua_getinfo(thread, "Su", &level) ||
      level.what[0] != 'C')
    return NULL;
  for (int i = 1; i <= level.nups + lua_gettop(thread); i++) {
    lua_State *held = lua_tothread(thread, i <= level.nups ? lua_upvalueindex(i) : i - level.nups);
    if (held != thread && is_active(held)) return held;
  }
  return NULL;
}

lua_State *ty_lua_resumer_of(lua_State *L, lua_State *thread) {
  if (!lua_checkstack(L, 1)) return NULL;
  lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
  lua_State *outer = lua_tothread(L, -1);
  lua_pop(L, 1);
  for (int i = 0; outer && outer != thread && i < MOST_NESTED_THREADS; i++) {
    lua_State *inner = resumed_by(outer);
    if (inner == thread) return outer;
    outer = inner;
  }
  return NULL;
}
