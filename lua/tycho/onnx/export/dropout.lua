-- Leaves dropout out of a model. The ops of `ty.dropout`, and of its gradient, are known by the
-- call that made them.
local core = require "tycho.core"
local elementwise = require "tycho.onnx.export.elementwise"
local faults = require "tycho.onnx.faults"

local dropout = {}

-- The position of the operand that is neither the mask nor the scale.
local HANDS_ON = { mul = 1, where = 2 }

local function is_part(prog, op) return core.onnx_call(prog, op.id) == "dropout" end

---@param prog any a program
---@return table<integer, integer> positions for the id of each op to skip, that of the operand
---that takes the place of its result
function dropout.bypasses(prog)
  local positions, draw, is_optimized = {}, nil, false
  for _, op in ipairs(prog:ops()) do
    if HANDS_ON[op.name] and is_part(prog, op) then positions[op.id] = HANDS_ON[op.name] end
    if op.name == "rand" and is_part(prog, op) then draw = draw or op end
    is_optimized = is_optimized or op.name == "store"
  end
  -- Passes may have folded the scale into a constant.
  if draw and is_optimized then
    local message = "the dropout at %s cannot be left out of an optimized program"
    local hint = "save the program that it was made from, or keep the dropout with dropout = true"
    core.fail("Unimplemented", message:format(faults.location_of(draw)), hint)
  end
  return positions
end

---A writer of `rand`. A loop may still carry the state or the mask of a dropout, which keeps all.
function dropout.rand(g, op, state, ...)
  if not is_part(g.program, op) then return elementwise.rand(g, op, state, ...) end
  return g:add("Expand", { g:constant(1, op.attrs.dtype), g:shape(...) }), state
end

return dropout
