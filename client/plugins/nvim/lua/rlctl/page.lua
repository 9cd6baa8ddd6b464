-- The window with a loop's account.

local findings = require("rlctl.findings")
local text = require("rlctl.text")
local window = require("rlctl.window")
local words = require("rlctl.words")

local M = {}

---@param loop rlctl.Result
---@return string[]
local function account(loop)
  local lines = {} ---@type string[]
  ---@param prefix string
  ---@param paragraph? string
  local function add(prefix, paragraph)
    for line in text.plain(paragraph or ""):gmatch("[^\n]+") do
      table.insert(lines, prefix .. line)
      prefix = (" "):rep(#prefix)
    end
  end

  add("", ("%s: %s of $%.2f"):format(words.name(loop), words.standing(loop), loop.plan.max_cost))
  add("Why:   ", loop.reason)
  add("Check: ", loop.kind ~= "review" and loop.check or nil)
  add("Next:  ", words.next(loop))
  for _, note in ipairs(loop.notes) do
    add("Note:  ", note)
  end
  for _, file in ipairs(loop.left_out) do
    add("Not reviewed: ", ("%s (%s)"):format(text.one_line(file.path), file.why))
  end
  for _, finding in ipairs(loop.findings) do
    table.insert(lines, "")
    add("", text.one_line(("%s %s: %s"):format(finding.id, finding.status, finding.title)))
    add("  ", table.concat({ finding.severity, findings.place(finding) }, ", "))
    add("  ", finding.body)
    add("  Fails: ", finding.failure_scenario)
    add("  Why:   ", finding.reason)
  end
  return lines
end

---@param loop? rlctl.Result
---@param is_lost boolean
function M.update(loop, is_lost)
  if not window.is_open("status") then
    return
  end
  local lines = loop and account(loop) or { "This branch has no loop. `:Rlctl start` begins one." }
  if is_lost then
    table.insert(lines, 1, "No daemon is running, so this may be out of date.")
  end
  window.fill("status", lines)
end

---@param loop? rlctl.Result
function M.open(loop)
  window.open("status", "rlctl")
  M.update(loop, false)
end

return M
