-- Writes the LuaCATS definitions, from the op table and the help of the REPL.
--
--   build/tycho scripts/definitions.lua types
local core = require "tycho.core"
local topics = require("tycho.repl.topics").all
local tree = require "tycho.tree"
local ty = require "tycho"
local types = dofile((arg[0]:gsub("%.lua$", "/types.lua")))

local NOTICE = "-- Written by scripts/definitions.lua. Do not edit."
local folder = assert(arg[1], "usage: tycho scripts/definitions.lua FOLDER")

local ops = {}
for _, op in ipairs(core.op_table()) do
  if op.module then
    local prefix = ({ ty = "ty.", nn = "nn.", array = "a:", tuple = "t:" })[op.module]
    ops[(prefix or ("ty.%s."):format(op.module)) .. op.name:gsub("^" .. op.module .. "_", "")] = op
  end
end

---Splits at the commas that are outside braces and quotes.
local function split(list)
  local function hide(text) return (text:gsub(",", "\0")) end
  local items = {}
  for item in list:gsub("%b{}", hide):gsub('%b""', hide):gmatch "[^, ][^,]*" do
    items[#items + 1] = item:gsub("\0", ","):match "(.-) *$"
  end
  return items
end

local function type_of(call, name, default)
  local op, exceptions = ops[call], types.parameters_of[call] or {}
  local known = op and types.of_ops[op.types[name]] or types.parameters[name]
  local value = default and load("return " .. default, "=default", "t", { io = io })()
  return exceptions[name] or known or (value == nil and "any" or type(value))
end

---Reads `a, b?, c = 1, { d = 2 }` into a list of { name, type, optional }.
local function parameters_of(call, list)
  local parameters = {}
  for i, item in ipairs(split(list)) do
    local name, mark, default = item:match "^([%w_.]+)(%??) ?=? ?(.*)"
    if name then
      local optional = mark ~= "" or default ~= ""
      parameters[i] = { name, type_of(call, name, default ~= "" and default or nil), optional }
    else
      local fields, optional = {}, true
      for _, field in ipairs(parameters_of(call, item:sub(2, -2))) do
        local format = field[3] and "%s?: %s" or "%s: %s"
        if field[1] ~= "..." then
          fields[#fields + 1], optional = format:format(field[1], field[2]), optional and field[3]
        end
      end
      parameters[i] = { "options", ("{ %s }"):format(table.concat(fields, ", ")), optional }
    end
  end
  return parameters
end

local function results_of(call)
  local class = types.constructors[call:match "^(.*)%.%u"]
  return types.results[call] or class or ops[call] and "tycho.Tensor" or "any ..."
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
  local parameters = parameters_of(call, topics[call].signature:match "^%((.*)%)")
  add_function(target, call, parameters)
  if is_method(owner, name) then
    add_function(holder("x", true) .. ":" .. name, call, { table.unpack(parameters, 2) })
  end
end
add "\nreturn ty\n"

local function write(name, text)
  local file <close> = assert(io.open(("%s/%s.lua"):format(folder, name), "w"))
  assert(file:write(text))
end

write("tycho", table.concat(lines, "\n"))
for call in pairs(topics) do
  local name = call:match "^ty%.([%w_]+)" or "nn"
  if ty[name] == package.loaded["tycho." .. name] then
    local format = '---@meta tycho.%s\n%s\nreturn require("tycho").%s\n'
    write("tycho/" .. name, format:format(name, NOTICE, name))
  end
end
