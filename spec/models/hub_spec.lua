-- Whatever could make a request runs in a process whose HF_ENDPOINT is the mock.
local faults = require "spec.support.faults"
local files = require "spec.support.files"
local mock_hub = require "spec.models.mock_hub"
local ty = require "tycho"
local wire = require "spec.onnx.wire"

local COMMIT, NEWER = ("c1"):rep(20), ("d2"):rep(20)
local HEAD, GET = "HEAD /me/tiny/resolve/main/w.bin", "GET /me/tiny/resolve/" .. COMMIT .. "/w.bin"
local BUSY = { status = 503, "Retry-After: 0" }

local function read(name)
  return ('io.write(io.open(ty.hub.file("me/tiny", %q)):read "a") '):format(name)
end
local READ = read "w.bin"

local function until_exists(path)
  return ("for i in $(seq 2000); do [ -s %s ] && break; sleep 0.01; done"):format(path)
end

---@return string[] values of a header in each request, or "-"
local function sent(hub, name)
  local values = {}
  for i, request in ipairs(hub:requests()) do
    values[i] = request:match("\n" .. name .. ": ([^\r]*)") or "-"
  end
  return values
end

local function rest_of(body, from)
  local range = ("Content-Range: bytes %d-%d/%d"):format(from, #body - 1, #body)
  return { status = 206, body = body:sub(from + 1), range }
end

describe("ty.hub.file", function()
  it("downloads a file once, and then needs no request, offline too", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "a\0b")
    assert.equal("a\0b", hub:lua(READ))
    assert.equal("a\0b", hub:lua(READ))
    assert.equal("a\0b", hub:lua(READ, "HF_HUB_OFFLINE=1"))
    assert.equal(2, #hub:requests())
  end)

  it(
    "keeps the hub's bytes, also of an empty file and of safetensors that are not aligned",
    function()
      local hub <close> = mock_hub()
      local header = '{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} '
      local body = string.pack("<s8f", header, 1.5)
      hub:publish("w.safetensors", body, { lfs = true })
      hub:publish("w.bin", "")
      assert.equal(body, hub:lua(READ .. read "w.safetensors"))
      assert.equal(
        "1.5\n",
        hub:lua 'print(ty.load(ty.hub.file("me/tiny", "w.safetensors")).w:item())'
      )
      local output =
        hub:lua 'ty.save(ty.hub.file("me/tiny", "w.safetensors"), { w = ty.ones { 1 } })'
      faults.says(output, "hub's cache")
      assert.equal(body, hub:lua(read "w.safetensors"))
    end
  )

  it("makes no request under HF_HUB_OFFLINE", function()
    local hub <close> = mock_hub()
    faults.says(hub:lua(READ, "HF_HUB_OFFLINE=True"), "NotFound", "not in the cache", "OFFLINE")
    assert.same({}, hub:requests())
  end)

  it("takes a folder before a name on the hub", function()
    local hub <close> = mock_hub()
    hub.folder:run "mkdir -p me/tiny && printf local >me/tiny/w.bin"
    assert.equal("local", hub:lua(READ))
    faults.says(hub:lua 'ty.hub.file("me/tiny", "x")', "NotFound", "folder me/tiny has no file x")
    assert.same({}, hub:requests())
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

  local ETAG, OF_COMMIT = "ETag: " .. ("e"):rep(40), "X-Repo-Commit: " .. COMMIT
  for _, case in ipairs {
    { "401", { status = 401 }, "PreconditionNotMet", "HTTP 401", "needs HF_TOKEN" },
    { "a gate", { status = 403, "X-Error-Code: GatedRepo" }, "is gated" },
    { "404", { status = 404 }, "NotFound", "w.bin of me/tiny", "HTTP 404" },
    {
      "a wrong revision",
      { status = 404, "X-Error-Code: RevisionNotFound" },
      "no revision 'main'",
    },
    { "a server that stays busy", BUSY, "External", "HTTP 503", "try again later" },
    { "a long wait", { status = 429, "Retry-After: 3600" }, "HTTP 429", "in 3600 seconds" },
    { "a limit on the rate", { status = 429, 'RateLimit: "a";r=0;t=299' }, "in 299 seconds" },
    { "a login page", { "Content-Type: text/html; charset=utf-8" }, "HTML page" },
    { "a hash that is a path", { OF_COMMIT, "ETag: ../../x" }, "gives no hash" },
    { "a commit that is a path", { ETAG, "X-Repo-Commit: ../../x" }, "gives no commit" },
    { "a loop of redirects", { status = 302, "Location: w.bin" }, "more than 10 redirects" },
    { "a redirect to a file", { status = 302, "Location: file:///no-such" }, "from http to file" },
  } do
    it("explains " .. case[1] .. ", and leaves no file", function()
      local hub <close> = mock_hub()
      hub:serve(HEAD, case[2])
      faults.says(hub:lua(READ), table.unpack(case, 3))
      assert.equal("", hub:cached())
    end)
  end

  it("explains a server that does not answer, and bad settings", function()
    local hub <close> = mock_hub()
    hub.folder:write("HEAD_me_tiny_resolve_main_w.bin", "")
    faults.says(hub:lua(READ), "External", "cannot reach 127.0.0.1:", "check the network")
    local output = hub:lua(READ, "HF_TOKEN='top secret'")
    faults.says(output, "HF_TOKEN has a space")
    assert.is_nil(output:find "secret")
    faults.says(hub:lua(READ, "HF_HUB_DOWNLOAD_TIMEOUT=soon"), "a number of seconds")
    hub:publish("w.bin", "x")
    faults.says(hub:lua(READ, "HF_HUB_CACHE=$PWD/log"), "cannot make", "HF_HUB_CACHE")
  end)

  it("reports a disk that is full", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", ("x"):rep(1 << 16))
    local output = hub.folder:run("trap '' XFSZ; ulimit -f 16; " .. hub:command(READ))
    faults.says(output, "ResourceExhausted", "cannot write")
    assert.matches("^blobs/%x+%.incomplete\n$", hub:cached())
  end)

  it("shows the progress of a large file on standard error, unless told not to", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", ("x"):rep(2 << 20), { lfs = true })
    local quietly = 'ty.hub.file("me/tiny", "w.bin", { progress = false })'
    assert.equal("", hub:lua(quietly, "HF_HOME=other"))
    local output = hub.folder:run(hub:command 'ty.hub.file("me/tiny", "w.bin")' .. " >/dev/null")
    faults.says(output, "w.bin", "100%", "2048/2048")
  end)

  it("is how ty.tokenizer finds a model by name", function()
    local hub <close> = mock_hub()
    local body = '{"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}'
    hub:publish("tokenizer.json", body, { revision = "v2" })
    assert.equal("2\n", hub:lua 'print(ty.tokenizer("me/tiny", { revision = "v2" }):id "b")')
  end)

  it("loads libcurl and libcrypto only for a download", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "x")
    local code = 'ty.hub.file("me/tiny", "w.bin") local maps = io.open("/proc/self/maps"):read "a" '
      .. 'print(maps:match "libcurl", maps:match "libcrypto" or nil)'
    assert.same({ "libcurl\tlibcrypto\n", "nil\tnil\n" }, { hub:lua(code), hub:lua(code) })
  end)
end)

describe("a download", function()
  it("is refused unless it has the hub's hash", function()
    for kind, lfs in pairs { ["Git's SHA-1"] = false, ["SHA-256"] = true } do
      for _, body in ipairs { "abXdef", "abcdefg" } do
        local hub <close> = mock_hub()
        local hash = hub:publish("w.bin", "abcdef", { lfs = lfs })
        hub:serve(GET, { body = body })
        faults.says(hub:lua(READ), "External", "the hub's hash", kind, hash)
        assert.equal("", hub:cached())
      end
    end
  end)

  it("goes by the hash of the file, not by that of a redirect within the hub", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "abc")
    local moved = ("Location: /me/tiny/resolve/%s/w.bin"):format(COMMIT)
    hub:serve(HEAD, { status = 307, moved, "X-Repo-Commit: " .. COMMIT, "ETag: " .. ("e"):rep(40) })
    assert.equal("abc", hub:lua(READ))
  end)

  it("is tried again after 429 and 5xx, five times at most", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "abc")
    hub:serve_first(HEAD, { status = 429, "Retry-After: Sat, 01 Jan 2000 00:00:00 GMT" }, BUSY)
    hub:serve_first(GET, { status = 500, body = "oops" }, BUSY, BUSY, BUSY, BUSY, BUSY)
    faults.says(hub:lua(READ), "HTTP 503")
    assert.equal(3 + 6, #hub:requests())
    hub:serve_first(GET, { status = 502, body = "oops", "Retry-After: 0" })
    assert.equal("abc", hub:lua(READ))
  end)

  it("goes on from where it was cut off, as long as it gets further", function()
    local hub <close> = mock_hub()
    local store = "GET /store/" .. hub:publish("w.bin", "abcdef", { lfs = true })
    local responses = { { body = "a", length = 6 } }
    for from = 1, 5 do
      responses[from + 1] = rest_of("abcdef", from)
      responses[from + 1].body, responses[from + 1].length = string.char(97 + from), 6 - from
    end
    hub:serve_first(store, table.unpack(responses))
    assert.equal("abcdef", hub:lua(READ))
    assert.same({ "bytes=4-", "bytes=5-", "bytes=5-" }, { table.unpack(sent(hub, "Range"), 11) })
  end)

  it("starts over if the server ignores the range, or if what was there is wrong", function()
    for _, case in ipairs {
      { "abc" },
      { "abX", rest_of("abcdef", 3) },
      { "abc", { status = 416 } },
      { "abcdeX" },
      { "abcdefgh" },
    } do
      local hub <close> = mock_hub()
      local hash = hub:publish("w.bin", "abcdef")
      hub.folder:run("mkdir -p " .. hub.MODEL .. "/blobs")
      hub.folder:write(("%s/blobs/%s.incomplete"):format(hub.MODEL, hash), case[1])
      hub:serve_first(GET, table.unpack(case, 2))
      assert.equal("abcdef", hub:lua(READ))
    end
  end)

  it("gives up when it stalls for good, and keeps what has come", function()
    local hub <close> = mock_hub()
    local hash = hub:publish("w.bin", "abcdef")
    hub:serve(GET, { body = "abc", length = 6 })
    hub:hold(GET)
    faults.says(hub:lua(READ, "HF_HUB_DOWNLOAD_TIMEOUT=0.3"), "after 3 of 6", "nothing for 0.3 sec")
    assert.equal("blobs/" .. hash .. ".incomplete\n", hub:cached())
  end)

  it("leaves nothing that looks whole when it is killed, and goes on next time", function()
    local hub <close> = mock_hub()
    local partial = "blobs/" .. hub:publish("w.bin", "abcdef") .. ".incomplete"
    hub:serve(GET, { body = "abc", length = 6 })
    local pipe, wait = hub:hold(GET), until_exists(hub.MODEL .. "/" .. partial)
    hub.folder:run(("{ %s & %s; kill -9 $!; wait; rm %s; }"):format(hub:command(READ), wait, pipe))
    assert.equal(partial .. "\n", hub:cached())
    hub:serve(GET, rest_of("abcdef", 3))
    assert.equal("abcdef", hub:lua(READ))
    assert.is_nil(hub:cached():find "incomplete")
  end)

  it("serves a second process that asks while it is halfway", function()
    local hub <close> = mock_hub()
    local hash = hub:publish("w.bin", "abcdef")
    hub:serve(GET, { body = "abc", length = 6 })
    local steps = {
      hub:command(READ) .. " & " .. until_exists(
        ("%s/blobs/%s.incomplete"):format(hub.MODEL, hash)
      ),
      "rm log",
      hub:command(READ) .. " & " .. until_exists "log",
      'timeout 20 sh -c "printf def >' .. hub:hold(GET) .. '"',
    }
    assert.equal("abcdefabcdef", (hub.folder:run("{ " .. table.concat(steps, "; ") .. "; wait; }")))
    assert.equal(1, #hub:requests())
  end)

  it("does not wait for ever on a lock, and leaves its holder's file alone", function()
    local hub <close> = mock_hub()
    local hash, locks =
      hub:publish("w.bin", "abcdef"), "cache/huggingface/hub/.locks/models--me--tiny"
    hub.folder:run(("mkdir -p %s %s/blobs"):format(locks, hub.MODEL))
    local partial = hub.folder:write(("%s/blobs/%s.incomplete"):format(hub.MODEL, hash), "ab")
    local command = hub:command(READ, "HF_HUB_DOWNLOAD_TIMEOUT=0.5")
    assert.equal("abcdef", (hub.folder:run(("flock %s/%s.lock %s"):format(locks, hash, command))))
    assert.equal("ab", files.read(partial))
  end)
end)

describe("the hub's cache", function()
  it("has the layout of huggingface_hub's", function()
    local hub <close> = mock_hub()
    local hash = hub:publish("onnx/a%20b%3F%23", "x", { revision = "refs%2Fpr%2F1" })
    local link = ("snapshots/%s/onnx/a b?#"):format(COMMIT)
    local output = hub:lua 'print(ty.hub.file("me/tiny", "onnx/a b?#", { revision = "refs/pr/1" }))'
    faults.says(output, ("/%s/%s\n"):format(hub.MODEL, link))
    assert.equal(("blobs/%s\nrefs/refs/pr/1\n%s\n"):format(hash, link), hub:cached())
    output =
      hub.folder:run(("cd %s && readlink '%s' && cat refs/refs/pr/1"):format(hub.MODEL, link))
    assert.equal("../../../blobs/" .. hash .. "\n" .. COMMIT, output)
  end)

  it("is where the variables say", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "x")
    for environment, folder in pairs {
      ["XDG_CACHE_HOME= HOME=h"] = "h/.cache/huggingface/hub",
      ["HOME=h HF_HOME='~/hf/'"] = "h/hf/hub",
      ["HF_HOME=a HF_HUB_CACHE=b"] = "b",
    } do
      local path = ("%s/models--me--tiny/snapshots/%s/w.bin\n"):format(folder, COMMIT)
      assert.equal(path, hub:lua('print(ty.hub.file("me/tiny", "w.bin"))', environment))
    end
  end)

  it("uses a blob that is there already if it is sound, and mends a link that lost one", function()
    local hub <close> = mock_hub()
    local blob = ("%s/blobs/%s"):format(hub.MODEL, hub:publish("w.bin", "abc"))
    hub.folder:run("mkdir -p " .. hub.MODEL .. "/blobs && printf abc >" .. blob)
    assert.equal("abc", hub:lua(READ))
    assert.equal(1, #hub:requests())
    for _, damage in ipairs {
      "rm " .. blob,
      ("printf abX >%s; rm %s/*/*/w.bin"):format(blob, hub.MODEL),
    } do
      hub.folder:run(damage)
      assert.equal("abc", hub:lua(READ))
    end
  end)

  it("gives all files of a model from one commit, though the branch moves", function()
    local hub <close> = mock_hub()
    for _, name in ipairs { "a", "b", "c" } do
      hub:publish(name, "old " .. name)
    end
    assert.equal("old a", hub:lua(read "a"))
    for _, name in ipairs { "a", "b", "c", "d" } do
      hub:publish(name, "new " .. name, { commit = NEWER })
    end
    faults.says(hub:lua(read "b" .. read "d"), "old b", "NotFound", "not in commit " .. COMMIT)
    local move = ("io.open(%q, 'w'):write(%q):close() "):format(hub.MODEL .. "/refs/main", NEWER)
    assert.equal("old aold c", hub:lua(read "a" .. move .. read "c"))
    assert.equal("new a", hub:lua(read "a"))
  end)

  it("moves on to a newer commit for a first file that the old one lacks", function()
    local hub <close> = mock_hub()
    hub:publish("a", "old a")
    hub:lua(read "a")
    hub:publish("a", "new a", { commit = NEWER })
    hub:publish("b", "new b", { commit = NEWER })
    assert.equal("new bnew a", hub:lua(read "b" .. read "a"))
  end)

  it("takes a commit as the revision, and no other in its place", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "x", { revision = NEWER })
    local code = 'ty.hub.file("me/tiny", "w.bin", { revision = %q })'
    assert.equal("", hub:lua(code:format(COMMIT)))
    assert.is_nil(hub:cached():find "refs")
    faults.says(hub:lua(code:format(NEWER)), "came in the place of " .. NEWER)
  end)
end)

