// HTTP requests whose body goes to a scratch file, which gets its real name only when it is kept.
// The caller drives a request in steps, and follows redirects itself.
#pragma once

#include "src/base/status.h"

typedef struct ty_download ty_download;

typedef struct ty_response {
  bool complete;
  int64_t received;     // bytes of the body
  long status;          // 0 until it is known
  const char *headers;  // as they were sent
  const char *redirect; // a whole URL, or NULL
  const char *failure;  // why the transfer broke, or NULL
} ty_response;

// `folder` holds the scratch files of all processes. A download that failed to open must be closed.
// With `align`, a body that is safetensors gets its header padded: see `ty_pad_safetensors`.
ty_status ty_download_open(const char *folder, bool align, ty_download **download);
// Begins a GET, and discards the previous one. `token` may be NULL.
ty_status ty_download_request(ty_download *download, const char *url, const char *token);
// Waits a tenth of a second at most. The strings of the response last until the next call.
ty_status ty_download_step(ty_download *download, ty_response *response);
// Makes the folders of `path`, which must be on the file system of the scratch files.
ty_status ty_download_keep(ty_download *download, const char *path);
void ty_download_close(ty_download *download);
