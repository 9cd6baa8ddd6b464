-- Runs and completes `:Rlctl`. The subcommands are in `commands/`.

local editor = require("rlctl.editor")
local findings = require("rlctl.findings")
local task = require("rlctl.task")
local text = require("rlctl.text")

local M = {}

--- `force` is true after `:Rlctl!`.
---@alias rlctl.Command async fun(args: string[], force: boolean)

---@type table<string, rlctl.Command>
local commands = vim.tbl_extend(
  "error",
  require("rlctl.commands.changes"),
  require("rlctl.commands.findings"),
  require("rlctl.commands.loops")
)

--- The options that complete, by subcommand.
local OPTIONS = {
  diff = { "stat=true" },
  fix = { "apply=true" },
  ["fix-here"] = { "apply=true" },
  review = { "context=" },
  start = { "context=", "follow=true", "fresh=true", "no_fix=true", "pin=true" },
}

local TAKES_FINDING = { diff = true, dismiss = true, drop = true, fix = true }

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

--- What may follow the subcommand `name`, where the user has typed `lead`.
---@param name string
---@param lead string
---@return string[]
local function argument_choices(name, lead)
  local options = OPTIONS[name] or {}
  local path = lead:match("^context=(.*)")
  if path and vim.list_contains(options, "context=") then
    return vim.tbl_map(function(file)
      return "context=" .. vim.fn.escape(file, " \\")
    end, vim.fn.getcompletion(path, "file"))
  end
  return vim.list_extend(TAKES_FINDING[name] and findings.ids() or {}, options)
end

---@param lead string
---@param line string The command line, up to the cursor.
---@return string[]
function M.complete(lead, line)
  local name = line:sub(1, #line - #lead):match("Rl%l*!?%s+(%S+)")
  return vim.tbl_filter(function(choice)
    return vim.startswith(choice, lead)
  end, name and argument_choices(name, lead) or names())
end

return M
