-- Finds a good call of every public function, by watching the examples of the help run. A function
-- that no example calls is found by walking the library, and is given no arguments.
local topics = require("tycho.repl.topics").all
local ty = require "tycho"

---@class faults.Call
---@field name string
---@field f function
---@field args table with `n`
---@field options table<integer, string[]> by position, the names that its signature offers
---@field uses faults.Call[] later calls of its result, or of the methods of that
---@field result any

-- What has no help of its own: operators, fields, the calls of what is returned, and assertions.
local MORE = {
  "local x = ty.eye(2) local _ = { x + x, x - x, x * x, x / x, x // x, x % x, x ^ x, -x, #x, x == -x }",
  "local x = ty.tensor(1) local _ = { x & x, x | x, x ~ x, ~x, x < x, x <= x }",
  "local x = ty.eye(3) local _ = x[{ { 1, 2, step = 1 }, ty.tensor { 1 } }]",
  "local op = ty.program(function() return ty.data('x', {}):exp() end):op(2) op.callstack = op.callstack",
  "local x = ty.ones { 1, 2, 2 } nn.LSTM(2, 1)(x, { ty.ones { 1, 1, 1 }, ty.ones { 1, 1, 1 } })",
  "local x = ty.ones { 1, 2, 2 } nn.MultiheadAttention(2, 1)(x, x, x, { mask = ty.eye(2):gt(0) })",
  "ty.while_loop(function(i) return i:lt(2) end, function(i, x) return i + 1, x end, 0, ty.eye(2))",
  "ty.save('a.png', ty.ones({ 2, 2 }, 'u8'))",
  "ty.save('a.safetensors', { x = ty.eye(2) }, { metadata = { a = 'b' } })",
  "ty.save('a.tycho', ty.program(function() return ty.data('x', {}) end))",
  "ty.save('a.onnx', ty.program(function() return ty.data('x', {}) end))",
  "ty.plot.line({ 1, 2 }, { a = { 3, 4 } }, { labels = { 'a' } }):svg()",
  "ty.plot.histogram({ 1, 2 }, { range = { 0, 3 } }):svg()",
  "ty.plot.image(ty.eye(2), { range = { 0, 1 } }):svg()",
  "local w = ty.param(ty.eye(2)) ty.optim.Adam({ w }, { betas = { 0.9, 0.9 } }):step { -w }",
  "assert.all_close({ 1, 2 }, ty.range(1, 2), { rtol = 0, atol = 0, equal_nan = true, same_dtype = false })",
  "assert.has_shape({ 2 }, ty.range(1, 2))",
  "assert.gradcheck(ty.exp, ty.ones { 1 })",
  "assert.same_compiled(ty.exp, ty.ones { 1 })",
  "assert.fails_with({ kind = 'InvalidArgument', message = 'exp' }, ty.exp, 'a')",
}

local function sorted_keys(t)
  local keys = {}
  for key in pairs(t) do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

local function name_functions(names, prefix, t)
  for _, key in ipairs(sorted_keys(t)) do
    if type(t[key]) == "function" then names[t[key]] = names[t[key]] or prefix .. key end
  end
end

---Examples get files that stay, and print nothing.
local function environment()
  local count, assertions = 0, {}
  local function tmpname()
    count = count + 1
    return io.open("./file" .. count, "w"):close() and "./file" .. count
  end
  for name in ("all_close has_shape gradcheck same_compiled fails_with"):gmatch "%S+" do
    assertions[name] = function(...)
      local result = require("tycho.busted")[name](...)
      return result
    end
  end
  local os = { tmpname = tmpname, remove = type }
  return {
    ty = ty,
    nn = ty.nn,
    assert = assertions,
    print = tostring,
    tostring = tostring,
    io = io,
    os = os,
    pcall = pcall,
  }
end

local function transferred(info)
  local values = { n = info.ntransfer }
  for i = 1, values.n do
    values[i] = select(2, debug.getlocal(3, info.ftransfer + i - 1))
  end
  for i = 1, info.isvararg and info.what ~= "C" and math.maxinteger or 0 do
    local name, value = debug.getlocal(3, -i)
    if not name then break end
    values.n, values[values.n + 1] = values.n + 1, value
  end
  return values
end

