---@meta tycho
-- Written by scripts/definitions.lua. Do not edit.

---@alias tycho.Dtype "bool"|"i8"|"u8"|"i16"|"u16"|"i32"|"u32"|"i64"|"u64"|"f16"|"bf16"|"f32"|"f64"

---@class tycho
---@field version string
local ty = {}

---@class tycho.Array
local Array = {}

---`a:get(index)`
---
---One element.
---@param index tycho.Operand
---@return tycho.Tensor
function Array:get(index) end

---`a:length()`
---
---The number of elements, as an `i64` scalar.
---@return tycho.Tensor
function Array:length() end

---`a:pop()`
---
---The array without its last element, and that element.
---@return tycho.Array, tycho.Tensor
function Array:pop() end

---`a:push(x)`
---
---A new array with `x` at its end.
---@param x tycho.Operand
---@return tycho.Array
function Array:push(x) end

---`a:put(index, x)`
---
---A new array with one element replaced.
---@param index tycho.Operand
---@param x tycho.Operand
---@return tycho.Array
function Array:put(index, x) end

---`a:stack()`
---
---The elements, joined along a new first axis.
---@return tycho.Tensor
function Array:stack() end

---@class tycho.Progress
local Progress = {}

---`bar:close()`
---
---Ends the line of a bar before its last step. A `<close>` variable does so too.
function Progress:close() end

---`bar:step(note?)`
---
---Counts one more item. The note stays beside the bar until the next replaces it.
---@param note? string
function Progress:step(note) end

---@class tycho.Batches
local Batches = {}

---`batches:load_state_dict(state)`
---
---Makes the next `for` loop go on from what `batches:state_dict` gave.
---@param state table
function Batches:load_state_dict(state) end

---`batches:state_dict()`
---
---The place in the pass: `rows`, `size`, the batches `done`, and the `order` of a shuffle.
---@return table
function Batches:state_dict() end

---@class tycho.Figure
local Figure = {}

---`figure:save(path, { width = 640, height = 400 })`
---
---Writes an SVG file, whose labels stay text. A failure leaves an older file whole.
---@param path string
---@param options? { width?: integer, height?: integer }
function Figure:save(path, options) end

---`figure:show({ width?, height = 14, file = io.stdout })`
---
---Draws the figure in characters. `width` and `height` count those.
---@param options? { width?: integer, height?: integer, file?: file* }
function Figure:show(options) end

---`figure:svg({ width = 640, height = 400 })`
---
---The text of an SVG file. `width` and `height` are in pixels.
---@param options? { width?: integer, height?: integer }
---@return string
function Figure:svg(options) end

---@class tycho.Module
local Module = {}

---`m:eval()`
---
---Clears `training` in the module and all inside it, and gives the module.
---@return tycho.Module
function Module:eval() end

---`m:forward(...)`
---
---What calling the module runs. Call the module itself, so that errors name the layer.
---@param ... any
---@return any ...
function Module:forward(...) end

---`m:init(...)`
---
---What calling the class runs. It computes at once, even while a program is being built.
---@param ... any
function Module:init(...) end

---`m:load_state_dict(tensors, { base?, strict = true, ignore = {} })`
---
---Assigns all variables, or after an error none. Names from PyTorch need `base = 0`; `ignore` lists Lua patterns.
---@param tensors tycho.Tensors
---@param options? { base?: 0|1, strict?: boolean, ignore?: string[] }
---@return any ...
function Module:load_state_dict(tensors, options) end

---`m:parameters({ base = 1 })`
---
---The variables that are trained, by path.
---@param options? { base?: 0|1 }
---@return tycho.Tensors
function Module:parameters(options) end

---`m:requires_grad(trained)`
---
---With false, takes the variables of the module out of every `parameters()`.
---@param trained boolean
---@return tycho.Module
function Module:requires_grad(trained) end

---`m:state_dict({ base? })`
---
---The present values of all variables, by path. Layers count as they did in what was loaded.
---@param options? { base?: 0|1 }
---@return tycho.Tensors
function Module:state_dict(options) end

---`m:to(dtype_or_place)`
---
---Converts the variables in place. Optimizers follow. A dtype converts only those that are floats.
---@param dtype_or_place string
---@return tycho.Module
function Module:to(dtype_or_place) end

---`m:train()`
---
---Sets `training` in the module and all inside it, and gives the module.
---@return tycho.Module
function Module:train() end

---@class tycho.nn
ty.nn = {}

---`nn.AdaptiveAvgPool1d(size)`
---
---`ty.adaptive_avg_pool1d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveAvgPool1d(size) end

---`nn.AdaptiveAvgPool2d(size)`
---
---`ty.adaptive_avg_pool2d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveAvgPool2d(size) end

---`nn.AdaptiveAvgPool3d(size)`
---
---`ty.adaptive_avg_pool3d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveAvgPool3d(size) end

---`nn.AdaptiveMaxPool1d(size)`
---
---`ty.adaptive_max_pool1d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveMaxPool1d(size) end

---`nn.AdaptiveMaxPool2d(size)`
---
---`ty.adaptive_max_pool2d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveMaxPool2d(size) end

---`nn.AdaptiveMaxPool3d(size)`
---
---`ty.adaptive_max_pool3d` as a layer.
---@param size integer|integer[]
---@return tycho.Module
function ty.nn.AdaptiveMaxPool3d(size) end

---`nn.AvgPool1d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })`
---
---`ty.avg_pool1d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Module
function ty.nn.AvgPool1d(size, options) end

---`nn.AvgPool2d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })`
---
---`ty.avg_pool2d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Module
function ty.nn.AvgPool2d(size, options) end

---`nn.AvgPool3d(size, { stride?, padding = 0, ceil_mode = false, count_include_pad = true })`
---
---`ty.avg_pool3d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Module
function ty.nn.AvgPool3d(size, options) end

---`nn.BatchNorm1d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })`
---
---Normalises axis 2: in training by the batch, and else by the statistics that training has kept.
---@param channels integer
---@param options? { eps?: number, momentum?: number, affine?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.BatchNorm1d(channels, options) end

---`nn.BatchNorm2d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })`
---
---`nn.BatchNorm1d` for `[batch, channels, height, width]`.
---@param channels integer
---@param options? { eps?: number, momentum?: number, affine?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.BatchNorm2d(channels, options) end

---`nn.BatchNorm3d(channels, { eps = 1e-5, momentum = 0.1, affine = true, dtype = "f32" })`
---
---`nn.BatchNorm1d` for `[batch, channels, depth, height, width]`.
---@param channels integer
---@param options? { eps?: number, momentum?: number, affine?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.BatchNorm3d(channels, options) end

---`nn.Conv1d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv1d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.Conv1d(inputs, outputs, size, options) end

---`nn.Conv2d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv2d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.Conv2d(inputs, outputs, size, options) end

---`nn.Conv3d(inputs, outputs, size, { stride = 1, padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv3d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.Conv3d(inputs, outputs, size, options) end

---`nn.ConvTranspose1d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv_transpose1d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], output_padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.ConvTranspose1d(inputs, outputs, size, options) end

---`nn.ConvTranspose2d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv_transpose2d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], output_padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.ConvTranspose2d(inputs, outputs, size, options) end

---`nn.ConvTranspose3d(inputs, outputs, size, { stride = 1, padding = 0, output_padding = 0, dilation = 1, groups = 1, bias = true })`
---
---`ty.conv_transpose3d` with its own `weight` and `bias`.
---@param inputs integer
---@param outputs integer
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], output_padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, bias?: boolean }
---@return tycho.Module
function ty.nn.ConvTranspose3d(inputs, outputs, size, options) end

---`nn.Dropout(p = 0.5)`
---
---`ty.dropout` in training, and else nothing.
---@param p? number
---@return tycho.Module
function ty.nn.Dropout(p) end

---`nn.Embedding(count, width, { base = 1, sparse = false, dtype = "f32" })`
---
---Looks up rows of `weight`. With `sparse`, its gradient is selected rows.
---@param count integer
---@param width integer
---@param options? { base?: 0|1, sparse?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.Embedding(count, width, options) end

---`nn.Flatten({ from = 2, to = -1 })`
---
---Merges these axes.
---@param options? { from?: number, to?: number }
---@return tycho.Module
function ty.nn.Flatten(options) end

---`nn.GRU(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })`
---
---`m(x, h?)` on `[batch, time, inputs]` gives the outputs and the last state.
---@param inputs integer
---@param hidden integer
---@param options? { num_layers?: integer, bias?: boolean, bidirectional?: boolean }
---@return tycho.Module
function ty.nn.GRU(inputs, hidden, options) end

---`nn.LSTM(inputs, hidden, { num_layers = 1, bias = true, bidirectional = false })`
---
---`m(x, state?)` on `[batch, time, inputs]` gives the outputs and the last state, `{ h, c }`.
---@param inputs integer
---@param hidden integer
---@param options? { num_layers?: integer, bias?: boolean, bidirectional?: boolean }
---@return tycho.Module
function ty.nn.LSTM(inputs, hidden, options) end

---`nn.LayerNorm(shape, { eps = 1e-5, elementwise_affine = true, bias = true, dtype = "f32" })`
---
---Normalises the last axes. `shape` is a size or a list.
---@param shape integer|integer[]
---@param options? { eps?: number, elementwise_affine?: boolean, bias?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.LayerNorm(shape, options) end

---`nn.Linear(inputs, outputs, { bias = true, dtype = "f32" })`
---
---`x` times the transposed `weight`, plus `bias`, on the last axis.
---@param inputs integer
---@param outputs integer
---@param options? { bias?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.Linear(inputs, outputs, options) end

---`nn.MaxPool1d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })`
---
---`ty.max_pool1d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Module
function ty.nn.MaxPool1d(size, options) end

