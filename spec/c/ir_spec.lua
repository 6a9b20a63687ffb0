-- What Lua cannot reach of the IR is checked by ir_check.c, which is built beside the command.
local files = require "spec.support.files"
local process = require "spec.support.process"

local ir_check = files.quote((files.tycho_path:gsub("[^/]*$", "ir_check", 1)))

describe("the IR, from C,", function()
  for _, case in ipairs {
    { "wrong_result", "rejects a result of another type than inference gives" },
    { "wrong_operand", "rejects an operand that its op cannot take" },
    { "use_before_definition", "rejects a use before the definition" },
    { "use_outside_block", "rejects a use outside the block of the definition" },
    { "missing_origin", "rejects an op without an origin" },
    { "missing_yield", "rejects a block that does not end with its results" },
    { "use_lists", "keeps use lists true through replacing and erasing" },
    { "insertion_point", "builds at the insertion point, in order" },
    { "stable_ids", "never reuses an id, and keeps ids in a copy" },
    { "other_block", "refuses a call that ends in another block than it began in" },
  } do
    it(case[2], function() process.run(ir_check .. " " .. case[1]) end)
  end
end)
