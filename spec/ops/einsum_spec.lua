-- einsum, against the sum that it stands for in plain Lua.
local outcome = require "spec.support.outcome"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local gives, refuses = outcome.gives, outcome.refuses

local SIZES = { b = 2, i = 3, j = 4, k = 2, l = 3, z = 0 }

local function shape_of(letters)
  local shape = {}
  for letter in letters:gmatch "." do
    shape[#shape + 1] = SIZES[letter]
  end
  return shape
end

local function place(letters, at)
  local number = 0
  for letter in letters:gmatch "." do
    number = number * SIZES[letter] + at[letter]
  end
  return number + 1
end

-- The result of a spec with an arrow and no dots, and the operands that it is for.
local function by_loops(spec)
  local inputs, output = spec:match "(.*)%->(.*)"
  local terms, operands, elements, totals, at = {}, {}, {}, {}, {}
  for letters in inputs:gmatch "[^,]+" do
    terms[#terms + 1] = letters
    operands[#terms] = values.noise(shape_of(letters))
    elements[#terms] = values.flat(operands[#terms])
  end
  local function visit(letters)
    local letter = letters:match "%a"
    for index = 0, letter and SIZES[letter] - 1 or -1 do
      at[letter] = index
      visit((letters:gsub(letter, "")))
    end
    if letter then return end
    local product = 1
    for i, term in ipairs(terms) do
      product = product * elements[i][place(term, at)]
    end
    totals[place(output, at)] = (totals[place(output, at)] or 0) + product
  end
  visit(inputs)
  return values.generate(shape_of(output), "f64", function(i) return totals[i] or 0 end), operands
end

local function einsum(spec)
  return function(...) return ty.einsum(spec, ...) end
end

describe("einsum", function()
  local SPECS = "ij->ji ij-> ii->i ii-> ijii->ji i,i-> i,j->ji ij,ij->ij bij,bjk->kbi ij,kl->il "
    .. "ij,jk,kl->li i,i,i->i iij,jk->ki iz,zj->ij"
  for spec in SPECS:gmatch "%S+" do
    it("computes and differentiates " .. spec, function()
      local wanted, operands = by_loops(spec)
      gives(wanted, einsum(spec), table.unpack(operands))
      slopes(einsum(spec), table.unpack(operands))
    end)
  end

  it("implies the letters that occur once, in order, after the dots", function()
    for short, long in pairs {
      ["kj, ji"] = "kj,ji->ik",
      ["...ij,j"] = "bkij,j->bki",
      ["i...,...->...i"] = "ibk,k->bki",
    } do
      local wanted, operands = by_loops(long)
      gives(wanted, einsum(short), table.unpack(operands))
    end
  end)

  it("broadcasts a size of 1, and takes integers and scalars", function()
    local a, b = ty.tensor { { 1 }, { 2 } }, ty.tensor { { 3, 4 } }
    assert.same({ 7, 14 }, ty.einsum("ij,ij->i", a, b):totable())
    gives({ { 6, 8 } }, einsum ",ij", ty.tensor(2), b)
  end)

  it("says what is wrong with a spec", function()
    local x = ty.ones { 2, 3 }
    refuses("names 2 operands, but there are 1", einsum "ij,jk", x)
    refuses("'ijk' does not name the axes of operand 1, f32[2, 3]", einsum "ijk", x)
    refuses("'j' has size 3, but 2 in operand 2", einsum "ij,jk", x, x)
    refuses("'i' has size 1, but 3 in operand 1", einsum "ii", ty.ones { 1, 3 })
    refuses("no operand has the result's 'k'", einsum "ij->k", x)
    refuses("the result has 'i' twice", einsum "ij->ii", x)
    refuses("must be letters", einsum "i1", x)
    refuses("must be letters", einsum "i..", x)
    assert.fails_with({ kind = "InvalidArgument" }, ways.dynamic, einsum "ij,ij", x, x:transpose())
  end)
end)

describe("the order of einsum's products", function()
  it("avoids a large intermediate result", function()
    local column, row = ty.ones { 2000, 2 }, ty.ones { 2, 2000 }
    local before = ty.memory().allocated
    local y = ty.einsum("ij,jk,k->i", column, row, ty.ones { 2000 })
    assert.is_true(ty.memory().allocated - before < 1 << 20)
    assert.is_true(y:eq(4000):all():item())
  end)

  it("takes more operands than it compares at once", function()
    local step, operands = ty.tensor { { 1, 1 }, { 1, 0 } }, {}
    for i = 1, 11 do
      operands[i] = step
    end
    local y = ty.einsum("kl,ab,ij,cd,gh,ef,bc,jk,de,hi,fg->al", table.unpack(operands))
    assert.same({ { 144, 89 }, { 89, 55 } }, y:totable())
  end)
end)
