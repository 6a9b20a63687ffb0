#include "src/formats/csv/layout.h"

#include "src/formats/csv/header.h"
#include "src/formats/csv/number.h"

enum { SAMPLE = 100 };

// What a row is made of.
typedef struct sketch {
  ty_csv_cursor start;
  size_t cells, filled, numbers, texts;
  size_t left;          // empty cells at its start
  bool opens_with_text; // in its first cell that is filled
  bool follows_gap;
  ty_csv_kinds kinds;
} sketch;

typedef struct sample {
  sketch rows[SAMPLE];
  size_t count, widest; // the most cells that are filled in a row
  size_t left;          // the least of the rows with numbers
  size_t numbers, splits;
} sample;

// A label such as "# 5" may begin a row of data, so a comment has no values in its other cells.
static ty_status judge_comment(const ty_csv_cursor *at, const ty_csv_row *row, bool *is_comment) {
  const ty_csv_cell *first = row->cells.items;
  *is_comment = at->has_comments && row->cells.count && !first->quoted &&
                at->end - first->start >= 2 && memcmp(first->start, "# ", 2) == 0;
  if (!*is_comment || at->delimiter == ' ') return TY_OK;
  for (const ty_csv_cell *cell = first + 1; cell < first + row->cells.count; cell++)
    *is_comment &= ty_csv_is_empty(*cell) || !ty_csv_classify(*cell);
  if (!*is_comment || !at->has_labels || row->cells.count != at->width || at->width == 1)
    return TY_OK;
  return ty_hint(TY_INVALID("row %zu, column 1: %s may begin a comment or a row of data",
                            row->number, ty_csv_show(*first).text),
                 "put the cell in quotes to keep the row, or delete the row");
}

ty_status ty_csv_next_data(ty_csv_cursor *at, ty_csv_row *row) {
  for (bool is_comment = true; is_comment;) {
    TY_TRY(ty_csv_next_row(at, row));
    TY_TRY(judge_comment(at, row, &is_comment));
  }
  return TY_OK;
}

// Above the data, a row that begins with "# " may be the header, unless spaces part the cells.
static ty_status next_in_head(ty_csv_cursor *at, ty_csv_row *row) {
  return at->delimiter == ' ' ? ty_csv_next_data(at, row) : ty_csv_next_row(at, row);
}

