-- The read-only buffers: `postil://SESSION` for a session, `postil://SESSION/N.diff` for a turn.

local bar = require("postil.bar")
local commands = require("postil.commands")
local config = require("postil.config")
local sessions = require("postil.sessions")
local task = require("postil.task")
local ui = require("postil.ui")
local views = require("postil.views")

local M = {}

local group = vim.api.nvim_create_augroup("postil.documents", {})

local function name_of(key, turn)
  local escaped = key:gsub("[^%w:._-]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  return "postil://" .. escaped .. (turn and ("/%d.diff"):format(turn) or "")
end

local function dress_window()
  local options = vim.wo[0][0]
  if config.options.winbar then
    options.winbar = bar.WINBAR
  end
  if not vim.b.postil_turn then
    options.wrap = true
    options.linebreak = true
    options.breakindent = true
    options.smoothscroll = true
    options.spell = false
    options.foldlevel = 99
  end
end

local function prepare(buf, key, turn)
  ui.seal(buf, "nofile")
  vim.bo[buf].bufhidden = "hide"
  vim.bo[buf].undolevels = -1
  vim.bo[buf].modifiable = false
  vim.b[buf].postil_session, vim.b[buf].postil_turn = key, turn
  vim.bo[buf].filetype = turn and "diff" or "markdown"
  commands.map_keys(buf)
  vim.api.nvim_clear_autocmds({ group = group, buffer = buf })
  vim.api.nvim_create_autocmd("BufWinEnter", {
    group = group,
    buffer = buf,
    callback = dress_window,
  })
  vim.api.nvim_create_autocmd({ "BufDelete", "BufWipeout" }, {
    group = group,
    buffer = buf,
    callback = function()
      if not turn and sessions.all[key] then
        sessions.close(sessions.all[key])
      end
    end,
  })
  vim.api.nvim_exec_autocmds("User", {
    pattern = "PostilBuffer",
    modeline = false,
    data = { buf = buf, session = key },
  })
end

---@async
local function fill(buf, session, turn, diff)
  local view = views.new(buf, session, turn and "diff" or "document", (diff or session).uri)
  view.turn, views.all[buf] = turn, view
  if diff then
    view:write(diff.text)
  end
  view:sync()
  return view
end

local loading = false

---A session's document, or one turn's diff, in a buffer that need not be on screen.
---@async
---@param session postil.Session
---@param turn? integer
---@return postil.View
function M.load(session, turn)
  for _, view in pairs(views.all) do
    if view.session == session and view.kind ~= "file" and view.turn == turn then
      view:sync()
      return view
    end
  end
  local diff = turn and session:call("diff", { turn = turn })
  local buf = vim.fn.bufadd(name_of(session.key, turn))
  ui.seal(buf, "nofile")
  loading = true
  vim.fn.bufload(buf)
  loading = false
  vim.bo[buf].buflisted = true
  prepare(buf, session.key, turn)
  return fill(buf, session, turn, diff)
end

---Fills a buffer that Neovim opened by its name.
function M.read(buf)
  if loading then
    return
  end
  local name = vim.api.nvim_buf_get_name(buf)
  local key, turn = name:match("^postil://([^/]*)/?(%d*)")
  key, turn = vim.uri_decode(key), tonumber(turn)
  prepare(buf, key, turn)
  task.run(function()
    local session = sessions.open(key)
    local diff = turn and session:call("diff", { turn = turn })
    if vim.api.nvim_buf_is_loaded(buf) then
      sessions.focus(session)
      fill(buf, session, turn, diff)
    end
  end, { hold = true })
end

---Goes to a window that shows the buffer, else shows it here or where `mods` says.
---@param buf integer
---@param mods? vim.api.keyset.parse_cmd.mods
function M.show(buf, mods)
  mods = mods or {}
  if vim.api.nvim_win_get_config(0).relative ~= "" or vim.bo.buftype == "quickfix" then
    vim.cmd.wincmd("p")
  end
  local win = vim.fn.bufwinid(buf)
  local split = mods.vertical
    or mods.horizontal
    or (mods.split or "") ~= ""
    or (mods.tab or -1) >= 0
  local stuck = vim.wo.winfixbuf or (vim.bo.modified and not vim.o.hidden)
  if win ~= -1 and not split then
    vim.api.nvim_set_current_win(win)
    return
  elseif split or stuck then
    vim.cmd.split({ mods = mods })
  end
  vim.cmd.buffer(buf)
end

return M
