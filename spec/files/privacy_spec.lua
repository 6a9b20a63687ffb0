local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

-- Each thing that must stay private has the word "secret" in it.
local MODULE = [=[
return function(x, ids) -- secret
  local y = x:take(1, ids) -- a secret, isn't it
  y = y --[[ secret ]] * #"-- kept" --[==[ secret
  secret ]==] + y:exp() --[[
  secret --]] - y:sin()
  y = y * #"/home/secret/weights.npy" + #'see "~/secret"'
  return load("local y = ... return y + 1 -- secret: in /secret")(y)
end
]=]

local SCRIPT = [[
local ty = require "tycho"
local f = dofile((arg[0]:gsub("make", "module")))
local prog = ty.program(function()
  return { y = f(ty.data("x", { 2 }), ty.data("ids", { 1 }, "i64")) } -- secret
end)
ty.save("m.tycho", prog)
ty.save("compiled.tycho", prog:compiled())
ty.save("stripped.tycho", prog, { strip = true })
ty.save("m.onnx", prog, { strip = true })
ty.save("parsed.tycho", ty.parse(tostring(prog)))
ty.save("imported.tycho", ty.load(arg[1]))
ty.save("imported.onnx", ty.load(arg[1]))
io.open("m.dot", "w"):write(prog:dot()):close()
prog:profile({ x = { 1, 2 }, ids = { 1 } }, { trace = "trace.json" })
]]

describe("a written file", function()
  local folder
  lazy_setup(function()
    folder = files.folder()
    folder:run "mkdir secret"
    folder:write("secret/module.lua", MODULE)
    local script = folder:write("secret/make.lua", SCRIPT)
    local model = folder:write("secret/if.onnx", files.read "spec/data/files/dynamic_batch.onnx")
    local output, status = folder:run(("%s %s %s"):format(files.tycho, script, model))
    assert.equal(0, status, output)
  end)
  lazy_teardown(function() folder:__close() end)

  local function failure(name)
    local prog = ty.load(folder.path .. "/" .. name)
    return faults.raises("OutOfRange", prog.run, prog, { x = { 1, 2 }, ids = { 3 } })
  end

  it("holds no folder and no comment of its script", function()
    local listing = folder:run "grep -a -c secret *.*"
    assert.equal(9, select(2, listing:gsub(":0\n", "")), listing)
  end)

  it("still names the script and the line in an error", function()
    for _, name in ipairs { "m.tycho", "compiled.tycho", "stripped.tycho", "m.onnx" } do
      local err = failure(name)
      assert.same({ "module.lua", 2, "make.lua" }, { err.file, err.line, err.frames[2].file })
    end
  end)

  it("has the code of its lines, unless it is stripped", function()
    assert.equal("  local y = x:take(1, ids)", failure("m.tycho").frames[1].source)
    assert.matches("-- kept", files.read(folder.path .. "/m.tycho"), 1, true)
    assert.is_nil(failure("stripped.tycho").frames[1].source)
    assert.not_matches("x:take", files.read(folder.path .. "/stripped.tycho"), 1, true)
  end)
end)
