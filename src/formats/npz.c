// NumPy's .npz: a ZIP archive with an .npy file for each name.
#include "src/formats/npy.h"
#include "src/formats/sniff.h"
#include "src/formats/zip.h"

#define SUFFIX ".npy"
// The one entry of the metadata that an archive keeps, in its comment, where NumPy ignores it.
#define KEPT_KEY "tycho.base"

static ty_status read_member(ty_heap *heap, const ty_file *file, const ty_zip_member *member,
                             ty_tensor *tensor, ty_bundle *bundle) {
  if (!ty_ends_with(member->name, SUFFIX))
    return ty_bundle_set_aside(bundle, TY_INVALID("it is not an .npy file"));
  ty_stream stream;
  ty_status status =
      ty_stream_open(&stream, member->packing, file, member->start, member->packed_size);
  stream.capacity = TY_MIN(stream.capacity, member->size);
  stream.sums = true;
  if (!status) status = ty_read_npy_stream(heap, &stream, tensor);
  ty_stream_close(&stream);
  if (stream.is_unsupported) return ty_bundle_set_aside(bundle, status);
  if (!status && stream.crc != member->crc) return TY_INVALID("it is damaged: its CRC is wrong");
  return status;
}

static ty_status check_is_npz(const ty_zip_member *members, size_t count) {
  const char *other = NULL;
  bool has_array = false;
  for (const ty_zip_member *member = members; member < members + count; member++) {
    if (ty_ends_with(member->name, "/data.pkl")) return ty_refuse_pickle("a PyTorch checkpoint");
    if (ty_ends_with(member->name, SUFFIX)) has_array = true;
    else if (!other && !ty_ends_with(member->name, "/")) other = member->name;
  }
  if (has_array || !other) return TY_OK;
  return TY_INVALID("it is a ZIP archive but not an .npz file: it holds '%s'", other);
}

ty_status ty_read_npz(ty_heap *heap, const ty_file *file, ty_bundle *bundle) {
  ty_zip_member *members;
  size_t count;
  char *comment;
  TY_TRY(ty_zip_list(file, &bundle->strings, &members, &count, &comment));
  if (strncmp(comment, KEPT_KEY "=", strlen(KEPT_KEY "=")) == 0)
    TY_TRY(ty_bundle_annotate(bundle, KEPT_KEY, comment + strlen(KEPT_KEY "=")));
  TY_TRY(check_is_npz(members, count));
  for (const ty_zip_member *member = members; member < members + count; member++) {
    if (ty_ends_with(member->name, "/")) continue;
    size_t suffix = ty_ends_with(member->name, SUFFIX) ? strlen(SUFFIX) : 0;
    const char *name =
        ty_arena_substring(&bundle->strings, member->name, strlen(member->name) - suffix);
    ty_tensor *tensor = name ? ty_bundle_add(bundle, name) : NULL;
    if (!tensor) return ty_out_of_memory();
    TY_TRY(ty_prefix(read_member(heap, file, member, tensor, bundle), "'%s': ", name));
  }
  return ty_bundle_sort(bundle);
}

static ty_status write_member(ty_zip_writer *zip, const ty_named_tensor *entry) {
  const ty_tensor *tensor = &entry->tensor;
  ty_text name = {0}, header = {0};
  ty_text_printf(&name, "%s" SUFFIX, entry->name);
  ty_status status = name.failed ? ty_out_of_memory() : ty_npy_header(&tensor->type, &header);
  if (!status) status = ty_zip_add(zip, name.data, &header, tensor->data, ty_bytes(&tensor->type));
  ty_text_free(&name);
  ty_text_free(&header);
  return ty_prefix(status, "'%s': ", entry->name);
}

ty_status ty_write_npz(ty_output *out, const ty_bundle *bundle) {
  ty_zip_writer zip = {.out = out};
  ty_text comment = {0};
  for (size_t i = 0; i < bundle->metadata.count; i++)
    if (strcmp(bundle->metadata.items[i].key, KEPT_KEY) == 0)
      ty_text_printf(&comment, KEPT_KEY "=%s", bundle->metadata.items[i].value);
  ty_status status = comment.failed ? ty_out_of_memory() : TY_OK;
  for (size_t i = 0; i < bundle->tensors.count && !status; i++)
    status = write_member(&zip, &bundle->tensors.items[i]);
  status = ty_zip_finish(&zip, ty_text_string(&comment), status);
  ty_text_free(&comment);
  return status;
}