describe("the hub's token", function()
  it("goes to the endpoint and nowhere else", function()
    local hub <close> = mock_hub()
    hub:publish("w.bin", "data")
    hub:serve(GET, { status = 307, "Location: /same", body = "moved" })
    hub:serve("GET /same", { status = 302, "Location: " .. hub.other_url .. "/store" })
    hub:serve("GET /store", { status = 302, "Location: /blob" })
    hub:serve("GET /blob", { body = "data" })
    assert.equal("data", hub:lua(READ, "HF_TOKEN=hf_mock"))
    local token = "Bearer hf_mock"
    assert.same({ token, token, token, "-", "-" }, sent(hub, "Authorization"))
  end)

  it("comes from the variable, or else from the file of a login", function()
    local hub <close> = mock_hub()
    hub.folder:run "mkdir -p cache/huggingface && echo hf_login >cache/huggingface/token"
    hub.folder:write("token", "hf_other")
    for _, environment in ipairs {
      "",
      "HF_TOKEN=hf_set",
      "HF_HOME=.",
      "HF_TOKEN_PATH=token",
      "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
    } do
      hub:lua(READ, environment)
    end
    local wanted = { "Bearer hf_login", "Bearer hf_set", "Bearer hf_other", "Bearer hf_other", "-" }
    assert.same(wanted, sent(hub, "Authorization"))
  end)
end)

