import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { whole } from "../../dashboard/format.ts";
import { describeWith } from "../services/programs.ts";
import { startCluster } from "../support/cluster.ts";
import { parseLines, project } from "../support/files.ts";
import { millrace, type Settings, start, until } from "../support/processes.ts";
import { card, press, screenshot, useBrowser } from "./browser.ts";
import { FRAGILE_JOB, LATE_JOB, WAITING_JOB } from "./jobs.ts";

async function clusterWith(job: string, slots: number, settings: Settings = {}) {
  const cwd = project({ "job.ts": job });
  const cluster = await startCluster(cwd, [{ "taskmanager.numberOfTaskSlots": slots }], settings);
  const { client, url } = cluster;
  const bundle = await client.upload(`${cwd}/job.ts`);
  return {
    ...cluster,
    cwd,
    submit: async (options = {}) => (await client.submit(bundle, { args: { dir: cwd }, ...options })).jobId,
    detail: async (jobId: string) => (await fetch(`${url}/api/jobs/${jobId}/detail`)).json(),
    reaches: (jobId: string, condition) =>
      until(`${condition}`, async () => {
        const status = await client.status(jobId);
        return condition(status) && status;
      }),
    output: () =>
      readdirSync(`${cwd}/out`)
        .filter((name) => !/^[._]/.test(name))
        .flatMap((name) => parseLines(readFileSync(`${cwd}/out/${name}`, "utf8")).map(({ n }) => n)),
  };
}

const figure = async (page: Page, name: string) =>
  Number((await page.locator(`dt:text-is("${name}") + dd`).innerText()).replaceAll(",", ""));

test("a source that waits for its service is the bottleneck, and one that waits for news or the clock is not", async () => {
  const { submit, detail, reaches } = await clusterWith(WAITING_JOB, 3);
  const [slow, ...idle] = await Promise.all(["service", "news", "clock"].map((waits) => submit({ args: { waits } })));
  for (const jobId of [slow, ...idle]) await reaches(jobId, ({ records }) => records.read > 10);
  expect((await detail(slow)).steps[0].busy).toBeGreaterThan(0.5);
  await expect.poll(async () => (await detail(slow)).bottleneck).toBe(0);
  for (const jobId of idle) expect((await detail(jobId)).bottleneck).toBeUndefined();
});

test("`run` warns of late records that the job does not read, while it runs", async () => {
  const running = start(["run", "job.ts"], { cwd: project({ "job.ts": LATE_JOB }) });
  await expect.poll(() => running.stderr).toMatch(/"seconds" dropped \d+ late record.*maxDelay.*late\(\)/);
  expect(running.child.exitCode).toBeNull();
});

test("the figures of a failed or cancelled job agree with its output, also after a rescaling", async () => {
  const settings = { "execution.checkpointing.interval": "1h", "restart-strategy.type": "none" };
  const { cwd, client, submit, detail, reaches, output } = await clusterWith(FRAGILE_JOB, 2, settings);
  const expectAgreement = async (jobId: string) => {
    const { status, steps } = await detail(jobId);
    const figures = [status.records.read, status.records.written, ...steps.map(({ records }) => records)];
    expect(figures).toEqual(Array(5).fill(output().length));
    return status;
  };
  const first = await submit();
  await reaches(first, ({ records }) => records.read > 100);
  await client.rescale(first, 2);
  await reaches(first, ({ records }) => records.written > output().length + 20);
  const { status, steps } = await detail(first);
  expect(steps[0].records).toBe(status.records.read);
  writeFileSync(`${cwd}/fail`, "");
  await reaches(first, ({ state }) => state === "FAILED");
  const { checkpoint } = await expectAgreement(first);

  rmSync(`${cwd}/fail`);
  const second = await submit({ from: checkpoint.path });
  await reaches(second, ({ records }) => records.written > output().length + 20);
  await client.cancel(second);
  await expectAgreement(second);
});

