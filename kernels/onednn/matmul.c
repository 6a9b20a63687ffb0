// Matrix products. A tile is a block of one result; the last rows and the last columns, where they
// are fewer, are tiles of their own shape.
#include "kernels/onednn/tiles.h"
#include "src/runtime/matrix.h"

enum { TILE_SIDE = 256, COLUMN_UNIT = 64, FLOAT = sizeof(float) };

// Equal parts of an axis.
typedef struct parts {
  int64_t first, size, count;
} parts;

// The whole parts, and the rest.
static void cut(int64_t size, int64_t unit, parts *both) {
  int64_t part = TY_MIN(TY_ROUND_UP(TY_CEIL_DIV(size, TY_CEIL_DIV(size, TILE_SIDE)), unit), size);
  both[0] = (parts){0, part, size / part};
  both[1] = (parts){size - size % part, size % part, size % part > 0};
}

// oneDNN takes matrices that lie by rows or by columns, without overlap.
static bool describe(ty_matrix x, int64_t rows, int64_t columns, dnnl_memory_desc_t *memory) {
  dnnl_dims_t sizes = {rows, columns}, strides = {x.row_step, x.column_step};
  if (columns == 1) strides[1] = strides[0] == 1 ? rows : 1;
  if (rows == 1) strides[0] = strides[1] == 1 ? columns : 1;
  return ((strides[1] == 1 && strides[0] >= columns) || (strides[0] == 1 && strides[1] >= rows)) &&
         TY_MAX(strides[0] * rows, strides[1] * columns) <= INT32_MAX / FLOAT &&
         !ty_dnnl.memory_desc_init_by_strides(memory, 2, sizes, dnnl_f32, strides);
}

static void locate(const ty_call *call, int64_t index, char **data) {
  const ty_tensor *tensors[] = {call->in[0], call->in[1], call->out[0]};
  for (int i = 0; i < TY_ONEDNN_ARGS; i++)
    data[i] += (const char *)ty_matrix_at(tensors[i], &call->out[0]->type, index).data -
               (const char *)tensors[i]->data;
}

static ty_onednn_arg argument(int role, ty_matrix x, parts rows, parts columns) {
  int64_t offset = rows.first * x.row_step + columns.first * x.column_step;
  return (ty_onednn_arg){role,
                         (char *)x.data + offset * FLOAT,
                         {rows.size * x.row_step * FLOAT, columns.size * x.column_step * FLOAT}};
}

static void multiply(ty_onednn_run *run, parts rows, parts columns) {
  const ty_call *call = run->call;
  const ty_type *result = &call->out[0]->type;
  ty_product s = ty_product_of(call);
  ty_matrix a = ty_matrix_at(call->in[0], result, 0), b = ty_matrix_at(call->in[1], result, 0),
            c = {call->out[0]->data, s.n, 1};
  dnnl_memory_desc_t left, right, out, any;
  dnnl_matmul_desc_t d;
  bool keeps = call->lasting & 2 && call->in[1]->type.rank == 2 && call->in[1]->buffer;
  run->is_declined =
      !describe(a, rows.size, s.k, &left) || !describe(b, s.k, columns.size, &right) ||
      !describe(c, rows.size, columns.size, &out) ||
      ty_dnnl.memory_desc_init_by_tag(&any, 2, right.dims, dnnl_f32, dnnl_format_tag_any) ||
      ty_dnnl.matmul_desc_init(&d, &left, keeps ? &any : &right, NULL, &out);
  if (run->is_declined) return;
  ty_onednn_tiles tiles = {ty_onednn_plan(&d),
                           rows.count,
                           columns.count,
                           {argument(DNNL_ARG_SRC, a, rows, (parts){0}),
                            argument(DNNL_ARG_WEIGHTS, b, (parts){0}, columns),
                            argument(DNNL_ARG_DST, c, rows, columns)},
                           locate,
                           s.batch};
  ty_buffer *packed = keeps ? ty_onednn_pack(run, &tiles, &right) : NULL;
  ty_onednn_run_tiles(run, &tiles);
  ty_buffer_release(packed);
}

static void compute(ty_onednn_run *run) {
  ty_product s = ty_product_of(run->call);
  parts rows[2], columns[2];
  cut(s.m, 1, rows);
  cut(s.n, COLUMN_UNIT, columns);
  for (int i = 0; i < 4 && ty_onednn_goes_on(run); i++)
    if (rows[i / 2].count && columns[i % 2].count) multiply(run, rows[i / 2], columns[i % 2]);
}

static ty_status run(ty_call *call) { return ty_onednn_compute(call, TY_OP_matmul, compute); }

static bool accept(ty_call *call) {
  call->in[0]->type.layout = call->in[1]->type.layout = TY_PLAIN;
  return true;
}

const ty_kernel ty_onednn_matmul_kernels[] = {
    {TY_OP_matmul, TY_DTYPE_BIT(TY_F32), TY_KERNEL_STRIDED, NULL, run, TY_ANY_LAYOUT, accept},
    {0},
};
