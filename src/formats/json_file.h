// Reads a model's JSON files, and says what a file is if it is something else.
#pragma once

#include <jansson.h>

#include "src/base/status.h"

// json_loadb, which cannot be trusted to report a lack of memory. Any other fault gives TY_OK, with
// NULL in `value` and the reason in `error`. It also reads Python's numbers, as below.
ty_status ty_load_json(const char *text, size_t size, size_t flags, json_t **value,
                       json_error_t *error);

// An error does not name the path.
ty_status ty_read_json_file(const char *path, json_t **value);

// Its two halves. The text has no byte order mark, and is to be freed even after a failure.
ty_status ty_read_json_text(const char *path, ty_text *text);
ty_status ty_parse_json_text(const ty_text *text, json_t **value);

// The numbers that Python writes into JSON and Jansson refuses: Infinity, -Infinity, NaN, and
// integers beyond 64 bits. The last become reals. Jansson has no value for the others, so each is a
// null of its own, which `ty_json_non_finite` tells from the real one.

// Appends the text with such numbers in a form that Jansson reads. Each change makes it longer, and
// keeps the lines as they are.
void ty_disguise_numbers(const char *text, size_t size, ty_text *out);
// Undoes that in what Jansson has read. False if memory runs out.
bool ty_restore_numbers(json_t **value);
// The number that a value stands for, or NULL for any ordinary value.
const double *ty_json_non_finite(const json_t *value);
