// Protecting a run from the scripts that its custom ops and readers call.
#include "src/exec/hosted_run.h"

ty_status ty_check_idle(const ty_program *program) {
  if (!program->is_running) return TY_OK;
  return ty_hint(ty_fail(TY_PRECONDITION_NOT_MET, "the program is running already"),
                 "a kernel may run other programs, but not run or change its own");
}

static bool runs_scripts(const ty_program *program) {
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->runs_scripts) return true;
  return false;
}

// A run only borrows the values of variables, and overwrites those that nobody else holds. But a
// script may assign a variable during the run, or keep its value, so this holds all the values.
ty_status ty_begin_hosted_run(ty_program *program, const ty_execution *run, ty_hosted_run *hosted) {
  *hosted = (ty_hosted_run){program};
  if (!program->hosted.count) return TY_OK;
  if (runs_scripts(program)) {
    hosted->held = ty_alloc_zeroed(program->variables.count + 1, sizeof(ty_buffer *));
    if (!hosted->held) return ty_out_of_memory();
    for (size_t i = 0; i < program->variables.count; i++)
      hosted->held[i] =
          ty_buffer_retain(ty_stand_in(run, program->variables.items[i])->value.buffer);
  }
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->begin_run)
      program->hosted.items[i]->begin_run(program->hosted.items[i]);
  program->is_running = true;
  return TY_OK;
}

void ty_end_hosted_run(const ty_hosted_run *hosted, const ty_error *outcome) {
  ty_program *program = hosted->program;
  program->is_running = false;
  for (size_t i = 0; i < program->hosted.count; i++)
    if (program->hosted.items[i]->end_run)
      program->hosted.items[i]->end_run(program->hosted.items[i], outcome);
  for (size_t i = 0; hosted->held && hosted->held[i]; i++) ty_buffer_release(hosted->held[i]);
  ty_free(hosted->held);
}
