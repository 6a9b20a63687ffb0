-- Times workloads, and prints a JSON line for each with the keys of bench/peers/speed.py.
-- Usage: tycho bench/run.lua [WORKLOAD ...] [--threads N] [--list]
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local timing = require "timing"
local ty = require "tycho"
local workloads = require "workloads"

local function build(workload, opt)
  return ty.program(function()
    local inputs = {}
    for i, x in ipairs(workload.inputs) do
      inputs[i] = ty.data("x" .. i, x.shape, x.dtype)
    end
    local result = workload.model(workload.params, table.unpack(inputs))
    if opt then opt:step(ty.gradients(result, workload.params)) end
    return result
  end)
end

local function measure(name)
  local workload, feed = workloads[name](), {}
  local opt = workload.train and ty.optim.Adam(workload.params, { lr = 1e-3 })
  for i, x in ipairs(workload.inputs) do
    feed["x" .. i] = x
  end
  local prog
  local first = timing.seconds(function()
    prog = build(workload, opt)
    prog:run(feed)
  end, 1)
  local warm = timing.warm(function() prog:run(feed) end)
  local row =
    '{"peer": "tycho", "workload": "%s", "threads": %d, "seconds": %.6g, "first_call": %.6g}'
  print(row:format(name, ty.info().threads, warm, first))
end

local all, chosen = {}, {}
for name in pairs(workloads) do
  all[#all + 1] = name
end
table.sort(all)

local words = table.move(arg, 1, #arg, 1, {})
while words[1] do
  local word = table.remove(words, 1)
  if word == "--list" then
    return print(table.concat(all, "\n"))
  elseif word == "--threads" and math.tointeger(tonumber(words[1] or "")) then
    ty.config { threads = tonumber(table.remove(words, 1)) }
  elseif workloads[word] then
    chosen[#chosen + 1] = word
  else
    io.stderr:write(
      ("run.lua: '%s' is not --threads N, --list, or one of: %s\n"):format(
        word,
        table.concat(all, " ")
      )
    )
    os.exit(2)
  end
end

for _, name in ipairs(#chosen > 0 and chosen or all) do
  measure(name)
end
