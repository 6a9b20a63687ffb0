-- Kills a process in the middle of saving: kills.lua [COUNT]
local kills = require "spec.support.kills"

local count = tonumber(arg[1]) or 200
local MOMENTS = { "with no file open", "with a part written", "with the data written" }
local LEFT = { "the old file", "the new file", "a temporary file" }

math.randomseed(1)
for _, named in ipairs { false, true } do
  local seen = kills.run(count, named)
  print(
    ("kills: %d, %s; each left a whole file"):format(
      count,
      named and "without O_TMPFILE" or "as it is"
    )
  )
  for _, moment in ipairs(MOMENTS) do
    print(("%6d came %s"):format(seen[moment] or 0, moment))
  end
  for _, left in ipairs(LEFT) do
    print(("%6d left %s"):format(seen[left] or 0, left))
  end
  assert((seen[MOMENTS[1]] or 0) < count, "no kill came in the middle of a save")
end
