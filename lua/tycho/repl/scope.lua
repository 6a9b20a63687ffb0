-- The variables that entries see. A local of an earlier entry is a cell: a function whose one
-- upvalue it is. Later entries are joined to that upvalue, so Lua's own rules of scope hold.
local stack = require "tycho.repl.stack"
local syntax = require "tycho.repl.syntax"

---@class tycho.ReplScope
---@field cells table<string, { holder: function, index: integer, is_constant: boolean? }>
---@field slots table<string, { frame: tycho.Frame, index: integer }> locals of the calling script
---@field globals table
---@field env table the globals, behind the slots
local Scope = {}
Scope.__index = Scope

---@param name string
---@param value any
---@param is_constant? boolean
function Scope:declare(name, value, is_constant)
  self.cells[name] = { holder = function() return value end, index = 1, is_constant = is_constant }
end

---@param name string
---@return any
function Scope:get(name)
  local cell = self.cells[name]
  if cell then return (select(2, debug.getupvalue(cell.holder, cell.index))) end
  local slot = self.slots[name]
  if slot then return (select(2, stack.get(slot.frame, slot.index))) end
  return rawget(self.globals, name)
end

---@param name string of a cell
---@param value any
function Scope:set(name, value)
  local cell = self.cells[name]
  debug.setupvalue(cell.holder, cell.index, value)
end

---@return table<any, boolean>
function Scope:names()
  local names = {}
  for _, holder in ipairs { self.cells, self.slots, self.globals } do
    for name in next, holder do
      names[name] = true
    end
  end
  return names
end

---Adds what a frame can see, unless a frame further in has the name.
---@param frame tycho.Frame
function Scope:see(frame)
  local function is_new(name)
    return name:find "^[%a_][%w_]*$" and not (self.slots[name] or self.cells[name])
  end
  local locals, func = stack.locals(frame), frame.info.func
  for index = #locals, 1, -1 do
    if is_new(locals[index]) then self.slots[locals[index]] = { frame = frame, index = index } end
  end
  for index = 1, debug.getinfo(func, "u").nups do
    local name = debug.getupvalue(func, index)
    if is_new(name) then self.cells[name] = { holder = func, index = index } end
  end
end

---A function has as upvalues only the outer locals that it uses. The others are in the frames of
---the functions that it is written in, if those are still running.
---@param caller tycho.Frame
function Scope:see_script(caller)
  self:see(caller)
  local inner = caller.info
  for height = caller.height - 1, 0, -1 do
    local frame = stack.frame(caller.thread, height) --[[@as tycho.Frame]]
    local outer = frame.info
    local encloses = outer.what == "main"
      or outer.linedefined < inner.linedefined and outer.lastlinedefined >= inner.lastlinedefined
    if outer.source == inner.source and encloses then self:see(frame) end
  end
  local env = self:get "_ENV"
  if type(env) == "table" then self.globals = env end
  self.cells._ENV, self.slots._ENV = nil, nil
  self.env = setmetatable({}, {
    __index = function(_, name)
      if self.slots[name] then return self:get(name) end
      return self.globals[name]
    end,
    __newindex = function(_, name, value)
      local slot = self.slots[name]
      if slot then return stack.set(slot.frame, slot.index, value) end
      self.globals[name] = value
    end,
  })
end

---Functions that outlive the REPL keep the values that the script's locals had as it closed.
function Scope:__close()
  for name, slot in pairs(self.slots) do
    rawset(self.env, name, (select(2, stack.get(slot.frame, slot.index))))
  end
  self.slots = {}
end

---The entry as a function inside declarations of the cells that it names, all on its own lines. The
---variable to be closed rules out a tail call, which would lose the entry's line.
---@param code string
---@param outline tycho.Outline
---@return string
function Scope:wrap(code, outline)
  local before, keep = {}, {}
  for name in pairs(outline.words) do
    local cell = self.cells[name]
    if cell then
      before[#before + 1] = ("local %s %s = ...;"):format(
        name,
        cell.is_constant and "<const>" or ""
      )
    end
  end
  for i, variable in ipairs(outline.declared) do
    keep[i] = (";__keep(%d, function() return %s end);"):format(i, variable.name)
  end
  local at = outline.return_at or #code + 1
  return ("local __keep = ...;%s return function(...) local __entry <close> = nil;%s%s%s%s\nend"):format(
    table.concat(before),
    code:sub(1, at - 1),
    outline.return_at and "" or "\n",
    table.concat(keep),
    code:sub(at)
  )
end

---Gives the function to run, and one for a message handler to call, which saves the locals that the
---entry had declared before it failed.
---@param code string
---@param chunk_name string
---@return function entry, function rescue
function Scope:compile(code, chunk_name)
  local outline = syntax.outline(code)
  local function keep(i, holder)
    local name, is_constant = outline.declared[i].name, outline.declared[i].is_constant
    self.cells[name] = { holder = holder, index = 1 }
    if is_constant then self:declare(name, holder(), true) end -- it may be no upvalue at all
  end
  local chunk, problem = load(self:wrap(code, outline), chunk_name, "t", self.env)
  local entry = (chunk or error(problem, 0))(keep)
  for index = 1, debug.getinfo(entry, "u").nups do
    local name = debug.getupvalue(entry, index)
    local cell = name ~= "__keep" and self.cells[name]
    if cell then debug.upvaluejoin(entry, index, cell.holder, cell.index) end
  end
  local thread = coroutine.running()
  local height = stack.depth(thread) - 1 -- that of this function, whose caller will call the entry
  return entry,
    function()
      local frame = stack.depth(thread) > height and stack.frame(thread, height)
      if frame and frame.info.func == entry then self:rescue(frame, outline.declared) end
    end
end

---The locals outside all blocks come first in a frame, but for constants that Lua has folded away.
---@param frame tycho.Frame
---@param declared { name: string, is_constant: boolean }[]
function Scope:rescue(frame, declared)
  local index = 2
  for _, variable in ipairs(declared) do
    local name, value = stack.get(frame, index)
    if name == variable.name then
      self:declare(variable.name, value, variable.is_constant)
      index = index + 1
    elseif not variable.is_constant then
      return
    end
  end
end

---@param caller? tycho.Frame
---@return tycho.ReplScope
return function(caller)
  local self = setmetatable({ cells = {}, slots = {}, globals = _G, env = _G }, Scope)
  if caller then self:see_script(caller) end
  return self
end
