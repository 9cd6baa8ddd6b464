-- The subcommands that start, show, steer and end a loop.

local announce = require("rlctl.announce")
local arguments = require("rlctl.args")
local branch = require("rlctl.branch")
local daemon = require("rlctl.daemon")
local env = require("rlctl.env")
local page = require("rlctl.page")
local target = require("rlctl.target")
local task = require("rlctl.task")
local text = require("rlctl.text")
local words = require("rlctl.words")

---@type table<string, rlctl.Command>
local commands = {}

--- The options of a fix loop that need the capability `requests.v1`.
local REQUEST_OPTIONS = { "context", "follow", "pin" }

---@async
---@param kind string
---@param args string[]
local function begin(kind, args)
  local options = arguments.options(args)
  local params = { kind = kind, options = options, cwd = vim.uv.cwd(), env = env.current() }
  branch.sync()
  for _, name in ipairs(REQUEST_OPTIONS) do
    if kind == "fix" and options and options[name] ~= nil then
      daemon.expect_requests(("the option `%s`"):format(name))
    end
  end
  local loop = daemon.call("loop.start", params) ---@type rlctl.Loop
  local verb = loop.state == "done" and words.standing(loop) or "started"
  text.tell(("%s: %s."):format(words.name(loop), verb))
  announce.plan(loop)
  announce.unsaved_changes()
end

---@async
---@param args string[]
function commands.start(args)
  begin("fix", args)
end

---@async
---@param args string[]
function commands.review(args)
  begin("review", args)
end

---@async
---@param args string[]
function commands.status(args)
  arguments.expect_none(args)
  branch.sync()
  page.open(branch.loop)
end

---@async
---@param args string[]
function commands.steer(args)
  local loop = target.loop(nil, target.WITH_CHANGES)
  local message = target.text(args, ("Message for loop %d: "):format(loop.id))
  if message then
    daemon.call("loop.steer", { id = loop.id, text = message })
    text.tell(("%s: its agents will get the message."):format(words.name(loop)))
  end
end

---@param loop rlctl.Loop
---@return boolean
local function is_active(loop)
  return loop.state ~= "done" or loop.following == true
end

---@async
---@param args string[]
function commands.cancel(args)
  local id = target.loop(arguments.only_id(args), { prefer = is_active }).id
  local loop = daemon.call("loop.cancel", { id = id }) ---@type rlctl.Loop
  text.tell(("%s: %s."):format(words.name(loop), words.standing(loop)))
end

---@async
---@param args string[]
---@param force boolean
function commands.discard(args, force)
  local loop = target.loop(arguments.only_id(args), target.WITH_CHANGES)
  daemon.expect_requests("`:Rlctl discard`")
  local has_unapplied = words.has_unapplied_changes(loop)
  if not force and (has_unapplied or is_active(loop)) then
    local loss = has_unapplied and ("has %s to apply"):format(words.work(loop)) or "is still active"
    task.fail(
      ("loop %d %s"):format(loop.id, loss),
      ("discard it anyway with `:Rlctl! discard %d`"):format(loop.id)
    )
  end
  daemon.call("loop.discard", { id = loop.id })
  text.tell(("%s: discarded."):format(words.name(loop)))
end

return commands
