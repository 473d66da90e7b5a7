-- Coroutines, so that a conversation with the daemon and the user reads from top to bottom.

local text = require("postil.text")

---@class postil.Failure
---@field message? string Absent when the user cancelled, which needs no message.
---@field reason? string
---@field data? table

local M = {}

local HOLD_MS = 5000

---@type table<thread, postil.TaskOptions>
local running = setmetatable({}, { __mode = "k" })

local function step(thread)
  local ok, failure = coroutine.resume(thread)
  if coroutine.status(thread) ~= "dead" then
    return
  end
  local options = running[thread]
  if not ok and type(failure) ~= "table" then
    vim.notify(debug.traceback(thread, "Postil: " .. tostring(failure)), vim.log.levels.ERROR)
  elseif not ok and failure.message and not options.quiet then
    vim.notify("Postil: " .. text.printable(failure.message), vim.log.levels.WARN)
  end
  if options.finally then
    options.finally(ok)
  end
end

---@class postil.TaskOptions
---@field hold? boolean Keep typed keys waiting while the daemon answers. Without it, the first
---words of a note would run as commands before its editor is open.
---@field quiet? boolean Do not report a failure.
---@field finally? fun(ok: boolean)

---@param body async fun()
---@param options? postil.TaskOptions
function M.run(body, options)
  local thread = coroutine.create(body)
  running[thread] = options or {}
  step(thread)
end

---Calls `start`, and returns what its callback is given.
---@async
---@param start fun(done: fun(result: any, failure: any))
---@param brief? boolean The wait is for the daemon, not for the user.
function M.await(start, brief)
  local thread = assert(coroutine.running(), "not in a task")
  local outcome, suspended
  start(function(result, failure)
    if not outcome then
      outcome = { result, failure }
      if suspended then
        step(thread)
      end
    end
  end)
  if not outcome and brief and running[thread].hold then
    running[thread].hold = vim.wait(HOLD_MS, function()
      return outcome ~= nil
    end, 2)
  end
  if not outcome then
    suspended = true
    coroutine.yield()
  end
  return outcome[1], outcome[2]
end

---Ends the task and tells the user why. With no message it just ends.
---@param message? string
function M.fail(message)
  error({ message = message })
end

return M
