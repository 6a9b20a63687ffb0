// A saved program, which docs/format.md describes: a safetensors file with the text of the IR in
// its metadata, and the variables and the long constants as its tensors. These functions convert
// between a program and the bundle that safetensors.h reads and writes.
#pragma once

#include "src/formats/bundle.h"
#include "src/formats/program_text.h"

// `results` is the content of that section, or NULL. The bundle must be empty. An op that cannot be
// saved is an error at its line.
ty_status ty_program_pack(ty_context *context, const ty_program *program, const char *results,
                          bool strips_source, ty_bundle *bundle);
// The bundle must be sorted, and `parsed->results` points into it. Errors do not name the path.
ty_status ty_program_unpack(ty_context *context, const ty_bundle *bundle, ty_parsed *parsed);
