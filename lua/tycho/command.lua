-- The arguments of the tycho command. src/cli/main.c makes each call that this yields.
local call = coroutine.yield

local EXIT_USAGE = 2
local COMMANDS = "tycho.commands."

local USAGE = [=[
usage: tycho [options] [script [arguments]]
With no script and no -e, it opens the REPL.
  -e CODE        run CODE
  -i             open the REPL after the script
  -l NAME        require a module into the global NAME; also GLOBAL=NAME
  -W             turn warnings on
  -v, --version  print the version
  -h, --help     print this
  --             end the options
  -              run standard input as a script
]=]

local FLAGS = {
  ["-i"] = "interactive",
  ["-W"] = "warnings",
  ["-v"] = "version",
  ["--version"] = "version",
  ["-h"] = "help",
  ["--help"] = "help",
}

---A module `tycho.commands.NAME` is what `tycho NAME ...` runs.
---@class tycho.Command
---@field usage string such as "tycho profile [options] script.lua [arguments]"
---@field summary string one line
---@field main fun(args: string[]): integer? gives the exit status

---The flags by name, each -e and -l in a list, and the position of the script.
---@param words string[]
---@return table? options, string? problem
local function read_options(words)
  local options, at = {}, 1
  while words[at] and words[at]:find "^%-." and not options.ended do
    local word = words[at]
    local letter, value = word:match "^%-([el])(.*)"
    if letter then
      if value == "" then
        at, value = at + 1, words[at + 1]
      end
      if not value then
        return nil, ("no %s after '%s'"):format(letter == "e" and "code" or "name", word)
      end
      options[#options + 1] = { letter = letter, value = value }
      options.has_code = options.has_code or letter == "e"
    elseif FLAGS[word] or word == "--" then
      options[FLAGS[word] or "ended"] = true
    else
      return nil, ("unknown option '%s'"):format(word)
    end
    at = at + 1
  end
  options.script = words[at] and at
  return options
end

local function write_help()
  local rows = {}
  for module in pairs(package.preload) do
    if module:find(COMMANDS, 1, true) == 1 then
      rows[#rows + 1] = ("  %-14s %s\n"):format(module:sub(#COMMANDS + 1), require(module).summary)
    end
  end
  table.sort(rows)
  io.write(USAGE)
  if #rows == 0 then return end
  io.write("\nusage: tycho COMMAND [--help] [arguments]\n", table.concat(rows))
end

---@param chunk function?
---@param problem string?
---@return function
local function loaded(chunk, problem)
  return chunk or error(setmetatable({}, { __tostring = function() return tostring(problem) end }))
end

---@param option { letter: string, value: string }
local function run_option(option)
  if option.letter == "e" then return call(loaded(load(option.value, "=(command line)"))) end
  local global, module = option.value:match "^(.-)=(.*)"
  _G[global or option.value] = call(require, module or option.value)
end

---@param command tycho.Command
---@param args string[]
---@return integer status
local function run_command(command, args)
  if FLAGS[args[1]] ~= "help" then return call(command.main, args) or 0 end
  io.write(
    "usage: ",
    command.usage:gsub("^usage: ", ""):gsub("\n$", ""),
    "\n",
    command.summary,
    "\n"
  )
  return 0
end

---@param options table
---@param words string[]
---@return integer status
local function run(options, words)
  local script, status = words[options.script], 0
  local args = script and table.move(words, options.script + 1, #words, 1, {}) or {}
  if script and not options.ended and package.preload[COMMANDS .. script] then
    status = run_command(call(require, COMMANDS .. script), args)
  elseif script and (script:find "%.tycho$" or script:find "%.onnx$") then
    loaded(nil, ("tycho: %s is a model, not a script; try: tycho run %s"):format(script, script))
  elseif script then
    local is_input = script == "-" and not options.ended
    call(loaded(loadfile(not is_input and script or nil)), table.unpack(args))
  end
  if options.interactive or not (script or options.has_code or options.version) then
    status = call(call(require, "tycho.repl.session")) and status or 1
  end
  return status
end

---@param version string
---@param words string[] with the command itself at 0
---@return integer status
local function main(version, words)
  local options, problem = read_options(words)
  if not options then
    io.stderr:write("tycho: ", problem, "\n", USAGE)
    return EXIT_USAGE
  end
  _G.arg = table.move(words, 0, #words, -(options.script or 0), {})
  if options.version then print(version) end
  if options.version and #words == 1 then return 0 end
  if options.warnings then warn "@on" end
  local core = call(require, "tycho.core")
  core.claim_sources()
  local _ <close> = call(core.watch_interrupts, true)
  for _, option in ipairs(options) do
    run_option(option)
  end
  if not options.help then return run(options, words) end
  write_help()
  return 0
end

---Gives a function that takes the result of the last call, and gives the next call to make: a
---function and its arguments. At the end it gives the exit status.
---@param version string
---@param words string[]
---@return function
return function(version, words)
  return coroutine.wrap(function() return main(version, words) end)
end
