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

enum { TY_SAFETENSORS_START = 9 }; // the length of the header, and its first byte

// Gives the number of spaces that align the data if they are put in at `header_end`, and adds it to
// the length in `start`. 0 if the data is aligned, or if this is no start of a safetensors file.
int ty_pad_safetensors(unsigned char start[TY_SAFETENSORS_START], int64_t *header_end);
