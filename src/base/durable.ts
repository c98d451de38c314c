// Changes to folders that survive a power cut.
import { mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";

/** Makes the creation, renaming and removal of a folder's entries survive a power cut. */
export async function syncFolder(folder: string): Promise<void> {
  if (process.platform === "win32") return; // It cannot open a folder, and journals these changes itself.
  const handle = await open(folder, "r");
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** `mkdir -p` that survives a power cut. `onMade` hears of each new folder before anything is waited for. */
export async function makeFolder(folder: string, mode?: number, onMade?: (made: string) => void): Promise<void> {
  const made = foldersMade(folder, await mkdir(folder, { recursive: true, mode }));
  for (const path of made) onMade?.(path);
  for (const path of made) await syncFolder(dirname(path));
}

/** The folders that a recursive `mkdir` of `folder` has made, given what it returned. */
export function foldersMade(folder: string, first: string | undefined): string[] {
  const made: string[] = [];
  for (let path = folder; first !== undefined && path.length >= first.length; path = dirname(path)) made.push(path);
  return made;
}
