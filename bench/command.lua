-- The command line of the benchmarks.
local tree = require "tycho.tree"
local ty = require "tycho"

local command = {}

---As one word of the shell.
function command.quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

---Reads `[WORKLOAD ...] [--threads N] [--list]`, and exits after the list or a wrong word.
---@param workloads table<string, any>
---@param ... string switches that the script takes too, such as "--jit"
---@return string[] chosen all of them, if none is named
---@return table<string, boolean> flags by the name of each switch, without its dashes
function command.read(workloads, ...)
  local all, chosen, flags = tree.keys(workloads), {}, {}
  for _, switch in ipairs { ... } do
    flags[switch:sub(3)] = false
  end
  local words = table.move(arg, 1, #arg, 1, {})
  while words[1] do
    local word = table.remove(words, 1)
    if word == "--list" then
      print(table.concat(all, "\n"))
      os.exit(0)
    elseif flags[word:match "^%-%-(.*)"] ~= nil then
      flags[word:sub(3)] = true
    elseif word == "--threads" and math.tointeger(tonumber(words[1] or "")) then
      ty.config { threads = tonumber(table.remove(words, 1)) }
    elseif workloads[word] then
      chosen[#chosen + 1] = word
    else
      local options = table.concat({ "--threads N", "--list", ... }, ", ")
      local message = "%s: '%s' is not %s, or one of: %s\n"
      io.stderr:write(message:format(arg[0]:match "[^/]*$", word, options, table.concat(all, " ")))
      os.exit(2)
    end
  end
  return #chosen > 0 and chosen or all, flags
end

return command
