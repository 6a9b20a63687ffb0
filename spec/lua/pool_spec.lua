-- What the thread pool asks of the system, as /proc shows it.
local files = require "spec.support.files"
local process = require "spec.support.process"

local first_cpu = files.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
local on_one_cpu = ("env -u TYCHO_THREADS taskset -c %s lua5.4"):format(first_cpu)

-- Defines `work()`, and `workers(field)`, which gives a line of each other thread's status.
local PRELUDE = [[
  ty.config { native = false }
  local pid = io.open("/proc/self/stat"):read "n"
  local function work() return ty.ones({ 1 << 20 }):exp() end
  local function workers(field)
    local found = {}
    local tasks <close> = io.popen(("ls /proc/%d/task"):format(pid))
    for task in tasks:lines() do
      local status <close> = io.open(("/proc/self/task/%s/status"):format(task))
      if tonumber(task) ~= pid then
        found[#found + 1] = status:read("a"):match("\n" .. field .. ":%s*(%S+)")
      end
    end
    return table.concat(found, " ")
  end
]]

describe("the thread pool", function()
  it("starts no worker when the affinity mask has one processor", function()
    local code = PRELUDE .. "work() io.write(ty.info().threads, ':', workers 'State')"
    assert.equal("1:", process.lua(code, on_one_cpu))
  end)

  it("has a thread for each processor that the mask and the quota allow", function()
    local cgroup_cpus = files.quote((files.tycho_path:gsub("[^/]*$", "cgroup_cpus", 1)))
    local quota = tonumber(process.run(cgroup_cpus .. " ''"))
    local cpus = tonumber(process.run "env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc")
    local threads = process.lua("io.write(ty.info().threads)", "env -u TYCHO_THREADS lua5.4")
    assert.equal(math.min(cpus, quota), tonumber(threads))
  end)

  it("keeps the workers that it is told to start within the mask", function()
    local code = "ty.config { threads = 3 } work() io.write(workers 'Cpus_allowed_list')"
    assert.equal(first_cpu .. " " .. first_cpu, process.lua(PRELUDE .. code, on_one_cpu))
  end)

  it("sleeps, and is not woken, until there is work", function()
    local code = [[
      ty.config { threads = 4 }
      local function switches()
        return workers "voluntary_ctxt_switches" .. " " .. workers "nonvoluntary_ctxt_switches"
      end
      -- A worker that spins is never in state S, and one that polls is switched.
      local function comes_to_rest()
        for _ = 1, 100 do
          local before = switches()
          os.execute "sleep 0.1"
          if workers "State" == "S S S" and switches() == before then return before end
        end
        error("the workers do not rest: " .. workers "State")
      end
      work()
      local first = comes_to_rest()
      work()
      assert(comes_to_rest() ~= first, "work woke no worker")
    ]]
    process.lua(PRELUDE .. code)
  end)
end)
