-- What lies behind each iterator of ty.batches, which ty.read shares with it.

---@type table<table, { reader: userdata, structure: any, count: integer }>
return setmetatable({}, { __mode = "k" })
