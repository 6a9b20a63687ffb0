#include "src/formats/download.h"

#include "src/base/optional.h"

#ifdef TY_HAVE_CURL

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/formats/safetensors.h"

// The header makes these macros, to count their arguments.
#undef curl_easy_setopt
#undef curl_easy_getinfo

// clang-format off
#define FUNCTIONS(X)                                                                               \
  X(curl_global_init) X(curl_easy_init) X(curl_easy_setopt) X(curl_easy_getinfo)                   \
  X(curl_easy_strerror) X(curl_easy_cleanup) X(curl_multi_init) X(curl_multi_add_handle)           \
  X(curl_multi_remove_handle) X(curl_multi_poll) X(curl_multi_perform) X(curl_multi_info_read)     \
  X(curl_multi_strerror) X(curl_multi_cleanup)
// clang-format on

static struct { FUNCTIONS(TY_OPTIONAL_FIELD) } lib;
static const char *const symbols[] = {FUNCTIONS(TY_OPTIONAL_NAME) NULL};
static void start(void) { lib.curl_global_init(CURL_GLOBAL_DEFAULT); }
static ty_optional library = {
    "libcurl", "libcurl4-openssl-dev", "libcurl.so.4", symbols, &lib, start, false};

enum { STEP_MILLISECONDS = 100, MAX_HEADER_BYTES = 1 << 18, MAX_ERROR_PAGE_BYTES = 1 << 20 };

struct ty_download {
  CURLM *multi;
  CURL *easy;
  int file, write_errno;
  int64_t received;
  bool align;
  unsigned char start[TY_SAFETENSORS_START]; // held back until the padding is known
  int64_t header_end;
  int padding;
  ty_text scratch, headers;
  char failure[CURL_ERROR_SIZE];
};

static ty_status cannot(const char *verb, const char *path, int code) {
  bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return ty_hint(ty_fail(full ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL, "cannot %s %s: %s", verb, path,
                         strerror(code)),
                 "set XDG_CACHE_HOME to keep the cache elsewhere");
}

static ty_status make_folders_of(const char *path) {
  char *folder = ty_strdup(path);
  if (!folder) return ty_out_of_memory();
  ty_status status = TY_OK;
  for (char *slash = folder; !status && (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) status = cannot("make", folder, errno);
  }
  ty_free(folder);
  return status;
}

