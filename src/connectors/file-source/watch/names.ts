// What the names of files tell about rotation, and the order in which to read them.
import { withoutCompressionSuffix as bare } from "../../../formats/compression.ts";
import { formatNamedBy } from "../file-reader.ts";

/** A rotation's suffix, as in `app.log.1`, `app.log-20240131` and `app.log.2024-01-31_08`. */
const SUFFIX = /(?<=[^/\\])[._-]\d[\d._:T-]*$/;
/** A rotation's infix, as in `app-2024-01-31.log` and `app.1.log`. */
const INFIX = /(?<=[^/\\])[._-]\d[\d._:T-]*(?=\.[a-z]+$)/i;
/** Rotation counts upwards with age. */
const COUNTER = /\.(\d{1,3})$/;
const NATURAL = new Intl.Collator("en", { numeric: true });

/** The names that a file may have had before it was rotated or compressed. */
export function originsOf(path: string): string[] {
  const name = bare(path);
  return [...new Set([name, name.replace(SUFFIX, ""), name.replace(INFIX, "")])].filter((origin) => origin !== path);
}

/** Whether rotation or compression gives a file at `from` the name `to`. */
export function isRotation(from: string, to: string): boolean {
  if (from === to) return false;
  const [older, newer] = [bare(from), bare(to)];
  if (older === newer || originsOf(to).includes(older)) return true;
  return COUNTER.test(older) && COUNTER.test(newer) && older.replace(COUNTER, "") === newer.replace(COUNTER, "");
}

/** The names, without `.gz`, of the files that one step of a rotation copies to this path. */
export function copiedFrom(path: string): string[] {
  const younger = bare(path).replace(COUNTER, (_, age: string) => `.${Number(age) - 1}`);
  return [...new Set([bare(path), younger, ...originsOf(path)])];
}

/** The name of the log that a file is a generation of, or else its own. `known` has the names of the logs. */
export function logOf(path: string, known: ReadonlySet<string>): string {
  const name = bare(path);
  const unnumbered = name.replace(SUFFIX, "");
  if (known.has(unnumbered) || formatNamedBy(unnumbered)) return unnumbered;
  const undated = name.replace(INFIX, "");
  return known.has(undated) ? undated : name;
}

/** Whether a file that the glob leaves out is an older generation of a log that it takes in. */
export function isGeneration(path: string, known: ReadonlySet<string>): boolean {
  const name = bare(path);
  if (SUFFIX.test(name)) return known.has(name.replace(SUFFIX, ""));
  return name !== path && (known.has(name) || known.has(name.replace(INFIX, "")));
}

/** Sorts files by name, with `2` ahead of `10`, and a log's generations from the oldest to the one being written. */
export function inReadingOrder<F extends { path: string }>(files: F[], known: ReadonlySet<string>): F[] {
  const keyed = files.map((file) => {
    const [name, log] = [bare(file.path), logOf(file.path, known)];
    const counter = known.has(log) ? Number(COUNTER.exec(name)?.[1] ?? 0) : 0;
    return { file, log, age: name === log ? -1 : counter };
  });
  keyed.sort((a, b) => compareNames(a.log, b.log) || b.age - a.age || compareNames(a.file.path, b.file.path));
  return keyed.map(({ file }) => file);
}

export function compareNames(a: string, b: string): number {
  return NATURAL.compare(a, b) || (a < b ? -1 : Number(a > b));
}
