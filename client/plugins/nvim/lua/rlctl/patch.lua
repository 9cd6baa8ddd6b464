-- A finding's line counts in the loop's head. Until the fixes are applied, the user's files differ.

local M = {}

--- A run of changed lines, which takes the place of `removed` lines from line `old` on.
---@class rlctl.Change
---@field old integer
---@field new integer
---@field removed integer
---@field added integer

---@alias rlctl.Patch table<string, rlctl.Change[]>

--- Leaves out the files whose names git quotes.
---@param diff string
---@return rlctl.Patch
function M.parse(diff)
  local patch = {} ---@type rlctl.Patch
  local changes = {} ---@type rlctl.Change[]
  local change ---@type rlctl.Change?
  local old, new, in_header = 0, 0, true
  for line in vim.gsplit(diff, "\n", { plain = true }) do
    local sign = line:sub(1, 1)
    if sign == "d" then
      changes, in_header = {}, true
    elseif sign == "@" then
      local from, to = line:match("^@@ %-(%d+)%S* %+(%d+)")
      old, new, change, in_header = tonumber(from, 10), tonumber(to, 10), nil, false
    elseif in_header then
      local file = line:match("^%+%+%+ b/([^\t]+)")
      if file then
        patch[file] = changes
      end
    elseif sign == "-" or sign == "+" then
      if not change then
        change = { old = old, new = new, removed = 0, added = 0 }
        table.insert(changes, change)
      end
      if sign == "-" then
        old, change.removed = old + 1, change.removed + 1
      else
        new, change.added = new + 1, change.added + 1
      end
    elseif sign ~= "\\" then
      old, new, change = old + 1, new + 1, nil
    end
  end
  return patch
end

--- Where a line was before the changes. One that they wrote is put on what it replaced.
---@param changes rlctl.Change[]
---@param line integer
---@return integer
function M.line_before(changes, line)
  local shift = 0
  for _, change in ipairs(changes) do
    if line < change.new then
      break
    elseif line < change.new + change.added then
      return change.old + math.min(line - change.new, math.max(change.removed - 1, 0))
    end
    shift = shift + change.removed - change.added
  end
  return line + shift
end

return M
