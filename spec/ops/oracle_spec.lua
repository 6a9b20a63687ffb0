-- Values, gradients and second gradients against those that PyTorch computed.
local cases = require "spec.data.oracle"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"

-- The cases that need something Tycho lacks, with what the error says of it.
local LACKING = {
  ["a bool mask picks rows"] = "a mask cannot be an index",
  ["put a row"] = "'put'",
  ["put a Lua number in a block"] = "'put'",
  ["scatter"] = "'scatter'",
  ["nonzero"] = "'nonzero'",
  ["split by sizes"] = "'split'",
  ["chunk"] = "'chunk'",
  ["pad a vector with zeros"] = "'pad'",
  ["flip, then tile"] = "'tile'",
  ["tril and triu"] = "'tril'",
  ["norm and logsumexp"] = "'norm'",
  ["cumsum"] = "'cumsum'",
  ["sort gives the values first"] = "'sort'",
  ["argsort, ascending and descending"] = "'argsort'",
  ["the values of topk"] = "'topk'",
  ["the indices of topk"] = "'topk'",
  ["einsum"] = "'einsum'",
  ["solve"] = "'linalg'",
  ["inv times det"] = "'linalg'",
  ["cholesky gives the lower factor"] = "'linalg'",
  ["the squares of R from qr"] = "'linalg'",
  ["the eigenvalues of eigh ascend"] = "'linalg'",
  ["the singular values of svd descend"] = "'linalg'",
  ["rms_norm"] = "'rms_norm'",
  ["conv1d"] = "'conv1d'",
  ["conv2d"] = "'conv2d'",
  ["conv2d with a stride and a padding for each axis"] = "'conv2d'",
  ["conv2d with dilation, groups and no bias"] = "'conv2d'",
  ["conv_transpose2d"] = "'conv_transpose2d'",
  ["pooling strides by its size"] = "'max_pool2d'",
  ["max_pool2d with a stride and a padding"] = "'max_pool2d'",
  ["causal attention"] = "'attention'",
  ["attention with a scale and a mask that is true where it attends"] = "'attention'",
  ["mse_loss, l1_loss and huber_loss"] = "'mse_loss'",
  ["bce_with_logits"] = "'bce_with_logits'",
  ["three turns of while_loop"] = "'while_loop'",
  ["cond"] = "'cond'",
  ["scan gives the carry, then the outputs of the first axis stacked"] = "'scan'",
  ["gradients inside value_and_grad"] = "'value_and_grad'",
}

local TOLERANCE = { f64 = { 1e-9, 1e-8, 1e-8 }, f32 = { 1e-5, 1e-4, 2e-3 } } -- by order

local function function_of(case)
  return assert(load("return " .. case.fn, "=" .. case.name, "t", { ty = ty, nn = ty.nn }))()
end

local function tensor_of(given, float)
  local dtype = given.dtype == "f64" and float or given.dtype
  return ty.tensor(given.values, dtype):reshape(given.shape)
end

local function inputs_of(case, float)
  local inputs = {}
  for i, input in ipairs(case.inputs) do
    inputs[i] = tensor_of(input, float)
  end
  return table.unpack(inputs)
end

local function expect(wanted, got, float, order, label)
  local tensor = tensor_of(wanted, float)
  local tolerance = TOLERANCE[tensor.dtype]
  values.expect(tensor, got, tolerance and tolerance[order + 1], label)
end

local function gradients_of(case)
  return function(...)
    local inputs, wrt, squares = { ... }, {}, 0
    for i in pairs(case.grads) do
      wrt[tostring(i)] = inputs[i]
    end
    local first = ty.gradients(function_of(case)(...):sin():sum(), wrt)
    for i = 1, #inputs do
      if case.grads[i] then squares = squares + (first[tostring(i)] ^ 2):sum() end
    end
    return first, case.grads2 and ty.gradients(squares, wrt, { allow_unused = true })
  end
end

local function check(case, float, isa)
  for _, way in ipairs(ways.all) do
    local label = ("%s, %s, %s"):format(float, isa, way.name)
    expect(case.output, way.run(function_of(case), inputs_of(case, float)), float, 0, label)
    if case.grads and way.run ~= ways.eager then
      local found = { way.run(gradients_of(case), inputs_of(case, float)) }
      for order, wanted in ipairs { case.grads, case.grads2 } do
        for i, gradient in pairs(wanted) do
          local place = ("%s, order %d by input %d"):format(label, order, i)
          expect(gradient, found[order][tostring(i)], float, order, place)
        end
      end
    end
  end
end

describe("Tycho agrees with PyTorch:", function()
  for _, case in ipairs(cases) do
    if not LACKING[case.name] then
      it(case.name, function()
        ways.on_each_isa(function(isa)
          check(case, "f64", isa)
          check(case, "f32", isa)
        end)
      end)
    end
  end
end)

describe("the list of cases that cannot run", function()
  it("holds only cases that fail for the reason it gives", function()
    local by_name = {}
    for _, case in ipairs(cases) do
      by_name[case.name] = case
    end
    for name, reason in pairs(LACKING) do
      local case = assert(by_name[name], name)
      local ran, err = pcall(function_of(case), inputs_of(case, "f64"))
      assert.is_false(ran, name .. " runs now: take it off the list")
      assert.matches(reason, tostring(err), 1, true)
    end
  end)
end)
