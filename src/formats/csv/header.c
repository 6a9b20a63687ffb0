#include "src/formats/csv/header.h"

#include "src/formats/csv/layout.h"
#include "src/formats/csv/number.h"

enum { MOST_COLUMNS = 64, MOST_ROWS = 100, FIRST_YEAR = 1800, LAST_YEAR = 2200 };

static bool is_name(ty_csv_cell cell) {
  if (ty_csv_is(cell, "#") || ty_csv_is(cell, "%")) return true;
  if (*cell.start == '#' && (cell.end[-1] == '!' || cell.end[-1] == '?')) return false;
  for (const char *c = cell.start; c < cell.end; c++)
    if (*c & 0x80 || ((*c | 0x20) >= 'a' && (*c | 0x20) <= 'z')) return true;
  return false;
}

// Negative unless the cell is only a few digits.
static int64_t plain_integer(ty_csv_cell cell) {
  if (ty_csv_is_empty(cell) || cell.end - cell.start > 9) return -1;
  int64_t value = 0;
  for (const char *c = cell.start; c < cell.end; c++) {
    if (*c < '0' || *c > '9') return -1;
    value = value * 10 + (*c - '0');
  }
  return value;
}

// The first cell may be that of an index. Two years, or 0 and 1, are enough.
static bool counts_columns(const ty_csv_row *row) {
  const ty_csv_cell *cell = row->cells.items, *end = cell + row->cells.count;
  if (cell == end) return false;
  bool is_nameless = ty_csv_is_empty(*cell);
  cell += !(ty_csv_classify(*cell) & TY_CSV_NUMBER);
  while (end > cell && ty_csv_is_empty(end[-1])) end--;
  if (end - cell < 2 - is_nameless) return false;
  int64_t first = plain_integer(*cell);
  for (int64_t i = 1; i < end - cell; i++)
    if (plain_integer(cell[i]) != first + i) return false;
  if (first == 0) return is_nameless || cell == row->cells.items;
  return first >= FIRST_YEAR && first <= LAST_YEAR;
}

ty_csv_kinds ty_csv_kinds_of(const ty_csv_row *row) {
  ty_csv_kinds kinds = {.has_corner = row->cells.count && ty_csv_is_empty(row->cells.items[0]),
                        .counts = counts_columns(row)};
  for (size_t i = 0; i < TY_MIN(row->cells.count, MOST_COLUMNS); i++) {
    ty_csv_cell cell = row->cells.items[i];
    int kind = ty_csv_classify(cell);
    if (kind & TY_CSV_NUMBER) kinds.numbers |= 1ULL << i;
    if (kind & TY_CSV_NUMBER && kind != TY_CSV_NUMBER) kinds.decimals |= 1ULL << i;
    if (!kind && is_name(cell)) kinds.names |= 1ULL << i;
  }
  return kinds;
}

bool ty_csv_names_columns(ty_csv_kinds row, ty_csv_kinds below) {
  return row.names & below.numbers || (row.names && below.numbers <= row.has_corner);
}

static ty_status doubt(const ty_csv_row *row, size_t index, const char *why) {
  return ty_hint(TY_INVALID("row %zu, column %zu: %s may be a value or a name in a header: %s",
                            row->number, index + 1, ty_csv_show(row->cells.items[index]).text, why),
                 "pass header = true or header = false");
}

// Finds the first column whose cell in `row` is like one of the next rows. SIZE_MAX if none is.
static ty_status find_below(const ty_csv_row *row, ty_csv_cursor at, ty_csv_row *next,
                            bool (*is_like)(ty_csv_cell above, ty_csv_cell below), size_t *index) {
  *index = SIZE_MAX;
  for (int rows = 0; rows < MOST_ROWS && at.next < at.end; rows++) {
    TY_TRY(ty_csv_next_data(&at, next));
    for (size_t i = 0; i < TY_MIN(TY_MIN(row->cells.count, next->cells.count), *index); i++)
      if (is_like(row->cells.items[i], next->cells.items[i])) *index = i;
  }
  return TY_OK;
}

static bool is_text_above_number(ty_csv_cell above, ty_csv_cell below) {
  return !ty_csv_classify(above) && ty_csv_classify(below) & TY_CSV_NUMBER;
}

static bool is_same_text(ty_csv_cell above, ty_csv_cell below) {
  return above.end - above.start == below.end - below.start && !ty_csv_is_empty(above) &&
         memcmp(above.start, below.start, above.end - above.start) == 0;
}

static bool has_text(const ty_csv_row *row) {
  for (size_t i = 0; i < row->cells.count; i++)
    if (!ty_csv_classify(row->cells.items[i])) return true;
  return false;
}

ty_status ty_csv_judge_header(const ty_csv_row *row, ty_csv_kinds below, ty_csv_cursor at,
                              ty_csv_row *scratch, bool *is_header) {
  ty_csv_kinds kinds = ty_csv_kinds_of(row);
  size_t index;
  *is_header = has_text(row) && !ty_csv_has_number(row);
  if (*is_header && !ty_csv_names_columns(kinds, below))
    return doubt(row, 0, "no word of its row stands above numbers");
  if (*is_header && kinds.names & below.numbers) return TY_OK;
  if (*is_header) {
    TY_TRY(find_below(row, at, scratch, is_same_text, &index));
    return index == SIZE_MAX ? TY_OK : doubt(row, index, "its column has it again");
  }
  if (at.next == at.end) return TY_OK;
  bool is_lone_zero = row->cells.count == 1 && ty_csv_is(row->cells.items[0], "0");
  if (kinds.counts || (is_lone_zero && below.decimals))
    return doubt(row, !(kinds.numbers & 1), "its row seems to number the columns");
  TY_TRY(find_below(row, at, scratch, is_text_above_number, &index));
  return index == SIZE_MAX ? TY_OK : doubt(row, index, "its row has both numbers and words");
}
