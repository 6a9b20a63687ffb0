// PNG and JPEG, through stb if the build has it. An image is u8[height, width, channels].
#pragma once

#include "src/formats/output.h"
#include "src/formats/sniff.h"

// `format` is TY_PNG or TY_JPEG. `quality`, from 1 to 100, is that of a JPEG.
ty_status ty_read_image(ty_heap *heap, const ty_file *file, ty_format format, ty_tensor *tensor);
ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor);
