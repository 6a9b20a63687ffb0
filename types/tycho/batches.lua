---@meta tycho.batches
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").batches
