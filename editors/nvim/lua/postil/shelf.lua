-- Half-edited prompts and replies. The daemon has buffers only for notes, so each is a file here.

local M = {}

local function folder()
  return vim.fs.joinpath(vim.fn.stdpath("state") --[[@as string]], "postil")
end

local function path(key)
  return vim.fs.joinpath(folder(), vim.fn.sha256(key) .. ".md")
end

---@param key string
---@return string?
function M.get(key)
  local file = io.open(path(key), "rb")
  if file then
    local content = file:read("*a")
    file:close()
    return content
  end
end

---@param key string
---@param content string
---@return string? problem
function M.put(key, content)
  local ok, problem = pcall(function()
    vim.fn.mkdir(folder(), "p", "0700")
    -- By way of another file, so that a crash leaves the earlier text.
    local pending = ("%s.%d"):format(path(key), vim.uv.os_getpid())
    local file = assert(io.open(pending, "wb"))
    assert(file:write(content))
    assert(file:close())
    assert(vim.uv.fs_rename(pending, path(key)))
  end)
  return not ok and tostring(problem) or nil
end

---@param key string
function M.drop(key)
  os.remove(path(key))
end

return M
