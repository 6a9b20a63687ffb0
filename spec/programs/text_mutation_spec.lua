-- Damaged text is refused, or else is a program that prints, compiles and runs without harm.
-- TYCHO_MUTANTS sets the number of mutants of each text, for a longer search.
local programs = require "spec.support.programs"
local ty = require "tycho"

local MUTANTS = tonumber(os.getenv "TYCHO_MUTANTS") or 400
local NUMBERS = { 0, 1, 2, 3, 4, 5, 8, 9, -1, -2, 64, math.maxinteger, math.mininteger }
local DTYPES = require("tycho.dtypes").names()

local function pick(list) return list[math.random(#list)] end

---Replaces one match of the pattern, by default with another match from `pool`.
local function replace(text, pattern, pool, choices)
  local places = {}
  for first, last in text:gmatch("()" .. pattern .. "()") do
    places[#places + 1] = { first, last }
  end
  if #places == 0 then return text end
  if not choices then
    choices = {}
    for found in pool:gmatch(pattern) do
      choices[#choices + 1] = found
    end
  end
  local place = pick(places)
  return text:sub(1, place[1] - 1) .. pick(choices) .. text:sub(place[2])
end

local CHANGES = {
  function(text) return replace(text, "%-?%d+", nil, NUMBERS) end,
  function(text) return replace(text, "%f[%w][fi][36][24]", nil, DTYPES) end,
  function(text) return replace(text, "%%[%w.:]+", text) end,
  function(text) return replace(text, "%%[%w.:]+%f[,)]", text) end,
  function(text, pool) return replace(text, " [%l_%d]+%(", pool) end,
  function(text, pool) return replace(text, "%b[]", pool) end,
  function(text) return replace(text, "%b()", text) end,
  function(text) return replace(text, "\n[^\n]*", text) end,
  function(text) return replace(text, pick { "\n[^\n]*", ", %%%w+", " %l+=%S+" }, nil, { "" }) end,
  function(text)
    local at = math.random(#text)
    return text:sub(1, at - 1) .. pick { string.char(math.random(0, 255)) .. text:sub(at + 1), "" }
  end,
}

-- What loops take and yield. A mutant in which that differs may well run for ever.
local function loop_lines(text)
  local lines = {}
  for line in text:gmatch "[^\n]+" do
    if line:find "^    yield%(" or line:find "%) {$" then lines[#lines + 1] = line end
  end
  return text:find "while%(" and table.concat(lines)
end

local function survives(fn, ...)
  local ok, result = pcall(fn, ...)
  if not ok and type(result) ~= "table" then error(result, 0) end
  return ok and (result or true)
end

describe("damaged text", function()
  local cases, pool = {}, {}
  for i, case in ipairs(programs) do
    cases[i] = case.build()
    pool[i] = tostring(cases[i]):match "^.-\n}"
  end
  pool = table.concat(pool)

  for i, case in ipairs(programs) do
    it("does no harm, with " .. case.name, function()
      math.randomseed(i)
      local built, accepted = cases[i], 0
      local options = { variables = built:variables() }
      -- Without types and origins, far more of the mutants are programs.
      local texts = { tostring(built), tostring(built:compiled()) }
      for k = 1, 2 do
        local bare = texts[k]:gsub("\nframes %b{}", ""):gsub("\norigins %b{}", "")
        texts[k + 2] = bare:gsub("\nbuilt {.-\n}", ""):gsub("[^\n]+", function(line)
          line = line:gsub("  %-%- .*", "")
          if line:find "[{}]" or line:find "%(%)" then return line end
          return (line:gsub(" : .*", ""))
        end)
      end
      for _ = 1, MUTANTS do
        local whole = texts[pick { 1, 2, 3, 3, 3, 4 }]
        local text = pick(CHANGES)(whole, pool)
        local prog = survives(ty.parse, text, options)
        if prog then
          accepted = accepted + 1
          assert.equal(tostring(prog), tostring(ty.parse(tostring(prog), options)))
          survives(
            loop_lines(text) == loop_lines(whole) and prog.run or prog.compiled,
            prog,
            case.feed
          )
        end
      end
      assert.is_true(accepted > MUTANTS / 20 and accepted < MUTANTS)
    end)
  end
end)

describe("a line of any op, with any operands and attributes", function()
  local HEAD = [[program {
    %n = constant() value=2 : i64[]
    %state = constant() value=[1, 2] : i64[2]
    %list = constant() value=[2, 1, 9] : i64[3]
    %ids = constant() value=1 : i64[2, 2]
    %s = constant() value=2 : f32[]
    %d = constant() value=0.5 : f64[]
    %v = constant() value=[1, 2] : f32[2]
    %w = constant() value=0.5 : f64[2, 3]
    %m = input() : f32[?, ?]
    %none = constant() value=1 : f32[0, 2]
    %half = constant() value=1 : f16[2, 2]
    %byte = constant() value=1 : u8[2]
    %mask = constant() value=true : bool[2, 2]
    %image = constant() value=1 : f32[1, 2, 2, 2]
    %array = unstack(%m)
    %empty = constant() value=<0 elements> : array<f32[2]>
    %tuple = tuple(%v, %n)
    %coo = sparse_coo(%ids, %v) shape=[2, 2]
    %rows = sparse_rows(%state, %m, %n)
  ]]
  local ATTRIBUTES = {
    axis = { 1, 2, 4 },
    axes = { "[]", "[1]", "[2, 1]" },
    shape = { "[]", "[2]", "[_]", "[2, 2]", "[0, -1]" },
    dtype = DTYPES,
    size = { 0, 1, 2 },
    count = NUMBERS,
    index = NUMBERS,
    low = NUMBERS,
    high = NUMBERS,
    csr = { "true", "false" },
  }

  it("is refused if its list of operands is empty", function()
    for _, call in ipairs { "tuple()", "concat() axis=1" } do
      local _, err = pcall(ty.parse, ("program { %%y = %s yield(%%y) }"):format(call))
      assert.equal("InvalidArgument", err.kind)
      assert.matches("it has 0 operands and needs 1", err.message)
    end
  end)

  it("is refused, or runs without harm", function()
    local names, operands, ran = {}, {}, 0
    local reference = assert(io.open "docs/ops.md")
    for name in reference:read("a"):gmatch "\n| `[%w.:]-([%w_]+)%(" do
      names[#names + 1] = name
    end
    reference:close()
    for _, case in ipairs(programs) do
      for _, op in ipairs(case.build():ops()) do
        names[op.name] = names[op.name] or table.insert(names, op.name) or true
      end
    end
    for label in HEAD:gmatch "(%%%l+) =" do
      operands[#operands + 1] = label
    end
    math.randomseed(1)
    for _ = 1, 10 * MUTANTS do
      local chosen, results, attributes = {}, "%y", ""
      for i = 1, pick { 1, 1, 2, 2, 2, 3, 3, 4, 5 } do
        chosen[i] = pick(operands)
      end
      local call = ("%s(%s)"):format(pick(names), table.concat(chosen, ", "))
      for _ = 1, 5 do -- each error says what the line still lacks
        local text = ("%s%s = %s%s yield(%s) }"):format(HEAD, results, call, attributes, results)
        local ok, got = pcall(ty.parse, text)
        if ok and survives(got.run, got, { m = { { 1, 2 }, { 3, 4 } } }) then ran = ran + 1 end
        local key = not ok and got.message:match "needs the attribute (%l+)"
        if ATTRIBUTES[key] then
          attributes = ("%s %s=%s"):format(attributes, key, pick(ATTRIBUTES[key]))
        elseif not ok and got.message:find "it has [23] results" then
          results = results .. ", %y" .. #results
        else
          break
        end
      end
    end
    assert.is_true(ran > MUTANTS / 10)
  end)
end)