---`nn.MaxPool2d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })`
---
---`ty.max_pool2d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Module
function ty.nn.MaxPool2d(size, options) end

---`nn.MaxPool3d(size, { stride?, padding = 0, ceil_mode = false, dilation = 1 })`
---
---`ty.max_pool3d` as a layer.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Module
function ty.nn.MaxPool3d(size, options) end

---`nn.MultiheadAttention(width, heads, { bias = true, dtype = "f32" })`
---
---`m(query, key?, value?, { causal, mask })` attends over `[batch, time, width]`. `true` in a `bool` mask means attend, and a mask of floats is added to the scores.
---@param width integer
---@param heads integer
---@param options? { bias?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.MultiheadAttention(width, heads, options) end

---`nn.RMSNorm(shape, { eps?, elementwise_affine = true, dtype = "f32" })`
---
---Divides the last axes by their root mean square.
---@param shape integer|integer[]
---@param options? { eps?: number, elementwise_affine?: boolean, dtype?: tycho.Dtype }
---@return tycho.Module
function ty.nn.RMSNorm(shape, options) end

---`nn.Sequential(layers)`
---
---Applies modules and functions in order.
---@param layers table
---@return tycho.Module
function ty.nn.Sequential(layers) end

---`nn.bce_with_logits(logits, target, { reduction = "mean" })`
---
---The binary cross entropy of `sigmoid(logits)` against probabilities, without overflow.
---@param logits tycho.Operand
---@param target tycho.Operand
---@param options? { reduction?: string }
---@return tycho.Tensor
function ty.nn.bce_with_logits(logits, target, options) end

---`nn.cross_entropy(logits, labels, { reduction = "mean", base = 1 })`
---
---The loss of logits `[batch, classes, ...]` against integer labels `[batch, ...]`.
---@param logits tycho.Operand
---@param labels tycho.Operand
---@param options? { reduction?: string, base?: 0|1 }
---@return tycho.Tensor
function ty.nn.cross_entropy(logits, labels, options) end

---`nn.huber_loss(prediction, target, { reduction = "mean", delta = 1 })`
---
---Half the squared error up to an error of `delta`, and a straight line from there.
---@param prediction tycho.Operand
---@param target tycho.Operand
---@param options? { reduction?: string, delta?: number }
---@return tycho.Tensor
function ty.nn.huber_loss(prediction, target, options) end

---`nn.l1_loss(prediction, target, { reduction = "mean" })`
---
---The absolute error.
---@param prediction tycho.Operand
---@param target tycho.Operand
---@param options? { reduction?: string }
---@return tycho.Tensor
function ty.nn.l1_loss(prediction, target, options) end

---`nn.module(name)`
---
---Makes a class. Calling it makes a module and runs `init`; calling the module runs `forward`.
---@param name string
---@return tycho.ModuleClass
function ty.nn.module(name) end

---`nn.mse_loss(prediction, target, { reduction = "mean" })`
---
---The squared error. Like the other losses, it does not broadcast.
---@param prediction tycho.Operand
---@param target tycho.Operand
---@param options? { reduction?: string }
---@return tycho.Tensor
function ty.nn.mse_loss(prediction, target, options) end

---@class tycho.Optimizer
local Optimizer = {}

---`opt:load_state_dict(tensors)`
---
---Goes back to what `opt:state_dict` gave.
---@param tensors table
function Optimizer:load_state_dict(tensors) end

---`opt:state_dict()`
---
---`lr`, `steps` and the moments of each parameter, by name.
---@return tycho.Tensors
function Optimizer:state_dict() end

---`opt:step(grads)`
---
---Updates the parameters. The gradients must have exactly their keys, shapes and dtypes.
---@param grads tycho.Tree
function Optimizer:step(grads) end

---@class tycho.Program
local Program = {}

---`prog:clone()`
---
---An independent copy, and a map from the ops and values of `prog` to the copy's.
---@return tycho.Program, table
function Program:clone() end

---`prog:compiled()`
---
---The program that `prog:run` executes, after all passes.
---@return tycho.Program
function Program:compiled() end

---`prog:dot()`
---
---A Graphviz graph of the ops with their script lines, for `dot -Tsvg`.
---@return string
function Program:dot() end

---`prog:inputs({ size_names = false })`
---
---A list of `{ name, shape, dtype }` for what a run is fed.
---@param options? { size_names?: boolean }
---@return tycho.Port[]
function Program:inputs(options) end

---`prog:lower({ place?, backend = "cpu" })`
---
---A new program in which each op has its kernel. The backend `onednn` takes what it can; so does the engine `onnxruntime`, which also has a `provider` and `options`.
---@param options? { place?: any, backend?: string }
---@return tycho.Program
function Program:lower(options) end

---`prog:op(id)`
---
---The op with this id, such as the `op_id` of an error.
---@param id integer
---@return tycho.Op
function Program:op(id) end

---`prog:ops()`
---
---A list of the ops, with those in branches and loops.
---@return tycho.Op[]
function Program:ops() end

---`prog:optimize({ rules?, without? })`
---
---A new program, after the passes and a list of `rules`. `without` lists passes to leave out: `dead_code merge hoist fuse fold algebra views batch_norm recognize channels_last`.
---@param options? { rules?: tycho.Rule[], without?: string[] }
---@return tycho.Program
function Program:optimize(options) end

---`prog:outputs({ size_names = false })`
---
---A list of `{ name, shape, dtype }` for what a run gives.
---@param options? { size_names?: boolean }
---@return tycho.Port[]
function Program:outputs(options) end

---`prog:profile(feed?, { runs = 1, warmup = 1, trace?, fetch?, scope? })`
---
---Time, memory and GFLOP/s by line, by layer and by op, as data that prints as tables. `trace` is a file to write for Perfetto. It changes no variable.
---@param feed? table
---@param options? { runs?: number, warmup?: number, trace?: string, fetch?: string[], scope?: tycho.Scope }
---@return tycho.Profile
---@overload fun(self: tycho.Program, options?: { runs?: number, warmup?: number, trace?: string, fetch?: string[], scope?: tycho.Scope }): tycho.Profile
function Program:profile(feed, options) end

---`prog:run(feed?, { fetch?, scope? })`
---
---Gives what the function of the program returned; or, by name, the values that `fetch` lists. A run that fails changes no variable.
---@param feed? table
---@param options? { fetch?: string[], scope?: tycho.Scope }
---@return any ...
---@overload fun(self: tycho.Program, options?: { fetch?: string[], scope?: tycho.Scope }): ...
function Program:run(feed, options) end

---`prog:variables()`
---
---The variables that the program uses, by name.
---@return tycho.Tensors
function Program:variables() end

---`prog:verify()`
---
---Checks the IR, and gives true or raises.
---@return boolean
function Program:verify() end

---@class tycho.Scope
local Scope = {}

---`scope:get(name)`
---
---The value that a name has now, here or in the nearest parent that has it; or nil.
---@param name string
---@return tycho.Tensor?
function Scope:get(name) end

---`scope:set(name, x)`
---
---Shares a variable with the scope, or copies any other value into it. `nil` removes the name.
---@param name string
---@param x number|tycho.Tree|nil
function Scope:set(name, x) end

---@class tycho.TextStream
local TextStream = {}

---`stream:flush()`
---
---Ends a stream, and gives the text that it has held back. That is U+FFFD if the ids stopped inside a character.
---@return string
function TextStream:flush() end

---`stream:push(ids)`
---
---The text that these ids add, in whole characters.
---@param ids integer|tycho.Tree
---@return string
function TextStream:push(ids) end

---@class tycho.Tuple
local Tuple = {}

---`t:pick(index)`
---
---One part.
---@param index integer
---@return tycho.Tensor
function Tuple:pick(index) end

---`t:split()`
---
---The list of all parts.
---@return tycho.Tensor[]
function Tuple:split() end

---@class tycho.Tokenizer
local Tokenizer = {}

---`tokenizer:decode(ids, { special = false, base = 1 })`
---
---The text of an id, a list or a vector.
---@param ids integer|tycho.Tree
---@param options? { special?: boolean, base?: 0|1 }
---@return string
function Tokenizer:decode(ids, options) end

---`tokenizer:encode(text, { pair?, special = true, literal = false, max_length?, truncate?, base = 1 })`
---
---The ids of a text, as an `i64` vector. With `pair`, those of two texts.
---@param text string
---@param options? { pair?: string|string[], special?: boolean, literal?: boolean, max_length?: integer, truncate?: string, base?: 0|1 }
---@return tycho.Tensor
function Tokenizer:encode(text, options) end

---`tokenizer:encode_batch(texts, { pad?, pad_id?, ... })`
---
---`{ ids, mask, types }`, each `[texts, longest]`; `mask` is false for padding. It also takes the options of `encode`.
---@param texts string[]
---@param options? { pad?: string, pad_id?: integer }
---@return { ids: tycho.Tensor, mask: tycho.Tensor, types: tycho.Tensor }
function Tokenizer:encode_batch(texts, options) end

---`tokenizer:id(token, { base = 1 })`
---
---The id of a token as the vocabulary spells it, or nil.
---@param token string
---@param options? { base?: 0|1 }
---@return integer?
function Tokenizer:id(token, options) end

---`tokenizer:size()`
---
---The number of ids.
---@return integer
function Tokenizer:size() end

---`tokenizer:stream({ special = false, base = 1 })`
---
---A decoder for ids that come a few at a time.
---@param options? { special?: boolean, base?: 0|1 }
---@return tycho.TextStream
function Tokenizer:stream(options) end

---`tokenizer:token(id, { base = 1 })`
---
---The token of an id, as the vocabulary spells it.
---@param id integer
---@param options? { base?: 0|1 }
---@return string
function Tokenizer:token(id, options) end

---`ty.abs(x)`
---
---The absolute value.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.abs(x) end

---@class tycho.Tensor
local Tensor = {}

---`ty.abs(x)`
---
---The absolute value.
---@return tycho.Tensor
function Tensor:abs() end

---`ty.acos(x)`
---
---The inverse cosine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.acos(x) end

---`ty.acos(x)`
---
---The inverse cosine.
---@return tycho.Tensor
function Tensor:acos() end

---`ty.adaptive_avg_pool1d(x, size)`
---
---`adaptive_avg_pool2d` along the last axis.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_avg_pool1d(x, size) end

---`ty.adaptive_avg_pool1d(x, size)`
---
---`adaptive_avg_pool2d` along the last axis.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_avg_pool1d(size) end

---`ty.adaptive_avg_pool2d(x, size)`
---
---The mean of each window, with the windows of `adaptive_max_pool2d`.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_avg_pool2d(x, size) end

---`ty.adaptive_avg_pool2d(x, size)`
---
---The mean of each window, with the windows of `adaptive_max_pool2d`.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_avg_pool2d(size) end

---`ty.adaptive_avg_pool3d(x, size)`
---
---`adaptive_avg_pool2d` over the last three axes.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_avg_pool3d(x, size) end

---`ty.adaptive_avg_pool3d(x, size)`
---
---`adaptive_avg_pool2d` over the last three axes.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_avg_pool3d(size) end

---`ty.adaptive_max_pool1d(x, size)`
---
---`adaptive_max_pool2d` along the last axis.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_max_pool1d(x, size) end

---`ty.adaptive_max_pool1d(x, size)`
---
---`adaptive_max_pool2d` along the last axis.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_max_pool1d(size) end

---`ty.adaptive_max_pool2d(x, size)`
---
---The largest element of each window, with windows that bring the last two axes to `size`, which is a number or a pair. Where they do not divide an axis, they overlap as in PyTorch.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_max_pool2d(x, size) end

---`ty.adaptive_max_pool2d(x, size)`
---
---The largest element of each window, with windows that bring the last two axes to `size`, which is a number or a pair. Where they do not divide an axis, they overlap as in PyTorch.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_max_pool2d(size) end

---`ty.adaptive_max_pool3d(x, size)`
---
---`adaptive_max_pool2d` over the last three axes.
---@param x tycho.Operand
---@param size integer|integer[]
---@return tycho.Tensor
function ty.adaptive_max_pool3d(x, size) end

---`ty.adaptive_max_pool3d(x, size)`
---
---`adaptive_max_pool2d` over the last three axes.
---@param size integer|integer[]
---@return tycho.Tensor
function Tensor:adaptive_max_pool3d(size) end

---`ty.add(a, b)`
---
---`a + b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.add(a, b) end

---`ty.add(a, b)`
---
---`a + b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:add(b) end

---`ty.all(x, axes?, { keepdims = false })`
---
---Whether no element is zero.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.all(x, axes, options) end

---`ty.all(x, axes?, { keepdims = false })`
---
---Whether no element is zero.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:all(axes, options) end

---`ty.allclose(a, b, { rtol = 1e-5, atol = 1e-8 })`
---
---Whether the shapes are equal and `abs(a - b) <= atol + rtol * abs(b)` everywhere.
---@param a tycho.Tensor
---@param b tycho.Tensor
---@param options? { rtol?: number, atol?: number }
---@return boolean
function ty.allclose(a, b, options) end

---`ty.allclose(a, b, { rtol = 1e-5, atol = 1e-8 })`
---
---Whether the shapes are equal and `abs(a - b) <= atol + rtol * abs(b)` everywhere.
---@param b tycho.Tensor
---@param options? { rtol?: number, atol?: number }
---@return boolean
function Tensor:allclose(b, options) end

---`ty.any(x, axes?, { keepdims = false })`
---
---Whether some element is not zero.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.any(x, axes, options) end

---`ty.any(x, axes?, { keepdims = false })`
---
---Whether some element is not zero.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:any(axes, options) end

---`ty.argmax(x, axis?, { keepdims = false, base = 1 })`
---
---The index of the first largest element; without an axis, among all in row-major order.
---@param x tycho.Operand
---@param axis? integer
---@param options? { keepdims?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean, base?: 0|1 }): tycho.Tensor
function ty.argmax(x, axis, options) end

---`ty.argmax(x, axis?, { keepdims = false, base = 1 })`
---
---The index of the first largest element; without an axis, among all in row-major order.
---@param axis? integer
---@param options? { keepdims?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean, base?: 0|1 }): tycho.Tensor
function Tensor:argmax(axis, options) end

---`ty.argmin(x, axis?, { keepdims = false, base = 1 })`
---
---The index of the first smallest element; without an axis, among all in row-major order.
---@param x tycho.Operand
---@param axis? integer
---@param options? { keepdims?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean, base?: 0|1 }): tycho.Tensor
function ty.argmin(x, axis, options) end

---`ty.argmin(x, axis?, { keepdims = false, base = 1 })`
---
---The index of the first smallest element; without an axis, among all in row-major order.
---@param axis? integer
---@param options? { keepdims?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean, base?: 0|1 }): tycho.Tensor
function Tensor:argmin(axis, options) end

---`ty.argsort(x, axis = -1, { descending = false, base = 1 })`
---
---The indices that sort an axis. Equal elements keep their order, and NaN is the largest.
---@param x tycho.Operand
---@param axis? integer
---@param options? { descending?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { descending?: boolean, base?: 0|1 }): tycho.Tensor
function ty.argsort(x, axis, options) end

---`ty.argsort(x, axis = -1, { descending = false, base = 1 })`
---
---The indices that sort an axis. Equal elements keep their order, and NaN is the largest.
---@param axis? integer
---@param options? { descending?: boolean, base?: 0|1 }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { descending?: boolean, base?: 0|1 }): tycho.Tensor
function Tensor:argsort(axis, options) end

---`ty.array(shape, dtype = "f32")`
---
---An empty array for tensors of this shape, in which a size of -1 may vary.
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Array
function ty.array(shape, dtype) end

---`ty.asin(x)`
---
---The inverse sine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.asin(x) end

---`ty.asin(x)`
---
---The inverse sine.
---@return tycho.Tensor
function Tensor:asin() end

---`ty.atan(x)`
---
---The inverse tangent.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.atan(x) end

---`ty.atan(x)`
---
---The inverse tangent.
---@return tycho.Tensor
function Tensor:atan() end

---`ty.atan2(a, b)`
---
---The angle of the point whose y is `a` and whose x is `b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.atan2(a, b) end

