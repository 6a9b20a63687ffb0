---@meta tycho.linalg
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").linalg
