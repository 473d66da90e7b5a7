-- The window bar and the status line count.

local approvals = require("postil.approvals")
local looks = require("postil.looks")
local sessions = require("postil.sessions")
local text = require("postil.text")

local M = {}

local COUNTED = { "sending", "queued", "working", "waiting", "handedOff", "skipped", "failed" }
local ACTIVITIES = {
  running = { "running", "PostilWorking" },
  needsApproval = { "needs approval", "PostilWaiting" },
  closed = { "closed", "PostilMuted" },
}

---@param session postil.Session
---@return [string, string][] counts Words and their highlight group.
local function counts(session)
  local tally = vim.defaulttable(function()
    return 0
  end)
  for _, note in pairs(session.annotations) do
    local name = note.selected and "attached" or note.phase
    tally[name] = tally[name] + 1
  end
  local parts = {}
  local function add(number, word, group)
    if number > 0 then
      table.insert(parts, { ("%d %s"):format(number, word), group })
    end
  end
  add(#approvals.pending, "to approve", "PostilWaiting")
  add(tally.attached, "to send", "PostilDraft")
  add(#session:unfinished(), "unfinished", "PostilWaiting")
  for _, phase in ipairs(COUNTED) do
    local look = looks.phase(phase)
    add(tally[phase], look.word, look.group)
  end
  if not session.online then
    table.insert(parts, { "offline", "PostilFailed" })
  end
  return parts
end

function M.status()
  local session = sessions.all[vim.b.postil_session] or sessions.current
  return vim
    .iter(session and counts(session) or {})
    :map(function(part)
      return part[1]
    end)
    :join(" · ")
end

-- The result of a plain %{} is never read as a format, so a title cannot run code. The result of
-- %{% %} is, so `state` must hold nothing but our own words.
M.WINBAR = table.concat({
  "%#PostilAgent# %{v:lua.require'postil.bar'.name('agent')}%*",
  " · %<%{v:lua.require'postil.bar'.name('title')}",
  "%=%{%v:lua.require'postil.bar'.state()%} ",
})

local function markup(session)
  local parts = counts(session)
  table.insert(parts, session.online and ACTIVITIES[session.activity] or nil)
  local formats, width = {}, 0
  for _, part in ipairs(parts) do
    table.insert(formats, ("  %%#%s#%s%%*"):format(part[2], part[1]))
    width = width + #part[1] + 2
  end
  return table.concat(formats), width
end

---@param field "agent"|"title"
function M.name(field)
  local session = sessions.all[vim.b.postil_session]
  if not session then
    return ""
  elseif field == "agent" then
    return text.clip(session.agent, 20)
  end
  local taken = select(2, markup(session)) + vim.api.nvim_strwidth(M.name("agent")) + 5
  local turn = vim.b.postil_turn and ("turn %d of "):format(vim.b.postil_turn) or ""
  return text.clip(turn .. session.title, math.max(1, vim.api.nvim_win_get_width(0) - taken))
end

function M.state()
  local session = sessions.all[vim.b.postil_session]
  return session and (markup(session)) or ""
end

return M
