#include "src/formats/hub/digest.h"

#include "src/base/optional.h"

#ifdef TY_LIBCRYPTO

#include <openssl/evp.h>
#include <stdio.h>

#include "src/formats/file.h"

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(EVP_MD_CTX_new) X(EVP_MD_CTX_free) X(EVP_DigestInit_ex) X(EVP_DigestUpdate)                    \
  X(EVP_DigestFinal_ex) X(EVP_sha1) X(EVP_sha256)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static ty_optional library = {"libcrypto", "libssl-dev", TY_LIBCRYPTO, symbols, &lib, NULL, false};

enum { BLOCK_BYTES = 1 << 18 };

static ty_status check(int succeeded) {
  return succeeded ? TY_OK : ty_fail(TY_EXTERNAL, "libcrypto cannot compute a hash");
}

static ty_status digest(const ty_runtime *runtime, const ty_file *file, bool as_git,
                        EVP_MD_CTX *state, char *block, ty_text *hex) {
  TY_TRY(check(lib.EVP_DigestInit_ex(state, as_git ? lib.EVP_sha1() : lib.EVP_sha256(), NULL)));
  // Git's header ends with its zero byte.
  size_t header = as_git ? (size_t)snprintf(block, BLOCK_BYTES, "blob %zu", file->size) + 1 : 0;
  TY_TRY(check(lib.EVP_DigestUpdate(state, block, header)));
  for (size_t at = 0; at < file->size; at += BLOCK_BYTES) {
    size_t size = TY_MIN(file->size - at, (size_t)BLOCK_BYTES);
    TY_TRY(ty_check_interrupt(runtime));
    TY_TRY(ty_file_read(file, at, block, size));
    TY_TRY(check(lib.EVP_DigestUpdate(state, block, size)));
  }
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned length;
  TY_TRY(check(lib.EVP_DigestFinal_ex(state, hash, &length)));
  for (unsigned i = 0; i < length; i++) ty_text_printf(hex, "%02x", hash[i]);
  return hex->failed ? ty_out_of_memory() : TY_OK;
}

ty_status ty_digest_file(const ty_runtime *runtime, const char *path, bool as_git, ty_text *hex) {
  TY_TRY(ty_optional_open(&library));
  EVP_MD_CTX *state = lib.EVP_MD_CTX_new();
  char *block = ty_alloc(BLOCK_BYTES);
  ty_file file;
  ty_status status = ty_file_open(path, 1, &file);
  if (!status)
    status =
        state && block ? digest(runtime, &file, as_git, state, block, hex) : ty_out_of_memory();
  ty_free(block);
  lib.EVP_MD_CTX_free(state);
  return ty_prefix(ty_file_close(&file, status), "%s: ", path);
}

#else

static ty_optional library = {.name = "libcrypto", .package = "libssl-dev"};

ty_status ty_digest_file(const ty_runtime *runtime, const char *path, bool as_git, ty_text *hex) {
  return ty_optional_open(&library);
}

#endif
