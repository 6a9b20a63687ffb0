// Opening a context, and reading and checking its options.
#include "src/build/context.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/base/log.h"
#include "src/ir/op_def.h"
#include "src/runtime/native.h"
#include "src/runtime/ranks.h"

ty_options ty_context_options(const ty_context *context) {
  const ty_runtime *runtime = &context->runtime;
  return (ty_options){runtime->threads,
                      context->log,
                      ty_isa_name(runtime->isa),
                      context->check_nan,
                      context->jit,
                      !runtime->native                                  ? TY_NATIVE_OFF
                      : ty_get_native_service()->waits(context->native) ? TY_NATIVE_WAIT
                                                                        : TY_NATIVE_ON,
                      runtime->is_fast ? "fast" : "exact",
                      (int64_t)ty_heap_cache_limit(runtime->heap),
                      runtime->pages_out};
}

static ty_status find_isa(const char *name, ty_isa *isa) {
  for (*isa = 0; *isa < TY_ISA_COUNT; ++*isa)
    if (strcmp(name, ty_isa_name(*isa)) == 0)
      return ty_isa_supported(*isa) ? TY_OK
                                    : ty_fail(TY_UNIMPLEMENTED, "this processor lacks %s", name);
  return TY_INVALID("isa must be 'plain', 'avx2', 'avx512' or 'neon', not '%s'", name);
}

static void choose_threads(ty_context *context) {
  int allowed = TY_MIN(context->wanted_threads, context->most_threads);
  int affordable = ty_pool_most_threads();
  context->runtime.threads = TY_MIN(allowed, affordable);
}

ty_status ty_context_configure(ty_context *context, const ty_options *options) {
  ty_isa isa;
  if (options->threads < 1 || options->threads > TY_MAX_THREADS)
    return TY_INVALID("threads must be from 1 to %d, not %" PRId64, TY_MAX_THREADS,
                      options->threads);
  if (options->threads > context->most_threads)
    return TY_INVALID("threads must be at most %d, which is the host's cap, not %" PRId64,
                      context->most_threads, options->threads);
  if (options->log < 0 || options->log > TY_LOG_PASSES)
    return TY_INVALID("log must be from 0 to %d, not %" PRId64, TY_LOG_PASSES, options->log);
  if (options->cache_bytes < 0)
    return TY_INVALID("cache_bytes must be at least 0, not %" PRId64, options->cache_bytes);
  TY_TRY(find_isa(options->isa, &isa));
  bool is_fast = strcmp(options->precision, "fast") == 0;
  if (!is_fast && strcmp(options->precision, "exact") != 0)
    return TY_INVALID("precision must be 'exact' or 'fast', not '%s'", options->precision);
  if (options->native)
    TY_TRY(ty_prefix(ty_context_permit(context, TYCHO_ALLOW_COMPILER), "native: "));
  if (options->log > context->log)
    TY_TRY(ty_prefix(ty_context_permit(context, TYCHO_ALLOW_TERMINAL), "log: "));
  if (options->threads != context->runtime.threads) {
    context->wanted_threads = (int)options->threads;
    choose_threads(context);
  }
  context->runtime.isa = isa;
  context->runtime.is_fast = is_fast;
  context->runtime.pages_out = options->page_out;
  context->runtime.native = options->native == TY_NATIVE_OFF ? NULL : context->native;
  ty_get_native_service()->set_waiting(context->native, options->native == TY_NATIVE_WAIT);
  context->log = (int)options->log;
  context->check_nan = options->check_nan;
  context->jit = options->jit;
  ty_heap_set_cache_limit(context->runtime.heap, (size_t)options->cache_bytes);
  return TY_OK;
}

void ty_context_limit_threads(ty_context *context, int threads) {
  context->most_threads = threads ? threads : TY_MAX_THREADS;
  choose_threads(context);
}

void ty_context_allow(ty_context *context, unsigned allowed) {
  context->runtime.denied = ~allowed;
  if (!(allowed & TYCHO_ALLOW_COMPILER)) context->runtime.native = NULL;
}

void ty_note_fallback(ty_context *context, const char *op, const ty_frame *line, ty_place place) {
  context->devices.fallbacks++;
  if (context->log)
    ty_log("%s:%d: %s falls back to the CPU: %s has no kernel for it", line ? line->file : "?",
           line ? line->line : 0, op, ty_place_name(place));
}

