-- The loop of the REPL: read an entry, run it, show what it gave.
local core = require "tycho.core"
core.permit("terminal", "the REPL")
if not (io and os and debug and load) then
  core.fail("PreconditionNotMet", "the REPL needs Lua's io, os, debug and load")
end

local complete = require "tycho.repl.complete"
local failure = require "tycho.repl.failure"
local new_input = require "tycho.repl.input"
local new_scope = require "tycho.repl.scope"
local show = require "tycho.repl.show"
local style = require "tycho.repl.style"
local syntax = require "tycho.repl.syntax"
local ty = require "tycho"

-- The text of each entry by its number. Numbers go on from one session to the next, since functions
-- that were typed in one outlive it.
core.entries.texts = core.entries.texts or {}
local texts = core.entries.texts

---@param number integer
---@return string
local function chunk_name(number) return "=entry " .. number end

---@param text string
---@return string? topic
local function question(text) return text:match "^%s*%?%s*(.-)%s*$" end

---Reads lines until they make an entry. Gives "" if they are dropped, and nil at the end.
---@param input tycho.ReplInput
---@param scope tycho.ReplScope
---@return string?
local function read_entry(input, scope)
  local function completer(before) return complete(scope, before, style(io.stdout).width) end
  local prompt = ("[%d]> "):format(#texts + 1)
  local text = input:read(prompt, completer)
  while text and not question(text) and select(3, syntax.read(text, "=")) do
    local line = input:read(("."):rep(#prompt - 2) .. "> ", completer)
    if line == nil then break end
    text = line and text .. "\n" .. line
  end
  return text == false and "" or text --[[@as string?]]
end

---Gives the entry its number, and keeps its lines for errors to show.
---@param text string
---@return string chunk_name
local function record(text)
  local lines = {}
  for line in (text .. "\n"):gmatch "(.-)\n" do
    lines[#lines + 1] = line
  end
  texts[#texts + 1] = text
  core.entries[chunk_name(#texts)] = lines
  return chunk_name(#texts)
end

---@param scope tycho.ReplScope
---@param text string
---@return boolean succeeded, any err
local function run_entry(scope, text)
  local name = record(text)
  local code, problem = syntax.read(text, name)
  if not code then
    return false, failure.new(problem --[[@as string]])
  end
  local entry, rescue
  local function handler(err)
    if rescue then rescue() end
    return failure.caught(err)
  end
  return core.interruptible(handler, function()
    entry, rescue = scope:compile(code, name)
    local results = table.pack(entry())
    if results.n == 0 then return end
    if results[1] ~= nil then scope:set("_", results[1]) end
    io.stdout:write(show.results(results, style(io.stdout)), "\n")
  end)
end

---@param scope tycho.ReplScope
---@param topic string
---@return boolean succeeded, any err
local function answer(scope, topic)
  return core.interruptible(
    failure.caught,
    function() io.stdout:write(require "tycho.repl.help"(scope, topic, style(io.stdout)), "\n") end
  )
end

---@param err any
---@param after_echo boolean whether the terminal may have echoed ^C
local function report(err, after_echo)
  local errors = style(io.stderr)
  local shown, text = core.interruptible(tostring, show.value, err, errors)
  if not shown then text = "an error that cannot be shown" end
  local start = after_echo and failure.is_object(err) and err.kind == "Interrupted" and "\n" or ""
  io.stdout:flush()
  io.stderr:write(start, text, "\n")
end

---@param scope tycho.ReplScope
local function declare_names(scope)
  for name, value in pairs { ty = ty, nn = ty.nn, _entries = texts } do
    if scope:get(name) == nil then scope:declare(name, value) end
  end
  scope:declare("_", nil)
  scope:declare("_error", nil)
end

---@param caller? tycho.Frame
---@return string
local function greeting(caller)
  local info = caller and caller.info
  if not info then return ("Tycho %s. ? gives help, and Ctrl-D leaves.\n"):format(ty.version) end
  return ("Stopped at %s:%d. ? gives help, and Ctrl-D goes on.\n"):format(
    info.source:match "^[@=](.*)" or info.short_src,
    info.currentline
  )
end

---Runs entries until the input ends.
---@param caller? tycho.Frame whose variables they see
---@return boolean succeeded false if an entry failed that did not come from a terminal
return function(caller)
  local _ <close> = core.watch_interrupts(false)
  local input <close> = new_input()
  local scope <close> = new_scope(caller)
  declare_names(scope)
  io.stdout:flush()
  if input.is_terminal then io.stderr:write(greeting(caller)) end
  local all_succeeded = true
  for text in function() return read_entry(input, scope) end do
    if text:find "%S" then
      input:remember(text)
      local topic = question(text)
      local succeeded, err = (topic and answer or run_entry)(scope, topic or text)
      if not succeeded then
        all_succeeded = false
        scope:set("_error", err)
        report(err, input.is_terminal)
      end
    end
  end
  io.stdout:flush()
  return all_succeeded or input.is_terminal
end
