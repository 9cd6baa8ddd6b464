-- Makes the text of agents and of git fit to be shown, and shows it.

local M = {}

local PREFIX = "rlctl: "

--- Without colour codes, control characters other than newlines, and marks that reorder text.
---@param text string
---@return string
function M.plain(text)
  return (
    text
      :gsub("\27%[[0-?]*[ -/]*[@-~]", "")
      :gsub("\t", "  ")
      :gsub("[%z\1-\9\11-\31\127]", "")
      :gsub("\194[\128-\159]", "")
      :gsub("\226\128[\170-\174]", "")
      :gsub("\226\129[\166-\169]", "")
  )
end

---@param text string
---@return string
function M.one_line(text)
  return vim.trim((M.plain(text):gsub("[ \n]+", " ")))
end

---@param message string
---@param level? integer
function M.tell(message, level)
  vim.notify(PREFIX .. M.plain(message), level or vim.log.levels.INFO)
end

--- For news that nobody asked for. More than a line would raise a prompt, which takes the next key.
---@param message string
---@param brief string In ASCII, for when `message` does not fit.
---@param level integer
function M.mention(message, brief, level)
  local room = vim.v.echospace - #PREFIX
  M.tell(vim.fn.strdisplaywidth(M.plain(message)) <= room and message or brief:sub(1, room), level)
end

---@param failure rlctl.Error
function M.complain(failure)
  local hint = failure.hint and "\nhint: " .. failure.hint or ""
  M.tell(failure.message .. hint, vim.log.levels.ERROR)
end

return M
