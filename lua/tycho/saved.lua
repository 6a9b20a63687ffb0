-- Saved programs, for `ty.load` and `ty.save`. src/formats/saved.c has the format; the tables that
-- a run returns its results in are added here.
local check = require "tycho.check"
local core = require "tycho.core"
local ir_text = require "tycho.ir_text"

local saved = {}

local PLAIN = { string = true, number = true, boolean = true }

---@param path string
---@param program any
---@param options { strip: boolean }
function saved.save(path, program, options)
  if not core.is_program(program) then
    local message = ("save: %s: the value must be a program, not %s"):format(
      path,
      core.describe(program)
    )
    local hint = "build one with ty.program, or save weights as a .safetensors file"
    core.fail("InvalidArgument", message, hint)
  end
  for _, value in ipairs(core.structure(program).fixed) do
    if not PLAIN[type(value)] then
      check.refuse(
        "save: %s: the program returns a %s, which a file cannot hold",
        path,
        type(value)
      )
    end
  end
  core.write_program(path, program, ir_text.write_results(program), options.strip)
end

---@param path string
---@param tensors table<string, tycho.Tensor>
---@param metadata table<string, string>
---@return userdata program
function saved.load(path, tensors, metadata)
  for name, tensor in pairs(tensors) do
    if core.why_unreadable(tensor) then tensors[name] = nil end
  end
  local program, results = core.unpack_program(path, tensors, metadata)
  ir_text.read_results(
    program,
    results,
    function(at, message)
      check.refuse("load: %s: its results are damaged at column %d: %s", path, at, message)
    end
  )
  return program
end

return saved
