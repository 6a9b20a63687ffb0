// oneDNN's kernels, for programs that ask for them.
#include "src/runtime/backend.h"
#include "kernels/onednn/load.h"

extern const ty_kernel ty_onednn_convolution_kernels[], ty_onednn_pooling_kernels[],
    ty_onednn_matmul_kernels[];

static const ty_kernel *const families[] = {
#ifdef TY_HAS_ONEDNN
    ty_onednn_convolution_kernels, ty_onednn_pooling_kernels, ty_onednn_matmul_kernels,
#endif
    NULL};

const ty_backend ty_onednn_backend = {"onednn", families, .load_on_request = ty_onednn_load};
