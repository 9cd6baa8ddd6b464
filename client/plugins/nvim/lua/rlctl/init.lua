local M = {}

--- A few words on the branch's loop, or "". They never hold a `%`.
---@return string
function M.statusline()
  return vim.g.rlctl_status or ""
end

--- The branch's loop, as `loop.result` gives it, but with lines as they are in the user's files.
---@return rlctl.Result?
function M.loop()
  return vim.deepcopy(require("rlctl.branch").loop)
end

return M
