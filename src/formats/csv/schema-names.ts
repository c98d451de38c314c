import type { StandardSchema } from "../../base/standard-schema.ts";
import { foldName } from "../../schema/names.ts";
import type { Column } from "./values.ts";

/** Gives each column the schema's spelling of its name, where only case, spaces, `_` or `-` set the two apart. */
export async function schemaNames(schema: StandardSchema, columns: Column[]): Promise<string[]> {
  const names = columns.map(({ name }) => name);
  const asked = await keysAskedFor(schema);
  return names.map((name) => {
    const alike = (other: string): boolean => foldName(other) === foldName(name);
    const wanted = asked.filter(alike);
    return wanted.length === 1 && names.filter(alike).length === 1 ? wanted[0] : name;
  });
}

/** A Standard Schema does not list its keys, but it has to look each one up. */
async function keysAskedFor(schema: StandardSchema): Promise<string[]> {
  const asked = new Set<string>();
  const note = (key: string | symbol): string | symbol => {
    if (typeof key === "string") asked.add(key);
    return key;
  };
  const row = new Proxy(
    {},
    {
      get: (target, key) => Reflect.get(target, note(key)),
      has: (target, key) => Reflect.has(target, note(key)),
    },
  );
  try {
    await schema["~standard"].validate(row);
  } catch {
    // The keys that it asked for until then still count.
  }
  return [...asked];
}
