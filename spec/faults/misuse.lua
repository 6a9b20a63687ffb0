-- faulty_lua misuse.lua [STRIDE [PATTERN]]: spoils a good call of each public function, one place
-- at a time, with each bad value and in each way to run. A place is an argument, a field inside
-- one, or an option. With a stride it takes only a share, which is the same each time.
local bad_values = require "spec.faults.bad_values"
local host = require "host"
local ty = require "tycho"

local stride, pattern = ...
stride, pattern = tonumber(stride or 1), pattern or ""

local DEEPEST_FIELD, MOST_FIELDS, CASES_IN_A_PROCESS = 3, 4, 2000

-- The user's line, on which errors must fall. It is no tail call, which would erase it.
local invoke =
  load("local f = ... local results = table.pack(f(select(2, ...))) return results", "=caller")

local function is_plain(value) return type(value) == "table" and not getmetatable(value) end

local function is_dense(value)
  local meta = getmetatable(value)
  return type(meta) == "table"
    and meta.__name == "tycho.tensor"
    and pcall(ty.tobytes, value)
    and value.kind == "dense"
end

local function add_fields(places, path, t)
  local keys = {}
  for key in pairs(#path < DEEPEST_FIELD and is_plain(t) and t or {}) do
    keys[#keys + 1] = (type(key) == "string" or key == 1 or key == #t) and key or nil
  end
  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
  for i = 1, math.min(#keys, MOST_FIELDS) do
    local inner = { table.unpack(path) }
    inner[#inner + 1] = keys[i]
    places[#places + 1] = inner
    add_fields(places, inner, t[keys[i]])
  end
end

---@return any[][] paths of keys into the arguments
local function places_of(call)
  local places = {}
  for position = 1, call.arity or call.args.n + 1 do
    places[#places + 1] = { position }
    add_fields(places, { position }, call.args[position])
    for _, name in ipairs(call.options[position] or {}) do
      places[#places + 1] = { position, name }
    end
  end
  return places
end

local function with(t, path, depth, value)
  local copy = {}
  for key, inner in pairs(is_plain(t) and t or {}) do
    copy[key] = inner
  end
  local key = path[depth]
  if depth < #path then value = with(copy[key], path, depth + 1, value) end
  copy[key] = value
  return copy
end

---Makes the call, and then uses what it made as the example did: a fault may wait until then.
local function perform(call, args)
  local made = invoke(call.f, table.unpack(args, 1, args.n))[1]
  for _, use in
    ipairs(
      getmetatable(made) == getmetatable(call.result)
          and type(made) == type(call.result)
          and call.uses
        or {}
    )
  do
    local is_called = rawequal(use.f, call.result)
    local later = is_called and use.args or with(use.args, { 1 }, 1, made)
    invoke(is_called and made or use.f, table.unpack(later, 1, later.n))
  end
  return type(made) == "userdata" and made or nil
end

local function as_program(call, args, feed)
  local given = with(args, { "n" }, 1, args.n)
  for i = 1, args.n do
    if rawequal(args[i], call.args[i]) and is_dense(args[i]) then
      local shape = args[i].shape
      shape[1] = shape[1] and "rows" .. i
      given[i], feed["x" .. i] = ty.data("x" .. i, shape, args[i].dtype), args[i]
    end
  end
  return perform(call, given)
end

local WAYS = {
  { "eagerly", function(call, args) invoke(tostring, perform(call, args)) end },
  { "under ty.jit", function(call, args) invoke(ty.jit(perform), call, args) end },
  {
    "in a program",
    function(call, args)
      local feed = {}
      local prog = invoke(ty.program, function() return as_program(call, args, feed) end)[1]
      invoke(prog.run, prog, feed)
    end,
  },
}

---Lua itself gives a metamethod its object. With any other it must not crash, and no more.
local function spoils_receiver(case)
  local meta = getmetatable(case.call.args[1])
  for key, f in
    pairs(#case.place == 1 and case.place[1] == 1 and type(meta) == "table" and meta or {})
  do
    if f == case.call.f and key:find "^__" and meta.__name ~= "tycho.tensor" then return true end
  end
  return false
end

---@return string? fault
local function judge(err)
  local meta = getmetatable(err)
  if type(meta) ~= "table" or meta.__name ~= "tycho.error" then
    -- The example's own functions may fail, and an assertion fails with a string.
    local text = tostring(err)
    local is_users = text:find "^example:" or text:find "^[^:]*spec/faults/calls.lua:%d+: "
    return not is_users and "a raw error: " .. text or nil
  end
  if err.kind == "Internal" then return "Internal: " .. err.message end
  local is_placed = err.file == "caller"
    or err.file == "example"
    or (err.file or ""):find "spec/faults/calls.lua$"
    or err.op == "input" and err.file:find "bad_values.lua$" -- where a program declared it
  return not is_placed and ("an error at %s: %s"):format(err.file, err.message) or nil
end

local function describe(case)
  return ("%s, %s as %s, %s"):format(
    case.call.name,
    case.bad[1],
    table.concat(case.place, "."),
    case.way[1]
  )
end

---A loop that never ends, and billions of runs, are what the caller asked for.
local function is_endless(call, place, bad)
  if call.name:find "while_loop$" then return place[1] == 3 end
  return (place[2] == "runs" or place[2] == "warmup") and (math.tointeger(bad[1]) or 0) >= 1 << 31
end

local function add_cases(cases, call)
  for _, place in ipairs(places_of(call)) do
    for _, bad in ipairs(bad_values) do
      for _, way in ipairs(WAYS) do
        local is_taken = math.random(stride) == 1 and not is_endless(call, place, bad)
        cases[#cases + 1] = is_taken and { call = call, place = place, bad = bad, way = way } or nil
      end
    end
  end
end

---Before each case it notes where it is and the failures so far, which outlasts a crash.
local function try_from(cases, first)
  local failures, seen, options = 0, {}, ty.config()
  for at = first, #cases do
    local case, call = cases[at], cases[at].call
    host.note(at .. " " .. failures)
    local args = with(call.args, case.place, 1, (case.bad[2]()))
    args.n = math.max(args.n, case.place[1])
    local ran, err = pcall(case.way[2], call, args)
    ty.config(options)
    local fault = not ran and not spoils_receiver(case) and judge(err)
    failures = failures + (fault and 1 or 0)
    if fault and not seen[fault:sub(1, 80)] then
      seen[fault:sub(1, 80)] = true
      io.stderr:write(("FAIL  %s: %s\n"):format(describe(case), fault))
    end
  end
  host.note(#cases + 1 .. " " .. failures)
end

local function sweep(cases)
  local first, failures = 1, 0
  while first <= #cases do
    local note, ending = host.apart(try_from, cases, first)
    local at, count = note:match "(%d+) (%d+)"
    at = tonumber(at)
    if ending then
      io.stderr:write(
        ("FAIL  %s: %s\n"):format(cases[at] and describe(cases[at]) or "closing Lua", ending)
      )
    end
    first, failures = at + 1, failures + count + (ending and 1 or 0)
  end
  return failures
end

math.randomseed(stride)
ty.config { threads = 1, native = false }
-- One huge tensor is refused, as by a machine that is too small. Many small ones are a runaway.
host.limit_tensors(256 << 20)
host.silence()

local all, cases, calls, made, failures = require "spec.faults.calls"(), {}, 0, 0, 0
for i, call in ipairs(all) do
  if call.name:find(pattern) then
    calls = calls + 1
    add_cases(cases, call)
  end
  if #cases >= CASES_IN_A_PROCESS or i == #all then
    cases, made, failures = {}, made + #cases, failures + sweep(cases)
  end
end
io.stderr:write(
  ("misuse: %d good calls, %d spoilt ones, %d failures\n"):format(calls, made, failures)
)
return made > 0 and failures == 0
