-- Answer again, edit and resend, and edit a reply. Each says first what leaves the model's context.

local cursor = require("postil.cursor")
local editor = require("postil.editor")
local refusals = require("postil.refusals")
local sessions = require("postil.sessions")
local shelf = require("postil.shelf")
local task = require("postil.task")
local text = require("postil.text")
local ui = require("postil.ui")
local views = require("postil.views")

local M = {}

---The message of the cursor's turn that the action is about. Outside the document it is nil, which
---leaves the daemon to take the latest.
local function message_for(action)
  local view = views.all[vim.api.nvim_get_current_buf()]
  if not (view and view.messages and view.messages[1]) then
    return nil
  end
  local messages, index = view.messages, cursor.message(view)
  local function role(offset)
    return (messages[index + offset] or {}).role
  end
  if action == "resend" then
    while role(0) ~= "user" and role(-1) do
      index = index - 1
    end
  else
    while role(1) and (role(0) == "user" or (action == "regenerate" and role(1) == "assistant")) do
      index = index + 1
    end
  end
  return messages[index].messageId
end

---@async
local function perform(session, action, preview, params)
  params.messageId, params.expectedLast = preview.messageId, preview.expectedLast
  local operation = refusals.call(session, action, params).operation
  if operation.status == "failed" or operation.status == "partial" then
    task.fail(operation.error or "the rewrite failed.")
  end
end

---@async
function M.again()
  local params = { action = "regenerate", messageId = message_for("regenerate") }
  local session = sessions.here()
  local preview = session:call("previewRewrite", params)
  local choices, attached = { "&Answer again" }, session:attached()
  if #attached > 0 then
    choices[2] = "&With " .. text.count(#attached, "attached note")
  end
  local with_notes = ui.ask(preview.summary, choices) == 2
  perform(session, "regenerate", preview, {
    annotationIds = with_notes and vim.tbl_map(function(note)
      return note.annotationId
    end, attached) or nil,
  })
end

local function edit_message(action, title, choice)
  ---@async
  return function()
    local params = { action = action, messageId = message_for(action) }
    local session = sessions.here()
    local original = session:call("previewRewrite", params)
    params.messageId = original.messageId
    local key = session.key .. " " .. original.messageId
    local unfinished = shelf.get(key)
    local function keep(content)
      if content == original.text then
        return shelf.drop(key)
      end
      local problem = shelf.put(key, content)
      if problem then
        ui.say("cannot keep this edit: " .. problem, vim.log.levels.WARN)
      end
    end
    editor.open({
      session = session,
      title = unfinished and title .. " (unfinished edit)" or title,
      text = unfinished or original.text,
      type = keep,
      leave = keep,
      save = function(content)
        keep(content)
        -- Afresh, since the conversation may have gone on while the user was typing.
        local preview = session:call("previewRewrite", params)
        ui.ask(preview.summary, { choice })
        perform(session, action, preview, { text = content })
        shelf.drop(key)
      end,
      discard = function()
        shelf.drop(key)
      end,
    }, true)
  end
end

M.resend = edit_message("resend", "Edit the prompt and send it again", "&Resend")
M.edit_reply = edit_message("editReply", "Edit the reply", "&Replace the reply")

return M
