-- Branches and loops on tensors. Eagerly they are Lua's own; in a program each function is called
-- once, and recorded as a block.
local check = require "tycho.check"
local core = require "tycho.core"
local cuts = require "tycho.cuts"
local program = require "tycho.program"
local tree = require "tycho.tree"

local control = {}
local ops = core.ops

---Gives the tensors and numbers in a list of values, and a function that puts others in their
---places. `paths` tells one structure from another.
---@param call string
---@param ... any
---@return { leaves: any[], paths: string, rebuild: fun(leaves: any[]): ... }
local function flatten(call, ...)
  local count, leaves, paths, structure = select("#", ...), core.flatten(call, { ... })
  for i, leaf in ipairs(leaves) do
    if not core.role(leaf) and type(leaf) ~= "number" then
      check.that(false, ("%s: value %s"):format(call, paths[i]), "a tensor or a number", leaf)
    end
  end
  local function rebuild(new) return table.unpack(tree.rebuild(structure, new), 1, count) end
  return { leaves = leaves, paths = table.concat(paths, ", "), rebuild = rebuild }
end

---@param call string
---@param given table from `flatten`
---@param wanted table from `flatten`
---@param model string what gave `wanted`
local function check_structure(call, given, wanted, model)
  if given.paths == wanted.paths then return end
  check.refuse("%s gives the values { %s }, but %s { %s }", call, given.paths, model, wanted.paths)
end

---@param call string
---@param ... any
local function check_functions(call, ...)
  for i = 1, select("#", ...) do
    local f = select(i, ...)
    check.that(check.is_callable(f), call, "a function", f)
  end
end

---@param call string
---@param pred any
---@return tycho.Tensor
local function predicate(call, pred)
  if core.role(pred) and pred.kind == "dense" and pred.dtype == "bool" and pred:numel() == 1 then
    return pred
  end
  local message = ("%s: the condition must be one bool, not %s"):format(call, core.describe(pred))
  local hint = "Lua's ==, < and <= give a plain boolean; use eq, lt or le"
  return core.fail("InvalidArgument", message, type(pred) == "boolean" and hint or nil)
end

---Numbers become tensors, and variables their present values.
---@param leaves any[]
---@param like? tycho.Tensor[] whose dtypes numbers take
---@return tycho.Tensor[]
local function as_tensors(leaves, like)
  for i, leaf in ipairs(leaves) do
    if core.is_recording() or core.role(leaf) ~= "tensor" then
      leaves[i] = core.tensor(leaf, type(leaf) == "number" and like and like[i].dtype or nil)
    end
  end
  return leaves
end

---@call ty.cond(pred, if_true, if_false)
---What one of two functions gives. Both must give the same types.
---@example
---local x = ty.tensor(-2.0)
---ty.cond(x:gt(0), function() return x end, function() return -x end)
---@param pred tycho.Tensor
---@param if_true function
---@param if_false? function|nil
---@return any ...
function control.cond(pred, if_true, if_false)
  if if_false == nil then if_false = function() end end
  predicate("cond", pred)
  check_functions("cond: each branch", if_true, if_false)
  if not core.is_recording() then
    local taken = flatten("cond", (pred:item() and if_true or if_false)())
    return taken.rebuild(as_tensors(taken.leaves))
  end
  local op <close> = core.begin_if { pred }
  local first = flatten("cond", if_true())
  core.end_block(op, first.leaves)
  local second = flatten("cond", if_false())
  check_structure("cond: the second branch", second, first, "the first gives")
  return first.rebuild(core.end_block(op, second.leaves))
end

---A size that one of two arrays leaves open agrees with any.
---@param a tycho.Tensor
---@param b tycho.Tensor
---@return boolean
local function types_agree(a, b)
  local sizes, others = a.shape, b.shape
  if a.kind ~= b.kind or a.dtype ~= b.dtype or #sizes ~= #others then return false end
  for axis, size in ipairs(sizes) do
    if size ~= others[axis] and size ~= -1 and others[axis] ~= -1 then return false end
  end
  return true
end

---@param call string
---@param given tycho.Tensor[]
---@param carried tycho.Tensor[]
local function check_carried(call, given, carried)
  for i, x in ipairs(given) do
    if not types_agree(x, carried[i]) then
      local new, old = core.describe(x), core.describe(carried[i])
      check.refuse("%s: as value %d the body gives %s, but the loop carries %s", call, i, new, old)
    end
  end
end

---A number from the body takes the carried dtype, which must not cut off a fraction.
---@param call string
---@param given any[]
---@param carried tycho.Tensor[]
local function check_numbers(call, given, carried)
  for i, x in ipairs(given) do
    if math.type(x) == "float" and x % 1 ~= 0 and not check.FLOATS[carried[i].dtype] then
      local message = "%s: as value %d the body gives %s, but the loop carries %s"
      message = message:format(call, i, x, core.describe(carried[i]))
      core.fail("InvalidArgument", message, "begin with a float, such as 0.0")
    end
  end
end

