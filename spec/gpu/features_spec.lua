-- A device together with the features whose code runs on the host.
local device = require "spec.support.device"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local host = require "spec.support.lua_host"
local process = require "spec.support.process"
local ty = require "tycho"
local values = require "spec.support.values"
local PLACE = device.place

local function there(data) return ty.tensor(data):to(PLACE) end

describe("ty.dist on a device #gpu", function()
  local RANK = files.tycho .. " spec/gpu/rank.lua"

  local function line(sum, w)
    local parts = { ("%s f32[2] {%s}"):format(PLACE, sum) }
    for i, way in ipairs { "eager", "jit", "program" } do
      parts[i + 1] = ("%s: %s f32[2] {%s}, %s f32[2] {3, 3}"):format(way, PLACE, w, PLACE)
    end
    return table.concat(parts, "; ") .. "\n"
  end

  it(
    "reduces and trains without mpirun",
    function() assert.same({ line("1, 2", "3, 2"), 0 }, { files.run(RANK) }) end
  )

  local as_rank = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 TYCHO_JOIN_TIMEOUT=x "
  local has_mpi = files.run(as_rank .. RANK):find "TYCHO_JOIN_TIMEOUT must be"
    and select(2, files.run "command -v mpirun") == 0
  local with_mpi = has_mpi and it or pending

  with_mpi("averages the gradients of two ranks, and leaves the weights there", function()
    local command = "LSAN_OPTIONS=suppressions=spec/dist/mpi.supp:print_suppressions=0"
      .. " timeout -k 5 120 mpirun --allow-run-as-root --oversubscribe --bind-to none"
      .. " --mca oob_tcp_if_include lo --mca pml ob1 --mca btl vader,self -n 2 "
    assert.same({ line("3, 6", "2.5, 1"):rep(2), 0 }, { files.run(command .. RANK) })
  end)
end)

describe("a state without the compiler #gpu", function()
  local REFUSED = [[
    local function refused(f, ...)
      local _, err = pcall(f, ...)
      assert(tostring(err):find "TYCHO_ALLOW_COMPILER", "it was allowed")
    end
  ]]

  it("has no device, also if os.execute went after require", function()
    local script = REFUSED
      .. [[local ty = require "tycho"
           os.execute = nil
           print(#ty.info().devices)
           refused(ty.to, ty.ones { 2 }, "gpu")]]
    assert.equal("0\n", (process.run("lua5.4 -e " .. files.quote(script))))
  end)

  it("computes no more on a device that it had, and can still read its tensors", function()
    local script = REFUSED
      .. [[local x = ty.tensor({ 1.0, 2 }):to "gpu"
           local prog = ty.program(function() return ty.data("x", { 2 }) end)
           prog = prog:lower { place = "gpu" }
           prog:run { x = x }
           host.allow(0)
           refused(ty.neg, x)
           refused(prog.run, prog, { x = x })
           print(x:totable()[2])]]
    assert.equal("2.0\n", (host.run({ allowed = host.ALL }, script)))
  end)
end)

describe("with tensors on a device #gpu", function()
  it("check_nan traces a NaN that came in an array", function()
    local array = ty.array({ 2 }):push(there { 0 / 0, 2 })
    local _ <close> = ty.config { check_nan = true }
    local double = ty.jit(function(a) return a:get(1) * 2 end)
    faults.says(faults.raises("NotANumber", double, array), "holds a NaN")
  end)

  it("a break keeps values from inside a composition, with or without jit", function()
    for _, is_on in ipairs { false, true } do
      local _ <close> = ty.config { jit = is_on }
      for _, b in ipairs { ty.param(there(1.0)), ty.param(ty.tensor(1.0)) } do
        local slope = ty.jit(function()
          local y = (b + 1) ^ 3.0
          y:item()
          return ty.gradients(y, b)
        end)
        for _ = 1, 3 do
          assert.near(12, slope():item(), 1e-5)
        end
      end
    end
  end)

  it("the gradient of a custom op may have a loop", function()
    local function is_small(h) return h:sum():lt(9) end
    local op = ty.custom_op {
      name = "same",
      infer = function(x) return x.shape, x.dtype end,
      kernel = function(x) return x end,
      grad = function(dy)
        return (ty.while_loop(is_small, function(h) return h * 2 end, dy))
      end,
    }
    local slope = ty.grad(function(x) return (op(x) * x):sum() end)(there { 1.0, 2 })
    assert.same({ 5, 10 }, slope:totable())
  end)

  it("a draw that falls back leaves the random state on the CPU", function()
    local batches = ty.batches({ x = ty.ones { 4, 2 } }, { size = 2, shuffle = true })
    local prog = ty.program(
      function() return ty.randperm(ty.data("n", { 1 }, "i64")[1]), ty.read(batches).x end
    )
    assert.equal(1, device.count(prog.lower, prog, { place = PLACE }).fallbacks)
  end)

  it("a program for the CPU brings home an embedding whose rows it writes", function()
    local embedding = ty.nn.Embedding(3, 1, { sparse = true })
    embedding.weight:assign(ty.zeros { 3, 1 })
    local opt = ty.optim.SGD(embedding, { lr = 1 })
    local prog = ty.program(
      function() opt:step(ty.gradients(embedding(ty.data("ids", { 2 }, "i64")):sum(), embedding)) end
    ):lower { place = "cpu" }
    prog:run { ids = { 1, 3 } }
    embedding:to(PLACE)
    prog:run { ids = { 3, 3 } }
    assert.equal("cpu", embedding.weight.place)
    assert.same({ { -1 }, { 0 }, { -3 } }, embedding.weight:totable())
  end)

  it("an image is plotted as from the CPU", function()
    local pixels = values.counting({ 200, 200 }, "f32")
    assert.equal(tostring(ty.plot.image(pixels)), tostring(ty.plot.image(pixels:to(PLACE))))
  end)
end)
