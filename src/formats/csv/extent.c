// Threads count the rows of parts that begin at the start of a line. That may lie inside a quoted
// cell, so a count stands only if the part before ends there, and if it has met nothing unusual.
// Any other part is counted again in order, which also gives a fault its row.
#include "src/formats/csv/extent.h"

#include "src/base/pool.h"
#include "src/formats/csv/layout.h"
#include "src/formats/csv/total.h"

enum { LEAST_PART = 64 << 10 };

// What the rows up to `at` have shown.
typedef struct tally {
  ty_csv_cursor at;
  size_t rows, left, right;
  size_t fewest, shortest_row, empty_row;
  bool quotes_empty_cells; // of a single column, so that a blank line is no such cell
  bool has_ended;
} tally;

typedef struct job {
  const ty_csv_options *options;
  ty_csv_cursor data;
  size_t width, first_row;                   // of the header, or else of the first row of data
  const char *starts[TY_CSV_MOST_PARTS + 1]; // of the parts, and the end of the last
  tally ahead[TY_CSV_MOST_PARTS];            // of each part by itself; `has_ended` if it is no use
} job;

static void widen(tally *t, const ty_csv_row *row) {
  size_t first = 0, end = row->cells.count;
  while (end && ty_csv_is_empty(row->cells.items[end - 1])) end--;
  while (first < end && ty_csv_is_empty(row->cells.items[first])) first++;
  if (end || row->cells.count == 1) t->left = TY_MIN(t->left, first);
  t->right = TY_MAX(t->right, TY_MAX(end, 1));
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

// For the row that was just read, which has the label.
static ty_status find_total(const job *j, const tally *t, const ty_csv_row *row, bool *is_total) {
  ty_csv_cursor at = t->at;
  at.keeps_empty = false;
  *is_total = false;
  if (!is_last(at)) return TY_OK;
  *is_total = j->options->total == TY_CSV_YES;
  if (*is_total || !t->rows || (j->options->as_text && !ty_csv_has_number(row))) return TY_OK;
  return ty_csv_is_total(row, j->data, t->rows, is_total);
}

// Spreadsheets part their rows with empty ones, and pandas writes one where all values are missing.
static ty_status doubt_empty_row(size_t number) {
  return ty_hint(
      TY_INVALID("row %zu may be a gap or a row of missing values: its cells are empty", number),
      "pass empty_rows = true to keep such rows, or empty_rows = false to leave them out");
}

// Counts the rows that begin before `end`. Ahead of the other parts, a total cannot be judged.
static ty_status count_rows(const job *j, tally *t, const char *end, bool is_ahead,
                            ty_csv_row *row) {
  for (; t->at.next < end && !t->has_ended; t->rows++) {
    TY_TRY(ty_csv_next_data(&t->at, row));
    size_t cells = row->cells.count;
    t->has_ended = !cells || (j->options->total != TY_CSV_NO && ty_csv_is_labelled_total(row));
    if (cells && t->has_ended && !is_ahead) TY_TRY(find_total(j, t, row, &t->has_ended));
    if (t->has_ended) break;
    if (!t->empty_row) t->empty_row = row->empty_above;
    t->quotes_empty_cells |= cells == 1 && ty_csv_is_empty(row->cells.items[0]);
    if (cells < t->fewest) {
      t->fewest = cells;
      t->shortest_row = row->number;
    }
    widen(t, row);
    if (t->right > j->width) return ragged(row->number, cells, j->first_row, j->width);
    if (t->fewest < t->right) return ragged(t->shortest_row, t->fewest, j->first_row, j->width);
  }
  return TY_OK;
}

static tally tally_from(ty_csv_cursor at) {
  return (tally){at, .left = SIZE_MAX, .fewest = SIZE_MAX};
}

static void count_ahead(void *arg, int64_t begin, int64_t end, int worker) {
  job *j = arg;
  ty_csv_row row = {0};
  for (int64_t i = begin; i < end; i++) {
    tally t = tally_from(j->data);
    t.at.next = j->starts[i];
    t.at.lines = 0;
    ty_status status = count_rows(j, &t, j->starts[i + 1], true, &row);
    t.has_ended |= status != TY_OK;
    ty_error_free(status);
    j->ahead[i] = t;
  }
  TY_VEC_FREE(&row.cells);
}

// False if the rows of the part have to be counted again.
static bool add_part(tally *t, const tally *part) {
  if (t->has_ended || part->has_ended || part->fewest < t->right || t->fewest < part->right)
    return false;
  if (!t->empty_row && part->empty_row) t->empty_row = t->at.lines + part->empty_row;
  if (part->fewest < t->fewest) {
    t->fewest = part->fewest;
    t->shortest_row = t->at.lines + part->shortest_row;
  }
  t->rows += part->rows;
  t->left = TY_MIN(t->left, part->left);
  t->right = TY_MAX(t->right, part->right);
  t->quotes_empty_cells |= part->quotes_empty_cells;
  t->at.next = part->at.next;
  t->at.lines += part->at.lines;
  return true;
}

// Gives their number.
static int cut_into_parts(job *j) {
  const char *start = j->starts[0] = j->data.next, *end = j->data.end;
  ptrdiff_t size = TY_MAX((end - start) / TY_CSV_MOST_PARTS + 1, LEAST_PART);
  int count = 0;
  while (start < end) {
    const char *line_end =
        end - start > size ? memchr(start + size, '\n', end - start - size) : NULL;
    start = j->starts[++count] = line_end ? line_end + 1 : end;
  }
  return count;
}

static ty_status measure(job *j, const ty_csv_row *header, int threads, ty_csv_row *row,
                         ty_csv_extent *extent) {
  tally t = tally_from(j->data);
  if (header->cells.count) widen(&t, header);
  else TY_TRY(ty_csv_next_data(&(ty_csv_cursor[]){j->data}[0], row));
  j->width = (header->cells.count ? header : row)->cells.count;
  j->first_row = (header->cells.count ? header : row)->number;
  extent->n_parts = cut_into_parts(j);
  ty_parallel(threads, extent->n_parts, 1, count_ahead, j);
  for (int i = 0; i < extent->n_parts; i++) {
    ty_csv_part *part = &extent->parts[i];
    *part = (ty_csv_part){t.at, t.rows};
    if (t.at.next != j->starts[i] || !add_part(&t, &j->ahead[i]))
      TY_TRY(count_rows(j, &t, j->starts[i + 1], false, row));
    part->rows = t.rows - part->first;
  }
  extent->rows = t.rows;
  extent->left = t.left;
  extent->right = t.right;
  if (t.left == SIZE_MAX) return TY_INVALID("the file is empty: it has no rows");
  bool is_in_doubt = t.empty_row && !t.quotes_empty_cells && j->options->empty_rows == TY_CSV_GUESS;
  return is_in_doubt ? doubt_empty_row(t.empty_row) : TY_OK;
}

ty_status ty_csv_measure(const ty_csv_options *options, const ty_csv_row *header,
                         ty_csv_cursor data, int threads, ty_csv_extent *extent) {
  job j = {options, data};
  ty_csv_row row = {0};
  ty_status status = measure(&j, header, threads, &row, extent);
  TY_VEC_FREE(&row.cells);
  return status;
}
