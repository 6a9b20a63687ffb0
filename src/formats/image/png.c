// Reading PNG, through libpng, which leaves by `longjmp` after an error.
#include "src/base/optional.h"
#include "src/formats/image/codec.h"

#ifdef TY_HAVE_PNG

#include <png.h>

#include "src/base/alloc.h"
#include "src/formats/stream.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(png_create_read_struct_2) X(png_create_info_struct) X(png_destroy_read_struct)                 \
  X(png_get_error_ptr) X(png_get_mem_ptr) X(png_get_io_ptr) X(png_set_read_fn)                     \
  X(png_set_user_limits) X(png_set_crc_action) X(png_set_keep_unknown_chunks)                      \
  X(png_set_read_user_chunk_fn) X(png_get_user_chunk_ptr) X(png_read_info) X(png_get_IHDR)         \
  X(png_get_PLTE) X(png_get_tRNS) X(png_set_packing) X(png_set_expand)                             \
  X(png_set_interlace_handling) X(png_read_update_info) X(png_get_channels) X(png_read_row)        \
  X(png_read_end)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static ty_optional library = {"libpng", "libpng-dev", "libpng16.so.16", symbols, &lib, NULL, false};

typedef struct codec {
  png_structp png;
  png_infop info;
  jmp_buf escape;
  ty_status status; // the reason for the longjmp
  bool lacked_memory;
  const ty_file *file;
  size_t next; // in the file
  ty_image *image;
} codec;

static _Noreturn void escape(codec *c, ty_status status) {
  c->status = status;
  longjmp(c->escape, 1);
}

static void fail(png_structp png, const char *message) {
  codec *c = lib.png_get_error_ptr(png);
  escape(c,
         c->lacked_memory ? ty_out_of_memory() : TY_INVALID("the image is damaged: %s", message));
}

static void ignore_warning(png_structp png, const char *message) {}

static void *allocate(png_structp png, size_t size) {
  void *memory = ty_alloc(size);
  ((codec *)lib.png_get_mem_ptr(png))->lacked_memory |= !memory;
  return memory;
}

static void release(png_structp png, void *memory) { ty_free(memory); }

static void give_bytes(png_structp png, unsigned char *to, size_t size) {
  codec *c = lib.png_get_io_ptr(png);
  if (size > c->file->size - c->next) escape(c, ty_image_cut_off());
  memcpy(to, c->file->bytes + c->next, size);
  c->next += size;
}

// Gives 1 for a chunk that is dealt with, and 0 for one that the image cannot be read without.
static int take_chunk(png_structp png, png_unknown_chunkp chunk) {
  codec *c = lib.png_get_user_chunk_ptr(png);
  bool is_exif = memcmp(chunk->name, "eXIf", 4) == 0 && chunk->size;
  ty_status status = is_exif ? ty_read_orientation(chunk->data, chunk->size, c->image) : TY_OK;
  if (status) escape(c, status);
  return chunk->name[0] >= 'a';
}

// The packed rows lie at the start of the tensor, so these two widen them from the end.
static ty_status apply_palette(const codec *c, const ty_tensor *pixels) {
  png_colorp colours = NULL;
  unsigned char *alphas = NULL, *data = pixels->data;
  int n_colours = 0, n_alphas = 0;
  lib.png_get_PLTE(c->png, c->info, &colours, &n_colours);
  lib.png_get_tRNS(c->png, c->info, &alphas, &n_alphas, NULL);
  int64_t channels = pixels->type.shape[2];
  for (int64_t i = ty_numel(&pixels->type) / channels - 1; i >= 0; i--) {
    int index = data[i];
    if (index >= n_colours)
      return ty_hint(
          TY_INVALID("the image is damaged: it has the index %d, and %d colours", index, n_colours),
          "the option indices gives the indices as they are");
    unsigned char colour[] = {colours[index].red, colours[index].green, colours[index].blue,
                              index < n_alphas ? alphas[index] : UINT8_MAX};
    memcpy(data + i * channels, colour, channels);
  }
  return TY_OK;
}

