#include "src/formats/image/codec.h"

#include <inttypes.h>

enum { MOST_PIXELS = 1 << 27, LONGEST_JPEG_SIDE = 65500, LONGEST_PNG_SIDE = 1 << 20 };

ty_status ty_check_image_size(ty_format format, uint64_t height, uint64_t width) {
  uint64_t longest = format == TY_JPEG ? LONGEST_JPEG_SIDE : LONGEST_PNG_SIDE;
  if (height <= longest && width <= longest && height * width <= MOST_PIXELS) return TY_OK;
  return ty_fail(TY_RESOURCE_EXHAUSTED,
                 "%zu by %zu pixels are over the limit of %zu on a side and %d in all",
                 (size_t)height, (size_t)width, (size_t)longest, MOST_PIXELS);
}

ty_status ty_image_cut_off(void) {
  return TY_INVALID("the file is cut off before the end of the image");
}

// For each of EXIF's orientations, what makes the stored image upright, in this order.
static const struct {
  bool flips_rows, flips_columns, transposes;
} transforms[] = {
    [2] = {false, true, false}, [3] = {true, true, false}, [4] = {true, false, false},
    [5] = {false, false, true}, [6] = {true, false, true}, [7] = {true, true, true},
    [8] = {false, true, true},
};

static ty_status make_upright(const ty_runtime *runtime, const ty_image *image,
                              ty_tensor *upright) {
  const ty_tensor *stored = &image->pixels;
  ty_tensor view = *stored;
  bool flips[] = {transforms[image->orientation].flips_rows,
                  transforms[image->orientation].flips_columns};
  for (int axis = 0; axis < 2; axis++) {
    int64_t size = stored->type.shape[axis], stride = stored->strides[axis];
    int to = axis ^ transforms[image->orientation].transposes;
    view.type.shape[to] = size;
    view.strides[to] = flips[axis] ? -stride : stride;
    if (flips[axis])
      view.data = (char *)view.data + (size - 1) * stride * ty_dtype_size(view.type.dtype);
  }
  return ty_make_contiguous(runtime, &view, upright);
}

static ty_status decode(ty_file *file, ty_format format, ty_image *image) {
  if (file->size > INT32_MAX)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "it is over the limit of 2 GiB");
  TY_TRY(ty_file_hold(file, file->size));
  TY_TRY(format == TY_PNG ? ty_read_png(file, image) : ty_read_jpeg(file, image));
  if (!image->as_indices || image->pixels.type.shape[2] == 1) return TY_OK;
  return ty_hint(
      TY_INVALID("it has no palette, but %" PRId64 " channels", image->pixels.type.shape[2]),
      "load it without the option indices");
}

ty_status ty_read_image(const ty_runtime *runtime, ty_file *file, ty_format format, bool as_indices,
                        ty_tensor *tensor) {
  ty_image image = {.heap = runtime->heap, .as_indices = as_indices};
  ty_status status = decode(file, format, &image);
  if (!status) status = make_upright(runtime, &image, tensor);
  ty_tensor_release(&image.pixels);
  return status;
}

static ty_status check_levels(const ty_tensor *tensor) {
  const int32_t *levels = tensor->data;
  for (int64_t i = 0, count = ty_numel(&tensor->type); i < count; i++)
    if (levels[i] < 0 || levels[i] > UINT16_MAX)
      return TY_INVALID("an i32 image is saved with 16 bits, which cannot hold %" PRId32,
                        levels[i]);
  return TY_OK;
}

static ty_status check_pixels(const ty_type *type, ty_format format, int64_t channels) {
  if (type->dtype != TY_U8 && (type->dtype != TY_I32 || format != TY_PNG))
    return ty_hint(
        TY_INVALID("an image must be u8, or i32 for a PNG of 16 bits, not %s", TY_SHOW(type)),
        "for values from 0 to 1, save (x * 255):round():clamp(0, 255):to \"u8\"");
  if (type->rank < 2 || type->rank > 3 || channels > 4 || ty_numel(type) == 0)
    return ty_hint(TY_INVALID("an image must be [height, width] or [height, width, channels], with "
                              "a pixel and 1 to 4 channels, not %s",
                              TY_SHOW(type)),
                   "if the channels come first, save x:permute { 2, 3, 1 }");
  if (format == TY_JPEG && channels % 2 == 0)
    return ty_hint(TY_INVALID("a JPEG cannot hold the alpha channel of %s", TY_SHOW(type)),
                   "save a .png file");
  return ty_check_image_size(format, type->shape[0], type->shape[1]);
}

ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor) {
  int64_t channels = tensor->type.rank == 3 ? tensor->type.shape[2] : 1;
  TY_TRY(check_pixels(&tensor->type, format, channels));
  if (tensor->type.dtype == TY_I32) TY_TRY(check_levels(tensor));
  ty_tensor pixels = *tensor;
  pixels.type.rank = 3;
  pixels.type.shape[2] = channels;
  if (format == TY_JPEG) return ty_write_jpeg(out, &pixels, quality);
  ty_text bytes = {0};
  ty_status status = ty_encode_png(out->threads, &pixels, &bytes);
  ty_output_write(out, bytes.data, bytes.length);
  ty_text_free(&bytes);
  return status;
}
