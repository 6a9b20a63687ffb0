-- `tycho profile`: runs a script as `tycho` would, and reports however it ends.
local command = {
  usage = [[
tycho profile [--trace FILE] [--top N] script.lua [arguments]
  --trace FILE  also write a trace that Perfetto opens
  --top N       show N rows of each table, not 20]],
  summary = "time, memory and GFLOP/s of a script, by line and by layer",
}

local EXIT_USAGE = 2

---The options by name, and in `script` the position of the script.
---@param args string[]
---@return table? options, string? problem
local function read_options(args)
  local options, at = {}, 1
  while args[at] and args[at]:find "^%-." and args[at] ~= "--" do
    local name, value = args[at]:match "^%-%-(%a+)=(.*)"
    name = name or args[at]:match "^%-%-(%a+)$"
    if name ~= "trace" and name ~= "top" then
      return nil, ("unknown option '%s'"):format(args[at])
    end
    options[name], at = value or args[at + 1], at + (value and 1 or 2)
    if not options[name] then return nil, ("no value after '--%s'"):format(name) end
  end
  local top = options.top and math.tointeger(tonumber(options.top))
  if options.top and not (top and top >= 1) then
    return nil, ("--top must be a whole number from 1 up, not '%s'"):format(options.top)
  end
  options.top, options.script = top, args[at] == "--" and at + 1 or at
  if not args[options.script] then return nil, "no script to profile" end
  return options
end

---Before the script runs, which may take hours. Appending keeps what the file holds until then.
---@param path string?
---@return string? problem
local function try_trace(path)
  if not path then return nil end
  local file <close>, problem = io.open(path, "ab")
  return not file and "cannot write the trace " .. problem or nil
end

---Starts measuring. Gives a function that reports, once, and says whether all went well.
---@param options table
---@return fun(): boolean
local function begin(options)
  local profile, report = require "tycho.profile", require "tycho.profile.report"
  local stdout, stderr, succeeded = io.stdout, io.stderr, nil
  local measurement = profile.start(options.trace)
  return function()
    if succeeded ~= nil then return succeeded end
    succeeded = false
    local _ <close> = measurement
    local result, problem, dropped = profile.finish(measurement, options.trace)
    pcall(stdout.flush, stdout) -- the script may have closed it
    stderr:write("\n", report.write(result, options.top), "\n\n")
    if problem then stderr:write("tycho: ", problem, "\n") end
    if dropped > 0 then stderr:write(("The trace lacks the last %d spans.\n"):format(dropped)) end
    succeeded = not problem
    return succeeded
  end
end

---@param args string[] the words after `profile`
---@return integer status
function command.main(args)
  local options, mistake = read_options(args)
  if not options then
    io.stderr:write("tycho: ", mistake, "\nusage: ", command.usage, "\n")
    return EXIT_USAGE
  end
  local path = args[options.script]
  local script, problem = loadfile(path ~= "-" and path or nil)
  problem = problem or try_trace(options.trace)
  if not script or problem then
    io.stderr:write("tycho: ", problem, "\n")
    return 1
  end
  local first = 0
  while arg[first - 1] do
    first = first - 1
  end
  _G.arg = table.move(arg, first, #arg, first - options.script, {})
  local finish, exit = begin(options), os.exit
  local _ <close> = setmetatable({}, { __close = finish })
  rawset(os, "exit", function(...)
    finish()
    return exit(...)
  end)
  script(table.unpack(args, options.script + 1))
  return finish() and 0 or 1
end

return command
