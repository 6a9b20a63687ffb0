std = "lua54"
max_line_length = 100
max_code_line_length = 110 -- StyLua itself overshoots a little when it collapses a function
codes = true
self = false -- a method need not use its self

files["spec"] = { std = "+busted" }
files["samples/*_spec.lua"] = { std = "+busted" }
files["spec/data"] = { max_line_length = false }
files["samples/host/agents"] = { read_globals = { "ty" } } -- their host gives it
