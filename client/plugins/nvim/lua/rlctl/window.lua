-- The plugin's read-only windows. Each has a name, and shows the buffer `rlctl://NAME`.

local M = {}

local buffers = {} ---@type table<string, integer>

---@param name string
---@return boolean
function M.is_open(name)
  return buffers[name] ~= nil and vim.api.nvim_buf_is_loaded(buffers[name])
end

--- Moves the cursor to the window, and opens it first if need be.
---@param name string
---@param filetype string
function M.open(name, filetype)
  local window = buffers[name] and vim.fn.win_findbuf(buffers[name])[1]
  if window then
    vim.api.nvim_set_current_win(window)
    return
  end
  vim.cmd("botright 12new")
  local buffer = vim.api.nvim_get_current_buf()
  buffers[name] = buffer
  -- With modelines, an agent's text could set options.
  vim.cmd("setlocal buftype=nofile bufhidden=wipe nobuflisted noswapfile nomodeline")
  vim.cmd("setlocal wrap linebreak breakindent nonumber norelativenumber")
  vim.api.nvim_buf_set_name(buffer, "rlctl://" .. name)
  vim.keymap.set("n", "q", "<Cmd>quit<CR>", { buffer = buffer, desc = "Close" })
  vim.bo[buffer].filetype = filetype
end

--- Replaces the text of a window that is open.
---@param name string
---@param lines string[]
function M.fill(name, lines)
  local buffer = buffers[name]
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
end

return M
