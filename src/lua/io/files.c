// Reading and writing files, for lua/tycho/files.lua and related modules, which check what users
// pass. A last argument `call` names the user's call: errors begin with it, and then with the path.
#include "src/formats/csv/csv.h"
#include "src/formats/idx.h"
#include "src/formats/image/image.h"
#include "src/formats/npy.h"
#include "src/formats/safetensors.h"
#include "src/formats/saved.h"
#include "src/lua/core/parts.h"
#include "src/lua/jit/jit.h"
#include "src/lua/tensor/unreadable.h"

typedef struct file_call {
  const char *call, *path;
} file_call;

// What was read, on its way to Lua.
typedef struct contents {
  file_call from;
  ty_mapping mapping;
  bool as_indices; // for an image with a palette
  ty_format format;
  ty_tensor tensor;
  ty_bundle bundle;
  ty_csv_table table;
  ty_parsed parsed;
  size_t mapped; // the bytes of its tensors that are not on the heap
} contents;

static file_call check_file_call(lua_State *L, int call, const char *fallback) {
  lua_settop(L, call);
  ty_lua_context(L);
  file_call where = {.call = luaL_optstring(L, call, fallback)};
  ty_lua_permit(L, TYCHO_ALLOW_FILES, where.call);
  where.path = ty_lua_check_name(L, 1, lua_pushfstring(L, "%s: the path", where.call));
  lua_pop(L, 1);
  return where;
}

static ty_status locate(ty_status status, file_call where) {
  return ty_prefix(status, "%s: %s: ", where.call, where.path);
}

static ty_heap *heap_of(lua_State *L) { return ty_lua_state_of(L)->context.runtime.heap; }
static int threads_of(lua_State *L) { return ty_lua_state_of(L)->context.runtime.threads; }

static void push_tensor(lua_State *L, const ty_tensor *tensor) {
  ty_lua_tensor *x = ty_lua_new_tensor(L);
  x->value.tensor = ty_tensor_share(tensor);
}

// Pushing may raise, so it is done in a protected call, by a closure that is made beforehand.
static void prepare_push(lua_State *L, lua_CFunction push) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, push, 1);
}

// Calls that closure unless `status` is a failure, and frees the contents.
static int finish_push(lua_State *L, ty_status status, contents *read) {
  int below = lua_gettop(L) - 1;
  lua_pushlightuserdata(L, read);
  bool raised = !status && lua_pcall(L, 1, LUA_MULTRET, 0) != LUA_OK;
  ty_tensor_release(&read->tensor);
  ty_csv_free(&read->table);
  ty_bundle_free(&read->bundle);
  if (raised) lua_error(L);
  ty_lua_check(L, status);
  ty_lua_account(L);
  // A mapping is not on the heap, but it too lasts until the collector comes.
  if (read->mapped && lua_gc(L, LUA_GCISRUNNING) == 1)
    lua_gc(L, LUA_GCSTEP, (int)TY_MIN(read->mapped >> 10, 1 << 20));
  return lua_gettop(L) - below;
}

static int push_file(lua_State *L) {
  const contents *read = lua_touserdata(L, 1);
  const ty_bundle *bundle = &read->bundle;
  lua_pushstring(L, ty_format_name(read->format));
  if (read->tensor.data) {
    push_tensor(L, &read->tensor);
  } else {
    lua_newtable(L);
    for (size_t i = 0; i < bundle->tensors.count; i++) {
      const ty_named_tensor *entry = &bundle->tensors.items[i];
      if (entry->fault) ty_lua_push_unreadable(L, read->from.path, entry->name, entry->fault);
      else push_tensor(L, &entry->tensor);
      lua_setfield(L, -2, entry->name);
    }
  }
  lua_newtable(L);
  for (size_t i = 0; i < bundle->metadata.count; i++)
    ty_lua_set_string(L, bundle->metadata.items[i].key, bundle->metadata.items[i].value);
  return 3;
}

static ty_status read_contents(const ty_runtime *runtime, ty_file *file, contents *read) {
  ty_heap *heap = runtime->heap;
  const char *path = read->from.path;
  TY_TRY(ty_sniff(file, &read->format));
  switch (read->format) {
  case TY_SAFETENSORS: return ty_read_safetensors(heap, path, file, read->mapping, &read->bundle);
  case TY_SHARDS: return ty_read_shards(heap, path, file, read->mapping, &read->bundle);
  case TY_NPY: return ty_read_npy(heap, file, &read->tensor);
  case TY_NPZ: return ty_read_npz(heap, file, &read->bundle);
  case TY_IDX: return ty_read_idx(heap, file, &read->tensor);
  case TY_PNG:
  case TY_JPEG: return ty_read_image(runtime, file, read->format, read->as_indices, &read->tensor);
  default: return TY_OK;
  }
}

