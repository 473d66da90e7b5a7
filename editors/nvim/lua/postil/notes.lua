-- Writing, changing and removing notes.

local cursor = require("postil.cursor")
local editor = require("postil.editor")
local looks = require("postil.looks")
local navigation = require("postil.navigation")
local refusals = require("postil.refusals")
local sessions = require("postil.sessions")
local task = require("postil.task")
local text = require("postil.text")
local ui = require("postil.ui")
local views = require("postil.views")

local M = {}

---Opens the editor on one of the daemon's buffers.
---@param session postil.Session
---@param buffer table
---@param passage? { buf: integer, range: lsp.Range }
---@param again? async fun(): table Makes the same buffer anew. A daemon that restarts drops those
---in which it saw nothing typed.
local function write(session, buffer, passage, again)
  local function replace(failure)
    local new = failure.reason == "NOT_FOUND" and again and again()
    if not (new and vim.deep_equal(new.quote, buffer.quote)) then
      error(failure)
    end
    buffer = new
  end

  -- A save whose answer was lost may have consumed the buffer. Only saving again can tell.
  local in_doubt = false
  local verb = buffer.annotationId and "Edit" or buffer.supplementalTo and "Supplement" or "Note"
  local elsewhere = buffer.source.kind == "file"
    and (" for %s · %s"):format(session.agent, session.title)
  editor.open({
    session = session,
    title = ("%s on %s%s"):format(
      verb == "Edit" and "Edit the note" or verb,
      looks.subject(buffer, elsewhere and 24 or 56),
      elsewhere or ""
    ),
    text = buffer.text,
    passage = passage,
    type = function(content)
      session:type(buffer.bufferId, content)
    end,
    save = function(content)
      local params = { bufferId = buffer.bufferId, text = content }
      local _, failure = refusals.request(session, "save", params)
      if failure then
        in_doubt = failure.reason == "DISCONNECTED"
        replace(failure)
        refusals.call(session, "save", { bufferId = buffer.bufferId, text = content })
      end
    end,
    leave = function(content)
      local _, failure = session:request("suspend", { bufferId = buffer.bufferId, text = content })
      if failure and content ~= buffer.text then
        vim.fn.setreg('"', vim.split(content, "\n"), "c")
        task.fail(failure.message .. " Your text is in the unnamed register.")
      end
    end,
    discard = function()
      session:call("cancel", { bufferId = buffer.bufferId })
    end,
    reconnect = function()
      local resumed, failure = session:request("resume", { bufferId = buffer.bufferId })
      if resumed then
        buffer = resumed.buffer
      elseif not in_doubt then
        replace(failure)
      end
    end,
  })
end

---@async
local function capture(view, target)
  local session = view.session
  local captured = session:call("capture", { target = target })
  local range = captured.range or target.range
  write(session, captured.buffer, range and { buf = view.buf, range = range }, function()
    target.version = nil
    if view.kind == "document" and view:alive() then
      view:sync()
    end
    return session:call("capture", { target = target }).buffer
  end)
end

---@async
local function view_here()
  local buf = vim.api.nvim_get_current_buf()
  local session = sessions.here()
  local view = views.all[buf]
  if view and view.kind ~= "file" and view.text then
    return view
  end
  return views.of_file(buf, session)
    or task.fail("notes go on a session, a turn's diff or a file. :Postil opens a session.")
end

---A note on the selection, else on the paragraph.
---@async
---@param context postil.Context
function M.note(context)
  local row, column = unpack(cursor.position())
  local position = { line = row, character = column }
  local view = view_here()
  local target = { uri = view.uri, version = view.version, content = view:content() }
  target.range = context.range or { start = position, ["end"] = position }
  target.paragraph = not context.range
  target.text = context.range and view.text and view:words(context.range)
  capture(view, target)
end

---A note on the whole reply or file.
---@async
function M.whole()
  local view = view_here()
  if view.kind == "document" then
    local message = view.messages[cursor.message(view)] or task.fail("there is no reply here.")
    capture(view, { messageId = message.messageId })
  else
    -- A saved file is left to the daemon, which can also take one that is not text.
    capture(view, { uri = view.uri, content = vim.bo[view.buf].modified and view:content() or nil })
  end
end

---Edits a draft, or adds a supplement to a sent note.
---@async
function M.edit()
  local session, note, place = cursor.note()
  local passage = place.range and { buf = vim.api.nvim_get_current_buf(), range = place.range }
  local function new_buffer()
    return session:call("edit", { annotationId = note.annotationId }).buffer
  end
  local unfinished = vim.iter(session:unfinished()):find(function(buffer)
    return (buffer.annotationId or buffer.supplementalTo) == note.annotationId
  end)
  local resumed = unfinished and session:call("resume", { bufferId = unfinished.bufferId })
  write(session, resumed and resumed.buffer or new_buffer(), passage, new_buffer)
end

---@async
function M.resume()
  local session = sessions.here()
  local chosen = ui.one_of(session:unfinished(), "Unfinished notes", function(buffer)
    return ("%s  %s"):format(looks.subject(buffer, 32), buffer.text)
  end, "no note is unfinished.")
  local place = navigation.locate(session, chosen)
  if place.found then
    navigation.reveal(place)
  end
  local buffer = session:call("resume", { bufferId = chosen.bufferId }).buffer
  write(session, buffer, place.found and place or nil)
end

---@async
function M.delete()
  local session, note = cursor.note()
  session:call("delete", { annotationId = note.annotationId })
  ui.say("note deleted. :Postil undo brings it back.")
end

---@async
local function restore(session, id)
  local note = session:call("restore", { annotationId = id }).annotation
  ui.say("restored the note on " .. looks.subject(note, 40))
end

---@async
function M.undo()
  restore(sessions.here())
end

---@async
function M.trash()
  local session = sessions.here()
  local deleted = session:call("trash").annotations
  if #deleted == 0 then
    task.fail("the trash is empty.")
  end
  restore(session, ui.pick(deleted, "Restore a note", looks.summary).annotationId)
end

---A note and its answer in full, where they can be read and yanked.
---@async
function M.show()
  local session, note = cursor.note()
  local submission = session.submissions[note.submissionId] or {}
  local parts = {}
  if not note.source.whole then
    parts[1] = "> " .. table.concat(text.lines((note.span or note.quote).exact), "\n> ")
  end
  table.insert(parts, note.text ~= "" and note.text or nil)
  table.insert(parts, submission.error or submission.waitingOn)
  table.insert(parts, note.answer and "## Answer\n\n" .. note.answer.text)
  ui.show(looks.label(note), table.concat(parts, "\n\n"), "markdown")
end

return M
