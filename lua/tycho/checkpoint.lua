-- Saving and resuming a run. The file is safetensors: tensors go by their paths, and the metadata
-- has an outline of the tables, with the plain values in it. docs/files.md describes it.
local check = require "tycho.check"
local core = require "tycho.core"
local files = require "tycho.files"
local state_dict = require "tycho.state_dict"
local tree = require "tycho.tree"
local ty = require "tycho"

local checkpoint = {}

local FORMAT, VERSION, RANDOM, DEEPEST = "tycho-checkpoint", "1", "__random__", 64
local BASE_PREFIX = "base."

---A value in a checkpoint. An "object" has its state in `value`, as a node.
---@class tycho.CheckpointNode
---@field kind "table"|"object"|"variable"|"tensor"|"plain"
---@field value any for a table, nodes by key
---@field is_live boolean? it is or holds an object or a variable, which load in place

---@param value any
---@return boolean
local function has_state(value)
  if type(value) ~= "table" then return false end
  local function methods() return value.state_dict and value.load_state_dict end
  local answered, method = check.try(methods) -- a strict table raises for a field that it lacks
  return answered and check.is_callable(method)
end

---@param call string
---@param run any
local function check_run(call, run)
  if has_state(run) then
    check.refuse("%s: the run must be a table such as { model = m }, not the object itself", call)
  end
  local is_plain = type(run) == "table" and not getmetatable(run)
  check.that(is_plain, call .. ": the run", "a table such as { model = m, optimizer = opt }", run)
  if core.is_building() then
    core.fail("PreconditionNotMet", call .. ": it cannot be a part of a program")
  end
end

---One word for a plain value, exact to the bit, and the same in every locale.
---@param value string|number|boolean
---@return string
local function spell(value)
  if type(value) == "boolean" then return value and "b1" or "b0" end
  if math.type(value) == "integer" then return ("i%d"):format(value) end
  if type(value) == "number" then
    return ("f%016x"):format((string.unpack("<i8", string.pack("<d", value))))
  end
  return "s" .. value:gsub("[^!-$&-~]", function(c) return ("%%%02x"):format(c:byte()) end)
end

---The inverse of `spell`, or nil.
---@param word string
---@return any
local function unspell(word)
  local tag, rest = word:sub(1, 1), word:sub(2)
  if tag == "b" then return rest == "1" end
  if tag == "i" then return rest:find "^%-?%d+$" and math.tointeger(tonumber(rest)) end
  if tag == "s" then
    return (rest:gsub("%%(%x%x)", function(code) return string.char(tonumber(code, 16)) end))
  end
  local bits = tag == "f" and #rest == 16 and tonumber(rest, 16)
  return bits and string.unpack("<d", string.pack("<i8", bits)) or nil
end

local PLAIN = { string = true, number = true, boolean = true }

