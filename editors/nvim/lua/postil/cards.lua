-- Lays out the virtual lines under a passage, and those at the end of a session's document.

local approvals = require("postil.approvals")
local config = require("postil.config")
local looks = require("postil.looks")
local text = require("postil.text")

local M = {}

---@alias postil.Chunk [string, string|string[]] Text and its highlight groups.

---@class postil.Card
---@field lines postil.Chunk[][]
---@field width integer
---@field group string
local Card = {}
Card.__index = Card

local RULE = "▎"
local MAX_WIDTH = 100

local function new_card(group, width)
  width = math.max(16, math.min(width, MAX_WIDTH)) - 3
  return setmetatable({ lines = {}, group = group, width = width }, Card)
end

---One line, cut or padded to the card's width.
---@param ... postil.Chunk
function Card:line(...)
  local line, room = { { RULE .. " ", { "PostilCard", self.group } } }, self.width
  for _, chunk in ipairs({ ... }) do
    local fits = vim.api.nvim_strwidth(chunk[1]) <= room
    local words = fits and chunk[1] or room > 0 and text.clip(chunk[1], room) or ""
    room = room - vim.api.nvim_strwidth(words)
    table.insert(line, { words, { "PostilCard", chunk[2] } })
  end
  table.insert(line, { (" "):rep(room + 1), "PostilCard" })
  table.insert(self.lines, line)
end

---Wrapped text, which hangs from `lead`.
function Card:paragraph(content, group, lead)
  lead = lead or ""
  local indent = (" "):rep(vim.api.nvim_strwidth(lead))
  local lines, cut = text.wrap(content, self.width - #indent, config.options.max_lines)
  for index, line in ipairs(lines) do
    self:line({ index == 1 and lead or indent, self.group }, { line, group })
  end
  if cut then
    self:line({ indent .. "…", "PostilMuted" })
  end
end

---A heading with the text beside it if that fits, else under it.
function Card:headed(heading, remarks, content)
  local aside = #remarks > 0 and " · " .. table.concat(remarks, " · ") or ""
  local room = self.width - vim.api.nvim_strwidth(heading .. aside) - 2
  local lines, cut = text.wrap(content, math.max(room, 2), 1)
  if cut then
    self:line({ heading, self.group }, { aside, "PostilMuted" })
    self:paragraph(content, "PostilNote")
  else
    local beside = { lines[1] or "", "PostilNote" }
    self:line({ heading, self.group }, { aside, "PostilMuted" }, { "  ", self.group }, beside)
  end
end

local function remarks_on(note, match)
  local remarks = {}
  local function add(condition, remark)
    if condition then
      table.insert(remarks, remark)
    end
  end
  add(note.source.whole, note.source.path and "whole file" or "whole reply")
  add(note.kind == "highlight-only", "highlight")
  add(note.supplementalTo, "supplement")
  add(match == "moved", note.source.whole and "changed since" or "moved")
  add(match == "orphaned", "cannot find " .. looks.subject(note, 30))
  add(not note.inContext, "out of context")
  return remarks
end

---@param session postil.Session
---@param note table
---@param match string
---@param width integer
function M.note(session, note, match, width)
  if note.collapsed and not note.selected then
    local card = new_card("PostilMuted", width)
    local label = ("%s %s "):format(looks.number(note), looks.of(note).sign)
    card:line({ label .. text.clip(note.text, card.width), "PostilMuted" })
    return card.lines
  end
  local card = new_card(looks.of(note).group, width)
  card:headed(looks.label(note), remarks_on(note, match), note.text)
  local submission = session.submissions[note.submissionId] or {}
  local obstacle = note.phase == "failed" and submission.error
    or note.phase == "waiting" and submission.waitingOn
  if obstacle then
    card:paragraph(obstacle, card.group)
  end
  if note.answer then
    card:paragraph(note.answer.text, "PostilAnswer", "↳ ")
  end
  return card.lines
end

---@param buffer table
---@param width integer
function M.unfinished(buffer, width)
  local card = new_card("PostilWaiting", width)
  card:headed("… unfinished", { looks.subject(buffer, 30), ":Postil resume" }, buffer.text)
  return card.lines
end

local function submission_card(submission, width)
  local phase = submission.waitingOn and "waiting" or submission.status
  local look = looks.phase((phase == "ready" or phase == "accepted") and "sending" or phase)
  local card = new_card(look.group, width)
  local actions = vim.list_slice(submission.actions)
  if submission.status == "handedOff" then
    table.insert(actions, 1, "paste")
  end
  local notes = text.count(#submission.annotationIds, "note")
  local remarks = { notes, ":Postil " .. table.concat(actions, " | ") }
  card:headed(("%s %s"):format(look.sign, look.word), remarks, submission.overallRequirement)
  card:paragraph(submission.error or submission.waitingOn or "", look.group)
  return card
end

local function composer_card(session, width)
  local composer, attached = session.composer, #session:attached()
  if attached + #composer.overallRequirement + #composer.attachments == 0 then
    return nil
  end
  local card = new_card("PostilDraft", width)
  local remarks = { ":Postil send" }
  if attached > 0 then
    table.insert(remarks, 1, text.count(attached, "note"))
  end
  card:headed("Next batch", remarks, composer.overallRequirement)
  for _, path in ipairs(composer.attachments) do
    card:paragraph(vim.fn.fnamemodify(path, ":~:."), "PostilMuted", "+ ")
  end
  return card
end

---What needs the user's attention, what is on its way, and the next batch.
---@param session postil.Session
---@param width integer
function M.footer(session, width)
  local cards = {}
  for _, warning in ipairs(session.warnings) do
    table.insert(cards, new_card("PostilWaiting", width))
    cards[#cards]:headed("! transcript", {}, warning)
  end
  for _, submission in ipairs(session:outbox()) do
    table.insert(cards, submission_card(submission, width))
  end
  for _, request in ipairs(approvals.pending) do
    table.insert(cards, new_card("PostilWaiting", width))
    cards[#cards]:headed("! approval", { ":Postil approve" }, request.message)
  end
  table.insert(cards, composer_card(session, width))
  local lines = {}
  for _, card in ipairs(cards) do
    table.insert(lines, {})
    vim.list_extend(lines, card.lines)
  end
  return lines
end

return M
