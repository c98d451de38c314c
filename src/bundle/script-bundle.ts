// Builds the bundle of a SQL script. It holds the script's plan, so no worker plans it again.
import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { decodeText } from "../base/decode.ts";
import { planScript } from "../sql/script/plan-script.ts";
import { encodePlan } from "../sql/script/script-plan.ts";
import { HEADER, HOST, MAP_MARK } from "./format.ts";
import { digestOf } from "./same-code.ts";

export async function scriptBundle(path: string): Promise<string> {
  const script = decodeText(await readFile(path), basename(path)).replace(/\r\n?/g, "\n");
  const plan = encodePlan(planScript(basename(path).replace(/\.sql$/i, ""), script));
  const map = { version: 3, sources: [], sourcesContent: [], mappings: "", x_millrace_digest: digestOf([script]) };
  return `${HEADER}\n${HOST}.deliver({ default: await ${HOST}.script(${JSON.stringify(plan)}) });${MAP_MARK}${JSON.stringify(map)}`;
}
