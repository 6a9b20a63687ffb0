// Recognising the files of the Hugging Face hub's cache. Its clients write each once and never
// again, so they are the only files that can safely be mapped unasked.
#pragma once

#include <stdbool.h>

// Goes by where the path leads, through any links.
bool ty_is_in_hub_cache(const char *path);
