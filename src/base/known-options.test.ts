import { expect, test } from "vitest";
import { checkOptions, z } from "./known-options.ts";

const RULES = {
  host: z.string().describe("a host"),
  mode: z.enum(["append", "overwrite"]),
  login: z.object({ password: z.string().min(9) }).describe("{ password }"),
};

function outcomeOf(options: unknown): string {
  try {
    checkOptions("sink()", options, RULES, { required: ["host"], secret: ["login"] });
    return "accepted";
  } catch ({ code, message, fix }) {
    return `${code}: ${message} ${fix}`;
  }
}

test.each([
  [{ host: "a", mode: undefined }, "accepted"],
  [{}, "BAD_ARGUMENT: The host option of sink() is missing. Give a host."],
  [{ host: 1 }, "BAD_ARGUMENT: The host option of sink() is 1. Give a host."],
  [{ hots: "a" }, 'UNKNOWN_OPTION: sink() has no option "hots". Did you mean "host"?'],
  [{ host: "a", mode: "apend" }, `is 'apend'. Did you mean "append"? Give "append" or "overwrite".`],
  [{ host: "a", mode: "never" }, `is 'never'. Give "append" or "overwrite".`],
  [{ host: "a", login: { password: "hunter2" } }, "The login option of sink() is not valid. Give { password }."],
  ["db://me:hunter2@a", "The options of sink() are of the type string, not an object."],
  [[{ login: { password: "hunter2" } }], "are of the type array, not an object."],
])("the options %j give: %s", (options, expected) => {
  expect(outcomeOf(options)).toContain(expected);
  expect(outcomeOf(options)).not.toContain("hunter2");
});
