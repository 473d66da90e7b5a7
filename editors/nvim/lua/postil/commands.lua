-- Every action, once. `:Postil`, its completion, the <Plug> mappings, the default keys and the key
-- list all come from this table. It is the only module loaded at startup.

local M = {}

---@class postil.Context
---@field args? string
---@field bang? boolean
---@field count? integer
---@field mods? vim.api.keyset.parse_cmd.mods
---@field range? lsp.Range

---@class postil.Command
---@field name string
---@field run string A function, as `module.name`.
---@field desc string
---@field key? string
---@field args? boolean Takes an argument.
---@field visual? boolean Takes a selection.
---@field hold? boolean What is typed next is meant for the window that this opens.

-- stylua: ignore
---@type postil.Command[]
M.list = {
  { name = "open", run = "navigation.open", args = true, hold = true, desc = "open the project's latest session" },
  { name = "sessions", run = "navigation.sessions", desc = "choose a session" },
  { name = "older", run = "navigation.older", key = "O", args = true, desc = "show older turns" },
  { name = "diff", run = "navigation.diff", key = "D", args = true, desc = "open a turn's diff" },
  { name = "text", run = "navigation.text", visual = true, desc = "review this buffer as a reply" },

  { name = "note", run = "notes.note", key = "<CR>", visual = true, hold = true, desc = "write a note on the selection or paragraph" },
  { name = "whole", run = "notes.whole", key = "C", hold = true, desc = "write a note on the whole reply or file" },
  { name = "edit", run = "notes.edit", key = "i", hold = true, desc = "edit a draft, or supplement a sent note" },
  { name = "resume", run = "notes.resume", key = "r", hold = true, desc = "go on with an unfinished note" },
  { name = "delete", run = "notes.delete", key = "dd", desc = "delete the note" },
  { name = "undo", run = "notes.undo", key = "u", desc = "restore the note deleted last" },
  { name = "trash", run = "notes.trash", desc = "choose a deleted note to restore" },

  { name = "show", run = "notes.show", key = "K", desc = "show the note and its answer in full" },
  { name = "list", run = "quickfix.open", key = "gl", desc = "list the notes in quickfix" },
  { name = "follow", run = "navigation.follow", key = "gd", desc = "jump between a note and its answer" },
  { name = "source", run = "navigation.source", desc = "jump to the note's passage" },
  { name = "answer", run = "navigation.answer", desc = "jump to the note's answer" },
  { name = "next-note", run = "navigation.next_note", key = "]n", desc = "jump to the next note" },
  { name = "prev-note", run = "navigation.previous_note", key = "[n", desc = "jump to the previous note" },
  { name = "next-message", run = "navigation.next_message", key = "]]", desc = "jump to the next message" },
  { name = "prev-message", run = "navigation.previous_message", key = "[[", desc = "jump to the previous message" },

  { name = "toggle", run = "batch.toggle", key = "x", desc = "attach or detach the note" },
  { name = "attach", run = "batch.attach", args = true, desc = "attach the note, or a file" },
  { name = "detach", run = "batch.detach", args = true, desc = "detach the note, or a file" },
  { name = "overall", run = "batch.overall", key = "o", hold = true, desc = "write the overall text" },
  { name = "preview", run = "batch.preview", key = "gp", args = true, desc = "show what the model will get" },
  { name = "send", run = "batch.send", key = "gs", args = true, desc = "send the batch" },
  { name = "skipped", run = "batch.skipped", desc = "resend what the agent skipped" },
  { name = "withdraw", run = "batch.withdraw", desc = "take a batch back" },
  { name = "retry", run = "batch.retry", desc = "retry a failed batch" },
  { name = "discard", run = "batch.discard", desc = "give up on a batch" },
  { name = "copy", run = "batch.copy", args = true, desc = "copy the batch, to paste it yourself" },
  { name = "paste", run = "batch.paste", hold = true, desc = "paste the answer to a copied batch" },

  { name = "approve", run = "approvals.answer", key = "A", desc = "allow or deny a tool" },
  { name = "stop", run = "batch.stop", desc = "stop the running turn" },
  { name = "again", run = "rewrite.again", desc = "have the agent answer again" },
  { name = "resend", run = "rewrite.resend", hold = true, desc = "edit a prompt and send it again" },
  { name = "edit-reply", run = "rewrite.edit_reply", hold = true, desc = "edit a reply" },
  { name = "keys", run = "commands.show_keys", key = "g?", desc = "list the keys and commands" },
}

