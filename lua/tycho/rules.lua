-- Rewrites that users declare. A pattern is ordinary ops, and which ops a call makes depends on the
-- types that it is given. So `match` is tried on many types, and each distinct outcome is a sketch
-- by which the engine finds candidates.
local check = require "tycho.check"
local core = require "tycho.core"
local program = require "tycho.program"

local rules = {}

local MOST_ARGUMENTS = 8
local TYPES = {}
for _, dtype in ipairs { "f32", "i64", "bool", "f16" } do
  for _, rank in ipairs(dtype == "f32" and { 2, 1, 3, 4, 0, 5 } or { 2, 1 }) do
    TYPES[#TYPES + 1] = { dtype = dtype, rank = rank }
  end
end

---@class tycho.Rule
---@field name string
local Rule = { __name = "tycho.rule" }
function Rule:__tostring() return ("rule '%s'"):format(self.name) end

---By rule: an entry for each of its sketches, as `core.optimize` takes them.
---@type table<tycho.Rule, table[]>
local entries = setmetatable({}, { __mode = "k" })

---@param match function
---@param types { dtype: string, rank: integer }[]
---@param size string|integer of every axis
---@return string
local function sketch(match, types, size)
  return core.sketch(program.build(function()
    local arguments = {}
    for i, type in ipairs(types) do
      local shape = {}
      for axis = 1, type.rank do
        shape[axis] = size
      end
      arguments[i] = core.data("x" .. i, shape, type.dtype)
    end
    return (match(table.unpack(arguments)))
  end))
end

---Calls `visit` on every list that differs from `types` in at most `deviations` places.
---@param types table[]
---@param from integer
---@param deviations integer
---@param visit function
local function vary(types, from, deviations, visit)
  visit(types)
  for i = deviations > 0 and from or #types + 1, #types do
    local base = types[i]
    for _, type in ipairs(TYPES) do
      types[i] = type
      if type ~= base then vary(types, i + 1, deviations - 1, visit) end
    end
    types[i] = base
  end
end

---@param match function
---@param count integer
---@return string[]
local function find_sketches(match, count)
  local found, seen, first_error = {}, {}, nil
  for _, attempt in ipairs { { "n", 1 }, { 4, 1 }, { 1, 1 }, { "n", 2 } } do
    for _, base in ipairs(TYPES) do
      local types = {}
      for i = 1, count do
        types[i] = base
      end
      vary(types, 1, count > 1 and attempt[2] or 0, function()
        local ok, text = check.try(sketch, match, types, attempt[1])
        if not ok then first_error = first_error or text end
        if ok and not seen[text] then
          seen[text], found[#found + 1] = true, text
        end
      end)
    end
    if #found > 0 then return found end
  end
  error(first_error, 0)
end

---@call ty.rule({ name, match, where?, rewrite })
---A rewrite for `prog:optimize`. `match` builds the pattern from ordinary ops, `where` may decline
---a match, and `rewrite` builds what takes its place.
---@example program
---local undo = ty.rule { name = "log_of_exp",
---  match = function(x) return x:exp():log() end,
---  rewrite = function(x) return x end }
---prog:optimize { rules = { undo } }
---@param spec { name: string, match: function, where: function?, rewrite: function }
---@return tycho.Rule
function rules.rule(spec)
  check.that(type(spec) == "table", "rule: the argument", "a table", spec)
  local any = check.ANY
  spec = check.options("rule", spec, { name = any, match = any, where = any, rewrite = any })
  check.that(type(spec.name) == "string" and spec.name ~= "", "rule: name", "a string", spec.name)
  for _, part in ipairs { "match", "where", "rewrite" } do
    local fits = type(spec[part]) == "function" or part == "where" and spec.where == nil
    check.that(fits, "rule: " .. part, "a function", spec[part])
  end
  local count = core.arity(spec.match)
  if count < 1 or count > MOST_ARGUMENTS then
    check.refuse("rule: match must name from 1 to %d parameters, not %d", MOST_ARGUMENTS, count)
  end
  local rule, list = setmetatable({ name = spec.name }, Rule), {}
  local anchor = program.build(function() end)
  for i, pattern in ipairs(find_sketches(spec.match, count)) do
    for argument = 1, count do
      if not pattern:find("%f[%w]x" .. argument .. "%f[%W]") then
        check.refuse("rule: the result of match does not depend on its parameter %d", argument)
      end
    end
    list[i] = setmetatable({ pattern = pattern, anchor = anchor }, { __index = spec })
  end
  entries[rule] = list
  return rule
end

---The entries of a list of rules.
---@param call string
---@param list tycho.Rule[]
---@return table[]
function rules.entries(call, list)
  local all = {}
  check.that(not entries[list], call .. ": rules", "a list, as in { rule }", list)
  for i, rule in ipairs(check.list(call .. ": rules", list)) do
    check.that(entries[rule], ("%s: rule %d"):format(call, i), "what ty.rule gives", rule)
    table.move(entries[rule], 1, #entries[rule], #all + 1, all)
  end
  return all
end

return rules
