// The rows are read three times: for their number and width, for the decimal marks and any text,
// and for the values. So only the text and the tensor are ever held.
#include "src/formats/csv/csv.h"

#include <inttypes.h>

#include "src/formats/csv/layout.h"
#include "src/formats/csv/number.h"
#include "src/formats/csv/total.h"
#include "src/formats/sniff.h"

typedef struct column {
  size_t index; // among the cells of a row
  int marks;    // TY_CSV_POINT or TY_CSV_COMMA, if a cell allows only that
  char mark;
  ty_csv_cell unsure; // the first such cell
  size_t unsure_row;
} column;

typedef struct reader {
  const ty_csv_options *options;
  ty_arena *arena;
  ty_csv_cursor data; // at the first row of it
  ty_csv_row header, row;
  size_t rows, left, right; // the table is the cells from `left` up to `right`
  const char **names;       // by index, or NULL
  column *columns;
  size_t count;
} reader;

static ty_status at_cell(const reader *r, size_t row, size_t index, ty_status error) {
  if (error && r->names && *r->names[index])
    return ty_prefix(error, "row %zu, column %zu ('%s'): ", row, index + 1, r->names[index]);
  return ty_prefix(error, "row %zu, column %zu: ", row, index + 1);
}

static void widen(reader *r, const ty_csv_row *row) {
  size_t first = 0, end = row->cells.count;
  while (end && ty_csv_is_empty(row->cells.items[end - 1])) end--;
  while (first < end && ty_csv_is_empty(row->cells.items[first])) first++;
  if (end || row->cells.count == 1) r->left = TY_MIN(r->left, first);
  r->right = TY_MAX(r->right, TY_MAX(end, 1));
}

static ty_status ragged(size_t row, size_t cells, size_t first_row, size_t width) {
  return ty_hint(TY_INVALID("row %zu has %zu column%s, but row %zu has %zu", row, cells,
                            cells == 1 ? "" : "s", first_row, width),
                 cells < width ? "write a missing value as an empty cell or NA"
                               : "a cell that holds the delimiter needs quotes");
}

static bool is_last(ty_csv_cursor at) {
  ty_csv_row next = {0};
  ty_status status = ty_csv_next_data(&at, &next);
  bool has_more = status || next.cells.count;
  ty_error_free(status);
  TY_VEC_FREE(&next.cells);
  return !has_more;
}

// For the row that was just read, which ends at `at`.
static ty_status find_total(const reader *r, ty_csv_cursor at, bool *is_total) {
  *is_total = false;
  at.keeps_empty = false;
  if (r->options->total == TY_CSV_NO || !ty_csv_is_labelled_total(&r->row) || !is_last(at))
    return TY_OK;
  *is_total = r->options->total == TY_CSV_YES;
  if (*is_total || !r->rows || (r->options->as_text && !ty_csv_has_number(&r->row))) return TY_OK;
  return ty_csv_is_total(&r->row, r->data, r->rows, is_total);
}

// Spreadsheets part their rows with empty ones, and pandas writes one where all values are missing.
static ty_status doubt_empty_row(size_t number) {
  return ty_hint(
      TY_INVALID("row %zu may be a gap or a row of missing values: its cells are empty", number),
      "pass empty_rows = true to keep such rows, or empty_rows = false to leave them out");
}

// Columns at the edges that have no name and no value are not part of the table.
static ty_status measure(reader *r) {
  size_t width = r->header.cells.count, first_row = r->header.number;
  size_t fewest = SIZE_MAX, shortest_row = 0, empty_row = 0;
  bool quotes_empty_cells = false; // of a single column, so that a blank line is no such cell
  r->left = SIZE_MAX;
  if (width) widen(r, &r->header);
  for (ty_csv_cursor at = r->data;; r->rows++) {
    TY_TRY(ty_csv_next_data(&at, &r->row));
    size_t cells = r->row.cells.count;
    bool is_total = false;
    if (cells) TY_TRY(find_total(r, at, &is_total));
    if (!cells || is_total) break;
    if (!empty_row) empty_row = r->row.empty_above;
    quotes_empty_cells |= cells == 1 && ty_csv_is_empty(r->row.cells.items[0]);
    if (!width) {
      width = cells;
      first_row = r->row.number;
    }
    if (cells < fewest) {
      fewest = cells;
      shortest_row = r->row.number;
    }
    widen(r, &r->row);
    if (r->right > width) return ragged(r->row.number, cells, first_row, width);
    if (fewest < r->right) return ragged(shortest_row, fewest, first_row, width);
  }
  if (r->left == SIZE_MAX) return TY_INVALID("the file is empty: it has no rows");
  bool is_in_doubt = empty_row && !quotes_empty_cells && r->options->empty_rows == TY_CSV_GUESS;
  return is_in_doubt ? doubt_empty_row(empty_row) : TY_OK;
}