---`ty.atan2(a, b)`
---
---The angle of the point whose y is `a` and whose x is `b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:atan2(b) end

---`ty.attention(q, k, v, { scale?, mask?, causal = false })`
---
---`softmax(q k' * scale) v` on `[batch, heads, time, dim]`; batches and heads broadcast. `scale` is `1 / sqrt(dim)` by default. `causal` aligns the last query with the last key. In a `bool` `mask`, `true` means attend; a mask of floats is added to the scores, and `-inf` hides a key. What a hidden key or value holds reaches no result and no gradient. A query with nothing to attend gives zeros.
---@param q tycho.Operand
---@param k tycho.Operand
---@param v tycho.Operand
---@param options? { scale?: tycho.Operand, mask?: tycho.Operand, causal?: boolean }
---@return tycho.Tensor
function ty.attention(q, k, v, options) end

---`ty.attention(q, k, v, { scale?, mask?, causal = false })`
---
---`softmax(q k' * scale) v` on `[batch, heads, time, dim]`; batches and heads broadcast. `scale` is `1 / sqrt(dim)` by default. `causal` aligns the last query with the last key. In a `bool` `mask`, `true` means attend; a mask of floats is added to the scores, and `-inf` hides a key. What a hidden key or value holds reaches no result and no gradient. A query with nothing to attend gives zeros.
---@param k tycho.Operand
---@param v tycho.Operand
---@param options? { scale?: tycho.Operand, mask?: tycho.Operand, causal?: boolean }
---@return tycho.Tensor
function Tensor:attention(k, v, options) end

---`ty.avg_pool1d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---`avg_pool2d` along the last axis of `[batch, channels, length]`.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function ty.avg_pool1d(x, size, options) end

---`ty.avg_pool1d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---`avg_pool2d` along the last axis of `[batch, channels, length]`.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function Tensor:avg_pool1d(size, options) end

---`ty.avg_pool2d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---The mean of each window over the last two axes. The stride is by default the size.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function ty.avg_pool2d(x, size, options) end

---`ty.avg_pool2d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---The mean of each window over the last two axes. The stride is by default the size.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function Tensor:avg_pool2d(size, options) end

---`ty.avg_pool3d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---`avg_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function ty.avg_pool3d(x, size, options) end

---`ty.avg_pool3d(x, size, { stride?, padding?, ceil_mode = false, count_include_pad = true })`
---
---`avg_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, count_include_pad?: boolean }
---@return tycho.Tensor
function Tensor:avg_pool3d(size, options) end

---`ty.band(a, b)`
---
---`a & b`, on `bool` and integers.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.band(a, b) end

---`ty.band(a, b)`
---
---`a & b`, on `bool` and integers.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:band(b) end

---`ty.batch_norm(x, mean?, var?, weight?, bias?, { eps = 1e-05 })`
---
---Normalises each channel of `[batch, channels, ...]` by `mean` and `var`, or without them by those of the batch, then scales and shifts.
---@param x tycho.Operand
---@param mean? tycho.Operand
---@param var? tycho.Operand
---@param weight? tycho.Operand
---@param bias? tycho.Operand
---@param options? { eps?: number }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, mean?: tycho.Operand, var?: tycho.Operand, weight?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(x: tycho.Operand, mean?: tycho.Operand, var?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(x: tycho.Operand, mean?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { eps?: number }): tycho.Tensor
function ty.batch_norm(x, mean, var, weight, bias, options) end

---`ty.batch_norm(x, mean?, var?, weight?, bias?, { eps = 1e-05 })`
---
---Normalises each channel of `[batch, channels, ...]` by `mean` and `var`, or without them by those of the batch, then scales and shifts.
---@param mean? tycho.Operand
---@param var? tycho.Operand
---@param weight? tycho.Operand
---@param bias? tycho.Operand
---@param options? { eps?: number }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, mean?: tycho.Operand, var?: tycho.Operand, weight?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(self: tycho.Tensor, mean?: tycho.Operand, var?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(self: tycho.Tensor, mean?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { eps?: number }): tycho.Tensor
function Tensor:batch_norm(mean, var, weight, bias, options) end

---`ty.batches(data, { size = 1, shuffle = false, drop_last = false })`
---
---Iterates over a tensor, or a table of them, along the first axis.
---@param data tycho.Tree
---@param options? { size?: integer, shuffle?: boolean, drop_last?: boolean }
---@return tycho.Batches
function ty.batches(data, options) end

---`ty.bnot(x)`
---
---`~x`, on `bool` and integers.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.bnot(x) end

---`ty.bnot(x)`
---
---`~x`, on `bool` and integers.
---@return tycho.Tensor
function Tensor:bnot() end

---`ty.bor(a, b)`
---
---`a | b`, on `bool` and integers.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.bor(a, b) end

---`ty.bor(a, b)`
---
---`a | b`, on `bool` and integers.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:bor(b) end

---`ty.bxor(a, b)`
---
---`a ~ b`, on `bool` and integers.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.bxor(a, b) end

---`ty.bxor(a, b)`
---
---`a ~ b`, on `bool` and integers.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:bxor(b) end

---`ty.ceil(x)`
---
---Rounds up.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.ceil(x) end

---`ty.ceil(x)`
---
---Rounds up.
---@return tycho.Tensor
function Tensor:ceil() end

---`ty.check(pred, message = "the condition is false")`
---
---Raises a `PreconditionNotMet` with the message, unless all of `pred` is true.
---@param pred tycho.Operand
---@param message? string
function ty.check(pred, message) end

---`ty.check(pred, message = "the condition is false")`
---
---Raises a `PreconditionNotMet` with the message, unless all of `pred` is true.
---@param message? string
function Tensor:check(message) end

---`ty.chunk(x, n, axis = 1)`
---
---A list of up to `n` pieces, each of the size of the axis over `n`, rounded up; the last has what is left. If that size is known only at run time there are always `n`, and the last ones may be empty.
---@param x tycho.Operand
---@param n integer
---@param axis? integer
---@return tycho.Tensor[]
function ty.chunk(x, n, axis) end

---`ty.chunk(x, n, axis = 1)`
---
---A list of up to `n` pieces, each of the size of the axis over `n`, rounded up; the last has what is left. If that size is known only at run time there are always `n`, and the last ones may be empty.
---@param n integer
---@param axis? integer
---@return tycho.Tensor[]
function Tensor:chunk(n, axis) end

---`ty.clamp(x, low?, high?)`
---
---`x`, limited to the bounds that are given.
---@param x tycho.Operand
---@param low? tycho.Operand
---@param high? tycho.Operand
---@return tycho.Tensor
function ty.clamp(x, low, high) end

---`ty.clamp(x, low?, high?)`
---
---`x`, limited to the bounds that are given.
---@param low? tycho.Operand
---@param high? tycho.Operand
---@return tycho.Tensor
function Tensor:clamp(low, high) end

---`ty.clip_grad_norm(grads, max)`
---
---Gradients whose joint norm is at most `max`, and the norm that they had. As a statement, it puts them in the table that it was given.
---@param grads tycho.Tree
---@param max number
---@return any, tycho.Tensor
function ty.clip_grad_norm(grads, max) end

---`ty.clock()`
---
---Seconds on a monotonic clock.
---@return number
function ty.clock() end

---`ty.coalesce(s)`
---
---The same sparse value with its entries in row-major order, and repeats added up.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.coalesce(s) end

---`ty.coalesce(s)`
---
---The same sparse value with its entries in row-major order, and repeats added up.
---@return tycho.Tensor
function Tensor:coalesce() end

---`ty.concat(list, axis = 1)`
---
---Joins tensors along an axis that they have.
---@param list tycho.Operand[]|userdata
---@param axis? integer
---@return tycho.Tensor
function ty.concat(list, axis) end

---`ty.cond(pred, if_true, if_false)`
---
---What one of two functions gives. Both must give the same types.
---@param pred tycho.Tensor
---@param if_true function
---@param if_false function|nil
---@return any ...
function ty.cond(pred, if_true, if_false) end

---`ty.config({ threads?, isa?, check_nan?, log?, jit?, native?, precision?, cache_bytes?, page_out? })`
---
---Sets options. Gives the old ones, which come back when a `<close>` variable that holds them ends. `check_nan` makes a NaN an error at the op that made it. `log`, from 0 to 3, shows ever more of compiling. `jit = false` turns `ty.jit` off. `native` is whether hot fused groups become machine code: true (in the background), false or "wait". `precision = "fast"` lets kernels give up accuracy for speed; the default is "exact". `cache_bytes` bounds the packed and dequantized copies of weights. With `page_out = false`, their originals do not move to a temporary file.
---@param options? { threads?: integer, isa?: string, check_nan?: boolean, log?: integer, jit?: boolean, native?: boolean|"wait", precision?: string, cache_bytes?: integer, page_out?: boolean }
---@return table
function ty.config(options) end

---`ty.conv1d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, taps]` along `[batch, in, length]`. The batch may be absent.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function ty.conv1d(x, weight, bias, options) end

---`ty.conv1d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, taps]` along `[batch, in, length]`. The batch may be absent.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function Tensor:conv1d(weight, bias, options) end

---`ty.conv2d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, height, width]` over `[batch, in, height, width]`. The batch may be absent. Stride, padding and dilation are each a number or a pair.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function ty.conv2d(x, weight, bias, options) end

---`ty.conv2d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, height, width]` over `[batch, in, height, width]`. The batch may be absent. Stride, padding and dilation are each a number or a pair.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function Tensor:conv2d(weight, bias, options) end

---`ty.conv3d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, depth, height, width]` through `[batch, in, depth, height, width]`. The batch may be absent. Stride, padding and dilation are each a number or a list of three.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function ty.conv3d(x, weight, bias, options) end

---`ty.conv3d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1 })`
---
---Slides a weight `[out, in / groups, depth, height, width]` through `[batch, in, depth, height, width]`. The batch may be absent. Stride, padding and dilation are each a number or a list of three.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer }): tycho.Tensor
function Tensor:conv3d(weight, bias, options) end

---`ty.conv_transpose1d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv1d`, with a weight `[in, out / groups, taps]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function ty.conv_transpose1d(x, weight, bias, options) end

---`ty.conv_transpose1d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv1d`, with a weight `[in, out / groups, taps]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function Tensor:conv_transpose1d(weight, bias, options) end

---`ty.conv_transpose2d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv2d`, with a weight `[in, out / groups, height, width]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function ty.conv_transpose2d(x, weight, bias, options) end

---`ty.conv_transpose2d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv2d`, with a weight `[in, out / groups, height, width]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function Tensor:conv_transpose2d(weight, bias, options) end

---`ty.conv_transpose3d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv3d`, with a weight `[in, out / groups, depth, height, width]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param x tycho.Operand
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function ty.conv_transpose3d(x, weight, bias, options) end

---`ty.conv_transpose3d(x, weight, bias?, { stride = 1, padding?, dilation = 1, groups = 1, output_padding? })`
---
---The transpose of `conv3d`, with a weight `[in, out / groups, depth, height, width]`. `output_padding`, which is less than the stride, adds to the size of the result.
---@param weight tycho.Operand
---@param bias? tycho.Operand
---@param options? { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight: tycho.Operand, options?: { stride?: integer|integer[], padding?: integer|integer[], dilation?: integer|integer[], groups?: integer, output_padding?: integer|integer[] }): tycho.Tensor
function Tensor:conv_transpose3d(weight, bias, options) end

