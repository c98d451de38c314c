// `millrace init`: starts a project.
import { lstatSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { badArgument, MillraceError, messageOf } from "../base/errors.ts";
import { projectFiles } from "./init-templates.ts";
import { say } from "./terminal.ts";

const INSTALLATION = resolve(fileURLToPath(new URL("../..", import.meta.url)));

export async function init(dir = "."): Promise<number> {
  const folder = resolve(dir);
  const name = basename(folder)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, "-")
    .replace(/^-|-$/g, "");
  const files = projectFiles(name && name !== "millrace" ? name : "job", INSTALLATION);
  try {
    assertAbsent(folder, Object.keys(files));
    for (const [file, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, file)), { recursive: true });
      writeFileSync(join(folder, file), text, { flag: "wx" });
    }
    // With these links the project runs at once, and without a network. `npm install` replaces the first with a copy.
    link(INSTALLATION, join(folder, "node_modules/millrace"));
    link("../millrace/bin/millrace.js", join(folder, "node_modules/.bin/millrace"));
  } catch (error) {
    if (error instanceof MillraceError) throw error;
    throw badArgument(
      `Cannot make a project in ${folder}: ${messageOf(error)}.`,
      "Name a folder that this user may write to.",
    );
  }
  say(`Made a project in ${folder}. There, \`npm start\` runs job.ts, and \`npm test\` tests it.`);
  say("After `npm install`, `npm run check` checks its types. `npx millrace --help` lists the commands.");
  return 0;
}

function assertAbsent(folder: string, files: string[]): void {
  const taken = files.filter((file) => exists(join(folder, file)));
  if (taken.length === 0) return;
  throw badArgument(
    `${folder} already has ${taken.join(", ")}. Nothing was written.`,
    "Name a new folder, as in `millrace init my-job`.",
  );
}

function link(target: string, path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  if (!exists(path)) symlinkSync(target, path);
}

function exists(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}
