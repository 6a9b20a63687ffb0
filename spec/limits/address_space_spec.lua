-- Under a cap on address space there is a result or a clear error. The sanitizers cannot run under
-- one, hence the tag #rss.
local files = require "spec.support.files"

local MIB = 1024

local WORK = {
  ["an f64 product"] = [[
    local x = ty.ones({ 600, 600 }, "f64")
    assert(x:matmul(x):mean():item() == 600)]],
  ["linear algebra"] = [[assert(ty.linalg.det(ty.eye(100)):item() == 1)]],
  ["generated code"] = [[
    ty.config { native = "wait" }
    local f = ty.jit(function(x) return (x * 2 + 1):max() end)
    for _ = 1, 4 do assert(f(ty.ones { 500, 500 }):item() == 3) end]],
  ["oneDNN"] = [[
    local w = ty.ones { 32, 16, 3, 3 }
    local prog = ty.program(function() return ty.data("x", { 4, 16, 32, 32 }):conv2d(w):max() end)
    local found, lowered = pcall(prog.lower, prog, { backend = "onednn" })
    if not found and lowered.kind ~= "Unimplemented" then error(lowered) end
    assert((found and lowered or prog):run({ x = ty.ones { 4, 16, 32, 32 } }):item() == 144)]],
}

local function run(flag, mebibytes, code)
  local command = "ulimit %s %d; TYCHO_THREADS=64 timeout -s KILL 60 %s -l ty=tycho -e %s"
  return files.run(command:format(flag, mebibytes * MIB, files.tycho, files.quote(code)))
end

describe("under a cap on address space #rss #slow", function()
  for name, code in pairs(WORK) do
    it(name .. " gives its result, or with a low cap ResourceExhausted", function()
      for _, flag in ipairs { "-v", "-d" } do
        for cap = 30, 270, 20 do
          local output, status = run(flag, cap, code)
          if status ~= 0 then assert.matches("^%(command line%):%d+: ResourceExhausted", output) end
        end
        assert.same({ "", 0 }, { run(flag, 400, code) })
        assert.same({ "", 0 }, { run(flag, 2000, code) })
      end
    end)
  end

  it("threads leave the room to tensors", function()
    local code = "print(ty.ones({ 512, 512 }):matmul(ty.ones { 512, 512 }):max():item(), "
      .. "ty.ones({ 60, 1024, 1024 }):max():item())"
    assert.same({ "512.0\t1.0\n", 0 }, { run("-v", 400, code) })
  end)

  it("linear algebra works once there is room again", function()
    local code = [[
      local x, ballast = ty.eye(20) * 2, ty.ones { 70, 1024, 1024 }
      print(select(2, pcall(ty.linalg.inv, x)).kind)
      ballast = nil
      collectgarbage()
      print(ty.linalg.inv(x):max():item())]]
    assert.same({ "ResourceExhausted\n0.5\n", 0 }, { run("-v", 400, code) })
  end)
end)
