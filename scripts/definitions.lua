-- Writes the LuaCATS definitions and the help of the REPL, from the op table and the annotations
-- in the sources.
--
--   build/tycho scripts/definitions.lua types lua/tycho/repl/topics/functions.lua
local core = require "tycho.core"
local dtypes = require "tycho.dtypes"
local op_topics = require "tycho.repl.topics.ops"
local tree = require "tycho.tree"
local ty = require "tycho"

local root = arg[0]:match "^(.-)scripts/definitions%.lua$"
local read_annotations = dofile(root .. "scripts/definitions/annotations.lua")
local types = dofile(root .. "scripts/definitions/types.lua")

local NOTICE = "-- Written by scripts/definitions.lua. Do not edit."
local folder, help_path = arg[1], arg[2]
assert(help_path, "usage: tycho scripts/definitions.lua FOLDER HELP_FILE")

local sources <close> = assert(io.popen(("find '%slua' '%ssrc' -name '*.lua'"):format(root, root)))
local functions = read_annotations(sources:lines())

local topics = {}
for _, part in ipairs { op_topics, functions } do
  for call, topic in pairs(part) do
    topics[call] = topic
  end
end

---Splits at the commas that are outside brackets and quotes.
local function split(list)
  local function hide(text) return (text:gsub(",", "\0")) end
  local items = {}
  for item in list:gsub("%b{}", hide):gsub("%b<>", hide):gsub('%b""', hide):gmatch "[^, ][^,]*" do
    items[#items + 1] = item:gsub("\0", ","):match "(.-) *$"
  end
  return items
end

---@return string? name nil for a table of options
---@return boolean is_optional
local function read_item(item)
  local name, mark = item:match "^([%w_.]+) ?([?=]?)"
  return name, mark ~= ""
end

---The types of the parameters and the options of a call, by name. The annotations of a method may
---begin with `self`, so they are matched with the call from the end.
local function types_of(call, items)
  local found, op = {}, topics[call].op
  if op then
    for name, kind in pairs(op.types) do
      found[name] = (types.parameters_of[call] or {})[name] or types.of_ops[kind]
    end
    return found
  end
  local annotated = topics[call].parameters
  for i, item in ipairs(items) do
    local type, name = annotated[#annotated - #items + i], read_item(item)
    assert(type, call .. " has more parameters than annotations")
    if name then found[name] = type end
    for _, field in ipairs(name and {} or split(type:sub(2, -2))) do
      local key, field_type = field:match "^([%w_]+)%??: (.-)%??$"
      found[key or field] = field_type
    end
  end
  return found
end

---Reads `a, b?, c = 1, { d = 2 }` into a list of { name, type, optional }.
local function parameters_of(call)
  local items = split(topics[call].signature:match "^%((.*)%)")
  local known, parameters = types_of(call, items), {}
  local function type_of(name) return assert(known[name], call .. " has no type for " .. name) end
  for i, item in ipairs(items) do
    local name, is_optional = read_item(item)
    if name then
      parameters[i] = { name, type_of(name), is_optional }
    else
      local fields, are_optional = {}, true
      for _, field in ipairs(split(item:sub(2, -2))) do
        name, is_optional = read_item(field)
        if name ~= "..." then
          fields[#fields + 1] = ("%s%s: %s"):format(name, is_optional and "?" or "", type_of(name))
          are_optional = are_optional and is_optional
        end
      end
      parameters[i] = { "options", ("{ %s }"):format(table.concat(fields, ", ")), are_optional }
    end
  end
  return parameters
end

local function results_of(call)
  if topics[call].op then return types.results[call] or "tycho.Tensor" end
  return call:find "^nn%.%u" and "tycho.Module" or table.concat(topics[call].results, ", ")
end

---Options and a dtype may come early, and so may a parameter that must be given.
local function shorter_forms(parameters)
  local forms = {}
  for to = 1, #parameters - 1 do
    local after = parameters[to + 1]
    local comes_early = after[1] == "options" or after[1] == "dtype" or not after[3]
    for from = comes_early and to or 0, 1, -1 do
      if not parameters[from][3] then break end
      local form = table.move(parameters, 1, from - 1, 1, {})
      forms[#forms + 1] = table.move(parameters, to + 1, #parameters, from, form)
    end
  end
  return forms
end

local function joined(parameters, write)
  local words = {}
  for i, parameter in ipairs(parameters) do
    words[i] = write(table.unpack(parameter))
  end
  return table.concat(words, ", ")
end

local function typed(name, type, optional) return name .. (optional and "?: " or ": ") .. type end

local lines = { "---@meta tycho", NOTICE }
local function add(format, ...) lines[#lines + 1] = format:format(...) end
add('\n---@alias tycho.Dtype "%s"', table.concat(dtypes.names(), '"|"'))

---@param target string such as "ty.relu" or "Tensor:relu"
local function add_function(target, call, parameters)
  local topic, results, class = topics[call], results_of(call), target:match "(.*):"
  add("\n---`%s%s`\n---\n---%s", call, topic.signature, topic.doc)
  for _, parameter in ipairs(parameters) do
    add("---@param %s%s %s", parameter[1], parameter[3] and "?" or "", parameter[2])
  end
  if results ~= "" then add("---@return %s", results) end
  for _, form in ipairs(shorter_forms(parameters)) do
    if class then table.insert(form, 1, { "self", "tycho." .. class }) end
    add("---@overload fun(%s): %s", joined(form, typed), (results:gsub("^any %.%.%.$", "...")))
  end
  add("function %s(%s) end", target, joined(parameters, function(name) return name end))
end

---Declares a table of functions, with the plain values that it has beside them.
local function add_table(name)
  local real = ty
  for key in name:gmatch "%.([%w_]+)" do
    real = real[key]
  end
  add("\n---@class tycho%s", name:sub(3))
  for _, key in ipairs(tree.keys(real)) do
    local kind = math.type(real[key]) == "integer" and "integer" or type(real[key])
    if kind ~= "function" and kind ~= "table" then add("---@field %s %s", key, kind) end
  end
  add("%s%s = {}", name == "ty" and "local " or "", name)
end

local declared = {}

---The Lua name of what holds a function. It is declared on first use.
local function holder(owner, is_class)
  local name = owner == "nn" and "ty.nn" or owner
  if is_class then name = types.receivers[owner] or owner:gsub("^.", string.upper) end
  if not declared[name] and is_class then add("\n---@class tycho.%s\nlocal %s = {}", name, name) end
  if not declared[name] and not is_class then add_table(name) end
  declared[name] = true
  return name
end

holder "ty"

local function is_method(owner, name)
  return core.methods[name] and owner == (ty[name] and "ty" or "ty.sparse")
end

for _, call in ipairs(tree.keys(topics)) do
  local owner, separator, name = call:match "^(.*)([.:])(.*)"
  local target = holder(owner, separator == ":") .. separator .. name
  local parameters = parameters_of(call)
  add_function(target, call, parameters)
  if is_method(owner, name) then
    add_function(holder("x", true) .. ":" .. name, call, { table.unpack(parameters, 2) })
  end
end
add "\nreturn ty\n"

local function write(path, text)
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(text))
end

write(folder .. "/tycho.lua", table.concat(lines, "\n"))
for call in pairs(topics) do
  local name = call:match "^ty%.([%w_]+)" or "nn"
  if ty[name] == package.loaded["tycho." .. name] then
    local format = '---@meta tycho.%s\n%s\nreturn require("tycho").%s\n'
    write(("%s/tycho/%s.lua"):format(folder, name), format:format(name, NOTICE, name))
  end
end

local help = { NOTICE, "-- luacheck: no max line length", "-- stylua: ignore", "return {" }
for _, call in ipairs(tree.keys(functions)) do
  local f, format = functions[call], "  [%q] = { signature = %q, doc = %q, example = %q },"
  help[#help + 1] = format:format(call, f.signature, f.doc, f.example):gsub("\\\n", "\\n")
end
write(help_path, table.concat(help, "\n") .. "\n}\n")
