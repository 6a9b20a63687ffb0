#include "src/formats/csv/layout.h"

#include "src/formats/csv/number.h"

enum { SAMPLE = 100 };

// What a row is made of.
typedef struct sketch {
  ty_csv_cursor start;
  size_t cells, filled, numbers, texts;
  size_t left;          // empty cells at its start
  bool opens_with_text; // in its first cell that is filled
  bool follows_gap;
} sketch;

typedef struct sample {
  sketch rows[SAMPLE];
  size_t count, widest; // the most cells that are filled in a row
  size_t left;          // the least of the rows with numbers
  size_t numbers, splits;
} sample;

// A name such as "# 5" may begin a row of data, so a comment has no numbers in its other cells.
static bool is_comment(const ty_csv_cursor *at, const ty_csv_row *row) {
  const ty_csv_cell *first = row->cells.items;
  if (!row->cells.count || first->quoted || at->end - first->start < 2 ||
      memcmp(first->start, "# ", 2) != 0)
    return false;
  for (size_t i = 1; i < row->cells.count && at->delimiter != ' '; i++)
    if (ty_csv_classify(row->cells.items[i]) & TY_CSV_NUMBER) return false;
  return true;
}

ty_status ty_csv_next_data(ty_csv_cursor *at, ty_csv_row *row) {
  do TY_TRY(ty_csv_next_row(at, row));
  while (is_comment(at, row));
  return TY_OK;
}

// Above the data, a row that begins with "# " may be the header, unless spaces part the cells.
static ty_status next_in_head(ty_csv_cursor *at, ty_csv_row *row) {
  return at->delimiter == ' ' ? ty_csv_next_data(at, row) : ty_csv_next_row(at, row);
}

static sketch sketch_row(const ty_csv_row *row, ty_csv_cursor start) {
  sketch s = {.start = start, .cells = row->cells.count, .follows_gap = row->follows_gap};
  for (size_t i = 0; i < s.cells; i++) {
    if (ty_csv_is_empty(row->cells.items[i])) continue;
    int kind = ty_csv_classify(row->cells.items[i]);
    if (!s.filled++) s.opens_with_text = !kind, s.left = i;
    s.texts += !kind;
    s.numbers += (kind & TY_CSV_NUMBER) != 0;
  }
  return s;
}

// On failure, `s` has the rows before the fault.
static ty_status take_sample(ty_csv_cursor at, ty_csv_row *row, sample *s) {
  for (*s = (sample){.left = SIZE_MAX}; s->count < SAMPLE; s->count++) {
    ty_csv_cursor start = at;
    TY_TRY(next_in_head(&at, row));
    if (!row->cells.count) break;
    const sketch *added = &s->rows[s->count];
    s->rows[s->count] = sketch_row(row, start);
    s->widest = TY_MAX(s->widest, added->filled);
    if (added->numbers) s->left = TY_MIN(s->left, added->left);
    s->numbers += added->numbers;
    s->splits += added->cells > 1;
  }
  return TY_OK;
}

// With a delimiter that may be wrong. One that meets a limit may be right, so that stays an error.
static ty_status try_sample(ty_csv_cursor at, ty_csv_row *row, sample *s) {
  ty_status status = take_sample(at, row, s);
  if (status && status->kind == TY_RESOURCE_EXHAUSTED) return status;
  ty_error_free(status);
  return TY_OK;
}

// The delimiter that gives the most numbers. A comma loses a tie, since it may be a decimal mark,
// and a space is the last resort.
static ty_status guess_delimiter(ty_csv_cursor at, ty_csv_row *row, sample *s, char *best) {
  size_t numbers = 0, splits = 0;
  *best = '\t';
  for (const char *candidate = "\t;|, "; *candidate; candidate++) {
    if ((at.delimiter = *candidate) == ' ' && numbers) break;
    TY_TRY(try_sample(at, row, s));
    if (s->numbers > numbers || (!numbers && s->splits > splits && *candidate != ' ')) {
      *best = *candidate;
      numbers = s->numbers, splits = s->splits;
    }
  }
  return TY_OK;
}

