// Matrix products: choosing a method for f32, and tiles for integers.
#include "kernels/cpu/matmul.h"

#include "kernels/cpu/whole_gemm.h"
#include "src/tensor/tensor.h"

// Those that kernels/cpu/simd/widen.h reads.
enum { NARROW = TY_DTYPE_BIT(TY_F16) | TY_DTYPE_BIT(TY_BF16) };

typedef struct choice {
  void *thin, *packed; // neither, if some size is 0
} choice;

static ty_status prepare_f32(ty_call *call) {
  choice *c = call->state = TY_NEW(call->arena, choice, 1);
  if (!c) return ty_out_of_memory();
  ty_product s = ty_product_of(call);
  if (!s.batch || !s.m || !s.n || !s.k) return TY_OK;
  TY_TRY(ty_check_expanded(call, 2));
  TY_TRY(ty_plan_thin_product(call, &c->thin));
  return c->thin ? TY_OK : ty_plan_packed_product(call, &c->packed);
}

__attribute__((noinline)) static ty_status run_empty(const ty_call *call) {
  ty_product s = ty_product_of(call);
  memset(call->out[0]->data, 0, ty_bytes(&call->out[0]->type));
  ty_finish_area(call, (ty_area){0, 0, s.batch * s.m, s.n});
  return TY_OK;
}

static ty_status run_f32(ty_call *call) {
  const choice *c = call->state;
  if (c->thin) {
    ty_run_thin_product(call, c->thin);
    return TY_OK;
  }
  return c->packed ? ty_run_packed_product(call, c->packed) : run_empty(call);
}

// A large left operand of f16 or bf16, times a few columns.
static bool has_narrow_left(ty_call *call) {
  const ty_type *left = &call->in[0]->type, *right = &call->in[1]->type;
  int64_t rows = left->shape[left->rank - 2], columns = right->shape[right->rank - 1];
  int64_t depth = left->shape[left->rank - 1];
  return NARROW & TY_DTYPE_BIT(left->dtype) && ty_is_thin_by_dots(columns, depth) &&
         (rows < 0 || rows > columns);
}

enum { WHOLE_TILE = 64 }; // rows and columns

static void run_whole_tiles(void *arg, int64_t begin, int64_t end, int worker) {
  const ty_call *call = arg;
  ty_product s = ty_product_of(call);
  int64_t down = TY_CEIL_DIV(s.m, WHOLE_TILE), across = TY_CEIL_DIV(s.n, WHOLE_TILE);
  for (int64_t i = begin; i < end; i++) {
    int64_t matrix = i / across / down, top = i / across % down * WHOLE_TILE,
            left = i % across * WHOLE_TILE;
    ty_matrix a = ty_matrix_at(call->in[0], &call->out[0]->type, matrix);
    ty_matrix b = ty_matrix_at(call->in[1], &call->out[0]->type, matrix);
    a.data = (const uint64_t *)a.data + top * a.row_step;
    b.data = (const uint64_t *)b.data + left * b.column_step;
    TY_SIMD_PICK(ty_whole_gemm, call->runtime->isa)
        ->multiply(
            (uint64_t *)call->out[0]->data + (matrix * s.m + top) * s.n + left, s.n, a, b,
            (ty_product){1, TY_MIN(WHOLE_TILE, s.m - top), TY_MIN(WHOLE_TILE, s.n - left), s.k});
  }
}

static ty_status run_i64(ty_call *call) {
  ty_product s = ty_product_of(call);
  if (!ty_numel(&call->out[0]->type)) return TY_OK;
  TY_TRY(ty_check_expanded(call, 2));
  int64_t tiles = TY_CEIL_DIV(s.m, WHOLE_TILE) * TY_CEIL_DIV(s.n, WHOLE_TILE);
  ty_parallel(call->runtime->threads, s.batch * tiles, ty_grain(s.m * s.n / tiles * s.k),
              run_whole_tiles, call);
  return TY_OK;
}

const ty_kernel ty_cpu_matmul_kernels[] = {
    {TY_OP_matmul, TY_DTYPE_BIT(TY_F32), 0, prepare_f32, run_f32, .accept = has_narrow_left,
     .narrow_operands = 1, .narrow_dtypes = NARROW},
    {TY_OP_matmul, TY_DTYPE_BIT(TY_F32), TY_KERNEL_STRIDED | TY_KERNEL_EPILOGUE, prepare_f32,
     run_f32, .narrow_operands = TY_FROM_OPERAND(1), .narrow_dtypes = NARROW},
    {TY_OP_matmul, TY_DTYPE_BIT(TY_I64), TY_KERNEL_STRIDED, NULL, run_i64},
    {0},
};

ty_status ty_check_expanded(const ty_call *call, int count) {
  for (int i = 0; i < count; i++) {
    const ty_type *type = &call->in[i]->type;
    const int64_t *size = type->shape + type->rank - 2;
    const int64_t *step = call->in[i]->strides + type->rank - 2;
    if ((step[0] || size[0] <= 1) && (step[1] || size[1] <= 1)) continue;
    double bytes = (double)size[0] * (double)size[1] * (double)ty_dtype_size(type->dtype);
    double limit = (double)ty_heap_limit(call->runtime->heap);
    if (bytes > limit)
      return ty_fail(TY_RESOURCE_EXHAUSTED,
                     "a matrix of the expanded %s stands for %s, and tensors may take %s",
                     TY_SHOW(type), ty_show_bytes(bytes).text, ty_show_bytes(limit).text);
  }
  return TY_OK;
}
