local faults = require "spec.support.faults"
local files = require "spec.support.files"
local ty = require "tycho"

describe("ty.hub.json", function()
  local function read(text)
    local folder <close> = files.folder()
    return ty.hub.json(folder:write("config.json", text))
  end

  it("gives tables, with integers and floats apart", function()
    local config =
      read '\u{FEFF}{"n": 12,\r\n"x": 1.0, "no": null, "list": [null, "\\u00e9", {"a": true}]}'
    assert.same({ n = 12, x = 1, list = { false, "é", { a = true } } }, config)
    assert.same({ "integer", "float" }, { math.type(config.n), math.type(config.x) })
  end)

  it("reads an integer beyond 64 bits as a float, and keeps the others exact", function()
    local list =
      read "[1000000000000000019884624838656, -9223372036854775809, 9223372036854775807, 1.0]"
    assert.same({ 1e30, -2 ^ 63, math.maxinteger, 1 }, list)
    assert.same({ "integer", "float" }, { math.type(list[3]), math.type(list[4]) })
  end)

  it("reads the infinities and the NaN that Python writes, but not inside strings", function()
    local config = read [[{"a": [Infinity,-Infinity, null], "b":NaN,
      "\u0001NaN": ["NaN", "\u0001NaN", "\" NaN "]}]]
    assert.same({ math.huge, -math.huge, false }, config.a)
    assert.is_true(config.b ~= config.b)
    assert.same({ "NaN", "\1NaN", '" NaN ' }, config["\1NaN"])
    assert.equal(math.huge, read "Infinity")
  end)

  it("has its numbers read in an index of shards too", function()
    local folder <close> = files.folder()
    ty.save(folder.path .. "/a.safetensors", { w = ty.ones { 2 } })
    local index = '{"metadata": {"loss": NaN}, "weight_map": {"w": "a.safetensors"}}'
    assert.equal(ty.ones { 2 }, ty.load(folder:write("m.index.json", index)).w)
  end)

  for text, cause in pairs {
    [""] = "is empty",
    ['{"a":\n[1, '] = "cut off at line 2",
    ['{"a": NaN,\nNaN: 1}\n'] = "not valid JSON: line 2, column 3",
    ['{"a": tr'] = "cut off at line 1",
    ['{"a":\n1,}'] = "not valid JSON: line 2",
    ["version https://git-lfs.github.com/spec/v1\n"] = "Git LFS pointer",
    ["\n<!DOCTYPE html>"] = "HTML page",
    ["\xFF\xFE{\0}\0"] = "UTF-16",
    [("["):rep(100000)] = "nests more than 2048 deep",
  } do
    it("names the path, the caller's line and the cause: " .. cause, function()
      local err = faults.raises("InvalidArgument", read, text)
      faults.says(err.message, "/config.json: ", cause)
      assert.matches("json_spec.lua$", err.file)
    end)
  end

  it("refuses a huge file, a pipe and a missing file without reading them", function()
    local folder <close> = files.folder()
    folder:run "truncate -s 1G huge && mkfifo pipe"
    faults.says(faults.raises("InvalidArgument", ty.hub.json, folder.path .. "/huge"), "the limit")
    faults.says(faults.raises("InvalidArgument", ty.hub.json, folder.path .. "/pipe"), "regular")
    faults.raises("NotFound", ty.hub.json, folder.path .. "/none")
  end)
end)
