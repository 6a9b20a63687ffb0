---@meta tycho.optim
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").optim
