#include "src/formats/csv/total.h"

#include <math.h>

#include "src/base/alloc.h"
#include "src/formats/csv/layout.h"
#include "src/formats/csv/number.h"

#define MARKS ".,"

// From the worst to the best. A zero under zeros tells nothing.
typedef enum fit { DIFFERS, IS_NEAR, IS_ZERO, IS_SUM, FIT_COUNT } fit;

// Of a column, with one of the decimal marks.
typedef struct sum {
  double value, size; // the second is of the absolute values
} sum;

bool ty_csv_is_labelled_total(const ty_csv_row *row) {
  const ty_csv_cell *label = row->cells.items;
  while (label < row->cells.items + row->cells.count - 1 && ty_csv_is_empty(*label)) label++;
  ty_csv_cell word = *label;
  if (ty_csv_is_empty(word) || *word.start < 'A') return false;
  word.end -= word.end[-1] == ':';
  return ty_csv_is(word, "total") || ty_csv_is(word, "totals") || ty_csv_is(word, "grand total");
}

static ty_status add_up(ty_csv_cursor at, size_t rows, size_t width, sum (*sums)[2]) {
  ty_csv_row row = {0};
  ty_status status = TY_OK;
  while (rows-- && !(status = ty_csv_next_data(&at, &row)))
    for (size_t i = 0; i < TY_MIN(width, row.cells.count); i++)
      for (int mark = 0; mark < 2; mark++) {
        double value, step;
        if (!ty_csv_value(row.cells.items[i], MARKS[mark], &value, &step)) continue;
        sums[i][mark].value += value;
        sums[i][mark].size += fabs(value);
      }
  TY_VEC_FREE(&row.cells);
  return status;
}

// A spreadsheet adds its numbers before it rounds them for show.
static fit compare(ty_csv_cell cell, char mark, sum column, size_t rows) {
  double value, step;
  if (!ty_csv_value(cell, mark, &value, &step)) return DIFFERS;
  double gap = fabs(value - column.value), rounding = step * (double)(rows + 1) / 2;
  if (gap <= 1e-12 * column.size) return column.size > 0 ? IS_SUM : IS_ZERO;
  if (!(gap <= rounding + 1e-6 * column.size && gap <= 0.02 * column.size)) return DIFFERS;
  return step < 1 ? IS_SUM : IS_NEAR;
}

ty_status ty_csv_is_total(const ty_csv_row *last, ty_csv_cursor at, size_t rows, bool *is_total) {
  size_t counts[FIT_COUNT] = {0};
  sum(*sums)[2] = ty_alloc_zeroed(last->cells.count, sizeof *sums);
  if (!sums) return ty_out_of_memory();
  ty_status status = add_up(at, rows, last->cells.count, sums);
  for (size_t i = 0; i < last->cells.count; i++) {
    ty_csv_cell cell = last->cells.items[i];
    if (!(ty_csv_classify(cell) & TY_CSV_NUMBER)) continue;
    fit point = compare(cell, MARKS[0], sums[i][0], rows);
    fit comma = compare(cell, MARKS[1], sums[i][1], rows);
    counts[TY_MAX(point, comma)]++;
  }
  ty_free(sums);
  TY_TRY(status);
  *is_total = counts[IS_SUM] && !counts[DIFFERS];
  if (*is_total || (counts[DIFFERS] && !counts[IS_SUM] && !counts[IS_NEAR])) return TY_OK;
  return ty_hint(TY_INVALID("row %zu may be a row of totals or of data: it does not plainly have "
                            "the sum of each column",
                            last->number),
                 "pass total = true to leave it out, or total = false to keep it");
}
