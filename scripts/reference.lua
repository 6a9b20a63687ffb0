-- Prints the reference page of the ops.  Usage: build/tycho scripts/reference.lua >docs/ops.md
local core = require "tycho.core"
require "tycho"

io.write [[
# Ops

<!-- Written by scripts/reference.lua from the op table in src/ops. Do not edit. -->

Each op works eagerly and inside `ty.program`. One whose first argument is a tensor is a method too:
`ty.relu(x)` is `x:relu()`. `name?` may be left out, `name = value` shows a default, and what is in
braces goes by name in a table that comes last. [Tensors](tensors.md) has the rules for axes, dtypes
and broadcasting, and the functions that make and read tensors from Lua values.
]]

local function write_row(op)
  local call = (op.module and op.module .. "." or "") .. op.signature
  call = call:gsub("^array%.array_(%w+)%(a,? ?", "a:%1("):gsub("^linalg", "ty.linalg")
  call = call:gsub("^tuple%.tuple_(%w+)%(t,? ?", "t:%1("):gsub("^sparse%.sparse_", "ty.sparse.")
  call = call:gsub("^dist%.", "ty.dist.")
  io.write(("| `%s` | %s |\n"):format(call, (op.doc:gsub("|", "\\|"))))
end

local family
local internal = {}
for _, op in ipairs(core.op_table()) do
  if op.module and op.family ~= family then
    family = op.family
    io.write(("\n## %s\n\n| call | result |\n| --- | --- |\n"):format(family))
  end
  if op.module then
    write_row(op)
  else
    internal[#internal + 1] = op
  end
end

io.write [[

## Only in the IR

These appear in printed programs and in errors. They have no Lua function, and may change.

| op | result |
| --- | --- |
]]
for _, op in ipairs(internal) do
  write_row(op)
end
