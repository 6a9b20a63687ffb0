-- A program as its IR, beside the lines of script that built it.
local core = require "tycho.core"

local INDENT = "  "
local GAP = "  │ "

---@param op any
---@return string
local function origin_of(op)
  local place = (op.file or "?") .. (op.line and ":" .. op.line or "")
  if op.layer then place = place .. " in " .. op.layer end
  if op.phase == "backward" then place = place .. " (backward)" end
  return core.printable(place .. (op.source and "  " .. op.source:match "^%s*(.-)%s*$" or ""))
end

---Rows of `code`, each with its `origin` where that differs from the one before.
---@param prog any
---@return { code: string, origin: string? }[]
local function rows_of(prog)
  local rows, listed, last = {}, {}, nil
  local function add(op, indent)
    listed[op.id] = true
    local origin = op.name ~= "yield" and op.name ~= "fused" and origin_of(op) or last
    local row, blocks =
      { code = indent .. tostring(op), origin = origin ~= last and origin }, op.blocks
    rows[#rows + 1], last = row, origin
    if #blocks > 0 then row.code = row.code .. " {" end
    for i, block in ipairs(blocks) do
      for _, inner in ipairs(block) do
        add(inner, indent .. INDENT)
      end
      rows[#rows + 1] = { code = indent .. (i < #blocks and "} {" or "}") }
    end
  end
  for _, op in ipairs(prog:ops()) do
    if not listed[op.id] then add(op, "") end
  end
  return rows
end

local function width_of(text) return utf8.len(text) or #text end

---Where two columns do not fit, each line of script goes above its ops.
---@param prog any
---@param style tycho.Style
---@return string
return function(prog, style)
  local rows, left, right = rows_of(prog), 0, 0
  for _, row in ipairs(rows) do
    left, right = math.max(left, width_of(row.code)), math.max(right, width_of(row.origin or ""))
  end
  local fits, lines = left + width_of(GAP) + right <= (style.width or math.huge), {}
  for i, row in ipairs(rows) do
    local origin = row.origin and style.paint("source", row.origin)
    if fits then
      local padding = (" "):rep(left - width_of(row.code))
      lines[i] = row.code .. padding .. (origin and GAP .. origin or GAP:sub(1, -2))
    else
      lines[i] = (origin and origin .. "\n" or "") .. INDENT .. row.code
    end
  end
  return table.concat(lines, "\n")
end
