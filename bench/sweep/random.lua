-- Random numbers: Tycho's side.
local cases = require "sweep.cases"
local ty = require "tycho"

local bind, with = cases.bind, cases.with

return {
  rand = bind(ty.rand, { 1 << 20 }),
  randn = bind(ty.randn, { 1 << 20 }),
  randint = bind(ty.randint, 1, 1000, { 1 << 20 }),
  randperm = bind(ty.randperm, 1 << 20),
  dropout = with(ty.dropout, 0.1),
  multinomial_1 = with(ty.multinomial, 1),
  multinomial_1000 = with(ty.multinomial, 1000),
  multinomial_replaced = with(ty.multinomial, 100000, { replacement = true }),
}
