-- The locals of functions that are running. A frame is known by its height above the bottom of its
-- stack, which stays the same whatever is called on top of it.
local stack = {}

---The level of the outermost frame, as the caller would give it to `debug`.
---@param thread thread
---@return integer
function stack.depth(thread)
  local low, high = 0, 16
  while debug.getinfo(thread, high, "") do
    low, high = high, high * 2
  end
  while high - low > 1 do
    local middle = (low + high) // 2
    if debug.getinfo(thread, middle, "") then
      low = middle
    else
      high = middle
    end
  end
  return thread == coroutine.running() and low - 1 or low
end

---@class tycho.Frame
---@field thread thread
---@field height integer
---@field info debuginfo

---Nil below the bottom.
---@param thread thread
---@param height integer
---@return tycho.Frame?
function stack.frame(thread, height)
  local info = height >= 0 and debug.getinfo(thread, stack.depth(thread) - height, "Slf")
  return info and { thread = thread, height = height, info = info } or nil
end

---@param frame tycho.Frame
---@param index integer
---@return string? name, any value
function stack.get(frame, index)
  local name, value = debug.getlocal(frame.thread, stack.depth(frame.thread) - frame.height, index)
  return name, value
end

---@param frame tycho.Frame
---@param index integer
---@param value any
function stack.set(frame, index, value)
  debug.setlocal(frame.thread, stack.depth(frame.thread) - frame.height, index, value)
end

---The names of the locals that are active, by index.
---@param frame tycho.Frame
---@return string[]
function stack.locals(frame)
  local names = {}
  repeat
    local name = stack.get(frame, #names + 1)
    names[#names + 1] = name
  until not name
  return names
end

return stack
