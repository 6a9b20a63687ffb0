-- Times workloads, and prints a JSON line for each with the keys of bench/peers/speed.py.
-- Usage: tycho bench/run.lua [WORKLOAD ...] [--threads N] [--jit] [--list]
-- `seconds` is a warm call with its generated code. `first_call` is what a new user waits for: it
-- comes from a fresh process (`--first`), with an empty kernel cache, that does not wait for code.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local command = require "command"
local prepare = require "prepare"
local timing = require "timing"
local ty = require "tycho"
local workloads = require "workloads"

local chosen, flags = command.read(workloads, "--jit", "--first")

local function first_call(name)
  local words, i = { name, "--first", "--threads", ty.info().threads }, 0
  words[#words + 1] = flags.jit and "--jit" or nil
  while arg[i] do
    table.insert(words, 1, command.quote(arg[i]))
    i = i - 1
  end
  local script = 'd=$(mktemp -d) || exit; XDG_CACHE_HOME="$d" %s; rm -rf "$d"'
  local child <close> = assert(io.popen(script:format(table.concat(words, " "))))
  return assert(tonumber(child:read "a"), "the first call failed")
end

local function measure(name)
  ty.config { native = flags.first or "wait" }
  local call = prepare(workloads[name] {}, flags.jit)
  if flags.first then return print(timing.seconds(call, 1)) end
  local first = first_call(name)
  call()
  local row = '{"peer": "%s", "workload": "%s", "threads": %d, "seconds": %.6g, "first_call": %.6g}'
  local peer = flags.jit and "tycho-jit" or "tycho"
  print(row:format(peer, name, ty.info().threads, timing.warm(call), first))
end

for _, name in ipairs(chosen) do
  measure(name)
end
