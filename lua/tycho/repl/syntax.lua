-- What an entry is: unfinished, wrong, an expression, or statements that declare locals.
local syntax = {}

local function set_of(words)
  local set = {}
  for word in words:gmatch "%a+" do
    set[word] = true
  end
  return set
end

local STATEMENTS = set_of "break do for function goto if local repeat return while"
local NESTING =
  { ["do"] = 1, ["function"] = 1, ["if"] = 1, ["repeat"] = 1, ["end"] = -1, ["until"] = -1 }

syntax.KEYWORDS = set_of [[and break do else elseif end false for function goto if in local nil not
  or repeat return then true until while]]

---The last position of the string or comment that begins at `at`, if one does.
---@param text string
---@param at integer
---@return integer?
local function end_of_quoted(text, at)
  local is_comment = text:find("^%-%-", at)
  local level = text:match("^%[(=*)%[", is_comment and at + 2 or at)
  if level then return select(2, text:find("]" .. level .. "]", at, true)) or #text + 1 end
  if is_comment then return text:find("\n", at) or #text + 1 end
  local quote = text:match("^['\"]", at)
  if not quote then return nil end
  local stop = text:find("[\\" .. quote .. "]", at + 1)
  while stop and text:sub(stop, stop) ~= quote do
    stop = text:find("[\\" .. quote .. "]", stop + 2)
  end
  return stop or #text + 1
end

---The words and signs outside strings and comments, and where each begins.
---@param text string
---@return string[] tokens, integer[] starts, boolean ends_quoted
function syntax.tokens(text)
  local tokens, starts, stop = {}, {}, 0
  for _ = 1, #text do
    local at = text:find("%S", stop + 1)
    if not at then break end
    local quoted = end_of_quoted(text, at)
    stop = quoted or select(2, text:find("^[%w_]+", at)) or at
    if not quoted then
      tokens[#tokens + 1], starts[#starts + 1] = text:sub(at, stop), at
    end
  end
  return tokens, starts, stop > #text
end

---@param tokens string[]
---@param at integer the position of `local`
---@param declared { name: string, is_constant: boolean }[]
local function read_declaration(tokens, at, declared)
  if tokens[at + 1] == "function" then at = at + 1 end
  repeat
    local has_attribute = tokens[at + 2] == "<"
    declared[#declared + 1] = { name = tokens[at + 1], is_constant = has_attribute }
    at = at + (has_attribute and 5 or 2)
  until tokens[at] ~= ","
end

---@class tycho.Outline
---@field words table<string, boolean> all that may be names of variables
---@field declared { name: string, is_constant: boolean }[] the locals outside all blocks, in order
---@field return_at integer? where a `return` outside all blocks begins

---@param code string which compiles
---@return tycho.Outline
function syntax.outline(code)
  local tokens, starts = syntax.tokens(code)
  local outline, depth = { words = {}, declared = {} }, 0
  for i, token in ipairs(tokens) do
    outline.words[token] = true
    if depth == 0 and token == "local" then read_declaration(tokens, i, outline.declared) end
    if depth == 0 and token == "return" then outline.return_at = starts[i] end
    depth = depth + (NESTING[token] or 0)
  end
  return outline
end

---Gives the code to run for an entry. Or else nil, Lua's message, and whether it is unfinished.
---A semicolon after a call makes it a statement, whose results are not shown.
---@param text string
---@param chunk_name string
---@return string? code, string? problem, boolean? unfinished
function syntax.read(text, chunk_name)
  local is_statement, as_statement = load(text, chunk_name, "t")
  if is_statement and text:find ";%s*$" then return text end
  local is_expression, as_expression = load("return " .. text, chunk_name, "t")
  if is_expression then return "return " .. text end
  if is_statement then return text end
  local unfinished = false
  for _, start in ipairs { "", "return " } do -- the line break ends a string that was left open
    unfinished = unfinished or select(2, load(start .. text .. "\n", "=")):find "<eof>$" ~= nil
  end
  local as_expression_is_better = not STATEMENTS[text:match "^%s*([%w_]*)"]
    and not tostring(as_expression):find "<eof>'? expected"
  return nil, as_expression_is_better and as_expression or as_statement, unfinished
end

return syntax
