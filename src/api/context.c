// Contexts, their caps, and interrupts.
#include "src/api/objects.h"
#include "src/tensor/host_memory.h"

const char *tycho_version(void) { return TY_VERSION; }

ty_status ty_api_attach(ty_context *core, tycho_context **context) {
  if (!(*context = ty_alloc_zeroed(1, sizeof **context))) return ty_out_of_memory();
  (*context)->references = 1;
  (*context)->core = core;
  return TY_OK;
}

void ty_api_release_context(tycho_context *context) {
  if (!context || --context->references) return;
  ty_context_close(&context->own);
  ty_free(context);
}

void ty_api_detach(tycho_context *context) {
  if (!context) return;
  while (context->programs) ty_api_empty_program(context->programs);
  context->core = NULL;
  ty_api_release_context(context);
}

ty_status ty_api_core(const tycho_context *context, ty_context **core) {
  TY_API_NEED(context);
  if ((*core = context->core)) return TY_OK;
  return ty_fail(TY_PRECONDITION_NOT_MET, "the context has been closed with its Lua state");
}

static ty_status open_context(tycho_context **context) {
  TY_API_NEED(context);
  TY_TRY(ty_api_attach(NULL, context));
  ty_status status = ty_context_open((*context)->core = &(*context)->own);
  if (status) ty_api_release_context(*context), *context = NULL;
  return status;
}

tycho_error *tycho_context_new(tycho_context **context) {
  return ty_api_error_in(__func__, open_context(context));
}

void tycho_context_free(tycho_context *context) {
  if (context && context->core == &context->own) ty_api_release_context(context);
}

static ty_status limit_threads(tycho_context *context, int threads) {
  ty_context *core;
  TY_TRY(ty_api_core(context, &core));
  if (threads < 0) return TY_INVALID("the cap must be 0 or more, not %d", threads);
  ty_context_limit_threads(core, threads);
  return TY_OK;
}

tycho_error *tycho_limit_threads(tycho_context *context, int threads) {
  return ty_api_error_in(__func__, limit_threads(context, threads));
}

tycho_error *tycho_limit_memory(tycho_context *context, size_t bytes) {
  ty_context *core;
  ty_status status = ty_api_core(context, &core);
  if (!status) ty_heap_set_limit(core->runtime.heap, bytes);
  return ty_api_error_in(__func__, status);
}

void tycho_interrupt(tycho_context *context) {
  if (context && context->core) atomic_store(&context->core->interrupt, true);
}
