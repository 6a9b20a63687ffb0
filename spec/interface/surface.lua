-- Finds every name that a script can reach, by its owner. Run as a script, it prints them as
-- spec/data/names.txt has them.
local core = require "tycho.core"
local ty = require "tycho"
local nn = ty.nn

local function upvalue(f, wanted)
  for i = 1, math.huge do
    local name, value = debug.getupvalue(f, i)
    if name == wanted or not name then return value end
  end
end

-- Its own keys and those of its classes, without metamethods.
local function members(object, found)
  found = found or {}
  for key in next, type(object) == "table" and object or {} do
    if type(key) == "string" and not key:find "^__" then found[key] = true end
  end
  local class = (getmetatable(object) or {}).__index
  return type(class) == "table" and not rawequal(class, object) and members(class, found) or found
end

-- A userdata cannot be asked for its fields, so they are read from the list that its errors use.
local function fields_in(path)
  local file <close> = assert(io.open(path))
  local found = {}
  for name in file:read("a"):match("fields%[%] = (%b{})"):gmatch '"([%w_]+)"' do
    found[name] = true
  end
  return found
end

local function methods_of(x, prefix)
  local found = {}
  for _, op in ipairs(core.op_table()) do
    local name = op.module == prefix and op.name:match "_(.*)"
    if name and x[name] then found[name] = true end
  end
  return found
end

local function full_error()
  local take = nn.module "Take"
  function take.forward(_, i) return ty.ones({ 1 }):take(1, i) end
  local model = nn.Sequential { take() }
  local function body(i) return i + model(i):to "i64" end
  local prog = ty.program(function()
    return ty.while_loop(function(i) return i:lt(5) end, body, 0)
  end)
  return select(2, pcall(prog.run, prog))
end

local function tokenizer()
  local path = os.tmpname()
  local model = '{ "type": "WordPiece", "unk_token": "?", "vocab": { "?": 0 } }'
  assert(io.open(path, "w")):write(('{ "model": %s }'):format(model)):close()
  local ok, result = pcall(ty.tokenizer, path)
  os.remove(path)
  return assert(ok and result, result)
end

local function owners()
  local loader = getmetatable(ty).__index
  for name in pairs(members(upvalue(loader, "submodules"), members(upvalue(loader, "deferred")))) do
    assert(ty[name])
  end
  local prog = ty.program(function() return ty.data("x", {}) * 2 end)
  local batches, err, words = ty.batches(ty.ones { 1 }), full_error(), tokenizer()
  local all = {
    ty = ty,
    tensor = members(core.methods, fields_in "src/lua/tensor/tensor.c"),
    array = methods_of(ty.array {}, "array"),
    tuple = methods_of(ty.tuple { ty.ones {} }, "tuple"),
    program = prog,
    op = fields_in "src/lua/program/op.c",
    module = nn.module "Empty"(),
    optimizer = ty.optim.Adam(nn.Linear(1, 1)),
    error = err,
    frame = err.frames[1],
    config = ty.config(),
    info = members(ty.info(), { devices = true }),
    memory = ty.memory(),
    stats = ty.stats(ty.jit(print)),
    profile = prog:profile { x = 1 },
    scope = ty.scope(),
    batches = members(upvalue(getmetatable(batches).__index, "methods")),
    bar = ty.progress(1),
    figure = ty.plot.line { 1 },
    tokenizer = words,
    stream = words:stream(),
  }
  all.batches.prefetched = batches.prefetched
  for name, value in pairs(ty) do
    if type(value) == "table" then all["ty." .. name] = value end
  end
  return all
end

---@return string[] lines such as "ty.nn Linear", sorted
local function list()
  local lines = {}
  for owner, object in pairs(owners()) do
    for name in pairs(members(object)) do
      lines[#lines + 1] = owner .. " " .. name
    end
  end
  table.sort(lines)
  return lines
end

if ... == nil then print(table.concat(list(), "\n")) end
return list
