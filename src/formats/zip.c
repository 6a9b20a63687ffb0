// The offsets are those of PKWARE's APPNOTE, section 4.3.
#include "src/formats/zip.h"

#define LOCAL "PK\3\4"
#define CENTRAL "PK\1\2"
#define END "PK\5\6"
#define END64 "PK\6\6"
#define LOCATOR "PK\6\7"

enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, UTF8_NAME = 1 << 11, WIDE_FIELDS = 1 };
enum { VERSION = 45, FIRST_DAY = 1 << 5 | 1 };

static ty_status damaged(void) { return TY_INVALID("its ZIP directory is damaged"); }

// Reads the record at this offset, which must be of this kind and whole.
static ty_status read_record(const ty_file *file, uint64_t at, const char *kind,
                             unsigned char *record, size_t size) {
  if (at > file->size || size > file->size - at) return damaged();
  TY_TRY(ty_file_read(file, at, record, size));
  return memcmp(record, kind, 4) == 0 ? TY_OK : damaged();
}

static ty_status find_directory(const ty_file *file, ty_arena *arena, uint64_t *offset,
                                uint64_t *count, char **comment) {
  // A comment may follow the last record.
  size_t size = TY_MIN(file->size, LOCATOR_SIZE + END_SIZE + UINT16_MAX), back = END_SIZE;
  unsigned char *tail = TY_NEW(arena, unsigned char, size + 1), end64[END64_SIZE] = {0};
  if (!tail) return ty_out_of_memory();
  TY_TRY(ty_file_read(file, file->size - size, tail, size));
  while (back <= size && memcmp(tail + size - back, END, 4) != 0) back++;
  if (back > size)
    return TY_INVALID("the file is cut off: its ZIP directory, which comes last, is missing");
  const unsigned char *end = tail + size - back;
  tail[size] = 0;
  *comment = (char *)tail + size - back + END_SIZE;
  *count = ty_little_endian(end + 10, 2);
  *offset = ty_little_endian(end + 16, 4);
  if (end - tail < LOCATOR_SIZE || memcmp(end - LOCATOR_SIZE, LOCATOR, 4) != 0) return TY_OK;
  TY_TRY(read_record(file, ty_little_endian(end - LOCATOR_SIZE + 8, 8), END64, end64, END64_SIZE));
  *count = ty_little_endian(end64 + 32, 8);
  *offset = ty_little_endian(end64 + 48, 8);
  return TY_OK;
}

// Of these three, each that has all bits set is in the extra field, in this order.
static void widen(const unsigned char *extra, size_t size, uint64_t *const fields[3]) {
  for (size_t at = 0, end; at + 4 <= size; at = end) {
    end = TY_MIN(size, at + 4 + ty_little_endian(extra + at + 2, 2));
    if (ty_little_endian(extra + at, 2) != WIDE_FIELDS) continue;
    for (size_t i = 0, next = at + 4; i < 3 && next + 8 <= end; i++) {
      if (*fields[i] != UINT32_MAX) continue;
      *fields[i] = ty_little_endian(extra + next, 8);
      next += 8;
    }
  }
}

static ty_status read_member(const ty_file *file, uint64_t *at, ty_arena *arena,
                             ty_zip_member *member) {
  unsigned char entry[CENTRAL_SIZE] = {0}, local[LOCAL_SIZE] = {0};
  TY_TRY(read_record(file, *at, CENTRAL, entry, CENTRAL_SIZE));
  uint64_t name_at = *at + CENTRAL_SIZE;
  size_t name_size = ty_little_endian(entry + 28, 2), extra_size = ty_little_endian(entry + 30, 2);
  *at += CENTRAL_SIZE + name_size + extra_size + ty_little_endian(entry + 32, 2);
  if (*at > file->size) return damaged();
  char *name = TY_NEW(arena, char, name_size + 1);
  unsigned char *extra = TY_NEW(arena, unsigned char, extra_size + 1);
  if (!name || !extra) return ty_out_of_memory();
  TY_TRY(ty_file_read(file, name_at, name, name_size));
  TY_TRY(ty_file_read(file, name_at + name_size, extra, extra_size));
  name[name_size] = 0;
  member->name = name;
  int method = (int)ty_little_endian(entry + 10, 2);
  if (entry[8] & ENCRYPTED) return ty_fail(TY_UNIMPLEMENTED, "'%s' is encrypted", member->name);
  if (method != STORED && method != DEFLATED)
    return ty_fail(TY_UNIMPLEMENTED, "'%s' is compressed by ZIP's method %d, and not deflated",
                   member->name, method);
  member->packing = method == STORED ? TY_STORED : TY_DEFLATED;
  member->crc = ty_little_endian(entry + 16, 4);
  member->packed_size = ty_little_endian(entry + 20, 4);
  member->size = ty_little_endian(entry + 24, 4);
  uint64_t start = ty_little_endian(entry + 42, 4);
  widen(extra, extra_size, (uint64_t *[]){&member->size, &member->packed_size, &start});
  TY_TRY(read_record(file, start, LOCAL, local, LOCAL_SIZE));
  start += LOCAL_SIZE + ty_little_endian(local + 26, 2) + ty_little_endian(local + 28, 2);
  if (start > file->size || member->packed_size > file->size - start) return damaged();
  member->start = start;
  return TY_OK;
}

