// Turns the protocol's JSON Schema into the types that the extension is checked against.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

const schema = JSON.parse(await readFile("../../docs/protocol.schema.json", "utf8"));
const types = await compile({ ...schema, title: "Protocol" }, "Protocol", {
  additionalProperties: false,
  bannerComment: "// Generated from docs/protocol.schema.json by `npm run generate`.",
});
await mkdir("src/generated", { recursive: true });
await writeFile("src/generated/protocol.ts", types);
