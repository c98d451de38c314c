// The types that an option can have, each with its parser.
import { DURATION_HINT, parseDuration } from "../base/duration.ts";
import { parseSize, SIZE_HINT } from "../base/size.ts";

/** Reads one option's text. `parse` returns undefined for text that is not `expected`. */
export interface ValueType<T> {
  expected: string;
  parse(text: string): T | undefined;
}

export const text: ValueType<string> = { expected: "some text", parse: (value) => value || undefined };

export const flag: ValueType<boolean> = {
  expected: "true or false",
  parse: (value) => (/^(true|false)$/i.test(value) ? value.toLowerCase() === "true" : undefined),
};

export const delay: ValueType<number> = { expected: DURATION_HINT, parse: parseDuration };

export const duration: ValueType<number> = {
  expected: `${DURATION_HINT}, above zero`,
  parse: (value) => parseDuration(value) || undefined,
};

export function integer(min: number, max: number): ValueType<number> {
  return {
    expected: `a whole number from ${min} to ${max}`,
    parse: (value) => (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max ? Number(value) : undefined),
  };
}

export const port: ValueType<number> = integer(0, 65_535);

export const portList: ValueType<number[]> = {
  expected: "a list of distinct ports from 1 to 65535, such as 6700,6701",
  parse(value) {
    const parts = value
      .replace(/^\[(.*)\]$/, "$1")
      .trim()
      .split(/\s*[,;]\s*|\s+/);
    const ports = parts.map((part) => port.parse(part) ?? 0);
    return ports.includes(0) || new Set(ports).size < ports.length ? undefined : ports;
  },
};

export const size: ValueType<number> = { expected: SIZE_HINT, parse: parseSize };

export function oneOf<const T extends string>(names: readonly T[], aliases: Record<string, T> = {}): ValueType<T> {
  const known = new Map([...names.map((name): [string, T] => [name, name]), ...Object.entries(aliases)]);
  return { expected: `one of ${names.join(", ")}`, parse: (value) => known.get(value.toLowerCase()) };
}

export function matching(pattern: RegExp, expected: string): ValueType<string> {
  return { expected, parse: (value) => (pattern.test(value) ? value : undefined) };
}

export const host: ValueType<string> = matching(
  /^[\w.-]+$|^[\da-f]*:[\da-f]*:[\da-f:.]*$/i,
  "a host name or an IP address, without a port",
);

/** A list of paths, separated by commas or semicolons. A JSON array allows paths that contain those. */
export const pathList: ValueType<string[]> = {
  expected: "paths separated by commas",
  parse(value) {
    try {
      const paths: unknown[] = value.startsWith('["') ? JSON.parse(value) : value.split(/\s*[,;]\s*/);
      return paths.every((path): path is string => typeof path === "string" && path !== "") ? paths : undefined;
    } catch {
      return undefined;
    }
  },
};
