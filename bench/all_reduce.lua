-- The cost of an all-reduce by size, as the tables of docs/distributed.md. It starts two ranks on
-- this machine, once for each transport.  Usage: build/tycho bench/all_reduce.lua
local ty = require "tycho"

local SIZES = { 4, 4 << 10, 64 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20 }
local MPIRUN =
  "mpirun --allow-run-as-root --oversubscribe -n 2 --mca oob_tcp_if_include lo --mca pml ob1"
local SHARED_MEMORY, TCP = "--mca btl vader,self", "--mca btl tcp,self --mca btl_tcp_if_include lo"

-- What the estimate assumes: seconds from one machine to another, and bytes in a second.
local LATENCY, LINKS = 30e-6, { 10e9 / 8, 100e9 / 8 }
local MOST_SENT_WHOLE = 32 << 10 -- as in kernels/dist/exchange.c

-- The median of nine rounds of about 50 ms. The ranks must agree on the number of calls.
local function measure(bytes)
  local dist, x = ty.dist, ty.rand { bytes // 4 }
  local function seconds(repeats)
    dist.all_reduce(0)
    local start = ty.clock()
    for _ = 1, repeats do
      dist.all_reduce(x)
    end
    return dist.all_reduce(ty.tensor((ty.clock() - start) / repeats, "f64"), { op = "max" }):item()
  end
  seconds(3)
  local repeats, rounds = math.ceil(0.05 / seconds(3)), {}
  for i = 1, 9 do
    rounds[i] = seconds(repeats)
  end
  table.sort(rounds)
  return rounds[5]
end

if arg[1] == "--rank" then
  for _, bytes in ipairs(SIZES) do
    local seconds = measure(bytes)
    if ty.dist.rank == 1 then print(bytes, seconds) end
  end
  return
end

local function quote(word) return "'" .. word:gsub("'", "'\\''") .. "'" end

local function launch(transport)
  local pipe = assert(
    io.popen(("%s %s %s %s --rank"):format(MPIRUN, transport, quote(arg[-1]), quote(arg[0])))
  )
  local times = {}
  for bytes, seconds in pipe:read("a"):gmatch "(%d+)\t(%S+)" do
    times[tonumber(bytes)] = tonumber(seconds)
  end
  assert(pipe:close(), "mpirun has failed")
  return times
end

local function show_bytes(bytes)
  if bytes >= 1 << 20 then return ("%d MiB"):format(bytes >> 20) end
  return bytes >= 1 << 10 and ("%d KiB"):format(bytes >> 10) or bytes .. " B"
end

local function show_time(seconds)
  local number, unit = seconds * 1e3, "ms"
  if number < 1 then
    number, unit = seconds * 1e6, "µs"
  end
  return (number < 10 and "%.1f %s" or "%.0f %s"):format(number, unit)
end

local function row(...) print("| " .. table.concat({ ... }, " | ") .. " |") end

local shared, tcp = launch(SHARED_MEMORY), launch(TCP)
row("size", "shared memory", "TCP on loopback")
row("---", "---:", "---:")
for _, bytes in ipairs(SIZES) do
  row(show_bytes(bytes), show_time(shared[bytes]), show_time(tcp[bytes]))
end

-- Between two ranks the smallest takes two rounds, and each rank sends as much as it has.
local largest = SIZES[#SIZES]
local message, rate = tcp[SIZES[1]] / 2, largest / tcp[largest]

local function estimate(bytes, machines, link)
  local others = machines - 1
  local is_whole = bytes * others <= MOST_SENT_WHOLE
  local rounds, sent =
    is_whole and 2 or 3, is_whole and bytes * others or 2 * bytes * others / machines
  return show_time(rounds * (LATENCY + others * message) + sent / math.min(link, rate))
end

print(("\nEstimated, with m = %s and R = %.1f GB/s:\n"):format(show_time(message), rate / 1e9))
row(
  "size",
  "8 machines, 10 Gbit/s",
  "64 machines, 10 Gbit/s",
  "8 machines, 100 Gbit/s",
  "64 machines, 100 Gbit/s"
)
row("---", "---:", "---:", "---:", "---:")
for _, bytes in ipairs(SIZES) do
  local cells = {}
  for _, link in ipairs(LINKS) do
    cells[#cells + 1] = estimate(bytes, 8, link)
    cells[#cells + 1] = estimate(bytes, 64, link)
  end
  row(show_bytes(bytes), table.unpack(cells))
end
