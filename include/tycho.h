// Tycho's C interface: load, build and run programs on the host's own memory.
//
// A function that can fail returns an error, or NULL for success; on failure it has changed nothing
// and has set its results to NULL. The caller frees the error. Every `free` takes NULL.
//
// A context, with its programs and builders, is for one thread at a time; separate contexts work at
// once, and may share tensors. Objects may be freed in any order. Axes and the indices in tensors
// count from 1, as they do in scripts.
#ifndef TYCHO_H
#define TYCHO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TYCHO_API __attribute__((visibility("default")))

typedef struct tycho_context tycho_context;
typedef struct tycho_error tycho_error;
typedef struct tycho_tensor tycho_tensor;
typedef struct tycho_program tycho_program;
typedef struct tycho_builder tycho_builder;
typedef struct tycho_value tycho_value;
struct DLManagedTensor;

// Such as "0.1.0".
TYCHO_API const char *tycho_version(void);

// Errors. Their strings last as long as they do, and are NULL where there is nothing to say.

typedef enum tycho_error_kind {
  TYCHO_INVALID_ARGUMENT,
  TYCHO_OUT_OF_RANGE,
  TYCHO_NOT_FOUND,
  TYCHO_ALREADY_EXISTS,
  TYCHO_PRECONDITION_NOT_MET,
  TYCHO_RESOURCE_EXHAUSTED,
  TYCHO_UNIMPLEMENTED,
  TYCHO_NOT_A_NUMBER,
  TYCHO_INTERRUPTED,
  TYCHO_EOF,
  TYCHO_EXTERNAL,
  TYCHO_INTERNAL
} tycho_error_kind;

TYCHO_API tycho_error_kind tycho_error_kind_of(const tycho_error *error);
TYCHO_API const char *tycho_error_message(const tycho_error *error);
// The whole report, as a script would print it.
TYCHO_API const char *tycho_error_report(const tycho_error *error);
// Where the op was built. The line and the id are 0 if there is none.
TYCHO_API const char *tycho_error_file(const tycho_error *error);
TYCHO_API int tycho_error_line(const tycho_error *error);
TYCHO_API const char *tycho_error_op(const tycho_error *error);
TYCHO_API int64_t tycho_error_op_id(const tycho_error *error);
TYCHO_API void tycho_error_free(tycho_error *error);

// Contexts hold options, a pool of memory and the state of random numbers.

TYCHO_API tycho_error *tycho_context_new(tycho_context **context);
TYCHO_API void tycho_context_free(tycho_context *context);
// Caps on the threads that a run uses, and on the bytes of all tensors together. 0 lifts a cap.
TYCHO_API tycho_error *tycho_limit_threads(tycho_context *context, int threads);
TYCHO_API tycho_error *tycho_limit_memory(tycho_context *context, size_t bytes);
// Ends the current run, or else the next, with TYCHO_INTERRUPTED. For any thread or signal handler.
TYCHO_API void tycho_interrupt(tycho_context *context);
// Adds the ops of a plug-in, for every context of the process and for as long as that lasts.
TYCHO_API tycho_error *tycho_load_plugin(tycho_context *context, const char *path);

// Tensors are immutable and dense, and their elements lie in row-major order.

typedef enum tycho_dtype {
  TYCHO_BOOL,
  TYCHO_I8,
  TYCHO_U8,
  TYCHO_I32,
  TYCHO_I64,
  TYCHO_F16,
  TYCHO_BF16,
  TYCHO_F32,
  TYCHO_F64,
  TYCHO_I16,
  TYCHO_U16,
  TYCHO_U32,
  TYCHO_U64
} tycho_dtype;

enum { TYCHO_MAX_RANK = 8 };

// A size is -1 where it is not known until a run.
typedef struct tycho_type {
  tycho_dtype dtype;
  int rank;
  int64_t shape[TYCHO_MAX_RANK];
} tycho_type;

TYCHO_API tycho_error *tycho_tensor_copy(tycho_context *context, const tycho_type *type,
                                         const void *data, tycho_tensor **tensor);
// Uses the host's memory where it lies, and never writes to it. The host may change it between
// runs. It must be aligned to the size of an element. `release(owner)` is called once nothing
// refers to the memory, but not if this fails; it may be NULL.
TYCHO_API tycho_error *tycho_tensor_borrow(tycho_context *context, const tycho_type *type,
                                           const void *data, void (*release)(void *owner),
                                           void *owner, tycho_tensor **tensor);
