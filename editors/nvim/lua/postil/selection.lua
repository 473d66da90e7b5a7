-- Turns selections, motions and command ranges into LSP ranges in bytes.

local M = {}

local function length(line)
  return #vim.api.nvim_buf_get_lines(0, line - 1, line, true)[1]
end

---@param first integer
---@param last integer
---@return lsp.Range
function M.lines(first, last)
  return {
    start = { line = first - 1, character = 0 },
    ["end"] = { line = last - 1, character = length(last) },
  }
end

---A block is not a passage, so it stands for its whole lines.
local function between(from, to, mode, exclusive)
  from, to = vim.fn.getpos(from), vim.fn.getpos(to)
  if mode ~= "v" then
    return M.lines(math.min(from[2], to[2]), math.max(from[2], to[2]))
  end
  local region = vim.fn.getregionpos(from, to, { type = "v", exclusive = exclusive, eol = true })
  -- These columns count from 1, and the second is the last byte of the last character.
  local first, last = region[1][1], region[#region][2]
  return {
    start = { line = first[2] - 1, character = math.min(first[3] - 1, length(first[2])) },
    ["end"] = { line = last[2] - 1, character = math.min(last[3], length(last[2])) },
  }
end

---The Visual selection, which it ends, or nil outside Visual mode.
---@return lsp.Range?
function M.visual()
  local mode = vim.fn.mode()
  if not mode:find("^[vV\22]") then
    return nil
  end
  local range = between("v", ".", mode, vim.o.selection == "exclusive")
  vim.cmd("normal! \27")
  return range
end

---@param kind "char"|"line"|"block"
function M.motion(kind)
  return between("'[", "']", kind == "char" and "v" or "V", false)
end

---A command's range. `:'<,'>` means the selection itself rather than its lines.
---@param command vim.api.keyset.create_user_command.command_args
---@return lsp.Range?
function M.command(command)
  if command.range == 0 then
    return nil
  end
  local selected = command.line1 == vim.fn.line("'<") and command.line2 == vim.fn.line("'>")
  if command.range == 2 and selected then
    return between("'<", "'>", vim.fn.visualmode(), vim.o.selection == "exclusive")
  end
  return M.lines(command.line1, command.line2)
end

return M
