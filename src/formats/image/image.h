// PNG and JPEG files. An image is [height, width, channels]: u8, or i32 for 16 bits.
#pragma once

#include "src/formats/output.h"
#include "src/formats/sniff.h"

// `format` is TY_PNG or TY_JPEG. The image is oriented as its EXIF data says. With `as_indices` it
// has one channel, with the indices of its palette, or with its grey levels as they are stored.
ty_status ty_read_image(ty_heap *heap, ty_file *file, ty_format format, bool as_indices,
                        ty_tensor *tensor);
// `quality`, from 1 to 100, is that of a JPEG.
ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor);
