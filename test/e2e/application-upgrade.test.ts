import { expect, test } from "vitest";
import { clientOf, QUICK } from "../support/cluster.ts";
import { project } from "../support/files.ts";
import { daemon, defines, start, until } from "../support/processes.ts";

const files = (version: string) => ({
  "job.ts": `
    import { consoleSink, defineJob, generate } from "millrace";
    export default defineJob("app", (job) =>
      job.read("in", generate((i) => ({ i, version: "${version}", url: import.meta.url }), { perSecond: 20 })).write("out", consoleSink()));`,
});
const NEW_ID = "1".repeat(32);

test("a JobManager that is given another job than its cluster has is refused, and the way out works", async () => {
  const cwd = project(files("old"));
  const settings = {
    ...QUICK,
    "high-availability.type": "local",
    "high-availability.storageDir": `${cwd}/ha`,
    "rest.port": 0,
    "taskmanager.numberOfTaskSlots": 1,
  };
  const manager = (folder: string, ...flags: string[]) =>
    start(["jobmanager", "--job", "job.ts", ...flags, ...defines(settings)], { cwd: folder });
  const refusal = async (folder: string, ...flags: string[]) => {
    const refused = manager(folder, ...flags);
    await until("it exits or runs a job", () => refused.child.exitCode !== null || refused.stdout.includes("version"));
    expect([refused.child.exitCode, refused.stdout.includes("version")]).toEqual([2, false]);
    return (await refused.done).stderr;
  };
  const upgraded = project(files("new"));

  await daemon("supervisor", settings, { cwd });
  const first = manager(cwd);
  await until("the job runs", () => first.stdout.includes('"old"'));
  expect(await refusal(upgraded), "as a standby").toMatch(/other code.*millrace stop \w{32}/s);
  first.kill("SIGTERM");
  await first.done;

  expect(await refusal(upgraded)).toMatch(/other code.*millrace stop \w{32}/s);
  expect(await refusal(cwd, "--arg", "a=1")).toContain("other --arg values");
  expect(await refusal(upgraded, "--job-id", NEW_ID)).toContain("would run on beside this one");

  const elsewhere = manager(project(files("old")));
  await until("the job resumes", () => elsewhere.stdout.includes('"old"'));
  const client = await clientOf(JSON.parse(elsewhere.stdout.split("\n")[0]).url);
  const [{ jobId }] = await client.list();
  const { path: savepoint } = await client.stop(jobId, `${cwd}/savepoints`);
  expect((await elsewhere.done).code).toBe(0);

  expect(await refusal(upgraded)).toContain(`--from ${savepoint}`);
  const last = manager(upgraded, "--job-id", NEW_ID, "--from", savepoint);
  await until("the new code runs", () => last.stdout.includes('"new"'));
  expect(last.stdout).not.toContain('"i":0,');
});
