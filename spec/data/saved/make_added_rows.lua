-- Made added_rows.tycho, with Tycho 0.1.0. Its `store` has two operands, and adds to rows.
local ty = require "tycho"

local sums = ty.state(ty.ones { 4, 2 }):named "sums"
local prog = ty.program(function()
  local rows, values = ty.data("rows", { 3 }, "i64"), ty.data("values", { 3, 2 })
  sums:assign(sums:index_add(1, rows, values))
end)
ty.save("added_rows.tycho", prog:optimize())
