-- Loading and saving files.
local core = require "tycho.core"

return { load = core.load }
