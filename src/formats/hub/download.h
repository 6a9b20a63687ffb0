// HTTP requests. The caller drives one in steps, and follows redirects itself.
#pragma once

#include "src/formats/hub/store.h"

typedef struct ty_download ty_download;

typedef struct ty_response {
  bool complete;
  int64_t received;     // bytes of the body
  long status;          // 0 until it is known
  const char *headers;  // as they were sent
  const char *redirect; // a whole URL, or NULL
  const char *failure;  // why the transfer broke, or NULL
  int64_t retry_after;  // in seconds; 0 if the server did not say
} ty_response;

// A download that failed to open must be closed.
ty_status ty_download_open(ty_download **download);
// Begins a request, and discards the previous one. It is a GET for what `body` still lacks, or for
// NULL a HEAD. `token` may be NULL.
ty_status ty_download_request(ty_download *download, const char *url, const char *token,
                              ty_partial *body);
// Waits a tenth of a second at most. The strings of the response last until the next call.
ty_status ty_download_step(ty_download *download, ty_response *response);
void ty_download_close(ty_download *download);
