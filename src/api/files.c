// Loading and saving programs.
#include "src/api/objects.h"
#include "src/formats/safetensors.h"
#include "src/formats/saved.h"
#include "src/formats/sniff.h"

static ty_status read_bundle(ty_heap *heap, const char *path, ty_file *file, ty_bundle *bundle) {
  ty_format format;
  TY_TRY(ty_sniff(file, &format));
  if (format == TY_ONNX_MODEL)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED, "it is an ONNX model, which only a script can import"),
                   "convert it in one: ty.save(\"model.tycho\", ty.load \"model.onnx\")");
  if (format != TY_SAFETENSORS) return TY_INVALID("it is not a saved program");
  TY_TRY(ty_read_safetensors(heap, path, file, TY_MAP_HUB_CACHE, bundle));
  return ty_bundle_sort(bundle);
}

// The `results` section is only kept, so that saving again leaves a script the same tables.
static ty_status unpack(tycho_context *context, const ty_bundle *bundle, tycho_program **program) {
  ty_parsed parsed;
  TY_TRY(ty_program_unpack(context->core, bundle, &parsed));
  char *results = parsed.results ? ty_alloc_zeroed(parsed.results_length + 1, 1) : NULL;
  if (results) memcpy(results, parsed.results, parsed.results_length);
  ty_status status = parsed.results && !results ? ty_out_of_memory()
                                                : ty_api_program(context, parsed.program, program);
  ty_program_release(parsed.program);
  if (status) ty_free(results);
  else (*program)->results = results;
  return status;
}

static ty_status load(tycho_context *context, const char *path, tycho_program **program) {
  ty_context *core;
  TY_API_NEED(program);
  *program = NULL;
  TY_TRY(ty_api_core(context, &core));
  TY_API_NEED(path);
  ty_file file;
  ty_bundle bundle = {0};
  ty_status status = ty_file_open(path, &file);
  if (!status) status = read_bundle(core->runtime.heap, path, &file, &bundle);
  status = ty_file_close(&file, status);
  if (!status) status = unpack(context, &bundle, program);
  ty_bundle_free(&bundle);
  return ty_prefix(status, "%s: ", path);
}

tycho_error *tycho_program_load(tycho_context *context, const char *path, tycho_program **program) {
  return ty_api_error_in(__func__, load(context, path, program));
}

static ty_status write_bundle(const char *path, const ty_bundle *bundle) {
  ty_output out;
  ty_status status = ty_output_open(path, &out);
  return ty_output_finish(&out, status ? status : ty_write_safetensors(&out, bundle));
}

static ty_status save(const tycho_program *program, const char *path) {
  ty_context *core;
  TY_API_NEED(program);
  TY_API_NEED(path);
  TY_TRY(ty_api_core(program->context, &core));
  ty_bundle bundle = {0};
  ty_status status =
      ty_program_pack(core, program->runner.program, program->results, false, &bundle);
  if (!status) status = ty_prefix(write_bundle(path, &bundle), "%s: ", path);
  ty_bundle_free(&bundle);
  return status;
}

tycho_error *tycho_program_save(const tycho_program *program, const char *path) {
  return ty_api_error_in(__func__, save(program, path));
}
