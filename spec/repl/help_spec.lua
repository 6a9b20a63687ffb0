local core = require "tycho.core"
local drive = require "spec.repl.drive"
local files = require "spec.support.files"
local topics = require("tycho.repl.topics").all
local ty = require "tycho"

local function is_callable(value)
  return type(value) == "function" or type(value) == "table" and (getmetatable(value) or {}).__call
end

---Nil in a build without tokenizers.
local function make_tokenizer()
  local folder <close> = files.folder()
  local model = '{ "model": { "type": "WordPiece", "unk_token": "?", "vocab": { "?": 0 } } }'
  local made, result = pcall(ty.tokenizer, folder:write("tokenizer.json", model))
  assert(made or result.kind == "Unimplemented", result)
  return made and result or nil
end
local tokenizer = make_tokenizer()

---The names of all that users can call. What loads on first use is named in tycho/init.lua.
local function public_names()
  for word in files.read("lua/tycho/init.lua"):gmatch "[%w_]+" do
    pcall(function() return ty[word] end) -- an optional part may be missing
  end
  local names = {}
  local function add(prefix, holder)
    for name, value in pairs(holder) do
      if is_callable(value) then
        names[#names + 1] = prefix .. name
      elseif type(value) == "table" and prefix == "ty." then
        add(name == "nn" and "nn." or prefix .. name .. ".", value)
      end
    end
  end
  add("ty.", ty)
  add("x:", core.methods)
  add("prog:", core.program_methods)
  add("m:", getmetatable(ty.nn.Linear).__index)
  add("opt:", getmetatable(ty.optim.SGD(ty.nn.Linear(1, 1))).__index)
  add("bar:", getmetatable(ty.progress(1)).__index)
  add("scope:", getmetatable(ty.scope()).__index)
  add("figure:", getmetatable(ty.plot.line { 1 }).__index)
  if tokenizer then
    add("tokenizer:", getmetatable(tokenizer).__index)
    add("stream:", getmetatable(tokenizer:stream()).__index)
  end
  return names
end

describe("?name", function()
  it("has a signature and an example for each public name", function()
    local names = public_names()
    assert.is_true(#names > 300)
    for name in pairs(topics) do
      names[#names + 1] = name
    end
    local output = drive.pipe("?" .. table.concat(names, "\n'@@'\n?") .. "\n'@@'")
    local answers, lacking = output:gmatch "(.-)@@\n", {}
    for _, name in ipairs(names) do
      local word, answer = name:match "[%w_]+$", answers()
      local example = answer:match("^[%w_.:]*" .. word .. "%(.*%)\n  %S.*\nExample:\n(.*)")
      if not (example and example:find(word, 1, true)) then lacking[#lacking + 1] = name end
    end
    assert.same({}, lacking, "annotate these, as docs/repl.md says")
  end)

  it("has examples that all run alone, and that all run at the prompt", function()
    local alone, typed = { 'local ty = require "tycho"' }, {}
    for name, topic in pairs(topics) do
      local line =
        "assert(load(%q, %q, 't', setmetatable({ ty = ty, nn = ty.nn }, { __index = _G })))()"
      if tokenizer or not topic.example:find("ty.tokenizer", 1, true) then
        alone[#alone + 1] = line:format(topic.example, "=" .. name)
        typed[#typed + 1] = topic.example
      end
    end
    local output, status = drive.pipe("", table.concat(alone, "\n"))
    assert.equal(0, status, output)
    output, status = drive.pipe(table.concat(typed, "\n"))
    assert.equal(0, status, output:match "entry %d+:%d+: %u[^\n]*\n[^\n]*")
  end)

  it("finds a topic from a bare name, from a value, and from a method of a value", function()
    local setup = "f, layer, a = ty.relu, nn.Linear(1, 1), ty.array {}\n"
      .. "t = { w = layer.weight, s = ty.scope(), p = ty.plot.line { 1 } }\n"
      .. "t.b = ty.batches(t.w)\n"
    for question, call in pairs {
      conv2d = "ty.conv2d(x, weight, bias?, { stride = 1,",
      ["ty.nn.GRU"] = "nn.GRU(",
      f = "ty.relu(x)",
      ["ty.eye(2):relu():sum"] = "ty.sum(",
      layer = "nn.Linear(",
      ["layer:to"] = "m:to(",
      ["t.w:to"] = "ty.to(",
      ["a:stack()"] = "a:stack()",
      ["t.b:state_dict"] = "batches:state_dict(",
      ["t.s:get"] = "scope:get(",
      ["t.p:save"] = "figure:save(",
    } do
      assert.equal(call, drive.pipe(setup .. "?" .. question):sub(1, #call))
    end
  end)

  it("describes the user's own functions, modules of the library, and the REPL", function()
    local output = drive.pipe "function f(a, b, ...) end\n?f\n?ty.optim\n?"
    assert.matches("^f%(a, b, %.%.%.%)\n  Defined at entry 1:1%.\nAdam .*_error", output)
  end)

  it(
    "suggests the nearest name",
    function()
      assert.matches(
        "no help for 'ty.sofmax'.*did you mean 'ty.softmax'",
        (drive.pipe "?ty.sofmax")
      )
    end
  )
end)
