// Puts values and counts into the words of a message.
import { inspect } from "node:util";

const MAX_LENGTH = 300;

/** A user's value on one short line, with control characters escaped, for an error message. */
export function show(value: unknown): string {
  const text = inspect(value, {
    breakLength: Number.POSITIVE_INFINITY,
    compact: true,
    depth: 3,
    maxArrayLength: 10,
    maxStringLength: 120,
  }).replace(/\s*\n\s*/g, " ");
  return text.length > MAX_LENGTH ? `${text.slice(0, MAX_LENGTH)}…` : text;
}

/** Replaces control characters other than line ends, which a terminal would obey. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function plural(count: number, noun: string): string {
  return `${count < 1000 ? count : count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}
