// The cache of one function. It is bounded, and evicts what was used longest ago.
#include "src/jit/path.h"
#include "src/jit/template.h"

enum { MOST_EVENTS = 256 };

ty_jit *ty_jit_new(void) {
  ty_jit *jit = ty_alloc_zeroed(1, sizeof *jit);
  if (jit) jit->references = 1;
  return jit;
}

void ty_jit_release(ty_jit *jit) {
  if (!jit || --jit->references) return;
  while (jit->paths.count) ty_path_free(TY_VEC_POP(&jit->paths));
  while (jit->templates.count) ty_template_free(TY_VEC_POP(&jit->templates));
  TY_VEC_FREE(&jit->paths);
  TY_VEC_FREE(&jit->templates);
  TY_VEC_FREE(&jit->stats.events);
  ty_free(jit);
}

ty_jit_stats *ty_jit_stats_of(ty_jit *jit) { return &jit->stats; }

static bool has_variable(const ty_program *program, const ty_variable *variable) {
  for (size_t i = 0; i < program->variables.count; i++)
    if (program->variables.items[i] == variable) return true;
  return false;
}

void ty_jit_forget_variable(ty_jit *jit, const ty_variable *variable) {
  if (jit->is_running) return;
  for (size_t i = jit->paths.count; i--;) {
    ty_path *path = jit->paths.items[i];
    if (path->users || !has_variable(path->recording.program, variable)) continue;
    jit->paths.items[i] = TY_VEC_POP(&jit->paths);
    ty_path_free(path);
  }
  for (size_t i = jit->templates.count; i--;) {
    ty_template *t = jit->templates.items[i];
    if (!has_variable(t->runner.program, variable)) continue;
    jit->templates.items[i] = TY_VEC_POP(&jit->templates);
    ty_template_free(t);
  }
}

void ty_jit_note(ty_jit *jit, bool is_break, const ty_frame *line, const char *reason) {
  ty_jit_stats *stats = &jit->stats;
  ++*(is_break ? &stats->breaks : &stats->compiles);
  for (size_t i = 0; i < stats->events.count; i++) {
    ty_jit_event *event = &stats->events.items[i];
    if (event->line != line || event->is_break != is_break || strcmp(event->reason, reason) != 0)
      continue;
    event->count++;
    return;
  }
  if (stats->events.count < MOST_EVENTS)
    (void)TY_VEC_PUSH(&stats->events, (ty_jit_event){line, reason, is_break, 1});
}

// False if there is room already, or if every path is in use.
static bool evict_path(ty_jit *jit) {
  ty_path **oldest = NULL;
  size_t statements = 0;
  for (size_t i = 0; i < jit->paths.count; i++) {
    ty_path **path = &jit->paths.items[i];
    statements += (*path)->statements.count;
    if (!(*path)->users && (!oldest || (*path)->last_used < (*oldest)->last_used)) oldest = path;
  }
  if (!oldest || (jit->paths.count < TY_MOST_PATHS && statements < TY_MOST_STATEMENTS))
    return false;
  ty_path_free(*oldest);
  *oldest = TY_VEC_POP(&jit->paths);
  return true;
}

ty_status ty_jit_add_path(ty_jit *jit, ty_path **path) {
  while (evict_path(jit)) {
  }
  *path = ty_alloc_zeroed(1, sizeof **path);
  if (!*path) return ty_out_of_memory();
  ty_status status = ty_recording_open(&(*path)->recording);
  if (!status && !TY_VEC_PUSH(&jit->paths, *path)) status = ty_out_of_memory();
  if (status) ty_path_free(*path);
  return status;
}