static ty_status read_integer(const char *text, int64_t *value) {
  char *end;
  *value = strtoll(text, &end, 10);
  return *end ? TY_INVALID("it must be a whole number, not '%s'", text) : TY_OK;
}

static ty_status read_switch(const char *text, bool *value) {
  *value = strcmp(text, "1") == 0 || strcmp(text, "true") == 0;
  if (*value || strcmp(text, "0") == 0 || strcmp(text, "false") == 0) return TY_OK;
  return TY_INVALID("it must be 1, 0, true or false, not '%s'", text);
}

static ty_status read_option(const char *name, const char *text, ty_options *options) {
  if (strcmp(name, "TYCHO_THREADS") == 0) return read_integer(text, &options->threads);
  if (strcmp(name, "TYCHO_LOG") == 0) return read_integer(text, &options->log);
  if (strcmp(name, "TYCHO_CACHE_BYTES") == 0) return read_integer(text, &options->cache_bytes);
  if (strcmp(name, "TYCHO_CHECK_NAN") == 0) return read_switch(text, &options->check_nan);
  if (strcmp(name, "TYCHO_JIT") == 0) return read_switch(text, &options->jit);
  if (strcmp(name, "TYCHO_PAGE_OUT") == 0) return read_switch(text, &options->page_out);
  if (strcmp(name, "TYCHO_ISA") == 0) {
    options->isa = text;
    return TY_OK;
  }
  if (strcmp(name, "TYCHO_PRECISION") == 0) {
    options->precision = text;
    return TY_OK;
  }
  if (strcmp(text, "wait") == 0) {
    options->native = TY_NATIVE_WAIT;
    return TY_OK;
  }
  bool is_on;
  TY_TRY(ty_hint(read_switch(text, &is_on), "it may also be wait"));
  options->native = is_on;
  return TY_OK;
}

static ty_status read_environment(ty_context *context) {
  static const char *const names[] = {"TYCHO_THREADS",   "TYCHO_LOG",         "TYCHO_CHECK_NAN",
                                      "TYCHO_JIT",       "TYCHO_ISA",         "TYCHO_NATIVE",
                                      "TYCHO_PRECISION", "TYCHO_CACHE_BYTES", "TYCHO_PAGE_OUT"};
  for (size_t i = 0; i < TY_COUNT(names); i++) {
    const char *text = getenv(names[i]);
    if (!text || !*text) continue;
    ty_options options = ty_context_options(context);
    ty_status status = read_option(names[i], text, &options);
    TY_TRY(ty_prefix(status ? status : ty_context_configure(context, &options), "%s: ", names[i]));
  }
  return TY_OK;
}

static ty_status make_random_state(ty_context *context) {
  ty_tensor state = {.type = ty_dense_type(TY_I64, 1, (int64_t[]){2})};
  TY_TRY(ty_tensor_zeros(context->runtime.heap, &state));
  TY_TRY(ty_variable_new(state, &context->random));
  return ty_variable_rename(context->random, "random_state");
}

ty_status ty_context_open(ty_context *context) {
  *context =
      (ty_context){.runtime = {ty_heap_new(), ty_get_rank_service()->threads(), ty_best_isa()}};
  if (!context->runtime.heap) return ty_out_of_memory();
  context->runtime.devices = &context->devices;
  context->runtime.interrupt = &context->interrupt;
  context->runtime.pages_out = true;
  context->jit = true;
  context->most_threads = TY_MAX_THREADS;
  context->wanted_threads = context->runtime.threads;
  choose_threads(context);
  ty_pool_enter();
  context->native = ty_get_native_service()->open();
  context->runtime.native = context->native;
  if (!context->native) return ty_out_of_memory();
  ty_op_table_load();
  TY_TRY(read_environment(context));
  return make_random_state(context);
}

void ty_context_close(ty_context *context) {
  if (!context->runtime.heap) return;
  ty_get_native_service()->close(context->native);
  ty_variable_release(context->random);
  ty_heap_close(context->runtime.heap);
  ty_pool_leave();
  *context = (ty_context){0};
}
