local core = require "tycho.core"
local expect = require "spec.training.expect"
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"
local values = require "spec.support.values"

describe("ty.save", function()
  local folder
  before_each(function() folder = files.folder() end)
  after_each(function() folder:__close() end)

  local function save(name, ...)
    ty.save(folder.path .. "/" .. name, ...)
    return folder.path .. "/" .. name
  end
  local function listing() return (folder:run "ls -A") end

  it("writes the same bytes as NumPy", function()
    for _, name in ipairs { "bool.npy", "i64.npy", "f64_scalar.npy", "u8_empty.npy" } do
      assert.equal(support.fixture(name), files.read(save("x.NPY", ty.load(support.DATA .. name))))
    end
  end)

  it("writes safetensors with sorted names, the widest elements first, and metadata", function()
    local tensors = { b = ty.tensor({ 7 }, "u8"), a = ty.tensor(true), z = ty.tensor(1.5) }
    local path = save("x.safetensors", tensors, { metadata = { format = "pt" } })
    local header = '{"__metadata__":{"format":"pt"},'
      .. '"z":{"dtype":"F32","shape":[],"data_offsets":[0,4]},'
      .. '"a":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]},'
      .. '"b":{"dtype":"U8","shape":[1],"data_offsets":[5,6]}}'
    header = header .. (" "):rep(248 - #header)
    assert.equal(support.safetensors(header, string.pack("<fBB", 1.5, 1, 7)), files.read(path))
    assert.same({ format = "pt" }, select(3, core.read_file(path)))
  end)

  for _, extension in ipairs { "npz", "safetensors" } do
    it("keeps every dtype, shape and view in ." .. extension, function()
      local tensors = { ["größe/x"] = ty.zeros { 0, 2 }, v = ty.param(ty.tensor(2.5)) }
      for dtype in ("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"):gmatch "%S+" do
        tensors[dtype] = values.strided(values.counting { 2, 3 }:to(dtype))
      end
      if extension == "npz" then tensors.bf16 = nil end
      local loaded = ty.load(save("x." .. extension, tensors))
      for name, tensor in pairs(tensors) do
        values.expect(tensor, loaded[name])
      end
      assert.same({}, ty.load(save("none." .. extension, {})))
    end)
  end

  it("names nested tensors by path, and a weight that is used twice once", function()
    local shared = ty.nn.Linear(2, 2)
    local model = ty.nn.Sequential { shared, ty.nn.BatchNorm1d(2), shared }
    local loaded = ty.load(save("x.safetensors", { net = model, extra = { ty.zeros { 1 } } }))
    assert.truthy(loaded["net.1.weight"] and loaded["net.2.running_mean"] and loaded["extra.1"])
    assert.is_nil(loaded["net.3.weight"])
  end)

  it("says what cannot be saved, and leaves no file", function()
    local x = ty.zeros { 2 }
    for text, arguments in pairs {
      ["did you mean 'safetensors'"] = { "x.safetensor", { x = x } },
      ["must be one of"] = { "x", x },
      ["give it a name"] = { "x.npz", x },
      ["must be a tensor, not a table"] = { "x.npy", { x } },
      ["'a.b' must be a tensor"] = { "x.npz", { a = { b = 3 } } },
      ["two tensors have the name 'a.b'"] = { "x.npz", { a = { b = x }, ["a.b"] = x } },
      ["'x': NumPy has no dtype for bf16[2]"] = { "x.npz", { a = x, x = x:to "bf16" } },
      ["dense tensor"] = { "x.npy", ty.eye(2):to_coo() },
      ["not UTF-8"] = { "x.safetensors", { ["\255"] = x } },
      ["zero byte"] = { "x.safetensors", { ["a\0"] = x } },
      ["reserved"] = { "x.safetensors", { __metadata__ = x } },
      ["value of the metadata"] = { "x.safetensors", {}, { metadata = { step = 3 } } },
      ["unknown option 'quality'"] = { "x.npy", x, { quality = 3 } },
    } do
      expect.refusal("InvalidArgument", text, function() save(table.unpack(arguments)) end)
    end
    expect.refusal("InvalidArgument", "comes first", function() ty.save(x, "x.npy") end)
    expect.refusal("NotFound", "there is no folder", function() save("none/x.npy", x) end)
    assert.equal("", listing())
  end)

  it("replaces what a link points to, with its permissions, and nothing but a file", function()
    folder:run "touch real && chmod 640 real && ln -s real x.npy && mkfifo pipe.npy"
    save("x.npy", ty.tensor(3))
    assert.equal(3, ty.load(folder.path .. "/real"):item())
    assert.equal("640\n", (folder:run "stat -c %a real"))
    faults.says(faults.raises("InvalidArgument", save, "pipe.npy", ty.tensor(3)), "a pipe")
  end)

  it("follows links to a file that does not exist yet, and never replaces one", function()
    folder:run "mkdir disk && ln -s disk/next x.npy && ln -s real disk/next"
    folder:run "ln -s loop.npy loop.npy && ln -s unmounted/x lost.npy"
    save("x.npy", ty.tensor(3))
    assert.equal(3, ty.load(folder.path .. "/disk/real"):item())
    faults.says(faults.raises("External", save, "loop.npy", ty.tensor(3)), "symbolic links")
    faults.says(faults.raises("NotFound", save, "lost.npy", ty.tensor(3)), "no folder")
    assert.equal("4\n", (folder:run "find . -type l | wc -l"))
  end)

  it("leaves the old contents to another hard link", function()
    save("x.npy", ty.tensor(3))
    folder:run "ln x.npy best.npy"
    save("x.npy", ty.tensor(4))
    assert.equal(3, ty.load(folder.path .. "/best.npy"):item())
  end)

  it("leaves the old file whole when there is no room #rss", function()
    local code = [[local ty = require "tycho"
      for name, value in pairs { ["x.npy"] = ty.ones { 9999 }, ["x.npz"] = { ty.ones { 9999 } } } do
        print(select(2, pcall(ty.save, name, value)).kind)
      end
      print(select(2, pcall(ty.save_checkpoint, "run", { ty.ones { 9999 } })).kind)]]
    local old = files.read(save("x.npy", ty.tensor(3)))
    local output = folder:run(("ulimit -f 8; %s -e %s"):format(files.tycho, files.quote(code)))
    assert.equal(("ResourceExhausted\n"):rep(3), output)
    assert.equal(old, files.read(folder.path .. "/x.npy"))
    assert.equal("x.npy\n", listing())
  end)

  it("leaves a whole file when it is killed", function()
    local code = [[local ty = require "tycho"
      local x = ty.ones { 1 << 20 }
      ty.save("x.npy", x)
      os.execute "(sleep 0.05; kill -9 $PPID) &"
      for _ = 1, 1000 do ty.save("x.npy", x) end]]
    local _, status = folder:run(("%s -e %s"):format(files.tycho, files.quote(code)))
    assert.equal(128 + 9, status)
    assert.equal(1 << 20, ty.load(folder.path .. "/x.npy"):sum():item())
  end)

  it("has a way to write any bytes atomically", function()
    local path = folder.path .. "/bytes"
    core.write_atomically(path, "one\0")
    faults.raises("InvalidArgument", core.write_atomically, path, { "a", true })
    assert.equal("one\0", files.read(path))
    core.write_atomically(path, { "a", ty.tensor({ 98, 99 }, "u8"), "", "d" })
    assert.equal("abcd", files.read(path))
  end)
end)
