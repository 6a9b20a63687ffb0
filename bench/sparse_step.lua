-- A sparse Adam step on the same 256 rows of width 64, in a small table and in a large one.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local timing = require "timing"
local ty = require "tycho"

local feed = { ids = ty.randperm(10000)[{ { 1, 256 } }] }

local function seconds(height)
  local embed = ty.nn.Embedding(height, 64, { sparse = true })
  local opt = ty.optim.Adam(embed)
  local step = ty.program(
    function() opt:step(ty.gradients((embed(ty.data("ids", { 256 }, "i64")) ^ 2):sum(), embed)) end
  )
  step:run(feed)
  return timing.warm(function() step:run(feed) end)
end

local small, large = seconds(10000), seconds(1000000)
local row = "10,000 rows %.0f us, 1,000,000 rows %.0f us: ratio %.2f (%s 2)"
print(
  row:format(small * 1e6, large * 1e6, large / small, large <= 2 * small and "at most" or "OVER")
)