// Its last owner may have renamed or removed the file between our opening and our locking it.
static bool still_named(int file, const char *path) {
  struct stat opened, named;
  return fstat(file, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino;
}

// Takes the first numbered file that nobody has locked. So no process waits for another, and what
// a killed one left is used again.
static ty_status claim_scratch(ty_download *d, const char *folder) {
  for (int number = 1; d->file < 0; number++) {
    ty_text_free(&d->scratch);
    ty_text_printf(&d->scratch, "%s/%d", folder, number);
    if (d->scratch.failed) return ty_out_of_memory();
    const char *path = d->scratch.data;
    TY_TRY(make_folders_of(path));
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file < 0) return cannot("write", path, errno);
    int code = flock(file, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
    if (!code && still_named(file, path)) d->file = file;
    else close(file);
    if (code && code != EWOULDBLOCK) return cannot("lock", path, code);
  }
  return TY_OK;
}

ty_status ty_download_open(const char *folder, bool align, ty_download **download) {
  TY_TRY(ty_optional_open(&library));
  ty_download *d = *download = ty_alloc_zeroed(1, sizeof *d);
  if (!d) return ty_out_of_memory();
  d->file = -1;
  d->align = align;
  d->multi = lib.curl_multi_init();
  return d->multi ? claim_scratch(d, folder) : ty_out_of_memory();
}

static long status_of(const ty_download *d) {
  long status = 0;
  lib.curl_easy_getinfo(d->easy, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

static size_t on_header(char *data, size_t one, size_t size, void *download) {
  ty_download *d = download;
  ty_text_append(&d->headers, data, size);
  return d->headers.failed || d->headers.length > MAX_HEADER_BYTES ? 0 : size;
}

static void write_all(ty_download *d, const void *data, size_t size) {
  for (size_t done = 0; done < size && !d->write_errno;) {
    ssize_t written = write(d->file, (const char *)data + done, size - done);
    if (written >= 0) done += (size_t)written;
    else if (errno != EINTR) d->write_errno = errno;
  }
}

// Writes the bytes that came at offset `at`. Padding on the way saves a second pass over the file.
static void write_aligned(ty_download *d, int64_t at, const char *data, size_t size) {
  for (; size && at < TY_SAFETENSORS_START; size--) {
    d->start[at++] = (unsigned char)*data++;
    if (at < TY_SAFETENSORS_START) continue;
    d->padding = ty_pad_safetensors(d->start, &d->header_end);
    write_all(d, d->start, sizeof d->start);
  }
  size_t of_header = 0;
  if (d->padding && d->header_end <= at + (int64_t)size) {
    of_header = (size_t)(d->header_end - at);
    write_all(d, data, of_header);
    for (; d->padding; d->padding--) write_all(d, " ", 1);
  }
  write_all(d, data + of_header, size - of_header);
}

static size_t on_body(char *data, size_t one, size_t size, void *download) {
  ty_download *d = download;
  int64_t at = d->received;
  d->received += (int64_t)size;
  if (status_of(d) != 200) return d->received > MAX_ERROR_PAGE_BYTES ? 0 : size;
  if (d->align) write_aligned(d, at, data, size);
  else write_all(d, data, size);
  return d->write_errno ? 0 : size;
}

static void end_request(ty_download *d) {
  if (d->easy) {
    lib.curl_multi_remove_handle(d->multi, d->easy);
    lib.curl_easy_cleanup(d->easy);
  }
  ty_text_free(&d->headers);
  d->easy = NULL;
  d->received = 0;
}

ty_status ty_download_request(ty_download *d, const char *url, const char *token) {
  end_request(d);
  if (ftruncate(d->file, 0) != 0) return cannot("write", d->scratch.data, errno);
  if (!(d->easy = lib.curl_easy_init())) return ty_out_of_memory();
  const char *authorities = getenv("CURL_CA_BUNDLE");
  if (!authorities || !*authorities) authorities = getenv("SSL_CERT_FILE");
#define SET(option, value) lib.curl_easy_setopt(d->easy, CURLOPT_##option, value)
  bool failed = SET(URL, url) || SET(USERAGENT, "tycho/" TY_VERSION) || SET(NOSIGNAL, 1L) ||
                SET(ERRORBUFFER, d->failure) || SET(BUFFERSIZE, 1L << 18) ||
                SET(SUPPRESS_CONNECT_HEADERS, 1L) || SET(HEADERFUNCTION, on_header) ||
                SET(HEADERDATA, d) || SET(WRITEFUNCTION, on_body) || SET(WRITEDATA, d) ||
                (authorities && *authorities && SET(CAINFO, authorities)) ||
                (token && (SET(HTTPAUTH, CURLAUTH_BEARER) || SET(XOAUTH2_BEARER, token))) ||
                lib.curl_multi_add_handle(d->multi, d->easy);
#undef SET
  return failed ? ty_fail(TY_EXTERNAL, "libcurl cannot set up the request") : TY_OK;
}

ty_status ty_download_step(ty_download *d, ty_response *response) {
  int count;
  CURLMcode code = lib.curl_multi_poll(d->multi, NULL, 0, STEP_MILLISECONDS, NULL);
  if (!code) code = lib.curl_multi_perform(d->multi, &count);
  if (code) return ty_fail(TY_EXTERNAL, "libcurl failed: %s", lib.curl_multi_strerror(code));
  if (d->write_errno) return cannot("write", d->scratch.data, d->write_errno);
  const CURLMsg *end = lib.curl_multi_info_read(d->multi, &count);
  *response = (ty_response){.complete = end != NULL,
                            .received = d->received,
                            .status = status_of(d),
                            .headers = ty_text_string(&d->headers)};
  if (!end) return TY_OK;
  if (end->data.result)
    response->failure = *d->failure ? d->failure : lib.curl_easy_strerror(end->data.result);
  lib.curl_easy_getinfo(d->easy, CURLINFO_REDIRECT_URL, &response->redirect);
  return TY_OK;
}

ty_status ty_download_keep(ty_download *d, const char *path) {
  TY_TRY(make_folders_of(path));
  if (d->align && d->received < TY_SAFETENSORS_START) write_all(d, d->start, (size_t)d->received);
  if (d->write_errno) return cannot("write", path, d->write_errno);
  if (fsync(d->file) != 0 || rename(d->scratch.data, path) != 0)
    return cannot("write", path, errno);
  close(d->file);
  d->file = -1;
  return TY_OK;
}

void ty_download_close(ty_download *d) {
  if (!d) return;
  end_request(d);
  if (d->multi) lib.curl_multi_cleanup(d->multi);
  if (d->file >= 0) {
    unlink(d->scratch.data);
    close(d->file);
  }
  ty_text_free(&d->scratch);
  ty_free(d);
}

#else

static ty_optional library = {.name = "libcurl", .package = "libcurl4-openssl-dev"};

ty_status ty_download_open(const char *folder, bool align, ty_download **download) {
  return ty_optional_open(&library);
}
ty_status ty_download_request(ty_download *download, const char *url, const char *token) {
  return ty_optional_open(&library);
}
ty_status ty_download_step(ty_download *download, ty_response *response) {
  return ty_optional_open(&library);
}
ty_status ty_download_keep(ty_download *download, const char *path) {
  return ty_optional_open(&library);
}
void ty_download_close(ty_download *download) {}

#endif
