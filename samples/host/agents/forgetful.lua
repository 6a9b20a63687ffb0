-- Remembers shots, and stands where the most similar one arrived. It has a fault: it has room for
-- 200 frames, and never thinks of what comes after.
local shots, ends = ty.zeros { 200, 2 }, ty.zeros { 200, 1 }
local frame = 0

local function act(balls)
  local distances = ((balls:unsqueeze(2) - shots) ^ 2):sum(3)
  return ends[distances:argmin(2)]
end

local function learn(balls, arrivals)
  frame = frame + 1
  shots = shots:put(frame, balls[1])
  ends = ends:put(frame, arrivals[1])
end

return { act = act, learn = learn }
