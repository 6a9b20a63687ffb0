local faults = require "spec.support.faults"
local files = require "spec.support.files"
local support = require "spec.files.support"
local ty = require "tycho"

local CODES = { "\27", "\7", "\r", "\127", "\u{9B}", "\u{202E}", "\u{2066}" }
local NAME = "é" .. table.concat(CODES) .. "\nforged"

local function is_tame(text)
  text = tostring(text)
  assert.matches("é", text, 1, true)
  for _, code in ipairs { "\nforged", table.unpack(CODES) } do
    assert.is_nil(text:find(code, 1, true), ("%q"):format(text))
  end
end

describe("control codes from a file", function()
  local folder
  before_each(function() folder = files.folder() end)
  after_each(function() folder:__close() end)

  it("are escaped in messages and hints", function()
    local err = support.refuses(
      "InvalidArgument",
      "('é\\27\\13",
      ('a,"%s"\n1,2\n3,x\n'):format(NAME:gsub("\7", "")),
      ty.read_csv
    )
    is_tame(err)
    is_tame(err.message)
    local layer = ty.nn.Linear(1, 1)
    is_tame(faults.raises("InvalidArgument", layer.load_state_dict, layer, { [NAME] = layer.bias }))
    err = support.refuses(
      "NotFound",
      "did you mean",
      "émass\27,b\n1,2\n",
      ty.read_csv,
      { columns = { "émass" } }
    )
    is_tame(err.hint)
    assert.matches("a\\155b", faults.raises("NotFound", ty.load, "a\x9Bb").message, 1, true)
  end)

  it("are escaped wherever a program is shown, and come back from its text", function()
    local code = "local ty = ... return ty.program(function() return { [%q] = "
      .. "ty.ones({ 2 }):take(1, ty.data(%q, { %q }, 'i64')), text = %q } end)"
    local prog = load(code:format(NAME, NAME, NAME, NAME), "=" .. NAME)(ty)
    local text =
      tostring(prog):gsub('role="function"\n', 'role="function" source="é\\027\\226\\128\\174"\n')
    ty.save(folder.path .. "/p.tycho", ty.parse(text))
    prog = ty.load(folder.path .. "/p.tycho")
    assert.equal(NAME, prog:run({ [NAME] = { 1 } }).text)
    is_tame(prog)
    is_tame(prog:dot())
    is_tame(faults.raises("OutOfRange", prog.run, prog, { [NAME] = { 3 } }))
    is_tame(folder:run(files.tycho .. " inspect p.tycho"))
    is_tame(folder:run(files.tycho .. " run p.tycho"))
    local entries = 'p = ty.load "p.tycho"\np\np:inputs()\np:inputs()[1].name:sub(1, -8)\n'
    folder:write("entries", entries)
    is_tame(folder:run(files.tycho .. " -i <entries"))
  end)

  it("are escaped in listings of tensors, in modules and in plots", function()
    local path = folder.path .. "/x.safetensors"
    ty.save(path, { [NAME] = ty.ones { 1 } }, { metadata = { [NAME] = NAME } })
    is_tame(files.run(files.tycho .. " inspect " .. path))
    local model = ty.nn.module "Net"()
    model[NAME] = ty.nn.Linear(1, 1)
    is_tame(model)
    is_tame(ty.plot.line({ [NAME] = { 1, 2 } }, { title = NAME }))
  end)
end)
