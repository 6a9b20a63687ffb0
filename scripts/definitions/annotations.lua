-- Reads the public functions that are not ops from their annotations. Besides LuaCATS' own tags,
-- those have:
--
--   @call      the call as a user writes it, and then what it does
--   @example   a script that needs only `ty` and `nn`; a name after the tag puts that set-up first
--   @setup     a name, and then lines that several examples begin with
--
-- Functions that one definition serves each have a @call and an @example, and share the rest.

---The type that a text begins with. It ends at a space, unless that is in brackets or follows a
---colon or a comma.
local function leading_type(text)
  local function hide(part) return (part:gsub("%s", "\0")) end
  local hidden = text:gsub("%s+", " "):gsub("%b{}", hide):gsub("%b()", hide):gsub("%b<>", hide)
  return (hidden:gsub("[:,] ", hide):gsub(" %.%.%.", hide):match("%S+"):gsub("\0", " "))
end

---The tags of a run of `---` lines, each with the text up to the next.
local function tags_of(comment)
  local tags = {}
  for line in comment:gmatch "%-%-%-([^\n]*)" do
    local name, text = line:match "^@(%w+) ?(.*)"
    if name then
      tags[#tags + 1] = { name = name, text = text }
    elseif tags[1] then
      tags[#tags].text = tags[#tags].text .. "\n" .. line
    end
  end
  return tags
end

local function read_comment(comment, functions, setups)
  local parameters, results, current = {}, {}, nil
  for _, tag in ipairs(tags_of(comment)) do
    local word, lines = tag.text:match "^([^\n]*)\n(.*)"
    if tag.name == "call" then
      local name, signature, doc = tag.text:gsub("%s+", " "):match "^([%w_.:]+)(%b()) (.+)"
      assert(name and not functions[name], "this must be a new call, and its text: " .. tag.text)
      current = { signature = signature, doc = doc, parameters = parameters, results = results }
      functions[name] = current
    elseif tag.name == "example" then
      current.setup, current.example = word, lines
    elseif tag.name == "setup" then
      setups[word] = lines .. "\n"
    elseif current and tag.name == "param" then
      parameters[#parameters + 1] = leading_type(tag.text:match "^%S+ (.*)")
    elseif current and tag.name == "return" then
      results[#results + 1] = leading_type(tag.text)
    end
  end
end

---@param paths fun(): string? the files to read
---@return table functions by name: `signature`, `doc`, `example`, and the types of `parameters`
---and `results`
return function(paths)
  local functions, setups = {}, { [""] = "" }
  for path in paths do
    local comment = ""
    for line in io.lines(path) do
      if line:find "^%s*%-%-%-" then
        comment = comment .. line .. "\n"
      else
        read_comment(comment, functions, setups)
        comment = ""
      end
    end
  end
  for name, f in pairs(functions) do
    local setup = assert(setups[f.setup], name .. " lacks its example, or its set-up")
    f.example = setup .. f.example
  end
  return functions
end
