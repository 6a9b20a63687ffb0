---@meta _
-- The annotations of the public functions that are written in C and are not ops, and of the two
-- methods that users write. scripts/definitions.lua reads them.
-- luacheck: no unused
local ty, x, prog, m = { hub = {} }, {}, {}, {}

---@call ty.tensor(data, dtype?)
---A tensor from a number, a boolean or nested tables: `i64` if all are integers, `bool` if all are
---booleans, else `f32`.
---@example
---ty.tensor { { 1, 2 }, { 3, 4.5 } }
---@param data number|boolean|tycho.Tree
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.tensor(data, dtype) end

---@call ty.frombytes(s, shape, dtype = "f32")
---A tensor from row-major bytes in the order of the machine.
---@example
---ty.frombytes("abcd", { 2, 2 }, "u8")
---@param s string
---@param shape integer[]
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.frombytes(s, shape, dtype) end

---@call ty.param(x)
---A variable that is trained. It stands wherever a tensor does.
---@example
---ty.param(ty.zeros { 3 })
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.param(x) end

---@call ty.state(x)
---A variable that is not trained.
---@example
---local steps = ty.state(ty.tensor(0))
---steps:assign(steps + 1)
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.state(x) end

---@call x:assign(value)
---Gives a variable a new value of the same shape and dtype.
---@example
---local w = ty.param(ty.zeros { 2 })
---w:assign(w + 1)
---@param value tycho.Operand
---@return tycho.Tensor
function x:assign(value) end

---@call ty.size(x, axis)
---The size of an axis: a number, or an `i64` scalar if it is known only at run time.
---@example
---ty.ones { 2, 3 }:size(-1)
---@param x tycho.Tensor
---@param axis integer
---@return integer
function ty.size(x, axis) end

---@call ty.numel(x)
---The number of elements.
---@example
---ty.ones { 2, 3 }:numel()
---@param x tycho.Tensor
---@return integer
function ty.numel(x) end

---@call ty.item(x)
---The one element, as a Lua number or boolean.
---@example
---ty.range(1, 4):sum():item()
---@param x tycho.Tensor
---@return any ...
function ty.item(x) end

---@call ty.totable(x)
---The elements, in nested tables.
---@example
---ty.eye(2):totable()
---@param x tycho.Tensor
---@return any ...
function ty.totable(x) end

---@call ty.tobytes(x)
---The string that `frombytes` reads.
---@example
---ty.tensor({ 104, 105 }, "u8"):tobytes()
---@param x tycho.Tensor
---@return string
function ty.tobytes(x) end

---@call ty.to(x, dtype_or_place)
---The values in another dtype, or at another place.
---@example
---ty.tensor { 1.9, -1.9 }:to "i32"
---@param x tycho.Tensor
---@param dtype_or_place string
---@return tycho.Tensor
function ty.to(x, dtype_or_place) end

---@call ty.named(x, name)
---Names a value of a program, to be fetched or fed; or a variable.
---@example
---local prog = ty.program(function() return ty.data("x", { 2 }):exp():named "e" + 1 end)
---prog:run({ x = { 0, 1 } }, { fetch = { "e" } })
---@param x tycho.Tensor
---@param name string
---@return tycho.Tensor
function ty.named(x, name) end

---@call ty.data(name, shape, dtype = "f32")
---An input of the program that is being built. A name or -1 is a size known at run time.
---@example
---local prog = ty.program(function() return ty.data("x", { "batch", 2 }):sum(2) end)
---prog:run { x = ty.ones { 3, 2 } }
---@param name string
---@param shape (integer|string)[]
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.data(name, shape, dtype) end

---@call prog:variables()
---The variables that the program uses, by name.
---@example weighted
---prog:variables()
---@return tycho.Tensors
function prog:variables() end

---@call prog:ops()
---A list of the ops, with those in branches and loops.
---@example weighted
---prog:ops()
---@return tycho.Op[]
function prog:ops() end

---@call prog:op(id)
---The op with this id, such as the `op_id` of an error.
---@example weighted
---prog:op(1)
---@param id integer
---@return tycho.Op
function prog:op(id) end

---@call prog:verify()
---Checks the IR, and gives true or raises.
---@example weighted
---prog:verify()
---@return boolean
function prog:verify() end

---@call prog:compiled()
---The program that `prog:run` executes, after all passes.
---@example weighted
---prog:compiled()
---@return tycho.Program
function prog:compiled() end

---@call ty.memory(place?)
---Bytes of tensor memory: `live`, `cached`, `peak`, `pooled` and `allocated`. A device has counters
---too.
---@example
---ty.memory()
---@param place? any
---@return { live: integer, peak: integer, pooled: integer, allocated: integer }
function ty.memory(place) end

---@call ty.clock()
---Seconds on a monotonic clock.
---@example
---local start = ty.clock()
---print(ty.randn { 1000 }:sum(), ty.clock() - start)
---@return number
function ty.clock() end

---@call ty.keep(x)
---Lets a tensor made inside `ty.jit` outlive the call without being returned, and gives it.
---@example
---local hidden
---local f = ty.jit(function(x)
---  hidden = ty.keep(x:exp())
---  return hidden:sum()
---end)
---f(ty.zeros { 2 })
---print(hidden)
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.keep(x) end

---@call ty.stats(f)
---The numbers of `calls`, `compiles` and `breaks` of a function from `ty.jit`. `break_lines` and
---`compile_lines` list their causes, each as `{ file, line, reason, count }`.
---@example
---local f = ty.jit(function(x) return x:sum():item() > 0 and x * 2 or -x end)
---f(ty.ones { 2 })
---ty.stats(f)
---@param f function
---@return tycho.Stats
function ty.stats(f) end

---@call prog:clone()
---An independent copy, and a map from the ops and values of `prog` to the copy's.
---@example program
---local copy, map = prog:clone()
---print(map[prog:op(1)] == copy:op(1))
---@return tycho.Program
---@return table
function prog:clone() end

---@call prog:dot()
---A Graphviz graph of the ops with their script lines, for `dot -Tsvg`.
---@example program
---print(prog:dot())
---@return string
function prog:dot() end

---@call ty.load_plugin(path)
---Loads a shared library that was built with `tycho_plugin.h`, and gives a table of its ops.
---@example
---pcall(ty.load_plugin, "build/discount.so")
---@param path string
---@return table<string, function>
function ty.load_plugin(path) end

---@call m:forward(...)
---What calling the module runs. Call the module itself, so that errors name the layer.
---@example
---local Double = nn.module "Double"
---function Double:forward(x) return x * 2 end
---Double()(ty.ones { 2 })
---@param ... any
---@return any ...
function m:forward(...) end

---@call m:init(...)
---What calling the class runs. It computes at once, even while a program is being built.
---@example
---local Scale = nn.module "Scale"
---function Scale:init(width) self.weight = ty.param(ty.ones { width }) end
---Scale(3)
---@param ... any
function m:init(...) end

---@call ty.hub.json(path)
---A JSON file as Lua values. A `null` is `nil`, or `false` in a list.
---@example
---local path = os.tmpname()
---io.open(path, "w"):write('{ "n_layer": 12 }'):close()
---print(ty.hub.json(path).n_layer)
---os.remove(path)
---@param path string
---@return any ...
function ty.hub.json(path) end
