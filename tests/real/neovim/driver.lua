-- Runs each line of stdin, a JSON string of Lua, and answers with a line of JSON.

vim.o.columns = 300

local messages = {} ---@type string[]
local seqs = {} ---@type integer[]

---@param message string
---@param level integer
rawset(vim, "notify", function(message, level)
  local names = { [vim.log.levels.WARN] = "warning: ", [vim.log.levels.ERROR] = "error: " }
  table.insert(messages, (names[level] or "") .. message)
end)

vim.api.nvim_create_autocmd("User", {
  pattern = "RlctlEvent",
  callback = function(event)
    table.insert(seqs, event.data.seq)
  end,
})

-- What the tests' code can name, besides the globals.
local scope = setmetatable({ messages = messages, seqs = seqs }, { __index = getfenv() })

--- As the editor draws it, in the form that reads `%` items in the result.
---@return string
function scope.statusline()
  return vim.api.nvim_eval_statusline("%{%v:lua.require'rlctl'.statusline()%}", { maxwidth = 200 }).str
end

---@return string[]
function scope.diagnostics()
  return vim.tbl_map(function(it)
    local level = vim.diagnostic.severity[it.severity]
    local file = vim.fn.fnamemodify(vim.fn.bufname(it.bufnr), ":.")
    return ("%s:%d %s %s %s"):format(file, it.lnum + 1, level, it.code, it.message)
  end, vim.diagnostic.get())
end

---@return string[]
function scope.quickfix()
  return vim.tbl_map(function(it)
    local file = it.bufnr > 0 and vim.fn.fnamemodify(vim.fn.bufname(it.bufnr), ":.") or ""
    return ("%s:%d %s %s"):format(file, it.lnum, it.type, it.text)
  end, vim.fn.getqflist())
end

---@param name string
---@return string
function scope.text(name)
  return table.concat(vim.api.nvim_buf_get_lines(vim.fn.bufnr(name), 0, -1, true), "\n")
end

--- The active handles of one of libuv's types.
---@param kind string
---@return integer
function scope.handles(kind)
  local count = 0
  vim.uv.walk(function(handle)
    count = count + (handle:get_type() == kind and handle:is_active() and 1 or 0)
  end)
  return count
end

---@param code string
---@return any
local function run(code)
  local chunk = loadstring("return " .. code) or assert(loadstring(code))
  return setfenv(chunk, scope)()
end

local partial = ""
vim.fn.stdioopen({
  on_stdin = function(channel, pieces)
    for index, piece in ipairs(pieces) do
      if index > 1 then
        local ok, value = pcall(run, vim.json.decode(partial))
        local reply = { value = value, error = ok and vim.v.errmsg or tostring(value) }
        vim.fn.chansend(channel, vim.json.encode(reply) .. "\n")
        partial = ""
      end
      partial = partial .. piece
    end
  end,
})
