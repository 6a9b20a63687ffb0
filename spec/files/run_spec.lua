local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"

describe("tycho run", function()
  local folder
  local function save(name, value) ty.save(folder.path .. "/" .. name, value) end
  local function load(name) return ty.load(folder.path .. "/" .. name) end
  local function run(words) return folder:run(files.tycho .. " run " .. words) end

  lazy_setup(function()
    folder = files.folder()
    local w = ty.param(ty.tensor { 10.0, 20.0, 30.0 })
    save(
      "p.tycho",
      ty.program(function()
        local picked = w:take(1, ty.data("ids", { "n" }, "i64")):named "picked"
        local y = picked * ty.data("scale", {})
        return { y = y, stats = { total = y:sum() }, unit = "mm" }
      end)
    )
    save("ids.npy", ty.tensor { 3, 1 })
    save("bad.npy", ty.tensor { 4 })
    save("both.npz", { ids = ty.tensor { 2 }, scale = ty.tensor(3.0) })
    folder:write("if.onnx", support.fixture "if.onnx")
  end)
  lazy_teardown(function() local _ <close> = folder end)

  it("prints the results of a saved program by name", function()
    local wanted = "stats.total = f32[] 80\nunit = mm\ny = %s\n"
    assert.same(
      { wanted:format(ty.tensor { 60.0, 20.0 }), 0 },
      { run "p.tycho ids=ids.npy scale=2" }
    )
  end)

  it("takes inputs by name from one file, and saves the results", function()
    assert.equal(0, select(2, run "p.tycho both.npz --save out.safetensors"))
    local out = load "out.safetensors"
    assert.same({ { 60 }, 60 }, { out.y:totable(), out["stats.total"]:item() })
  end)

  it("fetches a named value, with only the inputs that it needs", function()
    assert.equal(0, select(2, run "p.tycho ids=both.npz --fetch picked --save=picked.npy"))
    assert.same({ 20 }, load("picked.npy"):totable())
  end)

  it("runs an ONNX model", function()
    save("x.npy", ty.tensor { 1.0, -2.0, 3.0 })
    local wanted = ("y = %s\n"):format(ty.tensor { -1.0, 2.0, -3.0 })
    assert.same({ wanted, 0 }, { run "if.onnx c=false x=x.npy" })
  end)

  it("names results outside tables by their names or their positions", function()
    save(
      "two.tycho",
      ty.program(function()
        local x = ty.data("x", {})
        return (x + 1):named "next", x * 2
      end)
    )
    assert.equal("next = f32[] 4\n2 = f32[] 6\n", (run "two.tycho x=3"))
  end)

  it("shows the script's line for an op that fails", function()
    local output, status = run "p.tycho ids=bad.npy scale=1"
    assert.equal(1, status)
    assert.matches("^spec/files/run_spec.lua:%d+: OutOfRange: take: index 4", output)
    faults.says(output, ':named "picked"')
  end)

  it("says what is wrong with its files", function()
    for words, text in pairs {
      ["p.tycho scale=1"] = "the feed lacks 'ids'",
      ["p.tycho id=ids.npy"] = "did you mean 'ids'",
      ["p.tycho ids=none.npy"] = "tycho: none.npy: No such file",
      ["p.tycho ids.npy"] = "as in x=ids.npy",
      ["p.tycho both.npz scale=1"] = "'scale' is given twice",
      ["p.tycho x=both.npz"] = "both.npz holds no tensor for 'x'",
      ["p.tycho both.npz --save y.npy"] = "y.npy cannot hold the 2 tensors",
      ["ids.npy"] = "ids.npy holds tensors, not a program",
    } do
      local output, status = run(words)
      faults.says(output, text)
      assert.equal(1, status)
    end
  end)

  it("shows its usage for wrong arguments", function()
    for _, words in ipairs { "", "p.tycho --safe x", "p.tycho --save" } do
      local output, status = run(words)
      faults.says(output, "usage: tycho run MODEL")
      assert.equal(2, status)
    end
  end)
end)
