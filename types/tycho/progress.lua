---@meta tycho.progress
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").progress
