// The orientation of a photo, through libexif.
#include "src/base/optional.h"
#include "src/formats/image/codec.h"

#ifdef TY_HAVE_EXIF

#include <libexif/exif-data.h>

#include "src/base/alloc.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(exif_mem_new) X(exif_mem_unref) X(exif_data_new_mem) X(exif_data_unref)                        \
  X(exif_data_unset_option) X(exif_data_load_data) X(exif_data_get_byte_order)                     \
  X(exif_content_get_entry) X(exif_get_short) X(exif_get_long)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static ty_optional library = {"libexif", "libexif-dev", "libexif.so.12", symbols, &lib,
                              NULL,      false};

// Without memory libexif leaves tags out and goes on, and its allocators take no argument of ours.
static _Thread_local bool lacked_memory;

static void *noted(void *memory, ExifLong size) {
  lacked_memory |= !memory && size;
  return memory;
}

static void *allocate(ExifLong size) { return noted(ty_alloc_zeroed(1, size), size); }
static void *reallocate(void *old, ExifLong size) { return noted(ty_realloc(old, size), size); }

static int find_orientation(ExifData *data, const ty_text *block) {
  lib.exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION); // which adds tags
  lib.exif_data_load_data(data, (const unsigned char *)block->data, block->length);
  const ExifEntry *entry = lib.exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || !entry->data) return 0;
  ExifByteOrder order = lib.exif_data_get_byte_order(data);
  ExifLong value = 0;
  if (entry->format == EXIF_FORMAT_SHORT) value = lib.exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) value = lib.exif_get_long(entry->data, order);
  return value <= 8 ? (int)value : 0;
}

ty_status ty_read_orientation(const unsigned char *exif, size_t size, ty_image *image) {
  if (image->orientation) return TY_OK;
  TY_TRY(ty_optional_open(&library));
  ty_text block = {0}; // as a JPEG has it
  ty_text_append(&block, TY_EXIF_MARK, sizeof TY_EXIF_MARK - 1);
  ty_text_append(&block, (const char *)exif, size);
  lacked_memory = block.failed;
  ExifMem *memory = lib.exif_mem_new(allocate, reallocate, ty_free);
  ExifData *data = memory ? lib.exif_data_new_mem(memory) : NULL;
  if (data && !block.failed) image->orientation = find_orientation(data, &block);
  if (data) lib.exif_data_unref(data);
  if (memory) lib.exif_mem_unref(memory);
  ty_text_free(&block);
  return lacked_memory ? ty_out_of_memory() : TY_OK;
}

#else

ty_status ty_read_orientation(const unsigned char *exif, size_t size, ty_image *image) {
  return ty_optional_open(&(ty_optional){.name = "libexif", .package = "libexif-dev"});
}

#endif
