// The driver for OpenCL 1.2.
#include "src/runtime/driver.h"

#ifdef TY_HAS_OPENCL

#include "kernels/gpu/opencl/library.h"

// A script that never reads a result would otherwise queue commands without end.
enum { MOST_QUEUED = 4096, LONGEST_LOG = 2000 };

static const char dialect[] =
    "#pragma OPENCL FP_CONTRACT OFF\n"
    "#if defined(cl_khr_fp64) || defined(__opencl_c_fp64)\n"
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "#define HAS_F64\n"
    "#endif\n"
    "typedef long i64;\n"
    "typedef ulong u64;\n"
    "#define KERNEL(name) kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void name\n"
    "#define FUNCTION static inline\n"
    "#define GLOBAL global\n"
    "#define SHARED local\n"
    "#define ARRAY(x) global char *x##_base, long x##_offset\n"
    "#define AT(T, x) ((global T *)(x##_base + x##_offset))\n"
    "#define MEMBER ((long)get_local_id(0))\n"
    "#define GROUP_NUMBER get_group_id(0)\n"
    "#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)\n"
    "#define ATOMIC_MIN atomic_min\n"
    "#define F32_OF as_float\n"
    "#define F64_OF as_double\n"
    "#define BITS_OF_F32 as_uint\n"
    "#define BITS_OF_F64 as_ulong\n"
    "#define HIGH_PRODUCT mul_hi\n";

ty_status ty_opencl_status(int code, const char *action) {
  if (code == CL_SUCCESS) return TY_OK;
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY)
    return ty_fail(TY_RESOURCE_EXHAUSTED, "OpenCL has no memory left to %s", action);
  return ty_fail(TY_EXTERNAL, "OpenCL failed to %s, with the code %d", action, code);
}

static void close_session(ty_session *s) {
  if (s->queue) ty_opencl.clFinish(s->queue);
  ty_clblast_leave(s);
  while (s->kernels.count) ty_opencl.clReleaseKernel(TY_VEC_POP(&s->kernels));
  while (s->programs.count) ty_opencl.clReleaseProgram(TY_VEC_POP(&s->programs));
  if (s->queue) ty_opencl.clReleaseCommandQueue(s->queue);
  if (s->context) ty_opencl.clReleaseContext(s->context);
  TY_VEC_FREE(&s->kernels);
  TY_VEC_FREE(&s->programs);
  TY_VEC_FREE(&s->buffers);
  TY_VEC_FREE(&s->vacant);
  ty_free(s);
}

static ty_status start(ty_session *s, ty_device_facts *facts) {
  cl_int code;
  TY_TRY(ty_opencl_choose(s, facts));
  s->context = ty_opencl.clCreateContext(NULL, 1, &s->device, NULL, NULL, &code);
  if (s->context) s->queue = ty_opencl.clCreateCommandQueue(s->context, s->device, 0, &code);
  return ty_opencl_status(code, "open the device");
}

static ty_status open_session(ty_session **session, ty_device_facts *facts) {
  *session = ty_alloc_zeroed(1, sizeof **session);
  if (!*session) return ty_out_of_memory();
  ty_status status = start(*session, facts);
  if (status) {
    close_session(*session);
    *session = NULL;
  }
  return status;
}

// A buffer gets its memory only when it is first used. Migrating it finds a lack of that now; a
// processor is asked outright, since PoCL aborts if it finds the lack later.
static cl_mem create_buffer(const ty_session *s, size_t bytes) {
  cl_mem_flags flags = CL_MEM_READ_WRITE | (s->is_processor ? CL_MEM_ALLOC_HOST_PTR : 0);
  cl_mem buffer = ty_opencl.clCreateBuffer(s->context, flags, bytes, NULL, NULL);
  if (!buffer || s->is_processor ||
      !ty_opencl.clEnqueueMigrateMemObjects(s->queue, 1, &buffer,
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL))
    return buffer;
  ty_opencl.clReleaseMemObject(buffer);
  return NULL;
}

static void *allocate(ty_session *s, size_t bytes) {
  size_t count = s->buffers.count + 1;
  if (bytes > s->largest || count >> (63 - TY_OFFSET_BITS) || !TY_VEC_RESERVE(&s->buffers, count) ||
      !TY_VEC_RESERVE(&s->vacant, count))
    return NULL;
  cl_mem buffer = create_buffer(s, bytes);
  if (!buffer) return NULL;
  size_t number = s->vacant.count ? TY_VEC_POP(&s->vacant) : s->buffers.count++;
  s->buffers.items[number] = buffer;
  return (void *)((uintptr_t)1 << 63 | (number + 1)
                                           << TY_OFFSET_BITS); // NOLINT(performance-no-int-to-ptr)
}

static void release(ty_session *s, void *memory) {
  ty_opencl.clReleaseMemObject(ty_opencl_buffer(s, memory));
  s->vacant.items[s->vacant.count++] = ty_opencl_number(memory);
}

static ty_status upload(ty_session *s, void *to, const void *from, size_t bytes) {
  s->queued = 0;
  return ty_opencl_status(ty_opencl.clEnqueueWriteBuffer(s->queue, ty_opencl_buffer(s, to), CL_TRUE,
                                                         ty_opencl_offset(to), bytes, from, 0, NULL,
                                                         NULL),
                          "copy to the device");
}

