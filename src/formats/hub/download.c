#include "src/formats/hub/download.h"

#include "src/base/optional.h"

#ifdef TY_HAVE_CURL

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/alloc.h"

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
  ty_partial *body;
  ty_status write_fault;
  int64_t received;
  ty_text headers;
  char failure[CURL_ERROR_SIZE];
};

ty_status ty_download_open(ty_download **download) {
  TY_TRY(ty_optional_open(&library));
  ty_download *d = *download = ty_alloc_zeroed(1, sizeof *d);
  if (!d) return ty_out_of_memory();
  d->multi = lib.curl_multi_init();
  return d->multi ? TY_OK : ty_out_of_memory();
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

// A server may ignore the range, and send the whole file.
static size_t on_body(char *data, size_t one, size_t size, void *download) {
  ty_download *d = download;
  long status = status_of(d);
  bool starts_over = status == 200 && !d->received;
  d->received += (int64_t)size;
  if (!d->body || (status != 200 && status != 206))
    return d->received > MAX_ERROR_PAGE_BYTES ? 0 : size;
  if (starts_over) d->write_fault = ty_partial_clear(d->body);
  if (!d->write_fault) d->write_fault = ty_partial_append(d->body, data, size);
  return d->write_fault ? 0 : size;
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

ty_status ty_download_request(ty_download *d, const char *url, const char *token,
                              ty_partial *body) {
  end_request(d);
  d->body = body;
  char range[32];
  snprintf(range, sizeof range, "%" PRId64 "-", body ? body->size : 0);
  d->easy = lib.curl_easy_init();
  if (!d->easy) return ty_out_of_memory();
  const char *authorities = getenv("CURL_CA_BUNDLE");
  if (!authorities || !*authorities) authorities = getenv("SSL_CERT_FILE");
#define SET(option, value) lib.curl_easy_setopt(d->easy, CURLOPT_##option, value)
  bool failed = SET(URL, url) || SET(USERAGENT, "tycho/" TY_VERSION) || SET(NOSIGNAL, 1L) ||
                SET(ERRORBUFFER, d->failure) || SET(BUFFERSIZE, 1L << 18) ||
                SET(SUPPRESS_CONNECT_HEADERS, 1L) || SET(HEADERFUNCTION, on_header) ||
                SET(HEADERDATA, d) || SET(WRITEFUNCTION, on_body) || SET(WRITEDATA, d) ||
                SET(NOBODY, (long)!body) || (body && body->size && SET(RANGE, range)) ||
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
  ty_status write_fault = d->write_fault;
  d->write_fault = TY_OK;
  TY_TRY(write_fault);
  if (code) return ty_fail(TY_EXTERNAL, "libcurl failed: %s", lib.curl_multi_strerror(code));
  const CURLMsg *end = lib.curl_multi_info_read(d->multi, &count);
  *response = (ty_response){.complete = end != NULL,
                            .received = d->received,
                            .status = status_of(d),
                            .headers = ty_text_string(&d->headers)};
  if (!end) return TY_OK;
  if (end->data.result)
    response->failure = *d->failure ? d->failure : lib.curl_easy_strerror(end->data.result);
  lib.curl_easy_getinfo(d->easy, CURLINFO_REDIRECT_URL, &response->redirect);
  curl_off_t seconds = 0;
  lib.curl_easy_getinfo(d->easy, CURLINFO_RETRY_AFTER, &seconds);
  response->retry_after = seconds;
  return TY_OK;
}

void ty_download_close(ty_download *d) {
  if (!d) return;
  end_request(d);
  if (d->multi) lib.curl_multi_cleanup(d->multi);
  ty_free(d);
}

#else

static ty_optional library = {.name = "libcurl", .package = "libcurl4-openssl-dev"};

ty_status ty_download_open(ty_download **download) { return ty_optional_open(&library); }
ty_status ty_download_request(ty_download *download, const char *url, const char *token,
                              ty_partial *body) {
  return ty_optional_open(&library);
}
ty_status ty_download_step(ty_download *download, ty_response *response) {
  return ty_optional_open(&library);
}
void ty_download_close(ty_download *download) {}

#endif
