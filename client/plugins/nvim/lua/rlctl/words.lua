-- A loop, in words.

local M = {}

--- A later daemon may send any word, and a statusline would run a `%` in it.
---@param name string
---@return string
local function word(name)
  return (name:gsub("[^A-Za-z0-9]+", " "))
end

---@param loop rlctl.Loop
---@return string
function M.noun(loop)
  return loop.kind == "review" and "Review" or "Loop"
end

---@param loop rlctl.Loop
---@return string
function M.name(loop)
  return ("%s %d%s"):format(M.noun(loop), loop.id, loop.branch and " on " .. loop.branch or "")
end

---@param loop rlctl.Loop
---@return string
function M.cost(loop)
  return ("%s$%.2f"):format(loop.cost.estimated and "~" or "", loop.cost.usd)
end

---@param loop rlctl.Loop
---@return string
function M.work(loop)
  local count = loop.tally.fixes
  return loop.kind ~= "fix" and "work" or count == 1 and "1 fix" or count .. " fixes"
end

---@param loop rlctl.Loop
---@return boolean
function M.has_unapplied_changes(loop)
  return loop.changed and not loop.applied and not loop.discarded and not loop.plan.in_place
end

---@param loop rlctl.Loop
---@return string
function M.standing(loop)
  local state = loop.state
  local parts = { word(loop.outcome or state == "running" and loop.phase or state) }
  if state == "paused" and loop.pause and loop.pause ~= "user" then
    table.insert(parts, word(loop.pause))
  elseif state ~= "done" and loop.round > 0 then
    table.insert(parts, "round " .. loop.round)
  end
  if loop.tally.blocking > 0 then
    table.insert(parts, loop.tally.blocking .. " open")
  end
  if state == "done" and M.has_unapplied_changes(loop) then
    table.insert(parts, M.work(loop) .. " to apply")
  end
  if loop.discarded then
    table.insert(parts, "discarded")
  end
  if loop.stale then
    table.insert(parts, "stale")
  end
  -- A review never runs the check, so that is no news.
  if state == "done" and loop.kind ~= "review" and loop.check == "unchecked" then
    table.insert(parts, "unchecked")
  end
  if loop.following then
    table.insert(parts, "following")
  end
  table.insert(parts, M.cost(loop))
  return table.concat(parts, ", ")
end

--- The command to type next, as the plugin spells it where it has one.
---@param loop rlctl.Loop
---@return string?
function M.next(loop)
  local action = loop.next_action
  local verb = action and #action.flags == 0 and action.command
  if verb == "watch" then
    return nil
  end
  local own =
    { apply = ":Rlctl apply " .. loop.id, result = ":Rlctl findings", start = ":Rlctl start" }
  return own[verb] or loop.next
end

return M
