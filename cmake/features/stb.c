// The code of stb's PNG and JPEG readers and writers, on Tycho's allocator and on zlib.
#include <zlib.h>

#include "src/base/alloc.h"

// What stb asks for next is room for the whole file. If it gets none, it forgets to free this.
static _Thread_local void *just_packed;

static void *allocate_to_write(size_t size) {
  void *memory = ty_alloc(size);
  if (!memory) ty_free(just_packed);
  just_packed = NULL;
  return memory;
}

// zlib packs better than stb's own deflate, which also cannot survive a failed allocation.
static unsigned char *pack(unsigned char *data, int size, int *packed_size, int level) {
  uLongf room = compressBound(size);
  unsigned char *packed = ty_alloc(room);
  if (packed && compress(packed, &room, data, size) == Z_OK) {
    *packed_size = (int)room;
    return just_packed = packed;
  }
  ty_free(packed);
  return NULL;
}

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(holds) ((void)0)
#define STBI_MALLOC(size) ty_alloc_zeroed(1, size) // a damaged JPEG may use tables that it never set
#define STBI_REALLOC ty_realloc
#define STBI_FREE ty_free
#include <stb_image.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#define STBIW_ASSERT(holds) ((void)0)
#define STBIW_MALLOC allocate_to_write
#define STBIW_REALLOC ty_realloc
#define STBIW_FREE ty_free
#define STBIW_ZLIB_COMPRESS pack
#include <stb_image_write.h>
