#include "src/formats/sniff.h"

#include "src/base/alloc.h"
#include "src/formats/npy.h"

#define BYTES(literal) literal, sizeof(literal) - 1

enum { TEXT_SAMPLE = 512 };

static const struct {
  const char *magic;
  size_t size;
  ty_format format;
} known[] = {
    {BYTES(TY_NPY_MAGIC), TY_NPY},    {BYTES("PK\3\4"), TY_NPZ},
    {BYTES("PK\5\6"), TY_NPZ},        {BYTES("\x89PNG\r\n\x1A\n"), TY_PNG},
    {BYTES("\xFF\xD8\xFF"), TY_JPEG}, {BYTES("\x1F\x8B"), TY_IDX},
    {BYTES("\0\0"), TY_IDX},
};

static const struct {
  const char *magic;
  size_t size, offset;
  const char *what, *hint;
} foreign[] = {
    {BYTES("\x89HDF"), 0, "an HDF5 file", "convert it to .npz or .safetensors"},
    {BYTES("GGUF"), 0, "a GGUF model", "use the model's .safetensors file"},
    {BYTES("PAR1"), 0, "a Parquet file", "convert it to .csv or .npy"},
    {BYTES("\xD0\xCF\x11\xE0"), 0, "an Excel or other Office file", "save it as CSV"},
    {BYTES("GIF8"), 0, "a GIF image", "convert it to PNG"},
    {BYTES("WEBPVP8"), 8, "a WebP image", "convert it to PNG"},
    {BYTES("ftyp"), 4, "an HEIC or AVIF image, or a video", "convert it to PNG or JPEG"},
    {BYTES("ustar"), 257, "a tar archive", "unpack it first"},
    {BYTES("1AY&SY"), 4, "compressed with bzip2", "unpack it first"},
    {BYTES("\xFD\x37zXZ"), 0, "compressed with xz", "unpack it first"},
    {BYTES("\x28\xB5\x2F\xFD"), 0, "compressed with zstd", "unpack it first"},
};

const char *ty_format_name(ty_format format) {
  static const char *const names[TY_FORMAT_COUNT] = {
      "safetensors", "shards", "npy", "npz", "idx", "png", "jpeg", "onnx", "onnx_tensor", "text"};
  return names[format];
}

ty_status ty_refuse_pickle(const char *what) {
  return ty_hint(TY_INVALID("it is %s: loading a pickle would run code", what),
                 "convert it in Python, with safetensors.torch.save_file or numpy.savez");
}

static bool is_text(const ty_file *file) {
  if (TY_FILE_HAS(file, 0, "\xFF\xFE") || TY_FILE_HAS(file, 0, "\xFE\xFF")) return true;
  for (size_t i = 0; i < TY_MIN(file->held, TEXT_SAMPLE); i++)
    if (file->bytes[i] < ' ' && !memchr("\t\n\r\f\x1A\x1B", file->bytes[i], 6)) return false;
  return true;
}

static bool begins_with(const ty_file *file, size_t at, const char *lower_case) {
  for (; *lower_case; at++, lower_case++)
    if (at >= file->held || (file->bytes[at] | ('a' - 'A')) != *lower_case) return false;
  return true;
}

static ty_status sniff_text(const ty_file *file, ty_format *format) {
  if (TY_FILE_HAS(file, 0, "version https://git-lfs"))
    return ty_hint(TY_INVALID("it is a Git LFS pointer, not the file that it stands for"),
                   "run git lfs pull in its repository");
  size_t at = TY_FILE_HAS(file, 0, "\xEF\xBB\xBF") ? 3 : 0;
  while (at < file->held && file->bytes[at] <= ' ') at++;
  static const char *const tags[] = {"<!doctype", "<html", "<head", "<body", "<!--", "<?xml"};
  for (size_t i = 0; i < TY_COUNT(tags); i++)
    if (begins_with(file, at, tags[i]))
      return ty_hint(TY_INVALID("it is an HTML or XML page"),
                     "a download probably gave a web page; use the link to the raw file");
  *format = TY_FILE_HAS(file, at, "{") ? TY_SHARDS : TY_PLAIN_TEXT;
  return TY_OK;
}

