-- A measurement in Chrome's JSON trace format, which Perfetto opens: a complete event ("X") for
-- each span, all on one track since they nest, and a counter ("C") for tensor memory.
local core = require "tycho.core"

local trace = {}

local HEAD = [[
{"displayTimeUnit":"ns","otherData":{"dropped":%d},"traceEvents":[
{"ph":"M","pid":1,"tid":1,"name":"process_name","args":{"name":"tycho"}},
{"ph":"M","pid":1,"tid":1,"name":"thread_name","args":{"name":"script"}}]]
local SPAN = ',\n{"ph":"X","pid":1,"tid":1,"ts":%s,"dur":%s,"name":%s,"cat":"%s",'
  .. '"args":{%s"ops":%d,"flops":%.0f,"bytes":%.0f}}'
local COUNTER = ',\n{"ph":"C","pid":1,"tid":1,"ts":%s,"name":"tensors","args":{"bytes":%d}}'

local function escape(byte) return ("\\u%04x"):format(byte:byte()) end

---JSON is UTF-8, so a text that is not is read as Latin-1.
---@param text string
---@return string
local function quote(text)
  local special = utf8.len(text) and '[\0-\31"\\]' or '[\0-\31"\\\128-\255]'
  return '"' .. text:gsub(special, escape) .. '"'
end

-- From integers, so that no rounding lets a span outlast the one around it.
local function microseconds(nanoseconds)
  return ("%d.%03d"):format(nanoseconds // 1000, nanoseconds % 1000)
end

local function describe(tally)
  local fields, source = "", core.redact_source(tally.source or "")
  local shown = {
    file = tally.file and core.redact_path(tally.file),
    line = tally.line,
    source = source ~= "" and source or nil,
    layer = tally.layer,
    phase = tally.phase,
  }
  for _, name in ipairs { "file", "line", "source", "layer", "phase" } do
    local value = shown[name]
    if type(value) == "string" then value = quote(value) end
    if value then fields = ('%s"%s":%s,'):format(fields, name, value) end
  end
  local name = tally.op
  if tally.phase == "backward" then name = name .. " (backward)" end
  if tally.line then name = ("%s %s:%d"):format(name, shown.file:match "[^/]*$", tally.line) end
  return { fields = fields, name = quote(name), group_name = quote("fused " .. name) }
end

local function write(file, measurement, measured)
  local texts, last_live = {}, nil
  local written, problem = file:write(HEAD:format(measured.dropped))
  for i = 1, measured.events do
    local at, start, duration, flops, bytes, live, ops = measurement:event(i)
    if at and written then
      local tally = measured.tallies[at]
      texts[at] = texts[at] or describe(tally)
      local text, from, length = texts[at], microseconds(start), microseconds(duration)
      local name = ops > 1 and text.group_name or text.name
      written, problem = file:write(
        SPAN:format(from, length, name, tally.activity, text.fields, ops, flops, bytes)
          .. (live == last_live and "" or COUNTER:format(microseconds(start + duration), live))
      )
      last_live = live
    end
  end
  if not written then return nil, problem end
  return file:write "\n]}\n"
end

---@param path string
---@param measurement any which has stopped
---@param measured table what it gave then
---@return string? problem
function trace.save(path, measurement, measured)
  local file <close>, refusal = core.open_writer(path, "profile")
  if not file then return "cannot write the trace " .. refusal end
  local written, problem = write(file, measurement, measured)
  if written then
    written, problem = file:close()
  end
  return not written and ("cannot write the trace %s: %s"):format(path, problem) or nil
end

return trace