---`ty.cos(x)`
---
---The cosine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.cos(x) end

---`ty.cos(x)`
---
---The cosine.
---@return tycho.Tensor
function Tensor:cos() end

---`ty.cosh(x)`
---
---The hyperbolic cosine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.cosh(x) end

---`ty.cosh(x)`
---
---The hyperbolic cosine.
---@return tycho.Tensor
function Tensor:cosh() end

---`ty.cumsum(x, axis)`
---
---The running sums along an axis. Integers and `bool` give `i64`, but `u64` stays.
---@param x tycho.Operand
---@param axis integer
---@return tycho.Tensor
function ty.cumsum(x, axis) end

---`ty.cumsum(x, axis)`
---
---The running sums along an axis. Integers and `bool` give `i64`, but `u64` stays.
---@param axis integer
---@return tycho.Tensor
function Tensor:cumsum(axis) end

---`ty.custom_op({ name, infer, kernel, grad? })`
---
---A function that is an op like any other. `infer` gives the shape and the dtype, `kernel` gets eager tensors on each run, and `grad(dy, y, ...)` gives one result for each input.
---@param options { name: string, infer: function, kernel: function, grad?: function }
---@return function
function ty.custom_op(options) end

---`ty.data(name, shape, dtype = "f32")`
---
---An input of the program that is being built. A name or -1 is a size known at run time.
---@param name string
---@param shape (integer|string)[]
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.data(name, shape, dtype) end

---`ty.detach(x)`
---
---The same value, through which no gradient passes.
---@param x tycho.Value
---@return tycho.Tensor
function ty.detach(x) end

---`ty.detach(x)`
---
---The same value, through which no gradient passes.
---@return tycho.Tensor
function Tensor:detach() end

---@class tycho.dist
---@field rank integer
---@field size integer
ty.dist = {}

---`ty.dist.all_gather(x)`
---
---The `x` of all ranks, stacked along a new first axis.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.dist.all_gather(x) end

---`ty.dist.all_reduce(x, { op = "sum" })`
---
---The "sum", "mean", "max" or "min" of the `x` of all ranks, element by element.
---@param x tycho.Operand
---@param options? { op?: string }
---@return tycho.Tensor
function ty.dist.all_reduce(x, options) end

---`ty.dist.batches(data, { size = 1, shuffle = false, drop_last = false })`
---
---This rank's share of the batches that `ty.batches` gives for `size * ty.dist.size`.
---@param data tycho.Tree
---@param options? { size?: integer, shuffle?: boolean, drop_last?: boolean }
---@return tycho.Batches
function ty.dist.batches(data, options) end

---`ty.dist.broadcast(x, root = 1)`
---
---The `x` of the rank `root`. The other ranks pass a tensor of its shape and dtype.
---@param x tycho.Operand
---@param root? integer
---@return tycho.Tensor
function ty.dist.broadcast(x, root) end

---`ty.dist.data_parallel(opt, model, { bucket_bytes = 4194304, overlap = true, transform? })`
---
---Gives all ranks the weights of the first, and an optimizer whose `step` takes the mean of their gradients. `transform(grads)` may change that mean before `opt` gets it.
---@param opt table
---@param model tycho.Tree
---@param options? { bucket_bytes?: number, overlap?: boolean, transform?: function }
---@return tycho.Optimizer
function ty.dist.data_parallel(opt, model, options) end

---`ty.div(a, b)`
---
---`a / b`. Integers become `f32`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.div(a, b) end

---`ty.div(a, b)`
---
---`a / b`. Integers become `f32`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:div(b) end

---`ty.dropout(x, p = 0.5)`
---
---Zeroes each element with probability `p`, and divides the others by `1 - p`.
---@param x tycho.Operand
---@param p? number
---@return tycho.Tensor
function ty.dropout(x, p) end

---`ty.dropout(x, p = 0.5)`
---
---Zeroes each element with probability `p`, and divides the others by `1 - p`.
---@param p? number
---@return tycho.Tensor
function Tensor:dropout(p) end

---`ty.einsum(spec, ...)`
---
---Sums of products in Einstein's notation, such as `"bij,bjk->bik"`. The two operands whose product costs least are multiplied first. In the spec, `...` stands for the other axes. Sizes of 1 broadcast.
---@param spec string
---@param ... tycho.Tensor
---@return tycho.Tensor
function ty.einsum(spec, ...) end

---`ty.eq(a, b)`
---
---The mask of `a == b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.eq(a, b) end

---`ty.eq(a, b)`
---
---The mask of `a == b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:eq(b) end

---`ty.erf(x)`
---
---The error function.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.erf(x) end

---`ty.erf(x)`
---
---The error function.
---@return tycho.Tensor
function Tensor:erf() end

---`ty.exp(x)`
---
---e to the power `x`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.exp(x) end

---`ty.exp(x)`
---
---e to the power `x`.
---@return tycho.Tensor
function Tensor:exp() end

---`ty.expand(x, shape)`
---
---Broadcasts to a shape without copying. A size of -1 keeps that of `x`.
---@param x tycho.Operand
---@param shape tycho.Shape
---@return tycho.Tensor
function ty.expand(x, shape) end

---`ty.expand(x, shape)`
---
---Broadcasts to a shape without copying. A size of -1 keeps that of `x`.
---@param shape tycho.Shape
---@return tycho.Tensor
function Tensor:expand(shape) end

---`ty.expm1(x)`
---
---`exp(x) - 1`, precise near 0.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.expm1(x) end

---`ty.expm1(x)`
---
---`exp(x) - 1`, precise near 0.
---@return tycho.Tensor
function Tensor:expm1() end

---`ty.eye(n, dtype = "f32")`
---
---The identity matrix.
---@param n tycho.Operand
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.eye(n, dtype) end

---`ty.flatten(x, from?, to?)`
---
---Merges a range of axes, by default all, into one.
---@param x tycho.Operand
---@param from? integer
---@param to? integer
---@return tycho.Tensor
function ty.flatten(x, from, to) end

---`ty.flatten(x, from?, to?)`
---
---Merges a range of axes, by default all, into one.
---@param from? integer
---@param to? integer
---@return tycho.Tensor
function Tensor:flatten(from, to) end

---`ty.flip(x, axes?)`
---
---Reverses the order along these axes, by default all.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@return tycho.Tensor
function ty.flip(x, axes) end

---`ty.flip(x, axes?)`
---
---Reverses the order along these axes, by default all.
---@param axes? integer|integer[]
---@return tycho.Tensor
function Tensor:flip(axes) end

---`ty.floor(x)`
---
---Rounds down.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.floor(x) end

---`ty.floor(x)`
---
---Rounds down.
---@return tycho.Tensor
function Tensor:floor() end

---`ty.frombytes(s, shape, dtype = "f32")`
---
---A tensor from row-major bytes in the order of the machine.
---@param s string
---@param shape integer[]
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.frombytes(s, shape, dtype) end

---`ty.full(shape, value, dtype?)`
---
---A tensor of one value, which gives the dtype as it would in `ty.tensor`.
---@param shape tycho.Shape
---@param value tycho.Operand|boolean
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.full(shape, value, dtype) end

---`ty.gather(x, axis, indices, { base = 1 })`
---
---For each element of `indices`, that of `x` at the same position, but at that index on `axis`.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.gather(x, axis, indices, options) end

---`ty.gather(x, axis, indices, { base = 1 })`
---
---For each element of `indices`, that of `x` at the same position, but at that index on `axis`.
---@param axis integer
---@param indices tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:gather(axis, indices, options) end

---`ty.ge(a, b)`
---
---The mask of `a >= b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.ge(a, b) end

---`ty.ge(a, b)`
---
---The mask of `a >= b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:ge(b) end

---`ty.gelu(x, { approximate = "none" })`
---
---`x` times the normal distribution function at `x`; `"tanh"` approximates that.
---@param x tycho.Operand
---@param options? { approximate?: "none"|"tanh" }
---@return tycho.Tensor
function ty.gelu(x, options) end

---`ty.gelu(x, { approximate = "none" })`
---
---`x` times the normal distribution function at `x`; `"tanh"` approximates that.
---@param options? { approximate?: "none"|"tanh" }
---@return tycho.Tensor
function Tensor:gelu(options) end

---`ty.get_rng_state()`
---
---The state of the random numbers, as a tensor.
---@return tycho.Tensor
function ty.get_rng_state() end

---`ty.grad(f, { allow_unused = false })`
---
---A function that gives the gradient of `f` by its first argument.
---@param f function
---@param options? { allow_unused?: boolean }
---@return function
function ty.grad(f, options) end

---`ty.gradients(y, wrt, { allow_unused = false })`
---
---The gradient of `y` by a tensor, a module or a nested table of them, in the structure of `wrt`. It works where ops are recorded.
---@param y tycho.Tensor
---@param wrt tycho.Tree
---@param options? { allow_unused?: boolean }
---@return any ...
function ty.gradients(y, wrt, options) end

---`ty.gt(a, b)`
---
---The mask of `a > b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.gt(a, b) end

---`ty.gt(a, b)`
---
---The mask of `a > b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:gt(b) end

---@class tycho.hub
ty.hub = {}

---`ty.hub.file(model, name, { revision = "main", progress = true })`
---
---The local path of a model's file. `model` is a folder, or else a name on the Hugging Face hub, whose file is downloaded once. A folder that exists goes before such a name.
---@param model string
---@param name string
---@param options? { revision?: string, progress?: boolean }
---@return string
function ty.hub.file(model, name, options) end

---`ty.hub.json(path)`
---
---A JSON file as Lua values. A `null` is `nil`, or `false` in a list.
---@param path string
---@return any ...
function ty.hub.json(path) end

---`ty.idiv(a, b)`
---
---`a // b`, rounded down. Integer division by zero is an error.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.idiv(a, b) end

---`ty.idiv(a, b)`
---
---`a // b`, rounded down. Integer division by zero is an error.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:idiv(b) end

---`ty.index_add(x, axis, indices, values, { base = 1 })`
---
---Adds `values` to the slices that `take` would read. Repeats add up.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.index_add(x, axis, indices, values, options) end

---`ty.index_add(x, axis, indices, values, { base = 1 })`
---
---Adds `values` to the slices that `take` would read. Repeats add up.
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:index_add(axis, indices, values, options) end

---`ty.index_copy(x, axis, indices, values, { base = 1 })`
---
---Puts `values` in the slices that `take` would read. Of repeats, the last stays.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.index_copy(x, axis, indices, values, options) end

---`ty.index_copy(x, axis, indices, values, { base = 1 })`
---
---Puts `values` in the slices that `take` would read. Of repeats, the last stays.
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:index_copy(axis, indices, values, options) end

---`ty.info()`
---
---The version, the number of threads and the instruction sets.
---@return table
function ty.info() end

---`ty.interpolate(x, { size?, scale_factor = 0, mode = "nearest", align_corners = false })`
---
---Resizes `[batch, channels, height, width]` to a `size`, which is a number or a pair, or by a `scale_factor`. The mode is "nearest" or "bilinear".
---@param x tycho.Operand
---@param options? { size?: integer|integer[], scale_factor?: number, mode?: "nearest"|"bilinear", align_corners?: boolean }
---@return tycho.Tensor
function ty.interpolate(x, options) end

---`ty.interpolate(x, { size?, scale_factor = 0, mode = "nearest", align_corners = false })`
---
---Resizes `[batch, channels, height, width]` to a `size`, which is a number or a pair, or by a `scale_factor`. The mode is "nearest" or "bilinear".
---@param options? { size?: integer|integer[], scale_factor?: number, mode?: "nearest"|"bilinear", align_corners?: boolean }
---@return tycho.Tensor
function Tensor:interpolate(options) end

---`ty.isclose(a, b, { rtol = 1e-05, atol = 1e-08 })`
---
---The mask of `abs(a - b) <= atol + rtol * abs(b)`, computed in `f64`. An infinity is close only to itself.
---@param a tycho.Operand
---@param b tycho.Operand
---@param options? { rtol?: number, atol?: number }
---@return tycho.Tensor
function ty.isclose(a, b, options) end

---`ty.isclose(a, b, { rtol = 1e-05, atol = 1e-08 })`
---
---The mask of `abs(a - b) <= atol + rtol * abs(b)`, computed in `f64`. An infinity is close only to itself.
---@param b tycho.Operand
---@param options? { rtol?: number, atol?: number }
---@return tycho.Tensor
function Tensor:isclose(b, options) end

