-- Whatever could make a request runs in a process whose HF_ENDPOINT is the mock.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local mock_hub = require "spec.models.mock_hub"
local ty = require "tycho"

local PATH, CACHED = "/me/tiny/resolve/main/w.bin", "./me--tiny/main/w.bin\n"
local READ = 'io.write(io.open(ty.hub.file("me/tiny", "w.bin")):read "a")'

local function until_exists(path)
  return ("for i in $(seq 2000); do [ -s %s ] && break; sleep 0.01; done"):format(path)
end

describe("ty.hub.file", function()
  it("downloads a file once, and then needs no request, offline too", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = "a\0b" })
    assert.equal("a\0b", hub:lua(READ))
    assert.equal("a\0b", hub:lua(READ))
    assert.equal("a\0b", hub:lua(READ, "HF_HUB_OFFLINE=1"))
    assert.equal(1, #hub:requests())
    assert.equal(CACHED, hub:cached())
  end)

  describe("of safetensors", function()
    local path = "/me/tiny/resolve/main/w.safetensors"
    local read = 'io.write(io.open(ty.hub.file("me/tiny", "w.safetensors")):read "a")'
    local data = string.pack("<ff", 1.5, -2):rep(1 << 14)
    local function file_with(header_size)
      local header = '{"w":{"dtype":"F32","shape":[32768],"data_offsets":[0,131072]}}'
      return string.pack("<s8", header .. (" "):rep(header_size - #header)) .. data
    end

    it("pads the header until the data is aligned, so that loading copies nothing", function()
      local hub <close> = mock_hub()
      hub:serve(path, { body = file_with(67) })
      assert.is_true(file_with(120) == hub:lua(read))
      local output = hub:lua [[
        local before = ty.memory().live
        local w = ty.load(ty.hub.file("me/tiny", "w.safetensors")).w
        print(ty.memory().live - before < 1024, w[1]:item(), w[-1]:item())]]
      assert.equal("true\t1.5\t-2.0\n", output)
    end)

    it("pads the same wherever the body is split on its way", function()
      for _, size in ipairs { 3, 9, 74, 75, 76 } do
        local hub <close> = mock_hub()
        local body, parts = file_with(67), {}
        for i, part in ipairs { body:sub(1, size), body:sub(size + 1), "" } do
          parts[i] = ("%x\r\n%s\r\n"):format(#part, part)
        end
        hub:serve(
          path,
          { body = table.concat(parts), length = false, "Transfer-Encoding: chunked" }
        )
        assert.is_true(file_with(120) == hub:lua(read), size)
      end
    end)

    it("keeps as it came what is aligned, is not safetensors, or has another name", function()
      for _, body in ipairs { file_with(120), "", "short", "version https://git-lfs" } do
        local hub <close> = mock_hub()
        hub:serve(path, { body = body })
        assert.is_true(body == hub:lua(read), #body)
      end
      local hub <close> = mock_hub()
      hub:serve(PATH, { body = file_with(67) })
      assert.is_true(file_with(67) == hub:lua(READ))
    end)
  end)

  it("makes no request under HF_HUB_OFFLINE", function()
    local hub <close> = mock_hub()
    faults.says(hub:lua(READ, "HF_HUB_OFFLINE=True"), "NotFound", "not in the cache", "OFFLINE")
    assert.same({}, hub:requests())
  end)

  it("keeps revisions apart, and escapes names in the URL", function()
    local hub <close> = mock_hub()
    hub:serve("/tiny/resolve/refs%2Fpr%2F1/onnx/a%20b%3F%23", { body = "x" })
    local code = 'print(ty.hub.file("tiny", "onnx/a b?#", { revision = "refs/pr/1" }))'
    faults.says(
      hub:lua(code, "XDG_CACHE_HOME= HOME=$PWD"),
      "/.cache/tycho/hub/tiny/refs%2Fpr%2F1/onnx/a b?#\n"
    )
  end)

  it("takes a folder before a name on the hub", function()
    local hub <close> = mock_hub()
    hub.folder:run "mkdir -p me/tiny && printf local >me/tiny/w.bin"
    assert.equal("local", hub:lua(READ))
    faults.says(hub:lua 'ty.hub.file("me/tiny", "x")', "NotFound", "folder me/tiny has no file x")
    assert.same({}, hub:requests())
  end)

  it("sends the token to the endpoint and nowhere else", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { status = 307, "Location: /same", body = "moved" })
    hub:serve("/same", { status = 302, "Location: " .. hub.other_url .. "/store" })
    hub:serve("/store", { status = 302, "Location: /blob" })
    hub:serve("/blob", { body = "data" })
    assert.equal("data", hub:lua(READ, "HF_TOKEN=hf_mock"))
    local sent = {}
    for i, request in ipairs(hub:requests()) do
      sent[i] = request:match "Authorization: ([^\r]*)" or "none"
    end
    assert.same({ "Bearer hf_mock", "Bearer hf_mock", "none", "none" }, sent)
  end)

  it("refuses names that would leave the cache", function()
    local hub <close> = mock_hub()
    local output = hub:lua [[
      local function try(...) print(select(2, pcall(ty.hub.file, ...)).kind) end
      for _, name in ipairs { "../x", "a/../../x", "/x", "a//b", ".", "", "a\0", "a\\b", 1 } do
        try("me/tiny", name)
      end
      for _, revision in ipairs { "..", "", ".partial", "a/../.." } do
        try("me/tiny", "x", { revision = revision })
      end
      for _, model in ipairs { "../no-such", "a/b/c", "a--b", "a/b?c", "./x" } do try(model, "x") end]]
    assert.equal(("InvalidArgument\n"):rep(13) .. ("NotFound\n"):rep(5), output)
    assert.same({}, hub:requests())
  end)

  for _, case in ipairs {
    { "401", { status = 401, body = "no" }, "PreconditionNotMet", "HTTP 401", "needs HF_TOKEN" },
    { "a gate", { status = 403, "X-Error-Code: GatedRepo" }, "is gated" },
    { "404", { status = 404 }, "NotFound", "w.bin of me/tiny", "HTTP 404" },
    {
      "a wrong revision",
      { status = 404, "X-Error-Code: RevisionNotFound" },
      "no revision 'main'",
    },
    { "503", { status = 503 }, "External", "HTTP 503", "try again later" },
    { "a cut", { body = "abc", length = 10 }, "External", "cut off after 3 of 10 bytes" },
    {
      "a cut in chunks",
      { body = "3\r\nabc\r\n", length = false, "Transfer-Encoding: chunked" },
      "cut off after 3 bytes",
    },
    { "a size other than the hub's", { body = "abc", "X-Linked-Size: 9" }, "after 3 of 9 bytes" },
    { "a body of unknown length", { body = "abc", length = false }, "gave no length" },
    { "a login page", { body = "<html>", "Content-Type: text/html; charset=utf-8" }, "HTML page" },
    { "a loop of redirects", { status = 302, "Location: " .. PATH }, "more than 10 redirects" },
    { "a redirect to a file", { status = 302, "Location: file:///no-such" }, "from http to file" },
  } do
    it("explains " .. case[1] .. ", and leaves no file", function()
      local hub <close> = mock_hub()
      hub:serve(PATH, case[2])
      faults.says(hub:lua(READ), table.unpack(case, 3))
      assert.equal("", hub:cached())
    end)
  end

  it("explains a server that does not answer, and bad settings", function()
    local hub <close> = mock_hub()
    hub.folder:write(PATH:gsub("/", "_"), "")
    faults.says(hub:lua(READ), "External", "cannot reach 127.0.0.1:", "check the network")
    local output = hub:lua(READ, "HF_TOKEN='top secret'")
    faults.says(output, "HF_TOKEN has a space")
    assert.is_nil(output:find "secret")
    faults.says(hub:lua(READ, "HF_HUB_DOWNLOAD_TIMEOUT=soon"), "a number of seconds")
    faults.says(hub:lua(READ, "XDG_CACHE_HOME=$PWD/log"), "cannot make", "XDG_CACHE_HOME")
  end)

  it("gives up on a download that stalls", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = "abc", length = 6 })
    hub:hold(PATH)
    faults.says(hub:lua(READ, "HF_HUB_DOWNLOAD_TIMEOUT=0.2"), "sent nothing for 0.2 seconds")
    assert.equal("", hub:cached())
  end)

  it("reports a disk that is full", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = ("x"):rep(1 << 16) })
    local output = hub.folder:run("trap '' XFSZ; ulimit -f 16; " .. hub:command(READ))
    faults.says(output, "ResourceExhausted", "cannot write")
    assert.equal("", hub:cached())
  end)

  it("leaves nothing that looks whole when it is killed, and tidies up next time", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = "abc", length = 6 })
    local pipe, wait = hub:hold(PATH), until_exists "cache/tycho/hub/me--tiny/.partial/1"
    hub.folder:run(("{ %s & %s; kill -9 $!; wait; rm %s; }"):format(hub:command(READ), wait, pipe))
    assert.equal("./me--tiny/.partial/1\n", hub:cached())
    hub:serve(PATH, { body = "abcdef" })
    assert.equal("abcdef", hub:lua(READ))
    assert.equal(CACHED, hub:cached())
  end)

  it("serves a second process while the first is halfway through the same file", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { status = 302, "Location: /slow" })
    hub:serve("/slow", { body = "abc", length = 6 })
    hub:serve("/fast", { body = "abcdef" })
    local steps = {
      hub:command(READ) .. " & " .. until_exists "cache/tycho/hub/me--tiny/.partial/1",
      "mv _fast " .. PATH:gsub("/", "_"),
      hub:command(READ),
      'timeout 20 sh -c "printf def >' .. hub:hold "/slow" .. '"',
    }
    assert.equal("abcdefabcdef", (hub.folder:run("{ " .. table.concat(steps, "; ") .. "; wait; }")))
    assert.equal(CACHED, hub:cached())
  end)

  it("shows the progress of a large file on standard error, unless told not to", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = ("x"):rep(2 << 20) })
    assert.equal("", hub:lua 'os.remove(ty.hub.file("me/tiny", "w.bin", { progress = false }))')
    local output = hub.folder:run(hub:command 'ty.hub.file("me/tiny", "w.bin")' .. " >/dev/null")
    faults.says(output, "w.bin", "100%", "2048/2048")
  end)

  it("is how ty.tokenizer finds a model by name", function()
    local hub <close> = mock_hub()
    local body = '{"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}'
    hub:serve("/me/tiny/resolve/v2/tokenizer.json", { body = body })
    assert.equal("2\n", hub:lua 'print(ty.tokenizer("me/tiny", { revision = "v2" }):id "b")')
  end)

  it("loads libcurl only for a download", function()
    local hub <close> = mock_hub()
    hub:serve(PATH, { body = "x" })
    local code = 'ty.hub.file("me/tiny", "w.bin") '
      .. 'print((io.open("/proc/self/maps"):read "a":match "libcurl"))'
    assert.same({ "libcurl\n", "nil\n" }, { hub:lua(code), hub:lua(code) })
  end)
