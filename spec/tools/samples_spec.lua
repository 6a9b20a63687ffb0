local files = require "spec.support.files"

local tycho = files.tycho

local function line_of(path, text)
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    if line:find(text, 1, true) then return number end
  end
  error(("%s lacks %s"):format(path, text))
end

local function assert_plots_loss(output)
  assert.matches(" loss\n.*┤.*\xE2[\xA0-\xA3].*└", output) -- a title, an axis and Braille dots
end

local function accuracy_in(output)
  assert_plots_loss(output)
  return tonumber(output:match "\ntest accuracy ([%d.]+)%%\n$" or error(output))
end

describe("samples/errors.lua", function()
  it("shows its three errors, each at the line that made it", function()
    local path, shown = "samples/errors.lua", {}
    local output, status = files.run(tycho .. " " .. path)
    for line, kind in output:gmatch "==[^\n]*\nsamples/errors%.lua:(%d+): (%a+): " do
      shown[#shown + 1] = { tonumber(line), kind }
    end
    assert.same({
      { line_of(path, "x:matmul(w)"), "InvalidArgument" },
      { line_of(path, ":take(1, tokens)"), "OutOfRange" },
      { line_of(path, "return nn.cross_entropy"), "OutOfRange" },
    }, shown)
    assert.matches("layer +encoder%.1\n", output)
    assert.equal(0, status)
  end)
end)

describe("samples/compiler_tour.lua", function()
  it("prints its program at each stage, and gets the same loss from all", function()
    local output, status = files.run(tycho .. " samples/compiler_tour.lua")
    local stages, losses = {}, {}
    for text, loss in output:gmatch "== [^\n]*\n(program {.-\n})\nloss (%S+)" do
      stages[#stages + 1], losses[loss] = text, true
    end
    assert.equal(5, #stages)
    for i, change in ipairs { "= softplus%(", "= gelu%(", "= fused%(", "<cpu, f32>" } do
      assert.is_not.matches(change, stages[i])
      assert.matches(change, stages[i + 1])
    end
    assert.is_nil(next(losses, (next(losses))))
    assert.equal(0, status)
  end)
end)

describe("samples/fashion_mlp.lua", function()
  local command = tycho .. " samples/fashion_mlp.lua "

  it("shows progress and reaches 87% on Fashion-MNIST #slow", function()
    local output = files.run(command)
    assert.matches("epoch  1/10  100%", output, 1, true)
    assert.is_true(accuracy_in(output) >= 87, output)
  end)

  it("learns from the folder that it is given, whose files may be unpacked", function()
    local folder <close> = files.folder()
    local pixels = {} -- one image that is white above, and one that is white below
    for i = 1, 2 * 784 do
      pixels[i] = (i <= 392 or i > 784 + 392) and 255 or 0
    end
    for _, prefix in ipairs { "train", "t10k" } do
      folder:write(prefix .. "-images-idx3-ubyte", files.idx(0x08, "B", { 2, 28, 28 }, pixels))
      folder:write(prefix .. "-labels-idx1-ubyte", files.idx(0x08, "B", { 2 }, { 0, 9 }))
    end
    folder:run "gzip t10k-*"
    assert.equal(100, accuracy_in(files.run(command .. files.quote(folder.path))))
  end)

  it("says what a wrong folder lacks", function()
    local folder <close> = files.folder()
    local output, status = files.run(command .. files.quote(folder.path))
    assert.matches("train-images-idx3-ubyte.gz in " .. folder.path, output, 1, true)
    assert.equal(1, status)
  end)
end)

describe("samples/fashion_cnn.lua", function()
  it("reaches 90% on Fashion-MNIST #slow", function()
    local output = files.run(tycho .. " samples/fashion_cnn.lua")
    assert.is_true(accuracy_in(output) >= 90, output)
  end)
end)

describe("samples/char_gpt.lua", function()
  it("beats a bigram model on unseen text #slow", function()
    local output = files.run(tycho .. " samples/char_gpt.lua /usr/share/common-licenses/GPL-3 300")
    local own, bigram = output:match "loss on unseen text ([%d.]+), bigram model ([%d.]+)"
    assert.is_true(tonumber(own) < tonumber(bigram), output)
    assert_plots_loss(output)
  end)

  it("names a file that it cannot read", function()
    local output, status = files.run(tycho .. " samples/char_gpt.lua absent.txt")
    assert.matches("absent.txt: No such file", output, 1, true)
    assert.equal(1, status)
  end)
end)

describe("samples/potential.lua", function()
  it("has at most a tenth of the force error of predicting zero #slow", function()
    local output = files.run(tycho .. " samples/potential.lua")
    local own, of_zero = output:match "force error ([%d.]+), of predicting zero ([%d.]+)"
    assert.is_true(tonumber(own) <= tonumber(of_zero) / 10, output)
    assert_plots_loss(output)
  end)
end)

describe("samples/graph_net.lua", function()
  it("learns from the graph what the features alone do not tell", function()
    local output = files.run(tycho .. " samples/graph_net.lua")
    assert.is_true(tonumber(output:match "alone ([%d.]+)") < 60, output)
    assert.is_true(accuracy_in(output) >= 90, output)
  end)
end)

describe("bench/run.lua", function()
  it("prints a line of JSON with the keys of the peers' script", function()
    local output = files.run(tycho .. " bench/run.lua mlp_infer --threads 1")
    local expected =
      '{"peer": "tycho", "workload": "mlp_infer", "threads": 1, "seconds": T, "first_call": T}\n'
    assert.equal(expected, (output:gsub("%d[.e][%de+-]+", "T")))
    local peers = files.read "bench/peers/speed.py"
    for key in output:gmatch '"[%w_]+":' do
      assert.matches(key, peers, 1, true)
    end
  end)

  it("has a server that loads a case at other sizes and times it on request", function()
    local requests = "printf 'load mlp_train batch=3 width=5\\ntime 2\\n' | "
    assert.matches(
      "^= ready\n= %d[%d.e-]+\n$",
      (files.run(requests .. tycho .. " bench/serve.lua"))
    )
  end)

  it("lists the workloads when it is given an unknown one", function()
    local output, status = files.run(tycho .. " bench/run.lua nope")
    assert.matches("'nope' is not .* gemm ", output)
    assert.equal(2, status)
  end)
end)
