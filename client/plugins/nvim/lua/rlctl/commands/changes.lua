-- The subcommands that show, apply and undo a loop's changes.

local arguments = require("rlctl.args")
local branch = require("rlctl.branch")
local checkout = require("rlctl.checkout")
local daemon = require("rlctl.daemon")
local env = require("rlctl.env")
local target = require("rlctl.target")
local task = require("rlctl.task")
local text = require("rlctl.text")
local window = require("rlctl.window")
local words = require("rlctl.words")

---@type table<string, rlctl.Command>
local commands = {}

local WARN = vim.log.levels.WARN

---@async
---@param method string
---@param loop rlctl.Loop
---@param force boolean
---@return rlctl.Delivered
local function deliver(method, loop, force)
  local root = branch.root
  local unsaved = checkout.unsaved(root)
  if unsaved and not force then
    task.fail(
      "there are unsaved changes in " .. unsaved,
      "write or discard them, or go on with `:Rlctl!`"
    )
  end
  local delivered = daemon.call(method, { id = loop.id, env = env.current() })
  checkout.reload(root)
  unsaved = checkout.unsaved(root)
  if unsaved then
    text.tell("not reloaded, to keep their unsaved changes: " .. unsaved, WARN)
  end
  return delivered
end

---@async
---@param args string[]
---@param force boolean
function commands.apply(args, force)
  local chosen = target.loop(arguments.only_id(args), target.WITH_CHANGES)
  local loop = deliver("loop.apply", chosen, force)
  if not loop.moved then
    text.tell(("%s: nothing changed, as it was applied already."):format(words.name(loop)))
    return
  end
  text.tell(
    ("%s: applied %s. `:Rlctl undo` reverses this."):format(words.name(loop), words.work(loop))
  )
  if loop.replayed then
    text.tell(
      "the branch had moved, so the changes were replayed on top, where no check has run",
      WARN
    )
  end
end

---@param loop rlctl.Loop
---@return boolean
local function is_applied(loop)
  return loop.applied
end

---@async
---@param args string[]
---@param force boolean
function commands.undo(args, force)
  local default = vim.tbl_extend("error", target.WITH_CHANGES, { prefer = is_applied })
  local loop = deliver("loop.undo", target.loop(arguments.only_id(args), default), force)
  text.tell(("%s: took back %s."):format(words.name(loop), words.work(loop)))
end

---@param files rlctl.FileStat[]
---@return string[]
local function stat_lines(files)
  return vim.tbl_map(function(file)
    return ("%s | +%d -%d"):format(text.one_line(file.path), file.added, file.removed)
  end, files)
end

---@async
---@param args string[]
function commands.diff(args)
  local stat = arguments.take_switch(args, "stat")
  local id = arguments.take_id(args)
  local finding = arguments.take_finding(args)
  arguments.expect_none(args)
  local loop = target.loop(id, target.WITH_CHANGES)
  if stat then
    daemon.expect_requests("the option `stat`")
  end
  local params = { id = loop.id, finding = finding, stat = stat or nil, env = env.current() }
  local patch = daemon.call("loop.diff", params) ---@type rlctl.Diff
  local lines = stat and stat_lines(patch.files or {})
    or vim.split(text.plain(patch.diff), "\n", { plain = true, trimempty = true })
  if #lines == 0 then
    text.tell(("%s has changed nothing."):format(words.name(loop)))
  else
    window.open("diff", "diff")
    window.fill("diff", lines)
  end
end

return commands