// The number of rows that have the commonest number of cells over 1, if they are most rows.
static size_t regular_rows(const sample *s) {
  size_t most = 0;
  for (const sketch *row = s->rows; row < s->rows + s->count; row++) {
    size_t alike = 0;
    for (size_t i = 0; i < s->count && row->cells > 1; i++) alike += s->rows[i].cells == row->cells;
    most = TY_MAX(most, alike);
  }
  return 2 * most > s->count ? most : 0;
}

// Numbers say nothing in a table of texts, which has them anywhere, and spaces too.
static ty_status guess_delimiter_of_texts(ty_csv_cursor at, ty_csv_row *row, sample *s,
                                          char *best) {
  size_t most = 0;
  *best = ',';
  for (const char *candidate = "\t;|,"; *candidate; candidate++) {
    at.delimiter = *candidate;
    TY_TRY(try_sample(at, row, s));
    if (regular_rows(s) > most) *best = *candidate, most = regular_rows(s);
  }
  return TY_OK;
}

bool ty_csv_has_number(const ty_csv_row *row) {
  return sketch_row(row, (ty_csv_cursor){0}).numbers;
}

// Takes Excel's first line "sep=;", and gives its delimiter, or 0.
static char take_sep_line(ty_csv_cursor *at) {
  const char *line = at->next + (at->next < at->end && *at->next == '"');
  if (at->end - line < 5 || (memcmp(line, "sep=", 4) != 0 && memcmp(line, "SEP=", 4) != 0))
    return 0;
  while (at->next < at->end && *at->next != '\r' && *at->next != '\n') at->next++;
  return line + 4 < at->next && line[4] != '"' ? line[4] : 0;
}

static bool is_words(const sketch *row) { return row->texts && !row->numbers; }

// One further right is the header of a column beside an index.
static bool is_lone_title(const sample *s, const sketch *row) {
  return s->widest > 1 && row->filled == 1 && row->opens_with_text && row->left <= s->left;
}

// Whether row `i` is a header, and all above it are titles or notes.
static bool is_below_titles(const sample *s, size_t i) {
  const sketch *row = &s->rows[i];
  if (!is_words(row) || is_lone_title(s, row) || i + 1 == s->count || is_words(row + 1))
    return false;
  for (const sketch *above = s->rows; above < row && !row->follows_gap; above++)
    if (above->cells == row->cells && above->filled >= row->texts && row->filled > 1) return false;
  return true;
}

// The first row of the table. Among texts, only a title that is alone in its row can be told.
static size_t skip_titles(const sample *s, bool as_text) {
  for (size_t i = 1; !as_text && i < s->count && s->rows[i - 1].opens_with_text; i++) {
    if (is_below_titles(s, i)) return i;
    // Words above a full row of the same width are a header already.
    const sketch *row = &s->rows[i], *above = row - 1;
    if (row->numbers && row->filled == s->widest &&
        (!row->opens_with_text || (is_words(above) && above->filled > 1)))
      break;
  }
  size_t first = 0;
  while (first + 1 < s->count && is_lone_title(s, &s->rows[first])) first++;
  return first;
}

static bool is_plain_integer(ty_csv_cell cell, int64_t *value) {
  *value = 0;
  if (ty_csv_is_empty(cell) || cell.end - cell.start > 9) return false;
  for (const char *c = cell.start; c < cell.end; c++) {
    if (*c < '0' || *c > '9') return false;
    *value = *value * 10 + (*c - '0');
  }
  return true;
}

