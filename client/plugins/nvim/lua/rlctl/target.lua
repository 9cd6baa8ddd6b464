-- Works out what a command is about: the loop, the finding, and text that was left out.

local branch = require("rlctl.branch")
local daemon = require("rlctl.daemon")
local findings = require("rlctl.findings")
local task = require("rlctl.task")

local M = {}

--- Which of the branch's loops a command takes when it is given no id.
---@class rlctl.Default
---@field kinds? string[] Only loops of these kinds.
---@field described? string Completes "this branch has no loop".
---@field prefer? fun(loop: rlctl.Loop): boolean The newest such loop is taken before any other.

---@type rlctl.Default
M.WITH_CHANGES =
  { kinds = { "fix", "until", "every", "queue" }, described = " that could have changed it" }

---@type rlctl.Default
M.WITH_FINDINGS = { kinds = { "fix", "review" }, described = " that reports findings" }

--- The loop with this id, or else one of the branch's. Starts the daemon if need be.
---@async
---@param id? integer
---@param default rlctl.Default
---@return rlctl.Loop
function M.loop(id, default)
  branch.sync()
  if id then
    return daemon.call("loop.status", { id = id })
  end
  local loop = branch.find(default.kinds, default.prefer)
  if not loop then
    task.fail("this branch has no loop" .. (default.described or ""), "`:Rlctl start` begins one")
  end
  return loop --[[@as rlctl.Loop]]
end

--- The finding at the cursor and the id of its loop, or nil if the user backs out of choosing one.
---@async
---@param command string The subcommand that asks.
---@return string?, integer?
function M.finding_at_cursor(command)
  local ids, loop = findings.under_cursor(), branch.loop
  if #ids == 0 then
    local hint = ("name one, as in `:Rlctl %s F1`"):format(command)
    task.fail("there is no finding on this line", hint)
  end
  local finding = #ids == 1 and ids[1]
    or task.await(function(resume)
      vim.ui.select(ids, { prompt = ("Which finding to %s?"):format(command) }, resume)
    end)
  return finding, loop and loop.id
end

--- The words in `args`, or else the answer to `prompt`. Nil if the user gives none.
---@async
---@param args string[]
---@param prompt string
---@return string?
function M.text(args, prompt)
  local written = table.concat(args, " ") ---@type string?
  if written == "" then
    written = task.await(function(resume)
      vim.ui.input({ prompt = prompt }, resume)
    end)
  end
  return written and vim.trim(written) ~= "" and written or nil
end

return M
