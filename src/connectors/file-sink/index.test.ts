import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { SinkContext } from "../kit/contract.ts";
import { type FileSinkOptions, fileSink } from "./index.ts";

function outputFolder() {
  const folder = mkdtempSync(join(tmpdir(), "millrace-sink-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const names = () => readdirSync(folder).sort();
  const visible = () =>
    names()
      .filter((name) => !/^[._]/.test(name))
      .map((name) => readFileSync(join(folder, name), "utf8"))
      .sort();
  const attempt = (runId: string, attempt: number, options?: FileSinkOptions) => {
    const sink = fileSink(folder, options) as Required<ReturnType<typeof fileSink>>;
    const context = { id: "out", runId, attempt, subtask: 0, directory: folder } as SinkContext;
    const writer = sink.open(context);
    return {
      check: () => sink.check(context),
      sweep: () => sink.sweep(context),
      finish: () => sink.finish(context),
      commit: (pending: unknown) => sink.commit(pending, context),
      async stage(...records: unknown[]) {
        await (await writer).write(records);
        return (await writer).flush?.();
      },
    };
  };
  return { names, visible, attempt };
}

test("output shows once committed, and once however often that is repeated", async () => {
  const { names, visible, attempt } = outputFolder();
  const first = attempt("run", 1);
  const pending = await first.stage({ big: 1n, set: new Set([1]) }, 2);
  expect(visible()).toEqual([]);
  await first.commit(pending);
  await first.finish();
  await attempt("run", 2).commit(pending);
  expect(visible()).toEqual(['{"big":"1","set":[1]}\n2\n']);
  expect(names()).toEqual(["_SUCCESS", expect.stringMatching(/^part-/)]);
});

test("a sweep takes only what this run's earlier attempts left, and lost output is an error", async () => {
  const { visible, attempt } = outputFolder();
  const [old, current, other] = [attempt("run", 1), attempt("run", 2), attempt("other", 1)];
  await old.commit(await old.stage(1));
  const pending = [await old.stage(2), await current.stage(3), await other.stage(4)];
  await current.sweep();
  await expect(current.commit(pending[0])).rejects.toMatchObject({ code: "OUTPUT_LOST" });
  await current.commit(pending[1]);
  await other.commit(pending[2]);
  expect(visible()).toEqual(["1\n", "3\n", "4\n"]);
});

test.each([
  ["append", ["1\n", "2\n"]],
  ["overwrite", ["2\n"]],
] as const)("another run's output is an error unless ifExists is %s", async (ifExists, expected) => {
  const { names, visible, attempt } = outputFolder();
  const old = attempt("old", 1);
  await old.commit(await old.stage(1));
  await old.finish();
  await attempt("old", 2).check();
  await expect(attempt("new", 1).check()).rejects.toMatchObject({ code: "OUTPUT_EXISTS" });
  const next = attempt("new", 1, { ifExists });
  await next.check();
  const pending = await next.stage(2);
  expect(visible()).toEqual(["1\n"]);
  await next.commit(pending);
  expect(visible()).toEqual(expected);
  expect(names()).not.toContain("_SUCCESS");
});

test("a folder that is named like a file of another format needs that format", () => {
  expect(() => fileSink("report.CSV")).toThrow(/folder of JSON Lines/);
  expect(() => fileSink("report.csv", { format: "csv" })).not.toThrow();
});
