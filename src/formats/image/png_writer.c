// Writing PNG. Threads filter and deflate strips of rows, each of which ends on a whole byte, so
// that they join into one stream. The strips depend on the image alone, and so do the file's bytes.
#include <stdlib.h>
#include <zlib.h>

#include "src/base/alloc.h"
#include "src/base/pool.h"
#include "src/formats/image/image.h"

enum { STRIP_BYTES = 256 << 10, LEVEL = 6, MEMORY_LEVEL = 8, FLUSH_BYTES = 16 };
enum { NONE, SUB, UP, AVERAGE, PAETH, FILTERS };

typedef struct strip {
  unsigned char *packed; // NULL if memory has run out
  size_t packed_size, size;
  uLong adler;
} strip;

typedef struct job {
  const ty_tensor *pixels;
  int64_t pixel_bytes, row_bytes, rows, n_strips; // the third are those of a strip
  strip *strips;
} job;

static void put_big_endian(unsigned char *to, uint32_t value, int size) {
  for (int i = 0; i < size; i++) to[i] = value >> 8 * (size - 1 - i) & UINT8_MAX;
}

// The row above the first is zeros.
static void fetch_row(const job *j, int64_t row, unsigned char *to) {
  if (row < 0) return;
  if (j->pixels->type.dtype == TY_U8) {
    memcpy(to, (const char *)j->pixels->data + row * j->row_bytes, j->row_bytes);
    return;
  }
  const int32_t *levels = (const int32_t *)j->pixels->data + row * j->row_bytes / 2;
  for (int64_t i = 0; i < j->row_bytes / 2; i++) put_big_endian(to + 2 * i, levels[i], 2);
}

static int nearest(int left, int above, int corner) {
  int to_left = abs(above - corner), to_above = abs(left - corner);
  int to_corner = abs(left + above - 2 * corner);
  int other = to_above <= to_corner ? above : corner;
  return to_left <= TY_MIN(to_above, to_corner) ? left : other;
}

// Takes the filter whose differences are smallest, as the standard advises. Both rows have a pixel
// of zeros before them.
static void filter_row(const job *j, const unsigned char *row, const unsigned char *above,
                       signed char *trials, unsigned char *to) {
  int64_t costs[FILTERS] = {0}, step = j->pixel_bytes, size = j->row_bytes;
  for (int64_t i = 0; i < size; i++) {
    int left = row[i - step], up = above[i];
    int guesses[] = {0, left, up, (left + up) / 2, nearest(left, up, above[i - step])};
#pragma GCC unroll 5
    for (int f = 0; f < FILTERS; f++)
      costs[f] += abs(trials[f * size + i] = (signed char)(row[i] - guesses[f]));
  }
  *to = NONE;
  for (int f = SUB; f < FILTERS; f++)
    if (costs[f] < costs[*to]) *to = f;
  memcpy(to + 1, trials + *to * size, size);
}

// `scratch` is zeroed, and has room for two rows with their pixel of zeros and for the trials.
static void filter_rows(const job *j, int64_t top, int64_t rows, unsigned char *scratch,
                        unsigned char *to) {
  int64_t pitch = j->pixel_bytes + j->row_bytes;
  unsigned char *pair[] = {scratch + j->pixel_bytes, scratch + pitch + j->pixel_bytes};
  fetch_row(j, top - 1, pair[1]);
  for (int64_t i = 0; i < rows; i++, to += 1 + j->row_bytes) {
    fetch_row(j, top + i, pair[i % 2]);
    filter_row(j, pair[i % 2], pair[1 - i % 2], (signed char *)scratch + 2 * pitch, to);
  }
}

static void deflate_strip(strip *s, const unsigned char *filtered, bool is_last) {
  z_stream z = {.next_in = (unsigned char *)filtered, .avail_in = s->size};
  if (deflateInit2(&z, LEVEL, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL, Z_FILTERED) != Z_OK) return;
  z.avail_out = deflateBound(&z, s->size) + FLUSH_BYTES;
  z.next_out = s->packed = ty_alloc(z.avail_out);
  if (s->packed) deflate(&z, is_last ? Z_FINISH : Z_SYNC_FLUSH);
  s->packed_size = z.total_out;
  s->adler = adler32_z(1, filtered, s->size);
  deflateEnd(&z);
}

static void encode_strips(void *arg, int64_t begin, int64_t end, int worker) {
  const job *j = arg;
  for (int64_t i = begin; i < end; i++) {
    int64_t rows = TY_MIN(j->rows, j->pixels->type.shape[0] - i * j->rows);
    size_t size = j->strips[i].size = rows * (1 + j->row_bytes);
    unsigned char *filtered =
        ty_alloc_zeroed(size + (2 + FILTERS) * (j->pixel_bytes + j->row_bytes), 1);
    if (!filtered) return;
    filter_rows(j, i * j->rows, rows, filtered + size, filtered);
    deflate_strip(&j->strips[i], filtered, i == j->n_strips - 1);
    ty_free(filtered);
  }
}

static void write_chunk(ty_text *out, const char *name, const void *data, size_t size) {
  unsigned char head[8], sum[4];
  put_big_endian(head, size, 4);
  memcpy(head + 4, name, 4);
  put_big_endian(sum, crc32_z(crc32_z(0, head + 4, 4), data, size), 4);
  ty_text_append(out, (const char *)head, sizeof head);
  ty_text_append(out, data, size);
  ty_text_append(out, (const char *)sum, sizeof sum);
}

static ty_status write_chunks(ty_text *out, const job *j) {
  static const unsigned char colour_types[] = {0, 4, 2, 6}; // by the number of channels
  const int64_t *shape = j->pixels->type.shape;
  unsigned char header[13] = {[8] = 8 * j->pixel_bytes / shape[2], colour_types[shape[2] - 1]};
  put_big_endian(header, shape[1], 4);
  put_big_endian(header + 4, shape[0], 4);
  ty_text_append(out, "\x89PNG\r\n\x1A\n", 8);
  write_chunk(out, "IHDR", header, sizeof header);
  write_chunk(out, "IDAT", "\x78\x9C", 2); // zlib's header
  uLong adler = 1;
  for (const strip *s = j->strips; s < j->strips + j->n_strips; s++) {
    if (!s->packed) return ty_out_of_memory();
    write_chunk(out, "IDAT", s->packed, s->packed_size);
    adler = adler32_combine(adler, s->adler, (z_off_t)s->size);
  }
  put_big_endian(header, adler, 4);
  write_chunk(out, "IDAT", header, 4);
  write_chunk(out, "IEND", "", 0);
  return out->failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_encode_png(int threads, const ty_tensor *pixels, ty_text *out) {
  const int64_t *shape = pixels->type.shape;
  job j = {pixels, shape[2] * (pixels->type.dtype == TY_U8 ? 1 : 2)};
  j.row_bytes = j.pixel_bytes * shape[1];
  j.rows = TY_CEIL_DIV(STRIP_BYTES, j.row_bytes);
  j.n_strips = TY_CEIL_DIV(shape[0], j.rows);
  j.strips = ty_alloc_zeroed(j.n_strips, sizeof(strip));
  if (!j.strips) return ty_out_of_memory();
  ty_parallel(threads, j.n_strips, 1, encode_strips, &j);
  ty_status status = write_chunks(out, &j);
  for (int64_t i = 0; i < j.n_strips; i++) ty_free(j.strips[i].packed);
  ty_free(j.strips);
  return status;
}
