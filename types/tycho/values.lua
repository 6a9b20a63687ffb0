---@meta _
-- The values that Tycho's functions take and give. Their methods are in ../tycho.lua.

---@alias tycho.Operand tycho.Tensor|number
---@alias tycho.Shape (integer|tycho.Tensor)[]
---@alias tycho.Tensors table<string, tycho.Tensor>
---@alias tycho.Schedule fun(step: integer): number
---@alias tycho.Port { name: string, shape: (integer|string)[], dtype: tycho.Dtype }
---@alias tycho.Cause { file: string, line: integer, reason: string, count: integer }

---A tensor, or a table. If this named tycho.Tensor, each table would be checked for its fields.
---@alias tycho.Tree userdata|table

---@class tycho.Value: userdata
---@field shape integer[] -1 is a size that is known only at run time
---@field dtype tycho.Dtype
---@field kind string

---A dense or sparse tensor, or a variable.
---@class tycho.Tensor: tycho.Value
---@field ndim integer
---@field place string
---@field [integer|tycho.Tree] tycho.Tensor
---@operator add(tycho.Tensor|number): tycho.Tensor
---@operator sub(tycho.Tensor|number): tycho.Tensor
---@operator mul(tycho.Tensor|number): tycho.Tensor
---@operator div(tycho.Tensor|number): tycho.Tensor
---@operator idiv(tycho.Tensor|number): tycho.Tensor
---@operator mod(tycho.Tensor|number): tycho.Tensor
---@operator pow(tycho.Tensor|number): tycho.Tensor
---@operator band(tycho.Tensor|number): tycho.Tensor
---@operator bor(tycho.Tensor|number): tycho.Tensor
---@operator bxor(tycho.Tensor|number): tycho.Tensor
---@operator unm: tycho.Tensor
---@operator bnot: tycho.Tensor
---@operator len: integer

---@class tycho.Array: tycho.Value

---@class tycho.Tuple: tycho.Value

---Calling it runs `forward`. A class from `nn.module` is called to make one.
---@class tycho.Module
---@field training boolean
---@field [string|integer] any
---@overload fun(...: any): tycho.Tensor, ...

---@class tycho.ModuleClass
---@field [string] any
---@overload fun(...: any): tycho.Module

---@class tycho.Optimizer
---@field lr tycho.Operand

---@class tycho.Batches
---@operator len: integer
---@overload fun(): any

---@class tycho.Rule

---@class tycho.Op
---@field id integer
---@field name string
---@field inputs any[]
---@field results any[]
---@field attrs table<string, any>
---@field blocks any[]
---@field file string?
---@field line integer?
---@field layer string?
---@field phase "forward"|"backward"
---@field origins integer[]
---@field callstack string[]
---@field source string?

---@class tycho.Stats
---@field calls integer
---@field compiles integer
---@field breaks integer
---@field break_lines tycho.Cause[]
---@field compile_lines tycho.Cause[]

---@class tycho.Cost
---@field time number seconds
---@field calls integer
---@field flops number
---@field bytes number
---@field gflops number

---@class tycho.ProfileRow
---@field time number
---@field forward tycho.Cost
---@field backward tycho.Cost
---@field file string?
---@field line integer?
---@field source string?
---@field layer string?
---@field op string?

---@class tycho.Profile: tycho.ProfileRow
---@field times table<string, number>
---@field peak integer
---@field lines tycho.ProfileRow[]
---@field layers tycho.ProfileRow[]
---@field ops tycho.ProfileRow[]
---@field compiles table[]

---What `pcall` gives for an error of Tycho's. It also behaves as its text.
---@class tycho.Error: stringlib
---@field kind "InvalidArgument"|"OutOfRange"|"NotFound"|"AlreadyExists"|"PreconditionNotMet"|"ResourceExhausted"|"Unimplemented"|"NotANumber"|"Interrupted"|"EOF"|"External"|"Internal"
---@field message string
---@field hint string?
---@field file string?
---@field line integer?
---@field frames { file: string, line: integer, name: string?, source: string? }[]
---@field layer string?
---@field op string?
---@field op_id integer?
---@field instruction integer?
---@field phase "forward"|"backward"
---@field iteration integer?
