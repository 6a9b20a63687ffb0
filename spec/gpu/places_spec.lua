-- Tensors, variables and modules in another place. These few kernels compile quickly enough for
-- `make test`; the other files here are for `make test-gpu`.
local device = require "spec.support.device"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"
local values = require "spec.support.values"
local nn, PLACE = ty.nn, device.place

describe("a place #device", function()
  it("is listed by ty.info, and 'gpu' is the first", function()
    local devices, found = ty.info().devices, nil
    for _, each in ipairs(devices) do
      if each.place == PLACE then found = each end
    end
    assert.is_string(found.name)
    assert.is_true(found.memory > 0)
    assert.equal(devices[1].place, ty.ones({ 2 }):to("gpu").place)
    local listed = {}
    for key in pairs(ty.info()) do
      listed[key] = true
    end
    assert.is_true(listed.devices)
  end)

  it("costs nothing until it is used", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      [[local ty = require "tycho"
        local _ = ty.info().version, ty.ones({ 2 }):to("cpu"):sum():item()
        print(io.open("/proc/self/maps"):read("a"):find "libOpenCL")]]
    )
    assert.equal("nil\n", (folder:run(files.tycho .. " run.lua")))
  end)

  it("says what to install where there is no device", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      'print(select(2, pcall(require("tycho").to, require("tycho").ones { 2 }, "gpu")))'
    )
    local output =
      folder:run("CUDA_VISIBLE_DEVICES= OCL_ICD_VENDORS=none.icd " .. files.tycho .. " run.lua")
    faults.says(output, "run.lua:1: Unimplemented: to: there is no GPU", "pocl-opencl-icd")
  end)

  it("must have a known name", function()
    faults.says(faults.raises("InvalidArgument", ty.to, ty.ones { 2 }, "gpus"), "'opencl'")
    local prog = ty.program(function() return ty.data("x", {}) end)
    faults.says(faults.raises("InvalidArgument", prog.lower, prog, { place = "tpu" }), "'tpu'")
  end)

  it("takes every dtype there and back, with any strides", function()
    for dtype in ("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      local x = values.strided((values.counting { 2, 3 } % 3):to(dtype))
      local there = x:to(PLACE)
      assert.same({ PLACE, dtype, x:totable() }, { there.place, there.dtype, there:totable() })
      assert.equal("cpu", there:to("cpu").place)
      assert.is_true(there == x and there:tobytes() == x:tobytes())
    end
    assert.same({ {}, {} }, ty.zeros({ 2, 0 }):to(PLACE):totable())
  end)

  it(
    "shows in a tensor's text",
    function() assert.equal(PLACE .. " f32[2] {1, 1}", tostring(ty.ones({ 2 }):to(PLACE))) end
  )

  it("cannot be mixed with another in one op, and the error names `to`", function()
    local here = ty.ones { 3 }
    local there = here:to(PLACE)
    local function add(a, b) return a + b end
    for _, fn in ipairs { add, ty.jit(add) } do
      local err = faults.raises("InvalidArgument", fn, here, there)
      faults.at(err, "local function add")
      faults.says(err, "f32[3] is on cpu, and f32[3] on " .. PLACE, ('x:to("%s")'):format(PLACE))
    end
    faults.raises("InvalidArgument", ty.concat, { there, here })
  end)

  it("takes numbers and scalars of the CPU with no transfer", function()
    local x = ty.tensor({ 1.0, 2 }):to(PLACE)
    local y
    assert.equal(0, device.count(function() y = x * 2 * ty.tensor(3.0) end).uploaded)
    assert.same({ PLACE, { 6, 12 } }, { y.place, y:totable() })
  end)

  it("is kept by a variable that is assigned from elsewhere", function()
    local there, here = ty.state(ty.zeros({ 2 }):to(PLACE)), ty.state(ty.zeros { 2 })
    there:assign(ty.tensor { 1.0, 2 })
    here:assign(there)
    assert.same({ PLACE, "cpu", { 1, 2 } }, { there.place, here.place, here:totable() })
  end)

  it("is given to all of a module by m:to, and its state saves and loads", function()
    local folder <close> = files.folder()
    local model, other = nn.BatchNorm1d(2):to(PLACE), nn.BatchNorm1d(2)
    other.weight:assign(ty.tensor { 3.0, 4 })
    model:load_state_dict(other:state_dict())
    assert.same({ PLACE, PLACE }, { model.weight.place, model.running_mean.place })
    ty.save(folder.path .. "/m.safetensors", model:state_dict())
    assert.same({ 3, 4 }, ty.load(folder.path .. "/m.safetensors").weight:totable())
    assert.equal("cpu", model:to("cpu").weight.place)
  end)

  it("is refused for a sparse value, and for the data of batches", function()
    faults.says(
      faults.raises("Unimplemented", ty.to, ty.eye(2):to_csr(), PLACE),
      "stays on the CPU"
    )
    local err = faults.raises("InvalidArgument", function()
      for _ in ty.batches({ x = ty.ones({ 4, 2 }):to(PLACE) }, { size = 2 }) do
        error "there was a batch"
      end
    end)
    faults.says(err, "move each batch")
  end)

  it("has its kernels cached on disk, and a damaged one is compiled again", function()
    local folder <close> = files.folder()
    folder:write(
      "run.lua",
      ([[local ty = require "tycho"
         local y = (-ty.tensor({ 1.0, 2 }):to %q):totable()
         print(y[2], ty.memory(%q).built, ty.memory(%q).cached)]]):format(PLACE, PLACE, PLACE)
    )
    local command = ("POCL_CACHE_DIR=%s/pocl XDG_CACHE_HOME=%s %s run.lua"):format(
      folder.path,
      folder.path,
      files.tycho
    )
    assert.equal("-2.0\t1\t0\n", (folder:run(command)))
    assert.equal("-2.0\t0\t1\n", (folder:run(command)))
    folder:run "truncate -s 100 tycho/kernels/*"
    assert.equal("-2.0\t1\t0\n", (folder:run(command)))
  end)
end)
