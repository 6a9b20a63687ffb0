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

#include "src/base/alloc.h"
#include "src/base/pool.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(jpeg_std_error) X(jpeg_CreateDecompress) X(jpeg_mem_src) X(jpeg_save_markers)                  \
  X(jpeg_read_header) X(jpeg_start_decompress) X(jpeg_read_scanlines) X(jpeg_finish_decompress)    \
  X(jpeg_CreateCompress) X(jpeg_set_defaults) X(jpeg_set_quality) X(jpeg_start_compress)           \
  X(jpeg_write_scanlines) X(jpeg_finish_compress) X(jpeg_destroy) X(jpeg_skip_scanlines)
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
// Strips begin at multiples of the tallest unit of coding. The number is of pixels.
enum { UNIT_ROWS = 32, LEAST_STRIP = 128 << 10, MOST_READERS = 4 };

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
  ty_text *written;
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

static void open_reader(codec *c, const ty_file *file) {
  struct jpeg_decompress_struct *jpeg = &c->reader;
  lib.jpeg_CreateDecompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
  c->progress.progress_monitor = count_scans;
  jpeg->progress = &c->progress;
  lib.jpeg_mem_src(jpeg, file->bytes, file->size);
  lib.jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
  lib.jpeg_read_header(jpeg, TRUE);
}

static ty_status read_header(codec *c, const ty_file *file, ty_image *image) {
  struct jpeg_decompress_struct *jpeg = &c->reader;
  if (setjmp(c->escape)) return c->status;
  open_reader(c, file);
  TY_TRY(ty_check_image_size(TY_JPEG, jpeg->image_height, jpeg->image_width));
  // With Huffman's codes, a block of 8 by 8 pixels takes at least a bit.
  uint64_t blocks = (uint64_t)jpeg->image_height * jpeg->image_width / DCTSIZE2;
  if (!jpeg->arith_code && blocks / 8 > file->size) return ty_image_cut_off();
  size_t mark = sizeof TY_EXIF_MARK - 1;
  for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
    if (marker->data_length > mark && memcmp(marker->data, TY_EXIF_MARK, mark - 1) == 0)
      TY_TRY(ty_read_orientation(marker->data + mark, marker->data_length - mark, image));
  int64_t channels = jpeg->out_color_space == JCS_CMYK ? 3 : jpeg->num_components;
  image->pixels.type =
      ty_dense_type(TY_U8, 3, (int64_t[]){jpeg->image_height, jpeg->image_width, channels});
  return ty_tensor_allocate(image->heap, &image->pixels);
}

// Files have the inks inverted, as Photoshop writes them: 255 is none.
static void inks_to_rgb(const unsigned char *inks, unsigned char *rgb, size_t width) {
  for (size_t i = 0; i < width; i++, inks += 4)
    for (int channel = 0; channel < 3; channel++) *rgb++ = (inks[channel] * inks[3] + 127) / 255;
}

typedef struct reading {
  const ty_file *file;
  const ty_tensor *pixels;
  int64_t strip; // its rows
  ty_status outcomes[MOST_READERS];
} reading;

// The codes of the rows above must still be read, but they need not become pixels.
static ty_status decode_rows(codec *c, const reading *r, int64_t top, int64_t bottom) {
  struct jpeg_decompress_struct *jpeg = &c->reader;
  const int64_t *shape = r->pixels->type.shape;
  if (setjmp(c->escape)) return c->status;
  open_reader(c, r->file);
  lib.jpeg_start_decompress(jpeg);
  JSAMPARRAY inks = jpeg->out_color_space == JCS_CMYK
                        ? jpeg->mem->alloc_sarray(&c->common, JPOOL_IMAGE, 4 * shape[1], 1)
                        : NULL;
  if (top) lib.jpeg_skip_scanlines(jpeg, top);
  while (jpeg->output_scanline < bottom) {
    JSAMPROW row = (JSAMPROW)r->pixels->data + jpeg->output_scanline * shape[1] * shape[2];
    lib.jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
    if (inks) inks_to_rgb(*inks, row, shape[1]);
  }
  if (bottom == shape[0]) lib.jpeg_finish_decompress(jpeg);
  return TY_OK;
}

static void decode_strips(void *arg, int64_t top, int64_t bottom, int worker) {
  reading *r = arg;
  codec c = {0};
  catch_errors(&c);
  r->outcomes[top / r->strip] = decode_rows(&c, r, top, bottom);
  lib.jpeg_destroy(&c.common);
}

ty_status ty_read_jpeg(const ty_file *file, ty_image *image) {
  TY_TRY(ty_optional_open(&library));
  codec c = {0};
  catch_errors(&c);
  ty_status status = read_header(&c, file, image);
  // With several scans, each reader would hold the coefficients of the whole image.
  bool has_one_scan =
      !c.reader.progressive_mode && c.reader.comps_in_scan == c.reader.num_components;
  lib.jpeg_destroy(&c.common);
  TY_TRY(status);
  const int64_t *shape = image->pixels.type.shape;
  int64_t readers = has_one_scan ? shape[0] * shape[1] / LEAST_STRIP : 1;
  readers = TY_MAX(TY_MIN(TY_MIN(readers, file->threads), MOST_READERS), 1);
  reading r = {file, &image->pixels, TY_ROUND_UP(TY_CEIL_DIV(shape[0], readers), UNIT_ROWS)};
  ty_parallel((int)readers, shape[0], r.strip, decode_strips, &r);
  for (int i = 0; i < MOST_READERS; i++) status = ty_first_error(status, r.outcomes[i]);
  return status;
}

