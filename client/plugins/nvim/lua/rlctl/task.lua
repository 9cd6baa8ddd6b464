-- Coroutines, so that a series of calls reads in order and never blocks the editor.

local M = {}

--- Ends the running task.
---@param message string
---@param hint? string
function M.fail(message, hint)
  error({ message = message, hint = hint })
end

---@param work async fun()
---@param done fun(failure?: rlctl.Error)
function M.spawn(work, done)
  local thread = coroutine.create(work)
  ---@param ... any
  local function step(...)
    local ok, value = coroutine.resume(thread, ...)
    if not ok and type(value) ~= "table" then
      done({ message = "the plugin has a bug" })
      error(debug.traceback(thread, value))
    elseif coroutine.status(thread) == "dead" then
      done(value)
    else
      value(vim.schedule_wrap(step))
    end
  end
  step()
end

--- Returns what `begin` passes to its callback, back on the main loop.
---@async
---@param begin fun(resume: fun(...: any))
---@return any ...
function M.await(begin)
  return coroutine.yield(begin)
end

--- As `pcall`, which not every Lua can yield across. Returns the value, or nil and the failure.
---@async
---@param work async fun(...: any): any
---@param ... any
---@return any, rlctl.Error?
function M.try(work, ...)
  local args, value = { ... }, nil
  local failure = M.await(function(resume)
    ---@async
    M.spawn(function()
      value = work(unpack(args))
    end, resume)
  end)
  return value, failure
end

---@class rlctl.Serial
---@field private work async fun()
---@field private waiting fun(failure?: rlctl.Error)[]
---@field private busy boolean
local Serial = {}
Serial.__index = Serial

--- Work that never runs twice at once. All who ask during one run share the next.
---@param work async fun()
---@return rlctl.Serial
function M.serial(work)
  return setmetatable({ work = work, waiting = {}, busy = false }, Serial)
end

---@param done? fun(failure?: rlctl.Error)
function Serial:request(done)
  table.insert(self.waiting, done or function() end)
  self:advance()
end

--- Waits for a run that begins after this call, and fails if that does.
---@async
function Serial:run()
  local failure = M.await(function(resume)
    self:request(resume)
  end)
  if failure then
    error(failure)
  end
end

---@private
function Serial:advance()
  if self.busy or #self.waiting == 0 then
    return
  end
  local served = self.waiting
  self.waiting, self.busy = {}, true
  M.spawn(self.work, function(failure)
    self.busy = false
    for _, done in ipairs(served) do
      done(failure)
    end
    self:advance()
  end)
end

return M
