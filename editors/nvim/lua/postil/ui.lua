-- Messages, questions and read-only floats.

local task = require("postil.task")
local text = require("postil.text")

local M = {}

---One line that fits, since a hit-enter prompt would interrupt typing.
---@param message string
---@param level? integer
function M.say(message, level)
  vim.notify(text.clip("Postil: " .. message, vim.v.echospace), level or vim.log.levels.INFO)
end

---Asks with confirm(), because pickers cut a long prompt short. Cancelling ends the task.
---@async
---@param question string
---@param choices string[] `&` marks each one's key.
---@return integer
function M.ask(question, choices)
  local buttons = table.concat(choices, "\n") .. "\n&Cancel"
  local answered, choice = pcall(vim.fn.confirm, text.printable(question), buttons, #choices + 1)
  vim.cmd.redraw()
  return answered and choices[choice] and choice or task.fail()
end

---Cancelling ends the task.
---@async
---@generic T
---@param items T[]
---@param prompt string
---@param label fun(item: T): string
---@return T
function M.pick(items, prompt, label)
  local chosen = task.await(function(done)
    vim.ui.select(items, {
      prompt = prompt,
      kind = "postil",
      format_item = function(item)
        return text.clip(label(item), vim.o.columns - 8)
      end,
      -- A picker may call back before it has left its own window.
    }, vim.schedule_wrap(done))
  end)
  vim.cmd.redraw()
  return chosen or task.fail()
end

---Like `pick`, but takes an only item without asking, and fails with `none` if there is none.
---@async
function M.one_of(items, prompt, label, none)
  if #items > 1 then
    return M.pick(items, prompt, label)
  end
  return items[1] or task.fail(none)
end

---Readies a buffer for untrusted text.
---@param buf integer
---@param buftype string
function M.seal(buf, buftype)
  local options = vim.bo[buf]
  options.modeline = false
  options.buftype = buftype
  options.swapfile = false
  options.undofile = false
end

---Opens a float with wrapped text and the user's border.
---@param buf integer
---@param layout vim.api.keyset.win_config
---@return integer win
function M.float(buf, layout)
  local plain = vim.o.winborder == "" or vim.o.winborder == "none"
  local defaults = { relative = "editor", style = "minimal", border = plain and "rounded" or nil }
  local win = vim.api.nvim_open_win(buf, true, vim.tbl_extend("keep", layout, defaults))
  local options = vim.wo[win][0]
  options.wrap = true
  options.linebreak = true
  options.foldenable = false
  options.conceallevel = 0
  options.winbar = ""
  options.winfixbuf = true
  return win
end

---Shows text in a float, which closes when it is left.
---@param title string
---@param content string
---@param filetype? string
function M.show(title, content, filetype)
  local buf = vim.api.nvim_create_buf(false, true)
  M.seal(buf, "nofile")
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, (text.lines(content)))
  vim.bo[buf].modifiable = false
  vim.bo[buf].bufhidden = "wipe"
  local width = math.max(1, math.min(88, vim.o.columns - 4))
  local win = M.float(buf, {
    row = 0,
    col = 0,
    width = width,
    height = 1,
    title = (" %s "):format(text.clip(title, width - 2)),
    footer = " q closes ",
    footer_pos = "right",
  })
  vim.bo[buf].filetype = filetype or ""
  local height = math.min(vim.api.nvim_win_text_height(win, {}).all, math.max(1, vim.o.lines - 6))
  vim.api.nvim_win_set_config(win, {
    relative = "editor",
    row = math.floor((vim.o.lines - height) / 2) - 2,
    col = math.floor((vim.o.columns - width) / 2) - 1,
    height = height,
  })
  local function close()
    if vim.api.nvim_win_is_valid(win) then
      vim.api.nvim_win_close(win, true)
    end
  end
  vim.keymap.set("n", "q", close, { buffer = buf, nowait = true })
  vim.keymap.set("n", "<Esc>", close, { buffer = buf })
  vim.api.nvim_create_autocmd("WinLeave", { buffer = buf, callback = vim.schedule_wrap(close) })
end

return M
