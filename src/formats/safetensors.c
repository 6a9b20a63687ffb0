#include "src/formats/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>

#include "src/formats/json_file.h"
#include "src/formats/sniff.h"

#define METADATA "__metadata__"

enum { LENGTH_SIZE = 8, LARGEST_HEADER = 100 * 1000 * 1000, DEEPEST = 32 };

typedef struct entry {
  const char *name, *dtype;
  bool is_unsupported; // no tensor can hold it
  size_t rank;
  ty_type type;
  int64_t begin, end;
} entry;

static ty_status check_header_size(uint64_t size) {
  if (size <= LARGEST_HEADER) return TY_OK;
  return ty_fail(TY_RESOURCE_EXHAUSTED, "its header takes %s, over the limit of 100 MB",
                 ty_show_bytes((double)size).text);
}

static ty_status parse_json(const unsigned char *text, size_t size, json_t **root) {
  bool in_string = false;
  for (int64_t i = 0, depth = 0; i < (int64_t)size; i++) {
    if (text[i] == '"') in_string = !in_string;
    else if (in_string) i += text[i] == '\\';
    else if (text[i] == ']' || text[i] == '}') depth--;
    else if ((text[i] == '[' || text[i] == '{') && ++depth > DEEPEST)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "its JSON is nested deeper than the limit of %d",
                     DEEPEST);
  }
  json_error_t error;
  TY_TRY(ty_load_json((const char *)text, size, JSON_REJECT_DUPLICATES, root, &error));
  if (*root) return TY_OK;
  bool is_short = json_error_code(&error) == json_error_premature_end_of_input;
  return TY_INVALID("its JSON is %s: %s", is_short ? "cut off" : "damaged", error.text);
}

// Negative for anything but a whole number from 0 up.
static int64_t count_at(const json_t *list, size_t index) {
  const json_t *value = json_array_get(list, index);
  return json_is_integer(value) ? json_integer_value(value) : -1;
}

static ty_status parse_entry(const json_t *description, entry *e) {
  const char *dtype = json_string_value(json_object_get(description, "dtype"));
  const json_t *shape = json_object_get(description, "shape"),
               *offsets = json_object_get(description, "data_offsets");
  if (!dtype || !json_is_array(shape) || json_array_size(offsets) != 2)
    return TY_INVALID("the header does not give its dtype, shape and two data_offsets");
  e->begin = count_at(offsets, 0);
  e->end = count_at(offsets, 1);
  if (e->begin < 0 || e->end < e->begin) return TY_INVALID("its data_offsets are not a range");
  e->dtype = dtype;
  e->rank = json_array_size(shape);
  e->is_unsupported =
      e->rank > TY_MAX_RANK || !ty_dtype_find(TY_SAFETENSORS_NAMES, dtype, &e->type.dtype);
  if (e->is_unsupported) return TY_OK;
  e->type.rank = e->rank;
  for (int axis = 0; axis < e->type.rank; axis++) {
    e->type.shape[axis] = count_at(shape, axis);
    if (e->type.shape[axis] < 0)
      return TY_INVALID("the size of its axis %d is not a whole number from 0 up", axis + 1);
  }
  TY_TRY(ty_check_extent(&e->type));
  int64_t size = ty_bytes(&e->type);
  if (size == e->end - e->begin) return TY_OK;
  return TY_INVALID("%s takes %" PRId64 " bytes, but its data_offsets span %" PRId64,
                    TY_SHOW(&e->type), size, e->end - e->begin);
}

static ty_status parse_metadata(json_t *metadata, ty_bundle *bundle) {
  const char *key;
  json_t *value;
  if (!json_is_object(metadata) && !json_is_null(metadata))
    return TY_INVALID("its " METADATA " is not a JSON object");
  json_object_foreach(metadata, key, value) {
    if (!json_is_string(value)) return TY_INVALID("its metadata '%s' is not a string", key);
    TY_TRY(ty_bundle_annotate(bundle, key, json_string_value(value)));
  }
  return TY_OK;
}

static int by_offset(const void *a, const void *b) {
  const entry *x = a, *y = b;
  if (x->begin != y->begin) return x->begin < y->begin ? -1 : 1;
  return (x->end > y->end) - (x->end < y->end);
}

// The format wants each byte of the data to belong to exactly one tensor.
static ty_status check_layout(entry *entries, size_t count, int64_t size) {
  qsort(entries, count, sizeof *entries, by_offset);
  int64_t end = 0;
  for (size_t i = 0; i < count; end = entries[i++].end) {
    if (entries[i].begin < end)
      return TY_INVALID("the data of '%s' and '%s' overlap", entries[i - 1].name, entries[i].name);
    if (entries[i].begin > end)
      return TY_INVALID("there is a gap before the data of '%s'", entries[i].name);
  }
  if (end == size) return TY_OK;
  ty_status error =
      TY_INVALID("%s: its header announces %" PRId64 " bytes of data, and %" PRId64 " follow",
                 end > size ? "the file is cut off" : "it is too long", end, size);
  return end > size ? ty_hint(error, "download or copy it again") : error;
}

