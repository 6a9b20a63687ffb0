-- The half of scripts/interop/onnx.py that runs in Tycho.
--
--   tycho scripts/interop/onnx.lua export FOLDER      writes the specs' programs and results
--   tycho scripts/interop/onnx.lua run FOLDER MODEL   runs a model on FOLDER/input_N.pb
--
-- Tensors are TensorProto files with their names in them.
local Graph = require "tycho.onnx.export.graph"
local core = require "tycho.core"
local onnx = require "tycho.onnx"
local tree = require "tycho.tree"
local ty = require "tycho"

local function write_tensors(prefix, tensors)
  local leaves, names = tree.flatten("the tensors", tensors)
  for i, x in ipairs(leaves) do
    local proto = Graph.tensor_proto(x)
    proto.name = names[i]
    local file <close> = assert(io.open(("%s_%d.pb"):format(prefix, i - 1), "wb"))
    assert(file:write(core.onnx_encode("TensorProto", proto)))
  end
end

local commands = {}

local function export(folder, case)
  local prog, stem = ty.program(case.build), folder .. "/" .. case.name
  onnx.save(stem .. ".onnx", prog)
  for i, feed in ipairs(case.feeds) do
    write_tensors(("%s.%d.input"):format(stem, i), feed)
    write_tensors(("%s.%d.output"):format(stem, i), prog:run(feed))
  end
  for i, feed in ipairs(case.faults or {}) do
    write_tensors(("%s.%d.fault"):format(stem, i), feed)
  end
end

function commands.export(folder)
  for _, list in ipairs { "programs.lua", "edges.lua" } do
    for _, case in ipairs(dofile(arg[0]:gsub("[^/]*$", "", 1) .. "../../spec/onnx/" .. list)) do
      export(folder, case)
    end
  end
end

function commands.run(folder, model)
  local prog, feed = onnx.load(model), {}
  for i, input in ipairs(prog:inputs()) do
    feed[input.name] = onnx.load_tensor(("%s/input_%d.pb"):format(folder, i - 1))
  end
  write_tensors(folder .. "/output", prog:run(feed))
end

commands[arg[1]](table.unpack(arg, 2))
