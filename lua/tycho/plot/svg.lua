-- Draws a figure as SVG. Words stay text, so that they can be searched and edited.
local axis = require "tycho.plot.axis"
local image = require "tycho.plot.image"
local png = require "tycho.plot.png"
local series = require "tycho.plot.series"
local text = require "tycho.plot.text"
local trace = require "tycho.plot.trace"

local svg = {}

-- Okabe and Ito's colours, which most colour-blind readers can tell apart.
local COLOURS = { "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000" }
local ESCAPES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }
local CHARACTER, LINE, EDGE = 7, 18, 12 -- in pixels: a character's width, a line's height, a margin
local FINE = 4 -- lines are placed to a quarter of a pixel

---@class tycho.Page
---@field [integer] string
---@field width integer
---@field height integer
---@field left integer the box that holds the data
---@field top integer
---@field across integer
---@field down integer

---Every `%s` that gets a number gets it to two decimals at most.
---@param page tycho.Page
---@param format string
---@param ... number|string
local function add(page, format, ...)
  local values = { ... }
  for i, value in ipairs(values) do
    if type(value) == "number" then values[i] = text.number("%.2f", value):gsub("%.?0+$", "") end
  end
  page[#page + 1] = format:format(table.unpack(values))
end

---@param page tycho.Page
---@param words string
---@param style? string more attributes
local function label(page, x, y, anchor, words, style)
  if words == "" then return end
  local format = '<text x="%s" y="%s" text-anchor="%s"%s>%s</text>'
  add(page, format, x, y, anchor, style or "", (words:gsub('[&<>"]', ESCAPES)))
end

---@return string colour, string attributes of a line
local function style_of(i)
  local colour, round = COLOURS[(i - 1) % #COLOURS + 1], (i - 1) // #COLOURS
  return colour, round == 0 and "" or (' stroke-dasharray="%d 4"'):format(round * 4 - 2)
end

---@param points number[] x, y, x, y and so on
---@param fine integer how many of their units make a pixel
---@param joined boolean
---@return string
local function path_of(points, fine, joined)
  local parts = {}
  for i = 1, #points, 2 do
    -- A line of no length shows its round cap, which makes a dot.
    local format = joined and i > 1 and "L%s %s"
      or (joined and #points > 2) and "M%s %s"
      or "M%s %sh0"
    add(parts, format, points[i] / fine, points[i + 1] / fine)
  end
  return table.concat(parts)
end

---@param page tycho.Page
---@param figure tycho.Figure
---@param x tycho.Axis
---@param y tycho.Axis
local function draw_series(page, figure, x, y)
  local fine = figure.kind == "line" and FINE or 1
  local grid = { x = x, y = y, right = page.across * fine, bottom = page.down * fine }
  for i, one in ipairs(figure.series) do
    local colour, dashes = style_of(i)
    if figure.kind == "histogram" then
      add(
        page,
        '<g class="series" fill="%s" fill-opacity="%s">',
        colour,
        #figure.series > 1 and 0.5 or 0.9
      )
      for _, bar in ipairs(trace.bars(one, grid)) do
        local format = '<rect x="%s" y="%s" width="%s" height="%s"/>'
        local width, height = (bar[2] - bar[1]) * page.across, bar[3] * page.down
        add(page, format, bar[1] * page.across, page.down - height, width, height)
      end
      add(page, "</g>")
    elseif figure.kind == "scatter" then
      local format =
        '<path class="series" stroke="%s" stroke-width="4" stroke-opacity="0.8" d="%s"/>'
      add(page, format, colour, path_of(trace.dots(one, grid), fine, false))
    else
      local paths = {}
      for n, stroke in ipairs(trace.strokes(one, grid)) do
        paths[n] = path_of(stroke, fine, true)
      end
      local format = '<path class="series" stroke="%s" stroke-width="1.5"%s d="%s"/>'
      add(page, format, colour, dashes, table.concat(paths))
    end
  end
end

---@param page tycho.Page
---@param x tycho.Axis
---@param y tycho.Axis
local function draw_axes(page, x, y)
  local free = -math.huge
  for _, tick in ipairs(x.ticks) do
    local at, half = page.left + x.place(tick.value) * page.across, #tick.label * CHARACTER / 2
    add(page, '<path stroke="#e4e4e4" d="M%s %sv%s"/>', at, page.top, page.down)
    at = math.min(at, page.width - half - 2)
    if at - half > free then
      label(page, at, page.top + page.down + LINE - 2, "middle", tick.label)
      free = at + half
    end
  end
  for _, tick in ipairs(y.ticks) do
    local at = page.top + (1 - y.place(tick.value)) * page.down
    add(page, '<path stroke="#e4e4e4" d="M%s %sh%s"/>', page.left, at, page.across)
    label(page, page.left - 6, at + 4, "end", tick.label)
  end
  local frame = '<rect x="%s" y="%s" width="%s" height="%s" fill="none" stroke="#777"/>'
  add(page, frame, page.left, page.top, page.across, page.down)
end

---The legend stands to the right of the box, where it hides nothing.
---@param page tycho.Page
---@param figure tycho.Figure
local function draw_legend(page, figure)
  local left, room = page.left + page.across + EDGE, page.down // LINE
  for i, one in ipairs(figure.series) do
    local top = page.top + i * LINE - LINE // 2
    if i == room and #figure.series > room then
      return label(page, left, top + 4, "start", ("and %d more"):format(#figure.series - i + 1))
    end
    if one.name then
      local colour, dashes = style_of(i)
      add(page, '<path stroke="%s" stroke-width="3"%s d="M%s %sh16"/>', colour, dashes, left, top)
      label(page, left + 22, top + 4, "start", one.name)
    end
  end
end

---@param page tycho.Page
---@param figure tycho.Figure
local function chart(page, figure)
  local y = axis.new(series.bounds(figure.series, "ys"), figure.logy, page.down // 45, true)
  local margin, legend = 0, EDGE
  for _, tick in ipairs(y.ticks) do
    margin = math.max(margin, #tick.label * CHARACTER + 6)
  end
  for _, one in ipairs(figure.series) do
    if one.name then legend = math.max(legend, text.width(one.name) * CHARACTER + 22 + EDGE) end
  end
  page.left = page.left + margin
  page.across = math.max(page.across - margin - math.min(legend, page.width // 2), 20)
  local x = axis.new(
    series.bounds(figure.series, "xs"),
    figure.logx,
    page.across // 60,
    figure.kind == "scatter"
  )
  draw_axes(page, x, y)
  local group =
    '<g transform="translate(%s %s)" fill="none" stroke-linecap="round" stroke-linejoin="round">'
  add(page, group, page.left, page.top)
  draw_series(page, figure, x, y)
  add(page, "</g>")
  draw_legend(page, figure)
end

---@param page tycho.Page
---@param figure tycho.Figure
local function picture(page, figure)
  local source = figure.image
  local scale = math.min(page.across / source.width, page.down / source.height)
  local across = math.max(math.floor(source.width * scale + 0.5), 1)
  local down = math.max(math.floor(source.height * scale + 0.5), 1)
  local height, width = math.min(source.height, down), math.min(source.width, across)
  page.left, page.top = page.left + (page.across - across) // 2, page.top + (page.down - down) // 2
  page.across, page.down = across, down
  -- Viewers know one name or the other for pixels that stay sharp.
  local format = '<image x="%s" y="%s" width="%s" height="%s" preserveAspectRatio="none" '
    .. 'image-rendering="optimizeSpeed" style="image-rendering:pixelated" href="%s"/>'
  add(
    page,
    format,
    page.left,
    page.top,
    across,
    down,
    png(image.bytes(source, height, width), height, width)
  )
end

---@param figure tycho.Figure
---@param width integer
---@param height integer
---@return string
function svg.draw(figure, width, height)
  local function room_for(words) return words == "" and 0 or LINE end
  local note, ticks = text.note(figure), figure.image and 0 or LINE
  local page = { width = width, height = height }
  page.left, page.top = EDGE + room_for(figure.ylabel), EDGE + room_for(figure.title) * 4 // 3
  page.across = width - page.left - EDGE
  page.down = height - page.top - EDGE - ticks - room_for(figure.xlabel) - room_for(note)
  local opening = '<svg xmlns="http://www.w3.org/2000/svg" width="%s" height="%s" viewBox="0 0 %s %s" '
    .. 'font-family="sans-serif" font-size="12" fill="#222">'
  add(page, opening, width, height, width, height)
  add(page, '<rect width="100%%" height="100%%" fill="#fff"/>')
  local draw = figure.image and picture or chart
  draw(page, figure)

  local middle, below = page.left + page.across / 2, page.top + page.down + ticks
  label(page, middle, page.top - EDGE, "middle", figure.title, ' font-size="15"')
  label(page, middle, below + LINE, "middle", figure.xlabel)
  local beside = figure.image and page.left - 8 or EDGE + 8
  label(
    page,
    -page.top - page.down / 2,
    beside,
    "middle",
    figure.ylabel,
    ' transform="rotate(-90)"'
  )
  label(page, middle, below + room_for(figure.xlabel) + LINE, "middle", note, ' fill="#666"')
  add(page, "</svg>\n")
  return table.concat(page, "\n")
end

return svg
