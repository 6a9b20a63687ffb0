-- tycho.h, through api_check.c, on programs that are saved here.
local assert = require "tycho.busted"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

local function built(name) return (files.tycho_path:gsub("[^/]*$", name, 1)) end

local function affine()
  local y = ty.data("x", { "n", 2 }):matmul(ty.tensor({ { 1, 2 }, { 3, 4 } }, "f32")):named "y"
  return { y, { row = y:take(1, ty.data("row", {}, "i64")) } }
end

local function repeated(turns, body, first)
  local function test(i) return i:lt(turns) end
  return ty.while_loop(test, function(i, x) return i + 1, body(x) end, ty.tensor(0.0), first)
end

local function powers()
  local weight = ty.data("weight", { 64, 64 })
  return select(2, repeated(4, function(x) return x:matmul(weight) end, ty.ones { 32, 64 })):max()
end

local function count() return (repeated(ty.data("end", {}), ty.neg, ty.tensor(1.0))) end

describe("a C host", function()
  local folder, program
  local function path(name) return folder.path .. "/" .. name end

  local function check(name)
    local command = files.tycho:gsub("[^/]*$", "api_check'", 1)
    local output, status =
      folder:run(("TYCHO_THREADS=2 TYCHO_NATIVE=0 %s %s"):format(command, name))
    assert.equal(0, status, output)
    return output
  end

  lazy_setup(function()
    folder, program = files.folder(), ty.program(affine)
    ty.save(path "affine.tycho", program)
    ty.save(path "powers.tycho", ty.program(powers))
    ty.save(path "count.tycho", ty.program(count))
    ty.save(path "sparse.tycho", ty.program(function() return ty.eye(2):to_csr() end))
    ty.save(path "w.safetensors", { w = ty.ones { 2 } })
    folder:write("model.onnx", files.read "spec/data/files/dynamic_batch.onnx")
    folder:write("discount.so", files.read(built "discount.so"))
  end)
  lazy_teardown(function() folder:__close() end)

  for _, case in ipairs {
    { "tensors", "copies and borrows tensors, and hears when memory is given back" },
    { "no_copy", "runs on its own buffer without a copy, and may change that between runs" },
    { "no_stale_forms", "never gets a packed form of what its buffer held before" },
    { "no_aliases", "finds no output, constant or variable in its own memory" },
    { "building", "builds programs from ops by name, with options" },
    { "places", "gets its own file and line in errors, from building and from running" },
    { "bad_calls", "learns of the first bad call to a builder as it finishes" },
    { "nonsense", "gets errors for NULL and for nonsense" },
    { "any_order", "frees objects in any order" },
    { "memory_cap", "caps memory, and a run that meets the cap changes no variable" },
    { "cache_gives_way", "gets the memory of cached weights back for tensors under a cap" },
    { "thread_cap", "caps threads" },
    { "two_crews", "gets workers for each of two contexts that run at once #threads" },
    { "interrupt", "interrupts a run from another thread #threads" },
    { "two_threads", "loads a plug-in and runs it in two contexts at once #threads" },
    { "dlpack", "passes tensors in and out by DLPack" },
  } do
    it(case[2], function() check(case[1]) end)
  end

  it("runs a script's program, reads the script's line in an error, and saves it again", function()
    local take = faults.ops_named(program, "take")[1]
    assert.equal(("%s:%d take #%d\n"):format(take.file, take.line, take.id), check "saved")
    local results = ty.load(path "again.tycho"):run { x = { { 1, 0 } }, row = 1 }
    assert.all_close({ 1, 2 }, results[2].row)
  end)

  it("trains a variable by its gradient, and saves it for a script", function()
    check "training"
    assert.all_close(2.625, ty.load(path "trained.tycho"):variables().w)
  end)
end)
