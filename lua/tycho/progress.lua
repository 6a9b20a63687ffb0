-- A progress bar: one line that redraws on a terminal, and a few plain lines anywhere else.
local check = require "tycho.check"
local core = require "tycho.core"
require "tycho"

local REDRAW_SECONDS, PLAIN_SECONDS, BAR_CELLS = 0.1, 10, 24

---@class tycho.Progress
---@field package total integer
---@field package done integer
---@field package label string
---@field package note string
---@field package file file*
---@field package width integer?
---@field package started number
---@field package shown number
---@field package closed boolean?

---@type table<table, tycho.Progress>
local private = setmetatable({}, { __mode = "k" })
local methods = {}

---@param self tycho.Progress
---@param now number
local function show(self, now)
  local share = self.total > 0 and math.min(self.done / self.total, 1) or 1
  local filled = math.floor(share * BAR_CELLS)
  local parts =
    { ("%3d%%"):format(math.floor(share * 100)), ("%d/%d"):format(self.done, self.total) }
  parts[3] = ("%ds"):format(math.floor(now - self.started + 0.5))
  if self.width then
    table.insert(parts, 1, "[" .. ("#"):rep(filled) .. ("-"):rep(BAR_CELLS - filled) .. "]")
  end
  if self.label ~= "" then table.insert(parts, 1, self.label) end
  if self.note ~= "" then parts[#parts + 1] = self.note end
  local line = core.printable(table.concat(parts, "  "))
  if self.width then
    local cut = self.width
    if utf8.len(line) then cut = utf8.offset(line, self.width) or #line + 1 end
    self.file:write("\r", line:sub(1, cut - 1), "\27[K")
  else
    self.file:write(line, "\n")
  end
  self.file:flush()
  self.shown = now
end

---@param self tycho.Progress
local function finish(self)
  if self.closed then return end
  self.closed = true
  show(self, core.clock())
  if self.width then self.file:write "\n" end
end

---@call bar:close()
---Ends the line of a bar before its last step. A `<close>` variable does so too.
---@example
---local bar = ty.progress(3)
---bar:step()
---bar:close()
methods.close = core.entry(function(bar)
  if not private[bar] then check.refuse_self("close", "a progress bar", bar, "bar:close()") end
  finish(private[bar])
end)

---@call bar:step(note?)
---Counts one more item. The note stays beside the bar until the next replaces it.
---@example
---ty.progress(1):step "loss 0.25"
---@param note? string
methods.step = core.entry(function(bar, note)
  local self = private[bar]
  if not self then check.refuse_self("step", "a progress bar", bar, "bar:step(note)") end
  if self.closed then return end
  self.done, self.note = self.done + 1, note == nil and self.note or tostring(note)
  if self.done >= self.total then return finish(self) end
  local now = core.clock()
  if now - self.shown >= (self.width and REDRAW_SECONDS or PLAIN_SECONDS) then show(self, now) end
end)

local Progress = { __name = "tycho.progress", __index = methods, __close = methods.close }

---@call ty.progress(total, { label = "", file = io.stdout })
---A progress bar.
---@example
---local bar = ty.progress(3, { label = "epoch 1" })
---for _ = 1, 3 do bar:step() end
---@param total integer
---@param options? { label: string?, file: file*? }
---@return tycho.Progress
return core.entry(function(total, options)
  local self = check.options("progress", options, { label = "", file = check.ANY })
  self.file = self.file or core.standard_stream("stdout", "progress")
  check.that(core.is_open_file(self.file), "progress: file", "an open file", self.file)
  self.total, self.done, self.note = check.count("progress: the total", total, 0), 0, ""
  self.width, self.started, self.shown = core.terminal_width(self.file), core.clock(), core.clock()
  local bar = setmetatable({}, Progress)
  private[bar] = self
  return bar
end)
