// The tokenizers library takes marks, punctuation, control characters and normal forms from the
// tables of Unicode 8 and 9. A model's ids depend on that, so later changes are taken back here.
#pragma once

#include "src/formats/tokenizer/unicode.h"

// The classes that a character has for the library, from those that it has now.
unsigned ty_old_classes(int32_t c, unsigned classes);
bool ty_was_indivisible(int32_t c);