local function find(name)
  for _, command in ipairs(M.list) do
    if command.name == name then
      return command
    end
  end
end

function M.plug(name)
  return ("<Plug>(postil-%s)"):format(name)
end

---@param name string
---@param context postil.Context
function M.run(name, context)
  local task, command = require("postil.task"), find(name)
  task.run(function()
    if not command then
      task.fail(("there is no :Postil %s. :Postil keys lists the commands."):format(name))
    elseif context.args and not command.args then
      task.fail((":Postil %s takes no argument."):format(name))
    end
    -- Whichever command comes first, notes are drawn and approvals are heard.
    require("postil.documents")
    local module, action = command.run:match("(.*)%.(.*)")
    require("postil." .. module)[action](context)
  end, { hold = command and command.hold })
end

---Runs `:Postil`.
function M.execute(command)
  local name, args = command.args:match("^%s*(%S*)%s*(.-)%s*$")
  M.run(name ~= "" and name or "open", {
    args = args ~= "" and args or nil,
    bang = command.bang,
    mods = command.smods,
    range = require("postil.selection").command(command),
  })
end

---Runs a <Plug> mapping.
---@param command postil.Command
function M.press(command)
  local count = vim.v.count > 0 and vim.v.count or nil
  M.run(command.name, { count = count, range = require("postil.selection").visual() })
end

---The 'operatorfunc'.
function M.operator(kind)
  M.run("note", { range = require("postil.selection").motion(kind) })
end

function M.complete(lead, line, position)
  local name = line:sub(1, position):match("Post?i?l?!?%s+(%S+)%s")
  local candidates = {}
  if name == "attach" then
    return vim.tbl_map(vim.fn.fnameescape, vim.fn.getcompletion(lead, "file"))
  elseif name == "detach" then
    local session = require("postil.sessions").current
    for _, path in ipairs(session and session.composer.attachments or {}) do
      table.insert(candidates, vim.fn.fnameescape(vim.fn.fnamemodify(path, ":~:.")))
    end
  elseif not name then
    for _, command in ipairs(M.list) do
      table.insert(candidates, command.name)
    end
  end
  table.sort(candidates)
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

---Sets the default keys in one of Postil's read-only buffers.
function M.map_keys(buf)
  local config = require("postil.config")
  local function map(modes, key, name, desc)
    if key then
      vim.keymap.set(modes, key, M.plug(name), { buffer = buf, desc = "Postil: " .. desc })
    end
  end
  for _, command in ipairs(M.list) do
    local modes = command.visual and { "n", "x" } or "n"
    map(modes, config.key(command.name, command.key), command.name, command.desc)
  end
  local operator = config.key("operator", "c")
  map("n", operator, "operator", "write a note on a motion")
  map("x", operator, "note", "write a note on the selection")
  if operator and not vim.endswith(operator, ">") then
    local options = { buffer = buf, desc = "Postil: write a note on the line" }
    vim.keymap.set("n", operator .. operator:sub(-1), M.plug("operator") .. "_", options)
  end
end

function M.show_keys()
  local config, lines = require("postil.config"), {}
  local function add(key, command, desc)
    table.insert(lines, (" %-10s %-21s %s"):format(key or "", command, desc))
  end
  for _, command in ipairs(M.list) do
    add(config.key(command.name, command.key), ":Postil " .. command.name, command.desc)
    local operator = command.name == "note" and config.key("operator", "c")
    if operator then
      add(operator .. "{motion}", "", "write a note on a motion")
    end
  end
  require("postil.ui").show("Postil", table.concat(lines, "\n"))
end

return M
