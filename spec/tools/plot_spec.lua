-- Figures in the terminal and as SVG.
local files = require "spec.support.files"
local says = require("spec.support.faults").says
local ty = require "tycho"
require "tycho.busted"

local plot, NAN, INF = ty.plot, 0 / 0, math.huge

local function all(svg, pattern)
  local found = {}
  for match in svg:gmatch(pattern) do
    found[#found + 1] = match
  end
  return found
end

local function labels(figure, anchor)
  return table.concat(all(figure:svg(), 'text%-anchor="' .. anchor .. '">([^<]*)'), " ")
end

---The size of the box that holds the data.
local function box_of(svg) return svg:match 'width="(%d+)" height="(%d+)" fill="none"' end

---The strokes of the first series, with x and y from 0 to 1, and y upwards.
local function strokes_of(figure)
  local svg, strokes = figure:svg(), {}
  local across, down = box_of(svg)
  for move, x, y in svg:match('class="series"[^>]* d="([^"]*)"'):gmatch "([ML])([%d.]+) ([%d.]+)" do
    if move == "M" then strokes[#strokes + 1] = {} end
    table.insert(strokes[#strokes], { x / across, 1 - y / down })
  end
  return strokes
end

local function shown(figure, options)
  options.file = io.tmpfile()
  local file <close> = options.file
  figure:show(options)
  file:seek "set"
  return file:read "a"
end

local function on_terminal(variables, code)
  local folder <close> = files.folder()
  folder:write("draw.lua", 'local plot = require "tycho.plot"\n' .. code)
  local command = ("stty cols 40; env -u NO_COLOR TERM=xterm %s %s draw.lua"):format(
    variables,
    files.tycho
  )
  return (folder:run(("SHELL=/bin/sh script -qec %s /dev/null"):format(files.quote(command))))
end

local NEAR = { atol = 0.003 }

describe("a line", function()
  it("goes through its points, from a list, a tensor or a list of scalars", function()
    local y = ty.tensor { 0, 10, 5 }
    for _, data in ipairs { y, y:totable(), { y[1], y[2], y[3] }, ty.param(y:to "f16") } do
      assert.all_close({ { { 0, 0 }, { 0.5, 1 }, { 1, 0.5 } } }, strokes_of(plot.line(data)), NEAR)
    end
    local wanted = { { { 1, 0 }, { 0, 1 }, { 0.25, 0.5 } } }
    assert.all_close(wanted, strokes_of(plot.line({ 4, 0, 1 }, y)), NEAR)
  end)

  it("is drawn in Braille dots", function()
    local drawing = shown(plot.line({ 0, 1 }, { 2, 2 }), { width = 20, height = 3 })
    says(drawing, "2.0 ┤" .. ("⠤"):rep(15) .. "\n")
  end)

  it("breaks at NaN and infinities, keeps a lone point, and counts what it left out", function()
    local figure = plot.line { 0, 1, NAN, 1, INF, -INF, 0, 1, 0 }
    local wanted =
      { { { 0, 0 }, { 1 / 8, 1 } }, { { 3 / 8, 1 } }, { { 6 / 8, 0 }, { 7 / 8, 1 }, { 1, 0 } } }
    assert.all_close(wanted, strokes_of(figure), NEAR)
    says(figure, "3 left out: not finite")
    says(figure:svg(), "h0M", ">3 left out: not finite<")
  end)

  it("has round ticks, which are whole for positions", function()
    local figure = plot.line { 0.03, 0.5, 0.97 }
    assert.equal("0.0 0.2 0.4 0.6 0.8 1.0", labels(figure, "end"))
    assert.equal("1 2 3", labels(figure, "middle"))
    assert.equal("0 1e9 2e9 3e9 4e9 5e9 6e9", labels(plot.line { 0, 6e9 }, "end"))
  end)

  it("spaces powers evenly on log axes, and leaves out what is not positive", function()
    local figure = plot.line(
      { 1, 10, 100, 200 },
      { 1e-6, 1e-3, 1, 0 },
      { logx = true, logy = true }
    )
    assert.all_close({ { { 0, 0 }, { 0.5, 0.5 }, { 1, 1 } } }, strokes_of(figure), NEAR)
    assert.equal("1e-6 1e-5 0.0001 0.001 0.01 0.1 1", labels(figure, "end"))
    assert.equal("1 2 5 10 20 50 100", labels(figure, "middle"))
    says(figure, "1 left out")
  end)

  it("names its series by key, by label or by number", function()
    local own = { x = { 1, 9 }, y = { 1, 2 } }
    assert.equal("a b", labels(plot.line { b = { 1, 2, 3 }, a = own }, "start"))
    assert.equal("a b", labels(plot.line({ 5, 6 }, { b = { 1, 2 }, a = ty.ones { 2 } }), "start"))
    assert.equal("p q", labels(plot.line({ { 1, 2 }, { 3 } }, { labels = { "p", "q" } }), "start"))
    assert.equal("1 2 3", labels(plot.line(ty.ones { 5, 3 }), "start"))
    says(plot.line { a = { 0, 0 }, b = { 1, 1 } }, "*****", "ooooo", "* a   o b")
  end)

  it("keeps one spike among a million points, in a small file", function()
    local figure = plot.line(ty.rand({ 1000000 }):put(250000, 10))
    local spikes = {}
    for _, point in ipairs(strokes_of(figure)[1]) do
      if point[2] > 0.11 then spikes[#spikes + 1] = point end
    end
    assert.all_close({ { 0.25, 1 } }, spikes, NEAR)
  end)

  it("stays small when every other point is missing", function()
    local y = ty.where((ty.range(1, 50000) % 2):eq(0), ty.rand { 50000 }, NAN)
    assert.is_true(#plot.line(y):svg() < 200000)
  end)
end)

describe("a scatter", function()
  it("has a dot for each place, and no lines", function()
    local figure = plot.scatter({ 0, 4, 4, 1, NAN }, { 0, 10, 10, 5, 1 })
    assert.all_close({ { { 0, 0 } }, { { 1, 1 } }, { { 0.25, 0.5 } } }, strokes_of(figure), NEAR)
    assert.equal(3, #all(tostring(figure), "\xE2[\xA0-\xA3]"))
  end)
end)

describe("a histogram", function()
  local function heights_of(figure)
    local svg, heights = figure:svg(), {}
    for i, height in ipairs(all(svg:match '<g class="series".-</g>', 'height="([%d.]+)"')) do
      heights[i] = height / select(2, box_of(svg))
    end
    return heights
  end

  it("counts each left edge and the last right edge, and nothing outside the range", function()
    local values = ty.tensor { { 0, 1, 1, 1.5, 2 }, { 3, 3, 3, 7, NAN } }
    local figure = plot.histogram(values, { bins = 3, range = { 0, 3 } })
    assert.all_close({ 1 / 4, 3 / 4, 1 }, heights_of(figure), NEAR)
    says(figure, "█", "1 left out: not finite; 1 outside the range")
  end)

  it("shares its bins among its series", function()
    local figure = plot.histogram({ a = { 0, 0, 1 }, b = { 10 } }, { bins = 2 })
    assert.all_close({ 1 }, heights_of(figure), NEAR)
    assert.equal("0 1 2 3", labels(figure, "end"))
  end)
end)

describe("an image", function()
  it("is shaded from its least value to its greatest, with a mark for NaN", function()
    local drawing = shown(plot.image { { 10, 15, NAN, 20 } }, { width = 40, height = 3 })
    says(
      drawing,
      "│      ▒▒▒▒▒▒??????██████│\n",
      "1 × 4, from 10 to 20, 1 not finite"
    )
  end)

  it("is shrunk by averaging", function()
    local stripes = (ty.range(1, 36) % 2):expand { 2, 36 }
    says(shown(plot.image(stripes), { width = 20 }), "│" .. ("▒"):rep(18) .. "│")
  end)

  it("goes into SVG as a PNG, with its channels first or last", function()
    local pixels =
      ty.tensor({ { { 255, 0, 0 }, { 1, 2, 3 } }, { { 0, 0, 255 }, { 9, 8, 7 } } }, "u8")
    local folder <close> = files.folder()
    for _, given in ipairs { pixels, pixels:permute { 3, 1, 2 } } do
      folder:write("encoded", plot.image(given):svg():match 'base64,([^"]*)')
      folder:run "base64 -d encoded >image.png"
      local is_read, read = pcall(ty.load, folder.path .. "/image.png")
      if not is_read and read.kind == "Unimplemented" then return pending "it needs libpng" end
      assert.same(pixels:totable(), read:totable())
    end
  end)
end)

describe("a figure", function()
  it("has colour on a terminal only, and not under NO_COLOR", function()
    local code = "plot.line({ a = { 1, 2 }, b = { 2, 1 } }):show() plot.image({ { 0, 1 } }):show()"
    says(on_terminal("", code), "\27[34m", "\27[33m", "\27[38;2;255;255;255m")
    local plain = on_terminal("NO_COLOR=1", code)
    assert.is_nil(plain:find "\27")
    assert.equal(40, utf8.len(plain:match "\n( *└[^\r]*)"))
    assert.is_nil(on_terminal("", "print(plot.line { 1, 2 })"):find "\27")
    assert.is_nil(shown(plot.line { 1, 2 }, {}):find "\27")
  end)

  it("keeps labels as text, escaped, and without control characters or broken UTF-8", function()
    local figure = plot.line(
      { ["<b>"] = { 1 } },
      { title = 'R&D "é" 5%', xlabel = "a\27b\xFF", ylabel = "y" }
    )
    says(figure:svg(), ">R&amp;D &quot;é&quot; 5%<", ">&lt;b&gt;<", ">a b\u{FFFD}<", ">y<")
    says(figure, 'R&D "é" 5%', "a b\u{FFFD}")
  end)

  it("draws empty, constant and extreme data", function()
    local cases =
      { {}, { NAN }, { 3 }, { 0, 0 }, { -1.7e308, 1.7e308 }, { 1, 1 + 2 ^ -52 }, { 0, 5e-324 } }
    for _, data in ipairs(cases) do
      for _, draw in ipairs { plot.line, plot.scatter, plot.histogram } do
        for _, figure in ipairs { draw(data), draw(data, { logy = true }) } do
          says(figure, "┤", "┬")
          assert.is_nil(figure:svg():find "nan" or figure:svg():find "inf")
        end
      end
    end
  end)

  it("does not follow a list that changes later", function()
    local list = { 1, 2 }
    local figure = plot.line(list)
    local before = tostring(figure)
    list[3] = 100
    assert.equal(before, tostring(figure))
  end)

  it("saves over a file, and leaves nothing else", function()
    local folder <close> = files.folder()
    local path, figure = folder:write("a.svg", "old"), plot.line { 1, 2 }
    figure:save(path, { width = 300, height = 200 })
    assert.matches('^<svg xmlns="[^"]+" width="300" height="200".*</svg>\n$', files.read(path))
    local absent = folder.path .. "/absent/a.svg"
    assert.fails_with(
      { kind = "NotFound", message = absent .. ": there is no folder" },
      figure.save,
      figure,
      absent
    )
    folder:run "mkdir b.svg"
    assert.fails_with({ message = "it is a folder" }, figure.save, figure, folder.path .. "/b.svg")
    assert.equal("a.svg\nb.svg\n", (folder:run "ls"))
  end)

  for code, text in pairs {
    ["plot.line()"] = "must be a tensor or a list of numbers, not nil",
    ["plot.line { 1, 'two' }"] = "element 2 must be a number, not the string 'two'",
    ["plot.line { 1, nil, 3 }"] = "element 2 must be a number, not nil",
    ["plot.line({ 1, 2 }, { 1, 2, 3 })"] = "has 3 values of y, but x has 2",
    ["plot.line { 1, 2, title = 'a' }"] = "options go in a table of their own",
    ["plot.line { x = { 1 }, y = { 2 }, logy = true }"] = "has the key 'logy'",
    ["plot.line(ty.ones { 2, 2, 2 })"] = "not f32[2, 2, 2]",
    ["plot.line({ 1 }, { titel = 'a' })"] = "did you mean 'title'?",
    ["plot.line({ 1 }, { labels = { 'a', 'b' } })"] = "labels must be a list of 1 names",
    ["plot.histogram({ 1 }, { bins = 0 })"] = "bins must be a whole number from 1 up",
    ["plot.histogram({ 1 }, { range = { 2, 1 } })"] = "finite and rising",
    ["plot.image(ty.ones { 4, 4, 4 })"] = "1 or 3 channels",
    ["plot.image(ty.ones { 0, 4 })"] = "at least one pixel",
    ["plot.line({ 1 }):save 'a.png'"] = "ends in .svg",
    ["plot.line({ 1 }):show { width = 1e9 }"] = "width must be at most 1000",
    ["plot.line({ 1 }).show()"] = "call a method with a colon",
  } do
    it("refuses " .. code, function()
      local call = assert(load("\n" .. code, "=user", "t", { plot = plot, ty = ty }))
      assert.fails_with({ kind = "InvalidArgument", file = "user", line = 2, text = text }, call)
    end)
  end
end)
