local files = require "spec.support.files"
local ty = require "tycho"

local SCRIPT = [[
local ty = require "tycho"
local x = ty.ones { 4, 4 }
for _ = 1, 3 do x = x + x end local _ = "é	\t" -- small
local layer = ty.nn.Sequential { ty.nn.Linear(4, 2, { bias = false }) }
local y = layer(x)
local prog = ty.program(function()
  local function turn(i, z) return i + 1, z:sin():exp() end
  return ty.while_loop(function(i) return i:lt(2) end, turn, 0, ty.data("z", { 4, 2 }))
end)
for _ = 1, 2 do prog:run { z = y } end
print(arg[0], #arg, ...)
]]

---@return string output, integer status, table? trace
local function profile(script, words)
  local folder <close> = files.folder()
  folder:write("s.lua", script)
  local output, status = folder:run(("%s profile %s"):format(files.tycho, words))
  local _, trace = pcall(ty.hub.json, folder.path .. "/t.json")
  return output, status, trace
end

local function spans(trace, name)
  local found = {}
  for _, event in ipairs(trace.traceEvents) do
    if event.ph == "X" and (not name or event.name == name) then found[#found + 1] = event end
  end
  return found
end

describe("tycho profile", function()
  local output, status, trace

  lazy_setup(function()
    output, status, trace = profile(SCRIPT, "--trace t.json s.lua --top b")
  end)

  it("runs the script with its arguments, and then reports", function()
    assert.equal(0, status, output)
    assert.matches("^s%.lua\t2\t%-%-top\tb\n\n[^\n]* in all, with at most ", output)
  end)

  it("covers eager ops, compiled ops, compiling and Lua", function()
    for _, part in ipairs { "eager ops", "compiled ops", "compiling", "Lua" } do
      assert.matches("s  " .. part .. "\n", output)
    end
    assert.matches(" 192 B  s%.lua:3 +for _ = 1, 3 do x = x %+ x end", output)
    assert.matches(" 32 B  1\n", output)
    assert.matches(" 160 B  s%.lua:7 ", output) -- four turns, of an i64 and eight f32
    assert.matches("compiles +time +line\n +1 [^\n]* s%.lua:10 ", output)
  end)

  it("writes a trace with a span for each op, which has its line and its counts", function()
    assert.equal(3, #spans(trace, "add s.lua:3"))
    assert.same({
      file = "s.lua",
      line = 3,
      source = SCRIPT:match "(for _ = 1, 3[^\n]*) %-%- small",
      phase = "forward",
      ops = 1,
      flops = 16,
      bytes = 64,
    }, spans(trace, "add s.lua:3")[1].args)
    assert.equal("1", spans(trace, "matmul s.lua:5")[1].args.layer)
    assert.equal(4, #spans(trace, "fused sin s.lua:7"))
    assert.same({ 2, 1 }, { #spans(trace, "run s.lua:10"), #spans(trace, "compile s.lua:10") })
  end)

  it("nests the spans of the trace, as Perfetto needs", function()
    local ends, deepest = { math.huge }, 0
    for _, span in ipairs(spans(trace)) do
      local start = math.floor(span.ts * 1000 + 0.5)
      local stop = start + math.floor(span.dur * 1000 + 0.5)
      while ends[#ends] <= start do
        ends[#ends] = nil
      end
      assert.is_true(stop <= ends[#ends])
      ends[#ends + 1], deepest = stop, math.max(deepest, #ends)
    end
    assert.equal(3, deepest) -- a run, a loop, an op
  end)

  it("reports after an error, also one in mid-run, and exits with 1", function()
    local text, code, cut = profile(SCRIPT .. [[
ty.program(function() return x:exp():take(1, ty.data("i", { 1 }, "i64")) end):run { i = { 9 } }
]], "--trace=t.json --top 1 s.lua")
    assert.equal(1, code)
    assert.matches("%.%.%. and %d+ more.*\ns%.lua:12: OutOfRange", text)
    assert.is_nil(text:find "profile.lua")
    assert.equal(1, #spans(cut, "run s.lua:12"))
  end)

  it("reports once after os.exit, even from inside a kernel, and keeps its status", function()
    local kernel = [[
local quit = ty.custom_op { name = "quit", kernel = function() os.exit(5, true) end,
  infer = function(z) return z.shape, z.dtype end }
ty.program(function() return quit(x) end):run()]]
    for _, ending in ipairs { "os.exit(5)", kernel } do
      local text, code = profile(SCRIPT .. ending, "s.lua")
      assert.same({ 5, 1 }, { code, select(2, text:gsub(" 192 B  s%.lua:3 ", "")) })
    end
  end)

  it("lets a script profile a program, in a coroutine too", function()
    local text = profile(SCRIPT .. [[
coroutine.wrap(function()
  print("flops", prog:profile({ z = y }).forward.flops)
  x = x:exp()
end)()]], "s.lua")
    assert.matches("flops\t32\n.* 64 B  s%.lua:14 ", text)
  end)

  it("does not keep the closures of a script alive, nor their tensors", function()
    local text = profile(
      [[
local ty = require "tycho"
local function work(count)
  for _ = 1, count do
    local x = ty.ones { 100 }
    ;(function() return x + x end)()
  end
  collectgarbage()
  collectgarbage()
  return ty.memory().live
end
print(work(10) == work(20000))]],
      "s.lua"
    )
    assert.matches("^true\n", text)
  end)

  it("names a mistake before it runs anything", function()
    for words, expected in pairs {
      [""] = { 2, "no script to profile" },
      ["--tarce t s.lua"] = { 2, "unknown option '--tarce'" },
      ["--trace"] = { 2, "no value after '--trace'" },
      ["--top 0 s.lua"] = { 2, "--top must be a whole number from 1 up, not '0'" },
      ["absent.lua"] = { 1, "cannot open absent.lua" },
      ["--trace no/t.json s.lua"] = { 1, "cannot write the trace no/t.json" },
    } do
      local text, code = profile("print 'ran'", words)
      assert.same({ expected[1], 1 }, { code, (text:find("tycho: " .. expected[2], 1, true)) })
    end
  end)
end)
