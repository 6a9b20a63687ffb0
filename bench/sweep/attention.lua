-- Attention: Tycho's side.
local ty = require "tycho"

---@param causal? boolean
---@return function
local function attention(causal)
  return function(q, k, v, mask) return ty.attention(q, k, v, { mask = mask, causal = causal }) end
end

return {
  padding_mask = attention(),
  full_mask = attention(),
  causal_2048 = attention(true),
  windows_49 = attention(),
  full_2048 = attention(),
  one_query = attention(),
  one_query_shared = attention(),
  one_query_bf16 = attention(),
  causal_bf16 = attention(true),
}