describeWith(["chromium"], "the dashboard's figures", () => {
  const open = useBrowser();

  test("a blocked or restarting job reads 0 a second and falls behind, on the overview and in `status`", async () => {
    const restarts = { "restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.delay": "1h" };
    const { cwd, url, submit, reaches, detail } = await clusterWith(FRAGILE_JOB, 1, restarts);
    const jobId = await submit();
    const page = await open(url);
    const cell = (column: number) => card(page, "Jobs").getByRole("cell").nth(column).innerText();
    const expectStandstill = async () => {
      await expect.poll(() => cell(2)).toBe("0/s");
      const lag = async () => (await detail(jobId)).history.at(-1).lagMs;
      const [shown, before] = [await cell(3), await lag()];
      await expect.poll(lag).toBeGreaterThan(before);
      await expect.poll(() => cell(3)).not.toBe(shown);
      expect((await millrace(["status", jobId, "--url", url])).stdout).toMatch(/Rate +0\/s\nLag +\d/);
    };
    await expect.poll(() => cell(2)).toMatch(/^[1-9]/);
    writeFileSync(`${cwd}/block`, "");
    await expectStandstill();
    writeFileSync(`${cwd}/fail`, "");
    rmSync(`${cwd}/block`);
    await reaches(jobId, ({ state }) => state === "RESTARTING");
    await expectStandstill();
    await page.goto(`${url}/#/jobs/${jobId}`);
    await card(page, "Lag").getByRole("img").waitFor();
    await screenshot(page, "job-restarting");
  });

  test("late records that a job does not read are in its log and on the overview, also once it has ended", async () => {
    const { url, client, submit, reaches, supervisors } = await clusterWith(LATE_JOB, 2);
    const reading = await submit({ args: { reads: "yes" } });
    await reaches(reading, ({ records }) => records.late > 0);
    const dropping = await submit({ args: { count: "12" } });
    expect((await client.wait(dropping)).droppedLate).toMatchObject({ count: 4 });
    const warned = () => parseLines(supervisors[0].stderr).filter(({ message }) => /late record/.test(message));
    await expect.poll(warned).toMatchObject([{ level: "warn", job: dropping }]);
    await expect.poll(async () => (await millrace(["logs", dropping, "--url", url])).stdout).toContain("late record");
    const page = await open(url);
    await page.getByText("has dropped 4 late records").waitFor();
    expect(await page.getByText("has dropped").count()).toBe(1);
    await screenshot(page, "overview-late");
  });

  test("savepoints stay listed with what they would repeat, and a cancelled job shows the --from that repeats nothing", async () => {
    const { cwd, url, client, submit, output } = await clusterWith(FRAGILE_JOB, 1);
    const jobId = await submit();
    const page = await open(`${url}/#/jobs/${jobId}`);
    await page.getByRole("heading", { name: "fragile RUNNING" }).waitFor();
    await press(page, "Savepoint…");
    expect(await page.getByRole("dialog").innerText()).toContain("writes those records again");
    await page.getByLabel("Directory").fill(` ${cwd}/saved `);
    await page.keyboard.press("Enter");
    const path = await card(page, "Savepoints").locator("pre").innerText();
    expect(path).toBe(`${cwd}/saved/${readdirSync(`${cwd}/saved`)[0]}`);
    const [{ written }] = (await client.status(jobId)).savepoints;
    await until("more is committed", () => output().length > written + 20);

    await press(page, "Cancel…");
    await page
      .getByRole("dialog")
      .getByText(/writes again .* [1-9]\d* records so far/)
      .waitFor();
    await screenshot(page, "job-cancel");
    await press(page, "Cancel job");
    const flag = await page.getByRole("note", { name: "Resume" }).locator("pre").innerText();
    expect(await figure(page, "Written")).toBe(output().length);
    expect(await card(page, "Savepoints").innerText()).toContain(
      `writes again: ${whole(output().length - written)} records`,
    );
    expect((await millrace(["status", jobId, "--url", url])).stdout).toContain(flag);
    await screenshot(page, "job-cancelled");

    const submitFrom = (from: string[]) =>
      millrace(["submit", "job.ts", "--detach", "--arg", `dir=${cwd}`, "--url", url, ...from], { cwd });
    const before = output().length;
    const exact = await submitFrom(flag.split(" "));
    expect(exact.stderr).toBe("");
    await until("it goes on", () => output().length > before);
    await client.cancel(exact.stdout.trim());
    expect(output().toSorted((a, b) => a - b)).toEqual([...output().keys()]);
    expect((await submitFrom(["--from", path])).stderr).toContain(
      `${whole(before - written)} records after this savepoint`,
    );
  });
});
