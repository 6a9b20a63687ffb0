-- What the Tab key does.
local core = require "tycho.core"
local members = require "tycho.repl.members"
local show = require "tycho.repl.show"
local syntax = require "tycho.repl.syntax"
local tree = require "tycho.tree"

local MOST_LISTED = 300
local ANY_TENSOR
do
  local _ <close> = core.suspend() -- the REPL may open while a program is being built
  ANY_TENSOR = core.tensor(0)
end

---The path that a text ends with.
---@param text string
---@return string
local function last_path(text)
  local rest, start = text:reverse(), 1
  repeat
    local stop = rest:match("^%b][()", start) or rest:match("^[%w_]+%.?()", start)
    start = stop or start
  until not stop
  return (
    rest:sub(1, start - 1):reverse():gsub("^%.", rest:sub(start, start) == "." and "" or "%0")
  )
end

---@param scope tycho.ReplScope
---@param head string the text before the word that is being typed
---@return table<any, boolean>
local function names_after(scope, head)
  local owner, sign = head:match "^(.-)([.:])$"
  if owner and not head:find "%.%.$" then
    -- Finding what a call gives would mean running it. Most give a tensor.
    local value = owner:find "[)}]$" and ANY_TENSOR or members.follow(scope, last_path(owner))
    return members.names(value, sign == ":")
  end
  local names = scope:names()
  for keyword in pairs(syntax.KEYWORDS) do
    names[keyword] = true
  end
  return names
end

---Gives what all the names that fit go on with; if that is nothing, also a list of them.
---@param scope tycho.ReplScope
---@param before string the line up to the cursor
---@param width? integer
---@return string inserted, string? listed
return function(scope, before, width)
  if not before:find "%S" then return "  " end
  if select(3, syntax.tokens(before)) then return "" end
  local head, word = before:match "^(.-)([%w_]*)$"
  local fitting = {}
  for _, name in ipairs(tree.keys(names_after(scope, head))) do
    local is_offered = type(name) == "string" and name:find "^[%a_][%w_]*$"
    if is_offered and name:sub(1, #word) == word and (word:find "^_" or not name:find "^__") then
      fitting[#fitting + 1] = name
    end
  end
  if #fitting == 0 then return "" end
  local shared = fitting[1]
  while fitting[#fitting]:sub(1, #shared) ~= shared do
    shared = shared:sub(1, -2)
  end
  if #shared > #word or #fitting == 1 then return shared:sub(#word + 1) end
  if #fitting > MOST_LISTED then return "", ("%d names"):format(#fitting) end
  return "", show.columns(fitting, width)
end