---`ty.isfinite(x)`
---
---The mask of what is neither NaN nor infinite.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.isfinite(x) end

---`ty.isfinite(x)`
---
---The mask of what is neither NaN nor infinite.
---@return tycho.Tensor
function Tensor:isfinite() end

---`ty.isnan(x)`
---
---The mask of NaNs.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.isnan(x) end

---`ty.isnan(x)`
---
---The mask of NaNs.
---@return tycho.Tensor
function Tensor:isnan() end

---`ty.item(x)`
---
---The one element, as a Lua number or boolean.
---@param x tycho.Tensor
---@return any ...
function ty.item(x) end

---`ty.item(x)`
---
---The one element, as a Lua number or boolean.
---@return any ...
function Tensor:item() end

---`ty.jit(fn, { rules? })`
---
---A function that does what `fn` does, as compiled programs. Any Lua works inside, and reading a value is a break, which runs what is pending. A tensor made inside outlives the call only if it is returned or passed to `ty.keep`. `rules` is a list of what `ty.rule` gives.
---@param fn function
---@param options? { rules?: tycho.Rule[] }
---@return function
function ty.jit(fn, options) end

---`ty.keep(x)`
---
---Lets a tensor made inside `ty.jit` outlive the call without being returned, and gives it.
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.keep(x) end

---`ty.layer_norm(x, weight?, bias?, { eps = 1e-05 })`
---
---Normalises the last axis, or the last axes that the weight has, then scales and shifts.
---@param x tycho.Operand
---@param weight? tycho.Operand
---@param bias? tycho.Operand
---@param options? { eps?: number }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, weight?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { eps?: number }): tycho.Tensor
function ty.layer_norm(x, weight, bias, options) end

---`ty.layer_norm(x, weight?, bias?, { eps = 1e-05 })`
---
---Normalises the last axis, or the last axes that the weight has, then scales and shifts.
---@param weight? tycho.Operand
---@param bias? tycho.Operand
---@param options? { eps?: number }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, weight?: tycho.Operand, options?: { eps?: number }): tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { eps?: number }): tycho.Tensor
function Tensor:layer_norm(weight, bias, options) end

---`ty.le(a, b)`
---
---The mask of `a <= b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.le(a, b) end

---`ty.le(a, b)`
---
---The mask of `a <= b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:le(b) end

---`ty.leaky_relu(x, { negative_slope = 0.01 })`
---
---`x` where it is positive, and `negative_slope * x` elsewhere.
---@param x tycho.Operand
---@param options? { negative_slope?: number }
---@return tycho.Tensor
function ty.leaky_relu(x, options) end

---`ty.leaky_relu(x, { negative_slope = 0.01 })`
---
---`x` where it is positive, and `negative_slope * x` elsewhere.
---@param options? { negative_slope?: number }
---@return tycho.Tensor
function Tensor:leaky_relu(options) end

---@class tycho.linalg
ty.linalg = {}

---`ty.linalg.cholesky(a)`
---
---The lower factor of a symmetric matrix, of which the lower triangle is read. One that is not positive definite is an error.
---@param a tycho.Operand
---@return tycho.Tensor
function ty.linalg.cholesky(a) end

---`ty.linalg.det(a)`
---
---The determinant. At a singular matrix it has a gradient, but a second one is an error.
---@param a tycho.Operand
---@return tycho.Tensor
function ty.linalg.det(a) end

---`ty.linalg.eigh(a)`
---
---The eigenvalues from the smallest up, and the eigenvectors as columns, of a symmetric matrix, of which the lower triangle is read. A gradient that depends on a choice among vectors is an error.
---@param a tycho.Operand
---@return tycho.Tensor, tycho.Tensor
function ty.linalg.eigh(a) end

---`ty.linalg.inv(a)`
---
---The inverse. A singular matrix is an error.
---@param a tycho.Operand
---@return tycho.Tensor
function ty.linalg.inv(a) end

---`ty.linalg.qr(a)`
---
---`q` with orthonormal columns and an upper triangular `r`, as many as the shorter side of `a`.
---@param a tycho.Operand
---@return tycho.Tensor, tycho.Tensor
function ty.linalg.qr(a) end

---`ty.linalg.solve(a, b)`
---
---The `x` for which `matmul(a, x)` is `b`. Batch axes broadcast. `b` holds vectors if it has one axis, or is known to have the shape of `a` without the last. A singular `a` is an error.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.linalg.solve(a, b) end

---`ty.linalg.svd(a, { full_matrices = true })`
---
---`u`, the singular values from the largest down, and the transpose of `v`. `full_matrices = false` leaves out the vectors beyond the shorter side. A gradient that depends on a choice among vectors is an error.
---@param a tycho.Operand
---@param options? { full_matrices?: boolean }
---@return tycho.Tensor, tycho.Tensor, tycho.Tensor
function ty.linalg.svd(a, options) end

---`ty.linspace(from, to, n, dtype = "f32")`
---
---`n` evenly spaced numbers, with both ends.
---@param from number
---@param to number
---@param n integer
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.linspace(from, to, n, dtype) end

---`ty.load(path, { map?, indices = false, trainable? })`
---
---Reads a file, whose format is told from its content: a tensor from `.npy`, IDX, PNG, JPEG and ONNX's `.pb`; tensors by name from `.npz`, `.safetensors` and an index of shards; a program from `.tycho` and `.onnx`. `map` leaves safetensors in their file, which must then not be rewritten. `indices` gives those of an image's palette. `trainable` makes parameters of an ONNX model's weights, or of those in a list of names.
---@param path string
---@param options? { map?: boolean, indices?: boolean, trainable?: (boolean|string[]) }
---@return any ...
function ty.load(path, options) end

---`ty.load_checkpoint(path, run, { strict = true })`
---
---Puts a checkpoint back into `run`, and gives it. Modules, optimizers and variables are loaded in place. Other fields are set to what was saved, and the random state is restored.
---@param path string
---@param run table
---@param options? { strict?: boolean }
---@return table
function ty.load_checkpoint(path, run, options) end

---`ty.load_plugin(path)`
---
---Loads a shared library that was built with `tycho_plugin.h`, and gives a table of its ops.
---@param path string
---@return table<string, function>
function ty.load_plugin(path) end

---`ty.log(x)`
---
---The natural logarithm.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.log(x) end

---`ty.log(x)`
---
---The natural logarithm.
---@return tycho.Tensor
function Tensor:log() end

---`ty.log1p(x)`
---
---`log(1 + x)`, precise near 0.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.log1p(x) end

---`ty.log1p(x)`
---
---`log(1 + x)`, precise near 0.
---@return tycho.Tensor
function Tensor:log1p() end

---`ty.log_softmax(x, axis = -1)`
---
---The logarithm of `softmax`, without overflow.
---@param x tycho.Operand
---@param axis? integer
---@return tycho.Tensor
function ty.log_softmax(x, axis) end

---`ty.log_softmax(x, axis = -1)`
---
---The logarithm of `softmax`, without overflow.
---@param axis? integer
---@return tycho.Tensor
function Tensor:log_softmax(axis) end

---`ty.logsumexp(x, axes?, { keepdims = false })`
---
---`log(sum(exp(x)))`, without overflow. Where all is `-inf`, its gradient is 0.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.logsumexp(x, axes, options) end

---`ty.logsumexp(x, axes?, { keepdims = false })`
---
---`log(sum(exp(x)))`, without overflow. Where all is `-inf`, its gradient is 0.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:logsumexp(axes, options) end

---`ty.lt(a, b)`
---
---The mask of `a < b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.lt(a, b) end

---`ty.lt(a, b)`
---
---The mask of `a < b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:lt(b) end

---`ty.map(f, tree, ...)`
---
---A table like `tree`, of what `f` gives for the leaves that the trees have in each place.
---@param f function
---@param tree tycho.Tree
---@param ... any
---@return any ...
function ty.map(f, tree, ...) end

---`ty.masked_matmul(a, b, mask)`
---
---The product of dense matrices, computed only at the entries of a sparse `mask`.
---@param a tycho.Operand
---@param b tycho.Operand
---@param mask tycho.Operand
---@return tycho.Tensor
function ty.masked_matmul(a, b, mask) end

---`ty.masked_matmul(a, b, mask)`
---
---The product of dense matrices, computed only at the entries of a sparse `mask`.
---@param b tycho.Operand
---@param mask tycho.Operand
---@return tycho.Tensor
function Tensor:masked_matmul(b, mask) end

---`ty.matmul(a, b)`
---
---The matrix product. Axes before the last two broadcast; a vector may be on either side.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.matmul(a, b) end

---`ty.matmul(a, b)`
---
---The matrix product. Axes before the last two broadcast; a vector may be on either side.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:matmul(b) end

---`ty.max(x, axes?, { keepdims = false })`
---
---The largest element. NaN passes through.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.max(x, axes, options) end

---`ty.max(x, axes?, { keepdims = false })`
---
---The largest element. NaN passes through.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:max(axes, options) end

---`ty.max_pool1d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---`max_pool2d` along the last axis of `[batch, channels, length]`.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function ty.max_pool1d(x, size, options) end

---`ty.max_pool1d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---`max_pool2d` along the last axis of `[batch, channels, length]`.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function Tensor:max_pool1d(size, options) end

---`ty.max_pool2d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---The largest element of each window over the last two axes. Sizes are each a number or a pair, and the stride is by default the size. NaN passes through. Integers become `f32`.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function ty.max_pool2d(x, size, options) end

---`ty.max_pool2d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---The largest element of each window over the last two axes. Sizes are each a number or a pair, and the stride is by default the size. NaN passes through. Integers become `f32`.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function Tensor:max_pool2d(size, options) end

---`ty.max_pool3d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---`max_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.
---@param x tycho.Operand
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function ty.max_pool3d(x, size, options) end

---`ty.max_pool3d(x, size, { stride?, padding?, ceil_mode = false, dilation = 1 })`
---
---`max_pool2d` over the last three axes of `[batch, channels, depth, height, width]`.
---@param size integer|integer[]
---@param options? { stride?: integer|integer[], padding?: integer|integer[], ceil_mode?: boolean, dilation?: integer|integer[] }
---@return tycho.Tensor
function Tensor:max_pool3d(size, options) end

---`ty.maximum(a, b)`
---
---The larger of the two. NaN passes through.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.maximum(a, b) end

---`ty.maximum(a, b)`
---
---The larger of the two. NaN passes through.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:maximum(b) end

---`ty.mean(x, axes?, { keepdims = false })`
---
---The mean, also where the sum would overflow. Integers give `f32`.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.mean(x, axes, options) end

---`ty.mean(x, axes?, { keepdims = false })`
---
---The mean, also where the sum would overflow. Integers give `f32`.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:mean(axes, options) end

---`ty.memory(place?)`
---
---Bytes of tensor memory: `live`, `cached`, `peak`, `pooled` and `allocated`. A device has counters too.
---@param place? any
---@return { live: integer, peak: integer, pooled: integer, allocated: integer }
function ty.memory(place) end

---`ty.min(x, axes?, { keepdims = false })`
---
---The smallest element. NaN passes through.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.min(x, axes, options) end

---`ty.min(x, axes?, { keepdims = false })`
---
---The smallest element. NaN passes through.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:min(axes, options) end

---`ty.minimum(a, b)`
---
---The smaller of the two. NaN passes through.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.minimum(a, b) end

---`ty.minimum(a, b)`
---
---The smaller of the two. NaN passes through.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:minimum(b) end

---`ty.mod(a, b)`
---
---`a % b`, with the sign of `b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.mod(a, b) end

---`ty.mod(a, b)`
---
---`a % b`, with the sign of `b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:mod(b) end

---`ty.mul(a, b)`
---
---`a * b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.mul(a, b) end

---`ty.mul(a, b)`
---
---`a * b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:mul(b) end

---`ty.multinomial(weights, n, { replacement = false, base = 1 })`
---
---Draws `n` indices of the last axis for each row, with chances in proportion to the weights.
---@param weights tycho.Operand
---@param n integer
---@param options? { replacement?: boolean, base?: 0|1 }
---@return tycho.Tensor
function ty.multinomial(weights, n, options) end

---`ty.multinomial(weights, n, { replacement = false, base = 1 })`
---
---Draws `n` indices of the last axis for each row, with chances in proportion to the weights.
---@param n integer
---@param options? { replacement?: boolean, base?: 0|1 }
---@return tycho.Tensor
function Tensor:multinomial(n, options) end

