-- The mistakes of someone who comes from another library, and what each error tells them to do.
local assert = require "tycho.busted"
local files = require "spec.support.files"
local ty = require "tycho"

describe("the error", function()
  local model = ty.nn.Linear(2, 2)

  it("for an option that is like none lists those that there are", function()
    local hint = "the options are: drop_last, shuffle, size"
    assert.fails_with({ hint = hint }, ty.batches, ty.ones { 4 }, { num_workers = 2 })
  end)

  it(
    "for saving an optimizer as weights names checkpoints",
    function()
      assert.fails_with({ hint = "ty.save_checkpoint" }, ty.save, "none/x.npz", ty.optim.SGD(model))
    end
  )

  it(
    "for exporting a module names ty.program",
    function() assert.fails_with({ hint = "ty.program" }, ty.save, "none/x.onnx", model) end
  )

  it(
    "for a path in the place of a state names ty.load",
    function()
      assert.fails_with({ hint = "ty.load(path)" }, model.load_state_dict, model, "x.safetensors")
    end
  )

  it(
    "for a checkpoint of a bare module asks for a table around it",
    function()
      assert.fails_with(
        { message = "{ model = m }, not the object" },
        ty.save_checkpoint,
        "none/x",
        model
      )
    end
  )

  it("for a model in the place of a script names tycho run", function()
    local output, status = files.run(files.tycho .. " model.onnx")
    assert.matches("try: tycho run model.onnx", output, 1, true)
    assert.equal(1, status)
  end)
end)

describe("a program in the wrong place", function()
  local prog = ty.program(function() return ty.ones {} end)

  it(
    "is called by its name",
    function() assert.fails_with({ message = "must be a tensor, not a program" }, ty.add, prog, 1) end
  )

  it("says how it is run", function()
    assert.fails_with(
      { message = "a program takes only a feed" },
      function() prog({}, { fetch = {} }) end
    )
  end)
end)
