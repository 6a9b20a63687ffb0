// PNG and JPEG files. An image is [height, width, channels]: u8, or i32 for 16 bits.
#pragma once

#include "src/formats/output.h"
#include "src/formats/sniff.h"
#include "src/runtime/kernel.h"

// `format` is TY_PNG or TY_JPEG. The image is oriented as its EXIF data says. With `as_indices` it
// has one channel, with the indices of its palette, or with its grey levels as they are stored.
ty_status ty_read_image(const ty_runtime *runtime, ty_file *file, ty_format format, bool as_indices,
                        ty_tensor *tensor);
// `quality`, from 1 to 100, is that of a JPEG.
ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor);
// Appends the bytes of a file. The pixels are contiguous, have three axes, and fit the format.
ty_status ty_encode_png(int threads, const ty_tensor *pixels, ty_text *out);
