-- Parses the arguments of `:Rlctl`. Each `take_` function removes what it reads from `args`.

local task = require("rlctl.task")

local M = {}

local OPTION = "^([%w_][%w_.]*)=(.*)$"

---@param arg? string
---@return boolean
function M.is_finding(arg)
  return arg ~= nil and arg:match("^F%d+$") ~= nil
end

---@param args string[]
---@return integer?
function M.take_id(args)
  if args[1] and args[1]:match("^%d+$") then
    return tonumber(table.remove(args, 1), 10)
  end
end

---@param args string[]
---@return string?
function M.take_finding(args)
  return M.is_finding(args[1]) and table.remove(args, 1) or nil
end

--- Whether `args` has `name=true`.
---@param args string[]
---@param name string
---@return boolean
function M.take_switch(args, name)
  for index, arg in ipairs(args) do
    if arg == name .. "=true" or arg == name .. "=false" then
      return table.remove(args, index) == name .. "=true"
    end
  end
  return false
end

---@param args string[]
function M.expect_none(args)
  if args[1] then
    task.fail(("unexpected argument `%s`"):format(args[1]), "see `:help :Rlctl`")
  end
end

--- The loop's id, for a command that takes no other argument.
---@param args string[]
---@return integer?
function M.only_id(args)
  local id = M.take_id(args)
  M.expect_none(args)
  return id
end

--- JSON, or else text.
---@param written string
---@return any
local function parse_value(written)
  local is_json, value = pcall(vim.json.decode, written)
  if not is_json or type(value) == "number" and not written:match("^%d+%.?%d*$") then
    return written
  end
  return value
end

--- A JSON list of paths, or else one path, in which `~` is the home folder.
---@param written string
---@return string[]
local function parse_paths(written)
  local value = parse_value(written)
  return vim.islist(value) and value or { vim.fs.normalize(written, { expand_env = false }) }
end

--- `a.b=1 c=text` as `{ a = { b = 1 }, c = "text" }`. Each `context=PATH` adds to a list.
---@param args string[]
---@return table?
function M.options(args)
  local options ---@type table?
  local context = {} ---@type string[]
  for _, arg in ipairs(args) do
    local path, written = arg:match(OPTION)
    if not path then
      task.fail(
        ("`%s` is no option"):format(arg),
        "options read `base=main` or `limits.max_cost=2`"
      )
    end
    local value = path == "context" and vim.list_extend(context, parse_paths(written))
      or parse_value(written)
    for key in vim.iter(vim.split(path, ".", { plain = true })):rev() do
      value = { [key] = value }
    end
    options = vim.tbl_deep_extend("force", options or {}, value)
  end
  return options
end

return M
