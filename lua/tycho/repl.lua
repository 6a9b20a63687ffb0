-- Opens the REPL in the middle of a script:  require "tycho.repl"()
local core = require "tycho.core"
local session = require "tycho.repl.session"
local stack = require "tycho.repl.stack"

---Reads entries until the input ends, with the caller's locals and upvalues in view.
return core.entry(function()
  local thread = coroutine.running()
  local caller = stack.frame(thread, stack.depth(thread) - 2)
  while caller and caller.info.what == "C" do
    caller = stack.frame(thread, caller.height - 1)
  end
  session(caller)
end)