// Threads write strips as images of their own. Their coded data then joins into one image, with a
// restart marker between each two. The strips depend on the image alone, and so do the file's
// bytes.

typedef struct strip {
  ty_text bytes;
  ty_status status;
} strip;

typedef struct writing {
  const ty_tensor *pixels;
  int quality;
  int64_t rows, n_strips; // the first are those of a strip
  strip *strips;
} writing;

static void begin_piece(j_compress_ptr jpeg) {
  jpeg->dest->next_output_byte = ((codec *)jpeg)->piece;
  jpeg->dest->free_in_buffer = PIECE;
}

static boolean write_full_piece(j_compress_ptr jpeg) {
  const codec *c = (codec *)jpeg;
  ty_text_append(c->written, (const char *)c->piece, PIECE);
  begin_piece(jpeg);
  return TRUE;
}

static void write_last_piece(j_compress_ptr jpeg) {
  const codec *c = (codec *)jpeg;
  ty_text_append(c->written, (const char *)c->piece, PIECE - jpeg->dest->free_in_buffer);
}

static ty_status encode(codec *c, const writing *w, int64_t top) {
  struct jpeg_compress_struct *jpeg = &c->writer;
  const int64_t *shape = w->pixels->type.shape;
  if (setjmp(c->escape)) return c->status;
  lib.jpeg_CreateCompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
  c->destination = (struct jpeg_destination_mgr){.init_destination = begin_piece,
                                                 .empty_output_buffer = write_full_piece,
                                                 .term_destination = write_last_piece};
  jpeg->dest = &c->destination;
  jpeg->image_height = TY_MIN(w->rows, shape[0] - top);
  jpeg->image_width = shape[1];
  jpeg->input_components = (int)shape[2];
  jpeg->in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  lib.jpeg_set_defaults(jpeg);
  lib.jpeg_set_quality(jpeg, w->quality, TRUE);
  if (w->quality > BEST_SUBSAMPLED_QUALITY)
    jpeg->comp_info->h_samp_factor = jpeg->comp_info->v_samp_factor = 1;
  if (w->n_strips > 1)
    jpeg->restart_in_rows = (int)w->rows / (DCTSIZE * jpeg->comp_info->v_samp_factor);
  lib.jpeg_start_compress(jpeg, TRUE);
  for (int64_t i = top; i < top + jpeg->image_height; i++) {
    JSAMPROW row = (JSAMPROW)w->pixels->data + i * shape[1] * shape[2];
    lib.jpeg_write_scanlines(jpeg, &row, 1);
  }
  lib.jpeg_finish_compress(jpeg);
  return c->written->failed ? ty_out_of_memory() : TY_OK;
}

static void encode_strips(void *arg, int64_t begin, int64_t end, int worker) {
  const writing *w = arg;
  for (int64_t i = begin; i < end; i++) {
    codec c = {.written = &w->strips[i].bytes};
    catch_errors(&c);
    w->strips[i].status = encode(&c, w, i * w->rows);
    lib.jpeg_destroy(&c.common);
  }
}

// The first strip keeps its headers, with the height of the whole. Each ends with a marker.
static void write_strip(ty_output *out, const writing *w, int64_t index) {
  enum { FRAME = 0xC0, SCAN = 0xDA, HEIGHT_AT = 5, RESTARTS = 8 };
  const ty_text *text = &w->strips[index].bytes;
  unsigned char *bytes = (unsigned char *)text->data, *next = bytes + 2;
  for (int marker = 0; marker != SCAN; next += 2 + ty_big_endian(next + 2, 2)) {
    marker = next[1];
    if (marker != FRAME) continue;
    next[HEIGHT_AT] = w->pixels->type.shape[0] >> 8;
    next[HEIGHT_AT + 1] = w->pixels->type.shape[0] & UINT8_MAX;
  }
  if (index < w->n_strips - 1) bytes[text->length - 1] = JPEG_RST0 + index % RESTARTS;
  size_t skipped = index ? next - bytes : 0;
  ty_output_write(out, bytes + skipped, text->length - skipped);
}

ty_status ty_write_jpeg(ty_output *out, const ty_tensor *pixels, int quality) {
  TY_TRY(ty_optional_open(&library));
  const int64_t *shape = pixels->type.shape;
  writing w = {pixels, quality, TY_ROUND_UP(TY_CEIL_DIV(LEAST_STRIP, shape[1]), UNIT_ROWS)};
  w.n_strips = TY_CEIL_DIV(shape[0], w.rows);
  w.strips = ty_alloc_zeroed(w.n_strips, sizeof(strip));
  if (!w.strips) return ty_out_of_memory();
  ty_parallel(out->threads, w.n_strips, 1, encode_strips, &w);
  ty_status status = TY_OK;
  for (int64_t i = 0; i < w.n_strips; i++) {
    status = ty_first_error(status, w.strips[i].status);
    if (!status) write_strip(out, &w, i);
    ty_text_free(&w.strips[i].bytes);
  }
  ty_free(w.strips);
  return status;
}

#else

static ty_optional library = {.name = "libjpeg-turbo", .package = "libjpeg-dev"};

ty_status ty_read_jpeg(const ty_file *file, ty_image *image) { return ty_optional_open(&library); }
ty_status ty_write_jpeg(ty_output *out, const ty_tensor *pixels, int quality) {
  return ty_optional_open(&library);
}

#endif
