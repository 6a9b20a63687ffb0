#include "src/formats/stream.h"

#include <string.h>

#include "src/base/alloc.h"
#include "src/base/pool.h"

#define LARGEST_INFLATED ((uint64_t)16 << 30)

enum { LARGEST_STEP = 1 << 30, PIECE = 64 << 10, GZIP_WRAPPER = 16, MOST_SUMS = 64 };

ty_status ty_stream_open(ty_stream *stream, ty_packing packing, const ty_file *file,
                         uint64_t offset, uint64_t size) {
  *stream = (ty_stream){packing, file, offset, offset + size, .capacity = size};
  if (packing == TY_STORED) return TY_OK;
  stream->capacity *= TY_BEST_DEFLATE_RATIO;
  int window = packing == TY_GZIPPED ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS;
  stream->packed = ty_alloc(PIECE);
  return stream->packed && inflateInit2(&stream->inflater, window) == Z_OK ? TY_OK
                                                                           : ty_out_of_memory();
}

void ty_stream_close(ty_stream *stream) {
  if (stream->packing != TY_STORED) inflateEnd(&stream->inflater);
  ty_free(stream->packed);
}

static ty_status take(ty_stream *stream, void *to, size_t most, size_t *count) {
  *count = TY_MIN(most, stream->end - stream->next);
  stream->next += *count;
  return ty_file_read(stream->file, stream->next - *count, to, *count);
}

static ty_status refill(ty_stream *stream) {
  if (stream->inflater.avail_in) return TY_OK;
  size_t count;
  TY_TRY(take(stream, stream->packed, PIECE, &count));
  stream->inflater.next_in = stream->packed;
  stream->inflater.avail_in = count;
  return TY_OK;
}

static ty_status unpack(ty_stream *stream, unsigned char *to, size_t size, size_t *count) {
  z_stream *z = &stream->inflater;
  const char *name = stream->packing == TY_GZIPPED ? "gzip" : "deflate";
  while (*count < size && !stream->ended) {
    TY_TRY(refill(stream));
    z->next_out = to + *count;
    z->avail_out = TY_MIN(size - *count, LARGEST_STEP);
    int code = inflate(z, Z_NO_FLUSH);
    *count = z->next_out - to;
    if (code == Z_MEM_ERROR) return ty_out_of_memory();
    if (code == Z_BUF_ERROR) return TY_INVALID("the %s stream is cut off", name);
    if (code != Z_OK && code != Z_STREAM_END) return TY_INVALID("the %s stream is damaged", name);
    if (code == Z_OK) continue;
    // A gzip file may be several, one after the other.
    TY_TRY(refill(stream));
    if (stream->packing == TY_GZIPPED && z->avail_in && *z->next_in == 0x1F) inflateReset(z);
    else stream->ended = true;
  }
  return TY_OK;
}

typedef struct summing {
  const unsigned char *data;
  size_t size, piece;
  uint32_t sums[MOST_SUMS];
} summing;

static void sum_pieces(void *arg, int64_t begin, int64_t end, int worker) {
  summing *s = arg;
  for (size_t i = begin, at = i * s->piece; i < (size_t)end; i++, at += s->piece)
    s->sums[i] = crc32_z(0, s->data + at, TY_MIN(s->piece, s->size - at));
}

uint32_t ty_crc32(int threads, uint32_t crc, const void *data, size_t size) {
  summing s = {data, size, TY_MAX(TY_CEIL_DIV(size, MOST_SUMS), PIECE)};
  ty_parallel(threads, (int64_t)TY_CEIL_DIV(size, s.piece), 1, sum_pieces, &s);
  for (size_t at = 0; at < size; at += s.piece)
    crc = crc32_combine(crc, s.sums[at / s.piece], (z_off_t)TY_MIN(s.piece, size - at));
  return crc;
}

static ty_status read_some(ty_stream *stream, void *to, size_t size, size_t *count) {
  *count = 0;
  TY_TRY(stream->packing == TY_STORED ? take(stream, to, size, count)
                                      : unpack(stream, to, size, count));
  stream->given += *count;
  if (stream->sums) stream->crc = ty_crc32(stream->file->threads, stream->crc, to, *count);
  return TY_OK;
}

ty_status ty_stream_read(ty_stream *stream, void *to, size_t size, const char *part) {
  size_t count;
  TY_TRY(read_some(stream, to, size, &count));
  return count == size ? TY_OK : TY_INVALID("the file is cut off in its %s", part);
}

ty_status ty_stream_expect_end(ty_stream *stream, const char *what) {
  size_t count;
  unsigned char byte;
  TY_TRY(read_some(stream, &byte, 1, &count));
  return count ? TY_INVALID("there is more data after the %s that the header announces", what)
               : TY_OK;
}

ty_status ty_check_inflated_size(uint64_t size) {
  if (size <= LARGEST_INFLATED) return TY_OK;
  return ty_hint(ty_fail(TY_RESOURCE_EXHAUSTED, "it would inflate to %s, over the limit of %s",
                         ty_show_bytes((double)size).text, ty_show_bytes(LARGEST_INFLATED).text),
                 "a file that is not compressed has no such limit");
}
