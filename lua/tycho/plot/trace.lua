-- From a series to points on a grid, with y downwards. What the grid could not tell apart is left
-- out, so that the size of a drawing follows the grid and not the data.
local trace = {}

---@class tycho.Grid
---@field x tycho.Axis
---@field y tycho.Axis
---@field right integer the last column; the first is 0
---@field bottom integer the last row

---Strokes, each a list of x, y, x, y and so on. Of the points that follow each other in one column,
---the first, the extremes and the last remain, so no spike is lost.
---@param one tycho.Series
---@param grid tycho.Grid
---@return number[][]
function trace.strokes(one, grid)
  local xs, ys, across, up, right, bottom =
    one.x, one.y, grid.x.place, grid.y.place, grid.right, grid.bottom
  local crowded = #ys > 4 * right -- then a gap within one column is too thin to see
  local strokes, stroke, broken = {}, {}, true
  local column, least, most, last = -1, 0.0, 0.0, 0.0
  local function add(y)
    local n = #stroke
    if stroke[n - 1] ~= column or stroke[n] ~= y then
      stroke[n + 1], stroke[n + 2] = column, y
    end
  end
  local function end_column()
    if least ~= most then
      add(last == least and most or least)
      add(last == least and least or most)
      add(last)
    end
  end
  for i = 1, #ys do
    local x, y =
      (across(xs and xs[i] or i) * right + 0.5) // 1, ((1 - up(ys[i])) * bottom + 0.5) // 1
    if x ~= x or y ~= y or x * 0 ~= y * 0 then
      broken = true
    elseif x == column and (crowded or not broken) then
      if y < least then least = y end
      if y > most then most = y end
      last, broken = y, false
    else
      end_column()
      if broken then
        stroke = {}
        strokes[#strokes + 1] = stroke
      end
      column, least, most, last, broken = x, y, y, y, false
      add(y)
    end
  end
  end_column()
  return strokes
end

---A list of x, y, x, y and so on, with each place once.
---@param one tycho.Series
---@param grid tycho.Grid
---@return number[]
function trace.dots(one, grid)
  local xs, ys, across, up, right, bottom =
    one.x, one.y, grid.x.place, grid.y.place, grid.right, grid.bottom
  local dots, seen = {}, {}
  for i = 1, #ys do
    local x, y =
      (across(xs and xs[i] or i) * right + 0.5) // 1, ((1 - up(ys[i])) * bottom + 0.5) // 1
    local place = y * (right + 1) + x
    if place * 0 == 0 and not seen[place] then
      seen[place], dots[#dots + 1], dots[#dots + 2] = true, x, y
    end
  end
  return dots
end

---The left, the right and the height of each bar that is not empty, from 0 to 1.
---@param one tycho.Series
---@param grid tycho.Grid
---@return number[][]
function trace.bars(one, grid)
  local bars, edges = {}, one.edges --[[@as number[] ]]
  for bin, count in ipairs(one.y) do
    if count > 0 then
      bars[#bars + 1] =
        { grid.x.place(edges[bin]), grid.x.place(edges[bin + 1]), grid.y.place(count) }
    end
  end
  return bars
end

return trace