static sketch sketch_row(const ty_csv_row *row, ty_csv_cursor start) {
  sketch s = {.start = start,
              .cells = row->cells.count,
              .follows_gap = row->follows_gap,
              .kinds = ty_csv_kinds_of(row)};
  for (size_t i = 0; i < s.cells; i++) {
    if (ty_csv_is_empty(row->cells.items[i])) continue;
    int kind = ty_csv_classify(row->cells.items[i]);
    if (!s.filled++) {
      s.opens_with_text = !kind;
      s.left = i;
    }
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

// Samples with a delimiter that may be wrong. Exceeding a limit stays an error, since that
// delimiter may be right.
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
    at.delimiter = *candidate;
    if (at.delimiter == ' ' && numbers) break;
    TY_TRY(try_sample(at, row, s));
    if (s->numbers > numbers || (!numbers && s->splits > splits && *candidate != ' ')) {
      *best = *candidate;
      numbers = s->numbers;
      splits = s->splits;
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

// In a table of texts, numbers and spaces may be anywhere, so they say nothing about the delimiter.
static ty_status guess_delimiter_of_texts(ty_csv_cursor at, ty_csv_row *row, sample *s,
                                          char *best) {
  size_t most = 0;
  *best = ',';
  for (const char *candidate = "\t;|,"; *candidate; candidate++) {
    at.delimiter = *candidate;
    TY_TRY(try_sample(at, row, s));
    if (regular_rows(s) > most) {
      *best = *candidate;
      most = regular_rows(s);
    }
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

// The columns of the rows after row `i`, taken together.
static ty_csv_kinds kinds_below(const sample *s, size_t i) {
  ty_csv_kinds all = {0};
  for (const sketch *row = &s->rows[i + 1]; row < s->rows + s->count; row++) {
    all.numbers |= row->kinds.numbers;
    all.decimals |= row->kinds.decimals;
    all.names |= row->kinds.names;
  }
  return all;
}

static bool is_plain_header(const sample *s, size_t i) {
  return is_words(&s->rows[i]) && ty_csv_names_columns(s->rows[i].kinds, kinds_below(s, i));
}

// Whether row `i` is a header, and all above it are titles or notes.
static bool is_below_titles(const sample *s, size_t i) {
  const sketch *row = &s->rows[i];
  if (!is_plain_header(s, i) || is_lone_title(s, row) || i + 1 == s->count || is_words(row + 1))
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
    if (row->numbers && is_words(above) && above->filled > 1 && above->filled == s->widest &&
        above->cells == row->cells)
      break;
    if (row->numbers && row->filled == s->widest &&
        (!row->opens_with_text || (is_words(above) && above->filled > 1)))
      break;
  }
  size_t first = 0;
  while (first + 1 < s->count && is_lone_title(s, &s->rows[first])) first++;
  return first;
}

// Whether a row that would be skipped could be one of the table, which begins at row `first`.
static bool may_be_data(const sample *s, const sketch *row, size_t first, bool has_header) {
  ty_csv_kinds table = kinds_below(s, first - !has_header);
  if (row->cells != s->rows[first].cells || row->kinds.names & ~table.names) return false;
  if (has_header) return row->numbers && !(row->kinds.numbers & ~table.numbers);
  return row->cells > 1;
}

// Above a header, only rows that are all like the data are in doubt: any other begins some notes.
static ty_status check_titles(const sample *s, size_t first, bool has_header, ty_csv_row *row) {
  if (!first) return TY_OK;
  for (size_t i = has_header ? 0 : first - 1; i < first; i++)
    if (!may_be_data(s, &s->rows[i], first, has_header)) return TY_OK;
  ty_csv_cursor at = s->rows[first - 1].start;
  TY_TRY(next_in_head(&at, row));
  return ty_hint(TY_INVALID("row %zu may be a title or a row of the table", row->number),
                 "pass header = true if the table has a header, or header = false to read every "
                 "row as data");
}

// A header may have only one name, and then looks like a title.
static size_t find_declared_header(const sample *s, size_t first) {
  const sketch *row = &s->rows[first];
  bool is_above = first && !is_words(row) && !row->kinds.counts && !row->follows_gap &&
                  row[-1].cells == row->cells;
  return first - is_above;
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
    if (!number && s->rows[i].cells == 2) {
      number = row->number;
      example = row->cells.items[0];
    }
  }
  if (!number) return TY_OK;
  return ty_hint(TY_INVALID("row %zu, column 1: %s may be one number or two", number,
                            ty_csv_show(example).text),
                 "pass delimiter = \";\" for one column, or delimiter = \",\" for two");
}

static bool chooses_by_name(const ty_csv_options *options, const ty_csv_row *header) {
  for (size_t i = 0; i < options->n_columns; i++)
    for (size_t k = 0; options->columns[i].name && k < header->cells.count; k++)
      if (ty_csv_is(header->cells.items[k], options->columns[i].name)) return true;
  return false;
}

// Reads row `first` into `header`. To ask for a column by a name in it is to say that it is one.
static ty_status guess_header(const ty_csv_options *options, const sample *s, size_t first,
                              ty_csv_row *header, ty_csv_row *row, bool *is_header) {
  ty_csv_cursor below = s->rows[first].start;
  TY_TRY(next_in_head(&below, header));
  *is_header = chooses_by_name(options, header);
  if (!*is_header)
    TY_TRY(ty_csv_judge_header(header, kinds_below(s, first), below, row, is_header));
  return check_titles(s, first, *is_header, row);
}

// Tells the cursor what the rows of data are like.
static ty_status enter_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *row) {
  at->has_comments = !options->as_text;
  ty_csv_cursor ahead = *at;
  TY_TRY(ty_csv_next_data(&ahead, row));
  at->width = row->cells.count;
  at->has_labels = at->width && !ty_csv_classify(row->cells.items[0]);
  at->keeps_empty = options->empty_rows == TY_CSV_YES;
  return TY_OK;
}

static ty_status find_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *header,
                            ty_csv_row *row, sample *s) {
  char declared = take_sep_line(at);
  if (options->delimiter) declared = options->delimiter;
  at->delimiter = declared;
  at->has_comments = true;
  if (!declared && options->as_text) TY_TRY(guess_delimiter_of_texts(*at, row, s, &at->delimiter));
  else if (!declared) TY_TRY(guess_delimiter(*at, row, s, &at->delimiter));
  TY_TRY(take_sample(*at, row, s));
  if (!s->count) return TY_INVALID("the file is empty: it has no rows");
  size_t first = options->header == TY_CSV_NO ? 0 : skip_titles(s, options->as_text);
  if (!declared && at->delimiter == ',') TY_TRY(check_not_one_column(s, first, row));

  bool has_header = options->header == TY_CSV_YES;
  if (has_header) first = find_declared_header(s, first);
  else if (options->header == TY_CSV_GUESS)
    TY_TRY(guess_header(options, s, first, header, row, &has_header));
  *at = s->rows[first].start;
  header->cells.count = 0;
  if (has_header) TY_TRY(next_in_head(at, header));
  return enter_table(options, at, row);
}

ty_status ty_csv_find_table(const ty_csv_options *options, ty_csv_cursor *at, ty_csv_row *header) {
  sample s;
  ty_csv_row row = {0};
  ty_status status = find_table(options, at, header, &row, &s);
  TY_VEC_FREE(&row.cells);
  return status;
}
