// Which of Tycho's ops ONNX Runtime takes: those that its CPU provider, on which every other falls
// back, has kernels for and computes as Tycho does.
#include <string.h>

#include "plugins/onnxruntime/onnxruntime.h"

enum {
  BOOL = 1 << TYCHO_BOOL,
  I32 = 1 << TYCHO_I32,
  I64 = 1 << TYCHO_I64,
  F32 = 1 << TYCHO_F32,
  FLOATS = F32 | 1 << TYCHO_F64,
  BYTES = 1 << TYCHO_I8 | 1 << TYCHO_U8,
  WIDE = FLOATS | I32 | I64,
  ANY = WIDE | BOOL | BYTES | 1 << TYCHO_F16 | 1 << TYCHO_BF16,
};

// By the dtype of the first operand, or for `where` of its result. Each name has a space after it.
static const struct {
  const char *ops;
  unsigned dtypes;
} known[] = {
    {"identity detach check_shape size reshape permute slice concat take sparse_take gather cast ",
     ANY},
    {"expand ", WIDE | BOOL | BYTES},
    {"iota ", I64},
    {"add sub abs neg relu_backward put_slice index_add scatter_add cumsum ranking ", WIDE},
    {"mul eq ne lt le gt ge where ", WIDE | BOOL},
    {"sum sum_to matmul floor ceil round ", WIDE},
    {"sum cumsum ", BOOL | BYTES},
    {"idiv mod ", WIDE | BYTES},
    {"band bor bxor ", I32 | I64 | BYTES | BOOL},
    // In i64, 1.24 takes 2^31 to be less than 1.
    {"minimum maximum max min argmax argmin relu sign ", FLOATS | I32},
    {"minimum maximum ", BOOL},
    {"max min argmax argmin ", BOOL | BYTES},
    {"div pow sqrt rsqrt exp expm1 log log1p sin tanh sigmoid ", FLOATS},
    {"softmax log_softmax layer_norm attention ", FLOATS},
    {"cos tan asin acos atan atan2 sinh cosh erf softplus gelu gelu_slope prod ", F32},
    {"convolve convolve_to_image max_pool avg_pool ", F32},
};

static bool is_listed(const char *ops, const char *op) {
  size_t length = strlen(op);
  for (; *ops; ops = strchr(ops, ' ') + 1)
    if (strncmp(ops, op, length) == 0 && ops[length] == ' ') return true;
  return false;
}

// An op with any dtype that the plug-in does not know stays with Tycho.
static bool are_known(const tycho_type *types, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!((unsigned)ANY >> types[i].dtype & 1)) return false;
  return true;
}

bool ort_supports(const char *op, const tycho_type *inputs, size_t n_inputs,
                  const tycho_type *outputs, size_t n_outputs) {
  if (!are_known(inputs, n_inputs) || !are_known(outputs, n_outputs)) return false;
  tycho_dtype dtype = strcmp(op, "where") == 0 ? outputs[0].dtype : inputs[0].dtype;
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (known[i].dtypes >> dtype & 1 && is_listed(known[i].ops, op)) return true;
  return false;
}
