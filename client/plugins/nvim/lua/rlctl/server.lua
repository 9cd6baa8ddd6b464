-- Runs `rlctl lsp`, which marks the findings in buffers and follows them through each edit.

local checkout = require("rlctl.checkout")
local config = require("rlctl.config")

local M = {}

---@class rlctl.ServerStatus
---@field loop? integer
---@field findings { id: string, line?: integer }[]

local client_id ---@type integer?
local served_root ---@type string?

--- Has the server cover the buffers of the checkout at `root`, and starts it if need be.
---@param root string
---@param on_status fun(status: rlctl.ServerStatus)
function M.attach(root, on_status)
  if root ~= served_root then
    local earlier = client_id and vim.lsp.get_client_by_id(client_id)
    if earlier then
      earlier:stop()
    end
    served_root = root
    client_id = vim.lsp.start({
      name = "rlctl",
      cmd = { config.get().program, "lsp" },
      root_dir = root,
      init_options = { status = true, quiet = true },
      -- After a crash, the next change of the loop or the next file that is opened starts it again.
      on_exit = function(_, _, ended_id)
        if ended_id == client_id then
          client_id, served_root = nil, nil
        end
      end,
      handlers = {
        ["rlctl/status"] = function(_, status)
          on_status(status)
        end,
      },
    }, { attach = false })
  end
  for buffer in pairs(checkout.buffers(root)) do
    if client_id and not vim.lsp.buf_is_attached(buffer, client_id) then
      vim.lsp.buf_attach_client(buffer, client_id)
    end
  end
end

return M
