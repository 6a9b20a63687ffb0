---@meta tycho.dist
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").dist
