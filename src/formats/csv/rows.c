#include "src/formats/csv/rows.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>

#include "src/base/alloc.h"
#include "src/base/pool.h"

#define NO_BREAK_SPACE "\xC2\xA0"

enum { MOST_COLUMNS = 1 << 20, LONGEST_SHOWN = 40, CHECKED_AT_ONCE = 256 << 10, STRETCH = 64 };
enum { SPARE = sizeof(uint64_t) };

typedef signed char bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

static bytes16 load16(const char *text) {
  bytes16 loaded;
  memcpy(&loaded, text, sizeof loaded);
  return loaded;
}

// False if the text is not in this encoding. Without `to`, that is all that it finds out.
static bool convert(const char *text, size_t size, const char *encoding, ty_text *to) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (converter == (iconv_t)-1) return false;
  char *next = (char *)text, block[4096];
  for (bool goes_on = true; goes_on && size;) {
    char *end = block;
    size_t room = sizeof block;
    goes_on = iconv(converter, &next, &size, &end, &room) != (size_t)-1 || errno == E2BIG;
    if (to) ty_text_append(to, block, end - block);
  }
  iconv_close(converter);
  return size == 0;
}

static bool is_ascii(const char *text, const char *end) {
  bytes16 bits = {0};
  for (; end - text >= 16; text += 16) bits |= load16(text);
  while (text < end) bits[0] |= (signed char)*text++;
  return !((((words2)bits)[0] | ((words2)bits)[1]) & 0x8080808080808080);
}

typedef struct encoding_check {
  const ty_text *text;
  atomic_bool is_utf8;
} encoding_check;

static const char *character_from(const ty_text *text, size_t at) {
  while (at && at < text->length && (text->data[at] & 0xC0) == 0x80) at++;
  return text->data + at;
}

static void check_encoding(void *arg, int64_t begin, int64_t end, int worker) {
  encoding_check *check = arg;
  for (int64_t at = begin; at < end && check->is_utf8; at += CHECKED_AT_ONCE) {
    const char *from = character_from(check->text, at);
    const char *to = character_from(check->text, TY_MIN(at + CHECKED_AT_ONCE, end));
    if (!is_ascii(from, to) && !convert(from, to - from, "UTF-8", NULL)) check->is_utf8 = false;
  }
}

// Excel's plain CSV is in the code page of Windows.
static ty_status convert_to_utf8(const ty_file *file, ty_text *text) {
  bool is_wide = TY_FILE_HAS(file, 0, "\xFF\xFE") || TY_FILE_HAS(file, 0, "\xFE\xFF");
  ty_text given = *text;
  *text = (ty_text){0};
  bool is_valid = convert(given.data, given.length, is_wide ? "UTF-16" : "WINDOWS-1252", text);
  ty_text_free(&given);
  ty_text_append(text, (char[SPARE]){0}, SPARE);
  if (text->failed) return ty_out_of_memory();
  text->length -= SPARE;
  if (is_valid) return TY_OK;
  return ty_hint(TY_INVALID("its text is %s", is_wide ? "UTF-16 that is cut off or damaged"
                                                      : "in an unknown encoding"),
                 "save it as UTF-8");
}

ty_status ty_csv_decode(const ty_file *file, ty_text *text, ty_csv_cursor *at) {
  *text = (ty_text){ty_alloc_aligned(file->size + SPARE), file->size, file->size + SPARE};
  if (!text->data) return ty_out_of_memory();
  memset(text->data + file->size, 0, SPARE);
  TY_TRY(ty_file_read(file, 0, text->data, file->size));
  encoding_check check = {text, true};
  ty_parallel(file->threads, (int64_t)file->size, CHECKED_AT_ONCE, check_encoding, &check);
  if (!check.is_utf8) TY_TRY(convert_to_utf8(file, text));
  *at = (ty_csv_cursor){.next = ty_text_string(text), .end = ty_text_string(text) + text->length};
  if (text->length >= 3 && memcmp(at->next, "\xEF\xBB\xBF", 3) == 0) at->next += 3;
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

static size_t count_lines(const char *text, const char *end) {
  size_t lines = 0;
  if (!memchr(text, '\n', end - text) && !memchr(text, '\r', end - text)) return 0;
  for (; text < end; text++) lines += *text == '\n' || (*text == '\r' && text[1] != '\n');
  return lines;
}

// Moves past the closing quote. False if there is none.
static bool close_quote(ty_csv_cursor *at) {
  for (const char *quote = at->next; (quote = memchr(quote, '"', at->end - quote)); quote += 2) {
    if (quote + 1 < at->end && quote[1] == '"') continue;
    at->lines += count_lines(at->next, quote);
    at->next = quote + 1;
    return true;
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

// A bit for each of STRETCH bytes that is the delimiter, or may be a line's end, a quote or a
// space.
static uint64_t find_stops(const char *text, char delimiter) {
  uint64_t stops = 0;
  for (int at = 0; at < STRETCH; at += 16) {
    bytes16 bytes = load16(text + at);
    words2 bits = (words2)((bytes <= '"') | (bytes == (signed char)delimiter)) & 0x8040201008040201;
    stops |=
        bits[0] * 0x0101010101010101 >> 56 << at | bits[1] * 0x0101010101010101 >> 56 << (at + 8);
  }
  return stops;
}

// Takes the cells that end at the delimiter and need no trimming, without a branch for each byte.
// True if the next cell is such a one too, which ends its line at `*line_end`.
static bool take_plain_cells(ty_csv_cursor *at, ty_csv_row *row, const char **line_end) {
  if (at->delimiter == ' ') return false;
  for (const char *text = at->next; at->end - text >= STRETCH; text += STRETCH) {
    size_t most = row->cells.count + STRETCH;
    if (most >= MOST_COLUMNS || !TY_VEC_RESERVE(&row->cells, most)) return false;
    for (uint64_t stops = find_stops(text, at->delimiter); stops; stops &= stops - 1) {
      const char *stop = *line_end = text + __builtin_ctzll(stops);
      if (*stop != at->delimiter) return ends_line(*stop);
      row->cells.items[row->cells.count++] = (ty_csv_cell){at->next, stop};
      at->next = stop + 1;
    }
  }
  return false;
}

static ty_status read_row(ty_csv_cursor *at, ty_csv_row *row, bool *has_content) {
  row->number = at->lines + 1;
  for (bool more = true; more;) {
    ty_csv_cell cell = {0};
    if (take_plain_cells(at, row, &cell.end)) {
      cell.start = at->next;
      at->next = cell.end;
    } else if (!read_cell(at, &cell))
      return TY_INVALID("row %zu, column %zu: its quote is never closed; the file may be cut off",
                        row->number, row->cells.count + 1);
    if (row->cells.count == MOST_COLUMNS)
      return ty_fail(TY_RESOURCE_EXHAUSTED, "row %zu is over the limit of %d columns", row->number,
                     MOST_COLUMNS);
    if (!TY_VEC_PUSH(&row->cells, cell)) return ty_out_of_memory();
    if (at->delimiter == ' ') skip_padding(at);
    more = at->next < at->end && !ends_line(*at->next);
    at->next += more && at->delimiter != ' ';
  }
  for (size_t i = 0; i < row->cells.count && !*has_content; i++)
    *has_content = !ty_csv_is_empty(row->cells.items[i]);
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
