-- Lowering to an engine: its options, and the models that it is given as its ops first run.
local check = require "tycho.check"
local core = require "tycho.core"
local tree = require "tycho.tree"

local engines = {}

---The function gives a model and whether it has guards, or nil and a kind, a message and a hint.
---@param export function
---@return function
local function encoder(export)
  local function encode(prog)
    local _ <close> = core.suspend()
    local model, has_guards = export(prog)
    return core.onnx_encode("ModelProto", model), has_guards
  end
  return function(prog)
    local ok, result, has_guards = pcall(encode, prog)
    if ok then return result, has_guards end
    if type(result) == "table" then return nil, { result.kind, result.message, result.hint } end
    local kind = result == "not enough memory" and "ResourceExhausted"
      or tostring(result):find "interrupted!$" and "Interrupted"
    return nil, { kind or "Internal", tostring(result) }
  end
end

local PLAIN = { string = true, number = true, boolean = true }

---@param provider any
---@param given any
---@return string[] list of names: each followed by its value
local function list_options(provider, given)
  check.that(provider == nil or type(provider) == "string", "lower: provider", "a string", provider)
  check.that(given == nil or type(given) == "table", "lower: options", "a table", given)
  local list = provider and { "provider", provider } or {}
  for name in pairs(given or {}) do
    check.that(type(name) == "string", "lower: each key of options", "a string", name)
  end
  for _, name in ipairs(tree.keys(given or {})) do
    local value = given[name]
    if name == "provider" and provider then check.refuse "lower: the provider is given twice" end
    check.that(PLAIN[type(value)], "lower: options." .. name, "a string, number or boolean", value)
    list[#list + 1] = name
    list[#list + 1] = type(value) == "boolean" and (value and "1" or "0") or tostring(value)
  end
  return list
end

---@param prog userdata
---@param options { place: any, backend: string, provider: any, options: any }
---@return userdata? lowered nil if the backend is no engine
function engines.lower(prog, options)
  local engine = core.find_engine(options.backend)
  if engine and options.place ~= nil and options.place ~= "cpu" then
    local hint = "an engine reaches a device through its provider"
    core.fail("InvalidArgument", "lower: with an engine, the place must be 'cpu'", hint)
  elseif engine then
    local list = list_options(options.provider, options.options)
    return core.lower_to_engine(prog, engine, list, encoder(require "tycho.onnx.export.guarded"))
  end
  if options.provider == nil and options.options == nil then return nil end
  core.fail(
    "InvalidArgument",
    ("lower: provider and options are for an engine, and '%s' is none"):format(options.backend),
    'choose one, as in backend = "onnxruntime"'
  )
end

return engines
