// Compiling device code with NVRTC.
#include "kernels/gpu/cuda/compile.h"

#include <stdio.h>

#include "src/base/alloc.h"

// NVRTC has the functions of math.h, but none of its macros.
const char ty_cuda_dialect[] =
    "typedef long i64;\n"
    "typedef unsigned long u64;\n"
    "#define HAS_F64\n"
    "#define KERNEL(name) extern \"C\" __global__ void __launch_bounds__(GROUP) name\n"
    "#define FUNCTION static __device__ inline\n"
    "#define GLOBAL\n"
    "#define SHARED __shared__\n"
    "#define ARRAY(x) void *x\n"
    "#define AT(T, x) ((T *)(x))\n"
    "#define MEMBER ((int)threadIdx.x)\n"
    "#define GROUP_NUMBER ((i64)blockIdx.x)\n"
    "#define BARRIER __syncthreads()\n"
    "#define ATOMIC_MIN(address, value) atomicMin((int *)(address), (int)(value))\n"
    "#define F32_OF(x) __uint_as_float(x)\n"
    "#define BITS_OF_F32(x) __float_as_uint(x)\n"
    "#define F64_OF(x) __longlong_as_double((long long)(x))\n"
    "#define BITS_OF_F64(x) ((u64)__double_as_longlong(x))\n"
    "#define HIGH_PRODUCT(a, b) ((u64)__umul64hi(a, b))\n"
    "#undef INFINITY\n"
    "#undef NAN\n"
    "#define INFINITY F32_OF(0x7f800000u)\n"
    "#define NAN F32_OF(0x7fc00000u)\n";

static ty_status check(const ty_nvrtc_library *nvrtc, ty_cuda_result result) {
  if (!result) return TY_OK;
  return ty_fail(result == TY_NVRTC_ERROR_OUT_OF_MEMORY ? TY_RESOURCE_EXHAUSTED : TY_EXTERNAL,
                 "NVRTC failed with %s", nvrtc->nvrtcGetErrorString(result));
}

// The latest that NVRTC knows, up to that of the device; 0 for none.
static ty_status choose_architecture(const ty_nvrtc_library *nvrtc, int device, int *chosen) {
  int count = 0;
  TY_TRY(check(nvrtc, nvrtc->nvrtcGetNumSupportedArchs(&count)));
  int *known = ty_alloc_zeroed(count + 1, sizeof *known);
  if (!known) return ty_out_of_memory();
  ty_status status = check(nvrtc, nvrtc->nvrtcGetSupportedArchs(known));
  *chosen = 0;
  for (int i = 0; i < count; i++)
    if (known[i] <= device) *chosen = TY_MAX(*chosen, known[i]);
  ty_free(known);
  return status;
}

ty_status ty_cuda_compiler_open(ty_cuda_compiler *compiler, int architecture, int newest) {
  const ty_nvrtc_library *nvrtc = &compiler->nvrtc;
  TY_TRY(ty_nvrtc_load(&compiler->nvrtc, newest));
  TY_TRY(choose_architecture(nvrtc, architecture, &compiler->architecture));
  if (!compiler->architecture)
    return ty_hint(ty_fail(TY_UNIMPLEMENTED,
                           "NVRTC %d.%d cannot compile for a GPU of compute capability %d.%d",
                           nvrtc->major, nvrtc->minor, architecture / 10, architecture % 10),
                   "use the place \"opencl\" for a GPU as old as this");
  compiler->is_ptx = compiler->architecture != architecture;
  return TY_OK;
}

// Appends the log or the code. All but a cubin end with a zero, which is counted.
static ty_status fetch(const ty_nvrtc_library *nvrtc, ty_nvrtc_program program,
                       ty_cuda_result (*measure)(ty_nvrtc_program, size_t *),
                       ty_cuda_result (*read)(ty_nvrtc_program, char *), ty_text *out) {
  size_t size = 0;
  TY_TRY(check(nvrtc, measure(program, &size)));
  char *bytes = ty_alloc(size + 1);
  if (!bytes) return ty_out_of_memory();
  ty_status status = check(nvrtc, read(program, bytes));
  if (!status) ty_text_append(out, bytes, size);
  ty_free(bytes);
  return status || !out->failed ? status : ty_out_of_memory();
}

static ty_status build(const ty_cuda_compiler *compiler, ty_nvrtc_program program) {
  const ty_nvrtc_library *nvrtc = &compiler->nvrtc;
  char target[48];
  snprintf(target, sizeof target, "--gpu-architecture=%s_%d", compiler->is_ptx ? "compute" : "sm",
           compiler->architecture);
  // The last leaves out declarations that take longer to read than a small kernel does.
  const char *options[] = {target, "--fmad=false", "--disable-warnings", "--minimal"};
  bool has_minimal = nvrtc->major * 100 + nvrtc->minor >= 1204;
  ty_cuda_result result =
      nvrtc->nvrtcCompileProgram(program, (int)TY_COUNT(options) - !has_minimal, options);
  if (!result || result == TY_NVRTC_ERROR_OUT_OF_MEMORY) return check(nvrtc, result);
  ty_text log = {0};
  ty_error_free(
      fetch(nvrtc, program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &log));
  ty_status status = ty_fail(TY_EXTERNAL, "NVRTC failed with %s: %.2000s",
                             nvrtc->nvrtcGetErrorString(result), ty_text_string(&log));
  ty_text_free(&log);
  return status;
}

ty_status ty_cuda_compile(const ty_cuda_compiler *compiler, const char *source, ty_text *binary) {
  const ty_nvrtc_library *nvrtc = &compiler->nvrtc;
  ty_nvrtc_program program;
  TY_TRY(check(nvrtc, nvrtc->nvrtcCreateProgram(&program, source, "tycho.cu", 0, NULL, NULL)));
  ty_status status = build(compiler, program);
  if (!status)
    status = compiler->is_ptx
                 ? fetch(nvrtc, program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, binary)
                 : fetch(nvrtc, program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, binary);
  nvrtc->nvrtcDestroyProgram(&program);
  return status;
}
