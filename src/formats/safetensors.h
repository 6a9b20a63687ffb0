// safetensors: the length of a JSON header, the header, and the bytes of the tensors, back to back.
// A sharded model is several such files, and a JSON index that says which holds each tensor.
#pragma once

#include "src/formats/bundle.h"
#include "src/formats/file.h"
#include "src/formats/output.h"

typedef enum ty_mapping { TY_MAP_NEVER, TY_MAP_HUB_CACHE, TY_MAP_ALWAYS } ty_mapping;

// The tensors of a file that gets mapped stay in it where they can: see `ty_file_tensor`.
ty_status ty_read_safetensors(ty_heap *heap, const char *path, ty_file *file, ty_mapping mapping,
                              ty_bundle *bundle);
// `file` is the index, and the shards are looked for beside its `path`.
ty_status ty_read_shards(ty_heap *heap, const char *path, ty_file *file, ty_mapping mapping,
                         ty_bundle *bundle);
// Every tensor is aligned in the file. Names and metadata must be UTF-8.
ty_status ty_write_safetensors(ty_output *out, const ty_bundle *bundle);
