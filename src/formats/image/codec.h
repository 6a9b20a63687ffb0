// What the readers and writers of images share.
#pragma once

#include "src/formats/image/image.h"

typedef struct ty_image {
  ty_heap *heap;
  bool as_indices;
  ty_tensor pixels; // as they are stored; the caller releases them, also after a failure
  int orientation;  // EXIF's, from 1 to 8, or 0 if the file has none
} ty_image;

// The file must be held whole.
ty_status ty_read_png(const ty_file *file, ty_image *image);
ty_status ty_read_jpeg(const ty_file *file, ty_image *image);
// The pixels have been checked, and have three axes.
ty_status ty_write_jpeg(ty_output *out, const ty_tensor *pixels, int quality);

ty_status ty_check_image_size(ty_format format, uint64_t height, uint64_t width);
ty_status ty_image_cut_off(void);

// What comes before EXIF's data in a JPEG.
#define TY_EXIF_MARK "Exif\0\0"

// Sets the image's orientation from EXIF's data, which begins at its TIFF header, unless it has
// one. Data that is damaged has none.
ty_status ty_read_orientation(const unsigned char *exif, size_t size, ty_image *image);
