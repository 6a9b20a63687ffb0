-- The command line of a sample: its `--name value` options, and the other words as a list.
-- An option has the type of its default, and a number is not negative.
return function(usage, defaults)
  local options = setmetatable({}, { __index = defaults })
  local function refuse(cause)
    io.stderr:write(cause, "\nusage: ", usage, "\n")
    os.exit(2)
  end

  local words = table.move(arg, 1, #arg, 1, {})
  while words[1] do
    local word = table.remove(words, 1)
    local name = word:match "^%-%-(.+)"
    if name then
      if defaults[name] == nil then refuse("there is no option " .. word) end
      local value = table.remove(words, 1) or refuse(word .. " needs a value")
      local kind = math.type(defaults[name])
      if kind then
        value = kind == "integer" and math.tointeger(tonumber(value))
          or kind == "float" and tonumber(value)
        local wanted = kind == "integer" and "a whole number" or "a number"
        if not value or value < 0 then refuse(("%s takes %s from 0 up"):format(word, wanted)) end
      end
      options[name] = value
    else
      options[#options + 1] = word
    end
  end
  return options, refuse
end
