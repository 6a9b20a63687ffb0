-- Masks of floats in attention, and what hidden keys and values hold.
local places = require "spec.support.everywhere"
local slopes = require "spec.support.slopes"
local ty = require "tycho"
local values = require "spec.support.values"
local ways = require "spec.support.ways"
require "tycho.busted"

local NAN, INF = 0 / 0, math.huge

local function masked(q, k, v, mask) return ty.attention(q, k, v, { mask = mask }) end

-- The result and the three gradients in one vector, rounded so that they can be compared.
local function with_gradients(attend)
  return function(q, k, v, ...)
    local rest = { ... }
    local function loss(x) return attend(x[1], x[2], x[3], table.unpack(rest)):sin():sum() end
    local value, by = ty.value_and_grad(loss) { q, k, v }
    return ty.concat { value:reshape { 1 }, by[1]:flatten(), by[2]:flatten(), by[3]:flatten() }
      + 100
  end
end

for _, place in ipairs(places) do
  describe("attention " .. place.name, function()
    before_each(function() math.randomseed(2) end)

    it("adds a mask of floats to the scores, and gives it a gradient", function()
      local q, k, v = ty.zeros { 2, 2 }, ty.ones { 3, 2 }, ty.tensor { { 1.0 }, { 5 }, { 100 } }
      local mask = ty.tensor { { 0, math.log(3), -INF }, { -INF, -INF, -INF } }
      place.gives({ 4, 0 }, masked, q, k, v, mask)
      place.gives({ 4 }, masked, q[{ { 1, 1 } }], k, v, mask[1])
      place.gives({ 4, 0 }, masked, q:to "f16", k:to "f16", v:to "f16", mask)
      place.gives({ 4, 0 }, masked, q:to "f64", k:to "f64", v:to "f64", mask)
      local function by_mask(m, ...)
        return masked(select(1, ...), select(2, ...), select(3, ...), m)
      end
      place.has_gradient({ -0.75, 0.75, 0, 0, 0, 0 }, by_mask, mask, q, k, v:put({ 3 }, NAN))
    end)

    it("keeps what hidden keys and values hold from the result and the gradients", function()
      for _, queries in ipairs { 1, 37 } do
        local q = values.noise({ 2, queries, 5 }, "f32")
        local k, v = values.noise({ 2, 150, 5 }, "f32"), values.noise({ 2, 150, 3 }, "f32")
        local seen = ty.range(1, 150):mod(7):ne(0)
        local wanted = with_gradients(masked)(q, k, v, seen)
        for _, odd in ipairs { NAN, INF } do
          local column = seen:unsqueeze(2)
          local odd_k, odd_v = ty.where(column, k, odd), ty.where(column, v, odd)
          for _, mask in ipairs { seen, ty.where(seen, 0.0, -INF) } do
            place.gives(wanted, with_gradients(masked), q, odd_k, odd_v, mask)
          end
        end
      end
    end)

    it("keeps padding after a causal sequence from it and from its gradients", function()
      local function attend(q, k, v) return ty.attention(q, k, v, { causal = true })[{ { 1, 4 } }] end
      local x = values.noise({ 6, 3 }, "f32")
      local padded = x:put({ { 5, 6 } }, NAN)
      place.gives(with_gradients(attend)(x, x, x), with_gradients(attend), padded, padded, padded)
    end)

    it("gives a NaN or an infinity to the queries that see it", function()
      local function attend(q, v) return ty.attention(q, q, v, { causal = true }) end
      local v = ty.tensor { { 1, 1 }, { INF, 3 }, { 1, NAN } }
      place.gives({ 1, 1, INF, 2, INF, NAN }, attend, ty.zeros { 3, 1 }, v)
    end)

    it("averages values whose sum would overflow", function()
      for queries = 1, 2 do
        local q, k, v = ty.zeros { queries, 1 }, ty.zeros { 4, 1 }, ty.full({ 4, 1 }, 3e38)
        place.gives(ty.full({ queries }, 3e38), ty.attention, q, k, v)
      end
    end)
  end)
end

describe("a mask of attention", function()
  it("leaves the bits the same whatever is hidden", function()
    local seen = ty.range(1, 200):le(170)
    ways.on_each_isa(function(isa)
      for _, dtype in ipairs { "f32", "f64" } do
        for _, queries in ipairs { 1, 70 } do
          local q, k = values.noise({ queries, 20 }, dtype), values.noise({ 200, 20 }, dtype)
          local odd = ty.where(seen:unsqueeze(2), k, NAN)
          values.expect(masked(q, k, k, seen), masked(q, odd, odd, seen), 0, isa)
        end
      end
    end)
  end)

  it("of floats has gradients of two orders, also with causal", function()
    local function attend(q, k, v, mask)
      return ty.attention(q, k, v, { mask = mask, causal = true })
    end
    local noise = values.noise
    slopes(attend, noise { 2, 3, 2 }, noise { 2, 4, 2 }, noise { 2, 4, 3 }, noise { 3, 4 })
  end)

  it("of floats works in MultiheadAttention", function()
    local layer, x, seen =
      ty.nn.MultiheadAttention(4, 2), ty.randn { 1, 3, 4 }, ty.ones({ 3, 3 }):tril():gt(0)
    values.expect(layer(x, { causal = true }), layer(x, { mask = ty.where(seen, 0.0, -INF) }), 1e-6)
  end)
end)