end)

describe("ty.hub.json", function()
  local function read(text)
    local folder <close> = files.folder()
    return ty.hub.json(folder:write("config.json", text))
  end

  it("gives tables, with integers and floats apart", function()
    local config =
      read '\u{FEFF}{"n": 12,\r\n"x": 1.0, "no": null, "list": [null, "\\u00e9", {"a": true}]}'
    assert.same({ n = 12, x = 1, list = { false, "é", { a = true } } }, config)
    assert.same({ "integer", "float" }, { math.type(config.n), math.type(config.x) })
  end)

  it("reads an integer beyond 64 bits as a float, and keeps the others exact", function()
    local list =
      read "[1000000000000000019884624838656, -9223372036854775809, 9223372036854775807, 1.0]"
    assert.same({ 1e30, -2 ^ 63, math.maxinteger, 1 }, list)
    assert.same({ "integer", "float" }, { math.type(list[3]), math.type(list[4]) })
  end)

  it("reads the infinities and the NaN that Python writes, but not inside strings", function()
    local config = read [[{"a": [Infinity,-Infinity, null], "b":NaN,
      "\u0001NaN": ["NaN", "\u0001NaN", "\" NaN "]}]]
    assert.same({ math.huge, -math.huge, false }, config.a)
    assert.is_true(config.b ~= config.b)
    assert.same({ "NaN", "\1NaN", '" NaN ' }, config["\1NaN"])
    assert.equal(math.huge, read "Infinity")
  end)

  it("has its numbers read in an index of shards too", function()
    local folder <close> = files.folder()
    ty.save(folder.path .. "/a.safetensors", { w = ty.ones { 2 } })
    local index = '{"metadata": {"loss": NaN}, "weight_map": {"w": "a.safetensors"}}'
    assert.equal(ty.ones { 2 }, ty.load(folder:write("m.index.json", index)).w)
  end)

  for text, cause in pairs {
    [""] = "is empty",
    ['{"a":\n[1, '] = "cut off at line 2",
    ['{"a": NaN,\nNaN: 1}\n'] = "not valid JSON: line 2, column 3",
    ['{"a": tr'] = "cut off at line 1",
    ['{"a":\n1,}'] = "not valid JSON: line 2",
    ["version https://git-lfs.github.com/spec/v1\n"] = "Git LFS pointer",
    ["\n<!DOCTYPE html>"] = "HTML page",
    ["\xFF\xFE{\0}\0"] = "UTF-16",
    [("["):rep(100000)] = "nests more than 2048 deep",
  } do
    it("names the path, the caller's line and the cause: " .. cause, function()
      local err = faults.raises("InvalidArgument", read, text)
      faults.says(err.message, "/config.json: ", cause)
      assert.matches("hub_spec.lua$", err.file)
    end)
  end

  it("refuses a huge file, a pipe and a missing file without reading them", function()
    local folder <close> = files.folder()
    folder:run "truncate -s 1G huge && mkfifo pipe"
    faults.says(faults.raises("InvalidArgument", ty.hub.json, folder.path .. "/huge"), "the limit")
    faults.says(faults.raises("InvalidArgument", ty.hub.json, folder.path .. "/pipe"), "regular")
    faults.raises("NotFound", ty.hub.json, folder.path .. "/none")
  end)
end)