static ty_status why_foreign(const entry *e) {
  if (e->rank <= TY_MAX_RANK)
    return ty_fail(TY_UNIMPLEMENTED, "there is no dtype for its type, %.20s", e->dtype);
  return TY_INVALID("it has %zu axes, and a tensor has at most %d", e->rank, TY_MAX_RANK);
}

static ty_status load_entry(ty_heap *heap, ty_file *file, size_t data, const entry *e,
                            ty_bundle *bundle) {
  ty_tensor *tensor = ty_bundle_add(bundle, e->name);
  if (!tensor) return ty_out_of_memory();
  if (e->is_unsupported) return ty_bundle_set_aside(bundle, why_foreign(e));
  tensor->type = e->type;
  return ty_file_tensor(heap, file, data + e->begin, tensor);
}

static ty_status load_entries(ty_heap *heap, ty_file *file, size_t data, json_t *header,
                              entry *entries, ty_bundle *bundle) {
  const char *name;
  json_t *value;
  size_t count = 0;
  if (!json_is_object(header)) return TY_INVALID("its header is not a JSON object");
  json_object_foreach(header, name, value) {
    entries[count].name = name;
    if (strcmp(name, METADATA) == 0) TY_TRY(parse_metadata(value, bundle));
    else TY_TRY(ty_prefix(parse_entry(value, &entries[count++]), "'%s': ", name));
  }
  TY_TRY(check_layout(entries, count, (int64_t)(file->size - data)));
  for (const entry *e = entries; e < entries + count; e++)
    TY_TRY(ty_prefix(load_entry(heap, file, data, e, bundle), "'%s': ", e->name));
  return TY_OK;
}

ty_status ty_read_safetensors(ty_heap *heap, const char *path, ty_file *file, ty_mapping mapping,
                              ty_bundle *bundle) {
  uint64_t size = file->size < LENGTH_SIZE ? 0 : ty_little_endian(file->bytes, LENGTH_SIZE);
  TY_TRY(check_header_size(size));
  if (LENGTH_SIZE + size > file->size)
    return ty_hint(TY_INVALID("the file is cut off in its header"), "download or copy it again");
  if (mapping == TY_MAP_ALWAYS || (mapping == TY_MAP_HUB_CACHE && ty_is_in_hub_cache(path)))
    TY_TRY(ty_file_map(heap, file));
  TY_TRY(ty_file_hold(file, LENGTH_SIZE + size));
  json_t *header = NULL;
  TY_TRY(parse_json(file->bytes + LENGTH_SIZE, size, &header));
  entry *entries = ty_alloc_zeroed(json_object_size(header) + 1, sizeof *entries);
  ty_status status = entries ? load_entries(heap, file, LENGTH_SIZE + size, header, entries, bundle)
                             : ty_out_of_memory();
  ty_free(entries);
  json_decref(header);
  return status;
}

static ty_status read_shard(ty_heap *heap, const char *path, int threads, ty_mapping mapping,
                            ty_bundle *shard) {
  ty_file file;
  ty_format format;
  ty_status status = ty_file_open(path, threads, &file);
  if (!status) status = ty_sniff(&file, &format);
  if (!status)
    status = format == TY_SAFETENSORS ? ty_read_safetensors(heap, path, &file, mapping, shard)
                                      : TY_INVALID("it is not a safetensors file");
  return ty_file_close(&file, status);
}

static bool leaves_folder(const char *name) {
  return *name == '/' || strncmp(name, "../", 3) == 0 || strstr(name, "/../");
}

// Moves the tensors that `map` puts in this shard to the bundle, and takes them off the map.
static ty_status take_shard(ty_heap *heap, const char *index, const char *name, json_t *map,
                            int threads, ty_mapping mapping, ty_bundle *bundle) {
  if (leaves_folder(name)) return TY_INVALID("it is outside the folder of the index");
  const char *slash = strrchr(index, '/');
  ty_text path = {0};
  ty_bundle shard = {0};
  ty_text_printf(&path, "%.*s%s", slash ? (int)(slash + 1 - index) : 0, index, name);
  ty_status status =
      path.failed ? ty_out_of_memory() : read_shard(heap, path.data, threads, mapping, &shard);
  for (size_t i = 0; i < shard.tensors.count && !status; i++) {
    ty_named_tensor *found = &shard.tensors.items[i];
    const char *home = json_string_value(json_object_get(map, found->name));
    if (!home || strcmp(home, name) != 0) continue;
    ty_tensor *tensor = ty_bundle_add(bundle, found->name);
    if (!tensor) status = ty_out_of_memory();
    else if (found->fault) status = ty_bundle_set_aside(bundle, found->fault);
    else *tensor = ty_tensor_share(&found->tensor);
    if (tensor) found->fault = TY_OK;
    json_object_del(map, found->name);
  }
  ty_bundle_free(&shard);
  ty_text_free(&path);
  return status;
}

