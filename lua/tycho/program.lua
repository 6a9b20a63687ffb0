-- Building programs, and running them by name.
local check = require "tycho.check"
local core = require "tycho.core"
local cuts = require "tycho.cuts"
local gradient_notes = require "tycho.gradient_notes"
local tree = require "tycho.tree"

local program = {}
local methods = core.program_methods

---Runs `fn` once and gives the program that it built. Among its results, what is no tensor is
---fixed, and has a negative number in the structure.
---@param fn function
---@return userdata
function program.build(fn)
  check.that(check.is_callable(fn), "program: the argument", "a function", fn)
  local _ <close> = core.record()
  local watch <close> = cuts.watch()
  local results = table.pack(fn())
  local count = results.n
  results.n = nil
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
  core.set_structure(
    built,
    {
      count = count,
      tree = structure,
      fixed = fixed,
      custom = custom,
      notes = notes,
      unreached = unreached,
    }
  )
  return built
end

---Calls its first argument so that its ops are recorded: in what is being recorded already, or else
---as in a function of `ty.jit`.
program.call = core.jit()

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

---@param self userdata
---@param feed? table<string, any>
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
  core.set_structure(
    derived,
    {
      count = old.count,
      tree = old.tree,
      fixed = old.fixed,
      custom = custom,
      notes = old.notes,
      unreached = old.unreached,
    }
  )
  return derived
end

---@param self userdata
---@param options? { rules: tycho.Rule[]?, without: string[]? }
---@return userdata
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

---@param self userdata
---@param options? { place: string?, backend: string?, provider: string?, options: table? }
---@return userdata
local function lower(self, options)
  options = check.options("lower", options, LOWER_OPTIONS)
  local by_engine = require("tycho.engines").lower(self, options)
  return inherit(self, by_engine or core.lower(self, options.backend, options.place))
end
methods.lower = core.entry(lower)
core.on_results(function(self) return require("tycho.ir_text").write_results(self) end)

methods.profile = core.entry(function(...) return require("tycho.profile").program(...) end)

return program
