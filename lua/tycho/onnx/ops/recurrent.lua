-- ONNX's recurrent layers, each direction as a scan.
local Node = require "tycho.onnx.node"
local control = require "tycho.control"
local elementwise = require "tycho.onnx.ops.elementwise"
local faults = require "tycho.onnx.faults"
local shared = require "tycho.onnx.shared"
local sizes = require "tycho.onnx.sizes"
local ty = require "tycho"

---@type tycho.onnx.Rules
local rules = {}

-- How many parameters each activation takes: first an alpha, then a beta.
-- stylua: ignore
local PARAMETERS = {
  Relu = 0, Tanh = 0, Sigmoid = 0, Softsign = 0, Softplus = 0, LeakyRelu = 1, ThresholdedRelu = 1,
  Elu = 1, HardSigmoid = 2, Affine = 2, ScaledTanh = 2,
}

local function activation(name, alpha, beta, clip)
  local attributes = { alpha = alpha and { f = alpha }, beta = beta and { f = beta } }
  return function(x)
    if clip then x = x:clamp(-clip, clip) end
    if name == "Affine" then return x * (alpha or 1) + (beta or 0) end
    if name == "ScaledTanh" then return (x * (beta or 1)):tanh() * (alpha or 1) end
    local rule = shared.rules[name] or elementwise[name]
    return rule(setmetatable({ inputs = { x }, attributes = attributes }, Node))
  end
end

-- For all directions, one after the other.
local function activations(n, defaults, directions)
  local names = n:attribute(
    "activations",
    "strings",
    directions == 2 and sizes.join(defaults, defaults) or defaults
  )
  sizes.demand(#names >= #defaults * directions, "there are too few activations")
  local alphas = sizes.join(n:attribute("activation_alpha", "floats", {}))
  local betas = sizes.join(n:attribute("activation_beta", "floats", {}))
  return sizes.times(#defaults * directions, function(i)
    local count = PARAMETERS[names[i]] or faults.invalid("there is no activation '%s'", names[i])
    local alpha, beta = count > 0 and table.remove(alphas, 1), count > 1 and table.remove(betas, 1)
    return activation(names[i], alpha, beta, n:float("clip", false))
  end)
end

local function gate(x, i, size) return sizes.cut(x, x.ndim, (i - 1) * size, i * size) end

-- A cell takes the product of the input with its weight, the state, and the `layer` of its
-- direction: `size`, the recurrent `weight` and `bias`, `peepholes`, and the activations as a list.
local function plain_cell(_, projected, state, layer)
  return { layer[1](projected + state[1]:matmul(layer.weight) + layer.bias) }
end

local function gru_cell(n, projected, state, layer)
  local h, size = state[1], layer.size
  local function recur(x, first, last)
    local function part(y) return sizes.cut(y, y.ndim, (first - 1) * size, last * size) end
    return x:matmul(part(layer.weight)) + part(layer.bias)
  end
  local resets_last = n:flag "linear_before_reset"
  local sums = recur(h, 1, resets_last and 3 or 2)
  local update = layer[1](gate(projected, 1, size) + gate(sums, 1, size))
  local reset = layer[1](gate(projected, 2, size) + gate(sums, 2, size))
  local recalled = resets_last and reset * gate(sums, 3, size) or recur(reset * h, 3, 3)
  return { (1 - update) * layer[2](gate(projected, 3, size) + recalled) + update * h }
end

local function lstm_cell(n, projected, state, layer)
  local sums, size = projected + state[1]:matmul(layer.weight) + layer.bias, layer.size
  local function opening(i, c)
    local sum = gate(sums, i, size)
    return layer[1](layer.peepholes and sum + gate(layer.peepholes, i, size) * c or sum)
  end
  local input = opening(1, state[2])
  local forget = n:flag "input_forget" and 1 - input or opening(3, state[2])
  local c = forget * state[2] + input * layer[2](gate(sums, 4, size))
  return { opening(2, c) * layer[3](c), c }
end

---The arguments of one direction's scan. Steps past the length of a sequence keep its state, and
---give zeros.
---@return any[]
local function scan_for(n, cell, projected, state, layer, is_reversed)
  local xs = { projected }
  if n.inputs[5] then
    xs[2] = sizes.along(sizes.iota(projected:size(1)), 1, 3):lt(n:tensor(5):unsqueeze(2))
  end
  if is_reversed then xs = ty.map(function(x) return x:flip(1) end, xs) end
  local function step(old, x)
    local new = cell(n, x[1], old, layer)
    if not x[2] then return new, new[1] end
    return ty.map(function(a, b) return ty.where(x[2], a, b) end, new, old),
      ty.where(x[2], new[1], 0)
  end
  return { step, state, xs }
end

local function recurrent(cell, gates, states, defaults)
  return function(n)
    local x, weights, recurrences = n:ranked(1, 3, 3), n:ranked(2, 3, 3), n:ranked(3, 3, 3)
    local direction = n:choice("direction", "forward", "reverse", "bidirectional")
    local count, size = direction == "bidirectional" and 2 or 1, recurrences:size(3)
    local function time_first(y) return n:flag "layout" and y:transpose(1, 2) or y end
    x = time_first(x)
    local biases = n:optional(4) or ty.zeros({ count, 2 * gates * size }, x.dtype)
    local functions, scans, outputs, lasts = activations(n, defaults, count), {}, {}, { {}, {} }
    local function is_reversed(d) return d == 2 or direction == "reverse" end
    for d = 1, count do
      local layer =
        table.move(functions, (d - 1) * #defaults + 1, d * #defaults, 1, { size = size })
      layer.weight, layer.bias = recurrences[d]:transpose(), gate(biases[d], 2, gates * size)
      layer.peepholes = n.inputs[8] and n:tensor(8)[d]
      local state = sizes.times(
        states,
        function(i)
          return n.inputs[5 + i] and time_first(n:tensor(5 + i))[d]
            or ty.zeros({ x:size(2), size }, x.dtype)
        end
      )
      local projected = x:matmul(weights[d]:transpose()) + gate(biases[d], 1, gates * size)
      scans[d] = scan_for(n, cell, projected, state, layer, is_reversed(d))
    end
    for d, results in ipairs(control.scans(scans)) do
      lasts[1][d], lasts[2][d] = table.unpack(results[1])
      outputs[d] = is_reversed(d) and results[2]:flip(1) or results[2]
    end
    local y = sizes.move(ty.stack(outputs, 2), 3, n:flag "layout" and 1 or 3)
    return y, time_first(ty.stack(lasts[1])), states == 2 and time_first(ty.stack(lasts[2]))
  end
end

rules.RNN = recurrent(plain_cell, 1, 1, { "Tanh" })
rules.GRU = recurrent(gru_cell, 3, 1, { "Sigmoid", "Tanh" })
rules.LSTM = recurrent(lstm_cell, 4, 2, { "Sigmoid", "Tanh", "Tanh" })

return rules
