// The rows are read twice, by all threads: for their number and width, and for the values. Those
// are read with the usual decimal mark, and again if a column turns out to have the other. So only
// the text and the tensor are ever held.
#include "src/formats/csv/csv.h"

#include <inttypes.h>

#include "src/base/pool.h"
#include "src/formats/csv/extent.h"
#include "src/formats/csv/layout.h"
#include "src/formats/csv/number.h"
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
  ty_csv_table *table;
  int threads;
  ty_csv_cursor data; // at the first row of it
  ty_csv_row header;
  ty_csv_extent extent;
  const char **names; // by index, or NULL
  column *columns;    // `count` for each thread, `pitch` apart
  size_t count, pitch;
} reader;

static ty_status at_cell(const reader *r, size_t row, size_t index, ty_status error) {
  if (error && r->names && *r->names[index])
    return ty_prefix(error, "row %zu, column %zu ('%s'): ", row, index + 1, r->names[index]);
  return ty_prefix(error, "row %zu, column %zu: ", row, index + 1);
}

// A copy with a zero byte after it; its start is NULL if memory has run out.
static ty_csv_cell unquote(ty_arena *arena, ty_csv_cell cell) {
  char *text = TY_NEW(arena, char, cell.end - cell.start + 1), *end = text;
  for (const char *c = cell.start; text && c < cell.end; c += 1 + (cell.quoted && *c == '"'))
    *end++ = *c;
  return (ty_csv_cell){text, end};
}

