// Numbers as spreadsheets show them: with either decimal mark, groups of thousands, a currency or a
// percent sign, and brackets for a minus. Nothing here depends on the locale.
#pragma once

#include "src/formats/csv/rows.h"

// A cell is text if it is none of these. Both marks together give one value, unless it is unsure.
enum {
  TY_CSV_POINT = 1, // a number if the decimal mark is a point
  TY_CSV_COMMA = 2, // a number if it is a comma
  TY_CSV_NUMBER = TY_CSV_POINT | TY_CSV_COMMA,
  TY_CSV_UNSURE = 4, // such as 1,234
  TY_CSV_MISSING = 8,
};

int ty_csv_classify(ty_csv_cell cell);
// Stores the cell as an element of `dtype`. `mark` is '.' or ','.
ty_status ty_csv_convert(ty_csv_cell cell, char mark, ty_dtype dtype, void *element);
// Does the work of both at once, for a number in its plainest spelling that the dtype holds. For
// any other cell it gives 0.
int ty_csv_convert_plain(const char *start, const char *end, char mark, ty_dtype dtype,
                         void *element);
// False if the cell is no number with this mark. `step` is what 1 in its last digit is worth.
bool ty_csv_value(ty_csv_cell cell, char mark, double *value, double *step);
