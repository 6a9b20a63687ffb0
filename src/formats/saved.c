#include "src/formats/saved.h"

#include <stdlib.h>

#include "src/build/initial.h"
#include "src/ops/table.h"

#define FORMAT "tycho"
#define VERSION "1"
#define WRITER "Tycho " TY_VERSION

// An op outside the table is made of things that only this process has.
static ty_status check_op(const ty_op *op) {
  if (ty_op_find(op->def->name) == op->def) return TY_OK;
  if (ty_is_engine(op))
    return ty_hint(
        ty_fail(TY_UNIMPLEMENTED, "a program that is lowered to an engine cannot be saved"),
        "save the program that it came from, and lower that after loading");
  ty_status error =
      ty_op_is(op, TY_OP_read)
          ? ty_hint(ty_fail(TY_UNIMPLEMENTED, "a program that reads batches cannot be saved"),
                    "declare inputs with ty.data, and feed it the batches")
          : ty_hint(ty_fail(TY_UNIMPLEMENTED, "a program with the custom op '%s' cannot be saved",
                            op->def->name),
                    "a file holds no code: write the op with Tycho's own");
  return ty_error_locate(error, op);
}

// JSON is UTF-8, and a script may not be. Such bytes stand only in the strings and the comments of
// the text, so they can be escaped.
static void add_as_utf8(ty_text *out, const char *text) {
  while (*text) {
    const char *end = text;
    for (int length; *end && (length = ty_character_length((const unsigned char *)end));)
      end += length;
    ty_text_append(out, text, end - text);
    if (*end) ty_text_printf(out, "\\%03d", (unsigned char)*end++);
    text = end;
  }
}

typedef struct packer {
  const ty_runtime *runtime;
  ty_bundle *bundle;
  ty_status status;
} packer;

static bool put_tensor(void *user, const char *name, const ty_tensor *tensor) {
  packer *p = user;
  if (p->status) return true;
  ty_tensor *kept = ty_bundle_add(p->bundle, name);
  p->status = kept ? ty_move(p->runtime, tensor, TY_CPU, kept) : ty_out_of_memory();
  return true;
}

static ty_status annotate(ty_bundle *bundle, const ty_text *text) {
  ty_text escaped = {0};
  add_as_utf8(&escaped, ty_text_string(text));
  ty_status status = text->failed || escaped.failed
                         ? ty_out_of_memory()
                         : ty_bundle_annotate(bundle, "program", ty_text_string(&escaped));
  ty_text_free(&escaped);
  TY_TRY(status);
  TY_TRY(ty_bundle_annotate(bundle, "format", FORMAT));
  TY_TRY(ty_bundle_annotate(bundle, "version", VERSION));
  return ty_bundle_annotate(bundle, "writer", WRITER);
}

static const char *metadatum(const ty_bundle *bundle, const char *key) {
  for (size_t i = 0; i < bundle->metadata.count; i++)
    if (strcmp(bundle->metadata.items[i].key, key) == 0) return bundle->metadata.items[i].value;
  return NULL;
}

static ty_status ask_for_newer(ty_status error, const ty_bundle *bundle) {
  const char *writer = metadatum(bundle, "writer");
  if (!writer) return ty_hint(error, "load it with a newer Tycho");
  return ty_hint(error, "load it with a newer Tycho: it was saved by %.40s, and this is " WRITER,
                 writer);
}

static ty_status ask_for_op(ty_status error, const ty_bundle *bundle) {
  if (!ty_error_is_open(ask_for_newer(error, bundle)) || !error->hint) return error;
  return ty_hint(error, "if the op is a plug-in's, load that first; otherwise %s", error->hint);
}

// Nothing else is looked at first, since a later version may have changed anything else.
static ty_status check_version(const ty_bundle *bundle) {
  const char *format = metadatum(bundle, "format"), *version = metadatum(bundle, "version");
  if (!format || strcmp(format, FORMAT) != 0) return TY_INVALID("it is not a saved program");
  if (!version) return TY_INVALID("its metadata has no 'version'");
  if (strcmp(version, VERSION) == 0) return TY_OK;
  if (*version < '1' || version[strspn(version, "0123456789")])
    return TY_INVALID("its version must be a whole number from 1, not '%.40s'", version);
  return ask_for_newer(
      ty_fail(TY_UNIMPLEMENTED,
              "its format has version %.40s, and this Tycho reads up to version " VERSION, version),
      bundle);
}

