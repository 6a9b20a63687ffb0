-- The limits of docs/limits.md. Each `code` must work with `n` at `most`, and fail with one more.
--
--   row    words of that page's row, which must hold `most` too, or else `shown`
--   says   a part of the error
--   long   "inside" or "both": which of the two takes too long for `make test`
--   gib    of address space, if 2 are too few
--   only_past  where what is just inside is too large to make

local TOKENIZER = [[
  local function tokenizer(more, token, id)
    local text =
      '{%s "model": {"type": "WordPiece", "unk_token": "?", "vocab": {"?": 0, "%s": %d}}}'
    return ty.tokenizer(write("tokenizer.json", text:format(more, token or "a", id or 1)))
  end ]]

local ONNX = [[
  local function varint(v)
    return v < 128 and string.char(v) or string.char(v & 127 | 128) .. varint(v >> 7)
  end
  local function field(number, bytes) return varint(number << 3 | 2) .. varint(#bytes) .. bytes end
  ty.save("m.onnx", ty.program(function() return ty.data("x", {}):sin() end))
  local model = io.open("m.onnx", "rb"):read "a" ]]

return {
  -- Tensors and tables
  { row = "axes of a tensor", most = 8, says = "8", code = "ty.ones(rep(1, n)):sum():item()" },
  { row = "axes of a tensor", most = 8, says = "8 axes", code = "ty.tensor(nest(1, n))" },
  {
    row = "elements of a tensor",
    most = (1 << 59) - 1,
    shown = "2^59",
    says = "too large",
    code = "assert(ty.ones({ 1 }):expand({ n }):size(1) == n)",
  },
  {
    row = "memory",
    most = 1 << 29,
    shown = "ResourceExhausted",
    says = "ResourceExhausted",
    only_past = true,
    code = "ty.ones { n }",
  },
  {
    row = "tensors in a list",
    most = 1 << 24,
    says = "from 1 to 16777216",
    long = "both",
    gib = 6,
    code = "assert(#ty.concat(rep(ty.ones { 1 }, n), 1) == n)",
  },
  {
    row = "pieces of `chunk`",
    most = 1 << 20,
    says = "from 1 to 1048576",
    long = "inside",
    code = "assert(#ty.ones({ n }):chunk(n, 1) == n)",
  },
  {
    row = "parts of a tuple",
    most = 4096,
    says = "at most 4096 parts",
    code = [[
    local prog = ty.program(function()
      local x = ty.data("x", { 1 })
      return ty.gradients(ty.concat(ty.tuple(rep(x, n)), 1):sum(), x)
    end)
    assert(prog:run({ x = { 1 } }):item() == n)]],
  },
  {
    row = "tuples in a tuple",
    most = 0,
    shown = "none",
    says = "holds dense tensors",
    code = "local t = ty.ones {} for _ = 0, n do t = ty.tuple { t } end",
  },
  {
    row = "nesting of a table",
    most = 64,
    says = "over 64 deep",
    code = "ty.map(ty.sin, nest(ty.ones {}, n))",
  },
  {
    row = "nesting of a table",
    most = 64,
    says = "over 64 deep",
    code = "ty.save_checkpoint('run', nest(ty.ones {}, n)) ty.load_checkpoint('run', {})",
  },
  {
    row = "nesting of a table",
    most = 63,
    says = "over 64 deep",
    code = "ty.parse(tostring(ty.program(function() return nest(ty.data('x', {}), n) end)))",
  },
  {
    row = "threads",
    most = 256,
    says = "from 1 to 256",
    gib = 6,
    code = "ty.config { threads = n } assert(ty.ones({ 1 << 20 }):sum():item() == 1 << 20)",
  },

  -- Programs
  {
    row = "nesting of branches",
    most = 32,
    says = "32",
    code = [[
    local function f(x, depth)
      if depth == 0 then return x * 3 end
      local function turn(i, h) return i + 1, f(h, depth - 1) end
      return (select(2, ty.while_loop(function(i) return i:lt(1) end, turn, 0, x)))
    end
    local prog = ty.program(function()
      local x = ty.data("x", {})
      return ty.gradients(f(x, n), x)
    end)
    ty.save("p.tycho", prog)
    assert(ty.load("p.tycho"):run({ x = 1 }):item() == 3)]],
  },
  {
    row = "parameters of a rule",
    most = 8,
    says = "from 1 to 8",
    code = [[
    local names = ("a b c d e f g h i"):sub(1, 2 * n - 1)
    local text = "return function(%s) return (%s):sin() end"
    local sum = load(text:format(names:gsub(" ", ","), (names:gsub(" ", "+"))))()
    local rule = ty.rule { name = "r", match = sum, rewrite = function(x) return x end }
    ty.program(function() return ty.data("x", {}):sin() end):optimize { rules = { rule } }]],
  },
  {
    row = "ops in a rule's pattern",
    most = 63,
    says = "too large",
    code = [[
    local function sines(x) for _ = 1, n do x = x:sin() end return x end
    local rule = ty.rule { name = "r", match = sines, rewrite = function(x) return x end }
    local prog = ty.program(function() return sines(ty.data("x", {})) end)
    assert(prog:optimize({ rules = { rule } }):run({ x = 5 }):item() == 5)]],
  },

  -- One call of ty.jit
  {
    row = "steps of training",
    most = 256,
    says = "256 steps of training",
    code = [[
    local w = ty.param(ty.tensor(0.0))
    local opt = ty.optim.SGD(w, { lr = 1 })
    local ok, err = pcall(ty.jit(function()
      for _ = 1, n do opt:step(ty.gradients(w * 1, w)) w:item() end
    end))
    assert(w:item() == -256)
    assert(ok, err)]],
  },
  {
    row = "ops, with",
    most = 1 << 20,
    says = "may record 1048576 ops",
    long = "both",
    code = [[
    ty.jit(function(x) for _ = 2, n do x:sin() end end)(ty.ones {})]],
  },
  {
    row = "old values",
    most = 16,
    shown = "1 GiB",
    says = "old values",
    long = "inside",
    code = [[
    local v = ty.state(ty.zeros { 1 << 24 })
    ty.jit(function()
      for _ = 0, n do v:assign(v + 1) v[1]:item() end
    end)()]],
  },

  -- Text
  {
    row = "nesting of blocks",
    most = 40,
    says = "over 40 deep",
    code = [[
    local head = "program { %x = input() dtype=bool rank=0 : bool[]\n"
    ty.parse(head .. ("if(%x) {\n"):rep(n) .. ("yield()\n} {\nyield()\n}\n"):rep(n) .. "yield()\n}")]],
  },
  {
    row = "nesting of blocks",
    most = 40,
    says = "over 40 deep",
    code = [[
    local type = ("array<"):rep(n) .. "f32[]" .. (">"):rep(n)
    ty.parse("program { %a = constant() value=<0 elements> : " .. type .. "\nyield(%a)\n}")]],
  },
  {
    row = "frames of a stack",
    most = 1024,
    says = "at most 1024 frames",
    code = [[
    local rows = { 'program { yield()\n}\nframes {\n^1 "f":1' }
    for i = 2, n do rows[i] = ('^%d "f":1 caller=^%d'):format(i, i - 1) end
    ty.parse(table.concat(rows, "\n") .. "\n}")]],
  },
  {
    row = "not bound",
    most = 1 << 30,
    shown = "4 GiB",
    says = "not bound",
    long = "inside",
    gib = 6,
    code = [[
    local w = ty.state(ty.ones { 77 }):named "w"
    ty.parse((tostring(ty.program(function() return w:sum() end)):gsub("%[77%]", "[" .. n .. "]")))]],
  },
  {
    row = "values that a program returns",
    most = 100000,
    says = "too many results",
    long = "both",
    code = [[
    ty.parse(tostring(ty.program(function() return nil, table.unpack(rep(ty.data("x", {}), n - 1)) end)))]],
  },

  -- Files
  {
    row = "name of a file",
    most = 255,
    says = "too long",
    code = "local name = ('x'):rep(n - 4) .. '.npy' ty.save(name, ty.ones {}) ty.load(name)",
  },
  {
    row = "safetensors header",
    most = 100000000,
    shown = "100 MB",
    says = "100 MB",
    long = "both",
    code = "ty.load(write('x', string.pack('<s8', '{}' .. (' '):rep(n - 2))))",
  },
  {
    row = "safetensors header",
    most = 32,
    says = "limit of 32",
    code = [=[
    local entry = '{"x": {"dtype": "U8", "shape": [], "data_offsets": [0, 1], "more": %s}}'
    local header = entry:format(("["):rep(n - 2) .. ("]"):rep(n - 2))
    ty.load(write("x", string.pack("<s8", header) .. "a"))]=],
  },
  {
    row = "`.npy` header",
    most = 1 << 20,
    shown = "1 MiB",
    says = "header",
    code = [[
    local header = "{'descr': '|u1', 'fortran_order': False, 'shape': (), }"
    header = header .. (" "):rep(n - #header - 1) .. "\n"
    ty.load(write("x", "\x93NUMPY\2\0" .. string.pack("<s4", header) .. "a"))]],
  },
  {
    row = "inflated size",
    most = 16,
    shown = "16 GiB",
    says = "would inflate",
    only_past = true,
    code = [[
    local idx = string.pack(">I4I4I4", 0x802, n, 1 << 30) .. "data"
    local stored = string.pack("<BI2I2", 0, #idx, ~#idx & 0xFFFF) .. idx
    ty.load(write("x", "\x1F\x8B\8\0\0\0\0\0\0\0" .. stored .. ("\0"):rep(20 << 20)))]],
  },
  {
    row = "an image",
    most = 65500,
    says = "65500",
    code = "ty.save('x.jpg', ty.zeros({ 1, n, 1 }, 'u8')) ty.load 'x.jpg'",
  },
  {
    row = "an image",
    most = 1 << 20,
    says = "1048576",
    code = "ty.save('x.png', ty.zeros({ 1, n, 1 }, 'u8')) ty.load 'x.png'",
  },
  {
    row = "an image",
    most = 1 << 13,
    shown = "2^27",
    says = "134217728",
    long = "both",
    code = "ty.save('x.png', ty.zeros({ n, 1 << 14, 1 }, 'u8')) ty.load 'x.png'",
  },
  {
    row = "CSV row",
    most = 1 << 20,
    says = "1048576",
    long = "inside",
    code = "assert(ty.read_csv(write('x.csv', ('1,'):rep(n - 1) .. '1\\n')):numel() == n)",
  },
  {
    row = "from a pipe",
    most = 1 << 30,
    shown = "1 GiB",
    says = "at most 1 GiB",
    long = "both",
    gib = 4,
    code = [[
    write("head", string.pack(">I4I4", 0x801, n - 8))
    local writer = ("timeout 60 sh -c 'cat head; head -c %d /dev/zero'"):format(n - 8)
    os.execute(("mkfifo pipe; exec 1<>pipe 2>&1; %s &"):format(writer))
    assert(#ty.load "pipe" == n - 8)]],
  },
  {
    row = "JSON file",
    most = 128 << 20,
    shown = "128 MiB",
    says = "128",
    long = "both",
    code = "ty.hub.json(write('x.json', '{}' .. (' '):rep(n - 2)))",
  },
  {
    row = "JSON file",
    most = 2048,
    says = "2048 deep",
    code = "ty.hub.json(write('x.json', ('['):rep(n) .. (']'):rep(n)))",
  },
  {
    row = "a token",
    most = 4096,
    says = "4096",
    code = TOKENIZER .. "tokenizer('', ('a'):rep(n))",
  },
  {
    row = "a token",
    most = (1 << 22) - 1,
    shown = "2^22",
    says = "4194303",
    code = TOKENIZER .. "tokenizer('', 'a', n)",
  },
  {
    row = "a tokenizer's pattern",
    most = 1 << 16,
    shown = "64 KiB",
    says = "65536 bytes",
    code = TOKENIZER
      .. [[
    tokenizer(('"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "%s"}},'):format(("a"):rep(n)))]],
  },
  {
    row = "a normalizer",
    most = 32,
    says = "32 steps",
    code = TOKENIZER .. [=[
    local steps = table.concat(rep('{"type": "Lowercase"}', n), ",")
    tokenizer(('"normalizer": {"type": "Sequence", "normalizers": [%s]},'):format(steps))]=],
  },
  {
    row = "ONNX file",
    most = 1 << 31,
    shown = "2 GiB",
    says = "2 GiB",
    only_past = true,
    gib = 4,
    code = ONNX .. [[
    os.execute("truncate -s " .. n .. " m.onnx")
    ty.load "m.onnx"]],
  },
  {
    row = "ONNX file",
    most = 1 << 22,
    says = "4194304 fields",
    only_past = true,
    code = ONNX .. [[ty.load(write("m.onnx", model .. ("\8\8"):rep(n)))]],
  },
  {
    row = "nested messages",
    most = 128,
    says = "over 128 deep",
    only_past = true,
    code = ONNX .. [[
    local graph = ""
    for _ = 1, n // 3 do graph = field(1, field(5, field(6, graph))) end
    ty.load(write("m.onnx", model .. field(7, graph)))]],
  },
}