TYCHO_API tycho_type tycho_tensor_type(const tycho_tensor *tensor);
// Lasts as long as the tensor.
TYCHO_API const void *tycho_tensor_data(const tycho_tensor *tensor);
TYCHO_API void tycho_tensor_free(tycho_tensor *tensor);

// DLPack, without a copy unless the strides or the alignment need one. On success, whoever gets
// the tensor calls its deleter; it may not write to the data.
TYCHO_API tycho_error *tycho_tensor_from_dlpack(tycho_context *context,
                                                struct DLManagedTensor *managed,
                                                tycho_tensor **tensor);
TYCHO_API tycho_error *tycho_tensor_to_dlpack(const tycho_tensor *tensor,
                                              struct DLManagedTensor **managed);

// Programs.

// From a `.tycho` file.
TYCHO_API tycho_error *tycho_program_load(tycho_context *context, const char *path,
                                          tycho_program **program);
TYCHO_API tycho_error *tycho_program_save(const tycho_program *program, const char *path);
TYCHO_API void tycho_program_free(tycho_program *program);

TYCHO_API size_t tycho_input_count(const tycho_program *program);
TYCHO_API size_t tycho_output_count(const tycho_program *program);
// These give the name, which may be "" for an output, and set `type` unless it is NULL. Past the
// last, they give NULL. The index is one into the arrays of `tycho_run`, and so counts from 0.
TYCHO_API const char *tycho_input(const tycho_program *program, size_t index, tycho_type *type);
TYCHO_API const char *tycho_output(const tycho_program *program, size_t index, tycho_type *type);

// Takes a tensor for each input, and gives one for each output, which the caller frees and which
// never lies in borrowed memory. A run that fails changes no variable.
TYCHO_API tycho_error *tycho_run(tycho_program *program, tycho_tensor *const *inputs,
                                 size_t n_inputs, tycho_tensor **outputs, size_t n_outputs);

// Building a program. A builder remembers its first failure, and from then on gives NULL for every
// value; so calls nest, and `tycho_builder_finish` is the one place to check. Values last as long
// as their builder.

TYCHO_API tycho_error *tycho_builder_new(tycho_context *context, tycho_builder **builder);
// The place that errors name for the ops that are built from now on. Gives the builder.
TYCHO_API tycho_builder *tycho_at(tycho_builder *builder, const char *file, int line);
#define TYCHO_HERE(builder) tycho_at(builder, __FILE__, __LINE__)

TYCHO_API tycho_value *tycho_data(tycho_builder *builder, const char *name, const tycho_type *type);
TYCHO_API tycho_value *tycho_constant(tycho_builder *builder, const tycho_tensor *tensor);
// Scalars that take the dtype of what they meet, as Lua's floats and integers do.
TYCHO_API tycho_value *tycho_number(tycho_builder *builder, double number);
TYCHO_API tycho_value *tycho_integer(tycho_builder *builder, int64_t integer);
// A variable that starts with this value, and a new value for it, which each run then stores.
TYCHO_API tycho_value *tycho_variable(tycho_builder *builder, const char *name,
                                      const tycho_tensor *tensor);
TYCHO_API void tycho_assign(tycho_builder *builder, tycho_value *variable, tycho_value *value);
// Any op of the reference page or of a plug-in, "to" or "size". `options` gives the arguments that
// are not tensors by name, as in "axes=[2] keepdims=true", and may be NULL. An operand that is
// optional may be NULL. Of several results it gives the first.
TYCHO_API tycho_value *tycho_apply(tycho_builder *builder, const char *op, const char *options,
                                   tycho_value *const *operands, size_t n_operands);
// Any result of the call that gave `first`, from 0.
TYCHO_API tycho_value *tycho_result(tycho_builder *builder, tycho_value *first, size_t index);
TYCHO_API tycho_type tycho_value_type(const tycho_value *value);
// The gradients of `y`, which has one element, by each of `wrt`.
TYCHO_API void tycho_gradients(tycho_builder *builder, tycho_value *y, tycho_value *const *wrt,
                               size_t count, tycho_value **gradients);
// Frees the builder, whether it succeeds or not.
TYCHO_API tycho_error *tycho_builder_finish(tycho_builder *builder, tycho_value *const *outputs,
                                            size_t n_outputs, tycho_program **program);
// For a builder that is not to be finished.
TYCHO_API void tycho_builder_free(tycho_builder *builder);

#ifdef __cplusplus
}
#endif

#endif
