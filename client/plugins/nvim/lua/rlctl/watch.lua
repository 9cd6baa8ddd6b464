local M = {}

--- Calls `changed` whenever something happens to `path`, whose folders need not exist yet.
---@param path string
---@param changed fun()
---@return fun() stop
function M.path(path, changed)
  local handle = assert(vim.uv.new_fs_event())
  local function arm()
    local child, folder = path, vim.fs.dirname(path)
    while not vim.uv.fs_stat(folder) and folder ~= child do
      child, folder = folder, vim.fs.dirname(folder)
    end
    local on_event = vim.schedule_wrap(function(_, name)
      -- A folder that is removed reports its own name.
      local matters = not name or name == vim.fs.basename(child) or name == vim.fs.basename(folder)
      if matters and not handle:is_closing() then
        arm()
        changed()
      end
    end)
    handle:stop()
    handle:start(folder, {}, on_event)
    if child ~= path and vim.uv.fs_stat(child) then
      arm()
    end
  end
  arm()
  return function()
    handle:close()
  end
end

return M
