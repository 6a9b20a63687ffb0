-- What mpirun starts.  Usage: rank.lua FOLDER TASK...
local ty = require "tycho"
local folder, tasks = arg[1], {}
io.stdout:setvbuf "line"
ty.config { native = false }

local function await_the_last() ty.dist.all_reduce(ty.ones { 2 }) end
local function is_last() return ty.dist.rank == ty.dist.size end

function tasks.check()
  for _, check in ipairs(require "spec.dist.checks") do
    check.run(folder)
    print(("rank %d %s."):format(ty.dist.rank, check.name))
  end
end

function tasks.train()
  local weights = require "spec.dist.training"(ty.dist)
  ty.save(("%s/%d.safetensors"):format(folder, ty.dist.rank), weights)
  await_the_last()
end

-- The last rank comes only after the first has been interrupted.
function tasks.interrupt()
  local flag, x = folder .. "/interrupted", ty.tensor(ty.dist.rank)
  if is_last() then
    os.execute(("until [ -e %q ]; do sleep 0.05; done"):format(flag))
    assert(ty.dist.all_reduce(x):item() == 3)
  else
    local wait, wall, used = 0.6, ty.clock(), os.clock()
    os.execute(("(sleep %s; kill -INT $PPID) &"):format(wait))
    local _, err = pcall(ty.dist.all_reduce, x)
    print(("%s, busy for %.2f"):format(err.kind, (os.clock() - used) / (ty.clock() - wall)))
    assert(io.open(flag, "w")):close()
  end
  assert(ty.dist.all_reduce(x * 2):item() == 6)
end

function tasks.lua_error()
  if is_last() then error "planted" end
  await_the_last()
end

function tasks.tycho_error()
  ty.jit(function(index) return ty.dist.all_reduce(ty.ones({ 1 }):take(1, index)) end)(
    ty.tensor { ty.dist.rank }
  )
end

function tasks.exit()
  if is_last() then os.exit(0) end
  await_the_last()
end

function tasks.early_return()
  if not is_last() then await_the_last() end
end

function tasks.never_join()
  if os.getenv "OMPI_COMM_WORLD_RANK" == "0" then
    os.execute "sleep 0.3"
    await_the_last()
  end
end

for i = 2, #arg do
  tasks[arg[i]]()
end
