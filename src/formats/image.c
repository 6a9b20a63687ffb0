#include "src/formats/image.h"

#ifdef TY_HAS_STB

#include <errno.h>
#include <limits.h>
#include <stb_image.h>
#include <stb_image_write.h>

#include "src/base/alloc.h"
#include "src/formats/stream.h"

// stb counts bytes in an int.
enum { MOST_PIXELS = 1 << 27, LONGEST_JPEG_SIDE = 65535, LONGEST_SIDE = 1 << 20 };

static ty_status check_size(uint64_t height, uint64_t width, uint64_t longest) {
  if (height <= longest && width <= longest && height * width <= MOST_PIXELS) return TY_OK;
  return ty_fail(TY_RESOURCE_EXHAUSTED,
                 "%zu by %zu pixels are over the limit of %zu on a side and %d in all",
                 (size_t)height, (size_t)width, (size_t)longest, MOST_PIXELS);
}

// stb checks no sums, and fills in the rest of a JPEG that is cut off. So the frame of each format
// is checked here first.
static ty_status check_png(const ty_file *file) {
  for (size_t at = 8; at + 12 <= file->size;) {
    const unsigned char *chunk = file->bytes + at;
    size_t size = ty_big_endian(chunk, 4);
    if (size > file->size - at - 12) break;
    if (crc32_z(0, chunk + 4, size + 4) != ty_big_endian(chunk + 8 + size, 4))
      return TY_INVALID("the image is damaged: the CRC of the chunk at byte %zu is wrong", at + 1);
    if (memcmp(chunk + 4, "IEND", 4) == 0) return TY_OK;
    if (memcmp(chunk + 4, "IHDR", 4) == 0 && size >= 8) {
      uint64_t width = ty_big_endian(chunk + 8, 4), height = ty_big_endian(chunk + 12, 4);
      TY_TRY(check_size(height, width, LONGEST_SIDE));
      if (height * width / 8 > file->size * TY_BEST_DEFLATE_RATIO) break;
    }
    at += size + 12;
  }
  return TY_INVALID("the file is cut off before the end of the image");
}

// Older versions of stb write past the end of a table that has too many codes.
static bool are_huffman_tables(const unsigned char *tables, size_t size) {
  size_t at = 0;
  while (at + 17 <= size) {
    size_t codes = 0;
    for (int bits = 1; bits <= 16; bits++) codes += tables[at + bits];
    if (codes > 256) return false;
    at += 17 + codes;
  }
  return at == size;
}

static ty_status check_jpeg(const ty_file *file) {
  enum { FIRST_FRAME = 0xC0, LAST_FRAME = 0xC2, HUFFMAN = 0xC4, RESTART = 0xD0, END = 0xD9 };
  const unsigned char *bytes = file->bytes;
  for (size_t at = 2; at + 2 <= file->size; at++) {
    int marker = bytes[at] == 0xFF ? bytes[at + 1] : 0;
    if (marker == END) return TY_OK;
    if (marker == 0 || marker == 0xFF || (marker >= RESTART && marker < END)) continue;
    size_t size = at + 4 <= file->size ? ty_big_endian(bytes + at + 2, 2) : SIZE_MAX;
    if (size > file->size - at - 2) break;
    const unsigned char *body = bytes + at + 4;
    if (size < 2 || (marker == HUFFMAN && !are_huffman_tables(body, size - 2)))
      return TY_INVALID("the image is damaged at byte %zu", at + 1);
    if (marker >= FIRST_FRAME && marker <= LAST_FRAME && size >= 7) {
      uint64_t height = ty_big_endian(body + 1, 2), width = ty_big_endian(body + 3, 2);
      TY_TRY(check_size(height, width, LONGEST_JPEG_SIDE));
      if (height * width / 64 / 8 > file->size) break; // a block of 8 by 8 takes at least a bit
    }
    at += size + 1;
  }
  return TY_INVALID("the file is cut off before the end of the image");
}

ty_status ty_read_image(ty_heap *heap, const ty_file *file, ty_format format, ty_tensor *tensor) {
  if (file->size > INT_MAX) return ty_fail(TY_RESOURCE_EXHAUSTED, "it is over the limit of 2 GiB");
  TY_TRY(format == TY_PNG ? check_png(file) : check_jpeg(file));
  int width, height, channels;
  errno = 0; // stb gives no reason, or a stale one, for some of its failures to allocate
  unsigned char *pixels =
      stbi_load_from_memory(file->bytes, (int)file->size, &width, &height, &channels, 0);
  if (!pixels && errno == ENOMEM) return ty_out_of_memory();
  if (!pixels)
    return TY_INVALID("the image cannot be decoded: %s",
                      stbi_failure_reason() ? stbi_failure_reason() : "it is damaged");
  tensor->type = ty_dense_type(TY_U8, 3, (int64_t[]){height, width, channels});
  ty_status status = ty_tensor_allocate(heap, tensor);
  if (!status) memcpy(tensor->data, pixels, ty_bytes(&tensor->type));
  stbi_image_free(pixels);
  return status;
}

static ty_status check_pixels(const ty_type *type, ty_format format, int64_t channels) {
  if (type->dtype != TY_U8)
    return ty_hint(TY_INVALID("an image must be u8, not %s", TY_SHOW(type)),
                   "for values from 0 to 1, save (x * 255):round():clamp(0, 255):to \"u8\"");
  if (type->rank < 2 || type->rank > 3 || channels > 4 || ty_numel(type) == 0)
    return ty_hint(TY_INVALID("an image must be [height, width] or [height, width, channels], with "
                              "a pixel and 1 to 4 channels, not %s",
                              TY_SHOW(type)),
                   "if the channels come first, save x:permute { 2, 3, 1 }");
  if (format == TY_JPEG && channels % 2 == 0)
    return ty_hint(TY_INVALID("a JPEG cannot hold the alpha channel of %s", TY_SHOW(type)),
                   "save a .png file");
  return check_size(type->shape[0], type->shape[1],
                    format == TY_JPEG ? LONGEST_JPEG_SIDE : LONGEST_SIDE);
}

// stb gives a JPEG a byte at a time.
static void gather(void *text, void *data, int size) { ty_text_append(text, data, size); }

ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor) {
  const ty_type *type = &tensor->type;
  int64_t channels = type->rank == 3 ? type->shape[2] : 1;
  TY_TRY(check_pixels(type, format, channels));
  int height = (int)type->shape[0], width = (int)type->shape[1];
  ty_text text = {0};
  bool done = format == TY_PNG ? stbi_write_png_to_func(gather, &text, width, height, (int)channels,
                                                        tensor->data, 0)
                               : stbi_write_jpg_to_func(gather, &text, width, height, (int)channels,
                                                        tensor->data, quality);
  ty_status status = done && !text.failed ? TY_OK : ty_out_of_memory();
  ty_output_write(out, text.data, text.length);
  ty_text_free(&text);
  return status;
}

#else

static ty_status refuse(void) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "this build of Tycho has no PNG and JPEG"),
                 "install libstb-dev, and build again");
}

ty_status ty_read_image(ty_heap *heap, const ty_file *file, ty_format format, ty_tensor *tensor) {
  return refuse();
}

ty_status ty_write_image(ty_output *out, ty_format format, int quality, const ty_tensor *tensor) {
  return refuse();
}

#endif
