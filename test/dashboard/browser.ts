import { chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { CHROMIUM } from "../services/install.ts";

const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

/** Starts one browser for the suite. A page that it opens fails its test by a script error or a request elsewhere. */
export function useBrowser(flags: string[] = []) {
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", ...OFFLINE, ...flags] });
  });
  afterAll(() => browser?.close());

  return async (url: string) => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
    const faults: string[] = [];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).press("Enter");
export const visit = (page: Page, name: string) => page.getByRole("navigation").getByText(name).press("Enter");

export async function query(page: Page, statement: string): Promise<void> {
  await page.getByLabel("Statement").fill(statement);
  await page.keyboard.press("Control+Enter");
}

/** If SCREENSHOTS names a folder, saves the page there in light and dark, for a person to look at. */
export async function screenshot(page: Page, name: string): Promise<void> {
  if (!process.env.SCREENSHOTS) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png`, fullPage: true });
  }
}