describe("a file that needs others", function()
  it("brings the shards of an index, also after an attempt that failed", function()
    local hub <close> = mock_hub()
    local function publish(name, tensors)
      ty.save(hub.folder.path .. "/shard.safetensors", tensors)
      hub:publish(
        "sub/" .. name,
        files.read(hub.folder.path .. "/shard.safetensors"),
        { lfs = true }
      )
    end
    hub:publish("sub/m.safetensors.index.json", '{"weight_map": {"a": "one", "b": "two"}}')
    publish("one", { a = ty.tensor { 1 } })
    local code = 'local w = ty.load(ty.hub.file("me/tiny", "sub/m.safetensors.index.json")) '
      .. "print(w.a:item(), w.b:item())"
    faults.says(hub:lua(code), "NotFound", "sub/two")
    publish("two", { b = ty.tensor { 2 } })
    assert.equal("1\t2\n", hub:lua(code))
    assert.equal("1\t2\n", hub:lua(code, "HF_HUB_OFFLINE=1"))
  end)

  local function model_with(location)
    return wire.model { initializers = { wire.external("y", { 2 }, { "location", location }) } }
  end

  it("brings the external data of an ONNX model, which is read through the links", function()
    local hub <close> = mock_hub()
    hub:publish("onnx/m.onnx", model_with "./m.onnx_data")
    local hash = hub:publish("onnx/m.onnx_data", string.pack("ff", 1, 2), { lfs = true })
    local code = 'print(ty.load(ty.hub.file("me/tiny", "onnx/m.onnx")):run().y:sum():item())'
    assert.equal("3.0\n", hub:lua(code))
    -- huggingface_hub may keep a blob once for all models.
    local share =
      "cd %s/blobs && mkdir -p ../../blobs/ab && mv %s ../../blobs/ab/c && ln -s ../../blobs/ab/c %s"
    hub.folder:run(share:format(hub.MODEL, hash, hash))
    assert.equal("3.0\n", hub:lua(code, "HF_HUB_OFFLINE=1"))
  end)

  it("cannot ask for one outside its folder", function()
    local hub <close> = mock_hub()
    hub:publish("m.onnx", model_with "../../x")
    hub:publish("m.index.json", '{"weight_map": {"a": "/x"}}')
    faults.says(hub:lua(read "m.onnx"), "../../x", "outside its folder")
    faults.says(hub:lua(read "m.index.json"), "/x", "outside its folder")
  end)
end)
