-- A name that is released must stay, so each is added here on purpose. Ops are in docs/ops.md.
local expect = require "spec.training.expect"
local files = require "spec.support.files"
local ty = require "tycho"

local function beside_ops(module, prefix)
  local reference, rest = files.read "docs/ops.md", {}
  for name in pairs(module) do
    if not reference:find(("| `%s.%s("):format(prefix, name), 1, true) then rest[name] = true end
  end
  return rest
end

describe("the public names", function()
  it("of ty are the ops and these", function()
    local names = "allclose batches clip_grad_norm clock cond config custom_op data einsum frombytes "
      .. "grad gradients hub info item jit keep linalg load load_checkpoint load_plugin map memory named "
      .. "nn numel optim pad param parse plot program progress put read read_csv rule save "
      .. "save_checkpoint scan scope size sparse state stats tensor to tobytes tokenizer totable "
      .. "value_and_grad version while_loop"
    for name in names:gmatch "%S+" do
      assert.truthy(ty[name], name) -- some load on first use
    end
    expect.keys(names, beside_ops(ty, "ty"))
  end)

  it("of ty.nn and ty.optim are the ops and these", function()
    expect.keys(
      "AvgPool2d BatchNorm1d BatchNorm2d Conv1d Conv2d ConvTranspose2d Dropout Embedding Flatten "
        .. "GRU LSTM LayerNorm Linear MaxPool2d MultiheadAttention RMSNorm Sequential module",
      beside_ops(ty.nn, "nn")
    )
    expect.keys("Adam AdamW SGD cosine_decay exponential_decay linear_warmup step_decay", ty.optim)
  end)

  it("of optimizers, batches and progress bars show none of their workings", function()
    expect.keys("lr", ty.optim.Adam(ty.nn.Linear(1, 1)))
    expect.keys("", ty.batches(ty.ones { 1 }))
    expect.keys("", ty.progress(1))
  end)

  it("include no global", function()
    local code = "setmetatable(_G, { __newindex = function(_, name) print(name) end }) "
      .. 'for _, m in ipairs { "nn", "optim", "batches", "progress" } do require("tycho." .. m) end'
    assert.same({ "", 0 }, { files.run(files.tycho .. " -e " .. files.quote(code)) })
  end)
end)
