#include "src/ops/context.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/ops/table.h"

ty_status ty_context_set_threads(ty_context *context, int64_t threads) {
  if (threads < 1 || threads > TY_MAX_THREADS)
    return TY_INVALID("threads must be from 1 to %d, not %" PRId64, TY_MAX_THREADS, threads);
  context->runtime.threads = (int)threads;
  return TY_OK;
}

ty_status ty_context_set_isa(ty_context *context, const char *name) {
  for (ty_isa isa = 0; isa < TY_ISA_COUNT; isa++) {
    if (strcmp(name, ty_isa_name(isa)) != 0) continue;
    if (!ty_isa_supported(isa)) return ty_fail(TY_UNIMPLEMENTED, "this processor lacks %s", name);
    context->runtime.isa = isa;
    return TY_OK;
  }
  return TY_INVALID("isa must be 'plain', 'avx2' or 'avx512', not '%s'", name);
}

ty_status ty_context_seed(ty_context *context, int64_t seed) {
  ty_tensor state = {.type = ty_dense_type(TY_I64, 1, (int64_t[]){2})};
  TY_TRY(ty_tensor_zeros(context->runtime.heap, &state));
  *(int64_t *)state.data = seed;
  if (context->random) {
    ty_variable_set(context->random, state);
    return TY_OK;
  }
  TY_TRY(ty_variable_new(state, &context->random));
  return ty_variable_rename(context->random, "random_state");
}

static ty_status read_environment(ty_context *context) {
  const char *threads = getenv("TYCHO_THREADS"), *isa = getenv("TYCHO_ISA");
  if (threads && *threads) {
    char *end;
    long long count = strtoll(threads, &end, 10);
    if (*end) return TY_INVALID("TYCHO_THREADS must be a whole number, not '%s'", threads);
    TY_TRY(ty_prefix(ty_context_set_threads(context, count), "TYCHO_THREADS: "));
  }
  return isa && *isa ? ty_prefix(ty_context_set_isa(context, isa), "TYCHO_ISA: ") : TY_OK;
}

ty_status ty_context_open(ty_context *context) {
  *context = (ty_context){.runtime = {ty_heap_new(), ty_available_cpus(), TY_ISA_COUNT - 1}};
  if (!context->runtime.heap) return ty_out_of_memory();
  context->runtime.interrupt = &context->interrupt;
  ty_pool_enter();
  ty_op_table_load();
  while (!ty_isa_supported(context->runtime.isa)) context->runtime.isa--;
  TY_TRY(read_environment(context));
  return ty_context_seed(context, 0);
}

void ty_context_close(ty_context *context) {
  if (!context->runtime.heap) return;
  ty_variable_release(context->random);
  ty_heap_close(context->runtime.heap);
  ty_pool_leave();
  *context = (ty_context){0};
}
