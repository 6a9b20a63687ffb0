// ONNX's messages as Lua tables and back, by the schema's own description of their fields.
//
// A field goes by its name, and is nil if absent; a repeated one is always a list. A field that is
// newer than the schema is a list of strings under its number. A TensorProto that is read has only
// `name`, `data_type` and, if Tycho has that dtype, `tensor`.
#include "src/formats/onnx.h"
#include "src/lua/io/onnx.h"

#ifdef TY_HAVE_ONNX
// The stack of each call. All empty lists are one table.
enum { KIND = 1, SOURCE, READER, EMPTY_LIST };

static const ProtobufCMessageDescriptor *check_kind(lua_State *L) {
  static const char *const names[] = {"ModelProto", "TensorProto", "AttributeProto",
                                      "StringStringEntryProto", NULL};
  const ProtobufCMessageDescriptor *kinds[] = {
      &onnx__model_proto__descriptor, &onnx__tensor_proto__descriptor,
      &onnx__attribute_proto__descriptor, &onnx__string_string_entry_proto__descriptor};
  return kinds[luaL_checkoption(L, KIND, NULL, names)];
}

static int close_reader(lua_State *L) {
  ty_onnx_reader *reader = lua_touserdata(L, 1);
  ty_error_free(ty_onnx_close(reader, TY_OK));
  return 0;
}

// It is closed when the call ends, in whatever way.
static ty_onnx_reader *push_reader(lua_State *L) {
  lua_settop(L, SOURCE);
  ty_onnx_reader *reader = lua_newuserdatauv(L, sizeof *reader, 0);
  *reader = TY_ONNX_READER;
  lua_newtable(L);
  luaL_setfuncs(L, (luaL_Reg[]){{"__close", close_reader}, {"__gc", close_reader}, {0}}, 0);
  lua_setmetatable(L, READER);
  lua_toclose(L, READER);
  lua_newtable(L);
  return reader;
}

static size_t size_of(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_MESSAGE:
  case PROTOBUF_C_TYPE_STRING: return sizeof(void *);
  case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
  case PROTOBUF_C_TYPE_INT64:
  case PROTOBUF_C_TYPE_UINT64:
  case PROTOBUF_C_TYPE_DOUBLE: return sizeof(int64_t);
  default: return sizeof(int32_t);
  }
}

static bool is_pointer(const ProtobufCFieldDescriptor *field) {
  return field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING;
}

static bool is_present(const char *message, const ProtobufCFieldDescriptor *field) {
  const void *mark = message + field->quantifier_offset;
  if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) return *(const uint32_t *)mark == field->id;
  if (is_pointer(field)) return *(void *const *)(message + field->offset) != NULL;
  return *(const protobuf_c_boolean *)mark;
}

static void push_message(lua_State *L, const ProtobufCMessage *message);

static void push_value(lua_State *L, const ProtobufCFieldDescriptor *field, const void *at) {
  const ProtobufCBinaryData *bytes = at;
  switch (field->type) {
  case PROTOBUF_C_TYPE_MESSAGE: push_message(L, *(ProtobufCMessage *const *)at); break;
  case PROTOBUF_C_TYPE_STRING: lua_pushstring(L, *(char *const *)at); break;
  case PROTOBUF_C_TYPE_BYTES: lua_pushlstring(L, (const char *)bytes->data, bytes->len); break;
  case PROTOBUF_C_TYPE_FLOAT: lua_pushnumber(L, *(const float *)at); break;
  case PROTOBUF_C_TYPE_DOUBLE: lua_pushnumber(L, *(const double *)at); break;
  default: lua_pushinteger(L, size_of(field) == 8 ? *(const int64_t *)at : *(const int32_t *)at);
  }
}