static ty_status download(ty_session *s, void *to, const void *from, size_t bytes) {
  s->queued = 0;
  return ty_opencl_status(ty_opencl.clEnqueueReadBuffer(s->queue, ty_opencl_buffer(s, from),
                                                        CL_TRUE, ty_opencl_offset(from), bytes, to,
                                                        0, NULL, NULL),
                          "copy from the device");
}

static ty_status wait_for_all(ty_session *s) {
  s->queued = 0;
  return ty_opencl_status(ty_opencl.clFinish(s->queue), "finish its work");
}

static ty_status build(const ty_session *s, cl_program program) {
  TY_TRY(ty_need_room("OpenCL", TY_OPENCL_COMPILER_BYTES));
  cl_int code = ty_opencl.clBuildProgram(program, 1, &s->device, s->options, NULL, NULL);
  size_t size = 0;
  if (code == CL_BUILD_PROGRAM_FAILURE)
    ty_opencl.clGetProgramBuildInfo(program, s->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = size ? ty_alloc_zeroed(size + 1, 1) : NULL;
  if (!log) return ty_opencl_status(code, "compile a kernel");
  ty_opencl.clGetProgramBuildInfo(program, s->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  ty_status error =
      ty_fail(TY_EXTERNAL, "OpenCL failed to compile a kernel: %.*s", LONGEST_LOG, log);
  ty_free(log);
  return error;
}

static ty_status take_binary(cl_program program, ty_text *binary) {
  size_t size = 0;
  TY_TRY(ty_opencl_status(
      ty_opencl.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
      "give a binary"));
  char *bytes = ty_alloc(size);
  if (!bytes) return ty_out_of_memory();
  cl_int code =
      ty_opencl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL);
  if (!code) ty_text_append(binary, bytes, size);
  ty_free(bytes);
  return ty_opencl_status(code, "give a binary");
}

static ty_status compile(ty_session *s, const char *source, ty_text *binary) {
  cl_int code;
  cl_program program = ty_opencl.clCreateProgramWithSource(s->context, 1, &source, NULL, &code);
  TY_TRY(ty_opencl_status(code, "compile a kernel"));
  ty_status status = build(s, program);
  if (!status) status = take_binary(program, binary);
  ty_opencl.clReleaseProgram(program);
  return status;
}

static ty_status load(ty_session *s, const ty_text *binary, void **module) {
  const unsigned char *bytes = (const unsigned char *)binary->data;
  cl_int code;
  if (!TY_VEC_RESERVE(&s->programs, s->programs.count + 1)) return ty_out_of_memory();
  *module = ty_opencl.clCreateProgramWithBinary(s->context, 1, &s->device, &binary->length, &bytes,
                                                NULL, &code);
  TY_TRY(ty_opencl_status(code, "load a kernel"));
  return build(s, s->programs.items[s->programs.count++] = *module);
}

static ty_status find(ty_session *s, void *module, const char *name, void **function) {
  cl_int code;
  if (!TY_VEC_RESERVE(&s->kernels, s->kernels.count + 1)) return ty_out_of_memory();
  *function = ty_opencl.clCreateKernel(module, name, &code);
  if (*function) s->kernels.items[s->kernels.count++] = *function;
  return ty_opencl_status(code, "find a kernel");
}

static ty_status note_queued(ty_session *s) {
  return ++s->queued < MOST_QUEUED ? TY_OK : wait_for_all(s);
}

static ty_status launch(ty_session *s, void *function, int64_t groups,
                        const ty_gpu_argument *arguments, int count) {
  cl_int code = CL_SUCCESS;
  for (cl_uint i = 0, at = 0; i < (cl_uint)count && !code; i++) {
    cl_long number = arguments[i].number;
    if (arguments[i].is_address) {
      cl_mem buffer = ty_opencl_buffer(s, arguments[i].address);
      code = ty_opencl.clSetKernelArg(function, at++, sizeof(cl_mem), &buffer);
      number = (cl_long)ty_opencl_offset(arguments[i].address);
    }
    if (!code) code = ty_opencl.clSetKernelArg(function, at++, sizeof number, &number);
  }
  size_t group = TY_GPU_GROUP, threads = groups * group;
  if (!code)
    code = ty_opencl.clEnqueueNDRangeKernel(s->queue, function, 1, NULL, &threads, &group, 0, NULL,
                                            NULL);
  TY_TRY(ty_opencl_status(code, "launch a kernel"));
  return note_queued(s);
}

static ty_status multiply(ty_session *s, const ty_gpu_product *product) {
  TY_TRY(ty_clblast_multiply(s, product));
  return note_queued(s);
}

static ty_status end_run(ty_session *s) {
  return ty_opencl_status(ty_opencl.clFlush(s->queue), "start its work");
}

const ty_driver ty_opencl_driver = {
    dialect, open_session, close_session,   allocate, release, upload,  download,    compile, load,
    find,    launch,       ty_clblast_open, multiply, NULL,    end_run, wait_for_all};

#else

static ty_status refuse(ty_session **session, ty_device_facts *facts) {
  return ty_hint(ty_fail(TY_UNIMPLEMENTED, "Tycho was built without OpenCL"),
                 "install ocl-icd-opencl-dev and libclblast-dev, and build again");
}

const ty_driver ty_opencl_driver = {.open = refuse};

#endif
