-- `:Rlctl` and its subcommands.

local branch = require("rlctl.branch")
local checkout = require("rlctl.checkout")
local daemon = require("rlctl.daemon")
local editor = require("rlctl.editor")
local env = require("rlctl.env")
local findings = require("rlctl.findings")
local page = require("rlctl.page")
local task = require("rlctl.task")
local text = require("rlctl.text")
local words = require("rlctl.words")

local M = {}

local WARN = vim.log.levels.WARN
local CHANGING_KINDS = { "fix", "until", "every", "queue" }

---@type table<string, async fun(args: string[], force: boolean)>
local commands = {}

--- `a.b=1 c=text` as `{ a = { b = 1 }, c = "text" }`.
---@param args string[]
---@return table?
local function parse_options(args)
  local options ---@type table?
  for _, arg in ipairs(args) do
    local path, written = arg:match("^([%w_][%w_.]*)=(.*)$")
    if not path then
      task.fail(
        ("`%s` is no option"):format(arg),
        "options read `base=main` or `limits.max_cost=2`"
      )
    end
    local is_json, value = pcall(vim.json.decode, written)
    if not is_json or type(value) == "number" and not written:match("^%d+%.?%d*$") then
      value = written
    end
    for key in vim.iter(vim.split(path, ".", { plain = true })):rev() do
      value = { [key] = value }
    end
    options = vim.tbl_deep_extend("force", options or {}, value)
  end
  return options
end

---@param args string[]
local function expect_none(args)
  if args[1] then
    task.fail(("unexpected argument `%s`"):format(args[1]), "see `:help :Rlctl`")
  end
end

--- The loop that `args` names, or else the branch's.
---@async
---@param args string[]
---@param kinds? string[]
---@return integer
local function loop_id(args, kinds)
  local named = (args[1] or ""):match("^%d+$")
  expect_none(vim.list_slice(args, named and 2 or 1))
  branch.sync()
  local id = named and tonumber(named, 10) or (branch.find(kinds) or {}).id
  if not id then
    local but = kinds and " that could have changed it" or ""
    task.fail("this branch has no loop" .. but, "`:Rlctl start` begins one")
  end
  return id
end

---@async
---@param kind string
---@param args string[]
local function begin(kind, args)
  local params =
    { kind = kind, options = parse_options(args), cwd = vim.uv.cwd(), env = env.current() }
  branch.sync()
  local loop = daemon.call("loop.start", params) ---@type rlctl.Loop
  local verb = loop.state == "done" and words.standing(loop) or "started"
  text.tell(("%s: %s."):format(words.name(loop), verb))
  for _, warning in ipairs(loop.plan.warnings) do
    text.tell(warning, WARN)
  end
  local unsaved = checkout.unsaved(branch.root)
  if unsaved then
    text.tell("the agents do not see the unsaved changes in " .. unsaved, WARN)
  end
end

---@async
---@param method string
---@param args string[]
---@param force boolean
---@return rlctl.Delivered
local function deliver(method, args, force)
  local id = loop_id(args, CHANGING_KINDS)
  local root = branch.root
  local unsaved = checkout.unsaved(root)
  if unsaved and not force then
    task.fail(
      "there are unsaved changes in " .. unsaved,
      "write or discard them, or go on with `:Rlctl!`"
    )
  end
  local delivered = daemon.call(method, { id = id, env = env.current() })
  checkout.reload(root)
  unsaved = checkout.unsaved(root)
  if unsaved then
    text.tell("not reloaded, to keep their unsaved changes: " .. unsaved, WARN)
  end
  return delivered
end

--- The finding at the cursor, or nil if the user backs out of choosing one.
---@async
---@return string?
local function pointed_at()
  local ids = findings.under_cursor()
  if #ids == 0 then
    task.fail("there is no finding on this line", "name one, as in `:Rlctl dismiss F1`")
  end
  return #ids == 1 and ids[1]
    or task.await(function(resume)
      vim.ui.select(ids, { prompt = "Dismiss which finding?" }, resume)
    end)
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
  expect_none(args)
  branch.sync()
  page.open(branch.loop)
end

---@async
---@param args string[]
function commands.findings(args)
  expect_none(args)
  local id = loop_id({})
  if #findings.ids() == 0 and branch.loop and branch.loop.state == "done" then
    text.tell(("loop %d left no finding to show: %s"):format(id, words.standing(branch.loop)))
  else
    findings.open_list()
  end
end

---@async
---@param args string[]
function commands.cancel(args)
  local loop = daemon.call("loop.cancel", { id = loop_id(args) }) ---@type rlctl.Loop
  text.tell(("%s: %s."):format(words.name(loop), words.standing(loop)))
end

---@async
---@param args string[]
---@param force boolean
function commands.apply(args, force)
  local loop = deliver("loop.apply", args, force)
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

---@async
---@param args string[]
---@param force boolean
function commands.undo(args, force)
  local loop = deliver("loop.undo", args, force)
  text.tell(("%s: took back %s."):format(words.name(loop), words.work(loop)))
end

---@async
---@param args string[]
function commands.dismiss(args)
  local named = (args[1] or ""):match("^F%d+$")
  local finding = named or pointed_at()
  if not finding then
    return
  end
  local id = loop_id({})
  local why = table.concat(args, " ", named and 2 or 1) ---@type string?
  if why == "" then
    why = task.await(function(resume)
      vim.ui.input({ prompt = ("Why dismiss %s? "):format(finding) }, resume)
    end)
  end
  if why and vim.trim(why) ~= "" then
    daemon.call("loop.dismiss", { id = id, finding = finding, why = why })
    text.tell(("dismissed %s, until its code changes"):format(finding))
  end
end

---@return string[]
local function names()
  local list = vim.tbl_keys(commands)
  table.sort(list)
  return list
end

---@param args string[]
---@param force boolean
function M.run(args, force)
  editor.attach()
  local name = args[1] or "status"
  ---@async
  local function work()
    if not commands[name] then
      task.fail(("`%s` is no command"):format(name), "there are " .. table.concat(names(), ", "))
    end
    commands[name](vim.list_slice(args, 2), force)
  end
  -- Scheduled, because an error message inside a command is thrown at whoever ran it.
  task.spawn(
    work,
    vim.schedule_wrap(function(failure)
      if failure then
        text.complain(failure)
      end
    end)
  )
end

---@param lead string
---@param line string The command line, up to the cursor.
---@return string[]
function M.complete(lead, line)
  local before = vim.trim(line:sub(1, #line - #lead):match("Rl%l*!?(.*)") or "")
  local choices = before == "" and names() or before == "dismiss" and findings.ids() or {}
  return vim.tbl_filter(function(choice)
    return vim.startswith(choice, lead)
  end, choices)
end

return M
