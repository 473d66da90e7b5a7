"""The protocol's types, as `protocol.md` describes them. Fields are camelCase on the wire."""
