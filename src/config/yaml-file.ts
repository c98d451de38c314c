// Reads settings from a YAML file, with the line of each.
import { readFile, stat } from "node:fs/promises";
import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseAllDocuments } from "yaml";
import { decodeText } from "../base/decode.ts";
import { codeOf, MillraceError, messageOf } from "../base/errors.ts";
import type { Setting } from "./config.ts";

const MAX_BYTES = 1024 * 1024;
const MAX_DEPTH = 10;
const MAX_KEYS = 10_000;
/** No-break spaces come with text copied from a web page. Only those ahead of a value are read as spaces. */
const PASTED_SPACES = /\u00a0(?<=^[ \u00a0]{0,80}(?:-|[\w.-]{1,200}[ \u00a0]{0,80}:?)?[ \u00a0]{1,80})/gm;

/** Reads flat and nested keys alike. Values stay text, so that `007` is not 7 and `no` is not false. */
export async function readYamlSettings(file: string): Promise<Setting[]> {
  const lineCounter = new LineCounter();
  const source = (await readText(file)).replace(/\r\n?/g, "\n").replace(PASTED_SPACES, " ");
  const placeOf = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  const settings = new Map<string, Setting>();
  let visited = 0;

  for (const document of parseAllDocuments(source, { schema: "failsafe", lineCounter, prettyErrors: false })) {
    // The parser's own excerpt is left out: the line may hold a secret.
    const [error] = document.errors;
    if (error) throw badFile(`${placeOf(error.pos[0])}: this is not valid YAML (${error.message}).`);

    const visit = (entry: unknown, path: string[], place: string): void => {
      const node = isAlias(entry) ? entry.resolve(document) : entry;
      if (path.length > MAX_DEPTH || ++visited > MAX_KEYS) throw badFile(`${place}: too many keys, or too deep.`);
      if (isMap(node)) {
        for (const { key, value } of node.items) {
          visit(value, [...path, String(key)], placeOf((key as Node | null)?.range?.[0]));
        }
        return;
      }
      const items = isSeq(node) ? node.items : [node];
      if (path.length === 0 && isScalar(node) && node.value === "") return;
      if (path.length === 0 || !items.every((item) => item === null || isScalar(item))) {
        throw badFile(`${place}: expected a key, a colon, a space and a value.`);
      }
      const setting = { key: path.join("."), text: items.map((item) => item?.value ?? "").join(","), place };
      const earlier = settings.get(setting.key);
      if (earlier) throw badFile(`${place}: ${setting.key} is already set at ${earlier.place}.`, "Remove one of them.");
      settings.set(setting.key, setting);
    };
    if (document.contents) visit(document.contents, [], placeOf(document.contents.range[0]));
  }
  return [...settings.values()];
}

async function readText(file: string): Promise<string> {
  let bytes: Buffer | undefined;
  try {
    if ((await stat(file)).size <= MAX_BYTES) bytes = await readFile(file);
  } catch (error) {
    const cause = codeOf(error) === "ENOENT" ? "it does not exist" : messageOf(error);
    throw badFile(`Cannot read the configuration file ${file}: ${cause}.`, "Check the path after --config.");
  }
  if (!bytes) throw badFile(`${file} is larger than 1 MiB.`, "Check the path after --config.");
  return decodeText(bytes, file);
}

function badFile(message: string, fix = 'Write one "key: value" per line, and indent with spaces.'): MillraceError {
  return new MillraceError("BAD_CONFIG_FILE", { message, fix });
}