---`ty.named(x, name)`
---
---Names a value of a program, to be fetched or fed; or a variable.
---@param x tycho.Tensor
---@param name string
---@return tycho.Tensor
function ty.named(x, name) end

---`ty.named(x, name)`
---
---Names a value of a program, to be fetched or fed; or a variable.
---@param name string
---@return tycho.Tensor
function Tensor:named(name) end

---`ty.ne(a, b)`
---
---The mask of `a ~= b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.ne(a, b) end

---`ty.ne(a, b)`
---
---The mask of `a ~= b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:ne(b) end

---`ty.neg(x)`
---
---`-x`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.neg(x) end

---`ty.neg(x)`
---
---`-x`.
---@return tycho.Tensor
function Tensor:neg() end

---`ty.nms(boxes, scores, n, iou, least, { base = 1 })`
---
---Non-maximum suppression, in `f32`. `boxes` is `[images, count, 4]`, with two opposite corners each, and `scores` is `[images, classes, count]`. For each image and class it keeps up to `n` boxes whose score is above `least`, best first, and skips a box whose intersection over union with a kept one is above `iou`. It gives a row of image, class and box for each.
---@param boxes tycho.Operand
---@param scores tycho.Operand
---@param n tycho.Operand
---@param iou tycho.Operand
---@param least tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.nms(boxes, scores, n, iou, least, options) end

---`ty.nonzero(x, { base = 1 })`
---
---The positions of the elements that are not zero, in row-major order, as `[count, ndim]`.
---@param x tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.nonzero(x, options) end

---`ty.nonzero(x, { base = 1 })`
---
---The positions of the elements that are not zero, in row-major order, as `[count, ndim]`.
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:nonzero(options) end

---`ty.norm(x, { axes?, p = 2, keepdims = false })`
---
---The `p`-norm of the elements on these axes, by default all, without overflow or underflow on the way. Its gradient at 0 is 0.
---@param x tycho.Operand
---@param options? { axes?: integer|integer[], p?: number, keepdims?: boolean }
---@return tycho.Tensor
function ty.norm(x, options) end

---`ty.norm(x, { axes?, p = 2, keepdims = false })`
---
---The `p`-norm of the elements on these axes, by default all, without overflow or underflow on the way. Its gradient at 0 is 0.
---@param options? { axes?: integer|integer[], p?: number, keepdims?: boolean }
---@return tycho.Tensor
function Tensor:norm(options) end

---`ty.numel(x)`
---
---The number of elements.
---@param x tycho.Tensor
---@return integer
function ty.numel(x) end

---`ty.numel(x)`
---
---The number of elements.
---@return integer
function Tensor:numel() end

---`ty.one_hot(labels, n, { base = 1 })`
---
---Adds a last axis of size `n`, with 1 at each label and 0 elsewhere, in `i64`.
---@param labels tycho.Operand
---@param n integer
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.one_hot(labels, n, options) end

---`ty.one_hot(labels, n, { base = 1 })`
---
---Adds a last axis of size `n`, with 1 at each label and 0 elsewhere, in `i64`.
---@param n integer
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:one_hot(n, options) end

---`ty.ones(shape, dtype = "f32")`
---
---A tensor of ones.
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.ones(shape, dtype) end

---`ty.ones_like(x, dtype?)`
---
---Ones with the shape and dtype of `x`.
---@param x tycho.Operand
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.ones_like(x, dtype) end

---`ty.ones_like(x, dtype?)`
---
---Ones with the shape and dtype of `x`.
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function Tensor:ones_like(dtype) end

---@class tycho.optim
ty.optim = {}

---`ty.optim.Adam(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0 })`
---
---Adam, on a parameter, a module or a nested table of them. Weight decay joins the gradient.
---@param params tycho.Tree
---@param options? { lr?: tycho.Operand, betas?: number[], eps?: number, weight_decay?: number }
---@return tycho.Optimizer
function ty.optim.Adam(params, options) end

---`ty.optim.AdamW(params, { lr = 1e-3, betas = { 0.9, 0.999 }, eps = 1e-8, weight_decay = 0.01 })`
---
---Adam, with a weight decay that shrinks the parameter itself.
---@param params tycho.Tree
---@param options? { lr?: tycho.Operand, betas?: number[], eps?: number, weight_decay?: number }
---@return tycho.Optimizer
function ty.optim.AdamW(params, options) end

---`ty.optim.SGD(params, { lr = 1e-3, momentum = 0, nesterov = false, weight_decay = 0 })`
---
---Gradient descent on a parameter, a module or a nested table of them.
---@param params tycho.Tree
---@param options? { lr?: tycho.Operand, momentum?: number, nesterov?: boolean, weight_decay?: number }
---@return tycho.Optimizer
function ty.optim.SGD(params, options) end

---`ty.optim.cosine_decay(lr, steps, { min_lr = 0 })`
---
---A function from a step to a rate that falls along half a cosine. It stays at `min_lr` after `steps` steps.
---@param lr number
---@param steps integer
---@param options? { min_lr?: number }
---@return tycho.Schedule
function ty.optim.cosine_decay(lr, steps, options) end

---`ty.optim.exponential_decay(lr, gamma)`
---
---A function from a step to `lr`, multiplied by `gamma` after each step.
---@param lr number
---@param gamma number
---@return tycho.Schedule
function ty.optim.exponential_decay(lr, gamma) end

---`ty.optim.linear_warmup(after, steps)`
---
---A function from a step to a rate that rises to the first of `after`, a number or a schedule, which then starts.
---@param after number|tycho.Schedule
---@param steps integer
---@return tycho.Schedule
function ty.optim.linear_warmup(after, steps) end

---`ty.optim.step_decay(lr, period, { gamma = 0.1 })`
---
---A function from a step to `lr`, multiplied by `gamma` after each `period` steps.
---@param lr number
---@param period integer
---@param options? { gamma?: number }
---@return tycho.Schedule
function ty.optim.step_decay(lr, period, options) end

---`ty.pad(x, padding, { value? })`
---
---Surrounds `x` with a value, by default 0. `padding` is `{ before, after }` for the last axis, or a list of such pairs, one for each axis.
---@param x tycho.Operand
---@param padding tycho.Shape|tycho.Shape[]
---@param options? { value?: tycho.Operand|boolean }
---@return tycho.Tensor
function ty.pad(x, padding, options) end

---`ty.pad(x, padding, { value? })`
---
---Surrounds `x` with a value, by default 0. `padding` is `{ before, after }` for the last axis, or a list of such pairs, one for each axis.
---@param padding tycho.Shape|tycho.Shape[]
---@param options? { value?: tycho.Operand|boolean }
---@return tycho.Tensor
function Tensor:pad(padding, options) end

---`ty.param(x)`
---
---A variable that is trained. It stands wherever a tensor does.
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.param(x) end

---`ty.parse(text, { variables?, name? })`
---
---The program that a text describes, such as `tostring(prog)` gives. `variables` has its variables by name.
---@param text string
---@param options? { variables?: tycho.Tensors, name?: string }
---@return tycho.Program
function ty.parse(text, options) end

---`ty.permute(x, axes)`
---
---Puts the axes in the order that is listed.
---@param x tycho.Operand
---@param axes integer[]
---@return tycho.Tensor
function ty.permute(x, axes) end

---`ty.permute(x, axes)`
---
---Puts the axes in the order that is listed.
---@param axes integer[]
---@return tycho.Tensor
function Tensor:permute(axes) end

---@class tycho.plot
ty.plot = {}

---`ty.plot.histogram(values, { title?, xlabel?, ylabel?, labels?, bins?, range?, logy = false })`
---
---A figure of counts in bins of one width.
---@param values tycho.Tree
---@param options? { title?: string, xlabel?: string, ylabel?: string, labels?: string[], bins?: integer, range?: number[], logy?: boolean }
---@return tycho.Figure
function ty.plot.histogram(values, options) end

---`ty.plot.image(pixels, { title?, xlabel?, ylabel?, range? })`
---
---A figure of a matrix, or of a picture with 1 or 3 channels first or last.
---@param pixels tycho.Tree
---@param options? { title?: string, xlabel?: string, ylabel?: string, range?: number[] }
---@return tycho.Figure
function ty.plot.image(pixels, options) end

---`ty.plot.line(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })`
---
---A figure of lines. `y` is a tensor or a list, or a table of several by name.
---@param x? tycho.Tree
---@param y tycho.Tree
---@param options? { title?: string, xlabel?: string, ylabel?: string, labels?: string[], logx?: boolean, logy?: boolean }
---@return tycho.Figure
---@overload fun(y: tycho.Tree, options?: { title?: string, xlabel?: string, ylabel?: string, labels?: string[], logx?: boolean, logy?: boolean }): tycho.Figure
function ty.plot.line(x, y, options) end

---`ty.plot.scatter(x?, y, { title?, xlabel?, ylabel?, labels?, logx = false, logy = false })`
---
---A figure of dots.
---@param x? tycho.Tree
---@param y tycho.Tree
---@param options? { title?: string, xlabel?: string, ylabel?: string, labels?: string[], logx?: boolean, logy?: boolean }
---@return tycho.Figure
---@overload fun(y: tycho.Tree, options?: { title?: string, xlabel?: string, ylabel?: string, labels?: string[], logx?: boolean, logy?: boolean }): tycho.Figure
function ty.plot.scatter(x, y, options) end

---`ty.pow(a, b)`
---
---`a ^ b`. Integers become `f32`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.pow(a, b) end

---`ty.pow(a, b)`
---
---`a ^ b`. Integers become `f32`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:pow(b) end

---`ty.prod(x, axes?, { keepdims = false })`
---
---The product. Integers and `bool` give `i64`, but `u64` stays.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.prod(x, axes, options) end

---`ty.prod(x, axes?, { keepdims = false })`
---
---The product. Integers and `bool` give `i64`, but `u64` stays.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:prod(axes, options) end

---`ty.program(fn)`
---
---Runs `fn` once and gives the program that it built. Lua values are fixed then; variables and random numbers are live.
---@param fn function
---@return tycho.Program
function ty.program(fn) end

---`ty.progress(total, { label = "", file = io.stdout })`
---
---A progress bar.
---@param total integer
---@param options? { label?: string, file?: file* }
---@return tycho.Progress
function ty.progress(total, options) end

---`ty.put(x, index, value)`
---
---A tensor like `x`, with `value` in the part that `x[index]` reads. `value` broadcasts to that part.
---@param x tycho.Operand
---@param index integer|tycho.Tree
---@param value tycho.Operand|boolean
---@return tycho.Tensor
function ty.put(x, index, value) end

---`ty.put(x, index, value)`
---
---A tensor like `x`, with `value` in the part that `x[index]` reads. `value` broadcasts to that part.
---@param index integer|tycho.Tree
---@param value tycho.Operand|boolean
---@return tycho.Tensor
function Tensor:put(index, value) end

---`ty.rand(shape, dtype = "f32")`
---
---Uniform numbers from 0 up to, but without, 1.
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.rand(shape, dtype) end

---`ty.randint(low, high, shape, dtype = "i64")`
---
---Uniform integers from `low` to `high`, both included.
---@param low integer
---@param high integer
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.randint(low, high, shape, dtype) end

---`ty.randn(shape, dtype = "f32")`
---
---Normal numbers with mean 0 and variance 1.
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.randn(shape, dtype) end

---`ty.randperm(n, { base = 1 })`
---
---The first `n` indices in a random order.
---@param n tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.randperm(n, options) end

---`ty.range(from, to, step?, dtype?)`
---
---The numbers of Lua's `for i = from, to, step`: `i64` if all are integers, else `f32`.
---@param from tycho.Operand
---@param to tycho.Operand
---@param step? tycho.Operand
---@param dtype? tycho.Dtype
---@return tycho.Tensor
---@overload fun(from: tycho.Operand, to: tycho.Operand, dtype?: tycho.Dtype): tycho.Tensor
function ty.range(from, to, step, dtype) end

---`ty.read(batches)`
---
---The next batch of what `ty.batches` gave; in a program, on each run. After the last it raises `EOF` and rewinds.
---@param batches tycho.Batches
---@return any ...
function ty.read(batches) end

