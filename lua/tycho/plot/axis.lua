-- An axis: its ends, its round ticks, and where a value lies along it.
local text = require "tycho.plot.text"

local axis = {}

local LARGEST, SLACK = 1.7976931348623157e308, 1e-9

---@alias tycho.Tick { value: number, label: string }

---@class tycho.Axis
---@field ticks tycho.Tick[]
---@field place fun(value: number): number from 0 to 1; NaN or infinite if it cannot be drawn

---The round step, 1, 2 or 5 times a power of ten, that is next above `least`.
---@param least number
---@return number
local function round_step(least)
  local power = 10.0 ^ math.floor(math.log(least, 10))
  for _, factor in ipairs { 1, 2, 5 } do
    if factor * power >= least * (1 - SLACK) then return factor * power end
  end
  return 10 * power
end

---@return number
local function exponent(value) return math.floor(math.log(value, 10) + SLACK) end

---@return tycho.Tick[]
local function multiples(low, high, step)
  local size, ticks = exponent(math.max(math.abs(low), math.abs(high), step)), {}
  local format = ("%%.%df"):format(math.max(-exponent(step), 0))
  if size >= 6 or size < -4 then format = ("%%.%de"):format(size - exponent(step)) end
  for i = math.ceil(low / step - SLACK), math.floor(high / step + SLACK) do
    local label = i == 0 and format:find "e" and "0" or text.number(format, i * step)
    ticks[#ticks + 1] = { value = i * step, label = label }
  end
  return ticks
end

---@return tycho.Tick[] ticks at least two
---@return number step
local function linear_ticks(low, high, count, whole)
  local step = round_step(high / count - low / count)
  if whole then step = math.max(step, 1) end
  local ticks = multiples(low, high, step)
  if #ticks >= 2 or whole and step == 1 then return ticks, step end
  return linear_ticks(low, high, count + 1, whole)
end

---Powers of ten; with 2 and 5 between them if they are few; within one decade, even steps.
---@return tycho.Tick[]
local function log_ticks(low, high, count)
  local first, last = math.log(low, 10), math.log(high, 10)
  if last - first < 1 then return (linear_ticks(low, high, count)) end
  local stride, ticks = math.ceil((last - first) / (count + 1)), {}
  local factors = (last - first) * 3 <= math.max(count + 2, 6) and { 1, 2, 5 } or { 1 }
  for power = math.floor(first) // stride * stride, math.ceil(last), stride do
    for _, factor in ipairs(factors) do
      local value = factor * 10.0 ^ power
      if value >= low * (1 - SLACK) and value / (1 + SLACK) <= high then
        local label = math.abs(power) > 4 and factor .. "e" .. power or text.number("%g", value)
        ticks[#ticks + 1] = { value = value, label = label }
      end
    end
  end
  return ticks
end

---Ends that are far enough apart to divide by.
---@return number low, number high
local function ends_of(bounds, log)
  local low, high = bounds.low + 0.0, bounds.high + 0.0
  if low > high then return log and 1 or 0, log and 10 or 1 end
  local size = math.max(math.abs(low), math.abs(high))
  if high - low > math.max(size * 1e-12, 1e-300) then return low, high end
  if log then
    return math.min(low, math.max(low / 2, 1e-300)), math.min(math.max(high * 2, 1e-299), LARGEST)
  end
  local margin = (size < 1e-290 or bounds.whole) and 1 or size / 10
  return math.max(low - margin, -LARGEST), math.min(high + margin, LARGEST)
end

---@param bounds tycho.Bounds
---@param log boolean?
---@param count integer about how many steps between ticks there is room for
---@param widen? boolean whether to go on to the next tick at each end
---@return tycho.Axis
function axis.new(bounds, log, count, widen)
  local low, high = ends_of(bounds, log)
  count = math.max(count, 2)
  if log then
    local ln, start = math.log, math.log(low)
    local span = ln(high) - start
    local function place(value) return (ln(value) - start) / span end
    return { ticks = log_ticks(low, high, count), place = place }
  end
  local ticks, step = linear_ticks(low, high, count, bounds.whole)
  if widen and math.max(-low, high) < LARGEST / 4 then
    low, high = math.floor(low / step + SLACK) * step, math.ceil(high / step - SLACK) * step
    ticks = multiples(low, high, step)
  end
  local start, span = low / 2, high / 2 - low / 2 -- halves, whose difference cannot overflow
  return { ticks = ticks, place = function(value) return (value / 2 - start) / span end }
end

return axis
