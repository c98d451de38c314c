import { expect, test } from "vitest";
import { project } from "../../test/support/files.ts";
import { buildBundle } from "./build.ts";
import { isSameCode } from "./same-code.ts";

const FILES = {
  "app/job.ts": `import { defineJob } from "millrace";\nimport rate from "rates";\nimport { Limit } from "./limit.ts";
    export default defineJob("a", () => [rate, Limit.Most, import.meta.url]);`,
  "app/limit.ts": "export enum Limit { Most = 10 }",
  "node_modules/rates/index.js": "module.exports = 0.19;",
};
const built = (changes = {}) => buildBundle("app/job.ts", project({ ...FILES, ...changes }));
/** As the first release stored it: without a digest, and with other exports of its own. */
const undigested = (bundle: string) => bundle.replace(/,"x_millrace_digest":"\w+"/, "").replace(/\bfromArray, /, "");

test.each([
  ["with a digest", (bundle: string) => bundle],
  ["without one", undigested],
])("a stored bundle %s equals its job built elsewhere, and no changed job", async (_kind, asStored) => {
  const stored = asStored(await built());
  expect(isSameCode(stored, await built())).toBe(true);
  expect(isSameCode(stored, await buildBundle("job.ts", `${project(FILES)}/app`))).toBe(true);
  expect(isSameCode(stored, await built({ "app/job.ts": FILES["app/job.ts"].replace("\n", "\r\n") }))).toBe(true);
  expect(isSameCode(stored, await built({ "app/limit.ts": "export enum Limit { Most = 11 }" }))).toBe(false);
  expect(isSameCode(stored, await built({ "node_modules/rates/index.js": "module.exports = 0.21;" }))).toBe(false);
});
