-- `tycho inspect FILE`: what a file is, and what it holds.
local core = require "tycho.core"
local files = require "tycho.files"
local results = require "tycho.results"
local tree = require "tycho.tree"
local ty = require "tycho"

local inspect =
  { usage = "tycho inspect FILE...", summary = "describe a file of tensors, or a model" }

local TITLES = {
  safetensors = "safetensors",
  shards = "index of safetensors shards",
  checkpoint = "Tycho checkpoint",
  tycho = "Tycho program",
  npy = "NumPy array",
  npz = "NumPy archive",
  idx = "IDX",
  png = "PNG image",
  jpeg = "JPEG image",
  onnx = "ONNX model",
  onnx_tensor = "ONNX tensor",
  text = "CSV",
}
local printable = core.printable
local LONGEST_VALUE, MOST_VALUES = 60, 20

---@param x { dtype: string, shape: (integer|string)[] }
---@return string
local function type_of(x)
  if core.why_unreadable(x) then return tostring(x) end
  return ("%s[%s]"):format(x.dtype, table.concat(x.shape, ", "))
end

---@param count integer
---@param noun string
---@return string
local function counted(count, noun) return ("%d %s%s"):format(count, noun, count == 1 and "" or "s") end

---@param value any
---@return string
local function brief(value)
  local text = tostring(value)
  if #text <= LONGEST_VALUE then return text end
  return text:sub(1, LONGEST_VALUE):gsub("[\192-\255][\128-\191]*$", "") .. "..."
end

