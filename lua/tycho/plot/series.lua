-- From tensors and lists to named series of Lua numbers, their bounds, and their histograms.
local check = require "tycho.check"
local core = require "tycho.core"
local text = require "tycho.plot.text"
local tree = require "tycho.tree"

local series = {}

local HUGE, MOST_DEFAULT_BINS, MOST_COLUMNS = math.huge, 50, 10000

---@alias tycho.Bounds { low: number, high: number, whole: boolean? }

---@class tycho.Series
---@field name string?
---@field x number[]? 1, 2, 3 and so on if absent
---@field y number[]
---@field edges number[]? of a histogram's bins, whose counts are `y`
---@field xs tycho.Bounds? of the points that can be drawn
---@field ys tycho.Bounds?

---@param x tycho.Tensor
---@return tycho.Tensor
function series.dense(x) return (x.kind == "dense" and x or x:to_dense()):to("cpu"):to "f64" end

---@param what string
---@param key any
local function refuse_key(what, key)
  local message = ("%s has the key '%s' beside its values"):format(what, key)
  core.fail("InvalidArgument", message, "options go in a table of their own, after the data")
end

---A copy, so that a list which goes on growing does not change the figure.
---@param what string
---@param data any
---@param flatten? boolean whether a tensor may have any shape
---@return number[]
local function numbers(what, data, flatten)
  if core.role(data) then
    check.that(flatten or data.ndim <= 1, what, "a tensor with one axis", data)
    return series.dense(data):reshape({ data:numel() }):totable()
  end
  check.that(type(data) == "table", what, "a tensor or a list of numbers", data)
  local list, count = {}, 0
  for key in next, data do
    if type(key) ~= "number" then refuse_key(what, key) end
    count = count + 1
  end
  for i = 1, count do -- not #data, which may stop at a hole
    local value = data[i]
    if type(value) ~= "number" then
      local single = core.role(value) and value:numel() == 1
      check.that(single, ("%s: element %d"):format(what, i), "a number", value)
      value = series.dense(value):item()
    end
    list[i] = value + 0.0
  end
  return list
end

---@param value any
---@return boolean
local function has_own_x(value) return type(value) == "table" and value.x ~= nil and value.y ~= nil end

---Gives the data of each series, and the names of those that are keyed by one.
---@return any[], string[]
local function split(call, y, flatten)
  local parts, names = {}, {}
  if core.role(y) and y.ndim > 1 and not flatten then
    check.that(y.ndim == 2, call .. ": y", "a tensor with one axis, or a column for each series", y)
    check.that(
      y.shape[2] <= MOST_COLUMNS,
      call .. ": y",
      "of at most " .. MOST_COLUMNS .. " columns",
      y
    )
    for column = 1, y.shape[2] do
      parts[column] = series.dense(y)[{ {}, column }]
    end
    return parts, names
  end
  if type(y) ~= "table" or next(y) == nil or has_own_x(y) then return { y }, names end
  local first = y[1] or select(2, next(y))
  if type(first) ~= "table" and not (core.role(first) and (first:numel() ~= 1 or not y[1])) then
    return { y }, names
  end
  for i, key in ipairs(tree.keys(y)) do
    parts[i], names[i] = y[key], type(key) == "string" and key or nil
  end
  return parts, names
end