---`ty.read_csv(path, { columns?, dtype = "f32", header?, total?, empty_rows?, delimiter?, decimal? })`
---
---A `[rows, columns]` tensor, and the names of the columns. `NA` and an empty cell are NaN. With `dtype = "string"`, the columns as lists of strings.
---@param path string
---@param options? { columns?: (string|integer)[], dtype?: tycho.Dtype, header?: boolean, total?: boolean, empty_rows?: boolean, delimiter?: string, decimal?: string }
---@return tycho.Tensor, string[]
function ty.read_csv(path, options) end

---`ty.relu(x)`
---
---`max(x, 0)`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.relu(x) end

---`ty.relu(x)`
---
---`max(x, 0)`.
---@return tycho.Tensor
function Tensor:relu() end

---`ty.resample(x, axis, taps, { base = 1 })`
---
---Weighted sums of neighbours, along `axis` and the axes after it. For each, `taps` lists integer starts `[size]` and weights `[size, n]`: new element `i` sums the `n` old ones from `starts[i]` on. Beyond its ends an axis repeats them, an empty one gives zeros, and a weight of 0 hides its element. Only `x` has a gradient, which treats each old element like the one whose readers are spread widest, so it is cheap if the starts rise or fall evenly.
---@param x tycho.Operand
---@param axis integer
---@param taps tycho.Operand[]|userdata
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.resample(x, axis, taps, options) end

---`ty.resample(x, axis, taps, { base = 1 })`
---
---Weighted sums of neighbours, along `axis` and the axes after it. For each, `taps` lists integer starts `[size]` and weights `[size, n]`: new element `i` sums the `n` old ones from `starts[i]` on. Beyond its ends an axis repeats them, an empty one gives zeros, and a weight of 0 hides its element. Only `x` has a gradient, which treats each old element like the one whose readers are spread widest, so it is cheap if the starts rise or fall evenly.
---@param axis integer
---@param taps tycho.Operand[]|userdata
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:resample(axis, taps, options) end

---`ty.reshape(x, shape)`
---
---The same elements in another shape. One size may be -1, for what is left.
---@param x tycho.Operand
---@param shape tycho.Shape
---@return tycho.Tensor
function ty.reshape(x, shape) end

---`ty.reshape(x, shape)`
---
---The same elements in another shape. One size may be -1, for what is left.
---@param shape tycho.Shape
---@return tycho.Tensor
function Tensor:reshape(shape) end

---`ty.rms_norm(x, weight?, { eps? })`
---
---Divides by the root mean square of the axes that `layer_norm` would take, then scales. By default `eps` is the machine epsilon of `f32`, or of `f64` for that dtype.
---@param x tycho.Operand
---@param weight? tycho.Operand
---@param options? { eps?: tycho.Operand }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { eps?: tycho.Operand }): tycho.Tensor
function ty.rms_norm(x, weight, options) end

---`ty.rms_norm(x, weight?, { eps? })`
---
---Divides by the root mean square of the axes that `layer_norm` would take, then scales. By default `eps` is the machine epsilon of `f32`, or of `f64` for that dtype.
---@param weight? tycho.Operand
---@param options? { eps?: tycho.Operand }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { eps?: tycho.Operand }): tycho.Tensor
function Tensor:rms_norm(weight, options) end

---`ty.round(x)`
---
---Rounds to the nearest whole number, and halves to the even one.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.round(x) end

---`ty.round(x)`
---
---Rounds to the nearest whole number, and halves to the even one.
---@return tycho.Tensor
function Tensor:round() end

---`ty.rsqrt(x)`
---
---`1 / sqrt(x)`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.rsqrt(x) end

---`ty.rsqrt(x)`
---
---`1 / sqrt(x)`.
---@return tycho.Tensor
function Tensor:rsqrt() end

---`ty.rule({ name, match, where?, rewrite })`
---
---A rewrite for `prog:optimize`. `match` builds the pattern from ordinary ops, `where` may decline a match, and `rewrite` builds what takes its place.
---@param options { name: string, match: function, where?: function, rewrite: function }
---@return tycho.Rule
function ty.rule(options) end

---`ty.save(path, value, { metadata?, quality = 90, strip = false, dropout = false })`
---
---Writes in the format of the extension: a tensor as `.npy`, `.png` or `.jpg`; a table of them or a module as `.safetensors` or `.npz`; a program as `.tycho` or `.onnx`. A failure leaves an older file whole. `strip` leaves the script's text out of a program. An ONNX model has no dropout, unless `dropout` keeps it.
---@param path string
---@param value any
---@param options? { metadata?: table, quality?: number, strip?: boolean, dropout?: boolean }
function ty.save(path, value, options) end

---`ty.save_checkpoint(path, run)`
---
---Saves the modules, optimizers, tensors and plain values of a table, and the random state.
---@param path string
---@param run table
function ty.save_checkpoint(path, run) end

---`ty.scan(body, carry, xs)`
---
---Calls `body(carry, x)` on each slice of `xs` along its first axis. Gives the last carry and, if the body gives a second value, those stacked.
---@param body function
---@param carry any
---@param xs tycho.Tree
---@return any ...
function ty.scan(body, carry, xs) end

---`ty.scatter(x, axis, indices, values, { base = 1 })`
---
---Puts `values`, or one scalar, in the elements that `gather` would read. Of repeats, the last stays.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.scatter(x, axis, indices, values, options) end

---`ty.scatter(x, axis, indices, values, { base = 1 })`
---
---Puts `values`, or one scalar, in the elements that `gather` would read. Of repeats, the last stays.
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:scatter(axis, indices, values, options) end

---`ty.scatter_add(x, axis, indices, values, { base = 1 })`
---
---Adds `values` to the elements that `gather` would read. Repeats add up.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.scatter_add(x, axis, indices, values, options) end

---`ty.scatter_add(x, axis, indices, values, { base = 1 })`
---
---Adds `values` to the elements that `gather` would read. Repeats add up.
---@param axis integer
---@param indices tycho.Operand
---@param values tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:scatter_add(axis, indices, values, options) end

---`ty.scope(parent?)`
---
---Named values that a run finds before its own variables, and for inputs that its feed lacks.
---@param parent? tycho.Scope
---@return tycho.Scope
function ty.scope(parent) end

---`ty.seed(n)`
---
---Restarts the random numbers. The seed is 0 until this is called.
---@param n integer
function ty.seed(n) end

---`ty.set_rng_state(state)`
---
---Goes back to a state that `get_rng_state` gave.
---@param state tycho.Operand
function ty.set_rng_state(state) end

---`ty.sigmoid(x)`
---
---`1 / (1 + exp(-x))`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.sigmoid(x) end

---`ty.sigmoid(x)`
---
---`1 / (1 + exp(-x))`.
---@return tycho.Tensor
function Tensor:sigmoid() end

---`ty.sign(x)`
---
----1, 0 or 1.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.sign(x) end

---`ty.sign(x)`
---
----1, 0 or 1.
---@return tycho.Tensor
function Tensor:sign() end

---`ty.silu(x)`
---
---`x * sigmoid(x)`.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.silu(x) end

---`ty.silu(x)`
---
---`x * sigmoid(x)`.
---@return tycho.Tensor
function Tensor:silu() end

---`ty.sin(x)`
---
---The sine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.sin(x) end

---`ty.sin(x)`
---
---The sine.
---@return tycho.Tensor
function Tensor:sin() end

---`ty.sinh(x)`
---
---The hyperbolic sine.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.sinh(x) end

---`ty.sinh(x)`
---
---The hyperbolic sine.
---@return tycho.Tensor
function Tensor:sinh() end

---`ty.size(x, axis)`
---
---The size of an axis: a number, or an `i64` scalar if it is known only at run time.
---@param x tycho.Tensor
---@param axis integer
---@return integer
function ty.size(x, axis) end

---`ty.size(x, axis)`
---
---The size of an axis: a number, or an `i64` scalar if it is known only at run time.
---@param axis integer
---@return integer
function Tensor:size(axis) end

---`ty.softmax(x, axis = -1)`
---
---`exp(x)` over its sum along an axis. A row of all `-inf` gives zeros.
---@param x tycho.Operand
---@param axis? integer
---@return tycho.Tensor
function ty.softmax(x, axis) end

---`ty.softmax(x, axis = -1)`
---
---`exp(x)` over its sum along an axis. A row of all `-inf` gives zeros.
---@param axis? integer
---@return tycho.Tensor
function Tensor:softmax(axis) end

---`ty.softplus(x)`
---
---`log(1 + exp(x))`, without overflow.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.softplus(x) end

---`ty.softplus(x)`
---
---`log(1 + exp(x))`, without overflow.
---@return tycho.Tensor
function Tensor:softplus() end

---`ty.sort(x, axis = -1, { descending = false, base = 1 })`
---
---The sorted values, and the indices of `argsort`.
---@param x tycho.Operand
---@param axis? integer
---@param options? { descending?: boolean, base?: 0|1 }
---@return tycho.Tensor, tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { descending?: boolean, base?: 0|1 }): tycho.Tensor, tycho.Tensor
function ty.sort(x, axis, options) end

---`ty.sort(x, axis = -1, { descending = false, base = 1 })`
---
---The sorted values, and the indices of `argsort`.
---@param axis? integer
---@param options? { descending?: boolean, base?: 0|1 }
---@return tycho.Tensor, tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { descending?: boolean, base?: 0|1 }): tycho.Tensor, tycho.Tensor
function Tensor:sort(axis, options) end

---@class tycho.sparse
ty.sparse = {}

---`ty.sparse.columns(s)`
---
---`s:columns()`: the column of each entry of a CSR matrix.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.sparse.columns(s) end

---`ty.sparse.columns(s)`
---
---`s:columns()`: the column of each entry of a CSR matrix.
---@return tycho.Tensor
function Tensor:columns() end

---`ty.sparse.coo(indices, values, shape)`
---
---`ty.sparse.coo`: `values` at the columns of `indices`, which is `[ndim, n]`. Repeats add up.
---@param indices tycho.Operand
---@param values tycho.Operand
---@param shape tycho.Shape
---@return tycho.Tensor
function ty.sparse.coo(indices, values, shape) end

---`ty.sparse.csr(offsets, columns, values, shape)`
---
---`ty.sparse.csr`: a matrix whose row `i` has the entries from `offsets[i]` to `offsets[i + 1] - 1`.
---@param offsets tycho.Operand
---@param columns tycho.Operand
---@param values tycho.Operand
---@param shape tycho.Shape
---@return tycho.Tensor
function ty.sparse.csr(offsets, columns, values, shape) end

---`ty.sparse.indices(s)`
---
---`s:indices()`: the indices of a COO value, or the numbers of selected rows.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.sparse.indices(s) end

---`ty.sparse.indices(s)`
---
---`s:indices()`: the indices of a COO value, or the numbers of selected rows.
---@return tycho.Tensor
function Tensor:indices() end

---`ty.sparse.offsets(s)`
---
---`s:offsets()`: where each row of a CSR matrix begins, and where the last has ended.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.sparse.offsets(s) end

---`ty.sparse.offsets(s)`
---
---`s:offsets()`: where each row of a CSR matrix begins, and where the last has ended.
---@return tycho.Tensor
function Tensor:offsets() end

---`ty.sparse.rows(rows, values, height)`
---
---`ty.sparse.rows`: `height` rows of zeros, with the rows of `values` added at `rows`.
---@param rows tycho.Operand
---@param values tycho.Operand
---@param height tycho.Operand
---@return tycho.Tensor
function ty.sparse.rows(rows, values, height) end

---`ty.sparse.take(x, axis, indices, { base = 1 })`
---
---`take`, but along the first axis of a variable its gradient is selected rows.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.sparse.take(x, axis, indices, options) end

---`ty.sparse.values(s)`
---
---`s:values()`: the value of each entry.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.sparse.values(s) end

---`ty.sparse.values(s)`
---
---`s:values()`: the value of each entry.
---@return tycho.Tensor
function Tensor:values() end

---`ty.sparse.with_values(s, values)`
---
---`s:with_values(values)`: the same entries with other values.
---@param s tycho.Operand
---@param values tycho.Operand
---@return tycho.Tensor
function ty.sparse.with_values(s, values) end

---`ty.sparse.with_values(s, values)`
---
---`s:with_values(values)`: the same entries with other values.
---@param values tycho.Operand
---@return tycho.Tensor
function Tensor:with_values(values) end

---`ty.split(x, sizes, axis = 1)`
---
---A list of pieces of these sizes, which must add up to that of the axis.
---@param x tycho.Operand
---@param sizes tycho.Operand[]|userdata
---@param axis? integer
---@return tycho.Tensor[]
function ty.split(x, sizes, axis) end

