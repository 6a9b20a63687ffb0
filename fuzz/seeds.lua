-- The first inputs of each target: the specs' files, and what Tycho writes of the specs' programs.
-- Each function takes a path for files of its own.
local protobuf = require "fuzz.protobuf"
local ty = require "tycho"

local seeds = {}

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

local function files(patterns)
  local found = {}
  local names <close> = assert(io.popen("ls " .. patterns:gsub("%S+", "spec/data/%0")))
  for name in names:lines() do
    found[#found + 1] = read(name)
  end
  return found
end

local function saved(path, value)
  ty.save(path, value)
  return read(path)
end

local function program_of(case)
  local fn = assert(load("return " .. case.fn, "=case", "t", { ty = ty, nn = ty.nn }))()
  return ty.program(function()
    local inputs = {}
    for i, input in ipairs(case.inputs) do
      inputs[i] = ty.data("x" .. i, input.shape, input.dtype == "f64" and "f32" or input.dtype)
    end
    local y = fn(table.unpack(inputs))
    return y, (case.grads or {})[1] and ty.gradients(y:sum(), inputs[1]) or nil
  end)
end

local function programs()
  local list = {}
  for _, case in ipairs(require "spec.support.programs") do
    list[#list + 1] = case.build()
  end
  for _, case in ipairs(require "spec.data.oracle") do
    list[#list + 1] = program_of(case)
  end
  return list
end

---Without types and origins, far more of the changed texts are programs.
local function bare(text)
  text = text:gsub("\nframes %b{}", ""):gsub("\norigins %b{}", ""):gsub("\nbuilt {.-\n}", "")
  return (
    text:gsub("[^\n]+", function(line)
      line = line:gsub("  %-%- .*", "")
      return (line:find "[{}]" or line:find "%(%)") and line or (line:gsub(" : .*", ""))
    end)
  )
end

function seeds.ir()
  local texts = {}
  for i, program in ipairs(programs()) do
    table.insert(texts, bare(tostring(program)))
    table.insert(texts, bare(tostring(program:compiled())))
    if i <= #require "spec.support.programs" then table.insert(texts, tostring(program)) end
  end
  return texts
end

function seeds.tycho(path)
  local found = files "saved/*.tycho"
  for i, program in ipairs(programs()) do
    found[#found + 1] = saved(path .. ".tycho", i % 3 == 0 and program:compiled() or program)
  end
  return found
end

---Copies a file that a seed refers to.
local function put_beside(path, name)
  local file <close> = assert(io.open(path:match ".*/" .. name, "wb"))
  assert(file:write(read("spec/data/files/" .. name)))
end

function seeds.safetensors(path)
  put_beside(path, "model-00001-of-00002.safetensors")
  put_beside(path, "model-00002-of-00002.safetensors")
  return files "files/*.safetensors files/*.json"
end

function seeds.numpy() return files "files/*.np[yz]" end
function seeds.idx() return files "files/*-ubyte*" end
function seeds.csv() return files "files/*.csv" end

function seeds.tokenizer()
  local data, texts = ty.hub.json "spec/models/tokenizer_cases.json", {}
  for i, case in ipairs(data.cases) do
    texts[i] = ('{%s,\n"model": %s}'):format(case.parts, data.models[case.model])
  end
  return texts
end

local GRAPH, NODE, INITIALIZER, INPUT, OUTPUT =
  7 << 3 | 2, 1 << 3 | 2, 5 << 3 | 2, 11 << 3 | 2, 12 << 3 | 2
local NAME = { [NODE] = 2 << 3 | 2, [INITIALIZER] = 8 << 3 | 2, [INPUT] = 1 << 3 | 2 }

---Whether a node, an initializer or an input of a graph gives a name that `users` has.
local function is_used(field, users)
  for _, part in ipairs(protobuf.decode(field.value)) do
    local is_name = part.tag == NAME[field.tag]
    if is_name and users:find("\10" .. string.pack("s1", part.value), 1, true) then return true end
  end
end

local function only_for(output, graph)
  local kept, users = { output }, output.value
  for _, tag in ipairs { NODE, INITIALIZER, INPUT } do
    for i = #graph, 1, -1 do
      if graph[i].tag == tag and is_used(graph[i], users) then
        table.insert(kept, 1, graph[i])
        users = users .. graph[i].value
      end
    end
  end
  return protobuf.encode(kept)
end

---A model for each output, since a small one loads sooner and has less that does not matter.
local function add_parts(found, bytes)
  local model = protobuf.decode(bytes)
  for _, field in ipairs(model) do
    local graph = field.tag == GRAPH and protobuf.decode(field.value) or {}
    for _, output in ipairs(graph) do
      if output.tag == OUTPUT then
        field.value = only_for(output, graph)
        found[#found + 1] = protobuf.encode(model)
      end
    end
  end
end

function seeds.onnx(path)
  put_beside(path, "external.onnx.data")
  local found = files "files/*.onnx"
  for _, case in ipairs(require "spec.data.onnx") do
    add_parts(found, case.model)
  end
  return found
end

return seeds