static void push_list(lua_State *L, const char *message, const ProtobufCFieldDescriptor *field) {
  size_t count = *(const size_t *)(message + field->quantifier_offset);
  const char *items = *(char *const *)(message + field->offset);
  if (count) lua_createtable(L, (int)count, 0);
  else lua_pushvalue(L, EMPTY_LIST);
  for (size_t i = 0; i < count; i++) {
    push_value(L, field, items + i * size_of(field));
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
}

static void add_unknown(lua_State *L, const ProtobufCMessageUnknownField *field) {
  if (field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) return;
  size_t prefix = 0;
  while (field->data[prefix++] & 0x80) continue;
  if (lua_rawgeti(L, -1, field->tag) == LUA_TNIL) {
    lua_pop(L, 1);
    lua_newtable(L);
  }
  lua_pushlstring(L, (const char *)field->data + prefix, field->len - prefix);
  ty_lua_append(L);
  lua_rawseti(L, -2, field->tag);
}

static void add_tensor(lua_State *L, const Onnx__TensorProto *proto) {
  ty_lua_set_string(L, "name", proto->name);
  ty_lua_set_integer(L, "data_type", proto->data_type);
  ty_dtype dtype;
  if (!ty_onnx_dtype(proto->data_type, &dtype)) return;
  ty_heap *heap = ty_lua_context(L)->runtime.heap;
  ty_onnx_reader *reader = lua_touserdata(L, READER);
  ty_lua_check(L, ty_onnx_read_tensor(reader, proto, heap, &ty_lua_new_tensor(L)->value.tensor));
  lua_setfield(L, -2, "tensor");
}

static void push_message(lua_State *L, const ProtobufCMessage *message) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_newtable(L);
  if (message->descriptor == &onnx__tensor_proto__descriptor) {
    add_tensor(L, (const Onnx__TensorProto *)message);
    return;
  }
  const char *base = (const char *)message;
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (field->label == PROTOBUF_C_LABEL_REPEATED) push_list(L, base, field);
    else if (is_present(base, field)) push_value(L, field, base + field->offset);
    else continue;
    lua_setfield(L, -2, field->name);
  }
  for (unsigned i = 0; i < message->n_unknown_fields; i++)
    add_unknown(L, &message->unknown_fields[i]);
}

static int unpack(lua_State *L, bool is_path) {
  if (is_path) ty_lua_permit(L, TYCHO_ALLOW_FILES, "load");
  const ProtobufCMessageDescriptor *kind = check_kind(L);
  size_t size;
  const char *source = luaL_checklstring(L, SOURCE, &size);
  ty_onnx_reader *reader = push_reader(L);
  ProtobufCMessage *message = NULL;
  reader->path = is_path ? source : NULL;
  int threads = ty_lua_context(L)->runtime.threads;
  ty_lua_check(L, is_path ? ty_onnx_open(source, threads, &reader->file, NULL)
                          : ty_file_of_bytes(source, size, &reader->file));
  ty_lua_check(L, ty_onnx_unpack(reader, kind, &message));
  push_message(L, message);
  ty_lua_check(L, ty_onnx_close(reader, TY_OK));
  ty_lua_account(L);
  return 1;
}

int ty_lua_onnx_read(lua_State *L) { return unpack(L, true); }
int ty_lua_onnx_decode(lua_State *L) { return unpack(L, false); }

static void *allocate(lua_State *L, size_t bytes) {
  ty_onnx_reader *reader = lua_touserdata(L, READER);
  void *memory = ty_arena_alloc(&reader->arena, bytes + 1);
  if (!memory) ty_lua_raise(L, ty_out_of_memory());
  return memory;
}

static ProtobufCMessage *to_message(lua_State *L, const ProtobufCMessageDescriptor *kind,
                                    int level);