---`ty.split(x, sizes, axis = 1)`
---
---A list of pieces of these sizes, which must add up to that of the axis.
---@param sizes tycho.Operand[]|userdata
---@param axis? integer
---@return tycho.Tensor[]
function Tensor:split(sizes, axis) end

---`ty.sqrt(x)`
---
---The square root.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.sqrt(x) end

---`ty.sqrt(x)`
---
---The square root.
---@return tycho.Tensor
function Tensor:sqrt() end

---`ty.squeeze(x, axis?)`
---
---Removes an axis of size 1, or all of them.
---@param x tycho.Operand
---@param axis? integer
---@return tycho.Tensor
function ty.squeeze(x, axis) end

---`ty.squeeze(x, axis?)`
---
---Removes an axis of size 1, or all of them.
---@param axis? integer
---@return tycho.Tensor
function Tensor:squeeze(axis) end

---`ty.stack(list, axis = 1)`
---
---Joins tensors of one shape along a new axis.
---@param list tycho.Operand[]|userdata
---@param axis? integer
---@return tycho.Tensor
function ty.stack(list, axis) end

---`ty.state(x)`
---
---A variable that is not trained.
---@param x tycho.Tensor
---@return tycho.Tensor
function ty.state(x) end

---`ty.stats(f)`
---
---The numbers of `calls`, `compiles` and `breaks` of a function from `ty.jit`. `break_lines` and `compile_lines` list their causes, each as `{ file, line, reason, count }`.
---@param f function
---@return tycho.Stats
function ty.stats(f) end

---`ty.std(x, axes?, { keepdims = false, correction = 1 })`
---
---The square root of `var`.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean, correction?: integer }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean, correction?: integer }): tycho.Tensor
function ty.std(x, axes, options) end

---`ty.std(x, axes?, { keepdims = false, correction = 1 })`
---
---The square root of `var`.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean, correction?: integer }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean, correction?: integer }): tycho.Tensor
function Tensor:std(axes, options) end

---`ty.sub(a, b)`
---
---`a - b`.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.sub(a, b) end

---`ty.sub(a, b)`
---
---`a - b`.
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:sub(b) end

---`ty.sum(x, axes?, { keepdims = false })`
---
---The sum over an axis or a list of axes, by default all. Integers and `bool` give `i64`, but `u64` stays.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean }): tycho.Tensor
function ty.sum(x, axes, options) end

---`ty.sum(x, axes?, { keepdims = false })`
---
---The sum over an axis or a list of axes, by default all. Integers and `bool` give `i64`, but `u64` stays.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean }): tycho.Tensor
function Tensor:sum(axes, options) end

---`ty.take(x, axis, indices, { base = 1 })`
---
---Whole slices of an axis. The axes of `indices` take its place.
---@param x tycho.Operand
---@param axis integer
---@param indices tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function ty.take(x, axis, indices, options) end

---`ty.take(x, axis, indices, { base = 1 })`
---
---Whole slices of an axis. The axes of `indices` take its place.
---@param axis integer
---@param indices tycho.Operand
---@param options? { base?: 0|1 }
---@return tycho.Tensor
function Tensor:take(axis, indices, options) end

---`ty.tan(x)`
---
---The tangent.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.tan(x) end

---`ty.tan(x)`
---
---The tangent.
---@return tycho.Tensor
function Tensor:tan() end

---`ty.tanh(x)`
---
---The hyperbolic tangent.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.tanh(x) end

---`ty.tanh(x)`
---
---The hyperbolic tangent.
---@return tycho.Tensor
function Tensor:tanh() end

---`ty.tensor(data, dtype?)`
---
---A tensor from a number, a boolean or nested tables: `i64` if all are integers, `bool` if all are booleans, else `f32`.
---@param data number|boolean|tycho.Tree
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.tensor(data, dtype) end

---`ty.tile(x, repeats)`
---
---Repeats the whole of `x` along each axis. `repeats` and the axes are matched from the last.
---@param x tycho.Operand
---@param repeats tycho.Shape
---@return tycho.Tensor
function ty.tile(x, repeats) end

---`ty.tile(x, repeats)`
---
---Repeats the whole of `x` along each axis. `repeats` and the axes are matched from the last.
---@param repeats tycho.Shape
---@return tycho.Tensor
function Tensor:tile(repeats) end

---`ty.to(x, dtype_or_place)`
---
---The values in another dtype, or at another place.
---@param x tycho.Tensor
---@param dtype_or_place string
---@return tycho.Tensor
function ty.to(x, dtype_or_place) end

---`ty.to(x, dtype_or_place)`
---
---The values in another dtype, or at another place.
---@param dtype_or_place string
---@return tycho.Tensor
function Tensor:to(dtype_or_place) end

---`ty.to_coo(x)`
---
---As COO: the elements of a dense tensor that are not zero, or the entries of a CSR matrix.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.to_coo(x) end

---`ty.to_coo(x)`
---
---As COO: the elements of a dense tensor that are not zero, or the entries of a CSR matrix.
---@return tycho.Tensor
function Tensor:to_coo() end

---`ty.to_csr(x)`
---
---As CSR: the elements of a dense matrix that are not zero, or the entries of a COO matrix.
---@param x tycho.Operand
---@return tycho.Tensor
function ty.to_csr(x) end

---`ty.to_csr(x)`
---
---As CSR: the elements of a dense matrix that are not zero, or the entries of a COO matrix.
---@return tycho.Tensor
function Tensor:to_csr() end

---`ty.to_dense(s)`
---
---The dense tensor that a sparse value stands for.
---@param s tycho.Operand
---@return tycho.Tensor
function ty.to_dense(s) end

---`ty.to_dense(s)`
---
---The dense tensor that a sparse value stands for.
---@return tycho.Tensor
function Tensor:to_dense() end

---`ty.tobytes(x)`
---
---The string that `frombytes` reads.
---@param x tycho.Tensor
---@return string
function ty.tobytes(x) end

---`ty.tobytes(x)`
---
---The string that `frombytes` reads.
---@return string
function Tensor:tobytes() end

---`ty.tokenizer(source, { revision = "main", progress = true })`
---
---Reads a `tokenizer.json`. `source` is that file, its folder, or the name of a model on the hub. Ids count from 1, so they are one more than in the file.
---@param source string
---@param options? { revision?: string, progress?: boolean }
---@return tycho.Tokenizer
function ty.tokenizer(source, options) end

---`ty.topk(x, k, axis = -1, { largest = true, base = 1 })`
---
---The `k` largest values along an axis, or the smallest, in order; and their indices.
---@param x tycho.Operand
---@param k integer
---@param axis? integer
---@param options? { largest?: boolean, base?: 0|1 }
---@return tycho.Tensor, tycho.Tensor
---@overload fun(x: tycho.Operand, k: integer, options?: { largest?: boolean, base?: 0|1 }): tycho.Tensor, tycho.Tensor
function ty.topk(x, k, axis, options) end

---`ty.topk(x, k, axis = -1, { largest = true, base = 1 })`
---
---The `k` largest values along an axis, or the smallest, in order; and their indices.
---@param k integer
---@param axis? integer
---@param options? { largest?: boolean, base?: 0|1 }
---@return tycho.Tensor, tycho.Tensor
---@overload fun(self: tycho.Tensor, k: integer, options?: { largest?: boolean, base?: 0|1 }): tycho.Tensor, tycho.Tensor
function Tensor:topk(k, axis, options) end

---`ty.totable(x)`
---
---The elements, in nested tables.
---@param x tycho.Tensor
---@return any ...
function ty.totable(x) end

---`ty.totable(x)`
---
---The elements, in nested tables.
---@return any ...
function Tensor:totable() end

---`ty.transpose(x, a = -2, b = -1)`
---
---Swaps two axes.
---@param x tycho.Operand
---@param a? integer
---@param b? integer
---@return tycho.Tensor
function ty.transpose(x, a, b) end

---`ty.transpose(x, a = -2, b = -1)`
---
---Swaps two axes.
---@param a? integer
---@param b? integer
---@return tycho.Tensor
function Tensor:transpose(a, b) end

---`ty.tril(x, diagonal?)`
---
---Zeroes what is above a diagonal of the last two axes: 0 is the main one, and 1 the next above.
---@param x tycho.Operand
---@param diagonal? integer
---@return tycho.Tensor
function ty.tril(x, diagonal) end

---`ty.tril(x, diagonal?)`
---
---Zeroes what is above a diagonal of the last two axes: 0 is the main one, and 1 the next above.
---@param diagonal? integer
---@return tycho.Tensor
function Tensor:tril(diagonal) end

---`ty.triu(x, diagonal?)`
---
---Zeroes what is below a diagonal of the last two axes: 0 is the main one, and 1 the next above.
---@param x tycho.Operand
---@param diagonal? integer
---@return tycho.Tensor
function ty.triu(x, diagonal) end

---`ty.triu(x, diagonal?)`
---
---Zeroes what is below a diagonal of the last two axes: 0 is the main one, and 1 the next above.
---@param diagonal? integer
---@return tycho.Tensor
function Tensor:triu(diagonal) end

---`ty.tuple(list)`
---
---Combines tensors of any types into one value, which stands wherever a list of them does.
---@param list tycho.Operand[]|userdata
---@return tycho.Tuple
function ty.tuple(list) end

---`ty.unsqueeze(x, axis)`
---
---Inserts an axis of size 1.
---@param x tycho.Operand
---@param axis integer
---@return tycho.Tensor
function ty.unsqueeze(x, axis) end

---`ty.unsqueeze(x, axis)`
---
---Inserts an axis of size 1.
---@param axis integer
---@return tycho.Tensor
function Tensor:unsqueeze(axis) end

---`ty.unstack(x)`
---
---The array of the slices of `x` along its first axis.
---@param x tycho.Operand
---@return tycho.Array
function ty.unstack(x) end

---`ty.unstack(x)`
---
---The array of the slices of `x` along its first axis.
---@return tycho.Array
function Tensor:unstack() end

---`ty.value_and_grad(f, { allow_unused = false })`
---
---A function that gives the value of `f`, its gradient with respect to the first argument, and its other results.
---@param f function
---@param options? { allow_unused?: boolean }
---@return function
function ty.value_and_grad(f, options) end

---`ty.var(x, axes?, { keepdims = false, correction = 1 })`
---
---The variance, with the count less `correction` as the divisor. That of equal elements is 0.
---@param x tycho.Operand
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean, correction?: integer }
---@return tycho.Tensor
---@overload fun(x: tycho.Operand, options?: { keepdims?: boolean, correction?: integer }): tycho.Tensor
function ty.var(x, axes, options) end

---`ty.var(x, axes?, { keepdims = false, correction = 1 })`
---
---The variance, with the count less `correction` as the divisor. That of equal elements is 0.
---@param axes? integer|integer[]
---@param options? { keepdims?: boolean, correction?: integer }
---@return tycho.Tensor
---@overload fun(self: tycho.Tensor, options?: { keepdims?: boolean, correction?: integer }): tycho.Tensor
function Tensor:var(axes, options) end

---`ty.where(mask, a, b)`
---
---`a` where the mask is true, and `b` elsewhere.
---@param mask tycho.Operand
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function ty.where(mask, a, b) end

---`ty.where(mask, a, b)`
---
---`a` where the mask is true, and `b` elsewhere.
---@param a tycho.Operand
---@param b tycho.Operand
---@return tycho.Tensor
function Tensor:where(a, b) end

---`ty.while_loop(test, body, ...)`
---
---While `test(...)` is true, replaces the carried values by `body(...)`. Gives the last ones.
---@param test function
---@param body function
---@param ... any
---@return any ...
function ty.while_loop(test, body, ...) end

---`ty.zeros(shape, dtype = "f32")`
---
---A tensor of zeros.
---@param shape tycho.Shape
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.zeros(shape, dtype) end

---`ty.zeros_like(x, dtype?)`
---
---Zeros with the shape and dtype of `x`.
---@param x tycho.Operand
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function ty.zeros_like(x, dtype) end

---`ty.zeros_like(x, dtype?)`
---
---Zeros with the shape and dtype of `x`.
---@param dtype? tycho.Dtype
---@return tycho.Tensor
function Tensor:zeros_like(dtype) end

---`x:assign(value)`
---
---Gives a variable a new value of the same shape and dtype.
---@param value tycho.Operand
---@return tycho.Tensor
function Tensor:assign(value) end

return ty