static ty_status name_columns(reader *r) {
  if (!r->header.cells.count) return TY_OK;
  r->names = TY_NEW(&r->table->arena, const char *, r->extent.right);
  if (!r->names) return ty_out_of_memory();
  for (size_t i = 0; i < r->extent.right; i++) {
    r->names[i] = unquote(&r->table->arena, r->header.cells.items[i]).start;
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
  for (size_t i = r->extent.left; i < r->extent.right; i++)
    has_exact |= strcmp(r->names[i], name) == 0;
  *index = SIZE_MAX;
  for (size_t i = r->extent.left; i < r->extent.right; i++) {
    if (has_exact ? strcmp(r->names[i], name) != 0 : !ty_csv_is(r->header.cells.items[i], name))
      continue;
    if (*index != SIZE_MAX)
      return ty_hint(TY_INVALID("columns %zu and %zu are both named '%s'", *index + 1, i + 1, name),
                     "choose one by its position");
    *index = i;
  }
  if (*index != SIZE_MAX) return TY_OK;
  for (size_t i = r->extent.left; i < r->extent.right; i++) ty_suggest(&nearest, r->names[i]);
  ty_status error = ty_fail(TY_NOT_FOUND, "there is no column '%s' in row %zu, the header", name,
                            r->header.number);
  return ty_hint_nearest(error, &nearest);
}

static ty_status choose_columns(reader *r) {
  const ty_csv_choice *choices = r->options->columns;
  int64_t width = (int64_t)(r->extent.right - r->extent.left);
  r->count = choices ? r->options->n_columns : (size_t)width;
  r->pitch = r->count + 2; // so that threads share no line of the cache
  r->columns = TY_NEW(&r->table->arena, column, r->pitch * r->threads);
  if (!r->columns) return ty_out_of_memory();
  for (size_t i = 0; i < r->count; i++) {
    int64_t position = choices ? choices[i].position : (int64_t)i + 1;
    if (choices && choices[i].name) TY_TRY(find_name(r, choices[i].name, &r->columns[i].index));
    else if (position == 0 || position > width || position < -width)
      return ty_fail(TY_OUT_OF_RANGE, "column %" PRId64 " is outside 1..%" PRId64, position, width);
    else
      r->columns[i].index =
          position > 0 ? r->extent.left + position - 1 : r->extent.right + position;
  }
  return TY_OK;
}

static ty_status survey_cell(const reader *r, column *c, ty_csv_cell cell, int kind, size_t row) {
  if (!kind)
    return ty_hint(TY_INVALID("%s is text, not a number", ty_csv_show(cell).text),
                   "choose the columns of numbers with the option columns, or correct the row; "
                   "dtype = \"string\" reads text");
  if (kind & TY_CSV_UNSURE && (!c->unsure_row || row < c->unsure_row)) {
    c->unsure = cell;
    c->unsure_row = row;
  }
  if (kind == TY_CSV_POINT || kind == TY_CSV_COMMA) c->marks |= kind;
  if (c->marks != TY_CSV_NUMBER || r->options->decimal) return TY_OK;
  return ty_hint(TY_INVALID("%s has a decimal %s, unlike a number above it", ty_csv_show(cell).text,
                            kind == TY_CSV_POINT ? "point" : "comma"),
                 "write all the numbers of a column in one way");
}

// What is done with each cell. With neither, it is kept as text.
enum { SURVEY = 1, CONVERT = 2 };

static ty_status visit_row(const reader *r, int work, column *columns, const ty_csv_row *row,
                           size_t at) {
  ty_dtype dtype = r->options->dtype;
  size_t item = ty_dtype_size(dtype);
  for (column *c = columns; c < columns + r->count; c++, at++) {
    ty_csv_cell cell = row->cells.items[c->index];
    if (!work) {
      r->table->cells[at] = cell;
      continue;
    }
    void *element = (char *)r->table->tensor.data + at * item;
    int kind = ty_csv_convert_plain(cell.start, cell.end, c->mark, dtype, element);
    ty_status error = TY_OK;
    if (work & SURVEY)
      error = survey_cell(r, c, cell, kind ? kind : ty_csv_classify(cell), row->number);
    if (work & CONVERT && !kind && !error) error = ty_csv_convert(cell, c->mark, dtype, element);
    if (error) return at_cell(r, row->number, c->index, error);
  }
  return TY_OK;
}

typedef struct pass {
  const reader *reader;
  int work;
  ty_status outcomes[TY_CSV_MOST_PARTS];
} pass;

static void visit_parts(void *arg, int64_t begin, int64_t end, int worker) {
  pass *p = arg;
  const reader *r = p->reader;
  ty_csv_row row = {0};
  ty_status status = TY_OK;
  for (int64_t i = begin; i < end && !status; i++) {
    ty_csv_part part = r->extent.parts[i];
    for (size_t at = part.first; at < part.first + part.rows && !status; at++) {
      status = ty_csv_next_data(&part.start, &row);
      if (!status)
        status = visit_row(r, p->work, r->columns + worker * r->pitch, &row, at * r->count);
    }
    p->outcomes[i] = status;
  }
  TY_VEC_FREE(&row.cells);
}

// Gives the first fault. Each thread surveys in columns of its own, which are then put together.
static ty_status visit(reader *r, int work, int threads) {
  pass p = {r, work};
  for (column *c = r->columns; c < r->columns + r->count; c++)
    for (int i = 0; i < threads; i++) c[i * r->pitch] = (column){c->index, .mark = c->mark};
  ty_parallel(threads, r->extent.n_parts, 1, visit_parts, &p);
  ty_status first = TY_OK;
  for (int i = 0; i < r->extent.n_parts; i++) first = ty_first_error(first, p.outcomes[i]);
  for (column *c = r->columns; c < r->columns + r->count; c++)
    for (const column *own = c + r->pitch; own < c + threads * r->pitch; own += r->pitch) {
      c->marks |= own->marks;
      if (!own->unsure_row || (c->unsure_row && c->unsure_row < own->unsure_row)) continue;
      c->unsure = own->unsure;
      c->unsure_row = own->unsure_row;
    }
  return first;
}

static char usual_mark(const reader *r) {
  return r->options->decimal ? r->options->decimal : r->data.delimiter == ';' ? ',' : '.';
}

// A column's decimal mark is decided by its own numbers, then by those of the other columns, and
// then by the convention for the delimiter, if its numbers follow that.
static ty_status settle_mark(const reader *r, column *c, int others) {
  int marks = c->marks ? c->marks : others;
  bool is_known = marks == TY_CSV_POINT || marks == TY_CSV_COMMA;
  c->mark = !is_known || r->options->decimal ? usual_mark(r) : marks == TY_CSV_COMMA ? ',' : '.';
  if (r->options->decimal || is_known || !c->unsure_row ||
      memchr(c->unsure.start, c->mark, c->unsure.end - c->unsure.start))
    return TY_OK;
  ty_status error = TY_INVALID("%s is ambiguous: its %s may mark decimals or thousands",
                               ty_csv_show(c->unsure).text, c->mark == '.' ? "comma" : "point");
  return at_cell(r, c->unsure_row, c->index,
                 ty_hint(error, "pass decimal = \".\" or decimal = \",\""));
}

// False if anything is amiss, which a survey in the order of the rows will then explain.
static bool read_with_usual_mark(reader *r) {
  for (size_t i = 0; i < r->count; i++) r->columns[i].mark = usual_mark(r);
  ty_status status = visit(r, SURVEY | CONVERT, r->threads);
  bool is_read = !status;
  ty_error_free(status);
  for (size_t i = 0; i < r->count; i++)
    is_read &= r->columns[i].marks != TY_CSV_NUMBER || r->options->decimal;
  return is_read;
}

static ty_status read_values(ty_heap *heap, reader *r) {
  TY_TRY(ty_tensor_allocate(heap, &r->table->tensor));
  bool is_read = read_with_usual_mark(r);
  if (!is_read) TY_TRY(visit(r, SURVEY, 1));
  int marks = 0;
  for (size_t i = 0; i < r->count; i++) marks |= r->columns[i].marks;
  for (size_t i = 0; i < r->count; i++) {
    TY_TRY(settle_mark(r, &r->columns[i], marks));
    is_read &= r->columns[i].mark == usual_mark(r);
  }
  return is_read ? TY_OK : visit(r, CONVERT, r->threads);
}

static ty_status read_texts(reader *r) {
  size_t count = r->extent.rows * r->count;
  ty_csv_cell *cells = r->table->cells = TY_NEW(&r->table->arena, ty_csv_cell, count + 1);
  if (!cells) return ty_out_of_memory();
  TY_TRY(visit(r, 0, r->threads));
  for (ty_csv_cell *cell = cells; cell < cells + count; cell++) {
    if (!cell->quoted || !memchr(cell->start, '"', cell->end - cell->start)) continue;
    *cell = unquote(&r->table->arena, *cell);
    if (!cell->start) return ty_out_of_memory();
  }
  return TY_OK;
}

static ty_status read_table(ty_heap *heap, reader *r, ty_csv_table *table) {
  TY_TRY(ty_csv_find_table(r->options, &r->data, &r->header));
  TY_TRY(ty_csv_measure(r->options, &r->header, r->data, r->threads, &r->extent));
  r->threads = TY_MIN(r->threads, TY_MAX(r->extent.n_parts, 1));
  TY_TRY(name_columns(r));
  TY_TRY(choose_columns(r));
  table->tensor.type =
      ty_dense_type(r->options->dtype, 2, (int64_t[]){(int64_t)r->extent.rows, (int64_t)r->count});
  if (r->options->as_text) TY_TRY(read_texts(r));
  else if (!r->options->without_values) TY_TRY(read_values(heap, r));
  if (!r->names) return TY_OK;
  table->names = TY_NEW(&r->table->arena, const char *, r->count + 1);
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

ty_status ty_read_csv(ty_heap *heap, const ty_file *file, const ty_csv_options *options,
                      ty_csv_table *table) {
  reader r = {options, table, file->threads};
  TY_TRY(check_is_text(file));
  TY_TRY(ty_csv_decode(file, &table->text, &r.data));
  ty_status status = read_table(heap, &r, table);
  TY_VEC_FREE(&r.header.cells);
  return status;
}

void ty_csv_free(ty_csv_table *table) {
  ty_tensor_release(&table->tensor);
  ty_text_free(&table->text);
  ty_arena_free(&table->arena);
}
