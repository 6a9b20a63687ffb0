-- Finds the lines of a file that are nearest in meaning to a query, with MiniLM from ONNX.
-- Without a query on the command line, it answers each line of its standard input.
package.path = (arg[0]:match "^(.*)/" or ".") .. "/?.lua;" .. package.path
local MiniLM = require "models.minilm"
local ty = require "tycho"

local BATCH = 32

local options, refuse = require "options"(
  "embed.lua FILE [QUERY] [--top N] [--model NAME|FOLDER]",
  { top = 3, model = "Xenova/all-MiniLM-L6-v2" }
)
local path = options[1] or refuse "give a file with a sentence on each line"
local file <close>, problem = io.open(path)
if not file then refuse(problem) end

local lines, number = {}, 0
for line in (file:read "a" or ""):gmatch "([^\n]*)\n?" do
  number = number + 1
  if not utf8.len(line) then refuse(("%s:%d: the text is not UTF-8"):format(path, number)) end
  lines[#lines + 1] = line:gsub("^\u{FEFF}", ""):match "%S.*%f[%s\0]"
end
if #lines == 0 then refuse(path .. " has no text") end

-- Lines of like length go together, so that little of a batch is padding.
table.sort(lines, function(a, b) return #a < #b end)
local model, parts = MiniLM.load(options.model), {}
for first = 1, #lines, BATCH do
  parts[#parts + 1] = model:embed(table.move(lines, first, first + BATCH - 1, 1, {}))
end
local index = ty.concat(parts)

local function search(query)
  local similarity = index:matmul(model:embed({ query })[1])
  local scores, found = similarity:topk(math.min(options.top, #lines))
  for i = 1, #found do
    print(("%6.3f  %s"):format(scores[i]:item(), lines[found[i]:item()]))
  end
end

if options[2] then return search(table.concat(options, " ", 2)) end
for query in io.lines() do
  search(query)
end
