-- Goes to each limit and just past it: limits.lua [WORDS OF A ROW]
local limits = require "spec.support.limits"

local count, failures = 0, 0
print "inside    past  (seconds of the processor, with making the input)"
for _, case in ipairs(limits.cases) do
  if case.row:find(arg[1] or "", 1, true) then
    local ok, err = pcall(function()
      local inside = case.only_past and "-" or ("%.2f"):format(limits.inside(case))
      print(
        ("%6s %7.2f  %s: %s"):format(inside, limits.past(case), case.row, case.shown or case.most)
      )
    end)
    if not ok then print(("FAIL  %s: %s"):format(case.row, err)) end
    count, failures = count + 1, failures + (ok and 0 or 1)
  end
end
print(("limits: %d cases, %d failed"):format(count, failures))
os.exit(failures == 0)
