-- What belongs to the host's process stays as the host had it.
local device = require "spec.support.device"
local process = require "spec.support.process"

local PRELUDE = [[
  local probe = require "host_probe"
  local function work()
    ty.seed(1)
    local x = ty.randn({ 400, 400 }, "f64")
    return ty.linalg.solve(x, x:matmul(x)):tobytes()
  end
]]

local function run(code, variables)
  return process.lua(PRELUDE .. code, (variables or "") .. " lua5.4")
end

describe("a host that uses OpenBLAS itself #slow", function()
  it("keeps its number of threads, which changes no bit of Tycho's results", function()
    local code = [[
      probe.blas_threads(3)
      local first = work()
      print(probe.blas_threads(), probe.blas_product())
      probe.blas_threads(1)
      print(work() == first, probe.blas_threads())]]
    assert.equal("3\t300.0\ntrue\t1\n", run(code))
  end)

  it("finds no kernels for a far older processor, and its environment unchanged", function()
    local code = [[
      local given = os.getenv "OPENBLAS_CORETYPE"
      work()
      local is_old = probe.blas_core() == "Prescott" and ty.info().isa:find "avx" and not given
      print(not is_old, os.getenv "OPENBLAS_CORETYPE" == given)]]
    assert.equal("true\ttrue\n", run(code))
  end)

  it("finds the usual number if it comes after Tycho", function()
    local code = "print(probe.blas_threads(), probe.blas_product())"
    for _, variables in ipairs { "", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=2" } do
      assert.equal(run(code, variables), run("work() " .. code .. " work()", variables))
    end
  end)
end)

describe("a host's rounding", function()
  it("holds on all threads, also on those that began before it #threads", function()
    local code = [[
      local x = ty.rand { 1 << 21 }
      local function third(threads)
        local _ <close> = ty.config { threads = threads }
        return (x / 3):tobytes()
      end
      local nearest = third(4)
      probe.round_upward()
      print(third(4) == third(1), third(4) == nearest)]]
    assert.equal("true\tfalse\n", run(code))
  end)
end)

describe("a device #gpu", function()
  it("leaves the host's signal handlers and environment as they were", function()
    local code = [[
      local function settings()
        local caught = io.open("/proc/self/status"):read("a"):match "SigCgt:%%s*(%%x+)"
        return caught:sub(-8) .. io.popen("env"):read "a"
      end
      local before = settings()
      local x = ty.ones({ 8, 8 }):to %q
      print((x:matmul(x) + 1):sum():item(), settings() == before)]]
    assert.equal("576.0\ttrue\n", run(code:format(device.place)))
  end)
end)
