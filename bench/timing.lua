-- Timing by the method of bench/peers/speed.py.
local ty = require "tycho"

local timing = {}

function timing.seconds(call, repeats)
  local start = ty.clock()
  for _ = 1, repeats do
    call()
  end
  return (ty.clock() - start) / repeats
end

function timing.median(rounds, measure)
  local times = {}
  for i = 1, rounds do
    times[i] = measure()
  end
  table.sort(times)
  return times[(rounds + 1) // 2]
end

-- Nine rounds of about 80 ms.
function timing.warm(call)
  local repeats = math.max(1, math.floor(0.08 / timing.seconds(call, 3) + 0.5))
  return timing.median(9, function() return timing.seconds(call, repeats) end)
end

return timing