---Runs a loop over a list of tensors. `body` gives the next list, and one of outputs, of which the
---loop gives an array each. Eagerly, with no iterations, there are no arrays.
---@param call string
---@param carried any[]
---@param test fun(carried: tycho.Tensor[]): tycho.Tensor
---@param body fun(carried: tycho.Tensor[]): any[], any[]
---@return tycho.Tensor[] carried, tycho.Tensor[] arrays
local function loop(call, carried, test, body)
  if core.is_recording() then
    local watch <close> = cuts.watch()
    local op <close>, args = core.begin_while(carried)
    args = core.end_block(op, { predicate(call, test(args)) })
    local given, outputs = body(args)
    check_numbers(call, given, args)
    local count = #given
    local results =
      core.end_block(op, table.move(outputs, 1, #outputs, count + 1, given), count, call)
    cuts.check_carried(watch)
    return table.move(results, 1, count, 1, {}), table.move(results, count + 1, #results, 1, {})
  end
  local counter <close>, arrays = core.count_iterations(), {}
  carried = as_tensors(carried)
  while core.next_iteration(counter) and predicate(call, test(carried)):item() do
    local given, outputs = body(carried)
    check_numbers(call, given, carried)
    check_carried(call, as_tensors(given, carried), carried)
    carried = given
    for i, output in ipairs(as_tensors(outputs)) do
      arrays[i] = (arrays[i] or ops.array(output.shape, output.dtype)):push(output)
    end
  end
  return carried, arrays
end

---@call ty.while_loop(test, body, ...)
---While `test(...)` is true, replaces the carried values by `body(...)`. Gives the last ones.
---@example
---ty.while_loop(function(x) return x:lt(100) end, function(x) return x * 2 end, 1)
---@param test function
---@param body function
---@param ... any tensors, numbers, arrays, or tables of them
---@return any ...
function control.while_loop(test, body, ...)
  check_functions("while_loop: the test and the body", test, body)
  local first = flatten("while_loop", ...)
  local function ask(carried) return (test(first.rebuild(carried))) end
  local function iterate(carried)
    local given = flatten("while_loop", body(first.rebuild(carried)))
    check_structure("while_loop: the body", given, first, "the loop carries")
    return given.leaves, {}
  end
  return first.rebuild((loop("while_loop", first.leaves, ask, iterate)))
end

---@param sequences any[]
---@return integer|tycho.Tensor
local function common_length(sequences)
  if #sequences == 0 then check.refuse "scan: there is no tensor to go over" end
  for i, xs in ipairs(sequences) do
    local has_rows = core.role(xs) and xs.kind == "dense" and xs.ndim > 0
    check.that(has_rows, "scan: what it goes over", "a tensor with a first axis", xs)
    local length, first = xs:size(1), sequences[1]:size(1)
    if core.role(length) or core.role(first) then
      if i > 1 then ops.check(ops.eq(length, first), "scan: the sequences differ in length") end
    elseif length ~= first then
      check.refuse("scan: the sequences have lengths %d and %d", first, length)
    end
  end
  return sequences[1]:size(1)
end

---@param outputs any[] the leaves that one iteration gives
---@param earlier? tycho.Tensor[] those of the iteration before
local function check_outputs(outputs, earlier)
  for i, x in ipairs(as_tensors(outputs)) do
    check.that(x.kind == "dense", ("scan: output %d"):format(i), "a tensor or a number", x)
    if earlier and not types_agree(x, earlier[i]) then
      local new, old = core.describe(x), core.describe(earlier[i])
      check.refuse("scan: as output %d the body gives %s, but at first it gave %s", i, new, old)
    end
  end
end

---Prepares a scan. Gives a function that runs its loop, and one that then gives its results.
---@param body function
---@param carry any
---@param xs tycho.Tree
---@return function run, function finish
local function begin_scan(body, carry, xs)
  check_functions("scan: the body", body)
  local first, inputs = flatten("scan", carry), flatten("scan", xs)
  local length, count, outputs = common_length(inputs.leaves), #first.leaves, nil
  if length == 0 and not core.is_recording() then -- only recording can tell the outputs' types
    return function() end, function() return program.call(control.scan, body, carry, xs) end
  end
  local initial = table.move(first.leaves, 1, count, 1, {})
  for i, sequence in ipairs(inputs.leaves) do
    initial[count + i] = sequence:flip(1):unstack()
  end
  local function has_more(carried) return carried[count + 1]:length():gt(0) end
  local function iterate(carried)
    local rests, slices = {}, {}
    for i = 1, #inputs.leaves do
      rests[i], slices[i] = carried[count + i]:pop()
    end
    local next_carry, output = body(first.rebuild(carried), inputs.rebuild(slices))
    local given, earlier = flatten("scan", next_carry), outputs
    check_structure("scan: the body", given, first, "the carry has")
    outputs = flatten("scan", output)
    check_structure("scan: the body's output", outputs, earlier or outputs, "at first it gave")
    check_outputs(outputs.leaves, earlier and earlier.leaves)
    return table.move(rests, 1, #rests, count + 1, given.leaves), outputs.leaves
  end
  local last, stacked
  local function run()
    last, stacked = loop("scan", initial, has_more, iterate)
  end
  local function finish()
    for i, array in ipairs(stacked) do
      local whole = array:stack()
      local shape = { length }
      for axis = 2, whole.ndim do
        shape[axis] = whole:size(axis)
      end
      stacked[i] = whole:reshape(shape)
    end
    return first.rebuild(last), (outputs --[[@as table]]).rebuild(stacked)
  end
  return run, finish
end

---@call ty.scan(body, carry, xs)
---Calls `body(carry, x)` on each slice of `xs` along its first axis. Gives the last carry and, if
---the body gives a second value, those stacked.
---@example
---ty.scan(function(sum, x) return sum + x, sum + x end, 0, ty.range(1, 4))
---@param body function
---@param carry any
---@param xs tycho.Tree
---@return any ...
function control.scan(body, carry, xs)
  local run, finish = begin_scan(body, carry, xs)
  run()
  return finish()
end

---Independent scans. Nothing comes between their loops, so a program may run them side by side.
---@param list any[][] the arguments of each
---@return any[][] results of each
function control.scans(list)
  local runs, results = {}, {}
  for i, arguments in ipairs(list) do
    runs[i], results[i] = begin_scan(table.unpack(arguments))
  end
  for _, run in ipairs(runs) do
    run()
  end
  for i, finish in ipairs(results) do
    results[i] = { finish() }
  end
  return results
end

return control
