-- The files that the editor is working in.

local text = require("rlctl.text")

local M = {}

--- The top of the checkout that holds the current directory, or else that directory.
---@return string
function M.root()
  local cwd = vim.uv.cwd() or "/"
  local git = vim.fs.find(".git", { path = cwd, upward = true })[1]
  return git and vim.fs.dirname(git) or cwd
end

--- The file that git makes and removes at each commit and each switch of branch.
---@param root string
---@return string?
function M.head_lock(root)
  local git = root .. "/.git"
  local stat = vim.uv.fs_stat(git)
  if stat and stat.type == "file" and vim.fn.filereadable(git) == 1 then
    local linked = (vim.fn.readfile(git, "", 1)[1] or ""):match("^gitdir: (.+)") or ".git"
    git = vim.startswith(linked, "/") and linked or root .. "/" .. linked
  end
  return stat and git .. "/HEAD.lock"
end

--- The real path of a file that an agent named, if that is a plain file inside the checkout.
---@param root string
---@param name? string
---@return string?
function M.file(root, name)
  local path = name and not name:find("%z") and vim.uv.fs_realpath(root .. "/" .. name) or nil
  local stat = path and vim.startswith(path, root .. "/") and vim.uv.fs_stat(path)
  return stat and stat.type == "file" and path or nil
end

--- The loaded buffers of the checkout's files, each with its real path.
---@param root string
---@return table<integer, string>
function M.buffers(root)
  local paths = {} ---@type table<integer, string>
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].buftype == "" then
      local name = vim.api.nvim_buf_get_name(buffer)
      local path = vim.uv.fs_realpath(name) or name
      paths[buffer] = vim.startswith(path, root .. "/") and path or nil
    end
  end
  return paths
end

--- The names of the files with unsaved changes, if there are any.
---@param root string
---@return string?
function M.unsaved(root)
  local names = {} ---@type string[]
  for buffer, path in pairs(M.buffers(root)) do
    if vim.bo[buffer].modified then
      table.insert(names, path:sub(#root + 2))
    end
  end
  table.sort(names)
  return names[1] and table.concat(names, ", ")
end

--- Reads the files that have changed again, other than those with unsaved changes.
---@param root string
function M.reload(root)
  local autoread = vim.go.autoread
  vim.go.autoread = true
  for buffer in pairs(M.buffers(root)) do
    if vim.api.nvim_buf_is_loaded(buffer) and not vim.bo[buffer].modified then
      -- A failing autocommand must not keep the other files from being read.
      local ok, cause = pcall(vim.api.nvim_command, "checktime " .. buffer)
      if not ok then
        text.tell(tostring(cause), vim.log.levels.WARN)
      end
    end
  end
  vim.go.autoread = autoread
end

return M
