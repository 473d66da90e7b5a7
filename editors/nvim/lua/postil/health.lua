-- `:checkhealth postil`

local config = require("postil.config")
local connection = require("postil.connection")
local task = require("postil.task")
local text = require("postil.text")

local M = {}

local PATIENCE_MS = 30000

local function examine()
  local result, failure
  task.run(function()
    result, failure = connection.request("doctor", {})
  end)
  vim.wait(PATIENCE_MS, function()
    return (result or failure) ~= nil
  end)
  return result, failure
end

function M.check()
  local health, cmd = vim.health, config.options.cmd
  health.start("Postil")
  local program = vim.fn.exepath(vim.fs.normalize(cmd[1]))
  if program == "" then
    health.error(("`%s` is not installed, or not on PATH"):format(cmd[1]), connection.INSTALL)
    return
  end
  health.ok("program: " .. program)

  local result, failure = examine()
  if not result then
    health.error(failure and failure.message or "the daemon does not answer", {
      "Run `postil doctor` in a shell.",
      "The program's own errors are in " .. vim.lsp.log.get_filename(),
    })
    return
  end
  health.ok(("the daemon answers, with protocol version %d"):format(connection.PROTOCOL))
  if vim.fn.has("clipboard_working") == 0 then
    health.info("no clipboard: `:Postil copy` shows the prompt instead. See :help clipboard")
  end

  health.start("Daemon and agents")
  local reporters = { ok = health.ok, problem = health.warn }
  for _, finding in ipairs(result.findings) do
    local message = text.printable(("%s: %s"):format(finding.topic, finding.message))
    local report = reporters[finding.level] or health.info
    report(finding.fix and ("%s\n%s"):format(message, text.printable(finding.fix)) or message)
  end
end

return M