---@param call string
---@param x any
---@param y any
---@param labels any
---@param flatten? boolean
---@return tycho.Series[]
function series.read(call, x, y, labels, flatten)
  check.that(y ~= nil, call .. ": the data", "a tensor or a list of numbers", y)
  local parts, names = split(call, y, flatten)
  if labels ~= nil then
    local fits = type(labels) == "table" and #labels == #parts
    check.that(fits, call .. ": labels", ("a list of %d names"):format(#parts), labels)
  end
  local list, shared = {}, x ~= nil and numbers(call .. ": x", x) or nil
  for i, part in ipairs(parts) do
    local name = labels and tostring(labels[i]) or names[i] or #parts > 1 and tostring(i) or nil
    local what = name and ("%s: series '%s'"):format(call, name) or call .. ": the data"
    local one = { name = name and text.clean(name), x = shared }
    if has_own_x(part) then
      for key in next, part do
        if key ~= "x" and key ~= "y" then refuse_key(what, key) end
      end
      one.x, part = numbers(what .. ": x", part.x), part.y
    end
    one.y = numbers(what, part, flatten)
    if one.x and #one.x ~= #one.y then
      check.refuse("%s has %d values of y, but x has %d", what, #one.y, #one.x)
    end
    list[i] = one
  end
  return list
end

---Sets the bounds of each series, and gives the number of points that cannot be drawn.
---@param list tycho.Series[]
---@param logx? boolean
---@param logy? boolean
---@return integer
function series.measure(list, logx, logy)
  local xfloor, yfloor, skipped = logx and 0 or -HUGE, logy and 0 or -HUGE, 0
  for _, one in ipairs(list) do
    local xs, ys, left, right, bottom, top = one.x, one.y, HUGE, -HUGE, HUGE, -HUGE
    for i = 1, #ys do
      local x, y = xs and xs[i] or i, ys[i]
      if x > xfloor and x < HUGE and y > yfloor and y < HUGE then
        if x < left then left = x end
        if x > right then right = x end
        if y < bottom then bottom = y end
        if y > top then top = y end
      else
        skipped = skipped + 1
      end
    end
    if one.edges then -- bars rise from 0, and on a log axis from below a count of 1
      left, right, bottom, top =
        one.edges[1], one.edges[#one.edges], logy and 0.5 or 0, math.max(top, 1)
    end
    one.xs = { low = left, high = right, whole = not (xs or one.edges) }
    one.ys = { low = bottom, high = top, whole = one.edges ~= nil }
  end
  return skipped
end

---The bounds of all series along one axis. `low` is above `high` if nothing can be drawn.
---@param list tycho.Series[]
---@param axis "xs"|"ys"
---@return tycho.Bounds
function series.bounds(list, axis)
  local all = { low = HUGE, high = -HUGE, whole = true }
  for _, one in ipairs(list) do
    local own = one[axis]
    all.low, all.high = math.min(all.low, own.low), math.max(all.high, own.high)
    all.whole = all.whole and own.whole
  end
  return all
end

---Bins of one width, each with its left edge; the last has its right edge too.
---@return tycho.Series
local function count_one(sample, edges)
  local bins, counts, values = #edges - 1, {}, sample.y
  local low, high = edges[1], edges[bins + 1]
  for bin = 1, bins do
    counts[bin] = 0
  end
  local floor, half_span = math.floor, high / 2 - low / 2 -- the whole span may overflow
  for i = 1, #values do
    local value = values[i]
    if value >= low and value <= high then
      local bin = floor((value / 2 - low / 2) / half_span * bins) + 1
      if bin > bins or value < edges[bin] then bin = bin - 1 end
      if bin < bins and value >= edges[bin + 1] then bin = bin + 1 end
      counts[bin] = counts[bin] + 1
    end
  end
  return { name = sample.name, y = counts, edges = edges }
end

---@param samples tycho.Series[]
---@param bins? integer
---@param range? number[]
---@return tycho.Series[] histograms, integer skipped, integer outside the range
function series.count(samples, bins, range)
  local skipped, bounds, longest = series.measure(samples), series.bounds(samples, "ys"), 1
  local low, high = bounds.low, bounds.high
  if range then
    low, high = range[1] + 0.0, range[2] + 0.0
  elseif low > high then
    low, high = 0, 1
  end
  if high / 2 - low / 2 <= 0 then
    local margin = math.max(0.5, math.abs(low) * 1e-9)
    low, high =
      low - margin > -HUGE and low - margin or low, high + margin < HUGE and high + margin or high
  end
  for _, sample in ipairs(samples) do
    longest = math.max(longest, #sample.y)
  end
  bins = bins or math.min(math.ceil(math.sqrt(longest)), MOST_DEFAULT_BINS)
  local edges, histograms = { low, [bins + 1] = high }, {}
  for bin = 1, bins - 1 do
    edges[bin + 1] = (low / 2 + (high / 2 - low / 2) / bins * bin) * 2
  end
  local outside = -skipped
  for i, sample in ipairs(samples) do
    histograms[i] = count_one(sample, edges)
    outside = outside + #sample.y
    for _, count in ipairs(histograms[i].y) do
      outside = outside - count
    end
  end
  return histograms, skipped, outside
end

return series
