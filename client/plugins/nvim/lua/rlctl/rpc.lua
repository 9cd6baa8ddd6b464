-- One JSON-RPC connection, with a message on each line.

local env = require("rlctl.env")
local task = require("rlctl.task")

local M = {}

---@class rlctl.Message
---@field id? integer
---@field method? string
---@field params? any
---@field result? any
---@field error? { message: string, data?: { hint?: string } }

---@class rlctl.Listener
---@field notified fun(method: string, params: any)
---@field closed fun(connection: rlctl.Connection)

---@class rlctl.Connection
---@field package pipe uv.uv_pipe_t
---@field package listener rlctl.Listener
---@field package pending table<integer, fun(reply?: rlctl.Message)>
---@field package last_id integer
---@field package partial string[]
local Connection = {}
Connection.__index = Connection

---@type rlctl.Error
M.LOST = {
  message = "the connection to the daemon was lost",
  hint = "`:Rlctl status` shows where the loop stands",
}

---@param json string
---@return table?
function M.decode(json)
  local ok, value = pcall(vim.json.decode, json, { luanil = { object = true } })
  return ok and type(value) == "table" and value or nil
end

---@async
---@param path string
---@param listener rlctl.Listener
---@return rlctl.Connection
function M.connect(path, listener)
  -- Calls carry the environment, and libuv cannot ask who is at the other end.
  local socket = vim.uv.fs_lstat(path)
  if socket and socket.uid ~= vim.uv.getuid() then
    task.fail(path .. " belongs to another user", "set RLCTL_HOME to a folder of your own")
  end
  local pipe = assert(vim.uv.new_pipe())
  local refusal = not socket and "ENOENT"
    or task.await(function(resume)
      pipe:connect(path, resume)
    end)
  if refusal then
    pipe:close()
    task.fail(("cannot connect to %s: %s"):format(path, refusal), "try `rlctl daemon status`")
  end
  local fields = { pipe = pipe, listener = listener, pending = {}, last_id = 0, partial = {} }
  local connection = setmetatable(fields, Connection)
  pipe:read_start(vim.schedule_wrap(function(_, chunk)
    if chunk then
      connection:receive(chunk)
    else
      connection:close()
    end
  end))
  return connection
end

---@async
---@param method string
---@param params? table
---@return any
function Connection:call(method, params)
  self.last_id = self.last_id + 1
  local id = self.last_id
  local line = vim.json.encode({ jsonrpc = "2.0", id = id, method = method, params = params })
  -- The daemon could not read the id of such a request, so its refusal would reach nobody.
  if not env.is_utf8(line) then
    task.fail("a path or an argument is not UTF-8")
  end
  ---@type rlctl.Message|false|nil
  local reply = self:is_open()
    and task.await(function(resume)
      self.pending[id] = resume
      self.pipe:write(line .. "\n")
    end)
  if not reply then
    error(M.LOST)
  elseif reply.error then
    task.fail(reply.error.message, vim.tbl_get(reply.error, "data", "hint"))
  end
  return reply.result
end

---@return boolean
function Connection:is_open()
  return not self.pipe:is_closing()
end

function Connection:close()
  if not self:is_open() then
    return
  end
  self.pipe:close()
  for _, resume in pairs(self.pending) do
    resume()
  end
  self.pending = {}
  self.listener.closed(self)
end

---@package
---@param chunk string
function Connection:receive(chunk)
  for index, piece in ipairs(vim.split(chunk, "\n", { plain = true })) do
    if index > 1 then
      self:dispatch(M.decode(table.concat(self.partial)) or {})
      self.partial = {}
    end
    table.insert(self.partial, piece)
  end
end

---@private
---@param message rlctl.Message
function Connection:dispatch(message)
  if message.method then
    -- On its own turn, so that an error in a user's autocommand costs no other message.
    vim.schedule(function()
      self.listener.notified(message.method, message.params)
    end)
  elseif self.pending[message.id] then
    self.pending[message.id](message)
    self.pending[message.id] = nil
  end
end

return M
