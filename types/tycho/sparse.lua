---@meta tycho.sparse
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").sparse
