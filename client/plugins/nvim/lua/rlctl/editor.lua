-- Brings the branch's loop to every place where the editor shows it.

local branch = require("rlctl.branch")
local checkout = require("rlctl.checkout")
local daemon = require("rlctl.daemon")
local findings = require("rlctl.findings")
local page = require("rlctl.page")
local server = require("rlctl.server")
local text = require("rlctl.text")
local words = require("rlctl.words")

local M = {}

local is_attached = false

--- The commit with the loop's changes, if they are in the user's files.
---@param loop? rlctl.Loop
---@return string?
local function applied_head(loop)
  return loop and loop.applied and loop.head or nil
end

--- The server starts only once there is a finding to mark.
local function mark_findings()
  if branch.loop and #branch.loop.findings > 0 then
    server.attach(branch.root, branch.place_findings)
  end
end

---@param before? rlctl.Result
local function changed(before)
  local loop = branch.loop
  local is_lost = loop ~= nil and loop.state ~= "done" and not daemon.is_connected()
  local status = loop and "rlctl: " .. (is_lost and "no daemon" or words.standing(loop)) or ""
  if status ~= vim.g.rlctl_status then
    vim.g.rlctl_status = status
    vim.cmd("redrawstatus!")
  end
  if loop and applied_head(loop) ~= applied_head(before) then
    checkout.reload(branch.root)
  end
  mark_findings()
  findings.update(branch.root, loop)
  page.update(loop, is_lost)
  vim.schedule(function()
    vim.api.nvim_exec_autocmds("User", { pattern = "RlctlUpdate", modeline = false })
  end)
end

--- Says so, unless the user brought it about.
---@param loop rlctl.Loop
local function settled(loop)
  if loop.outcome == "cancelled" or loop.pause == "user" then
    return
  end
  local is_well = vim.list_contains({ "converged", "approved", "completed" }, loop.outcome)
  local sentences = { ("%s: %s."):format(words.name(loop), words.standing(loop)) }
  if not is_well and loop.reason then
    table.insert(sentences, "Why: " .. text.one_line(loop.reason) .. ".")
  end
  local command = words.next(loop)
  table.insert(sentences, command and "Next: " .. command or "")
  local brief = ("%s %d: %s."):format(words.noun(loop), loop.id, words.standing(loop))
  local level = is_well and vim.log.levels.INFO or vim.log.levels.WARN
  text.mention(vim.trim(table.concat(sentences, " ")), brief, level)
end

function M.attach()
  if is_attached then
    return
  end
  is_attached = true
  branch.follow({ changed = changed, settled = settled })

  local group = vim.api.nvim_create_augroup("rlctl", {})
  vim.api.nvim_create_autocmd({ "DirChanged", "FocusGained" }, {
    group = group,
    callback = function(event)
      -- With 'autochdir', every change of buffer is one of directory.
      if event.event == "FocusGained" or checkout.root() ~= branch.root then
        vim.schedule(branch.refresh)
      end
    end,
  })
  vim.api.nvim_create_autocmd({ "BufReadPost", "BufFilePost" }, {
    group = group,
    callback = vim.schedule_wrap(mark_findings),
  })
end

return M