// read_file(path, call, map, indices) gives the name of the format, a tensor or a table of them by
// name, and a table of metadata. The tables are empty for a format that has its reader elsewhere.
// The last two arguments are the options of ty.load.
static int l_read_file(lua_State *L) {
  contents read = {.mapping = lua_toboolean(L, 3) ? TY_MAP_ALWAYS : TY_MAP_NEVER,
                   .as_indices = lua_toboolean(L, 4)};
  if (lua_isnoneornil(L, 3)) read.mapping = TY_MAP_HUB_CACHE;
  read.from = check_file_call(L, 2, "load");
  prepare_push(L, push_file);
  ty_file file;
  size_t live = ty_heap_live(heap_of(L));
  ty_status status = ty_file_open(read.from.path, threads_of(L), &file);
  status = ty_file_close(
      &file, status ? status : read_contents(&ty_lua_state_of(L)->context.runtime, &file, &read));
  for (size_t i = 0; i < read.bundle.tensors.count && !status; i++)
    read.mapped += ty_bytes(&read.bundle.tensors.items[i].tensor.type);
  read.mapped -= TY_MIN(read.mapped, ty_heap_live(heap_of(L)) - live);
  return finish_push(L, locate(status, read.from), &read);
}

static void push_text_columns(lua_State *L, const ty_csv_table *table) {
  int64_t rows = table->tensor.type.shape[0], count = table->tensor.type.shape[1];
  lua_newtable(L);
  for (int64_t column = 0; column < count; column++) {
    lua_createtable(L, (int)TY_MIN(rows, INT32_MAX), 0);
    for (int64_t row = 0; row < rows; row++) {
      ty_csv_cell cell = table->cells[row * count + column];
      lua_pushlstring(L, cell.start, cell.end - cell.start);
      lua_rawseti(L, -2, row + 1);
    }
    lua_rawseti(L, -2, column + 1);
  }
}

