// Reading a line with libedit, which is loaded on first use. Without it there is no editor.
#include "src/base/fork.h"
#include "src/base/optional.h"
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

#ifdef TY_HAS_LIBEDIT
#include <dlfcn.h>
#include <errno.h>
#include <histedit.h>
#include <locale.h>

#define EDITOR "tycho.editor"
// clang-format off
#define FUNCTIONS(X) \
  X(el_init) X(el_end) X(el_gets) X(el_set) X(el_wset) X(el_get) X(el_source) X(el_line) \
  X(el_insertstr) X(history_init) X(history_end) X(history)
// clang-format on

enum { PROMPT = 2, COMPLETER }; // the arguments of `read`

static struct {
  FUNCTIONS(TY_OPTIONAL_FIELD)
  bool is_loaded;
} lib;

typedef struct editor {
  EditLine *line;
  History *history;
  locale_t utf8; // libedit drops what is no character in the locale, and the host's must stay
  lua_State *reader;
  bool cancelled;
} editor;

static void load(void) {
  void *library = dlopen("libedit.so.2", RTLD_LAZY | RTLD_LOCAL); // Debian's number
  if (!library) library = dlopen("libedit.so.0", RTLD_LAZY | RTLD_LOCAL);
#define FIND(name) &&ty_find_symbol(library, #name, &lib.name)
  lib.is_loaded = library FUNCTIONS(FIND);
}

static editor *editor_of(EditLine *line) {
  void *self = NULL;
  lib.el_get(line, EL_CLIENTDATA, &self);
  return self;
}

static const char *give_prompt(EditLine *line) {
  lua_State *L = editor_of(line)->reader;
  return L ? lua_tostring(L, PROMPT) : "";
}

static unsigned char cancel(EditLine *line, int key) {
  editor_of(line)->cancelled = true;
  return CC_EOF;
}

static int call_completer(lua_State *L) {
  const LineInfo *typed = lua_touserdata(L, 2);
  lua_settop(L, 1);
  lua_pushlstring(L, typed->buffer, typed->cursor - typed->buffer);
  lua_call(L, 1, 2);
  return 2;
}

// No error may unwind through libedit.
static unsigned char complete(EditLine *line, int key) {
  lua_State *L = editor_of(line)->reader;
  unsigned char outcome = CC_REFRESH_BEEP;
  lua_pushcfunction(L, call_completer);
  lua_pushvalue(L, COMPLETER);
  lua_pushlightuserdata(L, (void *)lib.el_line(line));
  if (lua_pcall(L, 2, 2, 0) == LUA_OK && lua_type(L, -2) == LUA_TSTRING) {
    if (lib.el_insertstr(line, lua_tostring(L, -2)) == 0) outcome = CC_REFRESH;
    if (lua_type(L, -1) == LUA_TSTRING) {
      printf("\n%s\n", lua_tostring(L, -1));
      outcome = CC_REDISPLAY;
    }
  }
  lua_settop(L, COMPLETER);
  return outcome;
}

static editor *check_editor(lua_State *L) {
  editor *self = luaL_checkudata(L, 1, EDITOR);
  luaL_argcheck(L, self->line, 1, "closed");
  return self;
}

// editor:read(prompt, completer) gives a line, false after Ctrl-C, or nil at the end of the input.
// completer(text before the cursor) gives text to insert, and perhaps text to show below.
static int l_read(lua_State *L) {
  editor *self = check_editor(L);
  luaL_checkstring(L, PROMPT);
  lua_settop(L, COMPLETER);
  self->reader = L;
  self->cancelled = false;
  int count = 0;
  locale_t hosts = uselocale(self->utf8);
  lib.el_set(self->line, EL_PREP_TERM,
             1); // before the prompt shows, so that no key is echoed twice
  const char *text = lib.el_gets(self->line, &count);
  bool cancelled = self->cancelled || (count < 0 && errno == EINTR);
  lib.el_set(self->line, EL_PREP_TERM, 0);
  uselocale(hosts);
  self->reader = NULL;
  if (cancelled) lua_pushboolean(L, false);
  else lua_pushstring(L, text);
  return 1;
}

// editor:remember(text) adds to what the arrow keys bring back.
static int l_remember(lua_State *L) {
  editor *self = check_editor(L);
  const char *text = luaL_checkstring(L, 2);
  locale_t hosts = uselocale(self->utf8);
  lib.history(self->history, &(HistEvent){0}, H_ENTER, text);
  uselocale(hosts);
  return 0;
}

static int close_editor(lua_State *L) {
  editor *self = luaL_checkudata(L, 1, EDITOR);
  if (self->line) lib.el_end(self->line);
  if (self->history) lib.history_end(self->history);
  if (self->utf8) freelocale(self->utf8);
  *self = (editor){0};
  return 0;
}

// While a line is edited Ctrl-C is a key, since a signal just before the read would go unseen.
static void configure(editor *self, int history_size) {
  EditLine *line = self->line;
  lib.history(self->history, &(HistEvent){0}, H_SETSIZE, history_size);
  lib.history(self->history, &(HistEvent){0}, H_SETUNIQUE, 1);
  lib.el_set(line, EL_CLIENTDATA, self);
  lib.el_set(line, EL_HIST, lib.history, self->history);
  lib.el_set(line, EL_PROMPT, give_prompt);
  lib.el_set(line, EL_SIGNAL, 1);
  lib.el_set(line, EL_EDITOR, "emacs");
  lib.el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
  lib.el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
  lib.el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
  lib.el_source(line, NULL);
  lib.el_set(line, EL_SETTY, "-d", "-intr", NULL);
  lib.el_wset(line, EL_ADDFN, L"tycho-complete", L"Complete a name", complete);
  lib.el_wset(line, EL_ADDFN, L"tycho-cancel", L"Drop the entry", cancel);
  lib.el_set(line, EL_BIND, "^I", "tycho-complete", NULL);
  lib.el_set(line, EL_BIND, "^C", "tycho-cancel", NULL);
}

// editor(history_size) gives an editor on standard input and output, or nil.
static int l_editor(lua_State *L) {
  static const luaL_Reg methods[] = {{"read", l_read},
                                     {"remember", l_remember},
                                     {"__close", close_editor},
                                     {"__gc", close_editor},
                                     {0}};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int history_size = (int)luaL_checkinteger(L, 1);
  ty_lua_permit(L, TYCHO_ALLOW_TERMINAL, "the REPL");
  ty_once(&once, load);
  if (!lib.is_loaded) return 0;
  editor *self = memset(lua_newuserdatauv(L, sizeof *self, 0), 0, sizeof *self);
  if (luaL_newmetatable(L, EDITOR)) {
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
  }
  lua_setmetatable(L, -2);
  self->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t hosts = uselocale(self->utf8);
  self->history = lib.history_init();
  if (self->history) self->line = lib.el_init("tycho", stdin, stdout, stderr);
  if (self->line) configure(self, history_size);
  uselocale(hosts);
  return self->line != NULL;
}
#else
static int l_editor(lua_State *L) { return 0; }
#endif

void ty_lua_open_editor(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"editor", l_editor}, {0}});
}
