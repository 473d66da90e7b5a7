-- Requests to use a tool, from an agent that Postil started.
--
-- They wait for `:Postil approve`. A dialog that opened by itself would take whatever key the user
-- was about to press for an answer.

local connection = require("postil.connection")
local sessions = require("postil.sessions")
local task = require("postil.task")
local ui = require("postil.ui")

local M = {}

-- After this the daemon has taken silence for no.
local EXPIRY_MS = 10 * 60 * 1000

---@type { message: string, actions: { title: string }[], thread: thread }[]
M.pending = {}

local function announce()
  for _, session in pairs(sessions.all) do
    sessions.announce(session, {})
  end
end

local function settle(request, action)
  for index, pending in ipairs(M.pending) do
    if pending == request then
      table.remove(M.pending, index)
      coroutine.resume(request.thread, action or vim.NIL)
      announce()
      return true
    end
  end
  return false
end

connection.on["window/showMessageRequest"] = function(params)
  local request = {
    message = params.message,
    actions = params.actions or {},
    thread = coroutine.running(),
  }
  table.insert(M.pending, request)
  announce()
  ui.say(":Postil approve · " .. params.message, vim.log.levels.WARN)
  vim.defer_fn(function()
    settle(request)
  end, EXPIRY_MS)
  return coroutine.yield()
end

-- A request does not name its session, so it is known to be moot only when no turn is left.
local was_busy = false
sessions.listen(function()
  local busy = vim.iter(sessions.all):any(function(_, session)
    return session.online and (session.activity == "running" or session.activity == "needsApproval")
  end)
  local ended = was_busy and not busy
  was_busy = busy
  while ended and M.pending[1] do
    settle(M.pending[1])
  end
end)

---@async
function M.answer()
  local request = M.pending[1] or task.fail("nothing is waiting for approval.")
  local choices = vim.tbl_map(function(action)
    return "&" .. action.title:gsub("[&%c]", "")
  end, request.actions)
  if not settle(request, request.actions[ui.ask(request.message, choices)]) then
    task.fail("the agent is no longer waiting for that.")
  end
end

return M
