-- Recurrent layers. LSTM and GRU differ only in their cell: what one step makes of the state.
local check = require "tycho.check"
local control = require "tycho.control"
local core = require "tycho.core"
local module = require "tycho.nn.module"
local ty = require "tycho"
local weights = require "tycho.nn.weights"

---A step gets the products of the input and of `h` with their weights, as `[batch, gates * width]`,
---and the state, which is a list that starts with `h`. It gives the next state.
---@class tycho.Cell
---@field name string
---@field gates integer
---@field parts string[] the names of the tensors in the state
---@field step fun(input: tycho.Tensor, hidden: tycho.Tensor, state: tycho.Tensor[]): tycho.Tensor[]

---@type tycho.Cell
local LSTM = {
  name = "LSTM",
  gates = 4,
  parts = { "h", "c" },
  step = function(input, hidden, state)
    local admit, forget, candidate, emit = table.unpack(ty.chunk(input + hidden, 4, 2))
    local c = forget:sigmoid() * state[2] + admit:sigmoid() * candidate:tanh()
    return { emit:sigmoid() * c:tanh(), c }
  end,
}

---@type tycho.Cell
local GRU = {
  name = "GRU",
  gates = 3,
  parts = { "h" },
  step = function(input, hidden, state)
    local x_reset, x_keep, x_new = table.unpack(input:chunk(3, 2))
    local h_reset, h_keep, h_new = table.unpack(hidden:chunk(3, 2))
    local candidate = ty.tanh(x_new + ty.sigmoid(x_reset + h_reset) * h_new)
    return { candidate + ty.sigmoid(x_keep + h_keep) * (state[1] - candidate) }
  end,
}

---The end of the names of the weights of one pass. PyTorch counts layers from 0.
---@param layer integer
---@param direction integer
---@return string
local function suffix_of(layer, direction)
  return ("_l%d%s"):format(layer - 1, direction == 2 and "_reverse" or "")
end

---@param self tycho.Module
---@param cell tycho.Cell
---@param inputs integer
---@param width integer
---@param options? { num_layers: integer?, bias: boolean?, bidirectional: boolean?, dtype: string? }
local function init(self, cell, inputs, width, options)
  inputs = check.count(cell.name .. ": the number of inputs", inputs, 1)
  width = check.count(cell.name .. ": the hidden size", width, 1)
  local chosen =
    weights.options(cell.name, options, { num_layers = 1, bias = true, bidirectional = false })
  self.num_layers = check.count(cell.name .. ": num_layers", chosen.num_layers, 1)
  self.directions = chosen.bidirectional and 2 or 1
  local rows = cell.gates * width
  local function draw(shape) return weights.uniform(shape, width, chosen.dtype) end
  for layer = 1, self.num_layers do
    for direction = 1, self.directions do
      local suffix = suffix_of(layer, direction)
      self["weight_ih" .. suffix] = draw { rows, layer == 1 and inputs or self.directions * width }
      self["weight_hh" .. suffix] = draw { rows, width }
      if chosen.bias then
        self["bias_ih" .. suffix], self["bias_hh" .. suffix] = draw { rows }, draw { rows }
      end
    end
  end
end

