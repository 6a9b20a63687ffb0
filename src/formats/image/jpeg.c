// JPEG, through libjpeg-turbo, which leaves by `longjmp` after an error.
#include "src/base/optional.h"
#include "src/formats/image/codec.h"

#ifdef TY_HAVE_JPEG

#include <setjmp.h>
#include <stdio.h>
// Its headers need those above, and this order.
#include <jpeglib.h>
// The codes of its messages.
#include <jerror.h>

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_mem_src) X(jpeg_save_markers)                  \
  X(jpeg_read_header) X(jpeg_start_decompress) X(jpeg_read_scanlines) X(jpeg_finish_decompress)    \
  X(jpeg_CreateCompress) X(jpeg_set_defaults) X(jpeg_set_quality) X(jpeg_start_compress)           \
  X(jpeg_write_scanlines) X(jpeg_finish_compress) X(jpeg_destroy)
// clang-format on

#if JPEG_LIB_VERSION >= 80
#define SHARED_OBJECT "libjpeg.so.8"
#else
#define SHARED_OBJECT "libjpeg.so.62"
#endif

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static ty_optional library = {
    "libjpeg-turbo", "libjpeg-dev", SHARED_OBJECT, symbols, &lib, NULL, false};

// Each scan of a progressive image goes over all of it, and may take only a few bytes.
enum { MOST_SCANS = 500, PIECE = 16 << 10, BEST_SUBSAMPLED_QUALITY = 90 };

typedef struct codec {
  union {
    struct jpeg_common_struct common;
    struct jpeg_decompress_struct reader;
    struct jpeg_compress_struct writer;
  };
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  struct jpeg_destination_mgr destination;
  jmp_buf escape;
  ty_status status; // the reason for the longjmp
  ty_output *out;
  unsigned char piece[PIECE];
} codec;

static _Noreturn void escape(j_common_ptr jpeg, ty_status status) {
  codec *c = (codec *)jpeg;
  c->status = status;
  longjmp(c->escape, 1);
}

static ty_status explain(j_common_ptr jpeg) {
  const codec *c = (codec *)jpeg;
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  switch (jpeg->err->msg_code) {
  case JERR_OUT_OF_MEMORY: return ty_out_of_memory();
  case JWRN_JPEG_EOF: return ty_image_cut_off();
  case JERR_IMAGE_TOO_BIG:
    return ty_check_image_size(TY_JPEG, c->reader.image_height, c->reader.image_width);
  case JERR_BAD_PRECISION:
  case JERR_SOF_UNSUPPORTED:
    return ty_fail(TY_UNIMPLEMENTED, "this kind of JPEG cannot be read: %s", message);
  default: return TY_INVALID("the image is damaged: %s", message);
  }
}

static void fail(j_common_ptr jpeg) { escape(jpeg, explain(jpeg)); }

// After most warnings libjpeg invents pixels. These warnings are about quirks of cameras, which
// lose no pixels.
static void judge_message(j_common_ptr jpeg, int level) {
  int code = jpeg->err->msg_code;
  bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                     code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) fail(jpeg);
}

static void count_scans(j_common_ptr jpeg) {
  if (((codec *)jpeg)->reader.input_scan_number > MOST_SCANS)
    escape(jpeg, ty_fail(TY_RESOURCE_EXHAUSTED, "it is over the limit of %d scans", MOST_SCANS));
}

static void catch_errors(codec *c) {
  c->common.err = lib.jpeg_std_error(&c->errors);
  c->errors.error_exit = fail;
  c->errors.emit_message = judge_message;
}

static ty_status read_header(codec *c, const ty_file *file, ty_image *image) {
  struct jpeg_decompress_struct *jpeg = &c->reader;
  lib.jpeg_CreateDecompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
  c->progress.progress_monitor = count_scans;
  jpeg->progress = &c->progress;
  lib.jpeg_mem_src(jpeg, file->bytes, file->size);
  lib.jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
  lib.jpeg_read_header(jpeg, TRUE);
  TY_TRY(ty_check_image_size(TY_JPEG, jpeg->image_height, jpeg->image_width));
  // With Huffman's codes, a block of 8 by 8 pixels takes at least a bit.
  uint64_t blocks = (uint64_t)jpeg->image_height * jpeg->image_width / DCTSIZE2;
  if (!jpeg->arith_code && blocks / 8 > file->size) return ty_image_cut_off();
  size_t mark = sizeof TY_EXIF_MARK - 1;
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
    if (marker->data_length > mark && memcmp(marker->data, TY_EXIF_MARK, mark - 1) == 0)
      TY_TRY(ty_read_orientation(marker->data + mark, marker->data_length - mark, image));
  return TY_OK;
}