---The calls that the code of an example makes, in order.
local function watch(code, env, foreign)
  local calls, open = {}, {}
  local chunk = load(code, "=example", "t", env)
    or assert(load("return " .. code, "=example", "t", env))
  debug.sethook(function(event)
    local info, caller = debug.getinfo(2, "fnrSu"), debug.getinfo(3, "S")
    if not caller or caller.source ~= "=example" or info.source == "=example" then return end
    if event ~= "return" and not foreign[info.func] then
      open[info.func] = {
        f = info.func,
        name = info.name or "?",
        args = transferred(info),
        options = {},
        uses = {},
      }
      calls[#calls + 1] = open[info.func]
    elseif open[info.func] then
      open[info.func].result = transferred(info)[1]
    end
  end, "cr")
  local ran, err = pcall(chunk)
  debug.sethook()
  assert(ran or err.kind == "Unimplemented", err) -- an optional package may be missing
  return calls
end

---The options in a signature, and its number of parameters.
local function read_signature(signature, first)
  local options, position = {}, first - 1
  local function set_aside(fields)
    local names = {}
    for name in fields:gsub("= %b{}", ""):gmatch "[{,] ([%a_]+)" do
      names[#names + 1] = name
    end
    return "<" .. table.concat(names, " ") .. ">"
  end
  for parameter in signature:gsub("%b{}", set_aside):gmatch "[^(),]+" do
    position = position + 1
    for name in (parameter:match "^ ?<(.*)>" or ""):gmatch "%S+" do
      options[position] = options[position] or {}
      table.insert(options[position], name)
    end
  end
  return options, position
end

local function kind_of(value)
  local meta = getmetatable(value)
  if type(meta) ~= "table" or type(value) == "string" then return type(value) end
  if meta.__name == "tycho.tensor" then -- one of a call that has ended has no fields
    local is_alive, kind = pcall(meta.__index, value, "kind")
    return is_alive and kind or "tensor"
  end
  return meta.__name or "class " .. tostring(rawget(value, "__name"))
end

---Modules share one __call, and sparse values and arrays share ops with tensors.
local function key_of(call) return ("%p %s"):format(call.f, kind_of(call.args[1])) end

local function link_uses(calls)
  for i, call in ipairs(calls) do
    local made = call.result
    for later = i + 1, (type(made) == "table" or type(made) == "function") and #calls or 0 do
      local use = calls[later]
      if rawequal(use.f, made) or rawequal(use.args[1], made) then table.insert(call.uses, use) end
    end
  end
end

local function is_about(call, topic)
  local owner = { ty = ty, nn = ty.nn }
  for part in topic:gmatch "[^.]+" do
    owner = type(owner) == "table" and owner[part]
  end
  return call.name == topic:match "[%w_]+$"
    or rawequal(owner, call.f)
    or rawequal(owner, call.args[1])
end

---Adds what is missing of the library, and of the methods of all that the examples made.
local function add_uncalled(list, made)
  local called = {}
  for _, call in ipairs(list) do
    called[call.f] = true
  end
  local function add(prefix, t, ...)
    for _, key in ipairs(sorted_keys(t)) do
      local f = t[key]
      if type(f) == "function" and not called[f] and key ~= "__gc" then
        called[f] = true
        list[#list + 1] =
          { name = prefix .. key, f = f, args = table.pack(...), options = {}, uses = {} }
      end
    end
  end
  add("ty.", ty)
  for _, key in ipairs(sorted_keys(ty)) do
    if type(ty[key]) == "table" then add(("ty.%s."):format(key), ty[key]) end
  end
  for _, object in ipairs(made) do
    local meta = getmetatable(object)
    if type(meta) == "table" and type(object) ~= "string" then
      add((meta.__name or "object") .. ":", meta, object)
      if type(meta.__index) == "table" then
        add((meta.__name or "object") .. ":", meta.__index, object)
      end
    end
  end
end

---@return faults.Call[]
return function()
  local env, foreign, list, places, made = environment(), {}, {}, {}, {}
  for _, library in ipairs { _G, io, string, env.os, getmetatable(io.stdout).__index } do
    name_functions(foreign, "", library)
  end
  local function add(code, topic)
    local calls = watch(code, env, foreign)
    link_uses(calls)
    for _, call in ipairs(calls) do
      local key, is_main = key_of(call), topic and is_about(call, topic)
      made[#made + 1] = call.result
      if is_main then
        local first = (
          topic:find ":" or call.name ~= topic:match "[%w_]+$" and type(call.args[1]) == "table"
        )
            and 2
          or 1
        call.name, call.options, call.arity = topic, read_signature(topics[topic].signature, first)
      end
      if not topic and (call == calls[#calls] or #call.uses > 0) then key = code .. key end
      if call.name == "?" then call.name = "the call of " .. kind_of(call.args[1]) end
      places[key] = places[key] or #list + 1
      if is_main or not list[places[key]] then list[places[key]] = call end
    end
  end
  for _, topic in ipairs(sorted_keys(topics)) do
    add(topics[topic].example, topic)
  end
  for _, code in ipairs(MORE) do
    add(code)
  end
  add_uncalled(list, made)
  return list
end
