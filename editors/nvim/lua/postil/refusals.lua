-- Refusals that are really questions. Each asks the user, then changes the request to suit.

local looks = require("postil.looks")
local ui = require("postil.ui")

local M = {}

---@type table<string, async fun(failure: postil.Failure, params: table, session: postil.Session)>
local QUESTIONS = {}

function QUESTIONS.NOT_LIVE(failure, params)
  ui.ask(failure.message, { "&Start the agent" })
  params.startAgent = true
end

function QUESTIONS.UNCERTAIN(failure, params)
  ui.ask(failure.message, { "&Go on anyway" })
  params.force = true
end

function QUESTIONS.RUNNING(failure, params)
  ui.ask(failure.message, { "&Stop the turn and go on" })
  params.stop = true
end

function QUESTIONS.LONG_SELECTION(failure, params)
  ui.ask(failure.message, { "&Keep the whole passage" })
  params.confirmLong = true
end

function QUESTIONS.CONFLICT(failure, params)
  local choice = ui.ask(failure.message, { "Save as a &new note", "&Overwrite" })
  params.onConflict = choice == 1 and "copy" or "overwrite"
end

function QUESTIONS.UNFINISHED_EDIT(failure, params, session)
  local buffer_id, note_id = failure.data.bufferId, failure.data.annotationId
  local note = session.annotations[note_id]
  local choice = ui.ask(
    failure.message .. (note and "\n" .. looks.summary(note) or ""),
    { "&Save the change", "&Drop the change", "&Leave the note out" }
  )
  if choice == 1 then
    local buffer = session.buffers[buffer_id] or error(failure)
    M.call(session, "save", { bufferId = buffer_id, text = buffer.text })
  elseif choice == 2 then
    session:call("cancel", { bufferId = buffer_id })
  else
    params.exclude = vim.list_extend(params.exclude or {}, { note_id })
  end
end

---A batch that cannot be delivered can still be pasted into the agent.
local function offer_hand_off(failure, params)
  local closed = failure.reason == "NOT_LIVE"
  local choices = { "Copy the &prompt to paste yourself" }
  if closed then
    table.insert(choices, 1, "&Start the agent")
  end
  local start = ui.ask(failure.message, choices) < #choices
  params[start and "startAgent" or "handOff"] = true
end

local REWRITE = { NOT_LIVE = QUESTIONS.NOT_LIVE, RUNNING = QUESTIONS.RUNNING }
local RECOVER = { NOT_LIVE = QUESTIONS.NOT_LIVE, UNCERTAIN = QUESTIONS.UNCERTAIN }

local BY_METHOD = {
  save = { LONG_SELECTION = QUESTIONS.LONG_SELECTION, CONFLICT = QUESTIONS.CONFLICT },
  preview = { UNFINISHED_EDIT = QUESTIONS.UNFINISHED_EDIT },
  submit = {
    UNFINISHED_EDIT = QUESTIONS.UNFINISHED_EDIT,
    NOT_LIVE = offer_hand_off,
    UNAVAILABLE = offer_hand_off,
  },
  withdraw = { NOT_LIVE = QUESTIONS.NOT_LIVE },
  retry = RECOVER,
  discard = RECOVER,
  regenerate = REWRITE,
  resend = REWRITE,
  editReply = REWRITE,
}

---Repeats a request until it succeeds, the user cancels, or no answer of theirs would help.
---@async
---@param session postil.Session
---@param method string
---@param params table
---@return table? result, postil.Failure? failure
function M.request(session, method, params)
  local asked = {}
  while true do
    local result, failure = session:request(method, params)
    if result then
      return result
    end
    local question = BY_METHOD[method][failure.reason]
    local key = ("%s %s"):format(tostring(failure.reason), (failure.data or {}).bufferId or "")
    if not question or asked[key] then
      return nil, failure
    end
    asked[key] = true
    question(failure, params, session)
  end
end

---Like `request`, but a failure ends the task.
---@async
---@return table
function M.call(session, method, params)
  local result, failure = M.request(session, method, params)
  return result or error(failure)
end

return M