// From the top of the stack. Strings are not copied: the caller's table holds them.
static void to_value(lua_State *L, const ProtobufCFieldDescriptor *field, void *at, int level) {
  ProtobufCBinaryData *bytes = at;
  bool is_text = field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES;
  if (is_text && lua_type(L, -1) != LUA_TSTRING)
    ty_lua_raise(L, ty_lua_mismatch(L, -1, field->name, "a string"));
  switch (field->type) {
  case PROTOBUF_C_TYPE_MESSAGE: *(void **)at = to_message(L, field->descriptor, level + 1); break;
  case PROTOBUF_C_TYPE_STRING: *(const char **)at = lua_tostring(L, -1); break;
  case PROTOBUF_C_TYPE_BYTES: bytes->data = (uint8_t *)lua_tolstring(L, -1, &bytes->len); break;
  case PROTOBUF_C_TYPE_FLOAT: *(float *)at = (float)luaL_checknumber(L, -1); break;
  case PROTOBUF_C_TYPE_DOUBLE: *(double *)at = luaL_checknumber(L, -1); break;
  default:
    if (size_of(field) == 8) *(int64_t *)at = luaL_checkinteger(L, -1);
    else *(int32_t *)at = (int32_t)luaL_checkinteger(L, -1);
  }
}

static void to_field(lua_State *L, char *message, const ProtobufCFieldDescriptor *field,
                     int level) {
  void *mark = message + field->quantifier_offset;
  if (field->label != PROTOBUF_C_LABEL_REPEATED) {
    to_value(L, field, message + field->offset, level);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) *(uint32_t *)mark = field->id;
    else if (!is_pointer(field)) *(protobuf_c_boolean *)mark = true;
    return;
  }
  if (!lua_istable(L, -1)) ty_lua_raise(L, ty_lua_mismatch(L, -1, field->name, "a list"));
  size_t count = *(size_t *)mark = lua_rawlen(L, -1);
  char *items = *(char **)(message + field->offset) = allocate(L, count * size_of(field));
  for (size_t i = 0; i < count; i++) {
    lua_rawgeti(L, -1, (lua_Integer)i + 1);
    to_value(L, field, items + i * size_of(field), level);
    lua_pop(L, 1);
  }
}

static ProtobufCMessage *to_message(lua_State *L, const ProtobufCMessageDescriptor *kind,
                                    int level) {
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  if (!lua_istable(L, -1)) ty_lua_raise(L, ty_lua_mismatch(L, -1, kind->short_name, "a table"));
  if (level > TY_ONNX_MOST_LEVELS)
    ty_lua_raise(L, ty_fail(TY_RESOURCE_EXHAUSTED, "its messages are nested over %d deep",
                            TY_ONNX_MOST_LEVELS));
  void *message = allocate(L, kind->sizeof_message);
  protobuf_c_message_init(kind, message);
  for (unsigned i = 0; i < kind->n_fields; i++) {
    lua_pushstring(L, kind->fields[i].name);
    if (lua_rawget(L, -2) != LUA_TNIL) to_field(L, message, &kind->fields[i], level);
    lua_pop(L, 1);
  }
  return message;
}

int ty_lua_onnx_encode(lua_State *L) {
  const ProtobufCMessageDescriptor *kind = check_kind(L);
  push_reader(L);
  lua_pushvalue(L, SOURCE);
  const ProtobufCMessage *message = to_message(L, kind, 1);
  size_t size = protobuf_c_message_get_packed_size(message);
  if (size > INT32_MAX)
    ty_lua_raise(L, ty_fail(TY_RESOURCE_EXHAUSTED, "it takes %s, and an ONNX file at most 2 GiB",
                            ty_show_bytes((double)size).text));
  uint8_t *bytes = allocate(L, size);
  lua_pushlstring(L, (const char *)bytes, protobuf_c_message_pack(message, bytes));
  return 1;
}

#else
static int refuse(lua_State *L) {
  ty_lua_raise(L, ty_hint(ty_fail(TY_UNIMPLEMENTED, "this build of Tycho has no ONNX"),
                          "install libprotobuf-c-dev, protobuf-c-compiler and libonnx-dev, and "
                          "build again"));
}

int ty_lua_onnx_read(lua_State *L) { return refuse(L); }
int ty_lua_onnx_decode(lua_State *L) { return refuse(L); }
int ty_lua_onnx_encode(lua_State *L) { return refuse(L); }
#endif