---Refuses `x` unless it has these sizes and the dtype of the weights. A size that is known only at
---run time is checked then.
---@param self tycho.Module
---@param what string
---@param x any
---@param sizes (integer|tycho.Tensor|string)[] a name stands for any size
local function check_type(self, what, x, sizes)
  local dtype, names = self.weight_hh_l0.dtype, {}
  for axis, size in ipairs(sizes) do
    names[axis] = core.role(size) and "batch" or size
  end
  local wanted = ("%s[%s]"):format(dtype, table.concat(names, ", "))
  local is_dense = core.role(x) and x.kind == "dense"
  check.that(is_dense and x.dtype == dtype and x.ndim == #sizes, what, wanted, x)
  for axis, size in ipairs(sizes) do
    local given = x:size(axis)
    if type(size) == "number" and type(given) == "number" then
      check.that(given == size, what, wanted, x)
    elseif type(size) ~= "string" then
      ty.check(ty.eq(given, size), ("%s must be %s"):format(what, wanted))
    end
  end
end

---The state as a list of tensors `[passes, batch, width]`, which are zeros if none is given.
---@param self tycho.Module
---@param cell tycho.Cell
---@param x tycho.Tensor
---@param given any
---@return tycho.Tensor[]
local function initial_state(self, cell, x, given)
  local sizes = { self.num_layers * self.directions, x:size(1), self.weight_hh_l0:size(2) }
  if given ~= nil and #cell.parts > 1 then
    local is_pair = type(given) == "table" and #given == 2
    check.that(is_pair, cell.name .. ": the state", "a table { h, c }", given)
  elseif given ~= nil then
    given = { given }
  end
  local state = {}
  for i, part in ipairs(cell.parts) do
    if given then
      check_type(self, ("%s: the state %s"):format(cell.name, part), given[i], sizes)
    end
    state[i] = given and given[i]:reshape(sizes)
      or core.beside(ty.zeros({}, x.dtype), x):expand(sizes)
  end
  return state
end

---@param x tycho.Tensor
---@param transposed tycho.Tensor
---@param bias tycho.Tensor?
---@return tycho.Tensor
local function affine(x, transposed, bias)
  local y = ty.matmul(x, transposed)
  return bias and y + bias or y
end

---The arguments of the scan that is one pass over `[time, batch, inputs]`. The input's products
---need no state, so they are taken for all times at once.
---@param self tycho.Module
---@param cell tycho.Cell
---@param suffix string
---@param x tycho.Tensor
---@param first tycho.Tensor[]
---@return any[]
local function scan_for(self, cell, suffix, x, first)
  local products = affine(x, self["weight_ih" .. suffix]:transpose(), self["bias_ih" .. suffix])
  local weight, bias = self["weight_hh" .. suffix]:transpose(), self["bias_hh" .. suffix]
  local function iterate(state, input)
    state = cell.step(input, affine(state[1], weight, bias), state)
    return state, state[1]
  end
  return { iterate, first, products }
end

---@param direction integer
---@param sequence tycho.Tensor
---@return tycho.Tensor
local function in_order(direction, sequence) return direction == 2 and sequence:flip(1) or sequence end

---@param self tycho.Module
---@param cell tycho.Cell
---@param x any
---@param given any
---@return tycho.Tensor outputs, tycho.Tensor|tycho.Tensor[] state
local function forward(self, cell, x, given)
  check_type(self, cell.name .. ": the input", x, { "batch", "time", self.weight_ih_l0:size(2) })
  local initial, lasts = initial_state(self, cell, x, given), {}
  x = x:transpose(1, 2)
  for layer = 1, self.num_layers do
    local scans, outputs = {}, {}
    for direction = 1, self.directions do
      local first = ty.map(function(part) return part[#lasts + direction] end, initial)
      scans[direction] =
        scan_for(self, cell, suffix_of(layer, direction), in_order(direction, x), first)
    end
    for direction, results in ipairs(control.scans(scans)) do
      -- A scan of no iterations cannot tell a batch size that is known only at run time.
      local y = results[2]:reshape { x:size(1), x:size(2), self.weight_hh_l0:size(2) }
      lasts[#lasts + 1], outputs[direction] = results[1], in_order(direction, y)
    end
    x = #outputs > 1 and ty.concat(outputs, 3) or outputs[1]
  end
  local state = ty.map(function(...) return ty.stack { ... } end, table.unpack(lasts))
  return x:transpose(1, 2), #state > 1 and state or state[1]
end

local classes = {}
for _, cell in ipairs { LSTM, GRU } do
  local class = module(cell.name)
  ---@call nn.LSTM(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })
  ---`m(x, state?)` on `[batch, time, inputs]` gives the outputs and the last state, `{ h, c }`.
  ---@example
  ---nn.LSTM(3, 4)(ty.randn { 1, 5, 3 })
  ---@call nn.GRU(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })
  ---`m(x, h?)` on `[batch, time, inputs]` gives the outputs and the last state.
  ---@example
  ---nn.GRU(3, 4)(ty.randn { 1, 5, 3 })
  ---@param inputs integer
  ---@param width integer
  ---@param options? { num_layers: integer?, bias: boolean?, bidirectional: boolean?,
  ---  dtype: tycho.Dtype? }
  function class:init(inputs, width, options) init(self, cell, inputs, width, options) end
  function class:forward(x, state) return forward(self, cell, x, state) end
  classes[cell.name] = class
end

return classes