typedef struct unpacker {
  const ty_bundle *bundle;
  ty_parse_options plain;
  bool lacks_op;
} unpacker;

static unpacker *unpacker_of(void *host) { return ((ty_parse_host *)host)->user; }

static ty_status find_op(void *host, const char *name, const ty_op_def **def) {
  ty_status status = unpacker_of(host)->plain.find_op(host, name, def);
  unpacker_of(host)->lacks_op = status != TY_OK;
  return status;
}

// Kernels are no part of the format: an op whose backend is not here runs on the CPU's.
static ty_status find_kernel(void *host, ty_op *op, const char *backend) {
  ty_error_free(unpacker_of(host)->plain.find_kernel(host, op, backend));
  op->block->program->has_place = false;
  return TY_OK;
}

static int compare_name(const void *name, const void *tensor) {
  return strcmp(name, ((const ty_named_tensor *)tensor)->name);
}

static ty_status get_tensor(void *host, const char *name, ty_tensor *tensor) {
  const ty_bundle *bundle = unpacker_of(host)->bundle;
  const ty_named_tensor *found =
      bundle->tensors.count
          ? bsearch(name, bundle->tensors.items, bundle->tensors.count, sizeof *found, compare_name)
          : NULL;
  if (!found) return TY_INVALID("the file lacks the tensor '%s'", name);
  if (found->fault) return TY_INVALID("'%s': %s", name, found->fault->message);
  *tensor = ty_tensor_share(&found->tensor);
  return TY_OK;
}

// The parser's error is located in a text that the user has never seen. The new error has no
// location yet.
static ty_status restate(ty_status error, const unpacker *u) {
  if (!error) return TY_OK;
  ty_status stated =
      u->lacks_op
          ? ask_for_op(ty_fail(TY_UNIMPLEMENTED, "in its program, %s", error->message), u->bundle)
      : error->kind == TY_RESOURCE_EXHAUSTED
          ? ty_fail(error->kind, "in its program, %s", error->message)
          : TY_INVALID("its program is damaged: %s", error->message);
  ty_error_free(error);
  return stated;
}

static ty_status parse(ty_context *context, unpacker *u, const char *text, ty_parsed *parsed) {
  ty_parse_host host = {context, u};
  ty_parse_options options = u->plain = ty_parse_options_of(&host, "(saved program)");
  options.find_op = find_op;
  options.find_kernel = find_kernel;
  options.get_tensor = get_tensor;
  return ty_program_parse(text, strlen(text), &options, parsed);
}

ty_status ty_program_unpack(ty_context *context, const ty_bundle *bundle, ty_parsed *parsed) {
  *parsed = (ty_parsed){0};
  TY_TRY(check_version(bundle));
  const char *text = metadatum(bundle, "program");
  if (!text) return TY_INVALID("its metadata has no 'program'");
  unpacker u = {.bundle = bundle};
  return restate(parse(context, &u, text, parsed), &u);
}

// The parser has limits that the builder lacks, so a program that exceeds them must fail when it is
// saved, while it still exists.
static ty_status check_loads(ty_context *context, const ty_bundle *bundle) {
  ty_parsed parsed;
  ty_status error =
      parse(context, &(unpacker){.bundle = bundle}, metadatum(bundle, "program"), &parsed);
  ty_program_release(parsed.program);
  if (!error) return TY_OK;
  ty_status stated =
      ty_fail(error->kind, "the program could not be loaded again: %s", error->message);
  ty_error_free(error);
  return stated;
}

ty_status ty_program_pack(ty_context *context, const ty_program *program, const char *results,
                          bool strips_source, ty_bundle *bundle) {
  for (const ty_op *op = program->body.first; op; op = ty_op_following(op)) TY_TRY(check_op(op));
  TY_TRY(ty_draw_all(context, program));
  packer p = {&context->runtime, bundle, TY_OK};
  ty_text text = {0};
  ty_program_write_whole(&text, program,
                         &(ty_write_options){context->random, results, put_tensor, &p,
                                             strips_source ? TY_WITHOUT_SOURCE : TY_REDACTED});
  ty_status status = p.status ? p.status : annotate(bundle, &text);
  ty_text_free(&text);
  TY_TRY(status);
  TY_TRY(ty_bundle_sort(bundle));
  return check_loads(context, bundle);
}
