-- The words, signs and colours for a note's phase. No phase is told by its colour alone.

local text = require("postil.text")

local M = {}

local PHASES = {
  draft = { sign = "○", word = "draft", group = "PostilDraft" },
  sending = { sign = "↑", word = "sending", group = "PostilQueued" },
  queued = { sign = "◌", word = "queued", group = "PostilQueued" },
  waiting = { sign = "!", word = "waiting", group = "PostilWaiting" },
  failed = { sign = "✗", word = "failed", group = "PostilFailed" },
  handedOff = { sign = "→", word = "handed off", group = "PostilWaiting" },
  working = { sign = "●", word = "working", group = "PostilWorking" },
  skipped = { sign = "»", word = "skipped", group = "PostilSkipped" },
  processed = { sign = "✓", word = "processed", group = "PostilProcessed" },
}
local DETACHED = { sign = "○", word = "detached", group = "PostilMuted" }

local LINKS = {
  PostilDraft = "DiagnosticHint",
  PostilQueued = "DiagnosticInfo",
  PostilWorking = "DiagnosticInfo",
  PostilWaiting = "DiagnosticWarn",
  PostilSkipped = "DiagnosticWarn",
  PostilFailed = "DiagnosticError",
  PostilProcessed = "DiagnosticOk",
  PostilPassage = "DiffText",
  PostilCollapsed = "Underlined",
  PostilEditing = "Visual",
  PostilCard = "CursorLine",
  PostilNote = "PostilCard",
  PostilAnswer = "PostilCard",
  PostilMuted = "Comment",
  PostilOutOfContext = "Comment",
  PostilAgent = "Title",
}

local function define()
  for group, link in pairs(LINKS) do
    vim.api.nvim_set_hl(0, group, { link = link, default = true })
  end
end

define()
vim.api.nvim_create_autocmd("ColorScheme", {
  group = vim.api.nvim_create_augroup("postil.looks", {}),
  callback = define,
})

---@param phase string
---@return { sign: string, word: string, group: string }
function M.phase(phase)
  return PHASES[phase] or { sign = "?", word = text.clip(phase, 20), group = "PostilMuted" }
end

---@param note table
function M.of(note)
  return note.phase == "draft" and not note.selected and DETACHED or M.phase(note.phase)
end

---"[2]"
function M.number(note)
  return ("[%s]"):format(note.ordinal or "-")
end

---"[2] ✓ processed"
function M.label(note)
  local look = M.of(note)
  local label = ("%s %s %s"):format(M.number(note), look.sign, look.word)
  return note.selected and note.phase ~= "draft" and label .. ", attached again" or label
end

---What a note or a buffer is about, in at most `width` cells.
---@param item table
---@param width integer
function M.subject(item, width)
  if item.source.whole then
    return text.clip(item.source.path and vim.fs.basename(item.source.path) or "whole reply", width)
  end
  return ("“%s”"):format(text.clip((item.span or item.quote).exact, width - 2))
end

---A note on one line, for lists.
function M.summary(note)
  return ("%s  %s  %s"):format(M.label(note), M.subject(note, 32), text.clip(note.text, 200))
end

return M
