-- Generated code. Each case is a process of its own, with its own cache and compiler.
local assert = require "tycho.busted"
local files = require "spec.support.files"

-- Prints the result, 6, and how many kernels were built, found in the cache, and given up.
local SMALL = [[
local ty = require "tycho"
local prog = ty.program(function()
  local x = ty.data("secret input; $(touch hacked)", { 3 })
  local weight = ty.param(ty.tensor(1.0)):named "secret_weight"
  return ((x * weight * 271828):named "secret */" * 0 + x + 1):abs()
end)
local total = prog:run({ ["secret input; $(touch hacked)"] = { 0, 1, 2 } }):sum():item()
local native = ty.info().native
io.write(total, " ", native.built, " ", native.cached, " ", native.failed)
]]
local BUILT, CACHED, FAILED = "6 1 0 0", "6 0 1 0", "6 0 0 1"
local RUN = ("TYCHO_NATIVE=wait %s secret.lua"):format(files.tycho)

local function sandbox()
  local folder = files.folder()
  folder:write("secret.lua", SMALL)
  folder:run "mkdir tmp && mkdir -m 700 cache"
  return folder
end

local function run(folder, command)
  return (
    folder:run('export XDG_CACHE_HOME="$PWD/cache" TMPDIR="$PWD/tmp" && ' .. (command or RUN))
  )
end

local function with_compiler(folder, script)
  folder:write("my cc", "#!/bin/sh\n" .. script .. "\n")
  folder:run "chmod +x 'my cc'"
  return 'TYCHO_CC="$PWD/my cc" '
end

describe("generated code", function()
  it(
    "has the interpreter's bits, for every formula, instruction set and number of threads",
    function()
      local folder <close> = sandbox()
      local command = "XDG_CACHE_HOME=%s/cache lua5.4 spec/compiler/both_tiers.lua"
      assert.equal("same\n", (files.run(command:format(files.quote(folder.path)))))
    end
  )

  it("is built in the background once a kernel is hot, and not before", function()
    local folder <close> = sandbox()
    folder:write(
      "hot.lua",
      [[
      local ty = require "tycho"
      local prog = ty.program(function() return (ty.data("x", { "n" }) * 3 + 1):abs() end)
      local x = ty.rand { 1 << 18 }
      local wanted = (x * 3 + 1):abs()
      repeat
        assert(prog:run { x = x } == wanted)
      until ty.info().native.built + ty.info().native.failed > 0
      print(ty.info().native.built, prog:run { x = x } == wanted)]]
    )
    assert.equal("6 0 0 0", run(folder, files.tycho .. " secret.lua"))
    assert.equal("", run(folder, "ls cache"))
    assert.equal("1\ttrue\n", run(folder, "timeout 100 " .. files.tycho .. " hot.lua"))
  end)

  it("is never asked for with native = false", function()
    local folder <close> = sandbox()
    assert.equal("6 0 0 0", run(folder, RUN:gsub("wait", "false", 1) .. "; ls cache"))
  end)

  it("holds no name, text or number of the user's, and nor does the compiler's command", function()
    local folder <close> = sandbox()
    local spy = with_compiler(folder, 'echo "$@" >seen; env >>seen; cat "$3" >>seen; exit 1')
    assert.equal(FAILED, run(folder, "MY_TOKEN=secret " .. spy .. RUN))
    local seen = files.read(folder.path .. "/seen")
    assert.matches("void KERNEL", seen)
    for _, word in ipairs { "secret", "hacked", "271828" } do
      assert.is_nil(seen:find(word, 1, true), word)
    end
    assert.is_not.matches("hacked", run(folder, "ls"))
  end)
end)

describe("the compiler", function()
  it("may be absent, fail, or write rubbish, and nothing is printed or left behind", function()
    local folder <close> = sandbox()
    assert.equal(FAILED, run(folder, "PATH=/absent " .. RUN))
    for _, script in ipairs { "echo no >&2; exit 1", "kill -9 $$", "exit 0", 'echo rubbish >"$2"' } do
      assert.equal(FAILED, run(folder, with_compiler(folder, script) .. RUN))
    end
    assert.equal("", run(folder, "find cache/tycho/kernels tmp -mindepth 1"))
  end)

  it("is stopped at exit if it hangs", function()
    local folder <close> = sandbox()
    local hanging = with_compiler(folder, "echo $$ >draft; mv draft pid; exec sleep 100")
    for _, ending in ipairs { "", "os.exit(0)" } do
      folder:write("hot.lua", [[
        local ty = require "tycho"
        local prog = ty.program(function() return ty.data("x", { "n" }) * 3 + 1 end)
        local x = ty.rand { 1 << 18 }
        repeat prog:run { x = x } until io.open "pid"
        io.write "done "
      ]] .. ending)
      local command =
        "rm -f pid; %s timeout 50 %s hot.lua; echo $?; ! kill $(cat pid) 2>/dev/null || echo alive"
      assert.equal("done 0\n", run(folder, command:format(hanging, files.tycho)))
      assert.equal("", run(folder, "find cache/tycho/kernels tmp -mindepth 1"))
    end
  end)
end)

