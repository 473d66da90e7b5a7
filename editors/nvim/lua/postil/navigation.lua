-- Opening sessions, and moving between messages, notes and answers.

local connection = require("postil.connection")
local cursor = require("postil.cursor")
local documents = require("postil.documents")
local marks = require("postil.marks")
local sessions = require("postil.sessions")
local task = require("postil.task")
local text = require("postil.text")
local ui = require("postil.ui")
local views = require("postil.views")

local M = {}

local function go(row, column)
  vim.cmd("normal! m'")
  vim.api.nvim_win_set_cursor(0, { math.min(row + 1, vim.fn.line("$")), column })
  vim.cmd("normal! zv")
end

---Shows as much of the end as fits, but never at the cost of the reply's heading.
local function go_to_last_reply(view)
  local reply = vim.iter(view.messages):find(function(message)
    return message.messageId == view.last_reply
  end)
  vim.cmd("keepjumps normal! Gzb")
  if reply then
    local row = reply.range.start.line
    local heading = math.max(1, vim.fn.prevnonblank(row))
    local top = math.min(vim.fn.line("w0"), heading)
    vim.fn.winrestview({ lnum = row + 1, col = 0, curswant = 0, topline = top, skipcol = 0 })
  end
end

---@async
local function enter(key, mods)
  local session = sessions.open(key)
  local view = documents.load(session)
  if view:alive() and view.messages then
    documents.show(view.buf, mods)
    sessions.focus(session)
    marks.draw(view)
    go_to_last_reply(view)
  end
end

local function age(time)
  local minutes = math.max(0, os.time() - time / 1000) / 60
  if minutes < 60 then
    return minutes < 1 and "just now" or ("%d min ago"):format(minutes)
  end
  return minutes < 48 * 60 and ("%d h ago"):format(minutes / 60)
    or ("%d days ago"):format(minutes / 60 / 24)
end

---@async
---@param context postil.Context
function M.sessions(context)
  local found = context.bang and {} or sessions.nearby()
  local everywhere = #found == 0
  if everywhere then
    found = connection.call("sessions", {}).sessions
  end
  if #found == 0 then
    task.fail("no agent has a session yet. :checkhealth postil says where Postil looked.")
  end
  local prompt = everywhere and "Sessions of all projects" or "Sessions of this project"
  local chosen = ui.pick(found, prompt, function(session)
    local title = session.title ~= "" and session.title or session.session
    local parts = { session.agent, text.clip(title, 50), age(session.updatedAt) }
    if session.activity ~= "idle" then
      table.insert(
        parts,
        session.activity == "needsApproval" and "needs approval" or session.activity
      )
    end
    table.insert(parts, session.drafts > 0 and text.count(session.drafts, "draft") or nil)
    table.insert(parts, everywhere and vim.fn.fnamemodify(session.cwd, ":~") or nil)
    return table.concat(parts, " · ")
  end)
  enter(chosen.session, context.mods)
end

---@async
---@param context postil.Context
function M.open(context)
  local key = context.args or (sessions.nearby()[1] or {}).session
  if key then
    enter(key, context.mods)
  else
    M.sessions(context)
  end
end

---Reviews a buffer or a range as if it were a reply.
---@async
---@param context postil.Context
function M.text(context)
  local range = context.range
  local first, last = range and range.start.line or 0, range and range["end"].line + 1 or -1
  local name = vim.fn.expand("%:t")
  local opened = connection.call("openText", {
    text = table.concat(vim.api.nvim_buf_get_lines(0, first, last, true), "\n"),
    title = name ~= "" and name or nil,
    cwd = vim.fn.getcwd(),
  })
  enter(opened.session, context.mods)
end

local function number_in(context)
  if context.args then
    return tonumber(context.args:match("^%d+$")) or task.fail(context.args .. " is not a number.")
  end
  return context.count
end

---@async
---@param context postil.Context
function M.older(context)
  local turns = number_in(context) or 20
  local view = documents.load(sessions.here())
  if not view.has_older then
    task.fail("this is the start of the session.")
  end
  view:fetch(turns)
end

---@async
---@param context postil.Context
function M.diff(context)
  local session = sessions.here()
  local turn = number_in(context)
  if not turn then
    local diffs = vim.iter(session:call("diffs").diffs):rev():totable()
    turn = ui.one_of(diffs, "Turns that changed files", function(diff)
      return ("Turn %d"):format(diff.turn)
    end, "no turn of this session has a diff.").turn
  end
  documents.show(documents.load(session, turn).buf, context.mods)
end

---Where a note's passage or answer is. The buffer is loaded unless it is a file.
---@async
---@param session postil.Session
---@param note table A note, or the daemon's buffer for one.
---@param answer? boolean
---@return { buf?: integer, range: lsp.Range, found: boolean }
function M.locate(session, note, answer)
  local source, buf, content = note.source, nil, nil
  if source.kind == "file" and source.uri and not answer then
    buf = vim.uri_to_bufnr(source.uri)
    local view = vim.api.nvim_buf_is_loaded(buf) and views.of_file(buf, session)
    content = view and view:content() or nil
  end
  local params = { answer = answer, content = content, bufferId = note.bufferId }
  params.annotationId = not note.bufferId and note.annotationId or nil
  local located = session:call("locate", params)
  local found = located.match ~= "orphaned"
  if found and not buf then
    local view = documents.load(session, not answer and source.turn or nil)
    buf = view.buf
    if located.version ~= view.version then
      located = session:call("locate", params)
    end
  end
  local top = { line = 0, character = 0 }
  return { buf = buf, range = located.range or { start = top, ["end"] = top }, found = found }
end

---Goes to what `locate` found.
function M.reveal(place)
  vim.bo[place.buf].buflisted = true
  documents.show(place.buf)
  go(place.range.start.line, place.range.start.character)
end

---@async
local function jump(session, note, answer)
  local place = M.locate(session, note, answer)
  if not place.found then
    task.fail(answer and "this note has no answer." or "this note's passage is no longer there.")
  end
  M.reveal(place)
end

---@async
function M.source()
  local session, note = cursor.note()
  jump(session, note, false)
end

---@async
function M.answer()
  local session, note = cursor.note()
  jump(session, note, true)
end

---From a note to its answer, and from an answer to its note.
---@async
function M.follow()
  local session, note, place = cursor.note()
  jump(session, note, not place.answer)
end

---@param positions [integer, integer][] From the top.
local function step(positions, direction, count, noun)
  local here = cursor.position()
  local ahead = vim.iter(positions):filter(function(position)
    return cursor.compare(position, here) == direction
  end)
  ahead = (direction == 1 and ahead or ahead:rev()):totable()
  if #ahead == 0 then
    task.fail(("no %s %s."):format(direction == 1 and "later" or "earlier", noun))
  end
  go(unpack(ahead[math.min(count or 1, #ahead)]))
end

local function step_note(direction)
  return function(context)
    local view, positions = views.all[vim.api.nvim_get_current_buf()], {}
    for _, place in ipairs(view and marks.places(view) or {}) do
      table.insert(positions, not place.answer and place.from or nil)
    end
    step(positions, direction, context.count, "note")
  end
end

local function step_message(direction)
  return function(context)
    local view = views.all[vim.api.nvim_get_current_buf()]
    local positions = vim.tbl_map(function(message)
      return { message.range.start.line, message.range.start.character }
    end, view and view.messages or {})
    step(positions, direction, context.count, "message")
  end
end

M.next_note, M.previous_note = step_note(1), step_note(-1)
M.next_message, M.previous_message = step_message(1), step_message(-1)

return M
