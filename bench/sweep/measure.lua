-- Times one case of the sweep, as measure.py does for a peer. It is a request of bench/serve.lua.
local cases = require "sweep.cases"
local timing = require "timing"
local ty = require "tycho"

local SAMPLES = 32

---A case NAME_grad is NAME with its gradients.
---@param family string
---@param name string
---@return function
local function find(family, name)
  local all = require("sweep." .. family)
  local forward = all[name:match "^(.*)_grad$"]
  return forward and cases.backward(forward) or assert(all[name], "Tycho's side has no such case")
end

---@param path string
---@return tycho.Tensor|string
local function argument(path)
  if not path:find "%.input$" then return path end
  local kind, x = next(ty.load(path))
  x = ty.frombytes(x:tobytes(), x.shape, x.dtype) -- in Tycho's own memory, whatever a load does
  return kind == "index" and x + 1 or x
end

---@param result any
---@return integer count of its elements
---@return string picks some of them, between commas
local function sample(result)
  if result == nil then return 0, "" end
  local flat = (type(result) == "userdata" and result or ty.tensor(result)):flatten()
  local picks = {}
  for i = 1, SAMPLES do
    local x = flat[(i - 1) * 1000003 % #flat + 1]:to("f64"):item()
    picks[i] = x * 0 == 0 and ("%.17g"):format(x) or "NaN"
  end
  return #flat, table.concat(picks, ", ")
end

---A result that took no memory is a view, and so has not been computed.
---@param call function
local function check_computed(call)
  local before = ty.memory().allocated
  local result = call()
  local large = type(result) == "userdata" and result:numel() >= 4096
  assert(not large or ty.memory().allocated - before >= result:numel(), "the result is a view")
end

---@param budget string seconds
---@param family string
---@param name string
---@param ... string the paths of the inputs
---@return string json
local function measure(budget, family, name, ...)
  local inputs = { ... }
  for i, path in ipairs(inputs) do
    inputs[i] = argument(path)
  end
  local call = cases.bind(find(family, name), table.unpack(inputs))
  local result = call()
  if type(result) == "function" then
    call, result = result, result()
  end
  check_computed(call)
  local count, picks = sample(result)
  timing.settle(call)
  local row = '{"count": %d, "sample": [%s], "seconds": %.6g}'
  return row:format(count, picks, timing.best(call, assert(tonumber(budget))))
end

---@param text string the arguments of `measure`, between tabs
---@return string json
return function(text)
  local job = {}
  for word in text:gmatch "[^\t]+" do
    job[#job + 1] = word
  end
  ty.config { native = "wait" }
  collectgarbage()
  local ok, answer = pcall(measure, table.unpack(job))
  return ok and answer or ('{"error": "%s"}'):format(tostring(answer):gsub('[%c"\\]', " "))
end
