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

-- The median of nine rounds of about 80 ms.
function timing.warm(call)
  local repeats, rounds = math.max(1, math.floor(0.08 / timing.seconds(call, 3) + 0.5)), {}
  for i = 1, 9 do
    rounds[i] = timing.seconds(call, repeats)
  end
  table.sort(rounds)
  return rounds[5]
end

return timing
