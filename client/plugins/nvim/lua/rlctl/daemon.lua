-- The link to the daemon: found through `rlctl daemon`, and taken up again whenever one listens.

local config = require("rlctl.config")
local env = require("rlctl.env")
local rpc = require("rlctl.rpc")
local task = require("rlctl.task")
local watch = require("rlctl.watch")

local M = {}

local PROTOCOL = 1

---@class rlctl.Follower
---@field event fun(event: rlctl.Event)
---@field link_changed fun()

local follower ---@type rlctl.Follower
local connection ---@type rlctl.Connection?
local hello ---@type rlctl.Hello The greeting of the daemon behind `connection`.
local socket ---@type string?
local stop_watching ---@type fun()?
local dialer ---@type rlctl.Serial

--- The latest event that is known to exist.
local last ---@type { loop: integer, seq: integer }?

---@type rlctl.Listener
local listener = {
  notified = function(method, params)
    if method == "loop.event" then
      local event = params.result ---@type rlctl.Event
      last = { loop = event.loop, seq = event.seq }
      follower.event(event)
    end
  end,
  closed = function(closed)
    if closed == connection then
      connection = nil
      follower.link_changed()
      dialer:request()
    end
  end,
}

--- A state folder that was deleted counts from 1 again, and would say nothing until `last`.
---@async
---@param to rlctl.Connection
---@param event { loop: integer, seq: integer }
---@return boolean
local function remembers(to, event)
  local page = to:call("loop.list", { limit = 1 }) ---@type { loops: rlctl.Loop[] }
  local newest = page.loops[1]
  return newest ~= nil
    and newest.id >= event.loop
    and to:call("loop.status", { id = event.loop }).seq >= event.seq
end

---@async
---@param to rlctl.Connection
local function subscribe(to)
  hello = to:call("daemon.hello")
  if hello.protocol ~= PROTOCOL then
    local message = "the daemon (%s) speaks protocol %s, and the plugin %d"
    task.fail(
      message:format(hello.version, hello.protocol, PROTOCOL),
      "install both from one version of rlctl"
    )
  end
  if last then
    to:call(
      "loop.subscribe",
      { after_seq = last.seq > 0 and remembers(to, last) and last.seq or 0 }
    )
    return
  end
  to:call("loop.subscribe")
  -- The connection may be lost before its first event.
  local newest = to:call("loop.list", { limit = 1 }).loops[1] ---@type rlctl.Loop?
  last = last or { loop = newest and newest.id or 0, seq = newest and newest.seq or 0 }
end

---@async
local function dial()
  if connection or not socket then
    return
  end
  local fresh = rpc.connect(socket, listener)
  local _, failure = task.try(subscribe, fresh)
  if failure or not fresh:is_open() then
    fresh:close()
    error(failure or rpc.LOST)
  end
  connection = fresh
  follower.link_changed()
end

dialer = task.serial(dial)

---@async
---@param action "start"|"status"
local function locate(action)
  local program = config.get().program
  if vim.fn.executable(program) == 0 then
    task.fail("cannot run " .. program, "install rlctl, or set `program` in `vim.g.rlctl`")
  end
  ---@type vim.SystemCompleted
  local ran = task.await(function(resume)
    local options = { env = env.current(), clear_env = true }
    local ok, cause = pcall(vim.system, { program, "daemon", action, "--json" }, options, resume)
    if not ok then
      resume({ stderr = cause })
    end
  end)
  local status = rpc.decode(ran.stdout or "") or {} ---@type { socket?: string, error?: rlctl.Error }
  if not status.socket then
    local cause = ("`%s daemon %s` failed: %s"):format(program, action, vim.trim(ran.stderr or ""))
    error(status.error or { message = cause })
  end
  if status.socket ~= socket then
    if stop_watching then
      stop_watching()
    end
    socket = status.socket
    -- A dial between the daemon's `bind` and `listen` is refused, but its `chmod` comes after both.
    stop_watching = watch.path(status.socket, function()
      dialer:request()
    end)
  end
end

--- Follows the daemon whenever one runs. Starts none, and reports no failure.
---@param by rlctl.Follower
function M.follow(by)
  follower = by
  ---@async
  task.spawn(function()
    locate("status")
  end, function()
    dialer:request()
  end)
end

--- Starts the daemon if need be.
---@async
function M.ensure()
  if not connection then
    locate("start")
    dialer:run()
  end
end

---@return boolean
function M.is_connected()
  return connection ~= nil
end

--- Fails if the connected daemon lacks the capability `requests.v1`.
---@param feature string What needs it, for the message.
function M.expect_requests(feature)
  if not vim.list_contains(hello.capabilities, "requests.v1") then
    task.fail(
      ("the daemon (%s) is too old for %s"):format(hello.version, feature),
      "update rlctl and run `rlctl daemon stop`; the next command starts the new daemon"
    )
  end
end

---@async
---@param method string
---@param params table
---@return any
function M.call(method, params)
  return (connection or error(rpc.LOST)):call(method, params)
end

return M
