-- What it costs to load a model of 256 MiB and to run it, as a JSON line.
-- Usage: tycho bench/loading.lua FOLDER write, and then with the name of a way in place of "write".
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local timing = require "timing"
local ty = require "tycho"

local LAYERS, WIDTH, ROWS, CALLS = 64, 1024, 64, 5
local folder, way = ...

---@return tycho.Module
local function new_model()
  local layers = {}
  for i = 1, LAYERS do
    layers[i] = ty.nn.Linear(WIDTH, WIDTH)
  end
  return ty.nn.Sequential(layers)
end

local function write()
  local model = new_model()
  local program = ty.program(function() return model(ty.data("x", { "rows", WIDTH })) end)
  ty.save(folder .. "/model.onnx", program)
  ty.save(folder .. "/model.tycho", program)
  ty.save(folder .. "/model.safetensors", model)
  ty.save(folder .. "/bf16.safetensors", model:to "bf16")
end

---@param name string
---@param options? table
---@return function
local function as_module(name, options)
  local model = new_model()
  model:load_state_dict(ty.load(folder .. name, options))
  return ty.jit(function(x) return model(x) end)
end

---@param name string
---@return function
local function as_program(name)
  local program = ty.load(folder .. name)
  return function(x) return program:run { x = x } end
end

local ways = {
  module = function() return as_module "/model.safetensors" end,
  widened = function() return as_module("/bf16.safetensors", { map = true }) end,
  onnx = function() return as_program "/model.onnx" end,
  tycho = function() return as_program "/model.tycho" end,
}

if way == "write" then return write() end
local x, before, start = ty.ones { ROWS, WIDTH }, timing.resident "VmRSS", ty.clock()
local call = assert(ways[way], "usage: loading.lua FOLDER write|module|widened|onnx|tycho")()
call(x)
local first = ty.clock() - start
for _ = 1, CALLS do
  call(x)
end
local row = '{"first": %.6g, "peak": %d, "weights": %d}'
print(row:format(first, timing.resident "VmHWM" - before, 4 * LAYERS * (WIDTH + 1) * WIDTH))