static int push_table(lua_State *L) {
  const ty_csv_table *table = &((const contents *)lua_touserdata(L, 1))->table;
  if (table->cells) push_text_columns(L, table);
  else if (table->tensor.data) push_tensor(L, &table->tensor);
  else ty_lua_push_shape(L, &table->tensor.type);
  if (!table->names) return 1;
  lua_newtable(L);
  for (int64_t i = 0; i < table->tensor.type.shape[1]; i++) {
    lua_pushstring(L, table->names[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 2;
}

// The list is a userdata, which is left on the stack.
static void read_choices(lua_State *L, int index, ty_csv_options *options) {
  int64_t count;
  ty_lua_check(L, ty_lua_list_length(L, index, "read_csv: columns", NULL, &count));
  ty_csv_choice *choices = lua_newuserdatauv(L, count * sizeof *choices, 0);
  for (int64_t i = 0; i < count; i++, lua_pop(L, 1)) {
    int is_valid = lua_rawgeti(L, index, i + 1) == LUA_TSTRING;
    if (is_valid) choices[i] = (ty_csv_choice){.name = lua_tostring(L, -1)};
    else choices[i] = (ty_csv_choice){.position = lua_tointegerx(L, -1, &is_valid)};
    if (!is_valid)
      ty_lua_raise(L, ty_lua_mismatch(L, -1, "read_csv: each of columns", "a name or a position"));
  }
  options->columns = choices;
  options->n_columns = count;
}

static ty_csv_answer answer_at(lua_State *L, int index) {
  return lua_isnil(L, index) ? TY_CSV_GUESS : lua_toboolean(L, index) ? TY_CSV_YES : TY_CSV_NO;
}

// read_csv(path, columns, dtype, header, delimiter, decimal, total, empty_rows, call) gives a
// tensor and the names. Without a dtype it gives the shape instead, whatever the cells hold, and
// for "string" the columns.
static int l_read_csv(lua_State *L) {
  file_call where = check_file_call(L, 9, "read_csv");
  ty_csv_options options = {.header = answer_at(L, 4),
                            .total = answer_at(L, 7),
                            .empty_rows = answer_at(L, 8),
                            .delimiter = *luaL_optstring(L, 5, ""),
                            .decimal = *luaL_optstring(L, 6, "")};
  if (!lua_isnil(L, 2)) read_choices(L, 2, &options);
  options.as_text = lua_type(L, 3) == LUA_TSTRING && strcmp(lua_tostring(L, 3), "string") == 0;
  options.without_values = lua_isnil(L, 3);
  if (!options.without_values && !options.as_text)
    ty_lua_check(L, ty_prefix(ty_lua_dtype(L, 3, &options.dtype), "%s: ", where.call));
  prepare_push(L, push_table);
  contents read = {0};
  ty_file file;
  ty_status status = ty_file_open(where.path, threads_of(L), &file);
  if (!status) status = ty_read_csv(heap_of(L), &file, &options, &read.table);
  status = ty_file_close(&file, status);
  return finish_push(L, locate(status, where), &read);
}

// NULL unless it is a string without a zero byte.
static const char *text_at(lua_State *L, int index) {
  const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : NULL;
  return text && strlen(text) == lua_rawlen(L, index) ? text : NULL;
}

static ty_status take_tensor(lua_State *L, int index, ty_tensor *tensor) {
  const ty_lua_tensor *x = ty_lua_test_tensor(L, index);
  const ty_tensor *data;
  if (!tensor) return ty_out_of_memory();
  if (!x) return ty_lua_mismatch(L, index, "the value", "a tensor");
  TY_TRY(ty_lua_readable(L, x, &data));
  return ty_move(&ty_lua_state_of(L)->context.runtime, data, TY_CPU, tensor);
}

static ty_status take_bundle(lua_State *L, int tensors, int metadata, ty_bundle *bundle) {
  if (!lua_istable(L, tensors)) return ty_lua_mismatch(L, tensors, "the value", "a table");
  for (lua_pushnil(L); lua_next(L, tensors); lua_pop(L, 1)) {
    const char *name = text_at(L, -2);
    if (!name) return ty_lua_mismatch(L, -2, "each name", "a string without a zero byte");
    TY_TRY(ty_prefix(take_tensor(L, -1, ty_bundle_add(bundle, name)), "'%s': ", name));
  }
  for (lua_pushnil(L); lua_istable(L, metadata) && lua_next(L, metadata); lua_pop(L, 1)) {
    if (!text_at(L, -2) || !text_at(L, -1))
      return ty_lua_mismatch(L, text_at(L, -2) ? -1 : -2, "each key and value of the metadata",
                             "a string without a zero byte");
    TY_TRY(ty_bundle_annotate(bundle, text_at(L, -2), text_at(L, -1)));
  }
  return ty_bundle_sort(bundle);
}

static ty_status write_contents(ty_output *out, const contents *given, int quality) {
  switch (given->format) {
  case TY_SAFETENSORS: return ty_write_safetensors(out, &given->bundle);
  case TY_NPZ: return ty_write_npz(out, &given->bundle);
  case TY_NPY: return ty_write_npy(out, &given->tensor);
  case TY_PNG:
  case TY_JPEG: return ty_write_image(out, given->format, quality, &given->tensor);
  default: return ty_fail(TY_INTERNAL, "the core does not write this format");
  }
}

static ty_status write_to(lua_State *L, const char *path, const contents *given, int quality) {
  ty_output out;
  ty_status status = ty_output_open(path, threads_of(L), &out);
  return ty_output_finish(&out, status ? status : write_contents(&out, given, quality));
}

// write_file(path, format, value, extra, call) writes a tensor, or a table of them by name. `extra`
// is the metadata of "safetensors" or "npz", a table of strings, or the quality of "jpeg".
static int l_write_file(lua_State *L) {
  file_call where = check_file_call(L, 5, "save");
  const char *format = luaL_checkstring(L, 2);
  contents given = {0};
  while (given.format < TY_PLAIN_TEXT && strcmp(format, ty_format_name(given.format)) != 0)
    given.format++;
  ty_status status = given.format == TY_SAFETENSORS || given.format == TY_NPZ
                         ? take_bundle(L, 3, 4, &given.bundle)
                         : take_tensor(L, 3, &given.tensor);
  if (!status) status = write_to(L, where.path, &given, (int)lua_tointeger(L, 4));
  ty_tensor_release(&given.tensor);
  ty_bundle_free(&given.bundle);
  ty_lua_check(L, locate(status, where));
  return 0;
}

// write_program(path, program, results, strip, call) takes the content of the `results` section, or
// nil.
static int l_write_program(lua_State *L) {
  file_call where = check_file_call(L, 5, "save");
  const ty_runner *runner = ty_lua_test_object(L, 2, TY_LUA_PROGRAM_META);
  const char *results = luaL_optstring(L, 3, NULL);
  if (!runner || !runner->program) ty_lua_raise(L, ty_lua_finalized("program"));
  const ty_lua_recording *active = ty_lua_recording_now(L);
  ty_lua_check(L, ty_lua_write_variables(L, "a program was saved"));
  if (active && !active->call) // the variables would lack what it has assigned
    ty_lua_raise(L, locate(ty_fail(TY_PRECONDITION_NOT_MET,
                                   "a program cannot be saved while another is being built"),
                           where));
  contents given = {.format = TY_SAFETENSORS};
  ty_status status = ty_program_pack(ty_lua_context(L), runner->program, results,
                                     lua_toboolean(L, 4), &given.bundle);
  if (!status) status = write_to(L, where.path, &given, 0);
  ty_bundle_free(&given.bundle);
  ty_lua_check(L, status && status->is_located ? status : locate(status, where));
  return 0;
}

static int push_results(lua_State *L) {
  const ty_parsed *parsed = &((const contents *)lua_touserdata(L, 1))->parsed;
  if (parsed->results) lua_pushlstring(L, parsed->results, parsed->results_length);
  return parsed->results != NULL;
}

// unpack_program(path, tensors, metadata, call) takes what `read_file` gave. It gives a program
// without a structure, and the content of the `results` section if there is one.
static int l_unpack_program(lua_State *L) {
  file_call where = check_file_call(L, 4, "load");
  ty_context *context = ty_lua_context(L);
  ty_runner *runner = ty_lua_new_program(L);
  prepare_push(L, push_results);
  contents read = {0};
  int top = lua_gettop(L);
  ty_status status = take_bundle(L, 2, 3, &read.bundle);
  lua_settop(L, top);
  if (!status) status = ty_program_unpack(context, &read.bundle, &read.parsed);
  runner->program = read.parsed.program;
  return 1 + finish_push(L, locate(status, where), &read);
}

// Takes the part from the stack.
static ty_status write_part(lua_State *L, ty_output *out) {
  ty_tensor tensor = {0};
  bool is_string = lua_type(L, -1) == LUA_TSTRING;
  ty_status status = is_string ? TY_OK : take_tensor(L, -1, &tensor);
  if (is_string) ty_output_write(out, lua_tostring(L, -1), lua_rawlen(L, -1));
  else if (!status) ty_output_write(out, tensor.data, ty_bytes(&tensor.type));
  ty_tensor_release(&tensor);
  lua_pop(L, 1);
  return status;
}

// write_atomically(path, parts, call) writes a string, or a list of strings and of tensors, which
// stand for their bytes.
static int l_write_atomically(lua_State *L) {
  file_call where = check_file_call(L, 3, "save");
  bool is_list = lua_istable(L, 2);
  luaL_argexpected(L, is_list || lua_type(L, 2) == LUA_TSTRING, 2, "string or list");
  ty_output out;
  ty_status status = ty_output_open(where.path, threads_of(L), &out);
  for (size_t i = 1, count = is_list ? lua_rawlen(L, 2) : 1; i <= count && !status; i++) {
    if (is_list) lua_rawgeti(L, 2, (lua_Integer)i);
    else lua_pushvalue(L, 2);
    status = write_part(L, &out);
  }
  ty_lua_check(L, locate(ty_output_finish(&out, status), where));
  return 0;
}

// encode_png(bytes, height, width) takes red, green and blue, row by row, and gives a file's bytes.
static int l_encode_png(lua_State *L) {
  size_t size;
  int64_t shape[] = {luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), 3};
  ty_tensor pixels = {ty_dense_type(TY_U8, 3, shape), (void *)luaL_checklstring(L, 1, &size)};
  luaL_argcheck(L, size && ty_bytes(&pixels.type) == (int64_t)size, 1, "it has another size");
  ty_text text = {0};
  ty_status status = ty_encode_png(threads_of(L), &pixels, &text);
  if (status) ty_text_free(&text);
  ty_lua_check(L, status);
  ty_lua_push_text(L, &text);
  return 1;
}

void ty_lua_open_files(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"read_file", l_read_file},
                                       {"why_unreadable", ty_lua_why_unreadable},
                                       {"read_csv", l_read_csv},
                                       {"write_file", l_write_file},
                                       {"write_program", l_write_program},
                                       {"unpack_program", l_unpack_program},
                                       {"write_atomically", l_write_atomically},
                                       {"encode_png", l_encode_png},
                                       {0}});
}
