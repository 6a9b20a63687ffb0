-- The answer to `?name`.
local check = require "tycho.check"
local core = require "tycho.core"
local members = require "tycho.repl.members"
local show = require "tycho.repl.show"
local topics = require "tycho.repl.topics"
local tree = require "tycho.tree"
local ty = require "tycho"

local OVERVIEW = [[
Type Lua. Expressions print, locals last, and ty and nn are there.
  ?ty.conv2d   the signature and an example; also ?nn.Linear, ?x:sum, ?prog:run
  ?ty          the names in a module
  _            the last value
  _error       the last error, with its kind, op, op_id and frames
  _entries[n]  the text of entry n
  Tab          completes names, fields and methods
  Up, Ctrl-R   bring back earlier entries
  Ctrl-C       stops what is running, or drops what is typed
  Ctrl-D       leaves]]

local MODULES = { "ty", "nn", "ty.linalg", "ty.sparse", "ty.optim", "ty.dist" }
local WIDEST = 100
local NAMES = tree.keys(topics.all) --[=[@as string[]]=]

---@param text string
---@param width integer
---@return string
local function wrap(text, width)
  local lines = {}
  for word in text:gmatch "%S+" do
    local joined = lines[1] and lines[#lines] .. " " .. word
    local fits = joined and #joined <= width
    lines[#lines + (fits and 0 or 1)] = fits and joined or "  " .. word
  end
  return table.concat(lines, "\n")
end

---@param name string
---@param style tycho.Style
---@return string
local function describe_topic(name, style)
  local topic = topics.all[name]
  local parts = {
    style.paint("strong", name .. topic.signature),
    wrap(topic.doc, math.min(style.width or WIDEST, WIDEST)),
  }
  if topic.example then
    parts[3] = style.paint("faint", "Example:") .. ("\n" .. topic.example):gsub("\n", "\n  ")
  end
  return table.concat(parts, "\n")
end

---@param f function
---@param name string
---@return string
local function describe_function(f, name)
  local info, parameters = debug.getinfo(f, "Su"), {}
  if info.what == "C" then return name .. " is a function written in C" end
  for i = 1, info.nparams do
    parameters[i] = debug.getlocal(f, i) or "?"
  end
  if info.isvararg then parameters[#parameters + 1] = "..." end
  local place = ("%s:%d"):format(info.short_src, info.linedefined)
  return ("%s(%s)\n  Defined at %s."):format(name, table.concat(parameters, ", "), place)
end

---The topic of a method of `receiver`. Most methods of tensors are functions too.
---@param receiver string?
---@param method string
---@return string?
local function method_topic(receiver, method)
  if topics.all[("%s:%s"):format(receiver, method)] then return receiver .. ":" .. method end
  for _, name in ipairs(receiver == "x" and core.methods[method] and MODULES or {}) do
    if topics.all[name .. "." .. method] then return name .. "." .. method end
  end
  return nil
end

---The topic that a text names, if it is not read as code: "conv2d", "Adam", "prog:run" or "run".
---@param text string
---@return string?
local function written_topic(text)
  text = text:gsub("^ty%.nn%.", "nn.")
  if topics.all[text] then return text end
  for _, module in ipairs(MODULES) do
    if topics.all[module .. "." .. text] then return module .. "." .. text end
  end
  for _, name in ipairs(NAMES) do
    if name:match ":(.*)" == text then return name end
  end
  return text:find "^x:" and method_topic("x", text:sub(3)) or nil
end

local library = { get = function(_, name) return name == "ty" and ty or ty.nn end }

---The topic of a function, of a class or of one of its modules, whatever name it goes by.
---@param value any
---@return string?
local function topic_of_value(value)
  for _, name in ipairs(NAMES) do
    local known = not name:find ":" and members.follow(library, name)
    if known and (rawequal(known, value) or rawequal(known, getmetatable(value))) then
      return name
    end
  end
  return nil
end

---@param scope tycho.ReplScope
---@param text string
---@param value any what the text is as code
---@return string?
local function find_topic(scope, text, value)
  local owner, method = text:match "^(.*)[.:]([%w_]+)$"
  local name = owner and method_topic(members.receiver(members.follow(scope, owner)), method)
  if name or topics.all[text] or value == nil then return name or written_topic(text) end
  return check.is_callable(value) and topic_of_value(value) or nil
end

---@param value any
---@param style tycho.Style
---@return string
local function list_members(value, style)
  local found, names = members.names(value, false), {}
  for name in pairs(members.names(value, true)) do
    found[name] = true
  end
  for _, name in ipairs(tree.keys(found)) do
    if type(name) == "string" and not name:find "^__" then names[#names + 1] = name end
  end
  return #names > 0 and show.columns(names, style.width) or core.describe(value)
end

---@param scope tycho.ReplScope
---@param text string
---@param style tycho.Style
---@return string
return function(scope, text, style)
  if text == "" or text == "_error" or text == "_entries" then return OVERVIEW end
  text = text:gsub("%s*%b()$", ""):gsub("%s*%($", ""):gsub("^.*[)}]:", "x:") -- as Tab assumes
  local value = members.follow(scope, text)
  local name = find_topic(scope, text, value)
  if name then return describe_topic(name, style) end
  if type(value) == "function" then return describe_function(value, text) end
  if type(value) == "table" or type(value) == "userdata" then return list_members(value, style) end
  if value ~= nil then return core.describe(value) end
  local hint = check.nearest(text, topics.all) or check.nearest("ty." .. text, topics.all)
  return core.fail(
    "NotFound",
    ("there is no help for '%s'"):format(text),
    hint or "?ty lists names"
  )
end
