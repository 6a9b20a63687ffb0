-- Assertions about tensors for busted. Requiring this module adds them to `assert`.
local check = require "tycho.check"
local compare = require "tycho.busted.compare"
local core = require "tycho.core"
local functions = require "tycho.busted.functions"
local luassert = require "luassert"
local say = require "say"
require "tycho.busted.truth"

-- Each gives whether the claim holds, a sentence on what it found, and perhaps a value to return.
local judges = { gradcheck = functions.gradcheck, same_compiled = functions.same_compiled }

-- Where the reason for a failure may stand among the arguments, as in luassert's own assertions.
local NOTE_AT = { all_close = 4, has_shape = 3 }

local CLOSENESS = { rtol = check.ANY, atol = check.ANY, equal_nan = false, same_dtype = false }

function judges.all_close(expected, actual, options)
  options = check.options("all_close", options, CLOSENESS)
  for _, name in ipairs { "rtol", "atol" } do
    if options[name] ~= nil then check.rate("all_close: " .. name, options[name]) end
  end
  for i, name in ipairs { "the expected value", "the actual value" } do
    local value = select(i, expected, actual)
    local wanted = "a tensor, a number or a table of them"
    check.that(compare.takes(value), "all_close: " .. name, wanted, value)
  end
  local difference = compare.difference(expected, actual, options)
  return not difference, difference or "expected a difference, but all elements are close"
end

function judges.has_shape(shape, x)
  check.that(type(shape) == "table", "has_shape: the shape", "a list of sizes", shape)
  check.tensor("has_shape: the second argument", x)
  local actual, sizes = x.shape, {}
  local fits = #shape == #actual
  for axis, size in ipairs(shape) do
    sizes[axis] = check.count("has_shape: each size", size, -1)
    fits = fits and (size == -1 or size == actual[axis])
  end
  local claim = fits and "expected a shape other than [%s], got %s" or "expected shape [%s], got %s"
  return fits, claim:format(table.concat(sizes, ", "), core.describe(x))
end

local KINDS = {}
for kind in
  ([[InvalidArgument OutOfRange NotFound AlreadyExists PreconditionNotMet ResourceExhausted
  Unimplemented NotANumber Interrupted EOF External Internal]]):gmatch "%a+"
do
  KINDS[kind] = true
end

-- The fields of an error that can be asked for, and those of which a part is enough.
local FIELDS = { "kind", "line", "file", "op", "layer", "phase", "message", "hint", "text" }
local PARTIAL = { file = true, message = true, hint = true, text = true }
local FIELD_OPTIONS = {}
for _, field in ipairs(FIELDS) do
  FIELD_OPTIONS[field] = check.ANY
end

---@param value any
---@return boolean
local function is_error(value)
  return type(value) == "table" and KINDS[rawget(value, "kind")] and rawget(value, "frames") ~= nil
end

---@param place { file: string? }
---@return boolean
local function in_luassert(place) return (place.file or ""):find "luassert[/\\]%w+%.lua$" ~= nil end

---An op that is passed as the function has luassert for its caller, and the spec comes after.
---@param err table
---@return { file: string?, line: integer? }
local function place_of(err)
  for _, frame in ipairs(err.frames) do
    if not in_luassert(frame) then return frame end
  end
  return err
end

---@param wanted any
---@return table<string, any>
local function read_wanted(wanted)
  check.that(type(wanted) == "table", "fails_with: the first argument", "a table", wanted)
  wanted = check.options("fails_with", wanted, FIELD_OPTIONS)
  for field, value in pairs(wanted) do
    local kind = field == "line" and "number" or "string"
    check.that(type(value) == kind, "fails_with: " .. field, "a " .. kind, value)
  end
  if wanted.kind and not KINDS[wanted.kind] then
    local message = ("fails_with: '%s' is no kind of error"):format(wanted.kind)
    core.fail("InvalidArgument", message, check.nearest(wanted.kind, KINDS))
  end
  return wanted
end

function judges.fails_with(wanted, f, ...)
  wanted = read_wanted(wanted)
  check.that(check.is_callable(f), "fails_with: the second argument", "a function", f)
  local ran, err = pcall(f, ...)
  if ran then return false, "expected an error, but none was raised" end
  if not is_error(err) then return false, "expected an error of Tycho's, got: " .. tostring(err) end
  for _, field in ipairs(FIELDS) do
    local value = wanted[field]
    local found = rawget((field == "line" or field == "file") and place_of(err) or err, field)
    if
      value
      and value ~= found
      and not (PARTIAL[field] and found and found:find(value, 1, true))
    then
      local claim = PARTIAL[field] and "expected an error whose %s has '%s', got:\n%s"
        or "expected an error whose %s is %s, got:\n%s"
      return false, claim:format(field, value, err), err
    end
  end
  return true, "expected no such error, got:\n" .. tostring(err), err
end

say:set("assertion.tycho", "%s")

for name, judge in pairs(judges) do
  local function callback(state, arguments, level)
    if name == "all_close" and type(arguments[3]) == "string" then
      arguments[3], arguments[4] = nil, arguments[3]
    end
    local note = arguments[NOTE_AT[name]]
    if type(note) == "userdata" then note = nil end -- a further result, as of x:sort()
    state.failure_message = note or rawget(state, "failure_message")
    local ran, holds, finding, result = pcall(judge, table.unpack(arguments, 1, arguments.n))
    if not ran then
      -- A misuse is an error, which no negation turns into a pass. It belongs to the spec's line.
      local err = holds --[[@as any]]
      if not (is_error(err) and in_luassert(err)) then error(err, 0) end
      local hint = rawget(err, "hint") and "; hint: " .. err.hint or ""
      error(("%s: %s%s"):format(err.kind, err.message, hint), level + 1)
    end
    for i = 2, arguments.n do -- they would be formatted, which a dead tensor refuses
      arguments[i] = nil
    end
    arguments[1], arguments.n, arguments.nofmt = name .. ": " .. finding, 1, { true }
    return holds, { result }
  end
  luassert:register("assertion", name, callback, "assertion.tycho", "assertion.tycho")
end

return luassert
