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

// A run only borrows the values of variables, and writes over those that nobody else holds. But a
// script may assign a variable in mid-run, or take its value to keep. So the values are held here.
ty_status ty_run_hosted(ty_runner *runner, ty_context *context, ty_feed *feeds, size_t n_feeds,
                        const char *const *fetches, size_t n_fetches, ty_tensor *results) {
  ty_program *program = runner->program;
  ty_hosted *const *hosted = program->hosted.items;
  size_t n_hosted = program->hosted.count;
  if (!n_hosted) return ty_run(runner, context, feeds, n_feeds, fetches, n_fetches, results);
  TY_TRY(ty_prefix(ty_check_idle(program), "run: "));
  size_t n_held = runs_scripts(program) ? program->variables.count : 0;
  ty_buffer **held = n_held ? ty_alloc_zeroed(n_held, sizeof(ty_buffer *)) : NULL;
  if (n_held && !held) return ty_out_of_memory();
  for (size_t i = 0; i < n_held; i++)
    held[i] = ty_buffer_retain(program->variables.items[i]->value.buffer);
  for (size_t i = 0; i < n_hosted; i++)
    if (hosted[i]->begin_run) hosted[i]->begin_run(hosted[i]);
  program->is_running = true;
  ty_status status = ty_run(runner, context, feeds, n_feeds, fetches, n_fetches, results);
  program->is_running = false;
  for (size_t i = 0; i < n_hosted; i++)
    if (hosted[i]->end_run) hosted[i]->end_run(hosted[i], status);
  for (size_t i = 0; i < n_held; i++) ty_buffer_release(held[i]);
  ty_free(held);
  return status;
}
