import { expect, test } from "vitest";
import { describeWith } from "../services/programs.ts";
import { ENDLESS, sqlCluster } from "../sql/support.ts";
import { project } from "../support/files.ts";
import { startHaCluster } from "../support/ha.ts";
import { daemon, freePort } from "../support/processes.ts";
import { card, screenshot, useBrowser } from "./browser.ts";
import { LONG_JOB } from "./jobs.ts";

describeWith(["chromium"], "the dashboard's pages", () => {
  const open = useBrowser();
  const openWithLargeText = useBrowser(["--blink-settings=defaultFontSize=28,minimumFontSize=22"]);

  test("a standby's page blames a frozen leader, not itself", async () => {
    const settings = {
      "high-availability.type": "local",
      "high-availability.lease-duration": "5min",
      "heartbeat.timeout": "5min",
    };
    const cluster = await startHaCluster(settings, { supervisors: 0 });
    const leader = await cluster.leader();
    const page = await open(cluster.managers.find(({ pid }) => pid !== leader.pid).url);
    await page.getByText("No jobs yet").waitFor();
    leader.kill("SIGSTOP");
    const alert = await page.getByRole("alert").innerText();
    expect(alert).toContain("The leader does not answer");
    expect(alert).toContain(leader.url);
    await screenshot(page, "overview-frozen-leader");
  });

  test("once the token is refused, nothing shows until another is accepted", async () => {
    const [cwd, port] = [project(), await freePort()];
    const startWith = (token: string) =>
      daemon(
        "jobmanager",
        { "rest.port": port, "jobmanager.rpc.port": 0, "security.token": `${token}-token-of-this-cluster` },
        { cwd },
      );
    const first = await startWith("first");
    const page = await open(first.url);
    const signIn = async (token: string) => {
      await page.getByLabel("Token").fill(`${token}-token-of-this-cluster`);
      await page.keyboard.press("Enter");
    };
    await signIn("first");
    await card(page, "Jobs").waitFor();
    first.kill();
    await first.done;
    const second = await startWith("second");
    await page.getByText("That token was refused").waitFor();
    second.kill();
    await page.getByText("This JobManager does not answer").waitFor();
    expect(await card(page, "Jobs").count()).toBe(0);
    await startWith("third");
    await signIn("third");
    await card(page, "Jobs").waitFor();
  });

  test("a bottleneck far down a job, its bars and its logs can be read on a phone and with large text", async () => {
    const { cwd, url, client } = await sqlCluster({ "job.ts": LONG_JOB });
    const { jobId } = await client.submit(await client.upload(`${cwd}/job.ts`));
    const views = { desk: [open, 1280], phone: [open, 375], large: [openWithLargeText, 1280] } as const;
    for (const [name, [openPage, width]] of Object.entries(views)) {
      const page = await openPage(`${url}/#/jobs/${jobId}`);
      await page.setViewportSize({ width, height: 720 });
      const slowest = page.locator(".bottleneck", { hasText: "warehouse" });
      await expect
        .poll(async () => {
          const box = await slowest.boundingBox();
          return box.x >= 0 && box.x + box.width <= width;
        })
        .toBe(true);
      const message = await card(page, "Logs").getByText("The warehouse takes").boundingBox();
      await screenshot(page, `job-${name}`);
      expect(message.width).toBeGreaterThan(width / 2);
      const faults = await page.evaluate(() => {
        const overflows = (element: Element) =>
          element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight + 1;
        const labels = [...document.querySelectorAll(".step, .share > span, .watermark")].filter(overflows);
        const { scrollWidth, clientWidth } = document.documentElement;
        return [...labels.map(({ textContent }) => textContent), ...(scrollWidth > clientWidth ? ["the page"] : [])];
      });
      expect(faults).toEqual([]);
      await page.close();
    }
  });

  test("a failed query is FAILED, Back keeps the filter, and a shortened link names no job", async () => {
    const { url, client, rows } = await sqlCluster();
    await expect(rows("SELECT error('a private value')")).rejects.toThrow("a private value");
    await rows("SET 'sql.query-timeout' = '500ms'");
    await expect(rows(ENDLESS)).rejects.toMatchObject({ code: "SQL_TIMEOUT" });
    await expect.poll(async () => (await client.list()).filter(({ endTime }) => endTime).length).toBe(2);
    const jobs = await client.list();
    expect(jobs.map(({ state }) => state)).toEqual(["FAILED", "FAILED"]);
    expect(JSON.stringify(await client.status(jobs[1].jobId))).not.toContain("private");

    const page = await open(url);
    await page.getByText("Nothing needs attention").waitFor();
    await page.getByLabel("Filter jobs").fill(`${jobs[1].jobId} `);
    await expect.poll(() => card(page, "Jobs").getByRole("link").count()).toBe(1);
    await card(page, "Jobs").getByRole("link").press("Enter");
    await page.getByRole("heading", { name: "sql-query FAILED" }).waitFor();
    await page.goBack();
    expect(await page.getByLabel("Filter jobs").inputValue()).toBe(`${jobs[1].jobId} `);

    for (const [link, what] of [
      [`jobs/${jobs[1].jobId.slice(0, 20)}`, "job"],
      ["clus", "page"],
      [`jobs/${"0".repeat(32)}`, "job"],
    ]) {
      await page.goto(`${url}/#/${link}`);
      await page.getByRole("heading", { name: `There is no such ${what}` }).waitFor();
    }
  });
});
