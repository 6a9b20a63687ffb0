-- Draws a figure with characters. A Braille character is a grid of 2 by 4 dots.
local axis = require "tycho.plot.axis"
local image = require "tycho.plot.image"
local series = require "tycho.plot.series"
local text = require "tycho.plot.text"
local trace = require "tycho.plot.trace"

local terminal = {}

local BRAILLE, DOT_BITS = 0x2800, { [0] = 0x01, 0x08, 0x02, 0x10, 0x04, 0x20, 0x40, 0x80 }
local EIGHTHS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local SHADES = { " ", "░", "▒", "▓", "█" }
local COLOURS, MARKS = { 34, 33, 32, 31, 35, 36 }, { "*", "o", "+", "x", "#", "@", "%", "=" }
local RESET = "\27[0m"

---@class tycho.Canvas
---@field columns integer
---@field rows integer
---@field cells table<number, integer|string> the bits of dots, or a character; from 0, row by row
---@field owners table<number, integer> which series drew there last
---@field colour boolean
---@field marked boolean whether characters tell the series apart, for want of colour

---@return any
local function cycle(list, i) return list[(i - 1) % #list + 1] end

---@param canvas tycho.Canvas
local function paint(canvas, owner, glyph)
  return canvas.colour and ("\27[%dm%s%s"):format(cycle(COLOURS, owner), glyph, RESET) or glyph
end

---@param canvas tycho.Canvas
local function dot(canvas, owner, x, y)
  local cell = y // 4 * canvas.columns + x // 2
  local bits = canvas.owners[cell] == owner and canvas.cells[cell] or 0
  canvas.cells[cell], canvas.owners[cell] = bits | DOT_BITS[y % 4 * 2 + x % 2], owner
end

---@param canvas tycho.Canvas
---@param stroke number[]
---@param drawn table<number, true> the segments that are there already
local function draw_stroke(canvas, owner, stroke, drawn)
  local x0, y0, span = stroke[1], stroke[2], 4 * math.max(canvas.columns, canvas.rows)
  dot(canvas, owner, x0, y0)
  for i = 3, #stroke, 2 do
    local x1, y1 = stroke[i], stroke[i + 1]
    local segment = ((x0 * span + y0) * span + x1) * span + y1
    local steps = drawn[segment] and 0 or math.max(math.abs(x1 - x0), math.abs(y1 - y0))
    for step = 1, steps do
      local share = step / steps
      dot(canvas, owner, (x0 + (x1 - x0) * share + 0.5) // 1, (y0 + (y1 - y0) * share + 0.5) // 1)
    end
    x0, y0, drawn[segment] = x1, y1, true
  end
end

---A lone histogram is solid. Several show their tops only, so that none hides another.
---@param canvas tycho.Canvas
---@param bars number[][]
local function draw_bars(canvas, owner, bars, solid)
  local heights = {}
  for _, bar in ipairs(bars) do
    local first = math.min(math.floor(bar[1] * canvas.columns + 0.5), canvas.columns - 1)
    for column = first, math.max(math.floor(bar[2] * canvas.columns + 0.5) - 1, first) do
      heights[column] = math.max(heights[column] or 0, bar[3])
    end
  end
  for column, height in pairs(heights) do
    local eighths = math.max(math.floor(height * canvas.rows * 8 + 0.5), 1)
    local top = (eighths - 1) // 8
    for level = solid and 0 or top, top do
      local cell = (canvas.rows - 1 - level) * canvas.columns + column
      canvas.cells[cell] = solid and EIGHTHS[math.min(eighths - level * 8, 8)] or "━"
      canvas.owners[cell] = owner
    end
  end
end

---@param canvas tycho.Canvas
---@param figure tycho.Figure
---@param grid tycho.Grid
local function draw_series(canvas, figure, grid)
  for owner, one in ipairs(figure.series) do
    if figure.kind == "histogram" then
      draw_bars(canvas, owner, trace.bars(one, grid), #figure.series == 1)
    elseif figure.kind == "scatter" then
      local dots = trace.dots(one, grid)
      for i = 1, #dots, 2 do
        dot(canvas, owner, dots[i], dots[i + 1])
      end
    else
      local drawn = {}
      for _, stroke in ipairs(trace.strokes(one, grid)) do
        draw_stroke(canvas, owner, stroke, drawn)
      end
    end
  end
end

---@param canvas tycho.Canvas
---@return string
local function row_of(canvas, row)
  local glyphs = {}
  for column = 1, canvas.columns do
    local cell = row * canvas.columns + column - 1
    local glyph, owner = canvas.cells[cell], canvas.owners[cell]
    if type(glyph) == "number" then glyph = utf8.char(BRAILLE + glyph) end
    glyphs[column] = owner and paint(canvas, owner, canvas.marked and cycle(MARKS, owner) or glyph)
      or " "
  end
  return table.concat(glyphs)
end

---@param grid tycho.Grid
---@return string rule, string labels
local function x_axis(grid, margin, columns)
  local rule, labels = {}, ""
  for column = 1, columns do
    rule[column] = "─"
  end
  for _, tick in ipairs(grid.x.ticks) do
    local column = math.floor(grid.x.place(tick.value) * grid.right + 0.5) // 2 + 1
    local start = math.min(margin + column - #tick.label // 2, margin + 1 + columns - #tick.label)
    if labels == "" or start > #labels then
      rule[column], labels = "┬", labels .. (" "):rep(start - #labels) .. tick.label
    end
  end
  return (" "):rep(margin) .. "└" .. table.concat(rule), labels
end

---@param canvas tycho.Canvas
---@param figure tycho.Figure
---@param lines string[]
local function add_legend(lines, canvas, figure, margin)
  local room = 0
  for owner, one in ipairs(figure.series) do
    if one.name then
      local name = text.cut(one.name, canvas.columns - 2)
      if text.width(name) + 2 > room then
        lines[#lines + 1], room = (" "):rep(margin + 1), canvas.columns
      end
      local key = paint(canvas, owner, canvas.marked and cycle(MARKS, owner) or "━")
      lines[#lines], room =
        ("%s%s %s   "):format(lines[#lines], key, name), room - text.width(name) - 5
    end
  end
end

---@return string
local function centred(label, margin, columns)
  label = text.cut(label, columns)
  return (" "):rep(margin + (columns - text.width(label)) // 2) .. label
end

---@param figure tycho.Figure
---@return string[] # lines, of which the blank ones are dropped
local function chart(figure, width, rows, colour)
  local y = axis.new(series.bounds(figure.series, "ys"), figure.logy, rows // 3, true)
  local labels, margin = {}, 1
  for _, tick in ipairs(y.ticks) do
    local row = math.floor((1 - y.place(tick.value)) * (rows * 4 - 1) + 0.5) // 4
    labels[row], margin = labels[row] or tick.label, math.max(margin, #tick.label + 1)
  end
  local columns = math.max(width - margin - 1, 4)
  local x = axis.new(
    series.bounds(figure.series, "xs"),
    figure.logx,
    columns // 9,
    figure.kind == "scatter"
  )
  local grid = { x = x, y = y, right = columns * 2 - 1, bottom = rows * 4 - 1 }
  local canvas = { columns = columns, rows = rows, cells = {}, owners = {}, colour = colour }
  canvas.marked = #figure.series > (colour and #COLOURS or 1)
  draw_series(canvas, figure, grid)

  local lines = { centred(figure.title, margin + 1, columns), text.cut(figure.ylabel, width) }
  for row = 0, rows - 1 do
    local edge = labels[row] and labels[row] .. " ┤" or "│"
    lines[#lines + 1] = (" "):rep(margin + 1 - text.width(edge)) .. edge .. row_of(canvas, row)
  end
  lines[#lines + 1], lines[#lines + 2] = x_axis(grid, margin, columns)
  lines[#lines + 1] = centred(figure.xlabel, margin + 1, columns)
  add_legend(lines, canvas, figure, margin)
  return lines
end

---In colour a character is two pixels, one above the other.
---@return string
local function coloured_row(bytes, row, height, width)
  local glyphs = {}
  for column = 1, width do
    local at = ((row * 2 - 2) * width + column - 1) * 3 + 1
    glyphs[column] = ("\27[38;2;%d;%d;%dm"):format(bytes:byte(at, at + 2))
    if row * 2 <= height then
      at = at + width * 3
      glyphs[column] = glyphs[column] .. ("\27[48;2;%d;%d;%dm"):format(bytes:byte(at, at + 2))
    end
  end
  return table.concat(glyphs, "▀") .. "▀" .. RESET
end

---@return string
local function shaded_row(bytes, missing, row, width)
  local glyphs = {}
  for column = 1, width do
    local pixel = (row - 1) * width + column
    local red, green, blue = bytes:byte(pixel * 3 - 2, pixel * 3)
    local light = (299 * red + 587 * green + 114 * blue) // 1000
    glyphs[column] = missing:byte(pixel) == 1 and "?" or SHADES[light * #SHADES // 256 + 1]
  end
  return "│" .. table.concat(glyphs) .. "│"
end

---@param figure tycho.Figure
---@return string[]
local function picture(figure, columns, rows, colour)
  local source = figure.image
  local scale = math.min((columns - 2) / source.width, rows * 2 / source.height)
  if scale >= 2 then scale = scale // 2 * 2 end -- so that every pixel has whole characters
  if scale >= 1 then scale = scale // 1 end
  local width = math.max(math.floor(source.width * scale + 0.5), 1)
  local height = math.max(math.floor(source.height * scale + 0.5), 1)
  local bytes, missing = image.bytes(source, colour and height or (height + 1) // 2, width)
  local lines = { text.cut(figure.title, columns), text.cut(figure.ylabel, columns) }
  for row = 1, (height + 1) // 2 do
    lines[#lines + 1] = colour and coloured_row(bytes, row, height, width)
      or shaded_row(bytes, missing, row, width)
  end
  lines[#lines + 1] = text.cut(figure.xlabel, columns)
  return lines
end

---@param figure tycho.Figure
---@param width integer of all of it
---@param rows integer of the part that holds the data
---@param colour boolean
---@return string
function terminal.draw(figure, width, rows, colour)
  local lines, kept = (figure.image and picture or chart)(figure, width, rows, colour), {}
  lines[#lines + 1] = text.cut(text.note(figure), width)
  for _, line in ipairs(lines) do
    kept[#kept + 1] = line:match "^.*[^ ]"
  end
  return table.concat(kept, "\n")
end

return terminal
