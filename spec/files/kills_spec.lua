-- The sanitizers allow no library before theirs, so what preloads one is tagged #rss.
local files = require "spec.support.files"
local kills = require "spec.support.kills"
local ty = require "tycho"

describe("a save that is killed", function()
  it("at a random moment leaves the old file or the new one, in each format", function()
    math.randomseed(1)
    local seen = kills.run(8)
    assert.equal(8, (seen["the old file"] or 0) + (seen["the new file"] or 0))
  end)

  for _, named in ipairs { false, true } do
    local where = named and "without O_TMPFILE" or "with O_TMPFILE"
    local function saving(value, variables)
      local code = ('local ty = require "tycho" ty.save("x.npy", ty.tensor(%d))'):format(value)
      local words =
        { kills.environment(named), variables or "", files.tycho, "-e", files.quote(code) }
      return table.concat(words, " ")
    end

    it(("leaves one temporary file at most, until the next save, %s #rss"):format(where), function()
      local folder <close> = files.folder()
      folder:run(saving(1))
      for _ = 1, 3 do
        assert.equal(128 + 9, select(2, folder:run(saving(2, "MORTAL_DIES=1"))))
      end
      assert.matches("^%.tycho%-%x+%-1%.tmp\nx%.npy\n$", (folder:run "LC_ALL=C ls -A"))
      assert.equal(1, ty.load(folder.path .. "/x.npy"):item())
      folder:run(saving(3))
      assert.equal("x.npy\n", (folder:run "ls -A"))
      assert.equal(3, ty.load(folder.path .. "/x.npy"):item())
    end)

    it(("is told from one that is still writing, %s #rss"):format(where), function()
      local folder <close> = files.folder()
      local code = [[local ty = require "tycho"
        for _ = 1, 30 do
          ty.save("x.npy", ty.ones { 1000 })
          assert(ty.load("x.npy"):sum():item() == 1000)
        end]]
      local writer = ("%s %s -e %s & "):format(
        kills.environment(named),
        files.tycho,
        files.quote(code)
      )
      assert.equal("x.npy\n", (folder:run(("{ %s wait; ls -A; }"):format(writer:rep(4)))))
    end)
  end
end)
