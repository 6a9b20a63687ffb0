-- `tycho run MODEL name=file.npy ...`: runs a saved program or an ONNX model once.
local check = require "tycho.check"
local core = require "tycho.core"
local results = require "tycho.results"
local tree = require "tycho.tree"
local ty = require "tycho"

local run = {
  usage = [[
tycho run MODEL [NAME=FILE | NAME=NUMBER | FILE]... [options]
  A FILE without a name, such as an .npz, holds inputs by name.
  --fetch NAME  give this named value in the place of the results; may be repeated
  --save FILE   save the results, as .npz or .safetensors, or a single one as .npy]],
  summary = "run a .tycho or .onnx file, and print its results",
}

local BOOLEANS = { ["true"] = true, ["false"] = false }

---@param args string[]
---@return { words: string[], fetch: string[]?, save: string? }? options, string? problem
local function read_options(args)
  local options, at = { words = {} }, 1
  while args[at] do
    local word = args[at]
    local name, value = word:match "^%-%-([^=]*)=(.*)"
    name = name or word:match "^%-%-?(.*)"
    if name and name ~= "fetch" and name ~= "save" then
      return nil, ("unknown option '%s'"):format(word)
    elseif name and not value then
      at, value = at + 1, args[at + 1]
      if not value then return nil, ("nothing after '%s'"):format(word) end
    end
    if name == "save" then
      options.save = value
    elseif name then
      options.fetch = options.fetch or {}
      table.insert(options.fetch, value)
    else
      table.insert(options.words, word)
    end
    at = at + 1
  end
  if not options.words[1] then return nil, "no model was given" end
  return options
end

---What one argument feeds, by name.
---@param word string
---@return table<string, any>
local function read_inputs(word)
  local name, source = word:match "^(.-)=(.*)"
  if not name then
    local tensors = ty.load(word)
    if type(tensors) == "table" then return tensors end
    local message = ("run: %s does not hold tensors by name"):format(word)
    core.fail("InvalidArgument", message, ("say which input it is, as in x=%s"):format(word))
  end
  if BOOLEANS[source] ~= nil then return { [name] = BOOLEANS[source] } end
  if tonumber(source) then return { [name] = tonumber(source) } end
  local value = ty.load(source)
  if type(value) == "table" then value = value[name] end
  if not core.role(value) and not core.why_unreadable(value) then
    check.refuse("run: %s holds no tensor for '%s'", source, name)
  end
  return { [name] = value }
end

---@param words string[] the model, and then the inputs
---@return table<string, any>
local function read_feed(words)
  local feed = {}
  for i = 2, #words do
    for name, value in pairs(read_inputs(words[i])) do
      if feed[name] ~= nil then check.refuse("run: the input '%s' is given twice", name) end
      feed[name] = value
    end
  end
  return feed
end

---@param program any
---@param feed table<string, any>
---@param fetch string[]?
---@return { name: string, value: any }[]
local function execute(program, feed, fetch)
  local values, named = core.execute(program, feed, fetch), {}
  for i, name in ipairs(fetch or {}) do
    named[i] = { name = name, value = values[i] }
  end
  for i, result in ipairs(fetch and {} or results.named(program)) do
    named[i] = { name = result.name, value = values[result.number] or result.fixed }
  end
  return named
end

---@param path string
---@param named { name: string, value: any }[]
local function save(path, named)
  local tensors = {}
  for _, result in ipairs(named) do
    if core.role(result.value) then tensors[result.name] = result.value end
  end
  local extension = path:lower():match "%.([^./]*)$"
  if extension == "npz" or extension == "safetensors" then return ty.save(path, tensors) end
  local names = tree.keys(tensors)
  if #names ~= 1 then
    local message = ("run: %s cannot hold the %d tensors of the results"):format(path, #names)
    core.fail("InvalidArgument", message, "save an .npz or .safetensors file, or --fetch one")
  end
  ty.save(path, tensors[names[1]])
end

---@param options { words: string[], fetch: string[]?, save: string? }
local function run_model(options)
  local program = ty.load(options.words[1])
  if not core.is_program(program) then
    local message = ("run: %s holds tensors, not a program"):format(options.words[1])
    core.fail("InvalidArgument", message, "the model comes first: a .tycho or an .onnx file")
  end
  local named = execute(program, read_feed(options.words), options.fetch)
  for _, result in ipairs(named) do
    io.stdout:write(
      core.printable(result.name),
      " = ",
      core.printable(tostring(result.value), true),
      "\n"
    )
  end
  if options.save then save(options.save, named) end
end

---@param args string[] the words after `run`
---@return integer status
function run.main(args)
  local options, problem = read_options(args)
  if not options then
    io.stderr:write("tycho: ", problem, "\nusage: ", run.usage, "\n")
    return 2
  end
  local done, err = pcall(run_model, options)
  if done then return 0 end
  if type(err) ~= "table" or err.kind == "Interrupted" then error(err, 0) end
  local hint = err.hint and "\n  hint: " .. err.hint or ""
  local brief = ("tycho: %s%s"):format(err.message:gsub("^[%w_]+: ", ""), hint)
  io.stdout:flush()
  io.stderr:write(tostring(err.op_id and err or brief), "\n")
  return 1
end

return run
