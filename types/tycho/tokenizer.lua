---@meta tycho.tokenizer
-- Written by scripts/definitions.lua. Do not edit.
return require("tycho").tokenizer