describe("the cache of kernels", function()
  local KERNELS = "cache/tycho/kernels"
  local warm, copier

  -- The real compiler runs once. After that a script hands out copies of what it made.
  lazy_setup(function()
    warm = sandbox()
    assert.equal(BUILT, run(warm, with_compiler(warm, 'cc "$@" && cp "$2" made.so') .. RUN))
    copier = with_compiler(warm, 'cp made.so "$2"')
    warm:run "cp -a cache pristine"
  end)
  before_each(function() warm:run "chmod -R u+rwx cache; rm -rf cache; cp -a pristine cache" end)
  lazy_teardown(function() warm:run 'chmod -R u+rwx cache; rm -rf "$PWD"' end)

  it("is private, and serves the next process without a compiler", function()
    assert.equal(
      "700\n700\n700\n",
      run(warm, "stat -c %a cache/tycho " .. KERNELS .. " " .. KERNELS .. "/*")
    )
    assert.equal(CACHED, run(warm, "PATH=/absent " .. RUN))
  end)

  it("is under HOME without XDG_CACHE_HOME, and is not needed without either", function()
    local at_home = 'mkdir -p home; XDG_CACHE_HOME= HOME="$PWD/home" '
    assert.equal(BUILT, run(warm, at_home .. copier .. RUN))
    assert.matches("^k%x+%.so\n$", run(warm, "ls home/.cache/tycho/kernels"))
    assert.equal(BUILT, run(warm, "XDG_CACHE_HOME= HOME= " .. copier .. RUN .. "; ls tmp"))
  end)

  for label, damage in pairs {
    truncated = 'truncate -s 5000 "$f"',
    empty = ': >"$f"',
    changed = 'printf XXXX | dd of="$f" bs=1 seek=4200 conv=notrunc status=none',
    ["writable by others"] = 'chmod o+w "$f"',
    ["a symbolic link"] = 'mv "$f" moved; ln -s "$PWD/moved" "$f"',
    ["a pipe"] = 'rm "$f"; mkfifo "$f"',
  } do
    it("replaces an entry that is " .. label, function()
      assert.equal("", run(warm, ("f=$(echo %s/*); %s"):format(KERNELS, damage)))
      assert.equal(FAILED, run(warm, "PATH=/absent " .. RUN))
      assert.equal(BUILT, run(warm, copier .. RUN))
      assert.equal(CACHED, run(warm, copier .. RUN))
    end)
  end

  it("may be read-only, or no folder at all", function()
    assert.equal(CACHED, run(warm, "chmod -R a-w cache; " .. copier .. RUN))
    warm:run("chmod -R u+w cache; rm " .. KERNELS .. "/*; chmod -R a-w cache")
    assert.equal(BUILT, run(warm, copier .. RUN .. "; ls tmp"))
    warm:run "chmod -R u+w cache; rm -r cache; touch cache"
    assert.equal(BUILT, run(warm, copier .. RUN .. "; ls tmp"))
  end)

  for _, place in ipairs { "cache", "cache/tycho", KERNELS } do
    it("is neither read nor written if others can write " .. place, function()
      assert.equal(FAILED, run(warm, "chmod o+w " .. place .. "; PATH=/absent " .. RUN))
      assert.equal(BUILT, run(warm, ("rm %s/*; %s; ls %s"):format(KERNELS, copier .. RUN, KERNELS)))
    end)
  end

  it("may be filled by several processes at once", function()
    local command = "rm -r cache/tycho; for i in 1 2 3 4; do %s >out$i & done; wait; cut -c1-2 out?"
    assert.equal(("6 \n"):rep(4), run(warm, command:format(copier .. RUN)))
    assert.equal("", run(warm, "grep -L ' 0$' out?"))
    assert.equal(CACHED, run(warm, "PATH=/absent " .. RUN))
    assert.matches("^k%x+%.so\n$", run(warm, "ls " .. KERNELS))
  end)
end)
