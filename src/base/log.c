#include "src/base/log.h"

#include <stdio.h>

#include "src/base/text.h"

// One write for each entry, so that those of several threads do not mix.
void ty_log(const char *format, ...) {
  ty_text entry = {0}, text = {0};
  va_list args;
  va_start(args, format);
  ty_text_add(&text, "tycho: ");
  ty_text_vprintf(&entry, format, args);
  ty_text_append_printable(&text, ty_text_string(&entry), entry.length, true);
  ty_text_add(&text, "\n");
  va_end(args);
  if (!entry.failed && !text.failed) fwrite(text.data, 1, text.length, stderr);
  ty_text_free(&entry);
  ty_text_free(&text);
}
