---@meta tycho.nn
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").nn
