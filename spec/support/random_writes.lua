-- Random sequences of writes to a matrix that is large enough to be written in place, with older
-- values and views still in use. Each step also says what it does to plain Lua tables.
local ty = require "tycho"

local writes = { ROWS = 80, COLUMNS = 64 }
local R, C = writes.ROWS, writes.COLUMNS

local function copy(matrix)
  local rows = {}
  for r, row in ipairs(matrix) do
    rows[r] = table.move(row, 1, #row, 1, {})
  end
  return rows
end

local function fill(m, top, bottom, left, right, number, step)
  for r = top, bottom do
    for c = left, right, step or 1 do
      m[r][c] = number
    end
  end
end

-- Each kind gives a function of tensors and one that changes a table. `i` is a row that is known
-- only at run time.
local KINDS = {
  function(r, _, n)
    return function(x) return x:put(r, n) end, function(m) fill(m, r, r, 1, C, n) end
  end,
  function(_, _, n)
    return function(x, i) return x:put(i, n) end, function(m, i) fill(m, i, i, 1, C, n) end
  end,
  function(r, c, n)
    return function(x) return x:put({ { r, r + 2 }, { c, c + 3 } }, n) end, function(m)
      fill(m, r, r + 2, c, c + 3, n)
    end
  end,
  function(_, c, n)
    return function(x, i) return x:put({ i, { c, C, step = 3 } }, n) end, function(m, i)
      fill(m, i, i, c, C, n, 3)
    end
  end,
  function(r, c, n)
    return function(x) return x:put({ ty.tensor { r, r + 1 }, ty.tensor { c, c + 1 } }, n) end, function(
      m
    )
      m[r][c], m[r + 1][c + 1] = n, n
    end
  end,
  function(r)
    return function(x, i) return x:put(i, x[r]) end, function(m, i) m[i] = copy({ m[r] })[1] end
  end,
  function(r)
    return function(x, i)
      local first, second = x[r], x[{ { i, i }, {} }]
      return x:put({ { r, r }, {} }, second):put(i, first)
    end, function(m, i)
      m[r], m[i] = m[i], m[r]
    end
  end,
  function(_, c, n)
    return function(x)
      local columns, ones = ty.tensor({ c, c }):to(x.place), x[{ {}, { 1, 2 } }]:ones_like()
      return x:index_add(2, columns, ones * n)
    end, function(m)
      for r = 1, R do
        m[r][c] = m[r][c] + 2 * n
      end
    end
  end,
  function(r, _, n)
    return function(x) return x:scatter(1, ty.tensor({ { r, r + 1 } }):to(x.place), n) end, function(
      m
    )
      m[r][1], m[r + 1][2] = n, n
    end
  end,
  function(r, _, n)
    return function(x)
      local function turn(k, y) return k + 1, y:put(k, n) end
      return (select(2, ty.while_loop(function(k) return k:le(r + 2) end, turn, r, x)))
    end, function(m) fill(m, r, r + 2, 1, C, n) end
  end,
  function(r, _, n)
    return function(x, i)
      return ty.cond(i:gt(R // 2), function() return x:put(r, n) end, function() return x end)
    end, function(m, i)
      if i > R // 2 then fill(m, r, r, 1, C, n) end
    end
  end,
}

---A plan works on a matrix and a variable, and gives its last value and some of the earlier ones.
---@param seed integer
---@return { run: function, model: function }
function writes.generate(seed)
  math.randomseed(seed)
  local steps = {}
  for k = 1, math.random(6) do
    local kind = KINDS[math.random(#KINDS)]
    local write, change = kind(math.random(R - 2), math.random(C - 3), math.random(99) + 0.0)
    local keeps = math.random(4) == 1 and ({ "whole", "row" })[math.random(2)]
    steps[k] = { write = write, change = change, keeps = keeps, on_variable = math.random(2) == 1 }
  end
  local plan = {}
  function plan.run(variable, x, i)
    local kept = {}
    for _, step in ipairs(steps) do
      local old = step.on_variable and variable or x
      if step.keeps then kept[#kept + 1] = step.keeps == "row" and old[3] or old[{ {}, {} }] end
      local new = step.write(old, i)
      if step.on_variable then
        variable:assign(new)
      else
        x = new
      end
    end
    return x, table.unpack(kept)
  end
  function plan.model(variable, x, i)
    local kept = {}
    variable, x = copy(variable), copy(x)
    for _, step in ipairs(steps) do
      local m = step.on_variable and variable or x
      if step.keeps then kept[#kept + 1] = step.keeps == "row" and copy(m)[3] or copy(m) end
      step.change(m, i)
    end
    return variable, { x, table.unpack(kept) }
  end
  return plan
end

return writes
