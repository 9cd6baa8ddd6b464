local M = {}

---@class rlctl.Config
---@field program string
---@field follow boolean

---@return rlctl.Config
function M.get()
  local config = vim.tbl_extend("keep", vim.g.rlctl or {}, { program = "rlctl", follow = true })
  -- Vimscript's false is 0.
  return { program = config.program, follow = config.follow and config.follow ~= 0 }
end

return M
