local files = require "spec.support.files"
local ty = require "tycho"

describe("the table of PyTorch's and Torch7's names", function()
  it("gives only names that Tycho has", function()
    local model = ty.nn.Linear(1, 1)
    local roots = { ty = ty, nn = ty.nn, x = ty.ones { 1 }, m = model, opt = ty.optim.SGD(model) }
    roots.prog = ty.program(function() return ty.data("x", { 1 }) end)
    local count, absent = 0, {}
    for cell in files.read("docs/names.md"):gmatch "([^|\n]*)|\n" do
      for root, path in cell:gmatch "`(%a+)[.:]([%w_.]+)" do
        local value = roots[root]
        for name in path:gmatch "[^.]+" do
          value = value and value[name]
        end
        count = count + 1
        if value == nil then absent[#absent + 1] = root .. "." .. path end
      end
    end
    assert.same({}, absent)
    assert.is_true(count > 150)
  end)
end)