// Files have the inks inverted, as Photoshop writes them: 255 is none.
static void inks_to_rgb(const unsigned char *inks, unsigned char *rgb, size_t width) {
  for (size_t i = 0; i < width; i++, inks += 4)
    for (int channel = 0; channel < 3; channel++) *rgb++ = (inks[channel] * inks[3] + 127) / 255;
}

static ty_status decode(codec *c, const ty_file *file, ty_image *image) {
  struct jpeg_decompress_struct *jpeg = &c->reader;
  TY_TRY(read_header(c, file, image));
  lib.jpeg_start_decompress(jpeg);
  bool has_inks = jpeg->out_color_space == JCS_CMYK;
  int64_t width = jpeg->output_width, channels = has_inks ? 3 : jpeg->output_components;
  image->pixels.type = ty_dense_type(TY_U8, 3, (int64_t[]){jpeg->output_height, width, channels});
  TY_TRY(ty_tensor_allocate(image->heap, &image->pixels));
  JSAMPARRAY inks =
      has_inks ? jpeg->mem->alloc_sarray(&c->common, JPOOL_IMAGE, 4 * width, 1) : NULL;
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = (JSAMPROW)image->pixels.data + jpeg->output_scanline * width * channels;
    lib.jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
    if (inks) inks_to_rgb(*inks, row, width);
  }
  lib.jpeg_finish_decompress(jpeg);
  return TY_OK;
}

static ty_status try_decoding(codec *c, const ty_file *file, ty_image *image) {
  if (setjmp(c->escape)) return c->status;
  return decode(c, file, image);
}

ty_status ty_read_jpeg(const ty_file *file, ty_image *image) {
  TY_TRY(ty_optional_open(&library));
  codec c = {0};
  catch_errors(&c);
  ty_status status = try_decoding(&c, file, image);
  lib.jpeg_destroy(&c.common);
  return status;
}

static void begin_piece(j_compress_ptr jpeg) {
  jpeg->dest->next_output_byte = ((codec *)jpeg)->piece;
  jpeg->dest->free_in_buffer = PIECE;
}

static boolean write_full_piece(j_compress_ptr jpeg) {
  const codec *c = (codec *)jpeg;
  ty_output_write(c->out, c->piece, PIECE);
  begin_piece(jpeg);
  return TRUE;
}

static void write_last_piece(j_compress_ptr jpeg) {
  const codec *c = (codec *)jpeg;
  ty_output_write(c->out, c->piece, PIECE - jpeg->dest->free_in_buffer);
}

static void encode(codec *c, const ty_tensor *pixels, int quality) {
  struct jpeg_compress_struct *jpeg = &c->writer;
  const int64_t *shape = pixels->type.shape;
  lib.jpeg_CreateCompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
  c->destination = (struct jpeg_destination_mgr){.init_destination = begin_piece,
                                                 .empty_output_buffer = write_full_piece,
                                                 .term_destination = write_last_piece};
  jpeg->dest = &c->destination;
  jpeg->image_height = shape[0];
  jpeg->image_width = shape[1];
  jpeg->input_components = (int)shape[2];
  jpeg->in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  lib.jpeg_set_defaults(jpeg);
  lib.jpeg_set_quality(jpeg, quality, TRUE);
  if (quality > BEST_SUBSAMPLED_QUALITY)
    jpeg->comp_info->h_samp_factor = jpeg->comp_info->v_samp_factor = 1;
  lib.jpeg_start_compress(jpeg, TRUE);
  for (int64_t i = 0; i < shape[0]; i++) {
    JSAMPROW row = (JSAMPROW)pixels->data + i * shape[1] * shape[2];
    lib.jpeg_write_scanlines(jpeg, &row, 1);
  }
  lib.jpeg_finish_compress(jpeg);
}

static ty_status try_encoding(codec *c, const ty_tensor *pixels, int quality) {
  if (setjmp(c->escape)) return c->status;
  encode(c, pixels, quality);
  return TY_OK;
}

ty_status ty_write_jpeg(ty_output *out, const ty_tensor *pixels, int quality) {
  TY_TRY(ty_optional_open(&library));
  codec c = {.out = out};
  catch_errors(&c);
  ty_status status = try_encoding(&c, pixels, quality);
  lib.jpeg_destroy(&c.common);
  return status;
}

#else

static ty_optional library = {.name = "libjpeg-turbo", .package = "libjpeg-dev"};

ty_status ty_read_jpeg(const ty_file *file, ty_image *image) { return ty_optional_open(&library); }
ty_status ty_write_jpeg(ty_output *out, const ty_tensor *pixels, int quality) {
  return ty_optional_open(&library);
}

#endif
