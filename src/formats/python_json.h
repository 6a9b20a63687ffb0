// The numbers that Python writes into JSON and Jansson refuses: Infinity, -Infinity, NaN, and
// integers beyond 64 bits. The last become reals. Jansson has no value for the others, so each is a
// null of its own, which `ty_json_non_finite` tells from the real one.
#pragma once

#include <jansson.h>

#include "src/base/status.h"

// Appends the text with such numbers in a form that Jansson reads. Each change makes it longer, and
// keeps the lines as they are.
void ty_disguise_numbers(const char *text, size_t size, ty_text *out);
// Undoes that in what Jansson has read. False if memory runs out.
bool ty_restore_numbers(json_t **value);
// The number that a value stands for, or NULL for any ordinary value.
const double *ty_json_non_finite(const json_t *value);
