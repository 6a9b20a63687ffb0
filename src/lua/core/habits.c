// Names that users of PyTorch expect and Tycho lacks, each with what to write instead. The nearest
// name by spelling would mislead them: `grad` is not `pad`.
#include "src/lua/core/binding.h"
#include "src/lua/core/parts.h"

#define GRADIENTS                                                                                  \
  "gradients are returned, not stored: call ty.gradients(loss, model) inside ty.jit, and pass "    \
  "them to opt:step"

typedef struct habit {
  const char *owner, *names, *hint;
} habit;

static const habit habits[] = {
    {"tensor", " backward grad retain_grad ", GRADIENTS},
    {"tensor", " requires_grad requires_grad_ ",
     "ty.gradients(y, x) takes any float tensor, and ty.param(x) makes one to train"},
    {"tensor", " view ", "use x:reshape { ... }"},
    {"tensor", " t T mT ", "use x:transpose()"},
    {"tensor", " float double half long int bool type ", "convert with x:to \"f32\", and so on"},
    {"tensor", " cpu cuda ", "move it with x:to \"cpu\" or x:to \"gpu\""},
    {"tensor", " device ", "use x.place"},
    {"tensor", " dim ", "use x.ndim"},
    {"tensor", " numpy tolist ", "use x:totable()"},
    {"tensor", " clone contiguous data ", "tensors never change: use x itself"},
    {"tensor", " masked_fill ", "use x:put(mask, value), or ty.where(mask, value, x)"},
    {"tensor", " square ", "use x ^ 2"},
    {"tensor", " mm bmm dot ", "use x:matmul(y)"},
    {"tensor", " index_select ", "use x:take(axis, indices)"},
    {"tensor", " copy_ fill_ zero_ add_ mul_ ", "only a variable changes, by v:assign(x)"},
    {"ty", " cat ", "use ty.concat(list, axis)"},
    {"ty", " arange ", "use ty.range(from, to), which includes both ends"},
    {"ty", " manual_seed ", "use ty.seed(n)"},
    {"ty", " randn_like rand_like ", "use ty.randn(x.shape, x.dtype), or ty.rand"},
    {"ty", " no_grad ",
     "nothing is kept for gradients outside ty.jit; inside, x:detach() cuts them"},
    {"ty", " mm bmm dot ", "use ty.matmul"},
    {"ty", " compile ", "use ty.jit"},
    {"ty", " Tensor ", "use ty.tensor"},
    {"nn", " ReLU LeakyReLU Tanh Sigmoid GELU SiLU Softplus Softmax LogSoftmax ",
     "a function stands for a layer, as in nn.Sequential { nn.Linear(2, 8), ty.relu }"},
    {"nn", " CrossEntropyLoss MSELoss L1Loss BCELoss BCEWithLogitsLoss binary_cross_entropy ",
     "the losses are functions: nn.cross_entropy, mse_loss, l1_loss, huber_loss, bce_with_logits"},
    {"nn", " Module ", "make a class with nn.module \"Name\""},
    {"nn", " Parameter ", "use ty.param(x)"},
    {"nn", " ModuleList ModuleDict ", "a plain table in a field holds modules"},
    {"nn", " functional ", "those functions are in ty, and the losses in nn"},
    {"optimizer", " zero_grad ", GRADIENTS},
    {"optimizer", " param_groups ",
     "the rate is opt.lr; for several rates, make several optimizers"},
};

const char *ty_lua_habit(const char *owner, const char *name) {
  size_t length = strlen(name);
  for (const habit *h = habits; length && h < habits + TY_COUNT(habits); h++)
    for (const char *at = h->names; strcmp(h->owner, owner) == 0 && (at = strstr(at + 1, name));)
      if (at[-1] == ' ' && at[length] == ' ') return h->hint;
  return NULL;
}

// refuse_habit(owner, name) raises if the name is one of these.
static int l_refuse_habit(lua_State *L) {
  const char *owner = luaL_checkstring(L, 1);
  const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
  const char *hint = ty_lua_habit(owner, name);
  if (!hint) return 0;
  ty_lua_raise(L, ty_hint(ty_fail(TY_NOT_FOUND, "%s%s has no field '%s'",
                                  strcmp(owner, "optimizer") == 0 ? "an " : "", owner, name),
                          "%s", hint));
}

void ty_lua_open_habits(lua_State *L) {
  ty_lua_add_functions(L, (luaL_Reg[]){{"refuse_habit", l_refuse_habit}, {0}});
}
