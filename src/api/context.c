// Contexts, their caps and interrupts, and the errors that hosts read.
#include "src/api/objects.h"
#include "src/tensor/tensor.h"

const char *tycho_version(void) { return TY_VERSION; }

ty_status ty_api_attach(ty_context *core, tycho_context **context) {
  *context = ty_alloc_zeroed(1, sizeof **context);
  if (!*context) return ty_out_of_memory();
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
  *core = context->core;
  if (*core) return TY_OK;
  return ty_fail(TY_PRECONDITION_NOT_MET, "the context has been closed with its Lua state");
}

static ty_status open_context(tycho_context **context) {
  TY_API_NEED(context);
  TY_TRY(ty_api_attach(NULL, context));
  (*context)->core = &(*context)->own;
  ty_status status = ty_context_open((*context)->core);
  if (status) {
    ty_api_release_context(*context);
    *context = NULL;
  }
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

// Errors, as hosts read them.

_Static_assert((int)TYCHO_INTERNAL == TY_INTERNAL && (int)TYCHO_EXTERNAL == TY_EXTERNAL &&
                   TY_INTERNAL + 1 == TY_ERROR_KIND_COUNT,
               "the public kinds are the core's");

// It has no status, as that of the core is not a constant.
static tycho_error no_memory = {.report = "ResourceExhausted: out of memory"};

tycho_error *ty_api_error(ty_status status) {
  if (!status) return NULL;
  if (!ty_error_is_open(status)) return &no_memory;
  ty_text text = {0};
  ty_error_write(&text, status);
  const char *report = text.failed ? NULL : ty_error_keep(status, ty_text_string(&text));
  ty_text_free(&text);
  tycho_error *error = report ? TY_NEW(&status->arena, tycho_error, 1) : NULL;
  if (!error) {
    ty_error_free(status);
    return &no_memory;
  }
  *error = (tycho_error){status, report};
  return error;
}

tycho_error *ty_api_error_in(const char *function, ty_status status) {
  return ty_api_error(status && !status->op ? ty_prefix(status, "%s: ", function) : status);
}

static const ty_error *facts(const tycho_error *error) {
  static const ty_error none = {.kind = TY_INVALID_ARGUMENT};
  return !error ? &none : error->status ? error->status : ty_out_of_memory();
}

tycho_error_kind tycho_error_kind_of(const tycho_error *error) {
  return (tycho_error_kind)facts(error)->kind;
}

const char *tycho_error_message(const tycho_error *error) { return facts(error)->message; }
const char *tycho_error_report(const tycho_error *error) { return error ? error->report : NULL; }
const char *tycho_error_op(const tycho_error *error) { return facts(error)->op; }
int64_t tycho_error_op_id(const tycho_error *error) { return facts(error)->op_id; }

const char *tycho_error_file(const tycho_error *error) {
  return facts(error)->frames ? facts(error)->frames->file : NULL;
}

int tycho_error_line(const tycho_error *error) {
  return facts(error)->frames ? facts(error)->frames->line : 0;
}

void tycho_error_free(tycho_error *error) {
  if (error) ty_error_free(error->status);
}