ty_status ty_zip_list(const ty_file *file, ty_arena *arena, ty_zip_member **members, size_t *count,
                      char **comment) {
  uint64_t at = 0, claimed = 0, packed = 0, inflated = 0;
  TY_TRY(find_directory(file, arena, &at, &claimed, comment));
  if (claimed > file->size / CENTRAL_SIZE) return damaged();
  *members = TY_NEW(arena, ty_zip_member, claimed + 1);
  if (!*members) return ty_out_of_memory();
  for (*count = 0; *count < claimed; ++*count) {
    ty_zip_member *member = &(*members)[*count];
    TY_TRY(read_member(file, &at, arena, member));
    // Members that overlap could make a small file stand for any amount of data.
    packed += member->packed_size;
    if (packed > file->size) return damaged();
    if (member->packing == TY_STORED) continue;
    TY_TRY(ty_check_inflated_size(member->size));
    inflated += member->size;
    TY_TRY(ty_check_inflated_size(inflated));
  }
  char next[4] = ""; // more members than the directory counts would be lost
  if (at < file->size) TY_TRY(ty_file_read(file, at, next, TY_MIN(sizeof next, file->size - at)));
  return memcmp(next, CENTRAL, sizeof next) == 0 ? damaged() : TY_OK;
}

// Appends numbers, whose sizes in bytes are the digits of `layout`.
static void put(ty_text *text, const char *layout, const uint64_t *numbers) {
  for (; *layout; layout++) ty_text_append(text, (const char *)numbers++, *layout - '0');
}
#define PUT(text, layout, ...) put(text, layout, (uint64_t[]){__VA_ARGS__})

// Sizes and offsets are always written wide, as NumPy's are, so large files take no other path.
ty_status ty_zip_add(ty_zip_writer *zip, const char *name, const ty_text *head, const void *body,
                     size_t body_size) {
  size_t name_size = strlen(name), size = head->length + body_size;
  if (name_size > UINT16_MAX) return TY_INVALID("its name is too long for a ZIP archive");
  uint32_t crc = crc32_z(0, (const Bytef *)head->data, head->length);
  crc = ty_crc32(zip->out->threads, crc, body, body_size);
  ty_text local = {0}, *central = &zip->directory;
  ty_text_add(&local, LOCAL);
  ty_text_add(central, CENTRAL);
  PUT(central, "2", VERSION);
  for (int i = 0; i < 2; i++)
    PUT(i ? central : &local, "222224442", VERSION, UTF8_NAME, STORED, 0, FIRST_DAY, crc,
        UINT32_MAX, UINT32_MAX, name_size);
  PUT(&local, "2", 20);
  ty_text_add(&local, name);
  PUT(&local, "2288", WIDE_FIELDS, 16, size, size);
  PUT(central, "222244", 28, 0, 0, 0, 0, UINT32_MAX);
  ty_text_add(central, name);
  PUT(central, "22888", WIDE_FIELDS, 24, size, size, zip->out->size);
  zip->count++;

  ty_output_write(zip->out, local.data, local.length);
  ty_output_write(zip->out, head->data, head->length);
  ty_output_write(zip->out, body, body_size);
  bool failed = local.failed;
  ty_text_free(&local);
  return failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_zip_finish(ty_zip_writer *zip, const char *comment, ty_status status) {
  if (!status && (strlen(comment) > UINT16_MAX || strstr(comment, END)))
    status = TY_INVALID("its metadata does not fit in the comment of a ZIP archive");
  ty_text *text = &zip->directory;
  uint64_t start = zip->out->size, size = text->length, count = TY_MIN(zip->count, UINT16_MAX);
  if (count) { // NumPy knows an empty archive by the last record coming first
    ty_text_add(text, END64);
    PUT(text, "822448888", END64_SIZE - 12, VERSION, VERSION, 0, 0, zip->count, zip->count, size,
        start);
    ty_text_add(text, LOCATOR);
    PUT(text, "484", 0, start + size, 1);
  }
  ty_text_add(text, END);
  PUT(text, "2222442", 0, 0, count, count, TY_MIN(size, UINT32_MAX), TY_MIN(start, UINT32_MAX),
      strlen(comment));
  ty_text_add(text, comment);
  if (!status && text->failed) status = ty_out_of_memory();
  if (!status) ty_output_write(zip->out, text->data, text->length);
  ty_text_free(text);
  return status;
}
