-- Building programs, and running them by name.
local check = require "tycho.check"
local core = require "tycho.core"
local cuts = require "tycho.cuts"
local gradient_notes = require "tycho.gradient_notes"
local tree = require "tycho.tree"

local program = {}
local methods = core.program_methods

---@call ty.program(fn)
---Runs `fn` once and gives the program that it built. Lua values are fixed then; variables and
---random numbers are live.
---@example weighted
---prog:run { x = { 3, 4 } }
---@param fn function
---@return tycho.Program
function program.build(fn)
  check.that(check.is_callable(fn), "program: the argument", "a function", fn)
  local _ <close> = core.record()
  local watch <close> = cuts.watch()
  local results = table.pack(fn())
  local count = results.n
  results.n = nil
  -- A result that is no tensor is fixed, and has a negative number in the structure.
  local leaves, fixed = {}, {}
  local structure = tree.map("program: the result", results, function(leaf)
    local list = core.role(leaf) and leaves or fixed
    list[#list + 1] = leaf
    return list == leaves and #list or -#list
  end)
  local unreached = cuts.for_runs(watch)
  local built = core.finish(leaves)
  -- The structure goes to each program made from this one, and so keeps custom ops alive for all.
  local custom = core.custom_ops_of(built)
  local notes = gradient_notes.of_results(leaves)
  core.set_structure(built, {
    count = count,
    tree = structure,
    fixed = fixed,
    custom = custom,
    notes = notes,
    unreached = unreached,
  })
  return built
end

---Calls its first argument so that its ops are recorded: in what is being recorded already, or else
---as in a function of `ty.jit`.
program.call = core.jit()

---@call ty.jit(fn, { rules? })
---A function that does what `fn` does, as compiled programs. Any Lua works inside, and reading a
---value is a break, which runs what is pending. A tensor made inside outlives the call only if it
---is returned or passed to `ty.keep`. `rules` is a list of what `ty.rule` gives.
---@example
---local step = ty.jit(function(x) return (x * x):sum() end)
---step(ty.tensor { 3.0, 4 })
---@param fn function
---@param options? { rules: tycho.Rule[]? }
---@return function
function program.jit(fn, options)
  check.that(check.is_callable(fn), "jit: the argument", "a function", fn)
  local given = check.options("jit", options, { rules = {} }).rules
  local rules = next(given) and require("tycho.rules").entries("jit", given)
  return core.jit(fn, rules and function(prog) return core.optimize(prog, rules, {}) end)
end

---@param results tycho.Tensor[]
---@param structure table
---@param fetched? string[]
---@return any ...
local function arrange(results, structure, fetched)
  if fetched then
    local named = {}
    for i, name in ipairs(fetched) do
      named[name] = results[i]
    end
    return named
  end
  if structure.notes then gradient_notes.give_results(results, structure.notes) end
  for i = 1, #structure.fixed do
    results[-i] = structure.fixed[i]
  end
  return table.unpack(tree.rebuild(structure.tree, results), 1, structure.count)
end

---@param ids boolean[] whether each result holds a tokenizer's ids
---@return function arrange
local function marking(ids)
  return function(results, ...)
    for i, result in ipairs(results) do
      if ids[i] then core.mark_ids(result) end
    end
    return arrange(results, ...)
  end
end

local NOTHING, RUN_OPTIONS = {}, { fetch = check.ANY, scope = check.ANY }

---@setup weighted
---local w = ty.param(ty.ones { 2 }):named "w"
---local prog = ty.program(function() return (ty.data("x", { 2 }) * w):sum() end)

---@call prog:run(feed?, { fetch?, scope? })
---Gives what the function of the program returned; or, by name, the values that `fetch` lists. A
---run that fails changes no variable.
---@example weighted
---prog:run { x = { 3, 4 } }
---@param self userdata
---@param feed? table
---@param options? { fetch: string[]?, scope: tycho.Scope? }
---@return any ...
local function run(self, feed, options)
  if feed == nil then feed = NOTHING end
  options = options == nil and NOTHING or check.options("run", options, RUN_OPTIONS)
  local stand_ins
  if options.scope ~= nil then
    feed, stand_ins = require("tycho.scope").resolve(self, feed, options.scope)
  end
  if options.fetch ~= nil then check.list("run: fetch", options.fetch) end
  local ids = core.follow_ids(self, feed, options.fetch)
  local unreached = core.is_program(self) and core.structure(self).unreached
  if unreached and type(feed) == "table" and not options.fetch then
    cuts.check_feed(unreached, feed)
  end
  return core.execute(self, feed, options.fetch, stand_ins, ids and marking(ids) or arrange)
end
methods.run = core.entry(run)

---Gives `derived` the structure of its source. A rule may have brought in more custom ops.
---@param source userdata
---@param derived userdata
---@return userdata
local function inherit(source, derived)
  local old = core.structure(source)
  local custom = { old.custom, core.custom_ops_of(derived) }
  core.set_structure(derived, {
    count = old.count,
    tree = old.tree,
    fixed = old.fixed,
    custom = custom,
    notes = old.notes,
    unreached = old.unreached,
  })
  return derived
end

---@setup program
---local prog = ty.program(function() return ty.data("x", { 2 }):exp():log() + 1 end)

---@call prog:optimize({ rules?, without? })
---A new program, after the passes and a list of `rules`. `without` lists passes to leave out:
---`dead_code merge hoist fuse fold algebra views batch_norm recognize channels_last`.
---@example program
---prog:optimize { without = { "fuse" } }
---@param self userdata
---@param options? { rules: tycho.Rule[]?, without: string[]? }
---@return tycho.Program
local function optimize(self, options)
  options = check.options("optimize", options, { rules = NOTHING, without = NOTHING })
  local rules = next(options.rules) and require("tycho.rules").entries("optimize", options.rules)
  local without = check.list("optimize: without", options.without)
  return inherit(self, core.optimize(self, rules or NOTHING, without))
end
methods.optimize = core.entry(optimize)

core.program_meta.__call = core.entry(function(...) return require "tycho.include"(...) end)

for _, ends in ipairs { "inputs", "outputs" } do
  methods[ends] = core.entry(
    ---@call prog:inputs({ size_names = false })
    ---A list of `{ name, shape, dtype }` for what a run is fed.
    ---@example weighted
    ---prog:inputs()
    ---@call prog:outputs({ size_names = false })
    ---A list of `{ name, shape, dtype }` for what a run gives.
    ---@example weighted
    ---prog:outputs()
    ---@param options? { size_names: boolean? }
    ---@return tycho.Port[]
    function(self, options)
      return core[ends](self, check.options(ends, options, { size_names = false }).size_names)
    end
  )
end

core.program_meta.__tostring = core.entry(
  function(self) return require("tycho.ir_text").write(self) end
)

local LOWER_OPTIONS =
  { place = check.ANY, backend = "cpu", provider = check.ANY, options = check.ANY }

---@call prog:lower({ place?, backend = "cpu" })
---A new program in which each op has its kernel. The backend `onednn` takes what it can; so does
---the engine `onnxruntime`, which also has a `provider` and `options`.
---@example weighted
---prog:lower { place = "cpu" }
---@param self userdata
---@param options? { place: any?, backend: string?, provider: string?, options: table? }
---@return tycho.Program
local function lower(self, options)
  options = check.options("lower", options, LOWER_OPTIONS)
  local by_engine = require("tycho.engines").lower(self, options)
  return inherit(self, by_engine or core.lower(self, options.backend, options.place))
end
methods.lower = core.entry(lower)
core.on_results(function(self) return require("tycho.ir_text").write_results(self) end)

methods.profile = core.entry(function(...) return require("tycho.profile").program(...) end)

return program
