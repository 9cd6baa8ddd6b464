if vim.g.loaded_rlctl then
  return
end
vim.g.loaded_rlctl = true

if vim.fn.has("nvim-0.10") == 0 then
  vim.notify("rlctl: the plugin needs Neovim 0.10 or later", vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command("Rlctl", function(call)
  require("rlctl.command").run(call.fargs, call.bang)
end, {
  desc = "Start, follow and apply rlctl's loops",
  nargs = "*",
  bang = true,
  complete = function(lead, line, column)
    return require("rlctl.command").complete(lead, line:sub(1, column))
  end,
})

-- Once start-up is over, so that it is no slower and all of the user's config has been read.
vim.schedule(function()
  if require("rlctl.config").get().follow then
    require("rlctl.editor").attach()
  end
end)
