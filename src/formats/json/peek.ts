import type { TextWindow } from "../text-window.ts";

const PEEK_BYTES = 2 ** 16;

/** The first two lines that are not blank, trimmed. A very long one is cut short. */
export async function peekLines(window: TextWindow): Promise<string[]> {
  await window.fill(PEEK_BYTES);
  const text = window.bytes.toString("utf8", 0, Math.min(window.length, PEEK_BYTES));
  const [, ...lines] = /(\S[^\n]*)\s*(\S[^\n]*)?/.exec(text) ?? [];
  return lines.filter((line) => line !== undefined).map((line) => line.trim());
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
