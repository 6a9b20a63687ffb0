-- Of a loaded weight that a kernel has packed, only the packed form stays in memory.
local files = require "spec.support.files"
local ty = require "tycho"

local LAYERS, WIDTH, MIB = 48, 512, 1 << 20 -- so that a layer's weights take 1 MiB

local function bytes_of(field)
  return 1024 * tonumber(files.read("/proc/self/status"):match(field .. ":%s*(%d+)"))
end

local function files_in_use()
  collectgarbage()
  collectgarbage()
  return select(2, files.read("/proc/self/maps"):gsub("/#%d+ %(deleted%)", ""))
end

describe("a loaded model", function()
  local disk = files.run [[stat -f -c '%T %a %S' "${TMPDIR:-/var/tmp}"]]
  local kind, blocks, size = disk:match "^(%S+) (%d+) (%d+)"
  if not kind or kind == "tmpfs" or blocks * size < 2 << 30 then
    return pending "it needs a disk with room for temporary files"
  end

  -- Layer i rotates the columns by i.
  local function weight(i) return ty.eye(WIDTH):take(1, (ty.range(1, WIDTH) + i) % WIDTH + 1) end
  local folder, path
  local x = ty.rand { 16, WIDTH }
  local expected = x

  setup(function()
    local weights = {}
    for i = 1, LAYERS do
      weights["w" .. i] = weight(i)
      expected = expected:matmul(weights["w" .. i])
    end
    folder = files.folder()
    path = folder.path .. "/model.safetensors"
    ty.save(path, weights)
  end)
  teardown(function() local _ <close> = folder end)

  local function model_of(tensors)
    local weights = {}
    for i = 1, LAYERS do
      weights[i] = ty.param(tensors["w" .. i])
    end
    local program = ty.program(function()
      local y = ty.data("x", { "rows", WIDTH })
      for i = 1, LAYERS do
        y = y:matmul(weights[i])
      end
      return y
    end)
    return program, weights
  end

  local function run_warm(program)
    for _ = 1, 3 do
      assert.equal(expected, program:run { x = x })
    end
  end

  for name, options in pairs { read = {}, mapped = { map = true } } do
    it(("that is %s is resident once, though it is packed #rss"):format(name), function()
      collectgarbage()
      local before = bytes_of "VmRSS"
      local program = model_of(ty.load(path, options))
      run_warm(program)
      assert.is_true(ty.memory().cached >= LAYERS * MIB)
      assert.is_true(bytes_of "VmRSS" - before < 1.25 * LAYERS * MIB)
    end)
  end

  it("keeps its weights for all readers and writers, whatever becomes of its file", function()
    local copy = folder:write("copy", files.read(path))
    local tensors = ty.load(copy)
    local program, weights = model_of(tensors)
    local last = weights[LAYERS]
    run_warm(program)
    folder:write("copy", "")
    assert.is_true(files_in_use() > 0)
    assert.equal(expected[{ { 1, 1 } }], program:run { x = x[{ { 1, 1 } }] })
    last:assign(last:put(7, 2))
    ty.program(function() last:assign(last + 1) end):run {}
    assert.equal(weight(LAYERS):put(7, 2) + 1, last:detach())
    assert.equal(weight(LAYERS), tensors["w" .. LAYERS])
  end)

  it("has one packed form for all numbers of rows", function()
    local _ <close> = ty.config { threads = 2 }
    local program = model_of(ty.load(path))
    files_in_use()
    for _, rows in ipairs { 16, 16, 512, 512 } do
      program:run { x = ty.ones { rows, WIDTH } }
    end
    assert.is_true(ty.memory().cached <= LAYERS * MIB)
  end)

  it("leaves no file behind", function()
    run_warm((model_of(ty.load(path))))
    assert.equal(0, files_in_use())
  end)

  it("takes no file with page_out = false, nor for weights that were computed", function()
    local computed = model_of(ty.map(function(w) return w * 1 end, ty.load(path)))
    run_warm(computed)
    local _ <close> = ty.config { page_out = false }
    local loaded = model_of(ty.load(path))
    run_warm(loaded)
    assert.equal(0, files_in_use())
  end)

  it("is not packed once single rows have read its weights where they lie", function()
    -- Single rows pack a weight that is small enough for the caches, so these are wider.
    local wide, own = {}, folder.path .. "/wide.safetensors"
    for i = 1, LAYERS // 4 do
      wide["w" .. i] = ty.eye(2 * WIDTH)
    end
    ty.save(own, wide)
    local tensors, rows = ty.load(own), x:tile { 1, 2 }
    local program = ty.program(function()
      local y = ty.data("x", { "rows", 2 * WIDTH })
      for _, w in pairs(tensors) do
        y = y:matmul(w:transpose())
      end
      return y
    end)
    files_in_use()
    program:run { x = rows[{ { 1, 1 } }] }
    for _ = 1, 3 do
      program:run { x = rows }
    end
    assert.is_true(ty.memory().cached < LAYERS * MIB / 3)
  end)
end)
