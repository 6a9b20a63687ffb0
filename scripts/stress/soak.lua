-- Many steps of ty.jit, which must run in flat memory: soak.lua [STEPS]
local soak = require "spec.support.soak"

local count = tonumber(arg[1]) or 100000
local report = soak.run(count, 10)

print "   step  resident  Lua's heap  tensors   pooled  (KiB)"
for _, at in ipairs(report.usages) do
  local row = "%7d %9d %11d %8d %8d"
  print(row:format(at.step, at.resident >> 10, at.lua >> 10, at.live >> 10, at.pooled >> 10))
end
local errors = {}
for name, times in pairs(report.errors) do
  errors[#errors + 1] = ("%d %s"):format(times, name)
end
table.sort(errors)
print("errors: " .. table.concat(errors, ", "))
soak.expect_flat(report.usages)
print(("soak: %d steps, %d compiles, loss %.3f, flat"):format(count, report.compiles, report.loss))
