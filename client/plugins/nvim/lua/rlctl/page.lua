-- The window with a loop's account.

local findings = require("rlctl.findings")
local text = require("rlctl.text")
local words = require("rlctl.words")

local M = {}

local buffer ---@type integer?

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
  if not buffer or not vim.api.nvim_buf_is_loaded(buffer) then
    return
  end
  local lines = loop and account(loop) or { "This branch has no loop. `:Rlctl start` begins one." }
  if is_lost then
    table.insert(lines, 1, "No daemon is running, so this may be out of date.")
  end
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
end

---@param loop? rlctl.Result
function M.open(loop)
  local window = buffer and vim.fn.win_findbuf(buffer)[1]
  if window then
    vim.api.nvim_set_current_win(window)
  else
    vim.cmd("botright 12new")
    buffer = vim.api.nvim_get_current_buf()
    -- With modelines, a finding's text could set options.
    vim.cmd("setlocal buftype=nofile bufhidden=wipe nobuflisted noswapfile nomodeline")
    vim.cmd("setlocal wrap linebreak breakindent nonumber norelativenumber")
    vim.api.nvim_buf_set_name(buffer, "rlctl://status")
    vim.keymap.set("n", "q", "<Cmd>quit<CR>", { buffer = buffer, desc = "Close" })
    vim.bo[buffer].filetype = "rlctl"
  end
  M.update(loop, false)
end

return M
