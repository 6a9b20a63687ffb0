---@meta tycho.hub
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").hub
