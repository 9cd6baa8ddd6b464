-- Tells the user how a loop has started.

local branch = require("rlctl.branch")
local checkout = require("rlctl.checkout")
local text = require("rlctl.text")

local M = {}

--- The earlier fixes that a new loop starts from, and the daemon's warnings about it.
---@param loop rlctl.Loop
function M.plan(loop)
  local reuse = loop.plan.reuse
  if reuse and reuse.fixes_from then
    local message = "it starts from the unapplied fixes of %s in loop %d"
    text.tell(message:format(table.concat(reuse.fixes, ", "), reuse.fixes_from))
  end
  for _, warning in ipairs(loop.plan.warnings) do
    text.tell(warning, vim.log.levels.WARN)
  end
end

function M.unsaved_changes()
  local unsaved = checkout.unsaved(branch.root)
  if unsaved then
    text.tell("the agents do not see the unsaved changes in " .. unsaved, vim.log.levels.WARN)
  end
end

return M