// Whether the cells after the first count up, as years do, or as pandas numbers its columns.
static bool counts_columns(const ty_csv_row *row) {
  int64_t first = 0, value;
  if (row->cells.count < 3 || !is_plain_integer(row->cells.items[1], &first)) return false;
  for (size_t i = 2; i < row->cells.count; i++)
    if (!is_plain_integer(row->cells.items[i], &value) || value != first + (int64_t)i - 1)
      return false;
  if (first == 0) return ty_csv_is_empty(row->cells.items[0]);
  return first >= 1800 && first <= 2200 && !(ty_csv_classify(row->cells.items[0]) & TY_CSV_NUMBER);
}

// For a first row with numbers in it: they may be names, if a word stands above a number too.
static ty_status judge_mixed(const ty_csv_row *row, const ty_csv_row *next, bool *is_header) {
  size_t doubt = counts_columns(row) ? 2 : 0;
  bool names_fit = true;
  for (size_t i = TY_MIN(row->cells.count, next->cells.count); i-- > 0;) {
    int64_t value;
    int kind = ty_csv_classify(row->cells.items[i]);
    if (kind & TY_CSV_NUMBER) names_fit &= is_plain_integer(row->cells.items[i], &value);
    else if (!kind && ty_csv_classify(next->cells.items[i]) & TY_CSV_NUMBER) doubt = i + 1;
  }
  *is_header = doubt == 1 && names_fit;
  if (!doubt || *is_header) return TY_OK;
  return ty_hint(TY_INVALID("row %zu, column %zu: %s may be a name or a value: its row has both "
                            "numbers and words",
                            row->number, doubt, ty_csv_show(row->cells.items[doubt - 1]).text),
                 "pass header = true or header = false");
}

// Below a lone word, "1,5" may be one number as well as two.
static ty_status check_not_one_column(const sample *s, size_t first, ty_csv_row *row) {
  if (first == 0 || s->widest != 2 || s->rows[first - 1].cells != 1) return TY_OK;
  ty_csv_cursor at = s->rows[first].start;
  at.delimiter = '\t';
  size_t number = 0;
  ty_csv_cell example = {0};
  for (size_t i = first; i < s->count; i++) {
    TY_TRY(ty_csv_next_row(&at, row));
    if (!row->cells.count || !ty_csv_classify(row->cells.items[0])) return TY_OK;
    if (!number && s->rows[i].cells == 2) number = row->number, example = row->cells.items[0];
  }
  if (!number) return TY_OK;
  return ty_hint(TY_INVALID("row %zu, column 1: %s may be one number or two", number,
                            ty_csv_show(example).text),
                 "pass delimiter = \";\" for one column, or delimiter = \",\" for two");
}

static ty_status find_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *header,
                            ty_csv_row *row, sample *s) {
  char declared = take_sep_line(at);
  if (options->delimiter) declared = options->delimiter;
  at->delimiter = declared;
  if (!declared && options->as_text) TY_TRY(guess_delimiter_of_texts(*at, row, s, &at->delimiter));
  else if (!declared) TY_TRY(guess_delimiter(*at, row, s, &at->delimiter));
  TY_TRY(take_sample(*at, row, s));
  if (!s->count) return TY_INVALID("the file is empty: it has no rows");
  size_t first = options->header == TY_CSV_NO ? 0 : skip_titles(s, options->as_text);
  if (!declared && at->delimiter == ',') TY_TRY(check_not_one_column(s, first, row));
  *at = s->rows[first].start;

  ty_csv_cursor below = *at;
  TY_TRY(next_in_head(&below, header));
  bool is_header = options->header == TY_CSV_YES;
  if (options->header == TY_CSV_GUESS && !(is_header = is_words(&s->rows[first]))) {
    ty_csv_cursor further = below;
    TY_TRY(ty_csv_next_data(&further, row));
    TY_TRY(judge_mixed(header, row, &is_header));
  }
  if (is_header) *at = below;
  else header->cells.count = 0;
  return TY_OK;
}

ty_status ty_csv_find_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *header) {
  sample s;
  ty_csv_row row = {0};
  ty_status status = find_table(options, at, header, &row, &s);
  TY_VEC_FREE(&row.cells);
  return status;
}