// With a zero byte after it; its text is NULL if memory has run out.
static ty_csv_string unquote(ty_arena *arena, ty_csv_cell cell) {
  char *text = TY_NEW(arena, char, cell.end - cell.start + 1);
  size_t length = 0;
  for (const char *c = cell.start; text && c < cell.end; c += 1 + (cell.quoted && *c == '"'))
    text[length++] = *c;
  return (ty_csv_string){text, length};
}

static ty_status name_columns(reader *r) {
  if (!r->header.cells.count) return TY_OK;
  r->names = TY_NEW(r->arena, const char *, r->right);
  if (!r->names) return ty_out_of_memory();
  for (size_t i = 0; i < r->right; i++) {
    r->names[i] = unquote(r->arena, r->header.cells.items[i]).text;
    if (!r->names[i]) return ty_out_of_memory();
  }
  return TY_OK;
}

static ty_status find_name(const reader *r, const char *name, size_t *index) {
  if (!r->names)
    return ty_hint(ty_fail(TY_NOT_FOUND, "there is no column '%s': the file has no header", name),
                   "choose columns by position, or pass header = true");
  ty_suggestion nearest = {.wanted = name};
  bool has_exact = false;
  for (size_t i = r->left; i < r->right; i++) has_exact |= strcmp(r->names[i], name) == 0;
  *index = SIZE_MAX;
  for (size_t i = r->left; i < r->right; i++) {
    if (has_exact ? strcmp(r->names[i], name) != 0 : !ty_csv_is(r->header.cells.items[i], name))
      continue;
    if (*index != SIZE_MAX)
      return ty_hint(TY_INVALID("columns %zu and %zu are both named '%s'", *index + 1, i + 1, name),
                     "choose one by its position");
    *index = i;
  }
  if (*index != SIZE_MAX) return TY_OK;
  for (size_t i = r->left; i < r->right; i++) ty_suggest(&nearest, r->names[i]);
  ty_status error = ty_fail(TY_NOT_FOUND, "there is no column '%s' in row %zu, the header", name,
                            r->header.number);
  return ty_hint_nearest(error, &nearest);
}

static ty_status choose_columns(reader *r) {
  const ty_csv_choice *choices = r->options->columns;
  int64_t width = (int64_t)(r->right - r->left);
  r->count = choices ? r->options->n_columns : (size_t)width;
  r->columns = TY_NEW(r->arena, column, r->count + 1);
  if (!r->columns) return ty_out_of_memory();
  for (size_t i = 0; i < r->count; i++) {
    int64_t position = choices ? choices[i].position : (int64_t)i + 1;
    if (choices && choices[i].name) TY_TRY(find_name(r, choices[i].name, &r->columns[i].index));
    else if (position == 0 || position > width || position < -width)
      return ty_fail(TY_OUT_OF_RANGE, "column %" PRId64 " is outside 1..%" PRId64, position, width);
    else r->columns[i].index = position > 0 ? r->left + position - 1 : r->right + position;
  }
  return TY_OK;
}

static ty_status survey_cell(const reader *r, column *c) {
  ty_csv_cell cell = r->row.cells.items[c->index];
  int kind = ty_csv_classify(cell);
  if (!kind)
    return ty_hint(TY_INVALID("%s is text, not a number", ty_csv_show(cell).text),
                   "choose the columns of numbers with the option columns, or correct the row; "
                   "dtype = \"string\" reads text");
  if (kind & TY_CSV_UNSURE && !c->unsure_row) {
    c->unsure = cell;
    c->unsure_row = r->row.number;
  }
  if (kind == TY_CSV_POINT || kind == TY_CSV_COMMA) c->marks |= kind;
  if (c->marks != TY_CSV_NUMBER || r->options->decimal) return TY_OK;
  return ty_hint(TY_INVALID("%s has a decimal %s, unlike a number above it", ty_csv_show(cell).text,
                            kind == TY_CSV_POINT ? "point" : "comma"),
                 "write all the numbers of a column in one way");
}

static ty_status survey(reader *r) {
  ty_csv_cursor at = r->data;
  for (size_t row = 0; row < r->rows; row++) {
    TY_TRY(ty_csv_next_data(&at, &r->row));
    for (column *c = r->columns; c < r->columns + r->count; c++) {
      ty_status error = survey_cell(r, c);
      if (error) return at_cell(r, r->row.number, c->index, error);
    }
  }
  return TY_OK;
}