---@param run table
---@param metadata table<string, string> gets the bases of modules
---@return table<string, tycho.Tensor> tensors, string outline
local function encode(run, metadata)
  local tensors, words, open = { [RANDOM] = ty.get_rng_state() }, {}, {}
  local function add(value, path, depth)
    if depth > DEEPEST then
      check.refuse("save_checkpoint: tables are nested over %d deep", DEEPEST)
    elseif PLAIN[type(value)] then
      words[#words + 1] = spell(value)
    elseif core.role(value) then
      if tensors[path] then
        check.refuse("save_checkpoint: two tensors have the name '%s'", path)
      end
      tensors[path], words[#words + 1] = value, check.is_variable(value) and "variable" or "tensor"
    elseif has_state(value) then
      local state = value:state_dict()
      words[#words + 1] = "object"
      if state_dict.bases[state] == 0 then metadata[BASE_PREFIX .. spell(path)] = "0" end
      add(state, path, depth + 1)
    elseif type(value) == "table" and not getmetatable(value) then
      if open[value] then check.refuse("save_checkpoint: the table is cyclic at '%s'", path) end
      for key in next, value do
        local named = type(key) == "string" or type(key) == "number"
        check.that(named, "save_checkpoint: each key", "a string or a number", key)
      end
      open[value], words[#words + 1] = true, "{"
      for _, key in ipairs(tree.keys(value)) do
        words[#words + 1] = spell(key)
        add(value[key], tree.join(path, key), depth + 1)
      end
      open[value], words[#words + 1] = nil, "}"
    else
      local meta = getmetatable(value)
      local what = type(meta) == "table" and rawget(meta, "__name")
        or type(value) == "table" and "table with a metatable"
        or type(value)
      core.fail(
        "InvalidArgument",
        ("save_checkpoint: '%s' is a %s, which cannot be saved"):format(path, what),
        "a run holds plain values, tensors, and objects with state_dict and load_state_dict"
      )
    end
  end
  add(run, "", 0)
  return tensors, table.concat(words, " ")
end

---@call ty.save_checkpoint(path, run)
---Saves the modules, optimizers, tensors and plain values of a table, and the random state.
---@example
---local path, model = os.tmpname(), nn.Linear(2, 1)
---ty.save_checkpoint(path, { model = model, epoch = 3 })
---print(ty.load_checkpoint(path, { model = model }).epoch)
---os.remove(path)
---@param path string
---@param run table
function checkpoint.save_checkpoint(path, run)
  check_run("save_checkpoint", run)
  local metadata = { format = FORMAT, version = VERSION }
  local tensors, outline = encode(run, metadata)
  metadata.outline = outline
  core.write_file(
    path,
    "safetensors",
    tensors,
    files.add_bases(metadata, tensors),
    "save_checkpoint"
  )
end

---@param outline string
---@param tensors table<string, tycho.Tensor>
---@param refuse fun(cause: string)
---@return tycho.CheckpointNode
local function decode(outline, tensors, refuse)
  local next_word = outline:gmatch "[^ ]+"
  local function plain(word)
    local value = unspell(word or "")
    if value == nil then refuse "its outline is damaged" end
    return value
  end
  local function node(path, depth)
    local word = next_word()
    if depth > DEEPEST then refuse(("its tables are nested over %d deep"):format(DEEPEST)) end
    if word == "object" then
      return { kind = word, value = node(path, depth + 1), is_live = true }
    elseif word == "tensor" or word == "variable" then
      if not tensors[path] then refuse(("it lacks the tensor '%s'"):format(path)) end
      return { kind = word, value = tensors[path], is_live = word == "variable" }
    elseif word ~= "{" then
      return { kind = "plain", value = plain(word) }
    end
    local found = { kind = "table", value = {} }
    word = next_word()
    while word ~= "}" do
      local key = plain(word)
      if key ~= key or type(key) == "boolean" then refuse "its outline is damaged" end
      found.value[key] = node(tree.join(path, key), depth + 1)
      found.is_live, word = found.is_live or found.value[key].is_live, next_word()
    end
    return found
  end
  local root = node("", 0)
  if root.kind ~= "table" or next_word() then refuse "its outline is damaged" end
  return root
end

---A node as new tables. What was live comes as its state.
---@param node tycho.CheckpointNode
---@return any
local function value_of(node)
  if node.kind == "object" then return value_of(node.value) end
  if node.kind ~= "table" then return node.value end
  local copy = {}
  for key, inner in pairs(node.value) do
    copy[key] = value_of(inner)
  end
  return copy
end

---@param value any
---@param seen table
---@return boolean
local function holds_live(value, seen)
  if check.is_variable(value) or has_state(value) then return true end
  if type(value) ~= "table" or getmetatable(value) or seen[value] then return false end
  seen[value] = true
  for _, inner in next, value do
    if holds_live(inner, seen) then return true end
  end
  return false
end

---One part of a load: `set(value)` makes it, and `set(get())` from before undoes it.
---@class tycho.CheckpointChange
---@field path string
---@field value any
---@field get fun(): any
---@field set fun(value: any)

---@return tycho.CheckpointChange
local function change_of(holder, key, path, value)
  local target, change = holder[key], { path = path, value = value }
  if has_state(target) then
    function change.get() return state_dict.for_undo(target) end
    function change.set(state) target:load_state_dict(state) end
  elseif check.is_variable(target) then
    function change.get() return core.undrawn_copy(target) or target:detach() end
    function change.set(tensor) target:assign(tensor) end
  else
    function change.get() return holder[key] end
    function change.set(plain) holder[key] = plain end
  end
  return change
end

---Pairs what was saved with what was given, and changes nothing.
---@param root tycho.CheckpointNode
---@param run table
---@param strict boolean
---@param refuse fun(cause: string, hint: string?)
---@return tycho.CheckpointChange[]
local function plan(root, run, strict, refuse)
  local changes = {}
  local function match(nodes, holder, prefix)
    for _, key in ipairs(tree.keys(holder)) do
      if not nodes[key] and holds_live(holder[key], {}) then
        refuse(("it has no '%s'"):format(tree.join(prefix, key)), check.nearest(key, nodes))
      end
    end
    for _, key in ipairs(tree.keys(nodes)) do
      local node, target, path = nodes[key], holder[key], tree.join(prefix, key)
      local kind = has_state(target) and "object"
        or check.is_variable(target) and "variable"
        or holds_live(target, {}) and "table"
      if kind and kind ~= node.kind then
        refuse(("its '%s' is not the same kind of value as the one given"):format(path))
      elseif kind == "table" then
        match(node.value, target, path)
      elseif kind or not node.is_live then
        changes[#changes + 1] = change_of(holder, key, path, value_of(node))
      elseif strict then
        local cause = ("it holds '%s', and nothing was given to load that into"):format(path)
        refuse(cause, "pass it too, or leave it out with the option { strict = false }")
      end
    end
  end
  match(root.value, run, "")
  return changes
end

---Makes all the changes, or none.
---@param changes tycho.CheckpointChange[]
---@param refuse fun(cause: string, hint: string?)
local function apply(changes, refuse)
  local before = {}
  for i, change in ipairs(changes) do
    before[i] = change.get()
  end
  for i, change in ipairs(changes) do
    local done, err = pcall(change.set, change.value)
    if not done then
      for undone = i, 1, -1 do
        pcall(changes[undone].set, before[undone])
      end
      if type(err) ~= "table" or err.kind ~= "InvalidArgument" then error(err, 0) end
      local cause = err.message:gsub("^load_state_dict: ", "")
      local hint = err.hint and err.hint:find "^did you mean" and err.hint or nil
      refuse(("'%s' does not fit: %s"):format(change.path, cause), hint)
    end
  end
end

---@call ty.load_checkpoint(path, run, { strict = true })
---Puts a checkpoint back into `run`, and gives it. Modules, optimizers and variables are loaded in
---place. Other fields are set to what was saved, and the random state is restored.
---@example
---local path, model = os.tmpname(), nn.Linear(2, 1)
---ty.save_checkpoint(path, { model = model, epoch = 3 })
---print(ty.load_checkpoint(path, { model = model }).epoch)
---os.remove(path)
---@param path string
---@param run table
---@param options? { strict: boolean? }
---@return table
function checkpoint.load_checkpoint(path, run, options)
  check_run("load_checkpoint", run)
  options = check.options("load_checkpoint", options, { strict = true })
  local function refuse(cause, hint, kind)
    core.fail(kind or "InvalidArgument", ("load_checkpoint: %s: %s"):format(path, cause), hint)
  end
  local format, tensors, metadata = files.read("load_checkpoint", path)
  if format ~= "checkpoint" then
    refuse("it is not a checkpoint", "load plain weights with m:load_state_dict(ty.load(path))")
  elseif metadata.version ~= VERSION then
    local cause = ("its format has version %s, and this Tycho reads version %s"):format(
      metadata.version or "none",
      VERSION
    )
    refuse(cause, "load it with the Tycho that saved it", "Unimplemented")
  elseif not tensors[RANDOM] then
    refuse "it lacks the random state"
  end
  local changes = plan(decode(metadata.outline or "", tensors, refuse), run, options.strict, refuse)
  for _, change in ipairs(changes) do
    if type(change.value) == "table" then
      state_dict.bases[change.value] = metadata[BASE_PREFIX .. spell(change.path)] and 0 or 1
    end
  end
  changes[#changes + 1] =
    { path = RANDOM, value = tensors[RANDOM], get = ty.get_rng_state, set = ty.set_rng_state }
  apply(changes, refuse)
  return run
end

---The plain values of a checkpoint, by path. Nil if this version cannot read them.
---@param tensors table<string, tycho.Tensor>
---@param metadata table<string, string>
---@return table<string, string|number|boolean>?
function checkpoint.plain_values(tensors, metadata)
  local decoded, root = check.try(decode, metadata.outline or "", tensors, error)
  if not decoded or metadata.version ~= VERSION then return nil end
  local values = {}
  local function collect(node, path)
    if node.kind == "object" then return collect(node.value, path) end
    if node.kind == "plain" then values[path] = node.value end
    for key, inner in pairs(node.kind == "table" and node.value or {}) do
      collect(inner, tree.join(path, key))
    end
  end
  collect(root, "")
  return values
end

return checkpoint
