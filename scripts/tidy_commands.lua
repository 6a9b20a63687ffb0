-- Writes a compilation database for clang-tidy, which analyses a file once for each entry it has.
-- A file that is built for several instruction sets keeps only its AVX2 entry.
--
--   lua5.4 scripts/tidy_commands.lua < CMAKE'S_DATABASE > DATABASE

-- Warnings are the compiler's business, and clang refuses GCC's tuning flags.
local DROPPED_FLAGS = {
  " %-W[%w=+-]+%f[ ]",
  " %-f[%w-]*cost%-model=[%w-]+",
  " %-f[no-]*ipa%-[%w-]+",
  " %-mstringop[%w=-]+",
}

local function is_avx2(entry)
  return (entry:find("-mavx2", 1, true) or entry:find("x86-64-v3", 1, true))
    and not entry:find("-mavx512", 1, true)
end

-- CMake puts each brace of an entry at the start of a line.
local entries, position_of = {}, {}
for entry in io.read("a"):gmatch("\n({\n.-\n})") do
  for _, flag in ipairs(DROPPED_FLAGS) do
    entry = entry:gsub(flag, "")
  end
  local file = entry:match('\n%s*"file": ("[^\n]*")')
  position_of[file] = position_of[file] or #entries + 1
  if not entries[position_of[file]] or is_avx2(entry) then entries[position_of[file]] = entry end
end
assert(#entries > 0, "the compilation database has no entries")
io.write("[\n", table.concat(entries, ",\n"), "\n]\n")