static ty_status take_shards(ty_heap *heap, const char *index, json_t *map, int threads,
                             ty_mapping mapping, ty_bundle *bundle) {
  if (!json_is_object(map))
    return TY_INVALID("it is JSON, but not an index of safetensors shards: it has no weight_map");
  for (void *first; (first = json_object_iter(map));) {
    const char *shard = json_string_value(json_object_iter_value(first));
    if (!shard) return TY_INVALID("it names no file for '%s'", json_object_iter_key(first));
    const char *name = ty_arena_string(&bundle->strings, json_object_iter_key(first));
    if (!name) return ty_out_of_memory();
    shard = ty_arena_string(&bundle->strings, shard);
    if (!shard) return ty_out_of_memory();
    TY_TRY(ty_prefix(take_shard(heap, index, shard, map, threads, mapping, bundle),
                     "the shard %s: ", shard));
    if (json_object_get(map, name)) return TY_INVALID("the shard %s lacks '%s'", shard, name);
  }
  return TY_OK;
}

ty_status ty_read_shards(ty_heap *heap, const char *path, ty_file *file, ty_mapping mapping,
                         ty_bundle *bundle) {
  json_t *index = NULL;
  TY_TRY(check_header_size(file->size));
  TY_TRY(ty_file_hold(file, file->size));
  TY_TRY(parse_json(file->bytes, file->size, &index));
  ty_status status =
      take_shards(heap, path, json_object_get(index, "weight_map"), file->threads, mapping, bundle);
  json_decref(index);
  return status;
}

// Wide elements come first, which keeps every tensor aligned without gaps. False after the last.
static bool next_to_write(const ty_bundle *bundle, size_t *cursor, const ty_named_tensor **next) {
  for (size_t count = bundle->tensors.count; *cursor < 4 * count;) {
    *next = &bundle->tensors.items[*cursor % count];
    int size = 8 >> (*cursor / count); // one pass over the tensors for each of 8, 4, 2 and 1 bytes
    (*cursor)++;
    if (ty_dtype_size((*next)->tensor.type.dtype) == size) return true;
  }
  return false;
}

static json_t *describe(const ty_type *type, json_int_t begin) {
  json_t *shape = json_array();
  for (int axis = 0; axis < type->rank; axis++)
    json_array_append_new(shape, json_integer(type->shape[axis]));
  json_t *description =
      json_array_size(shape) != type->rank
          ? NULL
          : json_pack("{sssOs[II]}", "dtype", ty_dtypes[type->dtype].safetensors, "shape", shape,
                      "data_offsets", begin, begin + ty_bytes(type));
  json_decref(shape);
  return description;
}

// Jansson fails in the same way for bad text and for a lack of memory.
static ty_status refuse_text(const char *what, const char *name) {
  return errno == ENOMEM ? ty_out_of_memory()
                         : TY_INVALID("the %s '%s' is not UTF-8 text", what, name);
}

static ty_status fill_header(json_t *header, const ty_bundle *bundle) {
  errno = 0;
  if (bundle->metadata.count && json_object_set_new(header, METADATA, json_object()))
    return ty_out_of_memory();
  for (size_t i = 0; i < bundle->metadata.count; i++) {
    const ty_metadatum *item = &bundle->metadata.items[i];
    if (json_object_set_new(json_object_get(header, METADATA), item->key, json_string(item->value)))
      return refuse_text("metadata", item->key);
  }
  const ty_named_tensor *next;
  for (size_t cursor = 0, at = 0; next_to_write(bundle, &cursor, &next);
       at += ty_bytes(&next->tensor.type)) {
    if (strcmp(next->name, METADATA) == 0) return TY_INVALID("the name " METADATA " is reserved");
    json_t *description = describe(&next->tensor.type, (json_int_t)at);
    if (!description) return ty_out_of_memory();
    if (json_object_set_new(header, next->name, description))
      return refuse_text("name", next->name);
  }
  return TY_OK;
}

static int append(const char *part, size_t size, void *text) {
  ty_text_append(text, part, size);
  return 0;
}

ty_status ty_write_safetensors(ty_output *out, const ty_bundle *bundle) {
  ty_text text = {0};
  json_t *header = json_object();
  ty_status status = header ? fill_header(header, bundle) : ty_out_of_memory();
  if (!status && json_dump_callback(header, append, &text, JSON_COMPACT)) text.failed = true;
  json_decref(header);
  ty_text_printf(&text, "%*s", (int)(-(LENGTH_SIZE + text.length) % TY_ALIGNMENT), "");
  if (!status) status = text.failed ? ty_out_of_memory() : check_header_size(text.length);
  if (!status) {
    ty_output_write(out, &(uint64_t){text.length}, LENGTH_SIZE);
    ty_output_write(out, text.data, text.length);
    const ty_named_tensor *next;
    for (size_t cursor = 0; next_to_write(bundle, &cursor, &next);)
      ty_output_write(out, next->tensor.data, ty_bytes(&next->tensor.type));
  }
  ty_text_free(&text);
  return status;
}