---Adds a heading, and below it names and their texts in two columns.
---@param lines string[]
---@param heading string?
---@param rows string[][]
local function section(lines, heading, rows)
  local function length(name) return utf8.len(name) or #name end
  local width = 0
  for _, row in ipairs(rows) do
    row[1] = printable(row[1])
    width = math.max(width, length(row[1]))
  end
  if rows[1] then lines[#lines + 1] = heading end
  for _, row in ipairs(rows) do
    local gap = (" "):rep(width - length(row[1]) + 2)
    lines[#lines + 1] = "  " .. row[1] .. gap .. printable(row[2])
  end
end

---The entries of a table in the order of a model's layers: 2 comes before 10.
---@param entries table<string, any>
---@param show fun(value: any): string
---@param most? integer
---@return string[][]
local function rows_of(entries, show, most)
  local names, rows = {}, {}
  for name in pairs(entries) do
    local padded = name:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end)
    names[padded .. "\0" .. name] = name
  end
  local keys = tree.keys(names)
  for i = 1, math.min(#keys, most or #keys) do
    rows[i] = { names[keys[i]], show(entries[names[keys[i]]]) }
  end
  if #rows < #keys then rows[#rows + 1] = { "...", ("and %d more"):format(#keys - #rows) } end
  return rows
end

---@param tensors table<any, tycho.Tensor>
---@param noun string
---@param between? string
---@return string
local function total(tensors, noun, between)
  local count, elements = 0, 0
  for _, tensor in pairs(tensors) do
    if not core.why_unreadable(tensor) then
      count, elements = count + 1, elements + tensor:numel()
    end
  end
  return counted(count, noun) .. (between or ", ") .. counted(elements, "element")
end

---Each of these adds to `lines`, and gives the rest of the first one.
---@type table<string, fun(lines: string[], path: string, value: any, metadata: table): string>
local describe = {}

function describe.safetensors(lines, _, tensors, metadata)
  section(lines, nil, rows_of(tensors, type_of))
  section(lines, "metadata", rows_of(metadata, brief))
  return total(tensors, "tensor")
end
describe.shards, describe.npz = describe.safetensors, describe.safetensors

function describe.checkpoint(lines, _, tensors, metadata)
  local values = require("tycho.checkpoint").plain_values(tensors, metadata)
  section(lines, nil, rows_of(tensors, type_of))
  section(lines, values and "values" or "metadata", rows_of(values or metadata, brief, MOST_VALUES))
  return ("version %s, %s"):format(brief(metadata.version), total(tensors, "tensor"))
end

function describe.npy(_, _, tensor) return type_of(tensor) end
describe.idx = describe.npy

function describe.onnx_tensor(_, path) return type_of(ty.load(path)) end

function describe.png(_, _, image) return type_of(image) .. " (height, width, channels)" end
describe.jpeg = describe.png

function describe.text(lines, path)
  local shape, names = core.read_csv(path)
  local rows = {}
  for i, name in ipairs(names or rows) do
    rows[i] = { tostring(i), name }
  end
  section(lines, nil, rows)
  local is_numeric, err = pcall(core.read_csv, path, nil, "f64")
  if not is_numeric then
    lines[#lines + 1] = "not all numbers: "
      .. err.message:sub(#("read_csv: " .. printable(path)) + 3)
  end
  local size = counted(shape[1], "row") .. ", " .. counted(shape[2], "column")
  return names and size or size .. ", no header"
end

---@param program any
---@return string[][]
local function input_rows(program)
  local rows = {}
  for i, input in ipairs(program:inputs { size_names = true }) do
    rows[i] = { input.name, (type_of(input):gsub("%-1", "?")) }
  end
  return rows
end

---@param program any
---@return string[][]
local function output_rows(program)
  local rows, outputs = {}, program:outputs { size_names = true }
  for i, result in ipairs(results.named(program)) do
    local output = outputs[result.number]
    rows[i] = { result.name, output and type_of(output):gsub("%-1", "?") or brief(result.fixed) }
  end
  return rows
end

---@param variable tycho.Tensor
---@return string
local function variable_of(variable) return core.role(variable) .. " " .. type_of(variable) end

---@param lines string[]
---@param program any
---@return string
local function describe_program(lines, program)
  local ops, variables, counts, scripts = program:ops(), program:variables(), {}, {}
  local constants = {}
  for _, op in ipairs(ops) do
    counts[op.name] = (counts[op.name] or 0) + 1
    if op.name == "constant" and op.results[1].kind == "dense" then
      constants[#constants + 1] = op.results[1]
    end
    if op.file then scripts[op.file] = (scripts[op.file] or 0) + 1 end
  end
  section(lines, "inputs", input_rows(program))
  section(lines, "outputs", output_rows(program))
  section(lines, "variables", rows_of(variables, variable_of))
  section(lines, "ops", rows_of(counts, tostring))
  local function op_count(count) return counted(count, "op") end
  section(lines, "built in", rows_of(scripts, op_count, MOST_VALUES))
  local sizes = { total(variables, "variable", " of "), total(constants, "constant", " of ") }
  return op_count(#ops) .. ", " .. table.concat(sizes, ", ")
end

---A model that Tycho cannot run is still described, by its nodes.
function describe.onnx(lines, path)
  local loaded, program = pcall(ty.load, path)
  if not loaded and program.kind ~= "Unimplemented" then error(program, 0) end
  local nodes, counts = core.onnx_read("ModelProto", path).graph.node or {}, {}
  for _, node in ipairs(nodes) do
    counts[node.op_type or ""] = (counts[node.op_type or ""] or 0) + 1
  end
  local summary = loaded and ", " .. describe_program(lines, program) or ""
  section(lines, "nodes", rows_of(counts, tostring))
  if not loaded then
    lines[#lines + 1] = "cannot be run: " .. program.message:sub(#("load: " .. printable(path)) + 3)
  end
  return counted(#nodes, "node") .. summary
end

function describe.tycho(lines, path, tensors, metadata)
  local program = require("tycho.saved").load(path, tensors, metadata)
  return ("version %s, %s"):format(metadata.version, describe_program(lines, program))
end

---@param path string
---@return string
local function report(path)
  -- Mapped weights are never touched, so a model of any size is listed at once.
  local format, value, metadata = files.read("inspect", path, { map = true })
  local lines = { "" }
  local summary = describe[format](lines, path, value, metadata)
  lines[1] = printable(("%s: %s, %s"):format(path, TITLES[format], summary))
  return table.concat(lines, "\n")
end

---@param args string[] the words after `inspect`
---@return integer status
function inspect.main(args)
  if #args == 0 then
    io.stderr:write("usage: ", inspect.usage, "\n")
    return 2
  end
  local status = 0
  for _, path in ipairs(args) do
    local done, result = pcall(report, path)
    if done then
      io.stdout:write(result, "\n")
    elseif type(result) == "table" and result.message then
      local hint = result.hint and ("  hint: %s\n"):format(result.hint) or ""
      io.stdout:flush()
      io.stderr:write("tycho: ", (result.message:gsub("^[%w_]+: ", "")), "\n", hint)
      status = 1
    else
      error(result, 0)
    end
  end
  return status
end

return inspect
