"""How the demo starts Neovim."""

from pathlib import Path


def command(session: str) -> list[str]:
    """Arguments that open `session` in a Neovim with none of the user's configuration."""
    # A comma would end the entry in 'runtimepath'.
    entry = str(_plugin_folder()).replace(",", "\\,")
    return [
        "nvim",
        "--clean",
        "--cmd",
        f"lua vim.o.runtimepath = {_lua_string(entry + ',')} .. vim.o.runtimepath",
        "-c",
        f"lua require('postil').open({_lua_string(session)})",
    ]


def _plugin_folder() -> Path:
    here = Path(__file__).resolve()
    packaged = here.with_name("nvim")
    return packaged if packaged.is_dir() else here.parents[3] / "editors" / "nvim"


def _lua_string(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    return '"' + "".join(f"\\{byte:03d}" for byte in data) + '"'
