-- Findings in the quickfix list.

local checkout = require("rlctl.checkout")
local text = require("rlctl.text")

local M = {}

local LEVEL = vim.diagnostic.severity
local QUICKFIX_TYPES = { "E", "W", "I", "N" }
local FIXED_BY_LOOP = { fixed = true, fixed_indirectly = true }

---@class rlctl.Mark
---@field finding rlctl.Finding
---@field level vim.diagnostic.Severity
---@field path? string

local marks = {} ---@type rlctl.Mark[]
local title = "rlctl"
local list_id ---@type integer?

-- What was last handed over. To hand it over again would move it back from where edits took it.
local listed ---@type table?

--- Nil for a finding that no longer concerns the user's code, or whose loop was discarded.
---@param finding rlctl.Finding
---@param loop rlctl.Loop
---@return vim.diagnostic.Severity?
local function level_of(finding, loop)
  local status = finding.status
  if loop.discarded then
    return nil
  elseif status == "open" or status == "unresolved" then
    local is_grave = finding.severity == "high" or finding.severity == "critical"
    return is_grave and LEVEL.ERROR or LEVEL.WARN
  elseif
    status == "deferred"
    or status == "needs_you"
    or FIXED_BY_LOOP[status] and not loop.applied
  then
    return LEVEL.INFO
  end
  return status == "suggestion" and LEVEL.HINT or nil
end

---@param finding rlctl.Finding
---@return string
local function headline(finding)
  local status = FIXED_BY_LOOP[finding.status] and "fix not applied" or finding.status
  return text.one_line(("%s (%s, %s)"):format(finding.title, finding.severity, status))
end

---@param finding rlctl.Finding
---@return string?
function M.place(finding)
  return finding.file
    and text.one_line(finding.file) .. (finding.line and ":" .. finding.line or "")
end

---@param mark rlctl.Mark
---@return integer
local function line_of(mark)
  return math.min(math.max(mark.finding.line or 1, 1), 2 ^ 31 - 1)
end

---@param mark rlctl.Mark
---@return vim.quickfix.entry
local function entry(mark)
  local finding = mark.finding
  local elsewhere = not mark.path and M.place(finding)
  return {
    filename = mark.path,
    lnum = mark.path and line_of(mark),
    type = QUICKFIX_TYPES[mark.level],
    text = ("%s %s%s"):format(
      finding.id,
      headline(finding),
      elsewhere and " in " .. elsewhere or ""
    ),
    user_data = { rlctl = finding.id },
  }
end

--- Its place in the stack of quickfix lists, unless it has dropped out.
---@return integer?
local function list_number()
  local number = list_id and vim.fn.getqflist({ id = list_id, nr = 0 }).nr or 0
  return number > 0 and number or nil
end

local function fill_list()
  local content = { title = title, items = vim.tbl_map(entry, marks) }
  if list_number() and not vim.deep_equal(content, listed) then
    listed = content
    local index = math.min(vim.fn.getqflist({ id = list_id, idx = 0 }).idx, #marks)
    vim.fn.setqflist(
      {},
      "r",
      vim.tbl_extend("error", content, { id = list_id, idx = math.max(index, 1) })
    )
  end
end

---@param root string
---@param loop? rlctl.Result
function M.update(root, loop)
  marks, title = {}, loop and "rlctl: loop " .. loop.id or "rlctl"
  for level = LEVEL.ERROR, LEVEL.HINT do
    for _, finding in ipairs(loop and loop.findings or {}) do
      if loop and level_of(finding, loop) == level then
        table.insert(
          marks,
          { finding = finding, level = level, path = checkout.file(root, finding.file) }
        )
      end
    end
  end
  fill_list()
end

---@return string[]
function M.ids()
  return vim.tbl_map(function(mark)
    return mark.finding.id
  end, marks)
end

function M.open_list()
  local number = list_number()
  if number then
    vim.cmd(("silent %dchistory"):format(number))
  else
    vim.fn.setqflist({}, " ", { nr = "$", title = title })
    list_id, listed = vim.fn.getqflist({ id = 0 }).id, nil
    fill_list()
  end
  vim.cmd("botright copen")
end

--- The ids of the findings on the cursor's line, in a file or in the quickfix window.
---@return string[]
function M.under_cursor()
  local line = vim.fn.line(".")
  if vim.fn.win_gettype() == "quickfix" then
    local data = (vim.fn.getqflist()[line] or {}).user_data
    return { type(data) == "table" and data.rlctl or nil }
  end
  local ids = {} ---@type string[]
  for _, diagnostic in ipairs(vim.diagnostic.get(0, { lnum = line - 1 })) do
    if diagnostic.source == "rlctl" then
      table.insert(ids, tostring(diagnostic.code))
    end
  end
  return ids
end

return M