static uint64_t varint(const ty_file *file, size_t *at) {
  uint64_t value = 0;
  for (int shift = 0; *at < file->held && shift < 64; shift += 7) {
    value |= (uint64_t)(file->bytes[*at] & 0x7F) << shift;
    if (file->bytes[(*at)++] < 0x80) break;
  }
  return value;
}

// Protocol buffers have no magic. Both of ONNX's messages begin with field 1; then a tensor has a
// number in field 2, where a model has a string, or goes on to one of its fields 3 to 8.
static bool is_onnx(const ty_file *file, ty_format *format) {
  enum { NUMBER = 0, STRING = 2 };
  size_t at = 0;
  uint64_t tag = varint(file, &at);
  bool has_version = tag == (1 << 3 | NUMBER);
  for (int axis = 0; axis < 64 && (tag == (1 << 3 | NUMBER) || tag == (1 << 3 | STRING)); axis++) {
    uint64_t value = varint(file, &at);
    if ((tag & 7) == STRING) at += TY_MIN(value, file->held - at);
    tag = varint(file, &at);
  }
  *format = tag == (2 << 3 | NUMBER) ? TY_ONNX_TENSOR : TY_ONNX_MODEL;
  if (*format == TY_ONNX_TENSOR) {
    if (varint(file, &at) - 1 >= 64) return false;
    return at == file->held ? has_version : varint(file, &at) >> 3 >= 3;
  }
  return has_version && tag >> 3 >= 2 && tag >> 3 <= 8 &&
         (tag & 7) == (tag >> 3 == 5 ? NUMBER : STRING);
}

static ty_status refuse_unknown(const ty_file *file) {
  const unsigned char *bytes = file->bytes;
  for (size_t i = 0; i < TY_COUNT(foreign); i++)
    if (ty_file_has(file, foreign[i].offset, foreign[i].magic, foreign[i].size))
      return ty_hint(TY_INVALID("it is %s", foreign[i].what), "%s", foreign[i].hint);
  if (file->held <= 8) return TY_INVALID("the file is cut off: it has only %zu bytes", file->held);
  if (bytes[0] == 0x80 && bytes[1] >= 2 && bytes[1] <= 5)
    return ty_refuse_pickle("a Python pickle, or an old PyTorch checkpoint");
  return ty_hint(TY_INVALID("its format is unknown: it begins with the bytes %02x %02x %02x %02x",
                            bytes[0], bytes[1], bytes[2], bytes[3]),
                 "Tycho reads safetensors, .npy, .npz, IDX, PNG, JPEG, CSV and ONNX");
}

ty_status ty_sniff(const ty_file *file, ty_format *format) {
  if (file->held == 0) return TY_INVALID("the file is empty");
  // A safetensors file begins with a length, which may look like any short magic.
  *format = TY_SAFETENSORS;
  bool has_json = TY_FILE_HAS(file, 8, "{\"") || TY_FILE_HAS(file, 8, "{}");
  if (TY_FILE_HAS(file, 4, "\0\0\0\0{") || (has_json && TY_FILE_HAS(file, 0, "\0\0\0")))
    return TY_OK;
  for (size_t i = 0; i < TY_COUNT(known); i++) {
    *format = known[i].format;
    if (ty_file_has(file, 0, known[i].magic, known[i].size)) return TY_OK;
    if (file->held < known[i].size && memcmp(file->bytes, known[i].magic, file->held) == 0)
      return refuse_unknown(file);
  }
  if (is_text(file) && !(has_json && file->bytes[7] >= 0x7F)) return sniff_text(file, format);
  if (is_onnx(file, format)) return TY_OK;
  *format = TY_SAFETENSORS;
  return has_json ? TY_OK : refuse_unknown(file);
}
