-- The CUDA driver, in child processes that find spec/c/mock_cuda.c under the names of NVIDIA's
-- libraries, and against the real toolkit where there is one.
local files = require "spec.support.files"
local process = require "spec.support.process"

local quote = files.quote
local build = process.run("realpath " .. quote(files.tycho_path)):match "(.*)/"
local toolkit = os.getenv "CUDA_HOME" or "/usr/local/cuda"

local function exists(path) return os.execute("test -e " .. quote(path)) end
local function where(is_there) return is_there and it or pending end
local function program(name) return quote(build .. "/" .. name) end

describe("the CUDA driver", function()
  local mock

  local function link_mock(folder, ...)
    for _, name in ipairs { ... } do
      process.run(("ln -s %s %s/%s"):format(program "libmock_cuda.so", quote(folder), name))
    end
  end

  lazy_setup(function()
    mock = files.folder()
    link_mock(mock.path, "libcuda.so.1", "libnvrtc.so.13", "libcublas.so.13")
  end)
  lazy_teardown(function() local _ <close> = mock end)

  ---Runs a command on the mock, which must see no rule broken.
  ---@return string output, table<string, integer> calls how often each line is in the mock's log
  local function on_mock(command, settings)
    local path = quote(mock.path)
    local log = mock:write("log", "")
    local output = files.run(
      ("LD_LIBRARY_PATH=%s MOCK_CUDA_FOLDER=%s XDG_CACHE_HOME=%s "):format(path, path, path)
        .. ("%s %s"):format(settings or "", command)
    )
    local calls = setmetatable({}, { __index = function() return 0 end })
    for line in io.lines(log) do
      calls[line] = calls[line] + 1
    end
    assert.is_nil(files.read(log):match "misuse: .*", output)
    return output, calls
  end

  local function check(case, settings) return on_mock(program "cuda_check" .. " " .. case, settings) end

  it("takes the largest device, and compiles a cubin for it without contraction", function()
    local output, calls = check "facts"
    assert.equal("Large mock, NVRTC 13.0 for sm_80\n", output)
    assert.equal(1, calls["--gpu-architecture=sm_80"])
    assert.equal(1, calls["--fmad=false"])
    assert.equal(0, calls.cublasCreate_v2)
    assert.equal(1, calls.cuDevicePrimaryCtxRelease_v2)
  end)

  it("compiles PTX for a device that NVRTC does not know", function()
    local output, calls = check("facts", "MOCK_CUDA_DEVICE=89")
    assert.equal("Large mock, NVRTC 13.0 for compute_80\n", output)
    assert.equal(1, calls["--gpu-architecture=compute_80"])
  end)

  it("takes a toolkit that is old enough for the driver, from CUDA_HOME", function()
    local home <close> = files.folder()
    home:run "mkdir lib64"
    link_mock(home.path .. "/lib64", "libnvrtc.so.11.2", "libcublas.so.11")
    local settings = "MOCK_CUDA_VERSION=11080 CUDA_HOME=" .. quote(home.path)
    assert.matches("^22 58\n", (check("products", settings)))
    assert.matches(
      "^Unimplemented: cannot load NVRTC.*\nhint: install the CUDA toolkit",
      (check("facts", "MOCK_CUDA_VERSION=10020"))
    )
  end)

  it("says so when there is no device", function()
    local output = check("facts", "MOCK_CUDA_DEVICE=0")
    assert.matches("^Unimplemented: .*CUDA_ERROR_NO_DEVICE.*\nhint: .*nvidia%-smi", output)
  end)

  it("gives a failure the name that CUDA has for it", function()
    local output = check("steps", "MOCK_CUDA_REFUSE=cuLaunchKernel")
    assert.matches("^External: CUDA cannot launch a kernel: CUDA_ERROR_UNKNOWN", output)
  end)

  it(
    "multiplies matrices that lie by rows, by columns, with gaps and in batches",
    function() assert.equal("22 58\n17 22 27 22 29 36\n14 38\n5 11 17 23\n", (check "products")) end
  )

  local STEPS = ("8 11 16 23\n"):rep(3) .. "18 21 26 33\n15 11 11 15\n" .. ("27 32 39 48\n"):rep(4)

  it("patches only the nodes that change, and builds again after a patch is refused", function()
    local output, calls = check "steps"
    assert.equal(STEPS, output)
    assert.equal(7, calls.cuGraphLaunch) -- all but the first step and the one that was refused
    assert.equal(3, calls.cuGraphInstantiateWithFlags)
    assert.equal(1, calls.cuGraphExecKernelNodeSetParams)
    assert.equal(2, calls.cuGraphExecChildGraphNodeSetParams)
  end)

  it("launches kernels one by one when any part of a graph fails", function()
    for _, name in ipairs {
      "cuGraphCreate",
      "cuStreamBeginCapture_v2",
      "cuStreamEndCapture",
      "cuGraphAddKernelNode",
      "cuGraphAddChildGraphNode",
      "cuGraphInstantiateWithFlags",
      "cuGraphExecKernelNodeSetParams",
      "cuGraphExecChildGraphNodeSetParams",
      "cuGraphLaunch",
    } do
      local output, calls = check("steps", "MOCK_CUDA_REFUSE=" .. name)
      assert.equal(STEPS, output, name)
      assert.is_true(calls[name] >= 1 and calls[name] <= 3, name)
      assert.equal(1, calls.cuDevicePrimaryCtxRelease_v2, name)
    end
  end)

  it(
    "frees released memory after the commands that use it, and in time to use it again",
    function() assert.equal("7 8 9 10\n", (check "releases")) end
  )

  it("keeps a bounded number of graphs, of bounded length", function()
    local output, calls = check "variety"
    assert.equal(1 + (3 + 102) * 100 + 5000, tonumber(output))
    assert.equal(100 + 1, calls.cuGraphLaunch) -- two pieces of the long run are alike
    local log = files.read(mock.path .. "/log")
    assert.truthy(log:find("cuGraphLaunch", log:find "cuGraphExecDestroy", true))
  end)

  local function script(code, settings)
    local path = mock:write("script.lua", 'local ty = require "tycho"\n' .. code)
    return on_mock(files.tycho .. " " .. quote(path), settings)
  end

  -- The first layer is large enough for cuBLAS. All batches live on, so each has its own address.
  local TRAINING = [[
    local function train(place)
      ty.seed(1)
      local model = ty.nn.Sequential { ty.nn.Linear(128, 128), ty.tanh, ty.nn.Linear(128, 4) }
      local batches, losses = {}, {}
      for i = 1, 9 do
        batches[i] = { ty.randn({ 128, 128 }):to(place), ty.randint(1, 4, { 128 }):to(place) }
      end
      model:to(place)
      local opt = ty.optim.SGD(model, { lr = 0.5, momentum = 0.9 })
      local step = ty.jit(function(x, labels)
        local loss = ty.nn.cross_entropy(model(x), labels)
        opt:step(ty.gradients(loss, model))
        return loss
      end)
      for i, batch in ipairs(batches) do
        opt.lr = 1 / i
        losses[i] = step(batch[1], batch[2]):item()
      end
      return ty.tensor(losses), model[1].weight
    end
    local losses, weight = train "cuda"
    local cpu_losses, cpu_weight = train "cpu"
    local function close(a, b) return ty.allclose(a:to "cpu", b, { rtol = 1e-4, atol = 1e-6 }) end
    print(weight.place, close(losses, cpu_losses), close(weight, cpu_weight))
  ]]

  it("trains as the CPU does, on a graph, while batches and the learning rate change", function()
    local output, calls = script(TRAINING)
    assert.equal("cuda\ttrue\ttrue\n", output)
    assert.is_true(calls.cuGraphLaunch >= 6)
    assert.equal(3, calls.cuGraphInstantiateWithFlags) -- the update in place has one of its own
    assert.is_true(calls.cuGraphExecKernelNodeSetParams >= 3)
    assert.is_true(calls.cuGraphExecChildGraphNodeSetParams >= 3)
  end)

  -- The address sanitizer's build recycles no buffer, so no address repeats there.
  it("stops capturing products once a step has a graph for each weight's buffer #device", function()
    local function captures(steps)
      local _, calls = script(([[
        local function square() return ty.ones({ 128, 128 }):to "cuda" end
        local x, weights = square(), { ty.param(square()), ty.param(square()), ty.param(square()) }
        local step = ty.jit(function()
          for _, w in ipairs(weights) do w:assign(x:matmul(w):softmax(2)) end
        end)
        for _ = 1, %d do step() end
      ]]):format(steps))
      assert.is_true(calls.cuGraphLaunch >= steps - 2 and calls.cuStreamBeginCapture_v2 >= 6)
      return calls.cuStreamBeginCapture_v2
    end
    assert.equal(captures(8), captures(13))
  end)

  it("trains without cuBLAS", function()
    local output, calls = script(TRAINING, "MOCK_CUDA_REFUSE=cublasCreate_v2")
    assert.equal("cuda\ttrue\ttrue\n", output)
    assert.equal(1, calls.cublasCreate_v2)
    assert.equal(0, calls.cublasSgemmStridedBatched)
  end)

  it("reports a bad index from inside a graph at its line, and runs again", function()
    local output, calls = script [[
      local rows = ty.tensor({ { 1, 2 }, { 3, 4 } }):to "cuda"
      local pick = ty.jit(function(indices)
        return (rows * 2):take(1, indices):sum()
      end)
      for _, index in ipairs { 1, 2, 1, 7, 2 } do
        local ok, result = pcall(pick, ty.tensor({ 1, index }, "i64"):to "cuda")
        if ok then print(result:item())
        else print(result.kind, result.line, result.message:match "7") end
      end
    ]]
    assert.equal("12\n20\n12\nOutOfRange\t4\t7\n20\n", output)
    assert.is_true(calls.cuGraphLaunch >= 3)
  end)

  it("survives running out of the device's memory", function()
    local output = script [[
      local function total(n) return (ty.tensor({ 2.0 }):to("cuda"):expand { n } + 1)[n] end
      local hoard = ty.zeros({ 10 << 20 }):to "cuda"
      local _, fault = pcall(total, 10 << 20)
      print(fault.kind, fault.line, total(100):item(), hoard.place)
    ]]
    assert.equal("ResourceExhausted\t2\t3.0\tcuda\n", output)
  end)

  it("is what 'gpu' means, unless it has no device", function()
    local code = 'print(select(2, pcall(function() return ty.zeros({ 1 }):to("gpu").place end)))'
    assert.equal("cuda\n", (script(code)))
    assert.not_equal("cuda\n", (script(code, "MOCK_CUDA_DEVICE=0")))
  end)
end)

