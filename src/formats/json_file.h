// Reads a model's JSON files, and says what a file is if it is something else.
#pragma once

#include <jansson.h>

#include "src/base/status.h"

// json_loadb, which cannot be trusted to report a lack of memory. Any other fault gives TY_OK, with
// NULL in `value` and the reason in `error`. It also reads the numbers of python_json.h.
ty_status ty_load_json(const char *text, size_t size, size_t flags, json_t **value,
                       json_error_t *error);

// An error does not name the path.
ty_status ty_read_json_file(const char *path, json_t **value);

// Its two halves. The text has no byte order mark, and is to be freed even after a failure.
ty_status ty_read_json_text(const char *path, ty_text *text);
ty_status ty_parse_json_text(const ty_text *text, json_t **value);
