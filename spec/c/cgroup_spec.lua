-- The reading of a cgroup's quota, from made-up files, through cgroup_cpus.c.
local files = require "spec.support.files"
local process = require "spec.support.process"

local cgroup_cpus = files.quote((files.tycho_path:gsub("[^/]*$", "cgroup_cpus", 1)))
local UNLIMITED = 256

local function mount(top, point, kind, options)
  return ("37 36 0:33 %s %s rw,relatime shared:9 - %s none %s\n"):format(top, point, kind, options)
end

local DISK = mount("/", "/", "ext4", "rw")
local V2 = DISK .. mount("/", "/cg", "cgroup2", "rw,nsdelegate")

---@param groups? string the text of /proc/self/cgroup
---@param mounts? string the text of /proc/self/mountinfo
---@param tree table<string, string> other files, by their paths
local function cpus(groups, mounts, tree)
  local folder <close> = files.folder()
  tree["proc/self/cgroup"], tree["proc/self/mountinfo"] = groups, mounts
  for path, text in pairs(tree) do
    folder:run("mkdir -p " .. files.quote(path:match ".*/" or "."))
    folder:write(path, text)
  end
  return tonumber(process.run(cgroup_cpus .. " " .. files.quote(folder.path)))
end

describe("a cgroup's quota", function()
  it("is rounded up to whole processors", function()
    for text, wanted in pairs {
      ["200000 100000\n"] = 2,
      ["200001 100000\n"] = 3,
      ["1000 100000\n"] = 1,
      ["150000 50000\n"] = 3,
      ["max 100000\n"] = UNLIMITED,
      ["9223372036854775807 1000\n"] = UNLIMITED,
    } do
      assert.equal(wanted, cpus("0::/\n", V2, { ["cg/cpu.max"] = text }), text)
    end
  end)

  it("is the least of the group and those above it, and no other's", function()
    for least, path in ipairs { "cg/cpu.max", "cg/a/cpu.max", "cg/a/b/c:d/cpu.max" } do
      local tree = {
        ["cpu.max"] = "1 100",
        ["cg/cpu.max"] = "800 100",
        ["cg/a/cpu.max"] = "max 100",
        ["cg/a/other/cpu.max"] = "1 100",
        ["cg/a/b/c:d/cpu.max"] = "700 100",
        ["cg/a/b/c:d/e/cpu.max"] = "1 100",
      }
      tree[path] = (least + 1) .. "00 100"
      assert.equal(least + 1, cpus("0::/a/b/c:d\n", V2, tree), path)
    end
  end)

  it("comes from version 1 where that has the controller", function()
    local mounts = V2
      .. mount("/", "/set", "cgroup", "rw,cpuset")
      .. mount("/", "/cpu,cpuacct", "cgroup", "rw,cpuacct,cpu")
    for _, groups in ipairs {
      "5:cpuset:/x\n4:cpu,cpuacct:/a/b\n1:name=systemd:/x\n0::/\n",
      "0::/\n4:cpuacct,cpu:/a/b",
    } do
      local tree = {
        ["cg/cpu.max"] = "100 100\n",
        ["cpu,cpuacct/a/cpu.cfs_quota_us"] = "250000\n",
        ["cpu,cpuacct/a/cpu.cfs_period_us"] = "50000\n",
        ["cpu,cpuacct/a/b/cpu.cfs_quota_us"] = "-1\n",
        ["cpu,cpuacct/a/b/cpu.cfs_period_us"] = "100000\n",
      }
      assert.equal(5, cpus(groups, mounts, tree), groups)
    end
  end)

  it(
    "comes from version 2 where version 1 has only other controllers",
    function()
      assert.equal(3, cpus("3:cpuset:/x\n2:cpuacct:/x\n0::/a\n", V2, { ["cg/a/cpu.max"] = "3 1" }))
    end
  )

  it("is found in a container that has only its own part of the groups", function()
    local mounts = mount("/box/a", "/other", "cgroup2", "rw")
      .. mount("/box/a\\134b", "/my\\040groups", "cgroup2", "rw")
    local tree = { ["my groups/cpu.max"] = "6 1", ["my groups/job/cpu.max"] = "4 1" }
    assert.equal(4, cpus("0::/box/a\\b/job\n", mounts, tree))
    assert.equal(6, cpus("0::/box/a\\b\n", mounts, tree))
  end)

  it("is not that of a namespace that the process has left", function()
    for _, groups in ipairs { "0::/..\n", "0::/../a\n" } do
      assert.equal(UNLIMITED, cpus(groups, V2, { ["cg/cpu.max"] = "1 1" }))
    end
  end)

  it("is no limit when the files are missing or make no sense", function()
    for _, text in ipairs { "", "100", "100 0", "-5 100", "words" } do
      assert.equal(UNLIMITED, cpus("0::/\n", V2, { ["cg/cpu.max"] = text }), text)
    end
    for _, case in ipairs {
      { nil, V2 },
      { "0::/\n", nil },
      { "0::/\n", DISK },
      { "\n0\n0:\n", V2 },
      { "0::/" .. ("a"):rep(9000), V2 },
      { "0::/\n", "\n - \n1 2 - cgroup2\n" },
      { "1:cpu:/\n", "1 2 3 / /cg\\ - cgroup" },
    } do
      assert.equal(UNLIMITED, cpus(case[1], case[2], { ["cg/cpu.max"] = "1 1" }))
    end
  end)
end)
