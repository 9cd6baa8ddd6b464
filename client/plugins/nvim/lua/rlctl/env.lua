local M = {}

--- The sequences of more than one byte, from table 3-7 of the Unicode standard.
local SEQUENCES = {
  "[\194-\223][\128-\191]",
  "\224[\160-\191][\128-\191]",
  "[\225-\236\238\239][\128-\191][\128-\191]",
  "\237[\128-\159][\128-\191]",
  "\240[\144-\191][\128-\191][\128-\191]",
  "[\241-\243][\128-\191][\128-\191][\128-\191]",
  "\244[\128-\143][\128-\191][\128-\191]",
}

---@param text string
---@return boolean
function M.is_utf8(text)
  for _, sequence in ipairs(SEQUENCES) do
    text = text:gsub(sequence, ".")
  end
  return not text:find("[\128-\255]")
end

--- The editor's environment, without the variables that JSON cannot hold.
---@return table<string, string>
function M.current()
  local env = vim.empty_dict() ---@type table<string, string>
  for name, value in pairs(vim.uv.os_environ()) do
    if M.is_utf8(name .. "=" .. value) then
      env[name] = value
    end
  end
  -- The buffers are this machine's files, so the daemon must be this machine's too.
  env.RLCTL_HOST = nil
  return env
end

return M
