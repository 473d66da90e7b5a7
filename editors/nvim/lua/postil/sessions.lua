-- A copy of the daemon's state for each open session, kept current by its notifications.

local connection = require("postil.connection")
local task = require("postil.task")
local ui = require("postil.ui")

---@class postil.Session
---@field key string
---@field agent string
---@field title string
---@field uri string
---@field revision integer
---@field activity string
---@field annotations table<string, table>
---@field submissions table<string, table>
---@field buffers table<string, table>
---@field composer { overallRequirement: string, attachments: string[] }
---@field warnings string[]
---@field online boolean
local Session = {}
Session.__index = Session

---@async
function Session:request(method, params)
  return connection.request(method, vim.tbl_extend("error", params or {}, { session = self.key }))
end

---@async
function Session:call(method, params)
  local result, failure = self:request(method, params)
  return result or error(failure)
end

---Sends a buffer's text after a keystroke.
function Session:type(buffer_id, text)
  connection.notify("type", { session = self.key, bufferId = buffer_id, text = text })
end

local function sorted(objects, id, keep)
  local list = vim.iter(vim.tbl_values(objects)):filter(keep):totable()
  table.sort(list, function(a, b)
    if a.createdAt ~= b.createdAt then
      return a.createdAt < b.createdAt
    end
    return a[id] < b[id]
  end)
  return list
end

---Oldest first.
---@param keep? fun(note: table): boolean?
function Session:notes(keep)
  return sorted(self.annotations, "annotationId", keep or function()
    return true
  end)
end

---The notes of the next batch.
function Session:attached()
  return self:notes(function(note)
    return note.selected
  end)
end

---The submissions that the user can still act on, oldest first.
function Session:outbox()
  return sorted(self.submissions, "submissionId", function(submission)
    return #submission.actions > 0
  end)
end

---The notes that were put aside half-typed.
function Session:unfinished()
  return sorted(self.buffers, "bufferId", function(buffer)
    return buffer.suspended
  end)
end

local M = {}

---@type table<string, postil.Session>
M.all = {}

---The session that was last on screen. Commands in ordinary files apply to it.
---@type postil.Session?
M.current = nil

---@class postil.Change
---@field opened? boolean Everything is new, the document's versions included.
---@field document? boolean
---@field notes? boolean

---@type fun(session: postil.Session, change: postil.Change)[]
local listeners = {}

---Notifications that overtook the answer to `postil/open`.
---@type table<string, table[]>
local early = {}

function M.listen(listener)
  table.insert(listeners, listener)
end

---@param session postil.Session
---@param change postil.Change
function M.announce(session, change)
  for _, listener in ipairs(listeners) do
    listener(session, change)
  end
  vim.cmd.redrawstatus({ bang = true })
  vim.api.nvim_exec_autocmds("User", {
    pattern = "PostilChanged",
    modeline = false,
    data = { session = session.key },
  })
end

local COLLECTIONS = {
  annotations = { id = "annotationId", removed = "removed" },
  submissions = { id = "submissionId", removed = "removedSubmissions" },
  buffers = { id = "bufferId", removed = "removedBuffers" },
}
local FIELDS = { "revision", "agent", "uri", "activity", "composer", "warnings" }

local function merge(session, update)
  if update.revision <= session.revision then
    return false
  end
  for name, keys in pairs(COLLECTIONS) do
    for _, id in ipairs(update[keys.removed] or {}) do
      session[name][id] = nil
    end
    for _, object in ipairs(update[name] or {}) do
      session[name][object[keys.id]] = object
    end
  end
  for _, name in ipairs(FIELDS) do
    session[name] = update[name] or session[name]
  end
  return true
end

---Subscribes to a session, or reads an open one afresh.
---@async
---@param key string
---@return postil.Session
function M.open(key)
  local overtaking = early[key] or {}
  early[key] = overtaking
  local opened, failure = connection.request("open", { session = key })
  early[key] = nil
  if not opened then
    error(failure)
  end
  local session = M.all[key] or setmetatable({ key = key }, Session)
  M.all[key] = session
  if not session.online or opened.revision > session.revision then
    session.revision, session.annotations, session.submissions, session.buffers = -1, {}, {}, {}
    merge(session, opened)
    for _, update in ipairs(overtaking) do
      merge(session, update)
    end
  end
  local was_online = session.online
  session.title = opened.title ~= "" and opened.title or key
  session.online = true
  M.announce(session, { opened = not was_online, notes = true })
  return session
end

---@param session postil.Session
function M.close(session)
  M.all[session.key] = nil
  if M.current == session then
    M.current = nil
  end
  if session.online then
    session.online = false
    task.run(function()
      session:call("close")
    end, { quiet = true })
  end
  M.announce(session, { notes = true })
end

---@param session postil.Session
function M.focus(session)
  if M.current ~= session then
    M.current = session
    M.announce(session, { notes = true })
  end
end

---The sessions of the working directory's project, newest first.
---@async
function M.nearby()
  return connection.call("sessions", { cwd = vim.fn.getcwd() }).sessions
end

---The session that a command applies to: the buffer's, the current one, or the project's latest.
---@async
---@return postil.Session
function M.here()
  local key = vim.b.postil_session or (M.current and M.current.key)
  if not key then
    local latest = M.nearby()[1]
      or task.fail("this project has no session. Choose one with :Postil sessions")
    key = latest.session
  end
  local session = M.all[key]
  if not (session and session.online) then
    session = M.open(key)
  end
  M.focus(session)
  return session
end

---Whether an update is only the echo of a keystroke in an open editor, which nothing here draws.
local function is_keystroke(session, update)
  return vim.iter(update):all(function(field, value)
    if field == "buffers" then
      return vim.iter(value):all(function(buffer)
        return not (buffer.suspended or (session.buffers[buffer.bufferId] or {}).suspended)
      end)
    end
    return field == "session" or field == "revision" or vim.deep_equal(value, {})
  end)
end

connection.on["postil/statusChanged"] = function(update)
  if early[update.session] then
    table.insert(early[update.session], update)
  end
  local session = M.all[update.session]
  if not (session and session.online) then
    return
  end
  local unseen = is_keystroke(session, update)
  if merge(session, update) and not unseen then
    M.announce(session, {
      document = update.documentVersion ~= nil,
      notes = #(update.annotations or {}) + #(update.removed or {}) > 0,
    })
  end
end

connection.on["window/showMessage"] = function(params)
  ui.say(params.message, params.type <= 2 and vim.log.levels.WARN or vim.log.levels.INFO)
end

function connection.on.lost()
  for _, session in pairs(M.all) do
    session.online = false
    M.announce(session, {})
  end
end

function connection.on.connected()
  for key in pairs(M.all) do
    task.run(function()
      M.open(key)
    end)
  end
end

return M
