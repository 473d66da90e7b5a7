-- Buffers that show notes: a session's document, a turn's diff, or one of the user's files.
-- This module keeps their text and their marks in step with the daemon.

local marks = require("postil.marks")
local sessions = require("postil.sessions")
local task = require("postil.task")
local text = require("postil.text")

local M = {}

local SETTLE_MS = 300

---@class postil.View
---@field buf integer
---@field session postil.Session
---@field kind "document"|"diff"|"file"
---@field uri string
---@field anchors table
---@field turn? integer
---@field text? string A document or diff as the daemon sent it, with its own line ends.
---@field version? integer
---@field outdated? boolean
---@field messages? table[]
---@field last_reply? string
---@field has_older? boolean
local View = {}
View.__index = View

---@type table<integer, postil.View>
M.all = {}

---@param buf integer
---@param session postil.Session
---@param kind "document"|"diff"|"file"
---@param uri string
---@return postil.View
function M.new(buf, session, kind, uri)
  return setmetatable({ buf = buf, session = session, kind = kind, uri = uri, anchors = {} }, View)
end

local function real_path(uri)
  local path = vim.uri_to_fname(uri)
  return vim.uv.fs_realpath(path) or path
end

---Whether a note with this source is on this file or diff.
function View:holds(source)
  if self.kind == "diff" then
    return source.kind == "turnDiff" and source.turn == self.turn
  end
  return source.kind == "file"
    and source.uri ~= nil
    and real_path(source.uri) == real_path(self.uri)
end

---A file's text as it is on screen, which the agent may since have changed on disk.
---@return string?
function View:content()
  if self.kind ~= "file" then
    return nil
  end
  local options = vim.bo[self.buf]
  local ending = ({ unix = "\n", dos = "\r\n", mac = "\r" })[options.fileformat]
  local lines = vim.api.nvim_buf_get_lines(self.buf, 0, -1, true)
  for index, line in ipairs(lines) do
    -- The daemon would begin a line at a lone carriage return, where Neovim does not.
    lines[index] = line:gsub(ending == "\n" and "\r()" or "\r", function(after)
      return after ~= #line + 1 and " " or nil
    end)
  end
  -- The mark and the line ends make an unchanged file hash as it does on disk.
  local bom = options.bomb and "\239\187\191" or ""
  return bom .. table.concat(lines, ending) .. (options.endofline and ending or "")
end

