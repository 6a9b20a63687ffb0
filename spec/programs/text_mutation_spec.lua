-- Damaged text is refused, or else is a program that prints, compiles and runs without harm.
-- TYCHO_MUTANTS sets the number of mutants of each text, for a longer search.
local programs = require "spec.support.programs"
local ty = require "tycho"

local MUTANTS = tonumber(os.getenv "TYCHO_MUTANTS") or 400
local NUMBERS = { 0, 1, 2, 3, 4, 5, 8, 9, -1, -2, 64, math.maxinteger, math.mininteger }
local DTYPES = { "bool", "i8", "u8", "i32", "i64", "f16", "bf16", "f32", "f64" }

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
  if not ok and (type(result) ~= "table" or result.kind == "Internal") then error(result, 0) end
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
