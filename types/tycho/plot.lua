---@meta tycho.plot
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").plot
