#include "src/formats/csv/rows.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>

#define NO_BREAK_SPACE "\xC2\xA0"

enum { MOST_COLUMNS = 1 << 20, LONGEST_SHOWN = 40 };

// False if the text is not in this encoding.
static bool convert(const ty_file *file, const char *encoding, ty_text *to) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == (iconv_t)-1) return false;
  char *next = (char *)file->bytes, block[4096];
  size_t left = file->size;
  to->length = 0;
  for (bool goes_on = true; goes_on && left;) {
    char *end = block;
    size_t room = sizeof block;
    goes_on = iconv(converter, &next, &left, &end, &room) != (size_t)-1 || errno == E2BIG;
    ty_text_append(to, block, end - block);
  }
  iconv_close(converter);
  return left == 0;
}

static bool is_ascii(const ty_file *file) {
  unsigned char bits = 0;
  for (size_t i = 0; i < file->size; i++) bits |= file->bytes[i];
  return bits < 0x80;
}

ty_status ty_csv_decode(const ty_file *file, ty_text *storage, ty_csv_cursor *at) {
  const char *text = (const char *)file->bytes;
  size_t size = file->size;
  if (!is_ascii(file)) {
    // Excel's plain CSV is in the code page of Windows.
    bool is_wide = TY_FILE_HAS(file, 0, "\xFF\xFE") || TY_FILE_HAS(file, 0, "\xFE\xFF");
    if (!convert(file, is_wide ? "UTF-16" : "UTF-8", storage) &&
        (is_wide || !convert(file, "WINDOWS-1252", storage)))
      return ty_hint(TY_INVALID("its text is %s", is_wide ? "UTF-16 that is cut off or damaged"
                                                          : "in an unknown encoding"),
                     "save it as UTF-8");
    if (storage->failed) return ty_out_of_memory();
    text = ty_text_string(storage);
    size = storage->length;
  }
  *at = (ty_csv_cursor){.next = text, .end = text + size};
  if (size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) at->next += 3;
  if (at->next < at->end && at->end[-1] == '\x1A') at->end--; // the end of a file, in DOS
  return TY_OK;
}

static bool is_space(char c) { return c == ' ' || c == '\t'; }
static bool ends_line(char c) { return c == '\n' || c == '\r'; }

static void trim(ty_csv_cell *cell) {
  while (cell->start < cell->end) {
    bool has_two = cell->end - cell->start >= 2;
    if (is_space(*cell->start)) cell->start++;
    else if (is_space(cell->end[-1])) cell->end--;
    else if (has_two && memcmp(cell->start, NO_BREAK_SPACE, 2) == 0) cell->start += 2;
    else if (has_two && memcmp(cell->end - 2, NO_BREAK_SPACE, 2) == 0) cell->end -= 2;
    else break;
  }
}

static void skip_padding(ty_csv_cursor *at) {
  while (at->next < at->end && is_space(*at->next) &&
         (*at->next != at->delimiter || at->delimiter == ' '))
    at->next++;
}

// Moves past the closing quote. False if there is none.
static bool close_quote(ty_csv_cursor *at) {
  while (at->next < at->end) {
    char c = *at->next++, following = at->next < at->end ? *at->next : 0;
    if (c == '"' && following != '"') return true;
    at->next += c == '"';
    at->lines += c == '\n' || (c == '\r' && following != '\n');
  }
  return false;
}

// Stops at the delimiter or at the end of the line.
static bool read_cell(ty_csv_cursor *at, ty_csv_cell *cell) {
  skip_padding(at);
  *cell = (ty_csv_cell){.start = at->next, .quoted = at->next < at->end && *at->next == '"'};
  if (cell->quoted) {
    at->next++;
    if (!close_quote(at)) return false;
  }
  const char *rest = at->next, *end = rest;
  while (end < at->end && *end != at->delimiter && !ends_line(*end)) end++;
  cell->end = at->next = end;
  trim(cell);
  // Text after the closing quote makes the quotes a part of the cell.
  cell->quoted = cell->quoted && cell->end == rest;
  if (cell->quoted) {
    cell->start++;
    cell->end--;
    trim(cell);
  }
  return true;
}

static ty_status read_row(ty_csv_cursor *at, ty_csv_row *row, bool *has_content) {
  row->number = at->lines + 1;
  for (bool more = true; more;) {
    ty_csv_cell cell;
    if (!read_cell(at, &cell))
      return TY_INVALID("row %zu, column %zu: its quote is never closed; the file may be cut off",
                        row->number, row->cells.count + 1);
    if (row->cells.count == MOST_COLUMNS)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "row %zu is over the limit of %d columns", row->number,
                     MOST_COLUMNS);
    if (!TY_VEC_PUSH(&row->cells, cell)) return ty_out_of_memory();
    *has_content |= !ty_csv_is_empty(cell);
    if (at->delimiter == ' ') skip_padding(at);
    more = at->next < at->end && !ends_line(*at->next);
    at->next += more && at->delimiter != ' ';
  }
  // Writers quote a lone empty cell, to tell it from an empty row.
  *has_content |= row->cells.count == 1 && row->cells.items[0].quoted;
  if (at->next < at->end && *at->next++ == '\r' && at->next < at->end && *at->next == '\n')
    at->next++;
  at->lines++;
  return TY_OK;
}

ty_status ty_csv_next_row(ty_csv_cursor *at, ty_csv_row *row) {
  bool has_blank_line = false;
  row->empty_above = 0;
  for (row->follows_gap = false;; row->follows_gap = true) {
    bool has_content = false;
    row->cells.count = 0;
    if (at->next == at->end) return TY_OK;
    TY_TRY(read_row(at, row, &has_content));
    bool is_whole = row->cells.count == at->width;
    if (has_content || (is_whole && at->keeps_empty)) return TY_OK;
    // Empty cells beside a blank line are a part of that gap.
    has_blank_line |= !is_whole && row->cells.count == 1;
    if (has_blank_line) row->empty_above = 0;
    else if (is_whole && !row->empty_above) row->empty_above = row->number;
  }
}

static int lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

bool ty_csv_is(ty_csv_cell cell, const char *text) {
  while (cell.start < cell.end && *text && lower(*cell.start) == lower(*text)) {
    cell.start++;
    text++;
  }
  return cell.start == cell.end && !*text;
}

ty_phrase ty_csv_show(ty_csv_cell cell) {
  ptrdiff_t length = cell.end - cell.start;
  int kept = (int)TY_MIN(length, LONGEST_SHOWN);
  while (kept && kept < length && (cell.start[kept] & 0xC0) == 0x80) kept--;
  ty_phrase shown;
  snprintf(shown.text, sizeof shown.text, "'%.*s%s'", kept, cell.start, kept < length ? "..." : "");
  for (char *c = shown.text; *c; c++)
    if ((unsigned char)*c < ' ') *c = ' ';
  return shown;
}
