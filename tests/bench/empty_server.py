"""The baseline: a pygls server that does nothing."""

from pygls.lsp.server import LanguageServer

server = LanguageServer("empty", "1")
server.feature("empty")(lambda params: None)
server.start_io()
