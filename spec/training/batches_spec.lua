local expect = require "spec.training.expect"
local ty = require "tycho"

local function pass(batches)
  local seen = {}
  for batch in batches do
    seen[#seen + 1] = batch:totable()
  end
  return seen
end

describe("ty.batches", function()
  local five = ty.range(1, 5)

  it("goes in order, and ends with what is left", function()
    local batches = ty.batches(five, { size = 2 })
    assert.equal(3, #batches)
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, pass(batches))
  end)

  it("drops only a short last batch when asked to", function()
    assert.same({ { 1, 2 }, { 3, 4 } }, pass(ty.batches(five, { size = 2, drop_last = true })))
    assert.equal(1, #ty.batches(five, { size = 5, drop_last = true }))
    assert.equal(0, #ty.batches(five, { size = 6, drop_last = true }))
  end)

  it("copes with a size beyond the data, and with no rows", function()
    assert.same({ { 1, 2, 3, 4, 5 } }, pass(ty.batches(five, { size = math.maxinteger })))
    assert.same({}, pass(ty.batches(ty.zeros { 0, 3 }, { shuffle = true })))
  end)

  it("shuffles all tensors alike, and gives each row once", function()
    local x, rows = ty.range(1, 50), {}
    for batch in
      ty.batches({ x = x, more = { ty.stack({ x, -x }, 2) } }, { size = 8, shuffle = true })
    do
      for i, row in ipairs(batch.x:totable()) do
        assert.same({ row, -row }, batch.more[1][i]:totable())
        rows[#rows + 1] = row
      end
    end
    assert.not_same(x:totable(), rows)
    table.sort(rows)
    assert.same(x:totable(), rows)
  end)

  it("shuffles anew on each pass, and as before after the same seed", function()
    local batches = ty.batches(ty.range(1, 50), { size = 8, shuffle = true })
    ty.seed(3)
    local first = pass(batches)
    assert.not_same(first, pass(batches))
    ty.seed(3)
    assert.same(first, pass(batches))
  end)

  it("starts again in a loop that follows a break", function()
    local batches = ty.batches(five, { size = 2 })
    for batch in batches do
      if batch[1]:item() == 3 then break end
    end
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, pass(batches))
  end)

  it("refuses data that is not rows of one number, and bad options", function()
    local function refuses(text, data, options)
      expect.refusal("InvalidArgument", text, function() ty.batches(data, options) end)
    end
    refuses("'y' must be 5 rows long, as 'x' is", { x = five, y = ty.ones { 4 } })
    refuses("the data must be a tensor with rows", ty.tensor(1))
    refuses("holds no tensor", {})
    refuses("size must be a whole number from 1 up", five, { size = 0 })
    refuses("did you mean 'shuffle'", five, { shufle = true })
  end)
end)

describe("loops over one ty.batches inside each other", function()
  local function epoch(batches, inside)
    local seen = {}
    for batch in batches do
      seen[#seen + 1] = batch:item()
      assert(#seen <= 6, "the epoch does not end")
      inside(#seen)
    end
    table.sort(seen)
    return seen
  end

  it("each have their own position and order", function()
    for _, shuffle in ipairs { false, true } do
      local batches, all = ty.batches(ty.range(1, 6), { shuffle = shuffle }), { 1, 2, 3, 4, 5, 6 }
      local function whole()
        assert.same(all, epoch(batches, function() end))
      end
      assert.same(all, epoch(batches, whole))
      assert.same(all, epoch(batches, function() return batches(nil, nil) end))
    end
  end)

  it("leave the outer position for a checkpoint", function()
    local batches = ty.batches(ty.range(1, 6))
    epoch(batches, function(done)
      for batch in batches do
        if batch:item() == done + 2 then break end
      end
      assert.equal(done, batches:state_dict().done:item())
    end)
    assert.equal(0, batches:state_dict().done:item())
  end)

  it("may be in two coroutines", function()
    local batches = ty.batches(ty.range(1, 6))
    local other = coroutine.wrap(function()
      for batch in batches do
        coroutine.yield(batch:item())
      end
    end)
    epoch(batches, function(done) assert.equal(done, other()) end)
  end)
end)
