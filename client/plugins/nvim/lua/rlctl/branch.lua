-- The loop of the branch at the current directory, kept up to date by events.

local checkout = require("rlctl.checkout")
local daemon = require("rlctl.daemon")
local env = require("rlctl.env")
local task = require("rlctl.task")
local watch = require("rlctl.watch")

local M = {
  root = "",
  loop = nil, ---@type rlctl.Result?
}

---@class rlctl.Observer
---@field changed fun(before?: rlctl.Result)
---@field settled fun(loop: rlctl.Loop) A loop of the branch has just ended or paused.

local SHOWN_EVENTS = { progress = true, finding = true, note = true, round = true, ended = true }

local observer ---@type rlctl.Observer
local stop_watching ---@type fun()?

--- The loops that have had an event, and whether each is the branch's. Events do not say.
local is_ours = {} ---@type table<integer, boolean>
--- The `seq` at which each of the branch's loops was last read.
local read_at = {} ---@type table<integer, integer>
--- The `seq` at which each loop was last known to be going.
local going_at = {} ---@type table<integer, integer>

local placed = { findings = {} } ---@type rlctl.ServerStatus

---@param state string
---@return boolean
local function is_settled(state)
  return state == "done" or state == "paused"
end

--- One that is not done, or else the one to which something happened last. A discarded loop counts
--- only if it is the newest, so that discarding an old loop does not hide a later one.
---@param newest_first rlctl.Loop[]
---@return rlctl.Loop?
local function foremost(newest_first)
  local loops = vim.tbl_filter(function(loop)
    return not loop.discarded or loop == newest_first[1]
  end, newest_first)
  table.sort(loops, function(a, b)
    if (a.state == "done") ~= (b.state == "done") then
      return b.state == "done"
    end
    return a.state == "done" and a.seq > b.seq or a.state ~= "done" and a.id > b.id
  end)
  return loops[1]
end

---@async
---@param kinds? string[]
---@return rlctl.Loop[]
local function list(kinds)
  return daemon.call("loop.list", { cwd = M.root, here = true, kinds = kinds, env = env.current() }).loops
end

--- Shows the loop, with the findings' lines as they are in the user's files.
---@param loop? rlctl.Result
local function show(loop)
  local lines = {} ---@type table<string, integer?>
  for _, finding in ipairs(loop and placed.loop == loop.id and placed.findings or {}) do
    lines[finding.id] = tonumber(finding.line)
  end
  for _, finding in ipairs(loop and loop.findings or {}) do
    finding.line = finding.line and lines[finding.id] or finding.line
  end
  local before = M.loop
  M.loop = loop
  observer.changed(before)
end

--- Takes the lines at which the language server has placed the findings.
---@param status rlctl.ServerStatus
function M.place_findings(status)
  placed = status
  show(M.loop)
end

---@param loop rlctl.Loop
local function note_state(loop)
  local going = going_at[loop.id]
  if is_settled(loop.state) and going and going <= loop.seq then
    going_at[loop.id] = nil
    if going >= (read_at[loop.id] or 0) then
      observer.settled(loop)
    end
  elseif not is_settled(loop.state) then
    going_at[loop.id] = math.max(going or 0, loop.seq)
  end
  read_at[loop.id] = loop.seq
end

local function head_moved()
  if daemon.is_connected() then
    M.refresh()
  else
    -- Nobody can say whether the loop is still this branch's.
    show(nil)
  end
end

local function enter_checkout()
  local root = checkout.root()
  if root == M.root then
    return
  end
  if stop_watching then
    stop_watching()
  end
  local lock = checkout.head_lock(root)
  M.root, going_at, stop_watching = root, {}, lock and watch.path(lock, head_moved)
  show(nil)
end

---@async
local function read()
  enter_checkout()
  local heard = vim.tbl_keys(is_ours) ---@type integer[]
  local loops = list()
  for _, id in ipairs(heard) do
    is_ours[id] = false
  end
  for _, loop in ipairs(loops) do
    is_ours[loop.id] = true
  end
  local first = foremost(loops)
  show(first and daemon.call("loop.result", { id = first.id }))
  for _, loop in ipairs(loops) do
    note_state(loop)
  end
  for id in pairs(going_at) do
    going_at[id] = is_ours[id] and going_at[id] or nil
  end
end

local reader = task.serial(read)

function M.refresh()
  reader:request(function(failure)
    -- Such as a checkout that git can no longer read. What is shown would never change again.
    if failure and daemon.is_connected() then
      show(nil)
    end
  end)
end

--- Starts the daemon if need be, and reads the loop anew.
---@async
function M.sync()
  daemon.ensure()
  reader:run()
end

---@async
---@param kinds? string[]
---@param prefer? fun(loop: rlctl.Loop): boolean The newest such loop is taken before any other.
---@return rlctl.Loop?
function M.find(kinds, prefer)
  local loops = list(kinds)
  return prefer and vim.iter(loops):find(prefer) or foremost(loops)
end

---@param event rlctl.Event
local function hear(event)
  if SHOWN_EVENTS[event.type] and is_ours[event.loop] ~= false then
    is_ours[event.loop] = true
    if event.type == "progress" and not is_settled(event.data.state) then
      going_at[event.loop] = math.max(going_at[event.loop] or 0, event.seq)
    end
    M.refresh()
  end
  vim.api.nvim_exec_autocmds("User", { pattern = "RlctlEvent", data = event, modeline = false })
end

---@param by rlctl.Observer
function M.follow(by)
  observer = by
  enter_checkout()
  daemon.follow({
    event = hear,
    link_changed = function()
      is_ours = {}
      observer.changed(M.loop)
      M.refresh()
    end,
  })
end

return M
