-- The subcommands that list findings, and decide what happens to them.

local announce = require("rlctl.announce")
local arguments = require("rlctl.args")
local branch = require("rlctl.branch")
local checkout = require("rlctl.checkout")
local daemon = require("rlctl.daemon")
local env = require("rlctl.env")
local findings = require("rlctl.findings")
local target = require("rlctl.target")
local task = require("rlctl.task")
local text = require("rlctl.text")
local words = require("rlctl.words")

---@type table<string, rlctl.Command>
local commands = {}

---@async
---@param args string[]
function commands.findings(args)
  arguments.expect_none(args)
  local id = target.loop(nil, {}).id
  if #findings.ids() == 0 and branch.loop and branch.loop.state == "done" then
    text.tell(("loop %d left no finding to show: %s"):format(id, words.standing(branch.loop)))
  else
    findings.open_list()
  end
end

--- The finding that `args` starts with, as `[id] F2`, or else the one at the cursor. The second
--- result is the id of its loop, if that is known.
---@async
---@param args string[]
---@param command string
---@return string?, integer?
local function take_finding(args, command)
  local id = arguments.is_finding(args[2]) and arguments.take_id(args) or nil
  local finding = arguments.take_finding(args)
  if finding then
    return finding, id
  end
  return target.finding_at_cursor(command)
end

--- Calls `loop.fix`, and says which loop makes the fixes.
---@async
---@param request table The params that say what to fix.
local function request_fix(request)
  daemon.expect_requests("fixing a finding on request")
  local params = vim.tbl_extend("error", request, { cwd = vim.uv.cwd(), env = env.current() })
  local loop = daemon.call("loop.fix", params) ---@type rlctl.Loop
  local requested = table.concat(loop.plan.requested, ", ")
  local when = loop.state == "paused" and " once it is resumed" or ""
  text.tell(("%s: will fix %s%s."):format(words.name(loop), requested, when))
  -- Any other loop was running already, and its plan is no news.
  if loop.plan.only_requested then
    announce.plan(loop)
  end
  announce.unsaved_changes()
end

---@async
---@param args string[]
function commands.fix(args)
  local apply = arguments.take_switch(args, "apply")
  local first, id = take_finding(args, "fix")
  if not first then
    return
  end
  local named = { first }
  while arguments.is_finding(args[1]) do
    table.insert(named, arguments.take_finding(args))
  end
  local options = arguments.options(args)
  local loop = target.loop(id, target.WITH_FINDINGS)
  request_fix({ id = loop.id, findings = named, apply = apply, options = options })
end

---@async
---@param args string[]
---@param force boolean
commands["fix-here"] = function(args, force)
  -- Anywhere but first, `apply=true` is part of the user's text.
  local apply = args[1] == "apply=true" and arguments.take_switch(args, "apply")
  local file = checkout.buffers(checkout.root())[vim.api.nvim_get_current_buf()]
  local line = vim.fn.line(".")
  if not file then
    task.fail("the cursor is not in a file of the checkout", "move it to the code to fix")
  elseif vim.bo.modified and not force then
    task.fail(
      "this file has unsaved changes, so the agents would see other lines",
      "write or discard them, or go on with `:Rlctl!`"
    )
  end
  local problem = target.text(args, "What is wrong here? ")
  if problem then
    branch.sync()
    request_fix({ text = problem, file = file, line = line, apply = apply })
  end
end

---@async
---@param args string[]
function commands.dismiss(args)
  local finding, id = take_finding(args, "dismiss")
  if not finding then
    return
  end
  local loop = target.loop(id, target.WITH_FINDINGS)
  if loop.kind == "review" then
    daemon.expect_requests("dismissing a review's finding")
  end
  local why = target.text(args, ("Why dismiss %s? "):format(finding))
  if why then
    daemon.call("loop.dismiss", { id = loop.id, finding = finding, why = why })
    local remark = loop.kind == "review" and ". The review's decision stands." or ""
    text.tell(("dismissed %s, until its code changes%s"):format(finding, remark))
  end
end

---@async
---@param args string[]
function commands.drop(args)
  local finding, id = take_finding(args, "drop")
  if not finding then
    return
  end
  arguments.expect_none(args)
  local loop = target.loop(id, { kinds = { "fix" }, described = " that makes fixes" })
  daemon.call("loop.drop", { id = loop.id, finding = finding, env = env.current() })
  text.tell(("%s: dropped the fix of %s."):format(words.name(loop), finding))
end

return commands