static void widen_levels(const ty_tensor *pixels) {
  unsigned char *data = pixels->data;
  for (int64_t i = ty_numel(&pixels->type) - 1; i >= 0; i--)
    memcpy(data + 4 * i, &(int32_t){(int32_t)ty_big_endian(data + 2 * i, 2)}, 4);
}

static void prepare_reading(codec *c) {
  lib.png_set_read_fn(c->png, c, give_bytes);
  lib.png_set_user_limits(c->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  lib.png_set_crc_action(c->png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  // Texts and colour profiles change no pixel, so they are not unpacked.
  lib.png_set_keep_unknown_chunks(c->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  lib.png_set_read_user_chunk_fn(c->png, c, take_chunk);
}

static ty_status decode(codec *c) {
  png_uint_32 width, height;
  int bits, kind;
  prepare_reading(c);
  lib.png_read_info(c->png, c->info);
  lib.png_get_IHDR(c->png, c->info, &width, &height, &bits, &kind, NULL, NULL, NULL);
  TY_TRY(ty_check_image_size(TY_PNG, height, width));
  uint64_t stored = (uint64_t)height * width * bits * lib.png_get_channels(c->png, c->info) / 8;
  if (stored > c->file->size * TY_BEST_DEFLATE_RATIO) return ty_image_cut_off();

  bool has_colours = kind == PNG_COLOR_TYPE_PALETTE && !c->image->as_indices;
  bool has_alphas = lib.png_get_tRNS(c->png, c->info, NULL, &(int){0}, &(png_color_16p){0});
  if (kind == PNG_COLOR_TYPE_PALETTE || c->image->as_indices) lib.png_set_packing(c->png);
  else lib.png_set_expand(c->png); // fewer bits to 8, and a transparent colour to alpha
  int passes = lib.png_set_interlace_handling(c->png);
  lib.png_read_update_info(c->png, c->info);
  int channels = lib.png_get_channels(c->png, c->info);
  ty_tensor *pixels = &c->image->pixels;
  pixels->type = ty_dense_type(bits == 16 ? TY_I32 : TY_U8, 3,
                               (int64_t[]){height, width, has_colours ? 3 + has_alphas : channels});
  TY_TRY(ty_tensor_allocate(c->image->heap, pixels));

  size_t row_size = (size_t)width * channels * (bits == 16 ? 2 : 1);
  for (int pass = 0; pass < passes; pass++)
    for (size_t row = 0; row < height; row++)
      lib.png_read_row(c->png, (unsigned char *)pixels->data + row * row_size, NULL);
  lib.png_read_end(c->png, c->info);
  if (c->lacked_memory) return ty_out_of_memory(); // it may have skipped a chunk for that
  if (bits == 16) widen_levels(pixels);
  return has_colours ? apply_palette(c, pixels) : TY_OK;
}

static ty_status try_decoding(codec *c) {
  if (setjmp(c->escape)) return c->status;
  c->png = lib.png_create_read_struct_2(PNG_LIBPNG_VER_STRING, c, fail, ignore_warning, c, allocate,
                                        release);
  if (!c->png) return ty_out_of_memory();
  c->info = lib.png_create_info_struct(c->png);
  return c->info ? decode(c) : ty_out_of_memory();
}

ty_status ty_read_png(const ty_file *file, ty_image *image) {
  TY_TRY(ty_optional_open(&library));
  codec c = {.file = file, .image = image};
  ty_status status = try_decoding(&c);
  lib.png_destroy_read_struct(&c.png, &c.info, NULL);
  return status;
}

#else

static ty_optional library = {.name = "libpng", .package = "libpng-dev"};

ty_status ty_read_png(const ty_file *file, ty_image *image) { return ty_optional_open(&library); }

#endif