describe("the CUDA toolkit", function()
  where(exists(toolkit .. "/lib64/libnvrtc.so"))("tells good kernels from bad #slow", function()
    local folder <close> = files.folder()
    local function piece(name, statement)
      local form = "#define NAME %s\nKERNEL(NAME)(ARRAY(x)) { %s; }\n#undef NAME\n"
      return form:format(name, statement)
    end
    local prelude, good = "#define GROUP 128\n", piece("a", "*AT(float, x) = erf(INFINITY) + NAN")
    folder:write("a.cl", prelude .. good .. piece("b", "BARRIER"))
    assert.equal("nvrtc: 2 passed, 0 failed\n", folder:run(program "nvrtc_check" .. " ."))
    folder:write("c.cl", prelude .. piece("c", "get_local_id(0)") .. good)
    local output, status = folder:run(program "nvrtc_check" .. " .")
    assert.matches("^FAIL  c.cl: .*get_local_id.*\nnvrtc: 2 passed, 1 failed\n$", output)
    assert.equal(1, status)
  end)

  where(exists(toolkit .. "/include/cublas_api.h"))("declares what the driver declares", function()
    local command = "cc -std=c11 -fsyntax-only -I. -isystem %s/include spec/c/cuda_declarations.c"
    process.run(command:format(quote(toolkit)))
  end)

  local stub = toolkit .. "/lib64/stubs/libcuda.so"
  where(exists(stub))("exports every function that the driver looks for", function()
    local libraries = { cu = stub, nvrtc = "libnvrtc.so", cublas = "libcublas.so" }
    local exports, count = {}, 0
    for prefix, file in pairs(libraries) do
      local path = file == stub and stub or toolkit .. "/lib64/" .. file
      exports[prefix] = process.run("nm -D --defined-only " .. quote(path))
    end
    for prefix, rest in files.read("kernels/gpu/cuda/api.h"):gmatch "X%([%l_ *]+, (%l+)(%u[%w_]+)" do
      assert.truthy(exports[prefix]:find(" " .. prefix .. rest .. "[@\n]"), prefix .. rest)
      count = count + 1
    end
    assert.is_true(count > 50)
  end)
end)