// A column's decimal mark is decided by its own numbers, then by those of the other columns, and
// then by the convention for the delimiter, if its numbers follow that.
static ty_status settle_mark(const reader *r, column *c, int others) {
  int marks = c->marks ? c->marks : others;
  bool is_known = marks == TY_CSV_POINT || marks == TY_CSV_COMMA;
  if (r->options->decimal) c->mark = r->options->decimal;
  else c->mark = (is_known ? marks == TY_CSV_COMMA : r->data.delimiter == ';') ? ',' : '.';
  if (r->options->decimal || is_known || !c->unsure_row ||
      memchr(c->unsure.start, c->mark, c->unsure.end - c->unsure.start))
    return TY_OK;
  ty_status error = TY_INVALID("%s is ambiguous: its %s may mark decimals or thousands",
                               ty_csv_show(c->unsure).text, c->mark == '.' ? "comma" : "point");
  return at_cell(r, c->unsure_row, c->index,
                 ty_hint(error, "pass decimal = \".\" or decimal = \",\""));
}

static ty_status fill(reader *r, const ty_tensor *tensor) {
  ty_csv_cursor at = r->data;
  ty_dtype dtype = tensor->type.dtype;
  char *next = tensor->data;
  for (size_t row = 0; row < r->rows; row++) {
    TY_TRY(ty_csv_next_data(&at, &r->row));
    for (const column *c = r->columns; c < r->columns + r->count; c++) {
      ty_status error = ty_csv_convert(r->row.cells.items[c->index], c->mark, dtype, next);
      if (error) return at_cell(r, r->row.number, c->index, error);
      next += ty_dtype_size(dtype);
    }
  }
  return TY_OK;
}

static ty_status read_values(ty_heap *heap, reader *r, ty_tensor *tensor) {
  TY_TRY(survey(r));
  int marks = 0;
  for (size_t i = 0; i < r->count; i++) marks |= r->columns[i].marks;
  for (size_t i = 0; i < r->count; i++) TY_TRY(settle_mark(r, &r->columns[i], marks));
  TY_TRY(ty_tensor_allocate(heap, tensor));
  return fill(r, tensor);
}

static ty_status read_texts(reader *r, ty_csv_table *table) {
  ty_csv_cursor at = r->data;
  ty_csv_string *next = table->cells = TY_NEW(r->arena, ty_csv_string, r->rows * r->count + 1);
  if (!next) return ty_out_of_memory();
  for (size_t row = 0; row < r->rows; row++) {
    TY_TRY(ty_csv_next_data(&at, &r->row));
    for (const column *c = r->columns; c < r->columns + r->count; c++) {
      *next = unquote(r->arena, r->row.cells.items[c->index]);
      if (!next->text) return ty_out_of_memory();
      next++;
    }
  }
  return TY_OK;
}

static ty_status read_table(ty_heap *heap, reader *r, ty_csv_table *table) {
  TY_TRY(ty_csv_find_table(r->options, &r->data, &r->header));
  TY_TRY(measure(r));
  TY_TRY(name_columns(r));
  TY_TRY(choose_columns(r));
  table->tensor.type =
      ty_dense_type(r->options->dtype, 2, (int64_t[]){(int64_t)r->rows, (int64_t)r->count});
  if (r->options->as_text) TY_TRY(read_texts(r, table));
  else if (!r->options->without_values) TY_TRY(read_values(heap, r, &table->tensor));
  if (!r->names) return TY_OK;
  table->names = TY_NEW(r->arena, const char *, r->count + 1);
  if (!table->names) return ty_out_of_memory();
  for (size_t i = 0; i < r->count; i++) table->names[i] = r->names[r->columns[i].index];
  return TY_OK;
}

static ty_status check_is_text(const ty_file *file) {
  ty_format format;
  TY_TRY(ty_sniff(file, &format));
  if (format == TY_PLAIN_TEXT) return TY_OK;
  if (format == TY_SHARDS) return TY_INVALID("it is JSON, not CSV");
  if (TY_FILE_HAS(file, 0, "\x1F\x8B"))
    return ty_hint(TY_INVALID("it is compressed with gzip"), "unpack it first");
  if (format == TY_NPZ)
    return ty_hint(TY_INVALID("it is a ZIP archive, such as an Excel workbook, and not CSV"),
                   "save the sheet as CSV");
  return ty_hint(TY_INVALID("it is not CSV: its format is %s", ty_format_name(format)),
                 "read it with ty.load");
}

ty_status ty_read_csv(ty_heap *heap, ty_file *file, const ty_csv_options *options,
                      ty_csv_table *table) {
  reader r = {.options = options, .arena = &table->arena};
  ty_text storage = {0};
  ty_status status = check_is_text(file);
  if (!status) status = ty_file_hold(file, file->size);
  if (!status) status = ty_csv_decode(file, &storage, &r.data);
  if (!status) status = read_table(heap, &r, table);
  TY_VEC_FREE(&r.header.cells);
  TY_VEC_FREE(&r.row.cells);
  ty_text_free(&storage);
  return status;
}
