-- Lines, scatters, histograms and images. Each call gives a figure, for the terminal or for SVG.
local check = require "tycho.check"
local core = require "tycho.core"
local image = require "tycho.plot.image"
local series = require "tycho.plot.series"
local svg = require "tycho.plot.svg"
local terminal = require "tycho.plot.terminal"
local text = require "tycho.plot.text"

local COLUMNS, MOST_COLUMNS, ROWS, WIDTH, HEIGHT = 72, 100, 14, 640, 400

---@class tycho.Figure
---@field kind "line"|"scatter"|"histogram"|"image"
---@field title string
---@field xlabel string
---@field ylabel string
---@field logx boolean?
---@field logy boolean?
---@field series tycho.Series[]
---@field skipped integer how many points cannot be drawn
---@field outside integer? how many values lie outside the range of a histogram
---@field image tycho.Image

---@type table<table, tycho.Figure>
local private = setmetatable({}, { __mode = "k" })
local methods = {}

---@param method string
---@param handle any
---@return tycho.Figure
local function figure_of(method, handle)
  if not private[handle] then
    check.refuse_self(method, "a figure", handle, ("figure:%s()"):format(method))
  end
  return private[handle]
end

---@return integer
local function size_in(call, options, name, least, most)
  local size = check.count(("%s: %s"):format(call, name), options[name], least)
  check.that(size <= most, ("%s: %s"):format(call, name), "at most " .. most, size)
  return size
end

---@call figure:show({ width?, height = 14, file = io.stdout })
---Draws the figure in characters. `width` and `height` count those.
---@example
---local figure = ty.plot.line { 1, 4, 9 }
---figure:show { width = 40, height = 5 }
---@param options? { width: integer?, height: integer?, file: file*? }
function methods.show(handle, options)
  local figure = figure_of("show", handle)
  options = check.options("show", options, { width = check.ANY, height = ROWS, file = check.ANY })
  local file = options.file or core.standard_stream("stdout", "show")
  check.that(core.is_open_file(file), "show: file", "an open file", file)
  local columns = core.terminal_width(file)
  options.width = options.width or math.max(math.min(columns or COLUMNS, MOST_COLUMNS), 20)
  local colour = core.shows_colour(file)
  local width = size_in("show", options, "width", 20, 1000)
  local drawing = terminal.draw(figure, width, size_in("show", options, "height", 3, 1000), colour)
  local written, problem = file:write(drawing, "\n")
  if written then
    written, problem = file:flush()
  end
  if not written then core.fail("External", "show: cannot write: " .. problem) end
end

local function to_svg(call, handle, options)
  local figure = figure_of(call, handle)
  options = check.options(call, options, { width = WIDTH, height = HEIGHT })
  local width = size_in(call, options, "width", 200, 10000)
  return svg.draw(figure, width, size_in(call, options, "height", 150, 10000))
end

