local files = require "spec.support.files"
local ty = require "tycho"
require "tycho.busted"

local checks = require "spec.dist.checks"

local OPTIONS = "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo"
  .. " --mca odls_base_sigkill_timeout 0"
local SHARED_MEMORY = "--mca pml ob1 --mca btl vader,self"
local TCP = "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo"
local TIMED_OUT = { [124] = true, [137] = true }

local LEAKS = "LSAN_OPTIONS=suppressions=spec/dist/mpi.supp:print_suppressions=0"

---@return string output, integer status
local function mpirun(ranks, transport, interpreter, folder, tasks)
  local command = "%s timeout -k 5 120 mpirun %s %s -n %d %s spec/dist/rank.lua %s %s"
  local output, status = files.run(
    command:format(LEAKS, OPTIONS, transport, ranks, interpreter, files.quote(folder.path), tasks)
  )
  assert.is_nil(TIMED_OUT[status], output)
  return output, status
end

---Runs code in a process that has these variables, without mpirun.
local function run_with(variables, code)
  return files.run(("%s %s -l ty=tycho -e %s"):format(variables, files.tycho, files.quote(code)))
end

local AS_RANK = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 "

local function line_of(text)
  local before = assert(files.read("spec/dist/rank.lua"):match("^(.-)" .. text))
  return "spec/dist/rank.lua:" .. select(2, before:gsub("\n", "")) + 1
end

local function assert_has(output, text) assert.is_truthy(output:find(text, 1, true), output) end

describe("without mpirun, ty.dist", function()
  it("is rank 1 of 1, and loads no MPI", function()
    local code = "print(ty.dist.rank, ty.dist.size, ty.dist.all_reduce(2):item(), "
      .. 'io.open("/proc/self/maps"):read("a"):find "libmpi")'
    assert.same({ "1\t1\t2\tnil\n", 0 }, { run_with("", code) })
  end)

  for _, check in ipairs(checks) do
    if not check.least then
      it(check.name, function()
        local folder <close> = files.folder()
        check.run(folder.path)
      end)
    end
  end

  it("runs samples/distributed.lua", function()
    local output = files.run(files.tycho .. " samples/distributed.lua")
    assert.matches("^1 rank.*\ntest accuracy 9%d%.%d%%\n$", output)
  end)

  it("trains as if it were not there", function()
    local train = require "spec.dist.training"
    assert.all_close(train(), train(ty.dist), { rtol = 0, atol = 0 })
  end)

  it("refuses to be one of several that another launcher has started", function()
    for variables, text in pairs {
      ["PMI_SIZE=4"] = "is one of 4",
      ["WORLD_SIZE=4 RANK=0"] = "is one of 4 processes of torchrun (WORLD_SIZE=4)",
      ["SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0"] = "is one of 4 processes of Slurm",
      ["SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_PROCID=0"] = "is one of 4 processes of Slurm",
      ["SLURM_NTASKS=4 SLURM_PROCID=2"] = "is one of several processes of Slurm",
      ["SLURM_STEP_NUM_TASKS=1 WORLD_SIZE=2"] = "is one of 2 processes of torchrun",
      ["FLUX_JOB_SIZE=3 FLUX_TASK_RANK=0"] = "is one of 3 processes of Flux",
      ["PBS_VNODENUM=1"] = "is one of several processes of PBS",
      ["PMIX_RANK=0"] = "may be one of several",
    } do
      assert_has(run_with(variables, "return ty.dist"), "Unimplemented: ty.dist: this " .. text)
    end
  end)

  it("runs as a single task, and as the script of a batch job", function()
    for _, variables in ipairs {
      "SLURM_NTASKS=4 SLURM_PROCID=0",
      "SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=4294967290",
      "SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=0",
      "WORLD_SIZE=1 RANK=0",
      "RANK=8",
      "PMI_SIZE=1 PMI_RANK=0",
      "PBS_VNODENUM=0 PBS_TASKNUM=1 PBS_NP=8",
    } do
      assert.same({ "1\n", 0 }, { run_with(variables, "print(ty.dist.size)") })
    end
  end)
end)