---The words of a document or diff in an LSP range.
function View:words(range)
  local _, starts = text.lines(self.text)
  local function offset(position)
    return (starts[position.line + 1] or #self.text) + position.character
  end
  return self.text:sub(offset(range.start) + 1, offset(range["end"]))
end

---Changes only the lines that differ, so that cursors, marks and scrolling stay where they are.
function View:write(content)
  self.text = content
  local new = text.lines(content)
  if new[#new] ~= "" then
    table.insert(new, "")
  end
  local old = vim.api.nvim_buf_get_lines(self.buf, 0, -1, true)
  local diff = vim.text.diff or vim.diff
  local hunks = diff(table.concat(old, "\n") .. "\n", table.concat(new, "\n") .. "\n", {
    result_type = "indices",
  })
  vim.bo[self.buf].modifiable = true
  for hunk in vim.iter(hunks):rev() do
    local old_start, old_count, new_start, new_count = unpack(hunk)
    local first = old_count == 0 and old_start or old_start - 1
    local lines = vim.list_slice(new, new_start, new_start + new_count - 1)
    vim.api.nvim_buf_set_lines(self.buf, first, first + old_count, true, lines)
  end
  vim.bo[self.buf].modifiable = false
end

function View:alive()
  return M.all[self.buf] == self and vim.api.nvim_buf_is_loaded(self.buf)
end

---Fetches a session's document.
---@async
---@param older? integer Turns to add at the top.
function View:fetch(older)
  -- A new connection's window would otherwise shrink to the newest turns.
  local first = not self.version and self.messages and self.messages[1]
  local document = first
    and self.session:request("document", { from = first.messageId, older = older })
  document = document or self.session:call("document", { older = older })
  if self:alive() and document.version >= (self.version or 0) then
    self:write(document.text)
    self.version, self.messages = document.version, document.messages
    self.last_reply, self.has_older = document.lastReply, document.hasOlder
    marks.anchor(self, document)
    marks.draw(self)
  end
end

---Asks where the notes are now.
---@async
function View:sync()
  if self.kind == "document" and (self.outdated or not self.version) then
    self.outdated = false
    return self:fetch()
  end
  local tick = vim.b[self.buf].changedtick
  local found = self.session:call("highlights", { uri = self.uri, content = self:content() })
  if not self:alive() then
    return
  elseif self.kind == "document" and found.version ~= self.version then
    self:fetch()
  elseif vim.b[self.buf].changedtick == tick then
    marks.anchor(self, found)
    marks.draw(self)
  end
end

---Syncs in the background. However many changes arrive, one request is in flight.
function View:refresh()
  self.stale = true
  if self.refreshing or not self.session.online then
    return
  end
  self.refreshing = true
  task.run(function()
    while self.stale and self:alive() and self.session.online do
      self.stale = false
      self:sync()
    end
  end, {
    quiet = true,
    finally = function(ok)
      self.refreshing = false
      if not ok and self.stale and self:alive() then
        self:refresh()
      end
    end,
  })
end

---Draws once for a burst of changes.
function View:redraw()
  if not self.drawing then
    self.drawing = true
    vim.schedule(function()
      self.drawing = false
      if self:alive() then
        marks.draw(self)
      end
    end)
  end
end

---A view of an ordinary file, or nil if the buffer is not one.
---@param buf integer
---@param session postil.Session
function M.of_file(buf, session)
  local name = vim.api.nvim_buf_get_name(buf)
  if vim.bo[buf].buftype == "" and name ~= "" and not name:find("^%a[%w+.-]*://") then
    return M.new(buf, session, "file", vim.uri_from_fname(name))
  end
end

---Gives a file a view for as long as the current session has notes on it.
---@param buf integer
---@return postil.View?
function M.track(buf)
  local old = M.all[buf]
  if old and old.kind ~= "file" then
    return old
  end
  local session = sessions.current
  local view = session and M.of_file(buf, session)
  local function held(_, item)
    return view:holds(item.source)
  end
  if view and (vim.iter(session.annotations):any(held) or vim.iter(session.buffers):any(held)) then
    M.all[buf] = old and old.session == session and old.uri == view.uri and old or view
    M.all[buf]:refresh()
  elseif old then
    M.all[buf] = nil
    marks.clear(buf)
  end
  return M.all[buf]
end

sessions.listen(function(session, change)
  for _, view in pairs(M.all) do
    -- By key, since a diff can outlive the closing of its session.
    if view.session.key == session.key then
      view.session = session
      view.version = session.online and view.version or nil
      view.outdated = view.outdated or change.document
      view:redraw()
      if view.kind ~= "file" and (change.opened or change.document or change.notes) then
        view:refresh()
      end
    end
  end
  if change.notes then
    for _, win in ipairs(vim.api.nvim_list_wins()) do
      local buf = vim.api.nvim_win_get_buf(win)
      if not M.all[buf] or M.all[buf].kind == "file" then
        M.track(buf)
      end
    end
  end
end)

local group = vim.api.nvim_create_augroup("postil.views", {})

local function on(events, callback, pattern)
  vim.api.nvim_create_autocmd(events, { group = group, pattern = pattern, callback = callback })
end

local function redraw_all()
  for _, view in pairs(M.all) do
    view:redraw()
  end
end

on({ "BufWinEnter", "BufReadPost", "BufFilePost", "FileChangedShellPost" }, function(event)
  local view = M.track(event.buf)
  if view then
    view:redraw()
  end
end)

on({ "TextChanged", "InsertLeave" }, function(event)
  local view = M.all[event.buf]
  if view and view.kind == "file" then
    local tick = vim.b[view.buf].changedtick
    vim.defer_fn(function()
      if view:alive() and vim.b[view.buf].changedtick == tick then
        view:refresh()
      end
    end, SETTLE_MS)
  end
end)

on("BufEnter", function(event)
  local view = M.all[event.buf]
  if view and view.kind ~= "file" and sessions.all[view.session.key] then
    sessions.focus(view.session)
  end
end)

on("BufUnload", function(event)
  M.all[event.buf] = nil
end)

on("WinResized", redraw_all)
on("OptionSet", redraw_all, { "number", "relativenumber", "signcolumn", "foldcolumn" })

return M
