-- A profile as tables for people.
local core = require "tycho.core"

local report = {}

local USUAL_ROWS, LONGEST_SOURCE = 20, 70

local ACTIVITIES = {
  { "compiled", "compiled ops" },
  { "eager", "eager ops" },
  { "compiling", "compiling" },
  { "executor", "executor" },
  { "lua", "Lua" },
  { "profiler", "profiler" },
}

---About three digits, with a point in every locale.
---@param number number
---@return string
local function figure(number)
  local format = number >= 99.95 and "%.0f" or number >= 9.995 and "%.1f" or "%.2f"
  return (format:format(number):gsub("%D+", "."))
end

local function seconds(time)
  if time >= 1 then return figure(time) .. " s" end
  return time >= 1e-3 and figure(time * 1e3) .. " ms" or figure(time * 1e6) .. " us"
end

local function bytes(count)
  if count < 1024 then return ("%d B"):format(count) end
  local unit, units = 1, { "KiB", "MiB", "GiB", "TiB", "PiB" }
  while count >= 1024 ^ (unit + 1) and units[unit + 1] do
    unit = unit + 1
  end
  return figure(count / 1024 ^ unit) .. " " .. units[unit]
end

local function percent(part, whole)
  return ("%d%%"):format(math.floor((whole > 0 and part / whole * 100 or 0) + 0.5))
end

---Names and lines come from files, and must not steer the terminal.
---@param text string
---@return string
local function printable(text)
  if not utf8.len(text) then text = text:gsub("[\128-\255]", "?") end
  return core.printable((text:gsub("\t", " ")))
end

local function place(row)
  return row.file and row.file .. (row.line and ":" .. row.line or "") or "(no line)"
end

local function source(row)
  local text = printable(row.source or ""):gsub("^ +", "")
  if utf8.len(text) <= LONGEST_SOURCE then return text end
  return text:sub(1, utf8.offset(text, LONGEST_SOURCE - 2) - 1) .. "..."
end

---The first `numbers` columns go to the right.
---@param rows string[][]
---@param numbers integer
---@return string
local function align(rows, numbers)
  local widths, lines = {}, {}
  for _, cells in ipairs(rows) do
    for i, cell in ipairs(cells) do
      cells[i] = printable(cell)
      widths[i] = math.max(widths[i] or 0, utf8.len(cells[i]) or 0)
    end
  end
  for at, cells in ipairs(rows) do
    for i, cell in ipairs(cells) do
      local gap = (" "):rep(widths[i] - utf8.len(cell))
      cells[i] = i <= numbers and gap .. cell or cell .. gap
    end
    lines[at] = table.concat(cells, "  "):match "^.*[^ ]"
  end
  return table.concat(lines, "\n")
end

local function append(cells, ...) table.move({ ... }, 1, select("#", ...), #cells + 1, cells) end

---@param cost tycho.Cost
local function cost_cells(cost)
  if cost.calls == 0 then return "-", "-", "-" end
  return seconds(cost.time), cost.flops > 0 and figure(cost.gflops) or "-", bytes(cost.bytes)
end

local function omitted(list, most)
  local time = 0
  for i = most + 1, #list do
    time = time + list[i].time
  end
  return #list > most and ("\n... and %d more, with %s"):format(#list - most, seconds(time)) or ""
end

---@param profile tycho.Profile
---@param title string
---@param label fun(row: tycho.ProfileRow): string, string?
---@param most integer
---@return string
local function costs(profile, title, label, most)
  local list, has_backward = profile[title .. "s"], profile.backward.calls > 0
  local rows = { { "share", "forward", "GFLOP/s", "memory" } }
  if has_backward then append(rows[1], "backward", "GFLOP/s", "memory") end
  append(rows[1], title)
  for i = 1, math.min(#list, most) do
    local row = list[i]
    local share = percent(row.time, profile.forward.time + profile.backward.time)
    rows[i + 1] = { share, cost_cells(row.forward) }
    if has_backward then append(rows[i + 1], cost_cells(row.backward)) end
    append(rows[i + 1], label(row))
  end
  return align(rows, #rows[1] - 1) .. omitted(list, most)
end

local function compiles(list, most)
  local rows = { { "compiles", "time", "line" } }
  for i = 1, math.min(#list, most) do
    local row = list[i]
    rows[i + 1] = { tostring(row.calls), seconds(row.time), place(row), source(row) }
  end
  return align(rows, 2) .. omitted(list, most)
end

local function fallbacks(list, most)
  local rows = { { "fallbacks", "time", "op", "line" } }
  for i = 1, math.min(#list, most) do
    local row = list[i]
    rows[i + 1] = { tostring(row.calls), seconds(row.time), row.op, place(row), source(row) }
  end
  return align(rows, 2) .. omitted(list, most)
end

local function overview(profile)
  local rows = {}
  for _, activity in ipairs(ACTIVITIES) do
    local time = profile.times[activity[1]]
    if time > 0 then
      rows[#rows + 1] = { percent(time, profile.time), seconds(time), activity[2] }
    end
  end
  local title = "%s in all, with at most %s of tensors\n"
  return title:format(seconds(profile.time), bytes(profile.peak)) .. align(rows, 2)
end

---@param profile tycho.Profile
---@param most? integer rows in each table
---@return string
function report.write(profile, most)
  most = most or USUAL_ROWS
  local parts = { overview(profile) }
  local function add(title, label) parts[#parts + 1] = costs(profile, title, label, most) end
  if profile.lines[1] then add("line", function(row) return place(row), source(row) end) end
  if profile.layers[2] or profile.layers[1] and profile.layers[1].layer then
    add("layer", function(row) return row.layer or "(no layer)" end)
  end
  if profile.ops[1] then add("op", function(row) return row.op end) end
  if profile.compiles[1] then parts[#parts + 1] = compiles(profile.compiles, most) end
  if profile.fallbacks[1] then parts[#parts + 1] = fallbacks(profile.fallbacks, most) end
  return table.concat(parts, "\n\n")
end

return report