---@call figure:svg({ width = 640, height = 400 })
---The text of an SVG file. `width` and `height` are in pixels.
---@example
---local figure = ty.plot.line { 1, 4, 9 }
---print(#figure:svg())
---@param options? { width: integer?, height: integer? }
---@return string
function methods.svg(handle, options) return to_svg("svg", handle, options) end

---@call figure:save(path, { width = 640, height = 400 })
---Writes an SVG file, whose labels stay text. A failure leaves an older file whole.
---@example
---local figure = ty.plot.line { 1, 4, 9 }
---local stem = os.tmpname()
---figure:save(stem .. ".svg")
---os.remove(stem .. ".svg")
---os.remove(stem)
---@param path string
---@param options? { width: integer?, height: integer? }
function methods.save(handle, path, options)
  figure_of("save", handle)
  local named = type(path) == "string" and path:lower():find "^[^\0]*%.svg$"
  check.that(named, "save: the path", "a name that ends in .svg", path)
  core.write_atomically(path, to_svg("save", handle, options))
end

for name, method in pairs(methods) do
  methods[name] = core.entry(method)
end

local Figure = { __name = "tycho.figure", __index = methods }

-- Text may end up anywhere, so it has no colour.
function Figure.__tostring(handle) return terminal.draw(private[handle], COLUMNS, ROWS, false) end

---@param kind string
---@param options any
---@param defaults table<string, any> the options of this kind of figure
---@return any
local function new_figure(kind, options, defaults)
  defaults.title, defaults.xlabel, defaults.ylabel = "", "", ""
  local figure = check.options("plot." .. kind, options, defaults)
  for _, name in ipairs { "title", "xlabel", "ylabel" } do
    figure[name] = text.clean(figure[name])
  end
  local range = figure.range
  if range ~= nil then
    local pair = type(range) == "table" and math.type(range[1]) and math.type(range[2])
    local fits = pair and -math.huge < range[1] and range[1] < range[2] and range[2] < math.huge
    check.that(fits, ("plot.%s: range"):format(kind), "{ low, high }, finite and rising", range)
  end
  figure.kind = kind
  return figure
end

---@param figure tycho.Figure
---@return table
local function publish(figure)
  local handle = setmetatable({}, Figure)
  private[handle] = figure
  return handle
end

---Whether the last of two arguments is the options, rather than the y that goes with an x.
---@param value any
---@return boolean
local function is_options(value)
  if type(value) ~= "table" then return value == nil end
  if value[1] ~= nil then return false end
  for name, entry in pairs(value) do
    if name == "labels" or not (type(entry) == "table" or core.role(entry)) then return true end
  end
  return next(value) == nil
end

---@param kind string
---@return fun(x: any, y: any, options: table?): table
local function of_points(kind)
  ---@call ty.plot.line(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })
  ---A figure of lines. `y` is a tensor or a list, or a table of several by name.
  ---@example
  ---ty.plot.line(1 / ty.range(1, 50), { title = "loss" }):show()
  ---@call ty.plot.scatter(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })
  ---A figure of dots.
  ---@example
  ---ty.plot.scatter(ty.randn { 50 }, ty.randn { 50 }):show()
  ---@param x? tycho.Tree
  ---@param y tycho.Tree
  ---@param options? { title: string?, xlabel: string?, ylabel: string?, labels: string[]?,
  ---  logx: boolean?, logy: boolean? }
  ---@return tycho.Figure
  return function(x, y, options)
    if options == nil and is_options(y) then
      x, y, options = nil, x, y
    end
    local figure = new_figure(kind, options, { logx = false, logy = false, labels = check.ANY })
    figure.series = series.read("plot." .. kind, x, y, figure.labels)
    figure.skipped = series.measure(figure.series, figure.logx, figure.logy)
    return publish(figure)
  end
end

---@call ty.plot.histogram(values, { title?, xlabel?, ylabel?, labels?, bins?, range?,
---  logy = false })
---A figure of counts in bins of one width.
---@example
---ty.plot.histogram(ty.randn { 1000 }, { bins = 20 }):show()
---@param values tycho.Tree
---@param options? { title: string?, xlabel: string?, ylabel: string?, labels: string[]?,
---  bins: integer?, range: number[]?, logy: boolean? }
---@return tycho.Figure
local function histogram(values, options)
  local defaults = { bins = check.ANY, range = check.ANY, logy = false, labels = check.ANY }
  local figure = new_figure("histogram", options, defaults)
  local bins = figure.bins ~= nil and size_in("plot.histogram", figure, "bins", 1, 10000) or nil
  local samples = series.read("plot.histogram", nil, values, figure.labels, true)
  figure.series, figure.skipped, figure.outside = series.count(samples, bins, figure.range)
  series.measure(figure.series, false, figure.logy)
  return publish(figure)
end

---@call ty.plot.image(pixels, { title?, xlabel?, ylabel?, range? })
---A figure of a matrix, or of a picture with 1 or 3 channels first or last.
---@example
---ty.plot.image(ty.eye(8)):show()
---@param pixels tycho.Tree
---@param options? { title: string?, xlabel: string?, ylabel: string?, range: number[]? }
---@return tycho.Figure
local function picture(pixels, options)
  local figure = new_figure("image", options, { range = check.ANY })
  figure.image = image.read(pixels, figure.range)
  return publish(figure)
end

return {
  line = core.entry(of_points "line"),
  scatter = core.entry(of_points "scatter"),
  histogram = core.entry(histogram),
  image = core.entry(picture),
}