describe("a rank", function()
  it("takes its share of the machine's threads, unless it is told otherwise", function()
    local function threads(variables)
      return tonumber((run_with("env -u TYCHO_THREADS " .. variables, "print(ty.info().threads)")))
    end
    local of_two = AS_RANK .. "OMPI_COMM_WORLD_LOCAL_SIZE=2"
    assert.equal(math.max(1, threads "" // 2), threads(of_two))
    assert.equal(3, threads(of_two .. " TYCHO_THREADS=3"))
  end)

  it("names itself when it fails before it has used ty.dist", function()
    local output, status = run_with(AS_RANK, "\nos.exit(3)")
    assert_has(output, "rank 2 of 2 has failed, with status 3, by os.exit at (command line):2\n")
    assert.equal(3, status)
  end)
end)

-- The time limit is read only by a build that has MPI, and before that is loaded.
local refusal = run_with(AS_RANK .. "TYCHO_JOIN_TIMEOUT=x", "return ty.dist")
local has_mpi = refusal:find "TYCHO_JOIN_TIMEOUT must be a whole number"
if not has_mpi then
  it(
    "under mpirun, a build without MPI names what it lacks",
    function()
      assert.matches("Unimplemented: ty.dist: .*built without MPI.*libopenmpi%-dev", refusal)
    end
  )
end
if not has_mpi or select(2, files.run "command -v mpirun") ~= 0 then
  return pending "jobs of several ranks, which need Open MPI"
end

-- Each job takes a few tenths of a second to start, so one serves several specs.
local function describe_job(title, ranks, transport, interpreter, tasks, specs)
  describe(title .. " #threads", function()
    local job = {}
    lazy_setup(function()
      job.folder = files.folder()
      job.output, job.status = mpirun(ranks, transport, interpreter, job.folder, tasks)
    end)
    lazy_teardown(function() local _ <close> = job.folder end)

    for _, check in ipairs(tasks:find "check" and checks or {}) do
      it(check.name, function()
        for rank = 1, ranks do
          assert_has(job.output, ("rank %d %s.\n"):format(rank, check.name))
        end
      end)
    end
    if tasks:find "train" then
      it("end with the weights of one process on the doubled batch", function()
        local first, second =
          job.folder.path .. "/1.safetensors", job.folder.path .. "/2.safetensors"
        assert.all_close(
          require "spec.dist.training"(),
          ty.load(first),
          { atol = 1e-5 },
          job.output
        )
        assert.equal(files.read(first), files.read(second))
      end)
    end
    specs(job)
  end)
end

local function it_fails(job, name, ...)
  local texts = { ... }
  it("end with a failure that " .. name, function()
    assert.is_not.equal(0, job.status, job.output)
    for _, text in ipairs(texts) do
      assert_has(job.output, text)
    end
  end)
end

local WAITING = line_of "local function await_the_last" .. ": PreconditionNotMet: all_reduce: "

describe_job(
  "two ranks on shared memory",
  2,
  SHARED_MEMORY,
  files.tycho,
  "check train interrupt",
  function(job)
    it("wait without spinning, can be interrupted, and go on in step", function()
      assert.is_true(
        tonumber(job.output:match "Interrupted, busy for (%S+)" or 1) < 0.5,
        job.output
      )
      assert.equal(0, job.status, job.output)
    end)
  end
)

describe_job(
  "two ranks of stock Lua on TCP",
  2,
  TCP,
  "lua5.4",
  "train lua_error",
  function(job)
    it_fails(
      job,
      "names the rank and the line of a Lua error",
      line_of 'error "planted"' .. ": planted",
      "rank 2 of 2 has failed"
    )
  end
)

describe_job(
  "three ranks on TCP",
  3,
  TCP,
  files.tycho,
  "check early_return",
  function(job)
    it_fails(job, "names the rank that returned early", WAITING .. "rank 3 has ended its script")
  end
)

describe_job(
  "ranks of which one has a fault in a program",
  2,
  SHARED_MEMORY,
  files.tycho,
  "tycho_error",
  function(job)
    it_fails(
      job,
      "names it and the line",
      line_of ":take%(1, index" .. ": OutOfRange",
      "\n  rank      2 of 2\n"
    )
  end
)

describe_job(
  "ranks of which one calls os.exit(0)",
  2,
  SHARED_MEMORY,
  "lua5.4",
  "exit",
  function(job)
    it_fails(
      job,
      "names it and the line",
      WAITING .. "rank 2 called os.exit at " .. line_of "os%.exit%(0%)"
    )
  end
)

describe_job(
  "ranks of which one never uses ty.dist",
  2,
  "-x TYCHO_JOIN_TIMEOUT=1 " .. SHARED_MEMORY,
  files.tycho,
  "never_join",
  function(job) it_fails(job, "says so", "some rank has not come to its first use of ty.dist") end
)
