// Reads a model's JSON files, and says what a file is if it is something else.
#pragma once

#include <jansson.h>

#include "src/base/status.h"

// An error does not name the path. If the file has an integer beyond 64 bits, as many a
// tokenizer_config.json does, every number in it is read as a real and `all_real` is set.
ty_status ty_read_json_file(const char *path, json_t **value, bool *all_real);
